"""The same rows give the same fit in any container, spelling or time zone."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive import CDFLasso, CDFMixture, theory
from ogive.bases import LocationScaleGrid
from ogive.distributions import Normal
from ogive.measures import Uniform
from ogive.metrics import crps_scorer

RNG = np.random.default_rng(0)
TIMES = pd.date_range("2024-03-28", periods=120, freq="h", tz="Europe/Vienna")  # clocks change
TABLE = pd.DataFrame({"size": RNG.normal(size=120), "at": TIMES}, index=RNG.permutation(120))
y = TIMES.hour.to_numpy() + RNG.normal(size=120)
CONTAINERS = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.Table.from_pandas,
    "dict of series": dict,
    "dict of lists": lambda table: table.to_dict("list"),
}


@pytest.fixture(params=CONTAINERS)
def held(request):
    return CONTAINERS[request.param]


def by_hour(rows):
    times = rows["at"].to_pylist() if isinstance(rows, pa.Table) else rows["at"]
    return Normal(np.array([[time.hour] for time in times]) + np.array([0, 1, -1]), 1.0)


def in_zone(zone):
    return TABLE.assign(at=TABLE["at"].dt.tz_convert(zone))


def test_a_basis_sees_times_on_the_training_clock(held):
    model = CDFMixture(by_hour, max_components=1).fit(held(TABLE), y)
    naive = TABLE.assign(at=TABLE["at"].dt.tz_localize(None))
    for table in in_zone("UTC"), in_zone("Asia/Tokyo")[["at", "size"]], naive:
        assert_allclose(model.predict(held(table)), TIMES.hour)
    with pytest.raises(ValueError, match="'at' has a time zone"):
        model.fit(held(naive), y).predict(held(TABLE))


def test_the_callers_table_keeps_its_zone():
    table = in_zone("UTC")
    CDFMixture(by_hour).fit(TABLE, y).predict(table)
    assert str(table["at"].dt.tz) == "UTC"


def test_streams_keep_the_zone_of_their_first_rows():
    model = CDFMixture(by_hour, max_components=None)
    expected = model.fit(TABLE, y).predict(TABLE)
    model.fit(dd.from_pandas(TABLE.reset_index(drop=True), npartitions=3), y)
    assert_allclose(model.predict(in_zone("UTC")), expected)
    model.fit(TABLE[:50], y[:50]).partial_fit(in_zone("UTC")[50:], y[50:])
    assert_allclose(model.predict(in_zone("Asia/Tokyo")), expected)
    fresh = CDFMixture(by_hour)
    with pytest.raises(ValueError, match="same zones"):
        fresh.statistics(TABLE, y) + fresh.statistics(in_zone("UTC"), y)


def test_a_saved_model_keeps_its_zones(tmp_path):
    CDFMixture(LocationScaleGrid([5, 15], [4])).fit(TABLE, y).save(tmp_path / "model.ogive")
    loaded = ogive.load(tmp_path / "model.ogive").partial_fit(in_zone("UTC"), y)
    assert loaded.statistics_.zones == {"at": "Europe/Vienna"}


def test_names_match_whatever_their_type():
    table = TABLE.set_axis([2024, 7], axis=1)
    model = CDFMixture(lambda rows: by_hour({"at": rows.iloc[:, 1]}), max_components=1)
    model.fit(table, y)
    later = in_zone("UTC").set_axis([2024, 7], axis=1)[[7, 2024]]
    assert_allclose(model.predict(later), TIMES.hour)
    assert_allclose(model.predict(later.rename(columns=str)), TIMES.hour)


def test_diagnostics_and_scorers_read_tables_as_the_fit_does(held):
    model = CDFLasso(by_hour, Uniform(-5, 30), penalty=1e-3).fit(TABLE, y)

    def readings(table):
        return [
            theory.bootstrap(model, table, y, n_resamples=3).upper[0],
            theory.separation(model, table, y).standard_errors[0],
            theory.error_bound(model, table, y).value,
            crps_scorer(model, table, y),
        ]

    assert_allclose(readings(held(in_zone("Asia/Tokyo")[["at", "size"]])), readings(TABLE))
