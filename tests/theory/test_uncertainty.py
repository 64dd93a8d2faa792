import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

import ogive
from ogive import datasets, theory
from ogive.bases import Named, Precomputed
from ogive.cdf import quadratic
from ogive.distributions import Normal
from ogive.measures import Uniform

UNIT = Uniform(0, 1)


@pytest.fixture(scope="module")
def coins():
    return datasets.make_bernoulli(50_000, 4, 2, design="random", random_state=0)


@pytest.mark.parametrize("of", ["coef", "weights"])
@pytest.mark.parametrize(
    "kind", [ogive.CDFLasso, ogive.CDFElasticNet, ogive.CDFDantzig, ogive.CDFRidge]
)
def test_guarantees_hold_for_fitted_models(coins, kind, of):
    model = kind(coins.basis, UNIT, penalty="theory").fit(coins.X, coins.y)
    error, U = getattr(model, f"{of}_") - coins.weights, (1 - coins.X).T @ (1 - coins.X) / 50_000
    for norm, size in {"euclidean": error @ error, "gram": error @ U @ error}.items():
        bound = theory.error_bound(model, coins.X, coins.y, of=of, norm=norm, sparsity=2)
        assert bound.is_guarantee
        assert np.sqrt(size) < bound.value < np.inf


def test_a_fitted_lasso_gets_theorem_1_at_the_least_eigenvalue(coins):
    model = ogive.CDFLasso(coins.basis, UNIT, penalty=0.04).fit(coins.X, coins.y)
    kappa = np.linalg.eigvalsh((1 - coins.X).T @ (1 - coins.X) / 50_000)[0]
    bound = theory.error_bound(model, coins.X, coins.y, of="coef", sparsity=2)
    assert bound.value == pytest.approx(0.06 * np.sqrt(2) / kappa, rel=1e-4)


def test_poor_weights_get_a_bound_that_still_holds(coins):
    model = ogive.CDFMixture(coins.basis, shrinkage=100, max_components=None).fit(coins.X, coins.y)
    bound = theory.error_bound(model, coins.X, coins.y, sparsity=2, measure=UNIT)
    assert 0.4 < np.linalg.norm(model.weights_ - coins.weights) < bound.value


@pytest.mark.parametrize(
    ("options", "weight", "doubt"),
    [
        ({"measure": None}, None, "the measure is not known to be fixed"),
        ({"penalty": 1e-4}, None, "the penalty, 0.0001, is below"),
        ({"basis": None}, None, "the basis was learnt from y"),
        ({}, 1.5, "the sample weights are not counts"),
    ],
)
def test_a_fit_outside_the_theorems_gets_no_guarantee(coins, options, weight, doubt):
    X, y = coins.X[:500], coins.y[:500]
    model = ogive.CDFLasso(coins.basis, UNIT, "theory").set_params(**options).fit(X, y, weight)
    (found,) = theory.error_bound(model, X, y, weight, of="coef").doubts
    assert doubt in found


def test_a_measure_set_from_y_is_not_fixed_by_passing_it_back(coins):
    X, y = coins.X[:500], coins.y[:500]
    model = ogive.CDFLasso(coins.basis, penalty="theory").fit(X, y)
    assert not theory.error_bound(model, X, y, measure=model.measure_).is_guarantee
    assert theory.error_bound(model, X, y, measure=UNIT).is_guarantee
    assert not theory.error_bound(model.set_params(measure=UNIT), X, y).is_guarantee


def test_grouped_rows_get_no_guarantee(coins):
    X, y, groups = coins.X[:500], coins.y[:500], np.arange(500) // 50
    model = ogive.CDFMixture(coins.basis, UNIT, cv=GroupKFold()).fit(X, y, groups=groups)
    (doubt,) = theory.error_bound(model, X, y, groups=groups).doubts
    assert "depend on each other" in doubt


def test_rows_that_a_fit_never_saw_do_not_guarantee_its_coefficients(coins):
    model = ogive.CDFRidge(coins.basis, UNIT, 1e-5).fit(coins.X[:30], coins.y[:30])
    bound = theory.error_bound(model, coins.X, coins.y, of="coef")
    assert bound.value < np.linalg.norm(model.coef_ - coins.weights)
    assert bound.doubts == ("these are not the data of the fit",)


@pytest.mark.parametrize(("of", "l2"), [("weights", 0), ("coef", 0.01)])
def test_a_bound_is_vacuous_once_it_admits_every_mixture(coins, of, l2):
    X, y = coins.X[:500], coins.y[:500]
    model = ogive.CDFRidge(coins.basis, UNIT, 0.01).fit(X, y)
    errors, U = getattr(model, f"{of}_") - np.eye(4), (1 - X).T @ (1 - X) / 500
    for norm, matrix in {"euclidean": np.eye(4), "gram": U + l2 * np.eye(4)}.items():
        farthest = np.sqrt((errors @ matrix @ errors.T).diagonal().max())
        assert theory.error_bound(model, X, y, of=of, norm=norm).trivial == pytest.approx(farthest)


