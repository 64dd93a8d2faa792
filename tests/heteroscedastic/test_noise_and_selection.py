"""What the default fit finds: the mean's columns, the noise's, and nothing in pure noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import chi2
from sklearn.linear_model import LassoCV
from sklearn.model_selection import TimeSeriesSplit

from ogive import HeteroscedasticDantzig, HeteroscedasticLasso
from ogive.distributions import Normal
from ogive.heteroscedastic import BlockVolatility, HatVolatility, UnboundedError, lagged

SLOPES = [2, -1.5, 1, 1, 0.5]


def draw(spread, rows=600, columns=60, seed=0, slopes=SLOPES):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    mean = X[:, : len(slopes)] @ slopes
    truth = Normal(mean, spread(X, mean) * np.ones(rows))
    return X, mean + truth.std() * rng.standard_normal(rows), truth


def uneven(X, mean):
    return np.exp(0.7 * X[:, 5])


def even(X, mean):
    return 1.0


@pytest.mark.parametrize("kind", [HeteroscedasticLasso, HeteroscedasticDantzig])
@pytest.mark.parametrize(
    ("spread", "drivers"),
    [
        (even, []),
        (uneven, [5]),
        (lambda X, mean: 0.3 + np.abs(X[:, 9]), [9]),
        (lambda X, mean: np.where(X[:, 9] > 0.5, 2.0, 0.5), [9]),
        (lambda X, mean: np.exp(0.5 * X[:, 0] - 0.5 * X[:, 7]), [0, 7]),
        (lambda X, mean: np.exp(0.25 * mean), [0, 1, 2, 3, 4]),
    ],
)
def test_the_default_is_close_to_the_true_model(kind, spread, drivers):
    model = kind().fit(*draw(spread)[:2])
    assert model.support_.tolist() == [0, 1, 2, 3, 4]
    assert model.volatility_support_.tolist() == drivers
    new, outcomes, truth = draw(spread, rows=3000, seed=1)
    assert (
        model.predict_distribution(new).crps(outcomes).mean() < 1.03 * truth.crps(outcomes).mean()
    )


def test_pure_noise_is_seldom_taken_for_anything_even_with_heavy_tails():
    rng = np.random.default_rng(0)
    samples = [(rng.standard_normal((200, 100)), rng.standard_t(3, 200)) for _ in range(60)]
    models = [HeteroscedasticLasso().fit(X, y) for X, y in samples]
    assert sum(model.support_.size > 0 for model in models) <= 8
    assert sum(model.volatility_support_.size > 0 for model in models) <= 5


def test_many_weak_effects_are_found_together():
    slopes = np.r_[np.full(40, 0.15), np.zeros(60)]
    X, y, _ = draw(even, 500, 100, slopes=slopes)
    error = np.linalg.norm(HeteroscedasticLasso().fit(X, y).coef_ - slopes)
    assert error < 1.2 * np.linalg.norm(LassoCV().fit(X, y).coef_ - slopes)
    assert error < 0.7 * np.linalg.norm(HeteroscedasticLasso("practice").fit(X, y).coef_ - slopes)


def test_a_weak_effect_shows_beside_an_overwhelming_one():
    X, y, _ = draw(even, slopes=[1e8, 0.5])
    model = HeteroscedasticLasso().fit(X, y)
    assert model.support_.tolist() == [0, 1]
    assert model.scale_range_[1] == pytest.approx(1, abs=0.1)


def test_a_linear_mean_is_refitted_by_maximum_likelihood():
    X, y, _ = draw(uneven, rows=200, columns=8)
    R = np.column_stack([np.ones(200), np.exp(-0.7 * X[:, 5])])
    model = HeteroscedasticLasso(volatility=lambda X: R).fit(X, y)

    def loss(x):
        r = np.abs(R @ x[:2])
        return np.sum(-np.log(r) + (r * (y - x[2] - X[:, model.support_] @ x[3:])) ** 2 / 2)

    found = np.r_[model.inverse_scale_coef_, model.intercept_, model.coef_[model.support_]]
    best = minimize(loss, found + 0.01, method="SLSQP", options={"ftol": 1e-13})
    assert_allclose(found, best.x, atol=1e-4)


def test_a_ratio_with_constant_noise_is_refitted_by_least_squares():
    X, y, _ = draw(even)
    model = HeteroscedasticLasso(volatility="constant", mean="ratio", fit_intercept=False).fit(X, y)
    coef, (squares,) = np.linalg.lstsq(X[:, :5], y)[:2]
    assert_allclose(model.phi_[:5] / model.inverse_scale_coef_, coef)
    assert_allclose(model.predict_distribution(X).std(), np.sqrt(squares / y.size))


@pytest.mark.parametrize("solver", ["first-order", "interior-point"])
@pytest.mark.parametrize(
    ("kind", "objective"), [(HeteroscedasticLasso, 4.857936), (HeteroscedasticDantzig, 4.973968)]
)
def test_the_test_vector_with_labels_in_any_order(kind, objective, solver):
    t = np.arange(1.0, 13.0)
    X = np.column_stack([np.cos(t), np.sin(2 * t), np.sin(t), np.cos(3 * t)])
    y = (2 * np.sin(t) + np.cos(t) + np.sin(t**2)) / (1 + t / 12)
    model = kind(
        {7: 1.0, "wave": 1.5, None: 1.0},
        groups=["wave", 7, "wave", None],
        volatility=lambda X: np.column_stack([np.ones(12), t / 12]),
        mean="ratio",
        fit_intercept=False,
        refit=False,
        solver=solver,
    ).fit(X, y)
    assert model.objective_ == pytest.approx(objective, abs=1e-6)
    assert model.dual_gap_ < 1e-6
    assert_allclose(model.phi_, [0.521, 0, 1.237, 0], atol=2e-3)
    assert_allclose(model.inverse_scale_coef_, [0.7117, 1.2773], atol=1e-3)


@pytest.mark.parametrize(
    ("rule", "value"), [("slides", 16.7), ("theory", 9.7), ("practice", 5.0), ("chi2", 3.8)]
)
def test_each_rule_for_twenty_groups_of_three(rule, value):
    X, y, _ = draw(even)
    model = HeteroscedasticLasso(rule, groups=np.arange(60) % 20).fit(X, y)
    assert model.penalty_ == pytest.approx(value, abs=0.05)


def test_a_rank_deficient_group_is_charged_for_its_rank():
    X, y, _ = draw(even, columns=6)
    X[:, 5] = X[:, 0] + X[:, 1]
    model = HeteroscedasticLasso(groups=list("aabcda")).fit(X, y)
    assert model.penalty_["a"] == pytest.approx(np.sqrt(chi2.isf(0.05 / 4, 2)))
    assert_allclose(model.predict(X), HeteroscedasticLasso().fit(X[:, :5], y).predict(X[:, :5]))


def test_a_penalty_of_zero_keeps_its_group():
    X, y, _ = draw(even, columns=7)
    model = HeteroscedasticLasso({**dict.fromkeys(range(6), 100.0), 6: 0}).fit(X, y)
    assert model.support_.tolist() == [6]


def test_a_column_is_kept_in_by_name_and_the_rest_keep_their_rule():
    X, y, _ = draw(even, columns=8, slopes=[1])
    model = HeteroscedasticLasso({"h": 0}).fit(dict(zip("abcdefgh", X.T, strict=True)), y)
    assert model.support_.tolist() == [0, 7]
    assert model.penalty_["b"] == pytest.approx(np.sqrt(chi2.isf(0.05 / 8, 1)))


@pytest.mark.parametrize("options", [{}, {"mean": "ratio"}, {"volatility": [5]}], ids=str)
def test_cross_validation_keeps_the_signal_whatever_the_threads(options):
    X, y, _ = draw(uneven, rows=300, columns=20)
    one, two = (HeteroscedasticLasso("cv", n_jobs=n, **options).fit(X, y) for n in (1, 2))
    assert {0, 1, 2, 3} <= set(one.support_)
    assert one.cv_curve_.chosen == one.penalty_ == two.penalty_
    assert one.cv_curve_.loss.min() < 0.6 * one.cv_curve_.loss[0]


def test_an_autoregression_is_validated_in_time_order():
    series = np.random.default_rng(0).standard_normal(800)
    for t in range(4, 800):
        series[t] += 0.5 * series[t - 1] - 0.3 * series[t - 4]
    X, y, latest = lagged(series, 8)
    model = HeteroscedasticLasso("cv", cv=TimeSeriesSplit(3)).fit(X, y)
    assert_allclose(model.coef_, [0.5, 0, 0, -0.3, 0, 0, 0, 0], atol=0.1)
    assert model.predict(latest) == pytest.approx(model.intercept_ + model.coef_ @ series[:-9:-1])


@pytest.mark.parametrize("mean", ["linear", "ratio"])
def test_a_block_of_zeros_is_named_or_avoided(mean):
    X, y, _ = draw(even, columns=8)
    X[:, 7] = np.arange(600) >= 500
    y[500:] = 0
    with pytest.raises(UnboundedError, match=r"100 rows from row 500 on, picked out by 'x7=1'"):
        HeteroscedasticLasso(volatility=BlockVolatility(7), mean=mean).fit(X, y)
    sd = HeteroscedasticLasso(mean=mean).fit(X, y).predict_distribution(X).std()
    assert 1e-6 < sd.min() <= sd.max() < 100


@pytest.mark.parametrize(
    "volatility", ["auto", HatVolatility(5), lambda X: np.column_stack([X[:, 5] ** 0, X[:, 5]])]
)
def test_the_scale_is_positive_on_any_new_row(volatility):
    X, y, _ = draw(uneven, columns=8)
    model = HeteroscedasticLasso(volatility=volatility, dense=False).fit(X, y)
    X[:, 5] *= 1e6
    sd = model.predict_distribution(X).std()
    assert 0 < sd.min() < sd.max() <= 12 * model.scale_range_[1]


@pytest.mark.parametrize("column", [0, 3])
def test_an_exact_linear_y_with_given_volatility_is_predicted_sharply(column):
    X, _, _ = draw(even, columns=8)
    dist = HeteroscedasticLasso(volatility=[column]).fit(X, 1 + 2 * X[:, 0]).predict_distribution(X)
    assert_allclose(dist.mean(), 1 + 2 * X[:, 0], atol=1e-9)
    assert dist.std().max() < 1e-9


def test_weights_that_sum_to_one_are_pointed_out():
    X, y, _ = draw(even)
    with pytest.warns(UserWarning, match="count as one row"):
        model = HeteroscedasticLasso(weighting="frequency").fit(X, y, np.full(y.size, 1 / y.size))
    assert model.intercept_ == pytest.approx(y.mean())


def test_rows_that_a_line_misses_are_not_written_off_as_noise():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=1000) ** 2
    y = np.log(0.1 + x) + 0.2 * rng.standard_normal(1000)
    model = HeteroscedasticLasso().fit(x[:, None], y)
    sd = model.predict_distribution(x[:, None]).std()
    plain, weighted = (np.polyval(np.polyfit(x, y, 1, w=w), x) - y for w in (None, 1 / sd))
    assert np.std(model.predict(x[:, None]) - y) < 1.1 * plain.std() < weighted.std()


def test_noise_that_hides_behind_the_columns_it_hides_is_found():
    X, y, _ = draw(lambda X, mean: np.exp(X[:, 16]), 150, 200, seed=2, slopes=np.ones(10))
    model = HeteroscedasticLasso().fit(X, y)
    assert model.volatility_support_.tolist() == [16]
    assert set(range(10)) <= set(model.support_)


def test_rounding_in_a_constant_mean_is_not_a_driver():
    rng = np.random.default_rng(0)
    for _ in range(10):
        y = 1000 * rng.exponential(size=100) ** 2
        model = HeteroscedasticLasso().fit(np.ones((100, 1)), y)
        assert model.intercept_ == pytest.approx(y.mean())


def test_curves_that_add_up_do_not_overshoot_the_residuals():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 3))
    y = np.exp(np.minimum(X.sum(axis=1), 2)) * rng.standard_normal(2000)
    assert HeteroscedasticLasso().fit(X, y).scale_range_[1] < 1.5 * np.exp(2)


def test_noise_that_spans_many_orders_of_magnitude_is_certified():
    rng = np.random.default_rng(0)
    size = np.exp(rng.uniform(0, 16, 800))
    X = size[:, None] * (1 + 0.003 * rng.standard_normal((800, 8)).cumsum(axis=1))
    model = HeteroscedasticLasso(volatility=lambda X: 1 / X[:, 0]).fit(X[:, :-1], X[:, -1])
    assert model.coef_[-1] == pytest.approx(1, abs=0.1)


def test_a_ratios_summary_shows_the_intercept_on_its_volatility():
    model = HeteroscedasticLasso(mean="ratio", volatility=[0]).fit(*draw(even)[:2])
    assert "(intercept) x0@" in model.summary()
