import numpy as np
import pytest

import ogive
from ogive import DistributionRegressor
from ogive.tabular._pricing._monotone_model import _roots

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 1, (1200, 3))
SIGNAL = 2 * X[:, 0] * (1 + X[:, 2]) - 2 * X[:, 1] - 0.5
NOISE = RNG.normal(size=len(X)) * (0.1 + 0.5 * X[:, 2])
OUTCOMES = {
    "signed": 10 * (SIGNAL + NOISE),
    "prices": 1e5 * np.exp(SIGNAL + NOISE),
    "ratings": np.clip(np.round(3 + SIGNAL + NOISE), 1, 5),
    "flags": 1.0 * (SIGNAL + 3 * NOISE > 0),
    "amounts": np.maximum(SIGNAL + NOISE, 0) ** 2,
}
TRAIN, TEST = slice(500), slice(500, None)


def fitted(y, experts="auto", **options):
    options = {"monotone": {0: 1, 1: -1}, "n_jobs": 1} | options
    return DistributionRegressor(experts, **options).fit(X[TRAIN], y[TRAIN])


def along(column, low=-1.0, high=2.0):
    rows = np.repeat(X[:8], 40, axis=0)
    rows[:, column] = np.tile(np.linspace(low, high, 40), 8)
    return rows


@pytest.mark.filterwarnings("ignore::ogive.tabular.UnfamiliarRowsWarning")
@pytest.mark.parametrize("kind", OUTCOMES)
def test_any_outcome_is_monotone_balanced_and_as_accurate(kind):
    y = OUTCOMES[kind]
    model, free = fitted(y), fitted(y, monotone=None)
    for column, sign in model.monotone.items():
        dist = model.predict_distribution(along(column))
        steps = sign * np.diff(dist.mean().reshape(8, -1))
        assert steps.min() > -1e-13 * y.std()
        assert steps.max() > 0
        values, levels = dist.polyline()
        areas = np.sum((values[:, 1:] + values[:, :-1]) * np.diff(levels), axis=1) / 2
        np.testing.assert_allclose(areas, dist.mean(), rtol=1e-6, atol=1e-4 * y.std())
    assert model.predict(X[TRAIN]).mean() == pytest.approx(y[TRAIN].mean(), rel=1e-6)
    dist = model.predict_distribution(X[TEST])
    np.testing.assert_array_equal(model.predict(X[TEST]), dist.mean())
    assert (
        dist.crps(y[TEST]).mean() < 1.05 * free.predict_distribution(X[TEST]).crps(y[TEST]).mean()
    )
    quantiles = dist.quantiles([0.05, 0.95])
    assert np.mean((quantiles[:, 0] <= y[TEST]) & (y[TEST] <= quantiles[:, 1])) > 0.86
    if kind in ("ratings", "flags"):
        assert np.isin(quantiles, y).all()


def test_a_constraint_that_the_rows_deny_holds_and_is_scored_honestly():
    y = np.exp(6 * X[:, 0] + 0.2 * NOISE)
    model = fitted(y, "additive", monotone={0: -1}, bounds=(0, 999))
    assert np.diff(model.predict(along(0, 0.05, 0.95)).reshape(8, -1)).max() < 1e-12
    dist = model.predict_distribution(X[TEST])
    assert dist.crps(y[TEST]).mean() == pytest.approx(model.scores_.crps, rel=0.15)


@pytest.mark.parametrize("y", [1.0 * (X[:, 0] > 0.5), 1.0 * (NOISE > 1)], ids=["sure", "rare"])
def test_flags_stay_flags_and_add_up(y):
    dist = fitted(y).predict_distribution(X[TRAIN])
    assert dist.mean().sum() == pytest.approx(y[TRAIN].sum())
    np.testing.assert_allclose(dist.mass(0.0) + dist.mass(1.0), 1, atol=1e-3)


def test_it_is_saved_explained_and_humble(tmp_path):
    model = fitted(OUTCOMES["prices"], "additive")
    model.save(tmp_path / "model.ogive")
    again, rows = ogive.load(tmp_path / "model.ogive"), X[:3]
    assert (again.predict_interval(rows) == model.predict_interval(rows)).all()
    assert "never rises as 'x1' rises" in again.summary()
    parts, dist = again.explain(rows), again.predict_distribution(rows)
    np.testing.assert_allclose(parts.baseline + parts.values.sum(axis=1), dist.mean())
    assert dist[1:].mean().tolist() == dist.mean()[1:].tolist()
    with pytest.warns(ogive.UnfamiliarRowsWarning):
        blank, known = again.predict_distribution([[np.nan, 0.5, 0.1], [0.5, 0.5, 0.1]]).std()
    assert blank > 2 * known


@pytest.mark.parametrize("y", [np.full(len(X), 2.5), 3 * X[:, 0] - 1])
def test_an_outcome_without_noise_is_predicted_exactly(y):
    np.testing.assert_allclose(fitted(y, "additive").predict(X[:50]), y[:50], atol=1e-3)


def test_roots_are_found_past_kinks_and_plateaus_or_reported_missing():
    curves = [
        lambda x: x - 0.2,
        lambda x: np.maximum(x - 40, 0) * 1e3 - 1,
        lambda x: np.minimum(x, 0.5) + 1e-7 * x - 1.5,
        lambda x: np.tanh(50 * (x - 3)),
        lambda x: x * 0.0,
        lambda x: -1 - np.exp(-x),
    ]

    def gaps(steps, rows):
        return np.array([curves[row](step) for row, step in zip(rows, steps, strict=True)])

    with np.errstate(all="ignore"):
        roots = _roots(gaps, gaps(np.zeros(6), range(6)))
    np.testing.assert_allclose(roots, [0.2, 40.001, 1e7, 3, 0, np.nan], rtol=1e-8)