def test_the_power_basis_has_its_closed_form_gram_matrix():
    data, r = datasets.make_power_mixture(200, random_state=0), np.array([1, 2, 3, 1 / 2, 1 / 3])
    expected = 1 - np.mean(1 / data.X) / 2 * (r + r[:, None]) / (r + r[:, None] + 1)
    found = quadratic(data.basis(data.X), data.y, Uniform(0, 2)).matrix
    np.testing.assert_allclose(found, expected, atol=theory._fitted._ENTRY_ERROR, rtol=0)


def far_apart(n, seed):
    rng = np.random.default_rng(seed)
    return np.zeros((n, 1)), rng.normal(rng.choice([0.0, 50.0], n, p=[0.3, 0.7]))


def test_bootstrap_intervals_match_the_binomial_where_components_do_not_overlap():
    X, y = far_apart(600, 0)
    basis = Named(lambda X: Normal(X + np.array([0, 50, 200])), ["low", "high", "never"])
    model = ogive.CDFMixture(basis, max_components=2).fit(X, y)
    result = theory.bootstrap(model, X, y, n_resamples=400)
    reach = 1.645 * np.sqrt(0.3 * 0.7 / 600)
    np.testing.assert_allclose((result.upper - result.lower) / 2, [reach, reach, 0], atol=0.004)
    np.testing.assert_array_equal(result.frequency, [1, 1, 0])
    assert result.lower[0] < result.estimate[0] < result.upper[0]
    assert "high" in str(result)
    assert "never" not in str(result)

    repeated = theory.bootstrap(model, X, y, np.full(600, 4), n_resamples=200)
    assert repeated.upper[0] - repeated.lower[0] == pytest.approx(reach, rel=0.2)


def test_copies_of_a_row_in_one_group_add_no_certainty():
    X, y = far_apart(300, 0)
    X, y, groups = X.repeat(9, axis=0), y.repeat(9), np.arange(300).repeat(9).astype(str)
    model = ogive.CDFMixture(lambda X: Normal(X + np.array([0, 50])), max_components=2).fit(X, y)
    error = np.sqrt(model.weights_.prod() / 300)
    draws = theory.bootstrap(model, X, y, groups=groups, n_resamples=100).draws.toarray()
    assert draws[:, 0].std() == pytest.approx(error, rel=0.2)
    result = theory.separation(model, X, y, groups=groups)
    np.testing.assert_allclose(result.standard_errors, result.weights / error, rtol=0.15)


def test_rows_without_weight_do_not_reach_a_learnt_basis():
    data, weight = datasets.make_sparse_regression(200, 2, 1, random_state=0), np.arange(200) % 2
    draws = []
    for y in data.y, np.where(weight, data.y, 1e3):
        model = ogive.CDFMixture().fit(data.X, y, weight)
        draws.append(theory.bootstrap(model, data.X, y, weight, n_resamples=3).draws.toarray())
    np.testing.assert_allclose(*draws)


@pytest.mark.parametrize(
    "name",
    [
        *("HeteroscedasticLasso", "HeteroscedasticDantzig", "WeightedLasso", "DantzigSelector"),
        *("ScaledLasso", "SqrtLasso", "ScaledDantzig"),
    ],
)
def test_every_regression_is_resampled_with_its_columns_matched_by_name(name):
    data = datasets.make_sparse_regression(100, 3, 1, sigma=0.3, random_state=0)
    table = pd.DataFrame(data.X, columns=["a", "b", "c"])
    model = getattr(ogive, name)().fit(table, data.y)
    result = theory.bootstrap(model, table[["c", "a", "b"]].assign(y=0.0), data.y, n_resamples=4)
    np.testing.assert_allclose([result.lower, result.upper], [data.coef] * 2, atol=0.2)
    assert (result.lower < result.upper)[data.support].all()


def test_heteroscedastic_intervals_match_weighted_least_squares():
    data = datasets.make_heteroscedastic(600, 8, random_state=0)
    model = ogive.HeteroscedasticLasso().fit(data.X, data.y)
    result = theory.bootstrap(model, data.X, data.y, n_resamples=60)
    design = data.X[:, :5] / data.truth.std()[:, None]
    widths = 2 * 1.645 * np.sqrt(np.linalg.inv(design.T @ design).diagonal())
    assert np.mean((result.upper - result.lower)[:5] / widths) == pytest.approx(1, abs=0.3)
    assert result.frequency[:5].min() == 1 > 0.5 > result.frequency[5:].max()
    assert next(iter(result.volatility_frequency.items())) == (result.names[5], 1.0)


