"""The estimator's contracts, its accuracy against known truths, and its folds."""

import pickle
from typing import ClassVar

import numpy as np
import pytest
from interval_checks import covered
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from ogive import storage
from ogive.distributions import Mixture, Normal
from ogive.tabular import DistributionRegressor


def uneven(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 4))
    truth = Normal(np.sin(3 * X[:, 0]) + 2 * X[:, 0] * X[:, 1], 0.3 * np.exp(X[:, 2]))
    return X, truth.sample(random_state=rng), truth


@parametrize_with_checks([DistributionRegressor(weighting="frequency")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("experts", "n"), [("auto", 800), ("auto", 2500), ("additive", 800)])
def test_nearly_as_good_as_the_truth(experts, n):
    X, y, _ = uneven(n, 0)
    new, outcomes, truth = uneven(3000, 1)
    model = DistributionRegressor(experts).fit(X, y)
    dist = model.predict_distribution(new)
    assert dist.crps(outcomes).mean() < 1.05 * truth.crps(outcomes).mean()
    assert 0.87 < covered(model, new, outcomes) < 0.93
    assert np.isfinite(dist.logpdf(outcomes)).all()
    assert_allclose(model.scores_.crps, dist.crps(outcomes).mean(), rtol=0.1)
    assert_allclose(model.weights_.sum(), 1)
    assert len(model.weights_) == len(model.component_names_)


def test_two_modes():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (1500, 1))
    y = Mixture(Normal((1 + x) * [-1, 1], 0.1)).sample(random_state=rng)
    dist = DistributionRegressor().fit(x, y).predict_distribution([[0.3], [0.8]])
    assert np.all(dist.cdf(0.7) - dist.cdf(-0.7) < 0.15)


def test_effects_recover_the_centre_and_the_spread():
    rng = np.random.default_rng(0)
    table = {"a": rng.uniform(-1, 1, 3000), "b": rng.uniform(-1, 1, 3000)}
    table["c"] = rng.choice(["no", "yes"], 3000)
    y = rng.normal(np.sin(3 * table["a"]) + (table["c"] == "yes"), 0.2 * np.exp(table["b"]))
    model = DistributionRegressor("additive").fit(table, y)
    a, c, b = model.effects().values()
    assert np.ptp(a.centre - np.sin(3 * a.values)) < 0.1
    assert_allclose(b.spread, 0.2 * np.exp(b.values) * np.sqrt(2 / np.pi), rtol=0.15)
    assert list(c.values) == ["no", "yes"]
    assert_allclose(np.diff(c.centre), 1, atol=0.05)
    assert set(model.model_.stack.members) <= {
        "additive",
        "pairwise",
        "ridge",
        "sparse linear",
    }


def test_summary_names_the_parts():
    X, y, _ = uneven(500, 0)
    model = DistributionRegressor("additive").fit(X, y)
    text = model.summary()
    for part in (*model.component_names_, "'x0' with 'x1'", "x2", f"{model.scores_.crps:.4g}"):
        assert part in text


def test_bounds():
    X, y, _ = uneven(400, 0)
    capped = DistributionRegressor().fit(X, np.minimum(y, 1))
    assert capped.bounds_ == (-np.inf, 1)
    assert capped.predict_quantiles(X, [1]).max() == 1
    share = 1 / (1 + np.exp(-y))
    ends = DistributionRegressor(bounds=(0, 1)).fit(X, share).predict_quantiles(X, [0, 1])
    assert (ends.min(), ends.max()) == (0, 1)
    assert DistributionRegressor(bounds=None).fit(X, share).predict_quantiles(X, [0]).min() < 0
    with pytest.raises(ValueError, match="y must be within the bounds"):
        DistributionRegressor(bounds=(0, None)).fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"experts": "forest"},
        {"experts": [LinearRegression]},
        {"bounds": 0},
        {"bounds": (1, 0)},
        {"cv": 1},
        {"weighting": "survey"},
        {"n_jobs": 0},
    ],
)
def test_bad_options_are_named_and_leave_the_model_whole(options):
    X, y, _ = uneven(50, 0)
    model = DistributionRegressor("additive").fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=next(iter(options))):
        model.set_params(**options).fit(X[:, :2], y)
    assert_array_equal(model.set_params(n_jobs=None).predict(X), before)


def test_threads_saving_and_pickling_change_nothing(tmp_path):
    X, y, _ = uneven(1600, 0)
    table = {"a": X[:, 0], "b": X[:, 1], "c": (X[:, 2] * 30).astype(int).astype(str)}
    fractions = []
    model = DistributionRegressor(n_jobs=1).fit(
        table, y.round(), progress=lambda _, f: fractions.append(f)
    )
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    model.save(tmp_path / "model.ogive")
    threaded = DistributionRegressor(n_jobs=3).fit(table, y.round())
    for other in (
        threaded,
        storage.load(tmp_path / "model.ogive"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_array_equal(other.predict(table), model.predict(table))


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
def test_new_groups_are_covered(cv):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 8)
    table = {"name": groups.astype(str), "x": rng.random(2400)}
    table |= {f"trait{k}": rng.random(300)[groups] for k in range(15)}
    y = 2 * table["x"] + rng.standard_normal(300)[groups] + 0.1 * rng.standard_normal(2400)
    old, new = ({k: v[rows] for k, v in table.items()} for rows in (slice(800), slice(800, None)))
    model = DistributionRegressor(cv=cv).fit(old, y[:800], groups=groups[:800])
    assert covered(model, new, y[800:]) > 0.82
    assert model.scores_.crps > 0.45  # the truth's is 0.57, and a leak would give 0.06


class Spy(RegressorMixin, BaseEstimator):
    calls: ClassVar[list] = []

    def fit(self, X, y):
        self.latest_ = X[:, 0].max()
        return self

    def predict(self, X):
        self.calls.append((self.latest_, X[:, 0].min()))
        return np.zeros(len(X))


def test_time_ordered_folds_see_only_the_past():
    time = np.arange(600.0)[:, None]
    y = np.cumsum(np.random.default_rng(0).standard_normal(600))
    Spy.calls.clear()
    ordered = DistributionRegressor([Spy()], cv=TimeSeriesSplit(5)).fit(time, y)
    *folds, balancing = Spy.calls
    assert (len(folds), balancing) == (5, (599, 0))
    assert all(latest < earliest for latest, earliest in folds)
    assert ordered.scores_.crps > 3 * DistributionRegressor().fit(time, y).scores_.crps


def wave(X):
    return np.sin(40 * X[:, :1] * X[:, 1:2])


@pytest.mark.parametrize(
    "last", [LinearRegression(), BayesianRidge(), DistributionRegressor("additive")]
)
def test_a_better_model_of_the_users_takes_over(last):
    X, _, _ = uneven(400, 0)
    y = wave(X)[:, 0] + 0.05 * np.random.default_rng(1).standard_normal(400)
    own = make_pipeline(FunctionTransformer(wave), last)
    model = DistributionRegressor(["additive", ("wave", own)]).fit(X[:300], y[:300], np.ones(300))
    assert model.predict_distribution(X[300:]).crps(y[300:]).mean() < 0.04
    assert "your wave" in model.summary()


def test_a_model_that_memorises_earns_nothing():
    X, y, _ = uneven(300, 0)
    model = DistributionRegressor([KNeighborsRegressor(1)]).fit(X, y)
    assert model.model_.stack.weights.get("your KNeighborsRegressor", 0) < 0.2
    with pytest.raises(ValueError, match="KNeighborsRegressor does not take it"):
        model.fit(X, y, np.linspace(1, 2, 300))
