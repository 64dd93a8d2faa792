"""Series as they come: their calendars, containers and faults."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.signal import lfilter

from ogive import Forecaster


def fit(history, horizon=3, **options):
    """With so few rows to learn from, only the local models are fitted, which is quick."""
    return Forecaster(horizon, max_rows=30, **options).fit(history)


def series(times, **columns):
    y = 50 + np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"ds": times, "y": y} | columns)


@pytest.mark.parametrize(
    ("frequency", "seasons"),
    [
        ("15min", [96, 672]),
        ("h", [24, 168]),
        ("bh", [8, 40, 2080]),
        ("D", [7, 364]),
        ("B", [5, 260]),
        ("W-WED", [52]),
        ("4W", [13]),
        ("2W", [26]),
        ("10D", [37]),
        ("SMS", [2, 24]),
        ("SMS-16", [2, 24]),
        ("SME", [2, 24]),
        ("MS", [12]),
        ("ME", [12]),
        ("QE", [4]),
        ("QS-FEB", [4]),
        ("YE", []),
    ],
)
def test_the_calendar_is_found_from_shuffled_rows_with_gaps(frequency, seasons):
    times = pd.date_range("1950-01-02 09:00", periods=203, freq=frequency)
    model = fit(series(times[:200]).drop([5, 6, 90, 198]).sample(frac=1, random_state=0))
    assert model.seasons_ == seasons
    assert model.predict().ds.tolist() == times[200:].tolist()


@pytest.mark.parametrize(
    ("frequency", "stray"),
    [("B", "2024-01-13"), ("B", "2024-03-31"), ("bh", "2024-02-07 20:00")],
)
def test_a_stray_row_is_named_and_leaves_the_calendar_alone(frequency, stray):
    history = series(pd.date_range("2024-01-01", "2024-03-30", freq=frequency))
    extra, expected = series([pd.Timestamp(stray)], y=900.0), fit(history, 7).predict()
    with pytest.warns(UserWarning, match=f"Left out 1 of .* first {stray[:10]}"):
        model = fit(pd.concat([history, extra]), 7)
    pd.testing.assert_frame_equal(model.predict(), expected)
    with pytest.warns(UserWarning, match="Left out 1 of the 1 rows of new_rows"):
        pd.testing.assert_frame_equal(model.update(extra).predict(), expected)


def days_of_months(days, count=30):
    months = pd.date_range("2022-01-01", periods=count, freq="MS")
    return pd.DatetimeIndex([m.replace(day=min(d, m.days_in_month)) for m in months for d in days])


@pytest.mark.parametrize("days", [(1, 15), (15, 31), (15, 30), (13, 28), (5, 20), (1, 11, 21)])
@pytest.mark.parametrize("months", [3, 24])
def test_the_same_days_of_each_month_go_on_and_keep_their_pattern(days, months):
    times, known = days_of_months(days).tz_localize("Europe/Paris"), months * len(days)
    table = series(times)
    table["y"] += 30 * (np.arange(len(times)) % len(days))
    model = fit(table[:known], 6)
    assert model.predict().ds.tolist() == times[known : known + 6].tolist()
    np.testing.assert_allclose(model.predict()["q0.5"], table.y[known : known + 6], atol=8)
    assert model.update(table[known : known + 1]).predict().ds[0] == times[known + 1]


@pytest.mark.parametrize(("days", "words"), [((1, 15), "1 and 15"), ((15, 31), "15 and the last")])
def test_pay_days_that_weekends_move_are_twice_monthly(days, words):
    times = days_of_months(days).map(pd.offsets.BDay().rollback)
    model = fit(series(times[:50]), 8)
    assert model.frequency_ == f"1/2 month, on days {words}, or the Friday before"
    assert model.predict().ds.tolist() == times[50:58].tolist()
    with pytest.raises(ValueError, match=f"2024-03-08, which is off the steps of .* {words}"):
        model.update(series([pd.Timestamp("2024-03-08")]))


def test_dates_about_a_fortnight_apart_are_not_taken_for_days():
    days = np.cumsum(np.random.default_rng(0).integers(12, 19, 40))
    with pytest.raises(ValueError, match="not evenly spaced: they are 12 or more days apart"):
        fit(series(np.datetime64("2022-01-01") + days))


def towns():
    days = pd.date_range("2024-01-01", periods=40)
    table = pd.concat([series(days, unique_id=name, price=days.day) for name in ("Ely", "Rye")])
    return table.reset_index(drop=True)


@pytest.mark.parametrize("rows", [slice(40, 45), slice(70, 79), slice(40, None, 3)])
def test_spellings_that_never_share_a_time_are_one_series(rows):
    tidy, messy = towns(), towns()
    messy.loc[rows, "unique_id"], messy.loc[0, "unique_id"] = " RYE", "Ely "
    expected = fit(tidy[tidy.ds < "2024-02-05"], 2).update(tidy[tidy.ds == "2024-02-05"])
    with pytest.warns(UserWarning, match="one series: 'RYE' is 'Rye'"):
        model = fit(messy[messy.ds < "2024-02-05"], 2)
    model.update(messy[messy.ds == "2024-02-05"])
    pd.testing.assert_frame_equal(model.predict(messy), expected.predict(tidy))


def test_spellings_that_share_their_times_are_two_series_or_an_error():
    table = towns().drop(columns="price").replace({"Ely": "aa", "Rye": "AA"})
    model = fit(table[table.ds < "2024-02-08"], 1).update(table.loc[[38, 79]])
    assert model.predict().unique_id.tolist() == ["AA", "aa"]
    assert model.predict().ds.dt.day.tolist() == [10, 9]
    with pytest.raises(ValueError, match="'AA' and 'aa', which may be one series or two"):
        fit(table.loc[np.r_[:21, 60:80]])


def test_one_series_spelt_apart_in_two_partitions_is_an_error():
    table = towns().drop(columns="price").loc[np.r_[:20, 60:80]].replace({"Ely": "RYE"})
    with pytest.raises(ValueError, match="seem to be one series, but lie in different partitions"):
        fit(dd.from_pandas(table, npartitions=2))


def test_saturdays_that_have_lately_become_regular_are_forecast():
    days = pd.bdate_range("2023-01-02", "2024-03-29")
    days = days.union(pd.date_range(end="2024-03-23", periods=4, freq="W-SAT"))
    assert fit(series(days)).predict().ds.dt.day_of_week.tolist() == [5, 0, 1]


@pytest.mark.parametrize(("frequency", "year"), [("D", 365), ("B", 261), ("6h", 1461)])
@pytest.mark.parametrize("level", [0, 50])
def test_a_forecast_a_year_ahead_follows_the_yearly_season(frequency, year, level):
    times = pd.date_range("2020-02-03", periods=7 * year // 2, freq=frequency)
    truth = (
        level + 10 * np.sin(2 * np.pi * times.day_of_year / 365.25) + 2 * (times.day_of_week == 2)
    )
    table = series(times, y=truth + np.random.default_rng(0).normal(size=len(times)))
    forecast = fit(table[:-year], year).predict()
    assert np.abs(forecast["q0.5"] - truth[-year:]).mean() < 0.8


def test_weekly_series_follow_the_year_before_two_have_passed():
    weeks = pd.date_range("2020-02-03", periods=90 + 52, freq="W")
    truth = 50 + 10 * np.sin(2 * np.pi * weeks.day_of_year / 365.25)
    table = series(weeks, y=truth + np.random.default_rng(0).normal(size=len(weeks)))
    assert np.abs(fit(table[:90], 52).predict()["q0.5"] - truth[90:]).mean() < 1.5


def test_a_warm_spell_is_forgotten_and_the_intervals_stop_growing():
    days, shocks = pd.date_range("2020", periods=731), np.random.default_rng(0).normal(size=731)
    shocks[-3:] = 2
    weather = lfilter([1], [1, -0.7], shocks)  # its 80% interval is 3.6 wide
    model = fit(series(days, y=10 * np.sin(2 * np.pi * np.arange(731) / 365.25) + weather), 365)
    far = model.predict()[30:]
    normal = 10 * np.sin(2 * np.pi * np.arange(761, 1096) / 365.25)
    assert np.abs(far["q0.5"] - normal).mean() < 0.7
    assert (far["q0.9"] - far["q0.1"]).between(2.5, 6).all()
    assert 0.15 < model.sample_paths(200).mean(axis=2).std() < 1


def test_far_intervals_of_a_random_walk_still_grow_with_the_root_of_the_distance():
    walks, days = np.random.default_rng(1).normal(size=(20, 500)), np.arange(500)
    history = pd.concat(series(days, y=each.cumsum(), unique_id=k) for k, each in enumerate(walks))
    last = fit(history, 200).predict()[199::200]
    assert (last["q0.9"] - last["q0.1"]).mean() == pytest.approx(2.56 * np.sqrt(200), rel=0.3)


@pytest.mark.parametrize("frequency", ["D", "B"])
@pytest.mark.parametrize("day", [0, 17, -1])
def test_a_day_of_the_month_keeps_its_peak(frequency, day):
    table = series(pd.date_range("2020-01-01", "2021-04-30", freq=frequency))
    peaks = table.groupby(table.ds.dt.to_period("M")).nth(day).index
    table.loc[peaks, "y"] += 30
    errors = fit(table[:-50], 50).predict()["q0.5"].to_numpy() - table.y[-50:]
    assert errors.abs().max() < 6


def test_a_day_of_the_month_is_judged_without_later_outcomes():
    table = series(pd.date_range("2020-01-01", periods=400))
    table["y"] += 30 * (table.ds.dt.day == 1)
    changed, model = table.assign(y=table.y * (1 + (table.index >= 368))), fit(table, 32)
    before, after = (model.backtest(each, 1).distribution.mean() for each in (table, changed))
    np.testing.assert_array_equal(before, after)


def test_a_random_walk_is_given_no_yearly_season():
    steps, days = (
        np.random.default_rng(0).normal(size=(20, 800)),
        pd.date_range("2020", periods=800),
    )
    history = pd.concat(series(days, y=each.cumsum(), unique_id=k) for k, each in enumerate(steps))
    medians = fit(history, 200).predict()["q0.5"].to_numpy().reshape(20, 200)
    assert np.abs(medians[:, -1] - medians[:, 0]).mean() < 0.4 * np.sqrt(200)


@pytest.mark.parametrize("frequency", ["h", "D"])
@pytest.mark.parametrize("change", ["2024-03-31", "2024-10-27"])
def test_forecasts_cross_a_change_of_the_clocks(frequency, change):
    past = pd.date_range(end=change, periods=300, freq=frequency, tz="Europe/Vienna")
    ahead = pd.date_range(change, periods=6, freq=frequency, tz="Europe/Vienna")[1:]
    model = fit(series(past), 5)
    pd.testing.assert_series_equal(model.predict().ds, pd.Series(ahead, name="ds"))
    assert model.update(series(ahead)).predict().ds[0] > ahead[-1]


@pytest.mark.parametrize("end", ["2024-03-30", "2024-04-02", "2024-10-26", "2024-10-29"])
def test_a_daily_peak_keeps_its_hour_when_the_clocks_change(end):
    history = series(pd.date_range(end=end, periods=600, freq="h", tz="Europe/Vienna"))
    history.y += 20 * (history.ds.dt.hour == 8)
    forecast = fit(history, 48).predict()
    np.testing.assert_allclose(forecast["q0.5"], 50 + 20 * (forecast.ds.dt.hour == 8), atol=4)


@pytest.mark.parametrize(("day", "expected"), [(15, [15, 15, 15]), (30, [30, 29, 30])])
def test_a_monthly_series_keeps_its_day(day, expected):
    times = [datetime.date(2023, month, day) for month in range(3, 13)]
    assert fit(series(times)).predict().ds.map(lambda date: date.day).tolist() == expected


@pytest.mark.parametrize("kind", ["period[M]", str])
def test_months_without_a_day_are_dated_on_the_first(kind):
    months = pd.period_range("2023-01", periods=12, freq="M").astype(kind)
    assert fit(series(months)).predict().ds[0] == pd.Timestamp("2024-01-01")


def test_series_of_any_length_and_end_are_forecast_from_their_own_ends():
    lengths = {10: 30, 9: 1, 2: 2}
    history = pd.concat(series(5 * np.arange(n) + k, unique_id=k) for k, n in lengths.items())
    forecast = fit(history, 2).predict()
    assert forecast.unique_id.tolist() == [2, 2, 9, 9, 10, 10]
    assert forecast.ds.tolist() == [12, 17, 14, 19, 160, 165]
    assert (forecast["q0.1"] < 50).all()
    assert (forecast["q0.9"] > 50).all()


@pytest.mark.parametrize("value", [0.0, 7.0, -2.5])
def test_a_constant_goes_on(value):
    forecast = Forecaster(3).fit({"ds": np.arange(60), "y": np.full(60, value)}).predict()
    np.testing.assert_allclose([forecast["q0.1"], forecast["q0.9"]], value, atol=1e-3)


@pytest.mark.parametrize("wild", [1e-3, 5e3, -5e3])
def test_one_wild_outcome_moves_the_forecast_little(wild):
    history = series(pd.date_range("2020-01-01", periods=60, freq="MS"))
    history.loc[40, "y"] = wild
    forecast = fit(history, 6).predict()
    np.testing.assert_allclose(forecast[["q0.1", "q0.9"]], np.tile([48.7, 51.3], (6, 1)), atol=1.5)


def test_a_rare_peak_that_recurs_with_the_season_is_no_outlier():
    history = series(pd.date_range("2020-01-06", periods=156, freq="W-MON"))
    history.loc[[1, 53, 105], "y"] *= 4
    np.testing.assert_allclose(fit(history).predict()["q0.5"], [50, 200, 50], rtol=0.15)


def test_zeros_before_a_launch_are_not_part_of_the_series():
    history = series(np.arange(50))
    history.loc[:24, "y"] = 0
    forecast = fit(history).predict()
    np.testing.assert_allclose(forecast[["q0.1", "q0.9"]], np.tile([48.7, 51.3], (3, 1)), atol=2)


def test_a_few_zeros_leave_a_chance_of_a_sale():
    chances = fit(series(np.arange(3), y=0)).predict_distribution().sf(0.0)
    np.testing.assert_allclose(chances, 0.2, atol=0.1)


def test_missing_outcomes_are_gaps_and_keep_the_seasons_in_place():
    y = 100.0 + 30 * (np.arange(84) % 7 == 2) + np.random.default_rng(0).normal(size=84)
    y[[3, 20, 21, 22, 50, 82, 83]] = np.nan
    forecast = fit(series(pd.date_range("2024-01-01", periods=84), y=y), 7).predict()
    np.testing.assert_allclose(forecast["q0.5"], 100 + 30 * (np.arange(7) == 2), atol=3)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_forecasts_scale_with_the_outcome(factor):
    history = series(np.arange(40))
    scaled = fit(history.assign(y=history.y * factor)).predict()
    np.testing.assert_allclose(scaled["q0.9"] / factor, fit(history).predict()["q0.9"], rtol=1e-6)


@pytest.mark.parametrize("container", [dict, pl.DataFrame, pa.table])
def test_the_forecast_comes_in_the_history_s_container(container):
    days = np.arange("2024-01-01", "2024-01-21", dtype="datetime64[D]")
    columns = {
        "Unique ID": np.repeat(["b", "a"], 20),
        "DS": np.tile(days, 2),
        "y": np.arange(40.5)[1:],
    }
    history = container(columns)
    forecast, expected = fit(history).predict(), fit(pd.DataFrame(columns)).predict()
    assert type(forecast) is type(history)
    assert np.asarray(forecast["DS"]).dtype == days.dtype
    np.testing.assert_array_equal(forecast["mean"], expected["mean"])


DAYS = pd.date_range("2024-01-01", periods=30)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (series(DAYS[[0, 1, 2, 1]], unique_id="a"), "several rows for 2024-01-02 of series 'a'"),
        (
            series(DAYS.insert(3, DAYS[2] + pd.Timedelta("5h"))),
            "2024-01-03T05:00:00 is out of step",
        ),
        (series(DAYS.insert(3, pd.NaT)), "'ds' is blank in 1 of its 31 rows"),
        (series([0.5, 1.0, 1.5]), "dates or whole numbers"),
        (series([202311, 202312, 202401]), "dates as numbers, such as 202311"),
        (series([0, 1, 2, 10**12]), "mistyped time"),
        (series(DAYS, y=np.inf), "'y' must be finite"),
        (series(DAYS, y=np.nan, unique_id="a"), "no values for series 'a'"),
        (
            series(DAYS).rename(columns={"y": "sales"}),
            "lacks 1 of the columns that are needed: 'y'",
        ),
        (series(DAYS)[:0], "history has no rows"),
    ],
)
def test_a_faulty_history_is_named(history, message):
    with pytest.raises(ValueError, match=message):
        fit(history)


def test_a_missing_future_covariate_is_named():
    table = series(DAYS, unique_id="a", price=np.arange(30.0), region="north", visits=np.arange(30))
    model = fit(table[:27], past="visits")
    assert model.covariates_ == {"price": "ahead", "region": "fixed", "visits": "past"}
    future = table[27:][["unique_id", "ds", "price"]]
    assert len(model.predict(future)) == 3
    with pytest.raises(ValueError, match="future must give 'price'"):
        model.predict()
    for faulty in (future.drop(28), future.replace(28.0, np.nan)):
        with pytest.raises(ValueError, match="lacks 'price' for 2024-01-29 of series 'a'"):
            model.predict(faulty)


def test_a_holiday_s_name_among_blanks_is_known_ahead():
    names = np.where(np.arange(160) % 9 == 4, "fair", None)
    table = series(np.arange(160), event=names)
    table.loc[table.event.notna(), "y"] += 15
    forecast = Forecaster(3).fit(table[:156]).predict(table)
    np.testing.assert_allclose(forecast["q0.5"], [50, 65, 50], atol=3)


def test_an_update_adds_series_and_fills_gaps_but_never_overwrites():
    table = series(DAYS, unique_id="b")
    model = fit(table.drop(10)).update(table[10:11]).update(series(DAYS[:4], unique_id="a"))
    before = model.predict()
    assert before.unique_id.tolist() == [*"aaabbb"]
    np.testing.assert_array_equal(model.outlook("b").y, table.y)
    with pytest.raises(ValueError, match="repeats 2024-01-30 of series 'b'"):
        model.update(table[-1:])
    pd.testing.assert_frame_equal(model.predict(), before)