def test_a_category_keeps_its_baseline_in_every_resample():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": np.tile(["a", "b"], 100), "x": rng.normal(size=200)})
    y = 3.0 * (table["shop"] == "b") + table["x"] + rng.normal(size=200)
    model = ogive.HeteroscedasticLasso(dictionary="additive").fit(table, y)
    result = theory.bootstrap(model, table, y, n_resamples=15)
    assert result.names[0] == "shop=b"
    assert 2 < result.lower[0] < result.upper[0] < 4


def test_a_diffusion_is_resampled_by_its_steps():
    data = datasets.make_diffusion(3000, 4, uneven=True, random_state=0)
    model = ogive.DiffusionLasso(volatility=0.5).fit(data.X, data.y, data.times)
    result = theory.bootstrap(model, data.X, data.y, times=data.times, n_resamples=20)
    np.testing.assert_allclose([result.lower, result.upper], [data.coef] * 2, atol=0.3)
    assert (result.lower < result.upper)[:3].all()
    with pytest.raises(ValueError, match="Pass its times"):
        theory.bootstrap(model, data.X, data.y)


@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_separation_is_the_weight_over_its_binomial_error_where_nothing_overlaps(order):
    X, y = far_apart(3000, 1)
    y = order(y)
    model = ogive.CDFMixture(lambda X: Normal(X + np.array([0, 50]))).fit(X, y)
    result = theory.separation(model, X, y)
    expected = np.array([0.7, 0.3]) / np.sqrt(0.3 * 0.7 / 3000)
    np.testing.assert_allclose(result.standard_errors, expected, rtol=0.15)
    assert result.confused.size == 0
    repeated = theory.separation(model, X, y, np.full(3000, 4))
    np.testing.assert_allclose(repeated.standard_errors, 2 * result.standard_errors)


def test_separation_finds_a_near_copy_and_a_blend():
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([0.0, 10.0, 20.0], 2000))
    batch = Normal([0.0, 10.0, 10.005, 20.0, 19.8, 20.2]).broadcast_to((2000, 6))
    model = ogive.CDFMixture(Precomputed(), max_components=3).fit(batch, y)
    model.weights_, model.support_ = np.array([1, 1, 0, 1, 0, 0]) / 3, np.array([0, 1, 3])
    result = theory.separation(model, batch, y)
    np.testing.assert_array_equal(result.confused, [1, 3])
    assert set(result.stand_ins[1]) == {2}
    assert result.stand_ins[2] == pytest.approx({4: 0.5, 5: 0.5}, abs=0.02)
    assert "component 2 (100%)" in str(result)


def test_a_lone_component_is_distinct():
    X, y = far_apart(20, 0)
    model = ogive.CDFMixture(lambda X: Normal(X)).fit(X, y)
    assert theory.separation(model, X, y).standard_errors.tolist() == [np.inf]


def test_misuse_is_named(coins):
    X, y = coins.X[:100], coins.y[:100]
    model = ogive.CDFMixture(coins.basis).fit(X, y)
    for call, error, message in [
        (lambda: theory.bootstrap(Ridge().fit(X, y), X, y), TypeError, "got Ridge"),
        (lambda: theory.separation(Ridge(), X, y), TypeError, "got Ridge"),
        (lambda: theory.bootstrap(ogive.CDFMixture(), X, y), NotFittedError, "not fitted"),
        (lambda: theory.bootstrap(model, X, y, coverage=90), ValueError, "coverage must be"),
        (lambda: theory.bootstrap(model, X, y, 0.01), ValueError, "at least two rows"),
        (lambda: theory.bootstrap(model, X, y, times=y), ValueError, "DiffusionLasso alone"),
        (lambda: theory.bootstrap(model, X, y, groups=[1, 2]), ValueError, "groups must have"),
        (lambda: theory.separation(model, X, y, groups=0 * y), ValueError, "at least two groups"),
        (lambda: theory.bootstrap(model, da.from_array(X), y), TypeError, "X.compute"),
        (lambda: theory.separation(model, da.from_array(X), y), TypeError, "X.compute"),
        (lambda: theory.bootstrap(model, X[:, :3], y), ValueError, "3 features"),
        (lambda: theory.separation(model, X[:, :3], y), ValueError, "3 features"),
        (lambda: theory.error_bound(model, X, y), ValueError, "need a probability measure"),
        (lambda: theory.error_bound(model, X, y, of="coef"), ValueError, "no raw coef_"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_relative_weight_makes_a_row_heavy_but_not_many():
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=400), np.where(np.arange(400) < 80, 10.0, 1.0)
    noise = rng.normal(size=400) * np.where(weight > 1, 1.0, 0.05)
    X, y = x[:, None], 5 * x + noise
    model = ogive.ScaledLasso().fit(X, y, weight)
    draws = theory.bootstrap(model, X, y, weight, n_resamples=300).draws.toarray()
    sandwich = np.linalg.norm(weight * x * noise) / (weight @ x**2)
    assert draws.std() == pytest.approx(sandwich, rel=0.1)
