"""Calibration, balance, sane tails, and outcomes without cliffs."""

import numpy as np
import pytest
from interval_checks import covered
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from ogive.tabular import DistributionRegressor
from ogive.tabular._model import KnotAdjustment
from ogive.tabular._stages._outcome import find_lattice

pytestmark = pytest.mark.filterwarnings("ignore::ogive.UnfamiliarRowsWarning")

OUTCOMES = {
    "claims": lambda rng, x: (rng.random(len(x)) < 0.05 + 0.2 * x) * rng.lognormal(6 + x, 1.3),
    "skewed": lambda rng, x: rng.lognormal(2 * x, 1.2),
    "counts": lambda rng, x: rng.negative_binomial(0.8, 1 / (1 + np.exp(3 * x - 1))),
    "ratings": lambda rng, x: np.clip(np.round(rng.normal(2 + 2 * x, 1.1)), 1, 5),
    "brackets": lambda rng, x: np.array([0.5, 1.3, 4, 9.7, 25])[
        np.clip(rng.normal(4 * x + 0.5), 0, 4).astype(int)
    ],
    "fractions": lambda rng, x: rng.beta(1 + 8 * x, 1.5),
}


def table(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, 1.0 * OUTCOMES[kind](rng, X[:, 0])


def fit(X, y, weights=None):
    return DistributionRegressor("additive").fit(X, y, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_the_promises(kind, weighted):
    (X, y), (new, truth) = table(kind, 1500), table(kind, 6000, seed=1)
    weights = np.random.default_rng(2).uniform(0.2, 1, 1500) if weighted else np.ones(1500)
    model = fit(X, y, weights)
    means, dist = model.predict(X), model.predict_distribution(new)
    assert_allclose(weights @ means, weights @ y, rtol=0.005)
    for decile in np.array_split(np.argsort(means), 10):
        misses = (weights * (y - means))[decile]
        spread = np.linalg.norm(weights[decile] * model.predict_distribution(X[decile]).std())
        assert abs(misses.sum()) < 3 * spread
    assert np.isfinite(dist.logpdf(truth)).all()
    assert dist.cvar(0.99).mean() < 1.15 * np.sort(y)[-15:].mean()
    pit = dist.cdf(truth) - np.random.default_rng(3).random(6000) * dist.mass(truth)
    assert 0.87 < np.mean(abs(pit - 0.5) < 0.45) < 0.93
    assert 0.98 < np.mean(abs(pit - 0.5) < 0.495) < 0.998


@pytest.mark.parametrize(("kind", "share_of_rows"), [("ratings", 1.0), ("brackets", 0.99)])
def test_an_outcome_with_a_few_values_keeps_to_them(kind, share_of_rows):
    X, y = table(kind, 800)
    dist = fit(X, y).predict_distribution(np.r_[X, [[-1, 0.5], [2, 0.5]]])
    kept = dist[:, None].mass(np.unique(y)).sum(axis=1)
    assert kept.mean() > 1 - 3 / len(y)  # a new value's chance is a few rows' worth at most
    assert np.mean(kept > 0.99) >= share_of_rows
    assert kept[-2:].min() > 0.99
    assert np.isfinite(dist.logpdf(2.2)).all()


def test_fractions_keep_below_one():
    X, y = table("fractions", 500)
    assert fit(X, y).predict_quantiles(X, [0.999]).max() <= 1


def test_an_amount_below_every_claim_so_far_is_possible_but_no_zero():
    X, y = table("claims", 1000)
    dist = fit(X, y + 500 * (y > 0)).predict_distribution(X)
    assert np.isfinite(dist.logpdf(20)).all()
    assert_allclose(dist.mass(0).mean(), np.mean(y == 0), atol=0.003)


def with_ties(count):
    def outcomes(rng, x):
        y = rng.normal(2 * x)
        y[:count] = 1.25
        return y

    return outcomes


def in_turn(values):
    return lambda rng, x: np.array(values, dtype=float)[
        np.argsort(np.argsort(rng.normal(2 * x))) * len(values) // len(x)
    ]


EDGES = {
    "a count that is no whole number": (OUTCOMES["counts"], 2.37),
    "a rating between the steps": (OUTCOMES["ratings"], 2.01),
    "a rating off the scale": (OUTCOMES["ratings"], 7),
    "a new bracket": (OUTCOMES["brackets"], 6),
    "a negative amount": (lambda rng, x: rng.gamma(2, 1 + x), -0.3),
    "a fraction above one": (OUTCOMES["fractions"], 1.02),
    "a third value": (lambda rng, x: 1.0 * (rng.random(len(x)) < expit(2 * x - 1)), 2),
    "a first tie": (with_ties(1), 1.25),
    "the least spike": (with_ties(12), 1.25),
    "a whole spike": (with_ties(23), 1.25),
    "four times its neighbour": (in_turn([0] * 399 + [1] * 100 + [2] * 60 + [3] * 41), 0),
    "a fifteenth claim": (lambda rng, x: (np.arange(len(x)) < 14) * rng.gamma(2, 1, len(x)), 1.5),
}


@pytest.mark.parametrize("edge", EDGES)
def test_one_more_row_moves_every_cdf_only_slightly(edge):
    rng, (outcomes, extra) = np.random.default_rng(0), EDGES[edge]
    X = rng.random((601, 2))
    y = np.append(outcomes(rng, X[:600, 0]), extra)
    grid = np.unique(np.r_[y, y - 1e-3, y + 0.3])
    before, after = (
        fit(X[:n], y[:n]).predict_distribution(X[:50])[:, None].cdf(grid) for n in (600, 601)
    )
    assert np.abs(after - before).max() < 0.06


@pytest.mark.parametrize("n", [8, 20])
def test_a_few_rows_give_honest_intervals(n):
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        X = rng.normal(size=(n + 100, 3))
        y = X[:, 0] + rng.normal(size=n + 100)
        shares.append(covered(DistributionRegressor().fit(X[:n], y[:n]), X[n:], y[n:]))
    assert 0.85 < np.mean(shares) < 0.96


def test_a_lattice_fills_gaps_goes_past_the_data_and_bears_a_stray():
    y = np.repeat([0, 0.1, 0.3, 0.7], 5)
    for outcomes in (y, np.append(y, 0.137)):
        assert_array_equal(find_lattice(outcomes, (0, np.inf))[:12], np.arange(12) / 10)
    assert not len(find_lattice(np.random.default_rng(0).random(100), (0, np.inf)))


@pytest.mark.parametrize(("offset", "bounds"), [(1e9, "auto"), (100, (0, 1e9))])
def test_a_far_bound_adds_nothing_to_the_spread(offset, bounds):
    rng = np.random.default_rng(0)
    X = rng.random((300, 1))
    model = DistributionRegressor("additive", bounds=bounds).fit(
        X, offset + rng.normal(X[:, 0], 0.1)
    )
    assert_allclose(model.predict_distribution(X).std().mean(), 0.1, rtol=0.2)


def test_one_giant_outcome_leaves_the_other_rows_covered():
    rng = np.random.default_rng(0)
    X = rng.random((1200, 2))
    y = rng.normal(100 + 20 * X[:, 0], 10)
    assert covered(fit(X[:200], np.append(y[:199], 1e7)), X[200:], y[200:]) > 0.85


def test_an_outcome_that_dwarfs_its_forecast_still_counts_in_the_total():
    rng = np.random.default_rng(0)
    X = rng.random((1500, 2))
    y = np.append(rng.normal(100 + 20 * X[:-1, 0], 1), 5e4)
    model = fit(X, y)
    assert_allclose(model.predict(X).sum(), y.sum(), rtol=0.015)
    assert np.ptp(model.predict_interval(X, 0.99), axis=1).mean() < 25


def test_a_large_scale_does_not_inherit_the_huge_standard_errors_of_a_small_one():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2))
    is_calm = X[:, 0] < 0.5
    logs = np.where(is_calm, rng.random(4000) < 0.01, rng.normal(size=4000) / 2)
    model = fit(X, np.exp(logs + 0.005 * rng.normal(size=4000)))
    risk = model.predict_distribution(X[X[:, 0] > 0.6]).cvar(0.99).mean()
    assert_allclose(risk, 3.84, rtol=0.25)  # a log-normal's, with a sigma of a half


def test_the_outcome_map_ends_on_the_identity():
    """Else a move of the outermost threshold would shift every forecast beyond it."""
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.standard_exponential((600, 1))
        outcome_map = fit(x, x[:, 0] + rng.standard_t(3, 600)).model_.outcome_map
        assert_allclose(outcome_map.outcomes_at(np.array([-1e6, 1e6])), [-1e6, 1e6], rtol=1e-12)


def test_a_fall_in_the_mean_takes_no_knot_past_the_floor():
    knots, levels = np.array([[[0.5, 1.0, 100.0, 200.0, 300.0]]]), np.linspace(0, 1, 5)
    fall = KnotAdjustment(
        np.arange(5.0), np.zeros(5), np.zeros(1), np.array([-0.5]), 0.0, 0.0, 0.0, (np.inf, -np.inf)
    )
    assert_allclose(fall(knots, np.ones(1), levels)[0].ravel(), [0.25, 0.5, 100, 150, 200])
