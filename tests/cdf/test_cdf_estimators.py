"""The CDF estimators as their users meet them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive import CDFDantzig, CDFElasticNet, CDFLasso, CDFMixture, CDFRidge
from ogive.bases import CrossFitted, LocationScaleGrid, Named, Precomputed
from ogive.bases._contract import takes_components
from ogive.datasets import make_normal_mixture
from ogive.distributions import Distribution, Laplace, Normal, Samples, StudentT
from ogive.measures import Discrete, Gaussian, Lebesgue, Uniform, UpperTail
from ogive.metrics import crps_scorer

KINDS = [CDFMixture, CDFLasso, CDFElasticNet, CDFDantzig, CDFRidge]
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)
DATA = make_normal_mixture(300, 12, 2, context_columns=4, random_state=0)
X, y = DATA.X, DATA.y


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_default_finds_the_true_components():
    data = make_normal_mixture(3000, 200, random_state=1)
    model = CDFMixture(data.basis).fit(data.X, data.y)
    np.testing.assert_array_equal(model.support_, data.support)
    assert np.linalg.norm(model.weights_ - data.weights) < 0.08
    assert model.cv_curve_.chosen == 5
    assert model.set_params(max_components=3).fit(data.X, data.y).support_.size == 3


@EVERY_KIND
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_rescaling_changes_nothing(kind, factor):
    plain = kind(DATA.basis).fit(X, y)
    scaled = kind(lambda X: DATA.basis(X).affine(0, factor)).fit(X, y * factor)
    np.testing.assert_allclose(scaled.weights_, plain.weights_, atol=1e-7)


@EVERY_KIND
def test_integer_weights_are_repeats(kind):
    counts, labels = np.random.default_rng(0).integers(4, size=300), np.arange(300) % 3
    rows = np.repeat(np.arange(300), counts)
    model = kind(DATA.basis, cv=GroupKFold(3))
    repeated = clone(model).fit(X[rows], y[rows], groups=labels[rows])
    model.fit(X, y, counts, groups=labels)
    np.testing.assert_allclose(model.weights_, repeated.weights_, atol=1e-7)
    np.testing.assert_allclose(model.cv_curve_.values, repeated.cv_curve_.values)


@EVERY_KIND
@pytest.mark.parametrize("target", [np.full(300, 7.0), np.zeros(300), X @ [1.0, 2, 0, 0]])
def test_a_target_without_noise_gives_a_sharp_fit(kind, target):
    table = np.column_stack([X, np.ones(300), X[:, 0]])
    interval = kind().fit(table, target).predict_interval(table)
    np.testing.assert_allclose(interval, np.column_stack([target, target]), atol=1e-6)


@EVERY_KIND
def test_one_row_and_one_component(kind):
    assert kind(DATA.basis).fit(X[:1], y[:1]).weights_.sum() == pytest.approx(1)
    assert kind(lambda X: Normal(X[:, :1])).fit(X, y).weights_ == [1]


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), ShuffleSplit(12, random_state=0)])
def test_any_splitter(cv):
    model = CDFMixture(DATA.basis, cv=cv).fit(X, y)
    np.testing.assert_array_equal(model.support_, DATA.support)


@pytest.mark.parametrize("measure", [Gaussian(0, 3), Discrete([-2, -1, 0, 1]), UpperTail(-1.0)])
def test_other_measures_find_the_same_components(measure):
    weights = CDFMixture(DATA.basis, measure).fit(X, y).weights_
    assert weights[DATA.support].sum() > 0.85


def test_cross_fitting_gives_a_memorising_model_no_credit():
    rng = np.random.default_rng(0)
    target = X[:, 0] + rng.normal(size=300)
    models = {
        "tree": DecisionTreeRegressor(random_state=0),
        "ridge": make_pipeline(StandardScaler(), Ridge()),
        "ours": CDFMixture(),
    }
    model = CDFMixture(CrossFitted(models, scales=[0.1, 1])).fit(X, target, np.full(300, 2))
    weights = dict(zip(model.component_names_, model.weights_, strict=True))
    assert weights["ridge, scale x1"] + weights["ours"] > 0.8
    assert 0.8 < model.predict_distribution(X).std().mean() < 1.25
    with pytest.raises(ValueError, match="KNeighborsRegressor does not take it"):
        CDFMixture(CrossFitted([KNeighborsRegressor()])).fit(X, target, np.full(300, 2))


def test_a_grid_recovers_a_shape_and_names_it():
    noise = np.random.default_rng(0).laplace(2.0, 0.5, 300)
    grid = LocationScaleGrid([0, 2], [0.5, 3], Laplace(), centre=lambda X: X[:, 0])
    model = CDFMixture(grid).fit(X, X[:, 0] + noise)
    assert model.weights_[model.component_names_.index("loc 2, scale 0.5")] > 0.9
    assert "loc 2, scale 0.5" in model.summary()


def test_a_basis_may_return_a_list_of_families():
    basis = Named(lambda X: [Normal(X[:, 0], 9.0), StudentT(3, X[:, 1])], ["wide", "heavy"])
    model = CDFLasso(basis).fit(X, X[:, 1] + np.random.default_rng(0).standard_t(3, 300))
    assert model.weights_[1] > 0.9
    assert "by cross-validation" in model.summary()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_reach_the_basis_and_are_matched_by_name(frame):
    table = frame({"a": X[:, 0], "b": X[:, 1]})
    model = CDFMixture(lambda rows: Normal(rows.to_numpy(), 1.0)).fit(table, X[:, 1])
    np.testing.assert_allclose(model.predict(table[["b", "a"]]), X[:, 1])
    with pytest.raises(ValueError, match="'b'"):
        model.predict(table[["a"]])
    with pytest.raises(ValueError, match="Column 'b' of X is missing"):
        model.predict(frame({"a": [1.0, 2.0], "b": [None, 1.0]}))


@EVERY_KIND
def test_saving_and_pickling(kind, tmp_path):
    model = kind().fit(X, y)
    model.save(tmp_path / "model.ogive")
    for copy in (ogive.load(tmp_path / "model.ogive"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_interval(X), model.predict_interval(X))
        assert copy.summary() == model.summary()
    model = kind(lambda X: Normal(X, 1.0)).fit(X, y)
    with pytest.raises(TypeError, match="cloudpickle"):
        model.save(tmp_path / "other.ogive")
    assert pickle.loads(cloudpickle.dumps(model)).predict(X[:1]) == model.predict(X[:1])


def test_searches_and_threads():
    grid = {"max_components": [1, 2]}
    search = GridSearchCV(CDFMixture(DATA.basis), grid, scoring=crps_scorer, cv=2).fit(X, y)
    assert search.best_params_ == {"max_components": 2}
    data = make_normal_mixture(2000, 300, random_state=0)
    with ThreadPoolExecutor(3) as pool:
        fits = pool.map(lambda n: CDFMixture(data.basis, n_jobs=n).fit(data.X, data.y), [1, 2, 2])
    first, *others = (fit.weights_ for fit in fits)
    np.testing.assert_array_equal(others, [first, first])


def test_the_path_and_resampled_weights_match_separate_fits():
    model = CDFLasso(DATA.basis, Uniform(-15, 15), 1e-3).fit(X, y)
    path = model.path(X, y, penalties=[0.1, 1e-3])
    np.testing.assert_allclose(path.coefs[1], model.coef_, atol=1e-9)
    assert not model.path(X, y).coefs[0].any()
    counts = np.random.default_rng(0).poisson(1, (2, 300))
    again = model.resampled_weights(X, y, counts)[1]
    np.testing.assert_allclose(again, clone(model).fit(X, y, counts[1]).weights_, atol=1e-9)


class Wavy(Distribution):
    shape = (1, 1)

    def _tail(self, x, upper):
        return 0.5 + np.sin(x) / 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CDFMixture(lambda X: X), "must return an .n, d. batch"),
        (CDFMixture(Normal(X)), "basis must be a function"),
        (CDFMixture(lambda X: Normal(X[:, 0])), "returned shape"),
        (CDFMixture(lambda X: Normal(X.T)), "returned shape"),
        (CDFMixture(lambda X: Normal(X, -1.0)), "scale must be non-negative"),
        (CDFMixture(lambda X: Normal(np.where(X > 2, np.nan, X))), "loc must be finite"),
        (CDFMixture(lambda X: Normal(np.zeros((len(X), len(X))))), "components for some rows"),
        (CDFLasso(lambda X: Wavy()), "never fall"),
        (CDFMixture(Named(Normal, ["one"])), "4 components, but 1 names"),
        (CDFMixture(Precomputed()), "X must be an .n, d. batch"),
        (CDFMixture(Normal, "uniform"), "measure must be"),
        (CDFMixture(Normal, max_components=0), "max_components must be"),
        (CDFMixture(Normal, shrinkage=-1), "shrinkage must be"),
        (CDFMixture(Normal, cv=1), "cv must be"),
        (CDFLasso(Normal, Lebesgue()), "needs a probability measure"),
        (CDFLasso(Normal, penalty=-1), "penalty must be"),
        (CDFLasso(Normal, penalty="aic"), "penalty, unless"),
        (CDFLasso(Normal, form="pdf"), "form must be"),
        (CDFLasso(Normal, delta=2), "delta must be"),
        (CDFElasticNet(Normal, l2_penalty=np.nan), "l2_penalty must be"),
        (CDFRidge(lambda X: Normal(np.zeros((1, 20_000)))), "at most 7,327 components"),
    ],
)
def test_a_bad_option_or_basis_is_named(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, np.where(y > 2, np.nan, y)), r"y must be finite.* \d+ of its 300"),
        ((X, y[:-1]), "300 and 299"),
        ((X, y, -np.ones(300)), "sample_weight must be non-negative"),
        ((np.where(X > 9, X, [0, np.inf, 0, 0]), y), "Column 'x1'"),
        ((X[:0], y[:0]), "0 sample"),
    ],
)
def test_bad_data_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        CDFMixture(DATA.basis).fit(*arguments)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Uniform(1, 1), "low must be below high"),
        (lambda: Uniform(0, np.inf), "high must be a finite"),
        (lambda: Gaussian(0, 0), "scale must be positive"),
        (lambda: Discrete([]), "non-empty"),
        (lambda: Discrete([0, 1], [1, -1]), "non-negative"),
        (lambda: UpperTail(0, -1), "scale must be"),
    ],
)
def test_a_bad_measure_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_cross_validation_is_never_skipped_in_silence():
    with pytest.raises(ValueError, match="leave none"):
        CDFLasso(DATA.basis).fit(X, y, groups=np.zeros(300))
    with pytest.raises(ValueError, match="leave none"):
        CDFMixture(cv=ShuffleSplit(1, random_state=0)).fit(X, y)


def test_a_name_does_not_make_a_function_take_components():
    assert takes_components(Named(DATA.basis, []))
    assert not takes_components(Named(Normal, []))


def test_draws_as_rows_and_lists_of_batches():
    draws = DATA.basis(X).quantiles(np.linspace(0.05, 0.95, 10))
    np.testing.assert_array_equal(CDFMixture(Samples).fit(draws, y).support_, DATA.support)
    model = CDFMixture(lambda X: [stats.norm(50, 1), DATA.basis(X)]).fit(X, y)
    np.testing.assert_array_equal(model.support_, DATA.support + 1)
