"""What every estimator of the family promises."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from ogive import heteroscedastic as het
from ogive.distributions import Normal, StudentT
from ogive.storage import load

DEFAULTS = [
    het.HeteroscedasticLasso(),
    het.HeteroscedasticDantzig(),
    het.WeightedLasso(),
    het.DantzigSelector(),
    het.ScaledLasso(),
    het.SqrtLasso(),
    het.ScaledDantzig(),
]
FOLDS = [(np.arange(60, 150), np.arange(60)), (np.arange(90), np.arange(90, 150))]
VARIANTS = [
    het.HeteroscedasticLasso(mean="ratio"),
    het.HeteroscedasticLasso(2.0, volatility=[5], mean="ratio", refit=False),
    het.HeteroscedasticLasso("practice", volatility=[5], solver="interior-point"),
    het.HeteroscedasticLasso(dictionary="additive"),
    het.HeteroscedasticDantzig(2.0, volatility=[5], mean="ratio", refit=False),
    het.SqrtLasso(refit=False),
]
every_model = pytest.mark.parametrize("model", DEFAULTS + VARIANTS, ids=repr)
every_default = pytest.mark.parametrize("model", DEFAULTS, ids=repr)


def sample(rows=150, columns=10, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return X, 1 + 2 * X[:, 0] - 1.5 * X[:, 1] + np.exp(0.7 * X[:, 5]) * rng.standard_normal(rows)


def moments(model, X):
    dist = model.predict_distribution(X)
    return np.array([dist.mean(), dist.std()])


def with_frequencies(model):
    return clone(model).set_params(weighting="frequency")


def fitted_moments(model, X, y, **options):
    return moments(clone(model).fit(X, y, **options), X)


@pytest.mark.parametrize("model", [*DEFAULTS, VARIANTS[0], het.DiffusionLasso()], ids=repr)
def test_scikit_learns_checks(model):
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": "repeating a row changes a path's steps"
        for kind in ("dense", "sparse")
        if isinstance(model, het.DiffusionLasso)
    }
    check_estimator(with_frequencies(model), expected_failed_checks=excused, on_skip=None)


@every_model
def test_predictions_follow_a_shift_or_rescaling_of_y(model):
    X, y = sample()
    expected = fitted_moments(model, X, y)
    for shift, scale in [(1000.0, 1.0), (0.0, 1e-9), (-3e9, 1e9)]:
        found = fitted_moments(model, X, shift + scale * y)
        assert_allclose((found - [[shift], [0]]) / scale, expected, rtol=0, atol=1e-8)


@every_model
def test_the_units_of_columns_and_the_order_of_rows_do_not_matter(model):
    X, y = sample()
    order = np.random.default_rng(0).permutation(y.size)
    found = fitted_moments(model, X[order] * np.geomspace(1e-9, 1e9, 10), y[order])
    assert_allclose(found, fitted_moments(model, X, y)[:, order], atol=1e-6)


@every_default
def test_the_offsets_of_columns_do_not_matter(model):
    X, y = sample()
    for far in (X + 1e6, sparse.csr_array(X + 1e6)):
        assert_allclose(fitted_moments(model, far, y), fitted_moments(model, X, y), atol=1e-6)


@every_model
def test_frequencies_count_as_repeats(model):
    X, y = sample()
    counts = np.random.default_rng(1).integers(0, 4, y.size)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    found = fitted_moments(with_frequencies(model), X, y, sample_weight=counts)
    assert_allclose(found, moments(repeated, X), atol=1e-6)


@pytest.mark.parametrize(
    "model", [*DEFAULTS, VARIANTS[0], het.ScaledLasso("cv"), het.DiffusionLasso()], ids=repr
)
def test_relative_weights_count_by_their_effective_size_at_any_scale(model):
    X, y = sample()
    weights = np.random.default_rng(1).exponential(size=y.size) * (np.arange(y.size) < 140)
    counts = weights * weights.sum() / np.sum(weights**2)
    expected = fitted_moments(model, X, y, sample_weight=counts)
    # A relative weight's row is held out whole, and a frequency's one copy at a time.
    repeated = fitted_moments(with_frequencies(model), X, y, sample_weight=counts)
    assert_allclose(expected[0], repeated[0], atol=0.05)
    assert_allclose(expected[1], repeated[1], rtol=0.1)
    for scale in (1e-200, 1 / weights.sum(), 5000.0, 1e200):
        found = fitted_moments(model, X, y, sample_weight=scale * weights)
        assert_allclose(found, expected, atol=1e-6)


def test_survey_weights_do_not_make_noise_significant():
    X, y = sample()
    model = het.HeteroscedasticLasso().fit(X, y, sample_weight=np.full(y.size, 4000))
    assert model.support_.tolist() == [0, 1]
    assert with_frequencies(model).fit(X, y, np.full(y.size, 4000)).support_.size > 5
    with pytest.raises(ValueError, match="weighting must be"):
        model.set_params(weighting="survey").fit(X, y)


@pytest.mark.parametrize("model", [DEFAULTS[0], DEFAULTS[2], DEFAULTS[5], VARIANTS[1]], ids=repr)
def test_frequencies_count_as_repeats_in_cross_validation(model):
    X, y = sample()
    counts = np.random.default_rng(1).integers(0, 4, y.size)
    rows = np.repeat(np.arange(y.size), counts)
    folds = [[np.flatnonzero(np.isin(rows, part)) for part in fold] for fold in FOLDS]
    weighted = (
        with_frequencies(model).set_params(penalty="cv", cv=FOLDS).fit(X, y, sample_weight=counts)
    )
    repeated = clone(model).set_params(penalty="cv", cv=folds).fit(X[rows], y[rows])
    assert_allclose(weighted.cv_curve_.values, repeated.cv_curve_.values)
    assert_allclose(weighted.cv_curve_.loss, repeated.cv_curve_.loss, rtol=1e-6)
    assert_allclose(moments(weighted, X), moments(repeated, X), atol=1e-6)


@every_model
def test_frames_and_sparse_matrices_give_the_arrays_fit(model):
    X, y = sample()
    X[np.abs(X) < 0.5] = 0
    expected, names = fitted_moments(model, X, y), list("abcdefghij")
    for table in (sparse.csc_array(X), pd.DataFrame(X, columns=names), pl.DataFrame(X, names)):
        assert_allclose(fitted_moments(model, table, y), expected, atol=1e-6)


@every_model
def test_a_saved_model_predicts_the_same(model, tmp_path):
    X, y = sample()
    model = clone(model).fit(X, y)
    model.save(tmp_path / "model.ogive")
    assert isinstance(model.predict_distribution(X), Normal | StudentT)
    for copy in (load(tmp_path / "model.ogive"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(moments(copy, X), moments(model, X))
        assert copy.summary() == model.summary()


@every_model
def test_a_path_starts_empty_and_leaves_the_estimator_unfitted(model):
    model = clone(model).set_params(**({"solver": "auto"} if hasattr(model, "solver") else {}))
    path = model.path(*sample())
    assert path.coefs.shape == (path.penalties.size, len(path.names))
    assert (np.diff(path.penalties) < 0).all()
    assert not path.coefs[0].any()
    assert path.coefs[1].any()
    with pytest.raises(NotFittedError):
        model.summary()


@every_model
def test_constant_and_duplicate_columns(model):
    X, y = sample()
    padded = np.column_stack([X, np.full(y.size, 0.1), np.zeros(y.size), X[:, 0]])
    model = clone(model).fit(padded, y)
    assert not {10, 11} & set(model.support_)
    assert np.corrcoef(model.predict(padded), 2 * X[:, 0] - 1.5 * X[:, 1])[0, 1] > 0.8


@every_model
@pytest.mark.parametrize("level", [0.0, 0.1, -7e9])
def test_a_constant_y_is_predicted_sharply(model, level):
    X, _ = sample()
    mean, sd = fitted_moments(model, X, np.full(len(X), level))
    assert_allclose(mean, level, rtol=1e-12)
    assert 0 <= sd.min() <= sd.max() <= 1e-10 * max(1, abs(level))


@every_default
@pytest.mark.parametrize("penalty", [None, "cv", 0.0])
def test_an_exact_linear_y_is_predicted_sharply(model, penalty):
    X, _ = sample()
    y = 3 + 2 * X[:, 0] - X[:, 4]
    options = {} if penalty is None else {"penalty": penalty, "cv": FOLDS}
    mean, sd = fitted_moments(clone(model).set_params(**options), X, y)
    assert_allclose(mean, y, atol=1e-9)
    assert sd.max() < 1e-3


@pytest.mark.parametrize("kind", [het.HeteroscedasticLasso, het.SqrtLasso, het.ScaledDantzig])
@pytest.mark.parametrize("noise", 10.0 ** -np.arange(4, 15))
def test_a_y_that_is_linear_up_to_its_last_digits_is_fitted(kind, noise):
    for seed in range(6):
        random = np.random.default_rng(seed)
        X = random.normal(size=(750, 12)).round(2)
        rest = random.normal(size=750) * np.exp(X[:, 4] * (seed % 2)) + 0.3 * X[:, 3]
        model = kind().fit(X, X[:, 0] + X[:, 2] + noise * rest)
        assert_allclose(model.coef_[[0, 2]], 1, atol=noise + 1e-12)


# Neither column tells anything alone, so the scaled programs' optimum has neither.
@pytest.mark.parametrize("model", DEFAULTS[:4], ids=repr)
def test_a_y_that_is_the_small_difference_of_two_large_columns_is_fitted(model):
    for seed in range(5):
        random = np.random.default_rng(seed)
        school, y = random.integers(1, 40, 900), random.integers(1, 5, 900)
        X = np.column_stack([school, random.normal(size=900), school + y / 10])
        assert_allclose(clone(model).fit(X, y).predict(X), y, atol=0.01)


@every_model
def test_counts_and_ties_give_a_finite_fit_even_far_from_the_data(model):
    X, y = sample()
    for target in (np.maximum(y, 0), np.round(y / 4), 1.0 * (y > 5), y * (X[:, 5] > -1) + 1e-3 * y):
        quantiles = clone(model).fit(X, target).predict_quantiles([*X, *1e6 * X], [0.1, 0.9])
        assert np.isfinite(quantiles).all()
        assert (quantiles[:, 0] < quantiles[:, 1]).all()


@every_default
def test_a_signal_is_found_among_5000_columns(model):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((200, 5000))
    model = clone(model).fit(X, X[:, [10, 200, 3000]] @ [2, -2, 2] + rng.standard_normal(200))
    assert {10, 200, 3000} <= set(model.support_)
    assert model.support_.size <= 5
    assert 0.8 < model.predict_distribution(X).std().mean() < 1.2


@every_default
def test_bad_rows_are_named(model):
    X, y = sample()
    frame = pd.DataFrame(X, columns=list("abcdefghij"))
    for missing in (np.nan, None, pd.NA):
        holed = frame.astype({"c": object})
        holed.loc[3, "c"] = missing
        with pytest.raises(ValueError, match=r"'c'.* 1 of its 150 rows"):
            clone(model).fit(holed, y)
    with pytest.raises(ValueError, match=r"y must be finite.* 2 of its 150"):
        clone(model).fit(X, np.r_[np.nan, np.inf, y[2:]])
    with pytest.raises(ValueError, match="no rows"):
        clone(model).fit(X[:0], y[:0])
    with pytest.raises(ValueError, match="sample_weight must be non-negative"):
        clone(model).fit(X, y, sample_weight=y)


@every_default
def test_columns_are_matched_by_name(model):
    X, y = sample()
    frame = pd.DataFrame(X, columns=list("abcdefghij"))
    model = clone(model).fit(frame, y)
    assert_array_equal(moments(model, frame.iloc[:, ::-1]), moments(model, frame))
    with pytest.raises(ValueError, match="'f'"):
        model.predict(frame.drop(columns="f"))
