"""The same forecasts and observations in another container, spelling or time zone."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooling_cases import season, week, write_hub

import ogive
from ogive import ForecastPool, backtest, read_hub
from ogive.distributions import Normal
from ogive.pooling import Forecasts, write_forecasts
from ogive.report import write_backtest_report

FORECASTS, TRUTH = season(4)
POOL = ForecastPool().fit(FORECASTS, TRUTH)
ROUND, DATE = "reference_date", "target_end_date"

CONTAINERS = {
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "arrow with an index": lambda table: pa.Table.from_pandas(
        table.set_axis(table.index[::-1] ** 2)
    ),
    "dask": lambda table: dd.from_pandas(table, npartitions=2),
    "categories": lambda table: table.astype({"location": "category", DATE: "category"}),
    "r's names": lambda table: table.rename(columns=lambda name: name.title().replace("_", ".")),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_pool(convert):
    pool = ForecastPool().fit(convert(FORECASTS), convert(TRUTH))
    assert pool.weights_ == pytest.approx(POOL.weights_)
    assert_allclose(pool.predict(convert(FORECASTS))["value"], POOL.predict(FORECASTS).value)


def test_names_and_labels_match_whatever_their_type():
    zones = {"06": 6.0, "36": 36.0, "US": 1.0}
    ours = FORECASTS.assign(location=FORECASTS.location.map(zones))
    theirs = TRUTH.assign(location=TRUTH.location.replace("US", "001"))
    pool = ForecastPool().fit(
        ours.rename(columns={"location": 7}), theirs.rename(columns={"location": "7"})
    )
    assert (pool.n_outcomes_, pool.weights_) == (24, pytest.approx(POOL.weights_))


@pytest.mark.parametrize("gaps", [np.ma.array, pa.array])
def test_masks_and_nulls_are_missing(gaps):
    hidden = np.arange(len(TRUTH)) % 3 == 0
    counts = TRUTH.observation.to_numpy().astype(int)
    truth = TRUTH.to_dict("series") | {"observation": gaps(counts, mask=hidden)}
    expected = ForecastPool().fit(FORECASTS, TRUTH.assign(observation=counts)[~hidden])
    assert ForecastPool().fit(FORECASTS, truth).weights_ == pytest.approx(expected.weights_)
    pool = ForecastPool().fit(Normal(np.zeros((len(TRUTH), 2))), gaps(counts, mask=hidden))
    assert pool.n_outcomes_ == 10


def hourly(zone, start="2024-10-26 21:00"):
    """The season with hours for weeks. In Vienna the clocks go back during it."""
    hours = pd.date_range(start, periods=5, freq="h", tz="UTC") + pd.Timedelta(hours=2)
    times = dict(zip(map(week, range(5)), hours.tz_convert(zone), strict=True))
    forecasts = FORECASTS.assign(**{name: FORECASTS[name].map(times) for name in (ROUND, DATE)})
    return forecasts, TRUTH.assign(**{DATE: TRUTH[DATE].map(times)})


@pytest.mark.parametrize("form", ["frame", "text", "csv", "parquet"])
def test_a_zoned_time_is_an_instant(tmp_path, form):
    tables = [hourly("Europe/Vienna")[0], hourly("Asia/Kolkata")[1]]
    for place, table in enumerate(tables):
        if form == "text":
            tables[place] = table.astype(str)
        elif form != "frame":
            tables[place] = tmp_path / f"{place}.{form}"
            getattr(table, f"to_{form}")(tables[place], index=False)
    pool = ForecastPool(half_life=None)
    result = backtest(*tables, pool=pool)
    assert result.scored.all()
    assert_allclose(result.weights, backtest(FORECASTS, TRUTH, pool=pool).weights, atol=1e-9)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_predictions_keep_their_zone(convert):
    forecasts = hourly("Europe/Vienna")[0]
    pooled = POOL.predict(convert(forecasts))
    times = pa.table(pooled)[ROUND].to_pandas()
    assert str(times.dt.tz) == "Europe/Vienna"
    assert times.unique().tolist() == forecasts[ROUND].unique().tolist()


def test_zoned_results_are_written_and_drawn(tmp_path):
    forecasts, truth = hourly("Europe/Vienna")
    result = backtest(forecasts, truth)
    write_forecasts(result.pooled(), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")[DATE]
    assert set(written) == {time.isoformat() for time in truth[DATE]}
    write_backtest_report(result, tmp_path / "out.html")
    assert "horizon 1" in (tmp_path / "out.html").read_text("utf-8")


def in_zone(table, zone):
    return table.assign(**{n: table[n].dt.tz_localize(zone) for n in (ROUND, DATE) if n in table})


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "America/Los_Angeles"])
def test_times_without_a_zone_are_on_the_clock_of_those_with_one(zone):
    versions = TRUTH.assign(as_of=TRUTH[DATE])
    expected = ForecastPool().fit(FORECASTS, versions, date=week(2))
    for forecasts, truth in (
        (in_zone(FORECASTS, zone), versions),
        (in_zone(FORECASTS, zone), TRUTH),
        (FORECASTS, in_zone(versions, zone).assign(as_of=lambda table: table[DATE])),
    ):
        pool = ForecastPool().fit(forecasts, truth, date="2025-01-18")
        assert pool.n_outcomes_ == expected.n_outcomes_ == 9
        assert pool.weights_ == pytest.approx(expected.weights_)
    chosen = Forecasts.from_table(in_zone(FORECASTS, zone))
    assert len(chosen.select(reference_date=datetime.date(2025, 1, 11))) == 6


@pytest.mark.parametrize("zones", [(None, "Asia/Tokyo"), ("Asia/Tokyo", None)])
def test_an_update_joins_its_round_on_the_pools_clock(tmp_path, zones):
    late = FORECASTS.model_id == "team-good"
    ForecastPool().fit(in_zone(FORECASTS[~late], zones[0]), TRUTH).save(tmp_path / "pool.ogive")
    pool = ogive.load(tmp_path / "pool.ogive").update(in_zone(FORECASTS[late], zones[1]))
    assert (pool.n_outcomes_, pool.weights_) == (24, pytest.approx(POOL.weights_))


def test_a_hubs_file_may_give_its_dates_as_zoned_midnights(tmp_path):
    path = next(write_hub(tmp_path, FORECASTS, TRUTH).glob("model-output/team-good/*.csv"))
    table = pd.read_csv(path, parse_dates=[ROUND, DATE], dtype={"location": str})
    in_zone(table, "Europe/Vienna").to_parquet(path.with_suffix(".parquet"))
    path.unlink()
    assert_array_equal(read_hub(tmp_path).forecasts.present, np.ones((24, 4), bool))


def test_a_last_location_called_total_is_no_row_of_totals(tmp_path):
    paths = [tmp_path / "forecasts.csv", tmp_path / "truth.csv"]
    for table, path in zip((FORECASTS, TRUTH[TRUTH[DATE] <= week(3)]), paths, strict=True):
        table = table.replace({"location": {"US": "Total"}})
        table[["location", *table.columns.drop("location")]].to_csv(path, index=False)
    assert ForecastPool().fit(*paths).n_outcomes_ == 21
