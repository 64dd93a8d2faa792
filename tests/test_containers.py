"""Every estimator gives one table the same answer, whichever container or file holds it."""

import dask
import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import ogive
from ogive.columns import read_labels, read_numbers
from ogive.distributions import Normal
from ogive.frames import read_table
from ogive.measures import Uniform

N = 150
LEVELS = [0.1, 0.5, 0.9]


def as_workbook(frame, path):
    book = openpyxl.Workbook()
    book.active.append(list(frame))
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        # A workbook's times have no zone, so a zoned one goes in as text.
        book.active.append([v.isoformat() if getattr(v, "tzinfo", None) else v for v in row])
    book.save(path)


def as_dask(frame):
    # Left to itself, Dask would turn every column of objects into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, npartitions=3)


def through_file(suffix, write):
    def convert(frame, folder):
        write(frame, path := folder / f"table.{suffix}")
        return read_table(path)

    return convert


CONTAINERS = {
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "dict": lambda frame, _: frame.to_dict("list"),
    "dask": lambda frame, _: as_dask(frame),
    "csv": through_file("csv", lambda frame, path: frame.to_csv(path, index=False)),
    "parquet": through_file("parquet", lambda frame, path: frame.to_parquet(path)),
    "xlsx": through_file("xlsx", as_workbook),
}


@pytest.fixture(params=CONTAINERS.values(), ids=CONTAINERS)
def held(request, tmp_path):
    return lambda frame: request.param(frame, tmp_path)


def make_table():
    """Every kind of column, each of which moves the outcome. The clocks change among the times."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "size": rng.normal(size=N).round(4),
            "rooms": rng.integers(1, 6, N),
            "let": rng.random(N) < 0.5,
            "wait": pd.to_timedelta(rng.integers(1, 3000, N), "min"),
            "town": pd.Categorical(rng.choice(["Ely", "Rye", "Wem"], N)),
            "code": rng.choice(["01", "02"], N),
            "day": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=N), "D"),
            "at": pd.date_range("2024-02-20", periods=N, freq="7h", tz="America/Denver"),
        },
        index=np.sort(rng.choice(10 * N, N, replace=False)),
    )
    y = table["size"] + table.rooms / 2 + 2 * table.let + table.wait / pd.Timedelta("12h")
    y += 3 * (table.town == "Rye") - 2 * (table.code == "02") + table.day.dt.day_of_year / 80
    y += np.arange(N) / 40 + 2 * (table["at"].dt.hour >= 12) + rng.normal(size=N) / 4
    return table, y.to_numpy()


TABLE, Y = make_table()
NUMBERS = TABLE[["size", "rooms", "let", "wait"]]
WITH_GAPS = TABLE.astype({"rooms": "Int64", "let": "boolean"}).mask(
    np.random.default_rng(1).random(TABLE.shape) < 0.06
)


def basis(X):
    """A user's own basis gets X in the container that it came in."""
    centre = read_numbers(X["size"], "size") + 3 * read_labels(X["town"], "town").among(["Rye"])
    return Normal(centre[:, None] + np.arange(0.0, 12, 3), 2.0)


CASES = {
    "table": (ogive.DistributionRegressor(experts="additive"), WITH_GAPS),
    "heteroscedastic lasso": (ogive.HeteroscedasticLasso(), TABLE),
    "heteroscedastic Dantzig": (ogive.HeteroscedasticDantzig(), TABLE),
    "weighted lasso": (ogive.WeightedLasso(), TABLE),
    "scaled lasso": (ogive.ScaledLasso(), TABLE),
    "square-root lasso": (ogive.SqrtLasso(), TABLE),
    "scaled Dantzig": (ogive.ScaledDantzig(), TABLE),
    "Dantzig selector": (ogive.DantzigSelector(), TABLE),
    "diffusion": (ogive.DiffusionLasso(penalty=0.0), TABLE),
    "default mixture": (ogive.CDFMixture(), NUMBERS),
    "mixture": (ogive.CDFMixture(basis, max_components=None), TABLE),
    **{
        name: (getattr(ogive, name)(basis, penalty=0.01, measure=Uniform(-5, 25)), TABLE)
        for name in ("CDFLasso", "CDFRidge", "CDFElasticNet", "CDFDantzig")
    },
}
# These learn from all the rows at once, and say so.
NOT_ON_DASK = {"diffusion", "default mixture"}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    model, table = CASES[request.param]
    model = clone(model).fit(table, Y)
    wanted = model.predict_quantiles(table, LEVELS)
    assert np.ptp(wanted[:, 1]) > 1
    return request.param, model, table, wanted


def test_a_model_predicts_the_same_from_every_container(case, held):
    _, model, table, wanted = case
    found = model.predict_quantiles(held(table[table.columns[::-1]]), LEVELS)
    assert_allclose(found, wanted, rtol=1e-6, atol=1e-6)


def test_every_container_gives_the_same_fit(case, held):
    name, model, table, wanted = case
    X = held(table)
    if name in NOT_ON_DASK and isinstance(X, dd.DataFrame):
        with pytest.raises(ValueError, match=r"in memory|fixed basis"):
            clone(model).fit(X, Y)
        return
    fitted = clone(model).fit(X, Y)
    assert list(fitted.feature_names_in_) == list(table)
    assert getattr(fitted, "column_kinds_", None) == getattr(model, "column_kinds_", None)
    assert_allclose(fitted.predict_quantiles(table, LEVELS), wanted, rtol=1e-6, atol=1e-6)


def make_hub():
    rng = np.random.default_rng(0)
    weeks = pd.date_range("2025-02-01 18:00", periods=13, freq="7D", tz="Europe/Vienna")
    places = {"06": 100, "36": 300}
    truth = pd.DataFrame(
        {"date": week, "location": place, "observation": round(rng.normal(level, 10), 2)}
        for week in weeks
        for place, level in places.items()
    )
    forecasts = pd.DataFrame(
        {
            "model_id": model,
            "reference_date": weeks[week],
            "target_end_date": weeks[week + 1],
            "location": place,
            "output_type": "quantile",
            "output_type_id": chance,
            "value": level + bias + spread * z,
        }
        for model, bias, spread in [("sharp", 0, 10), ("vague", 0, 40), ("high", 30, 10)]
        for week in range(12)
        for place, level in places.items()
        for chance, z in zip(LEVELS, [-1.25, 0, 1.25], strict=True)
    ).astype({"model_id": "category"})
    truth.loc[3, "observation"] = None
    is_past = forecasts.reference_date < weeks[11]
    return forecasts[is_past], truth[:24], forecasts[~is_past]


def test_a_pool_reads_long_tables_from_every_container(held):
    past, truth, latest = make_hub()
    wanted = ogive.ForecastPool().fit(past, truth)
    found = ogive.ForecastPool().fit(held(past), held(truth))
    assert wanted.weights_["sharp"] > 0.4
    assert found.weights_ == pytest.approx(wanted.weights_)
    values = [pool.predict_distribution(held(latest)).quantiles(LEVELS) for pool in (found, wanted)]
    assert_allclose(values, [wanted.predict_distribution(latest).quantiles(LEVELS)] * 2)
