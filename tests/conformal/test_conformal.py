import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive import ConformalRegressor, HeteroscedasticLasso
from ogive.conformal._calibration import Calibration
from ogive.distributions import Censored, Normal, Poisson, Quantiles, StudentT
from ogive.report import evaluate


class Point(BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = np.asarray(y), sample_weight
        return self

    def predict(self, X):
        return np.asarray(X["x"] if isinstance(X, dict) else X[:, 0], dtype=float)


class Forecaster(Point):
    def __init__(self, family):
        self.family = family

    def predict_distribution(self, X):
        return self.family(self.predict(X))


def frozen(model):
    return FrozenEstimator(model.fit(None, []))


def uneven(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 5, (n, 2))
    return X, 4 * X[:, 0] + X[:, 0] ** 2 * rng.normal(size=n) / 5


@parametrize_with_checks(
    [ConformalRegressor(Ridge())],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "A calibration row counts once."
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n", [2, 5, 19, 20, 99, 1000, 30_000])
@pytest.mark.parametrize("ties", [False, True])
def test_every_level_reaches_its_order_statistic_and_little_more(n, ties):
    scores = np.sort(np.random.default_rng(n).standard_cauchy(n))
    scores = scores.round() if ties else scores
    curve, tails = Calibration.of(scores), np.linspace(1 / (n + 1), 0.49, 5000)
    ranks = np.floor(tails * (n + 1) + 1e-9).astype(int)
    low, high = (np.interp(p, curve.levels, curve.scores) for p in (tails, 1 - tails))
    assert np.all(low <= scores[ranks - 1] + 1e-9)
    assert np.all(high >= scores[n - ranks] - 1e-9)
    assert np.all(np.diff(curve.levels) > 0)
    assert np.all(np.diff(curve.scores) >= 0)
    assert len(curve.levels) < 300
    if n >= 1000 and not ties:
        low, high = np.interp([0.05, 0.95], curve.levels, curve.scores)
        assert np.mean((low <= scores) & (scores <= high)) < 0.908


def test_a_gap_in_the_scores_does_not_widen_the_tails():
    scores = np.random.default_rng(0).normal(size=2000)
    curve = Calibration.of(scores + 100 * (scores > 0.3))
    assert np.interp(0.95, curve.levels, curve.scores) == pytest.approx(101.645, abs=0.1)


MODELS = {
    "points": Point(),
    "too narrow": Forecaster(lambda x: Normal(x, 1e-3)),
    "too short": Forecaster(lambda x: Quantiles([0, 1], np.c_[x - 0.1, x + 0.1])),
    "certain": Forecaster(lambda x: Normal(x, 0.0)),
    "zeros": Forecaster(lambda x: Censored(Normal(x - 1, 1.0), low=0)),
    "counts": Forecaster(Poisson),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("outcome", ["heavy", "counts", "tenths"])
def test_of_any_21_rows_at_most_one_passes_each_end_of_the_others_interval(model, outcome):
    """Each row is as likely to be the new one, so this is the guarantee itself, with no noise."""
    rng = np.random.default_rng(1)
    x = rng.choice([0.1, 0.7, 2.3], 21)
    y = {
        "heavy": x + rng.standard_cauchy(21),
        "counts": rng.negative_binomial(1, 1 / (1 + 2 * x)),
        "tenths": x + rng.choice([0.1, 0.2], 21),
    }[outcome]
    below = above = 0
    for new in range(21):
        rest = np.arange(21) != new
        fit = ConformalRegressor(frozen(MODELS[model])).fit(x[rest, None], y[rest])
        [[low, high]] = fit.predict_interval(x[[new], None], 0.9)
        below, above = below + (y[new] < low), above + (y[new] > high)
    assert below <= 1
    assert above <= 1


def test_a_right_model_is_left_nearly_as_it_is():
    rng = np.random.default_rng(0)
    X, new = rng.uniform(0.2, 4, (4000, 1)), np.array([[0.3], [3.0]])
    for family in (Poisson, lambda x: Censored(Normal(x - 1, x), low=0)):
        y, truth = family(X[:, 0]).sample(random_state=rng), family(new[:, 0])
        dist = ConformalRegressor(frozen(Forecaster(family))).fit(X, y).predict_distribution(new)
        assert_allclose(dist.mass(0), truth.mass(0), atol=0.03)
        assert_allclose(dist.mean(), truth.mean(), atol=0.1)
        assert dist.is_step == truth.is_step
        assert dist.ppf(0).min() == 0


@pytest.mark.parametrize(
    "inner", [LinearRegression(), make_pipeline(StandardScaler(), HeteroscedasticLasso())]
)
def test_widths_follow_the_noise(inner):
    model, (new, y) = ConformalRegressor(inner).fit(*uneven(2000)), uneven(4000, 1)
    low, high = model.predict_interval(new).T
    assert 0.87 < np.mean((low <= y) & (y <= high)) < 0.94
    assert (high - low)[new[:, 0] > 4].mean() > 3 * (high - low)[new[:, 0] < 2].mean()
    assert np.isfinite(model.predict_distribution(new).logpdf(y)).mean() > 0.999


def test_a_model_that_memorises_is_calibrated_on_other_rows():
    model, (new, y) = ConformalRegressor(DecisionTreeRegressor()).fit(*uneven(800)), uneven(2000, 1)
    assert ogive.metrics.coverage(y, model.predict_interval(new)).mean() > 0.86


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@pytest.mark.parametrize("inner", [LinearRegression(), FrozenEstimator(LinearRegression())])
def test_units_do_not_matter(inner, factor):
    X, y = uneven(200)
    answers = []
    for unit in (1, factor):
        if isinstance(inner, FrozenEstimator):
            inner.estimator.fit(X[:20], unit * y[:20])
        model = ConformalRegressor(inner).fit(X, unit * y)
        answers.append(model.predict_quantiles(X[:5], [0.001, 0.3, 0.99]) / unit)
    assert_allclose(*answers, rtol=1e-6)


def test_each_group_has_its_own_guarantee():
    sizes = {"calm": 400, "wild": 100, None: 30, "small": 9, "rare": 4}
    labels = np.repeat(np.array(list(sizes), dtype=object), list(sizes.values()))
    noise = np.repeat([1, 10, 3, 100, 1], list(sizes.values()))
    y = noise * np.random.default_rng(0).normal(size=len(labels))
    model = ConformalRegressor(frozen(Point()), by="Site").fit({"x": 0 * y, "site": labels}, y)
    assert model.group_rows_ == {"": 30, "calm": 400, "small": 9, "wild": 100}
    new = {"site": ["WILD", "calm", None, "small", "rare", "new"], "x": np.zeros(6)}
    intervals = model.predict_interval(new, 0.8)
    assert_allclose(np.diff(intervals[:3])[:, 0] / 2.563, [10, 1, 3], rtol=0.5)
    own = y[labels == "small"]
    assert intervals[3, 0] <= own.min()
    assert own.max() <= intervals[3, 1]
    pooled = ConformalRegressor(frozen(Point())).fit({"x": 0 * y}, y).predict_interval(new, 0.8)
    assert_allclose(intervals[4:], pooled[4:])
    marks = model.guaranteed(new, [0.1, 0.95, 0.99, 0.999, 0.5])
    assert marks.sum(axis=1).tolist() == [3, 3, 2, 1, 0, 0]
    text = " ".join(model.summary().split())
    assert "exchangeable" in text
    assert "not guaranteed" in text
    assert "small 9 0.10 to 0.90 80%" in text


def test_levels_past_the_rows_are_extrapolated_and_marked():
    y = np.random.default_rng(0).normal(size=19)
    model = ConformalRegressor(frozen(Point())).fit(np.zeros((19, 1)), y)
    levels = [0.001, 0.01, 0.05, 0.95, 0.99, 0.999]
    [quantiles] = model.predict_quantiles([[0.0]], levels)
    assert np.all(np.diff(quantiles) > 0)
    assert abs(quantiles).max() < 6
    assert model.guaranteed([[0.0]], levels).tolist() == [[False, False, True, True, False, False]]


def test_weights_train_the_estimator_and_zero_drops_a_row():
    X, y, weights = np.zeros((100, 1)), np.arange(100.0), np.arange(100) % 4
    model = ConformalRegressor(Point(), cv=TimeSeriesSplit(4)).fit(X, y, weights)
    assert_array_equal(model.estimator_.seen_[0], y[:80][weights[:80] > 0])
    assert_array_equal(model.estimator_.seen_[1], model.estimator_.seen_[0] % 4)
    assert model.calibration_rows_ == 15
    with pytest.raises(ValueError, match="unequal sample weights would have no effect"):
        ConformalRegressor(frozen(Point())).fit(X, y, weights)


def test_groups_stay_on_one_side_and_a_failed_fit_loses_nothing():
    X, y = np.zeros((100, 1)), np.arange(100.0) // 10
    model = ConformalRegressor(Point()).fit(X, y, groups=y)
    assert set(np.unique(model.estimator_.seen_[0], return_counts=True)[1]) == {10}
    before = model.predict(X)
    with pytest.raises(ValueError, match="at least 4 rows"):
        model.fit(X[:3], y[:3])
    with pytest.raises(ValueError, match="position of one of X's 1 columns"):
        model.set_params(by=3).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_documents_and_models_with_a_standard_deviation():
    texts, y = ["good value", "poor value"] * 50, np.tile([5.0, 1.0], 50) + np.sin(np.arange(100))
    model = ConformalRegressor(make_pipeline(CountVectorizer(), Ridge())).fit(texts, y)
    assert_allclose(model.predict(texts[:2]), [5, 1], atol=0.5)
    model = ConformalRegressor(BayesianRidge()).fit(*uneven(200))
    near, far = np.diff(model.predict_interval([[3, 3], [3, 300]]))
    assert far > 3 * near


@pytest.mark.parametrize(
    "hold", [pl.from_pandas, pa.Table.from_pandas, dict, lambda f: dd.from_pandas(f, npartitions=3)]
)
def test_every_container_gives_one_answer(hold):
    X, y = uneven(200)
    frame = pd.DataFrame({"a": X[:, 0], "band": X[:, 1] // 3})
    inner = FrozenEstimator(HeteroscedasticLasso().fit(frame[["a"]][:50], y[:50]))
    expected = ConformalRegressor(inner, by="band").fit(frame, y).predict_interval(frame)
    model = ConformalRegressor(inner, by="band").fit(hold(frame), y)
    assert_allclose(np.asarray(model.predict_interval(hold(frame[["band", "a"]]))), expected)


@pytest.mark.parametrize("freeze", [False, True])
def test_a_saved_model_predicts_the_same_and_forgets_the_order_of_rows(freeze, tmp_path):
    X, y = uneven(300)
    X[:, 1] //= 3
    inner = FrozenEstimator(HeteroscedasticLasso().fit(X, y)) if freeze else HeteroscedasticLasso()
    model = ConformalRegressor(inner, by=1).fit(X, y)
    model.save(tmp_path / "model.ogive")
    loaded = ogive.load(tmp_path / "model.ogive")
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.summary() == model.summary()
    if freeze:
        backwards = ConformalRegressor(inner, by=1).fit(X[::-1], y[::-1])
        assert_allclose(backwards._overall.scores, loaded._overall.scores)


def test_round_the_table_model(tmp_path):
    X, y = uneven(160)
    table = {"size": X[:, 0], "town": np.where(X[:, 1] > 3, "Ely", "Rye")}
    model = ConformalRegressor(ogive.DistributionRegressor("additive"), by="town").fit(table, y)
    model.save(tmp_path / "model.ogive")
    loaded, new = ogive.load(tmp_path / "model.ogive"), {"size": [3.0], "town": ["RYE"]}
    [[low, high]] = loaded.predict_interval(new)
    assert 3 < low < 12 < high < 21
    assert "'size'" in loaded.unfamiliar({"size": [50.0], "town": ["Ely"]})[0]
    assert not hasattr(ConformalRegressor(Ridge()), "unfamiliar")


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_constant_outcome_gives_a_point_mass(value):
    X, _ = uneven(50)
    model = ConformalRegressor(Ridge()).fit(X, np.full(50, value))
    assert_array_equal(model.predict_quantiles(X, [0, 0.5, 1]), value)


def test_a_model_that_gives_a_standard_deviation_keeps_amounts_above_zero():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 1))
    y = np.maximum(X[:, 0] + random.normal(0, 0.3, 400), 0)
    assert ConformalRegressor(BayesianRidge()).fit(X, y).predict_interval(X).min() == 0
    assert ConformalRegressor(BayesianRidge()).fit(X, y - 0.1).predict_interval(X).min() < 0


def skewed(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 1))
    return X, np.exp(2 * X[:, 0] + rng.normal(size=n))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "inner", [Ridge(), HeteroscedasticLasso(), DecisionTreeRegressor(), frozen(Point())]
)
def test_means_add_up_to_a_skewed_outcome(inner, seed):
    X, y = skewed(60, seed)
    means = ConformalRegressor(inner).fit(X, y).predict(X)
    assert means.sum() == pytest.approx(y.sum(), rel=1e-6)


def test_means_add_up_under_weights_and_groups_and_stay_above_zero():
    (X, y), weights = skewed(300), np.arange(300) % 4
    X = np.column_stack([X, np.arange(300) % 3])
    means = ConformalRegressor(Ridge(), by=1).fit(X, y, weights).predict(X)
    assert weights @ means == pytest.approx(weights @ y)
    assert means.min() > 0


def claims(seed, n=4000):
    """Exposures and twelve labels of very different sizes, and costs that average the exposure."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.uniform(0.01, 1, n), rng.geometric(0.3, n).clip(max=12)])
    return X, (rng.random(n) < X[:, 0] / 10) * rng.lognormal(np.log(10) - 0.72, 1.2, n)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("by", [None, 1])
def test_the_means_of_claims_stay_in_proportion_to_exposure_and_ignore_a_labels_luck(by, seed):
    X, y = claims(seed)
    model = ConformalRegressor(frozen(Point()), by=by).fit(X, y)
    year, month = (model.predict([[t, label] for label in range(1, 13)]) for t in (1, 1 / 12))
    assert_allclose(12 * month, year)
    assert_allclose(year, y.sum() / X[:, 0].sum(), rtol=0.4)


@pytest.mark.parametrize("is_signed", [False, True])
def test_a_real_difference_between_labels_is_balanced(is_signed):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(1, 5, 3000), np.arange(3000) % 3])
    means = X[:, 0] - 4 * X[:, 1] if is_signed else X[:, 0] * (1 + X[:, 1])
    model = ConformalRegressor(frozen(Point()), by=1).fit(X, means + rng.uniform(-1, 1, 3000))
    assert_allclose(model.predict(X), means, atol=0.15)


@pytest.mark.parametrize("n_rare", [1, 60])
def test_means_add_up_with_labels_too_rare_to_store(n_rare):
    X, y = skewed(300)
    X = np.column_stack([X, np.r_[2 : 2 + n_rare, np.arange(300 - n_rare) % 2]])
    y[:n_rare] += 500
    model = ConformalRegressor(frozen(Point()), by=1).fit(X, y)
    assert len(model.group_rows_) == 2
    assert model.predict(X).sum() == pytest.approx(y.sum())
    assert (model.predict([[0.0, -1]])[0] > 400) == (n_rare > 1)


def test_an_evaluation_scores_the_means_of_predict():
    X, y = skewed(200)
    model = make_pipeline(StandardScaler(), ConformalRegressor(Ridge())).fit(X, y)
    result = evaluate(model, X, y)
    assert result.rmse == pytest.approx(np.mean((y - model.predict(X)) ** 2) ** 0.5)
    assert_allclose(result.total.expected, result.total.actual)


def test_the_noise_in_an_overfitted_models_predictions_does_not_swell_the_means():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8000, 3)), rng.exponential(size=8000) ** 2
    model = ConformalRegressor(KNeighborsRegressor(2)).fit(X[:6000], y[:6000])
    assert model.predict_distribution(X[6000:]).mean().mean() == pytest.approx(2, rel=0.2)


def test_a_good_model_is_not_shrunk_because_half_the_rows_give_a_poor_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 60))
    y = X.sum(axis=1) + rng.standard_normal(600) / 10
    model = ConformalRegressor(LinearRegression()).fit(X[:120], y[:120])
    assert np.std(y[120:] - model.predict(X[120:])) < 0.3


def test_sure_forecasts_that_fail_do_not_widen_the_unsure_ones():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (2000, 1)).astype(float)
    y = rng.normal(size=2000) * np.where(rng.random(2000) < 0.3, 1, X[:, 0])
    model = ConformalRegressor(frozen(Forecaster(lambda x: Normal(0, x + 1e-4))))
    model.fit(X[:1000], y[:1000])
    ends = model.predict_interval(X[1000:], 0.9)
    assert np.diff(ends).max() < 15
    assert np.mean((ends[:, 0] <= y[1000:]) & (y[1000:] <= ends[:, 1])) > 0.87


@pytest.mark.parametrize("n", [19, 99, 499])
def test_the_largest_score_has_little_more_than_the_two_shares_that_the_guarantee_needs(n):
    curve = Calibration.of(np.r_[np.zeros(n - 1), 1])
    dist = Quantiles(curve.levels, curve.scores)
    assert 2 <= (n + 1) * Censored(dist, 0, 1).mean() < 2.05


@pytest.mark.parametrize(("factor", "shift"), [(1, 100), (3, 0)])
def test_the_bias_of_a_frozen_model_is_taken_out_of_its_means(factor, shift):
    X, noise = uneven(400)[0], np.random.default_rng(1).normal(0, 0.1, 400)
    model = ConformalRegressor(frozen(Point())).fit(X, factor * X[:, 0] + shift + noise)
    assert_allclose(model.predict(X), factor * X[:, 0] + shift, atol=0.05)


def test_balanced_means_keep_to_the_estimators_limits():
    X = np.linspace(0, 1.2, 200)[:, None]
    inner, y = frozen(Forecaster(lambda x: Censored(Normal(x, 0.1), 0, 1))), X[:, 0] + 0.2
    means = ConformalRegressor(inner).fit(X, y.clip(max=1)).predict(X)
    assert means.max() == 1
    assert means.sum() == pytest.approx(y.clip(max=1).sum())


def test_a_forecast_without_a_mean_is_balanced_from_its_median():
    X, y = uneven(100)
    inner = frozen(Forecaster(lambda x: StudentT(1, 4 * x, 1.0)))
    means = ConformalRegressor(inner).fit(X, y).predict(X)
    assert_allclose(means, X[:, 0] * y.sum() / X[:, 0].sum())


def test_the_extrapolated_tail_of_a_right_model_has_about_its_true_weight():
    scores = Normal(0.0, 1.0).ppf(np.arange(1, 21) / 21)
    curve = Calibration.of(scores)
    assert_allclose(np.interp([0.99, 0.999], curve.levels, curve.scores), [2.33, 3.09], atol=0.25)


@pytest.mark.parametrize("unit", [1.0, 1e9])
def test_a_prediction_far_below_the_floor_does_not_blow_up_the_other_rows(unit):
    X, y = uneven(200)
    X[:, 0], X[-1, 0] = 4 * X[:, 0], -100
    model = ConformalRegressor(Point(), cv=TimeSeriesSplit(3)).fit(unit * X, unit * y)
    assert model.predict_quantiles(unit * X, [0.99]).max() < 150 * unit
