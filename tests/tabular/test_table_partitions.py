"""DistributionRegressor on Dask."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ogive
from ogive.tabular import _dask


def claims(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=n), "town": rng.choice(["Ely", "Rye"], n)})
    size = np.exp(table["x"] / 2 + (table["town"] == "Rye")) * rng.gamma(4, 1, n)
    return table.assign(y=size * (rng.random(n) < 0.8))


def fit(table, npartitions):
    frame = dd.from_pandas(table, npartitions=npartitions)
    return ogive.DistributionRegressor().fit(frame[["x", "town"]], frame["y"])


def test_a_small_frame_gives_the_fit_that_memory_gives():
    table = claims(300, 0)
    local = ogive.DistributionRegressor().fit(table[["x", "town"]], table["y"])
    np.testing.assert_allclose(fit(table, 3).predict(table), local.predict(table))


def test_weights_come_from_the_rows_outside_the_sample(monkeypatch, tmp_path):
    monkeypatch.setattr(_dask, "SAMPLE_ROWS", 500)
    table, new = claims(4000, 0), claims(2000, 1)
    model = fit(table, 2)
    np.testing.assert_allclose(fit(table, 5).weights_, model.weights_, atol=1e-8)
    assert model.weights_.min() > 0
    local = ogive.DistributionRegressor().fit(table[["x", "town"]], table["y"])
    ours, whole = (m.predict_distribution(new).crps(new["y"]).mean() for m in (model, local))
    assert ours < 1.03 * whole

    model.save(tmp_path / "model.ogive")
    lazy = ogive.load(tmp_path / "model.ogive").predict(dd.from_pandas(new, npartitions=2))
    np.testing.assert_allclose(lazy.compute(), model.predict(new))

    # Row 1 is outside the sample.
    assert model.bounds_[0] == 0
    assert fit(table.assign(y=table["y"].mask(table.index == 1, -5.0)), 2).bounds_[0] == -np.inf


def test_folds_are_refused():
    frame = dd.from_pandas(claims(50, 0), npartitions=2)
    with pytest.raises(ValueError, match="omit cv"):
        ogive.DistributionRegressor(cv=3).fit(frame[["x"]], frame["y"])
