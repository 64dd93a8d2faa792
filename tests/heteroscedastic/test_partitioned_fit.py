"""Dask input gives the fit that the same rows give in memory."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

import ogive
from ogive import HeteroscedasticDantzig, HeteroscedasticLasso
from ogive.heteroscedastic import HatVolatility
from ogive.heteroscedastic._estimators import _partitioned

rng = np.random.default_rng(0)
X = rng.standard_normal((3000, 8)) + 100 * (np.arange(8) == 1)
X[:, 7] = 0.3
Y = 5 + 2 * X[:, 0] - X[:, 2] + 0.2 * X[:, 1] + np.exp(0.6 * X[:, 5]) * rng.standard_normal(3000)
WEIGHT = rng.integers(0, 3, 3000) * (np.arange(3000) < 2400)
HATS = HatVolatility(5, [-2, 0, 2])


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(_partitioned, "SAMPLE_ROWS", 1000)


def partitioned_fit(model, y=Y, weight=None):
    with dask.config.set(scheduler="synchronous"):
        return clone(model).fit(da.from_array(X, (1200, 4)), da.from_array(y, 700), weight)


def assert_same(found, expected, rows=X, tolerance=0.005):
    """The width is fitted to leave-one-out errors, which Dask has only to first order."""
    assert found.support_.tolist() == expected.support_.tolist()
    assert_allclose(found.predict(rows), expected.predict(rows), rtol=0, atol=1e-8)
    widths = [np.diff(each.predict_interval(rows)) for each in (found, expected)]
    assert_allclose(*widths, rtol=tolerance)


@pytest.mark.parametrize(
    "model",
    [
        HeteroscedasticLasso(volatility=HATS),
        HeteroscedasticLasso("practice", volatility=[HATS, HatVolatility(3, [-1, 1])]),
        HeteroscedasticLasso(volatility=HATS, mean="ratio", groups=list("abacdefg")),
        HeteroscedasticLasso(4, volatility=HATS, mean="ratio", refit=False, fit_intercept=False),
        HeteroscedasticLasso(volatility=lambda X: np.exp(-0.6 * X[:, 5])),
        HeteroscedasticLasso(volatility="constant", mean="ratio"),
        HeteroscedasticDantzig(volatility="constant"),
        ogive.SqrtLasso(0.05),
        ogive.DantzigSelector(4, sigma=1.5, fit_intercept=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_given_volatility_gives_the_same_fit(model):
    found, expected = partitioned_fit(model, weight=WEIGHT), clone(model).fit(X, Y, WEIGHT)
    assert_same(found, expected)
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-9)


@pytest.mark.parametrize("model", [HeteroscedasticLasso(volatility=HATS), ogive.ScaledLasso()])
@pytest.mark.parametrize(("weighting", "scale"), [("frequency", 3), ("relative", 1e-200)])
def test_weights_mean_what_they_do_in_memory(model, weighting, scale):
    model = clone(model).set_params(weighting=weighting)
    found = partitioned_fit(model, weight=da.from_array(scale * WEIGHT, 900))
    expected = model.fit(X, Y, scale * WEIGHT)
    assert_same(found, expected)
    assert found.objective_ == pytest.approx(expected.objective_, rel=1e-9)


def test_a_dense_part_is_found_as_in_memory():
    rng = np.random.default_rng(1)
    wide = rng.standard_normal((3000, 40))
    y = 0.04 * wide.sum(axis=1) + np.exp(0.3 * wide[:, 5]) * rng.standard_normal(3000)
    model = HeteroscedasticLasso(volatility=HATS)
    found = clone(model).fit(da.from_array(wide, (1000, 40)), y)
    assert found.dense_share_ > 0.3
    assert_same(found, model.fit(wide, y), wide, tolerance=0.03)


@pytest.mark.parametrize("mean", ["linear", "ratio"])
def test_learnt_noise_comes_from_the_sample_and_the_mean_from_all_rows(mean):
    model = HeteroscedasticLasso(mean=mean)
    found, expected = partitioned_fit(model), clone(model).fit(X, Y)
    assert 5 in found.volatility_support_
    scores = [each.predict_distribution(X).crps(Y).mean() for each in (found, expected)]
    assert scores[0] == pytest.approx(scores[1], rel=0.02)
    if mean == "linear":
        dist, columns = found.predict_distribution(X), X[:, found.support_]
        z = (Y - dist.mean()) / dist.std()
        assert np.mean(z**2) == pytest.approx(1, abs=0.01)
        assert_allclose(columns.T @ ((Y - dist.mean()) / found._moments(X)[1] ** 2), 0, atol=1e-5)


@pytest.mark.parametrize("volatility", ["auto", "constant", HATS], ids=str)
@pytest.mark.parametrize("y", [np.full(3000, 0.1), 1 + 2 * X[:, 0]], ids=["constant", "linear"])
def test_an_exact_y_is_predicted_sharply(y, volatility):
    dist = partitioned_fit(HeteroscedasticLasso(volatility=volatility), y).predict_distribution(X)
    assert_allclose(dist.mean(), y, atol=1e-7)
    assert dist.std().max() < 1e-6


def test_a_frame_with_a_category():
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(y=Y)
    frame["site"] = np.where(X[:, 5] > 0.5, "loud", "calm")
    lazy, model = dd.from_pandas(frame, 3), HeteroscedasticLasso(volatility="site")
    found, table = clone(model).fit(lazy.drop(columns="y"), lazy.y), frame.drop(columns="y")
    assert_same(found, model.fit(table, Y), table)


def test_what_cannot_be_reduced_is_refused():
    for model, message in [
        (HeteroscedasticLasso("cv"), "needs the rows in memory"),
        (HeteroscedasticDantzig(volatility=HATS), "needs HeteroscedasticLasso"),
        (ogive.DiffusionLasso(), "need X in memory"),
    ]:
        with pytest.raises(ValueError, match=message):
            partitioned_fit(model)
    with pytest.raises(ValueError, match="y must be finite"):
        partitioned_fit(HeteroscedasticLasso(), np.r_[Y[1:], np.nan])
    with pytest.raises(ValueError, match="the limit is 4,000 terms"):
        HeteroscedasticLasso().fit(da.ones((10, 5000)), np.arange(10))


def test_a_cluster_that_loses_a_worker(tmp_path):
    marker, client_process = tmp_path / "died", os.getpid()

    def volatility(rows):
        return np.column_stack([np.ones(len(rows)), np.exp(-0.6 * rows[:, 5])])

    def fatal_once(rows):
        if os.getpid() != client_process and not marker.exists():
            marker.touch()
            os._exit(1)
        return volatility(rows)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    model = HeteroscedasticLasso(volatility=fatal_once, mean="ratio", refit=False)
    with LocalCluster(n_workers=1, silence_logs=50, **options) as cluster, Client(cluster):
        found = clone(model).fit(da.from_array(X, (1500, 8)), Y)
    assert marker.exists()
    assert_same(found, model.fit(X, Y))
