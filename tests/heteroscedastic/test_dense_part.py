"""The dense part of the mean, and what predictions add to the noise."""

import numpy as np
import pytest
from interval_checks import covered
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import RidgeCV

from ogive import HeteroscedasticLasso, ScaledLasso, load, theory
from ogive.distributions import Normal, StudentT
from ogive.heteroscedastic import Data, fit_arrays
from ogive.heteroscedastic._fitting._dense import DenseMean, Ridge, Spectrum
from ogive.solvers.grouped import Groups

SHAPES = pytest.mark.parametrize("shape", [(200, 40), (80, 150)], ids=["tall", "wide"])


def draw(rows, columns, seed=0, small=1.0):
    """One strong effect and many small ones, on columns that share a few factors."""
    fixed, rng = np.random.default_rng(columns), np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8)) @ fixed.normal(size=(8, columns)) / 3
    X += rng.normal(size=X.shape) + 5
    slopes = small * fixed.normal(size=columns) * 1.5 / np.sqrt(columns)
    return X, 3 * X[:, 0] + X @ slopes + rng.normal(size=rows)


def as_data(X, y):
    return Data(X, y, np.ones(y.size), Groups.singletons(X.shape[1]), X)


@SHAPES
def test_the_mean_and_its_held_out_errors_are_those_of_two_ridges(shape):
    X, y = draw(*shape)
    spectrum, first = Spectrum(as_data(X, y), np.ones(y.size)), np.array([0])
    ridges = Ridge(spectrum, first, 0.5), Ridge(spectrum, first[:0], 0.1)
    mean = DenseMean(first, *ridges, share=0.7, search=0.0)
    design, lengths = np.column_stack([np.ones(y.size), X]), y.size * X.var(axis=0)

    def direct(rows):
        A, penalties = design[rows], (np.r_[0, 0, 0.5 * lengths[1:]], np.r_[0, 0.1 * lengths])
        return [0.7, 0.3] @ np.array(
            [np.linalg.solve(A.T @ A + np.diag(each), A.T @ y[rows]) for each in penalties]
        )

    assert_allclose(np.r_[mean.intercept, mean.coef], direct(slice(None)), atol=1e-7)
    assert mean.held_out[0] == pytest.approx(y[0] - design[0] @ direct(slice(1, None)))


@SHAPES
def test_many_small_effects_get_a_dense_part_as_good_as_ridge(shape, tmp_path):
    (X, y), (new, outcomes) = draw(*shape), draw(2000, shape[1], seed=1)
    model = HeteroscedasticLasso().fit(X, y)
    peers = HeteroscedasticLasso(dense=False), RidgeCV(np.geomspace(0.01, 1e4, 20))
    ours, few, ridge = (1 - each.fit(X, y).score(new, outcomes) for each in (model, *peers))
    assert ours < min(0.9 * few, 1.03 * ridge)
    assert model.support_.tolist() == peers[0].support_.tolist()
    assert f"carry {model.dense_share_:.1%}" in model.summary()
    assert_allclose(model.predict(new), new @ model.coef_ + model.intercept_)
    assert 0.84 < covered(model, new, outcomes) < 0.96
    model.save(tmp_path / "model.ogive")
    assert_allclose(
        load(tmp_path / "model.ogive").predict_interval(new), model.predict_interval(new)
    )


@SHAPES
def test_a_dense_part_ignores_units_containers_and_the_order_of_rows(shape):
    X, y = draw(*shape)
    expected = HeteroscedasticLasso().fit(X, y).predict_interval(X)
    other = sparse.csr_array((X * np.geomspace(1e-6, 1e6, shape[1]))[::-1])
    found = HeteroscedasticLasso().fit(other, 1e3 * y[::-1] + 7).predict_interval(other)
    assert_allclose((found[::-1] - 7) / 1e3, expected, atol=1e-5)


def test_copies_of_rows_are_not_taken_for_an_absence_of_noise():
    (X, y), (new, outcomes) = draw(80, 150), draw(2000, 150, seed=1)
    rows = np.r_[:80, :5]
    assert 0.84 < covered(HeteroscedasticLasso().fit(X[rows], y[rows]), new, outcomes) < 0.96


@pytest.mark.parametrize("survey", [False, True])
def test_a_sparse_signal_seldom_gets_a_dense_part(survey):
    weights = np.random.default_rng(0).uniform(500, 3000, 100) if survey else None
    samples = [draw(100, 150, seed, small=0.0) for seed in range(20)]
    assert sum(HeteroscedasticLasso().fit(*s, weights).dense_share_ > 0 for s in samples) <= 3


def test_uneven_noise_is_not_taken_for_a_dense_part():
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 10)) + rng.normal(size=(200, 1))
        y = X[:, :5] @ [2, -1.5, 1, 1, 0.5] + np.exp(0.5 * X[:, 5]) * rng.normal(size=200)
        found += HeteroscedasticLasso().fit(X, y).dense_share_ > 0
    assert found <= 4


def test_a_stated_penalty_and_the_fit_on_arrays_stay_sparse():
    X, y = draw(200, 40)
    assert np.count_nonzero(fit_arrays(as_data(X, y)).estimate.coef) < 20
    assert HeteroscedasticLasso(3.0).fit(X, y).dense_share_ is None
    assert HeteroscedasticLasso(3.0, dense=True).fit(X, y).dense_share_ > 0


def test_the_bootstrap_counts_the_sparse_part_as_selected():
    X, y = draw(200, 40)
    result = theory.bootstrap(HeteroscedasticLasso().fit(X, y), X, y, n_resamples=10)
    assert result.frequency[0] == 1 > 0.5 > np.median(result.frequency)
    assert (result.lower < result.upper).all()


def test_intervals_widen_with_leverage_as_those_of_least_squares():
    X, y = draw(60, 3)
    new = np.array([X.mean(axis=0), [30.0, 0, 0], [0, 300.0, 0]])
    design, rows = (np.column_stack([np.ones(len(each)), each]) for each in (X, new))
    leverages = np.diag(rows @ np.linalg.inv(design.T @ design) @ rows.T)
    expected = np.sqrt(np.linalg.lstsq(design, y)[1] / 56 * (1 + leverages))
    found = ScaledLasso(0.0, refit=True).fit(X, y).predict_distribution(new).std()
    assert_allclose(found, expected, rtol=0.06)


def test_the_noise_is_students_only_where_its_tails_are_heavy():
    rng = np.random.default_rng(0)
    X, levels = rng.normal(size=(3000, 3)), np.arange(1, 3001) / 3001
    light = HeteroscedasticLasso().fit(X, X[:, 0] + rng.permutation(Normal().quantiles(levels)))
    heavy = HeteroscedasticLasso().fit(X, X[:, 0] + 2 * rng.standard_t(4, 3000))
    assert isinstance(light.predict_distribution(X), Normal)
    dist = heavy.predict_distribution(X)
    assert isinstance(dist, StudentT)
    assert 3.5 <= heavy.tails_.df <= 5
    assert_allclose(dist.scale, 2, rtol=0.07)


def test_a_scale_from_few_rows_gives_students_t():
    X, y = draw(12, 3)
    assert ScaledLasso(0.0, refit=True).fit(X, y).predict_distribution(X).df == pytest.approx(8)


def test_the_summary_says_what_the_gap_certifies():
    X, y = draw(200, 40)
    assert "does not certify" in HeteroscedasticLasso().fit(X, y).summary()
    assert "these coefficients solve" in ScaledLasso(3.0).fit(X, y).summary()
