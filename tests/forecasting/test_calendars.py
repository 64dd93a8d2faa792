"""Business calendars, with pandas' offsets as the oracle for the dates ahead."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import GoodFriday, USFederalHolidayCalendar

import ogive
from ogive import Forecaster
from ogive.forecasting._layout import SeriesLayout

START, END = "2000-01-01", "2029-12-31"
WEEKDAY = pd.offsets.BDay()
HOLIDAYS = USFederalHolidayCalendar().holidays(START, END).union(GoodFriday.dates(START, END))
TRADING = pd.offsets.CDay(holidays=HOLIDAYS.union(pd.date_range("2001-09-11", "2001-09-14")))


def every(*frequencies):
    return pd.DatetimeIndex(
        np.unique([t for f in frequencies for t in pd.date_range(START, END, freq=f)])
    )


MONTHS = every("MS")


def on_days(*days):
    offsets = [pd.offsets.DateOffset(day=day) for day in days]
    return pd.DatetimeIndex([month + offset for month in MONTHS for offset in offsets])


def retail(weeks):
    """Periods of years that end on the Saturday nearest the end of January."""
    ends = pd.to_timedelta(7 * np.cumsum([0, *weeks * 4])[:-1], "D")
    return pd.DatetimeIndex([year + end for year in every("RE-N-JAN-SAT") for end in ends])


def series(times, name="a"):
    y = 50 + np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"unique_id": name, "ds": times, "y": y})


def fit(history, horizon=12):
    return Forecaster(horizon, max_rows=30).fit(history)


def carried_on(times, count=12):
    """The next dates and the seasons, without the cost of a fit."""
    layout = SeriesLayout.learn(table := series(times), "unique_id", "ds", "y", [])
    panel = layout.read(table, "history")
    ahead = layout.stamps(panel, np.zeros(count, int), panel.last + 1 + np.arange(count))
    return pd.DatetimeIndex(ahead.clock).tolist(), layout.calendar.seasons


CALENDARS = {
    **{f: (every(f), [12]) for f in ("BMS", "BME", "WOM-3FRI", "WOM-1MON", "LWOM-FRI", "30D")},
    **{f: (every(f), [4]) for f in ("BQE", "REQ-L-SEP-SAT-4", "REQ-N-JAN-SAT-4", "13W")},
    **{f"day {day}": (on_days(day), [12]) for day in (28, 29, 30)},
    **{f"{d} or before": (on_days(d).map(WEEKDAY.rollback), [12]) for d in (1, 15, 25)},
    **{f"{d} or after": (on_days(d).map(WEEKDAY.rollforward), [12]) for d in (15, 25, 31)},
    **{
        f"days {days}": (on_days(*days), [len(days), 12 * len(days)])
        for days in [(5, 10), (1, 5), (25, 31), (1, 31), (10, 15, 25), (1, 8, 15, 22)]
    },
    "5 and 10, or after": (on_days(5, 10).map(WEEKDAY.rollforward), [2, 24]),
    "first and last business days": (every("BMS", "BME"), [2, 24]),
    "first and third Fridays": (every("WOM-1FRI", "WOM-3FRI"), [2, 24]),
    "fifth business day": (every("BMS") + 4 * WEEKDAY, [12]),
    "quarterly third Friday": (every("WOM-3FRI")[2::3], [4]),
    "4-4-5": (every("W-SAT")[np.cumsum([4, 4, 5] * 110)], [3, 12]),
    "4-5-4 with a 53rd week": (retail([4, 5, 4]), [3, 12]),
    "starts of 4-4-5 with a 53rd week": (retail([4, 4, 5]) + pd.Timedelta(days=1), [3, 12]),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_dates_with_some_dropped_go_on_as_their_offset_does(name):
    (times, seasons), generator = CALENDARS[name], np.random.default_rng(0)
    for start in generator.integers(len(times) - 102, size=3):
        kept = np.append(generator.random(89) > 0.15, True)
        history = generator.permutation(times[start : start + 90][kept])
        assert carried_on(history) == (times[start + 90 : start + 102].tolist(), seasons)


def test_the_53rd_week_may_fall_in_the_first_quarter():
    times = every("REQ-L-SEP-SAT-1")
    assert carried_on(times[:90]) == (times[90:102].tolist(), [4])


@pytest.mark.parametrize("start", [0, 1, 2, 3, 8, 13])
def test_six_rows_show_four_days_of_the_month(start):
    times = on_days(1, 8, 15, 22)[start:]
    assert carried_on(times[:6]) == (times[6:18].tolist(), [4, 48])


@pytest.mark.parametrize(
    ("usual", "roll", "seasons"),
    [
        (every("W-FRI"), TRADING.rollback, [52]),
        (every("W-MON"), TRADING.rollforward, [52]),
        (every("2W-FRI"), TRADING.rollback, [26]),
        (every("BME"), TRADING.rollback, [12]),
        (on_days(1).map(WEEKDAY.rollback), TRADING.rollback, [12]),
        (on_days(1, 15).map(WEEKDAY.rollforward), TRADING.rollforward, [2, 24]),
    ],
)
def test_rows_that_holidays_move_keep_their_steps(usual, roll, seasons):
    table = series(usual[:120].map(roll))
    model = fit(table)
    assert model.seasons_ == seasons
    assert model.predict().ds.tolist() == usual[120:132].tolist()
    np.testing.assert_array_equal(model.outlook("a").y[-20:], table.y[-20:])


@pytest.mark.parametrize("count", [30, 104, 260])
@pytest.mark.parametrize("usual", [every("W-FRI"), every("2W-FRI"), every("BME")])
def test_a_change_of_the_clocks_in_times_kept_in_utc_leaves_the_days(usual, count):
    closes = (usual + pd.Timedelta(hours=16)).tz_localize("America/New_York").tz_convert("UTC")
    ahead = pd.DatetimeIndex(carried_on(closes[:count])[0])
    assert ahead.normalize().tolist() == usual[count : count + 12].tolist()


def test_even_weeks_in_utc_go_on_through_a_change_of_their_zones_clocks():
    times = pd.date_range("2020-01-03 12:00", periods=52, freq="7D", tz="UTC")
    times = times.tz_convert("America/New_York")
    assert carried_on(times[:40])[0] == times[40:].tz_localize(None).tolist()


@pytest.mark.parametrize(("since", "day"), [(2, 25), (6, 28), (20, 28)])
def test_a_pay_day_that_has_moved_for_good_is_followed(since, day):
    times = on_days(25)[: 60 - since].append(on_days(28)[60 - since : 60])
    assert carried_on(times)[0] == on_days(day)[60:72].tolist()


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "YS"])
@pytest.mark.parametrize("count", [2, 3])
def test_two_or_three_months_are_enough(frequency, count):
    times = every(frequency)
    assert fit(series(times[:count]), 4).predict().ds.tolist() == times[count : count + 4].tolist()


def test_an_update_may_be_the_first_row_that_a_holiday_moves():
    model = fit(series(pd.date_range(end="2024-03-22", periods=20, freq="W-FRI")))
    model.update(series([pd.Timestamp("2024-03-28")]))
    assert model.predict().ds[0] == pd.Timestamp("2024-04-05")
    with pytest.raises(ValueError, match="2024-04-06 of series 'a', which is off the steps of 1 w"):
        model.update(series([pd.Timestamp("2024-04-06")]))


def test_each_series_keeps_its_own_rule_through_saving_and_updates(tmp_path):
    names = ["1 or before", "31 or after", "WOM-3FRI", "day 28"]
    hours = pd.Timedelta(hours=9)
    tables = [series((CALENDARS[n][0][:60] + hours).tz_localize("Europe/Paris"), n) for n in names]
    fit(pd.concat(table[:36] for table in tables)).save(tmp_path / "model.ogive")
    model = ogive.load(tmp_path / "model.ogive")
    for month in range(36, 42):
        model.update(pd.concat(table[month : month + 1] for table in tables))
    assert model.predict().ds.tolist() == pd.concat(table[42:54] for table in tables).ds.tolist()


def test_a_short_series_follows_the_rule_of_the_rest():
    times = every("WOM-3FRI")
    model = fit(pd.concat([series(times[:30]), series(times[29:30], "new")]))
    assert model.predict().ds.tolist() == 2 * times[30:42].tolist()


def test_one_monthly_series_among_hundreds_of_quarterly_ones_is_named():
    quarters = [series(every("QS")[:8], f"{k:03}") for k in range(300)]
    quarters[151] = series(MONTHS[:8], "151")
    with pytest.raises(ValueError, match="2000-02-01 of series '151' is out of step"):
        fit(pd.concat(quarters))


def test_the_long_period_of_each_quarter_is_forecast_larger():
    times = CALENDARS["4-4-5"][0][:49]
    table = series(times[1:])
    table["y"] += 10 * np.diff(times) / np.timedelta64(7, "D")
    np.testing.assert_allclose(fit(table[:42], 6).predict()["q0.5"], table.y[42:], atol=4)


def test_monthly_readings_on_no_fixed_day_are_monthly():
    late = pd.to_timedelta(np.random.default_rng(0).integers(9, 13, 40), "D")
    ahead, seasons = carried_on(MONTHS[:40] + late)
    assert seasons == [12]
    assert (abs(pd.DatetimeIndex(ahead) - on_days(12)[40:52]).days <= 3).all()


@pytest.mark.parametrize("chance", [0.1, 0.3])
def test_days_with_a_sale_are_not_taken_for_a_schedule(chance):
    for gaps in np.random.default_rng(0).geometric(chance, (10, 40)):
        assert carried_on(np.datetime64(START) + gaps.cumsum())[1] == [7, 364]


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (
            series(on_days(5, 10)[:40].insert(0, pd.Timestamp("2000-06-22"))),
            "2000-06-22 of series 'a' is out of step .* on days 5 and 10",
        ),
        (
            series(every("WOM-3FRI")[:40].insert(0, pd.Timestamp("2000-06-02"))),
            "2000-06-02 of series 'a' is out of step .* 1 month",
        ),
        (series(every("W-FRI")[:40].append(every("W-THU")[41:45])), "out of step .* 1 week"),
        (series(MONTHS[:30].append(on_days(15)[30:34])), "out of step .* 1 month"),
        (
            pd.concat([series(on_days(1, 15)[:40]), series(on_days(8, 22)[:40], "b")]),
            "keep neither to one step nor to the same days",
        ),
    ],
)
def test_dates_that_no_calendar_explains_are_refused(history, message):
    with pytest.raises(ValueError, match=message):
        fit(history)
