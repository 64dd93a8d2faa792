import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ogive
from ogive import DistributionRegressor, metrics
from ogive.tabular._survival._likelihood import IntervalLikelihood

TIMES = np.array([0.3, 0.6, 1.0])


def simulated(n, seed=0, slope=0.0, length=2.0):
    """Weibull lifetimes, whose censoring depends on the first column by `slope`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    life = np.exp(0.5 * X[:, 0]) * rng.weibull(1.5, n)
    end = rng.exponential(length * np.exp(slope * X[:, 0]))
    return X, np.minimum(life, end), life <= end


def true_survival(X):
    return np.exp(-((TIMES / np.exp(0.5 * X[:, :1])) ** 1.5))


def curves(model, X, times=TIMES):
    return metrics.predict_distribution(model, X)[:, None].sf(times)


@pytest.fixture(scope="module")
def fitted():
    X, time, event = simulated(400)
    return DistributionRegressor(n_jobs=1).fit(X, time, event=event), X, time, event


def test_survival_is_right_when_censoring_is_heavy_and_depends_on_a_column():
    X, time, event = simulated(6000, slope=0.8, length=0.46)
    errors = curves(DistributionRegressor().fit(X, time, event=event), X) - true_survival(X)
    plain = metrics.Lifetimes.read(time, event).survival.at(1.0) - true_survival(X)[:, -1].mean()
    assert event.mean() < 0.32
    assert plain > 0.06
    assert np.abs(errors.mean(axis=0)).max() < 0.025
    assert np.abs(errors).mean() < 0.025


def test_the_scores_are_what_new_rows_get(fitted):
    model, (X, time, event) = fitted[0], simulated(3000, seed=1)
    dist, scores = model.predict_distribution(X), model.scores_
    found = metrics.integrated_brier_score(time, dist, scores.horizon, event=event).mean()
    assert scores.brier == pytest.approx(found, rel=0.1)
    assert scores.concordance == pytest.approx(metrics.concordance(time, dist, event=event), 0.06)


@pytest.mark.parametrize("width", [3, 150])
def test_no_skill_is_claimed_on_noise(width):
    _, time, event = simulated(200)
    X = np.random.default_rng(1).normal(size=(200, width))
    scores = DistributionRegressor().fit(X, time, event=event).scores_
    assert scores.brier > 0.98 * scores.baseline_brier


def test_a_sharp_signal_with_no_censoring_is_fitted_as_well_as_ordinary_outcomes(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 2))
    life = np.exp(0.6 * np.sin(2 * X[:, 0]) + 0.2 * X[:, 1] + rng.normal(0, 0.2, 1400))
    ordinary = DistributionRegressor().fit(X[:400], life[:400])
    model = DistributionRegressor().fit(X[:400], life[:400], event=np.arange(400) > 0)
    model.save(tmp_path / "model.ogive")
    own, other = (
        each.predict_distribution(X[400:]).crps(life[400:]).mean()
        for each in (ogive.load(tmp_path / "model.ogive"), ordinary)
    )
    assert any("stack" in name for name in model.component_names_)
    assert own < 1.05 * other


def test_a_saved_model_predicts_the_same_and_describes_itself(fitted, tmp_path):
    model, X, time, _ = fitted
    model.save(tmp_path / "model.ogive")
    loaded = ogive.load(tmp_path / "model.ogive")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert np.sort(time)[-5] < loaded.follow_up_ < time.max()
    grid = loaded.model_.grid
    assert not np.isin(time, [*grid.nodes, *grid.times, loaded.scores_.horizon]).any()
    assert "extrapolation" in str(loaded.summary())
    assert next(iter(loaded.effects())) == "x0"
    assert loaded.unfamiliar(np.array([[0, 0, 0], [50, 0, 0]])).astype(bool).tolist() == [0, 1]
    assert loaded.predict_quantiles(pd.DataFrame(X[:0]), [0.5]).shape == (0, 1)


def test_units_threads_and_a_structured_y_change_nothing(fitted):
    model, X, time, event = fitted
    y = np.rec.fromarrays([event, 1024 * time], names="died,days")
    other = DistributionRegressor(n_jobs=2).fit(X, y)
    assert curves(other, X, 1024 * TIMES) == pytest.approx(curves(model, X), abs=1e-6)


def test_pipelines_groups_time_order_and_weights_work():
    X, time, event = simulated(500)
    weights = np.r_[np.ones(400), np.zeros(100)]
    time[400:] = 1e6
    for options, given in [({"cv": TimeSeriesSplit(3)}, {}), ({}, {"groups": np.arange(500) // 5})]:
        model = make_pipeline(StandardScaler(), DistributionRegressor(**options))
        given |= {"event": event, "sample_weight": weights}
        model.fit(X, time, **{f"distributionregressor__{k}": v for k, v in given.items()})
        assert model[-1].follow_up_ <= time[:400].max()
        assert np.abs(curves(model, X) - true_survival(X)).mean() < 0.06


def test_labels_and_blanks_are_learnt_from():
    rng = np.random.default_rng(0)
    ward = rng.integers(40, size=800)
    X = pd.DataFrame({"ward": ward.astype(str) + "w", "age": np.where(ward % 3, 1.0, np.nan)})
    life = rng.exponential(np.where(ward % 2, 1.0, 5.0))
    model = DistributionRegressor("additive").fit(X, np.minimum(life, 3), event=life < 3)
    assert model.scores_.concordance > 0.65


def test_unfamiliar_rows_get_the_mixture_of_what_they_could_be_and_a_warning():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"stage": rng.choice(["I", "IV"], 600), "age": rng.uniform(-1, 1, 600)})
    life = np.exp(np.where(X["stage"] == "I", 2, -1) - 0.5 * X["age"]) * rng.weibull(3, 600)
    model = DistributionRegressor("additive").fit(X, np.minimum(life, 6), event=life < 6)
    for stage in ("II", None):
        new = pd.DataFrame({"stage": ["I", "IV", stage], "age": 0.0})
        with pytest.warns(ogive.UnfamiliarRowsWarning, match=r"'stage'.*\(1 row\)"):
            early, late, unknown = curves(model, new, [0.3, 1.0, 5.0])
        assert unknown == pytest.approx((early + late) / 2, abs=0.06)
    with pytest.warns(ogive.UnfamiliarRowsWarning, match="'age' is above"):
        edge, far = curves(model, pd.DataFrame({"stage": "I", "age": [1.0, 30.0]}), 2.0)
    assert far == pytest.approx(edge / 2, abs=0.03)


def test_survival_at_a_time_is_explained(fitted):
    model, X = fitted[0], np.array([[1.0, 0, 0], [-1.0, 0, 0], [np.nan, 0, 0]])
    parts = model.explain(X, of=lambda dist: dist.sf(1.0))
    assert parts.baseline + parts.values.sum(axis=1) == pytest.approx(curves(model, X)[:, -1])
    assert parts.values[:2, 0] == pytest.approx([0.27, -0.24], abs=0.1)


def test_tied_times_are_atoms():
    rng = np.random.default_rng(0)
    X, life, end = rng.normal(size=(2000, 2)), rng.geometric(0.3, 2000), rng.integers(1, 5, 2000)
    model = DistributionRegressor().fit(X, np.minimum(life, end) - 1, event=life <= end)
    dist = model.predict_distribution(X)[:, None]
    assert dist.mass([0, 1, 2, 3]).mean(0) == pytest.approx(0.3 * 0.7 ** np.arange(4), abs=0.025)
    assert dist.sf(3).mean() == pytest.approx(0.7**4, abs=0.03)


@pytest.mark.parametrize(
    ("time", "event", "survival_at_2"),
    [
        (np.linspace(1, 5, 60), np.zeros(60), 1.0),
        (np.full(60, 5.0), np.zeros(60), 1.0),
        (np.full(60, 1.0), np.ones(60), 0.0),
        (np.linspace(0, 4, 60), np.ones(60), 0.5),
        (np.r_[np.zeros(30), np.full(30, 5.0)], np.arange(60) < 30, 0.5),
        (np.full(60, 2.0), np.arange(60) < 15, 0.75),
        (np.linspace(1, 5, 60), np.arange(60) == 0, 0.98),
    ],
)
def test_awkward_outcomes_give_valid_curves(time, event, survival_at_2):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = DistributionRegressor().fit(X, time, event=event)
    assert curves(model, X, 2.0).mean() == pytest.approx(survival_at_2, abs=0.05)
    quantiles = model.predict_quantiles(X, np.linspace(0, 1, 21))
    assert np.isfinite(model.predict(X)).all()
    assert (np.diff(quantiles, prepend=0) >= 0).all()
    assert "Follow-up ends" in str(model.summary())


def test_one_row_or_constant_columns_can_be_fitted():
    assert DistributionRegressor().fit([[1.0]], [2.0], event=[1]).predict([[1.0]]) > 0
    _, time, event = simulated(100)
    model = DistributionRegressor().fit(np.ones((100, 2)), time, event=event)
    expected = metrics.Lifetimes.read(time, event).survival.at(TIMES)
    assert curves(model, np.ones((1, 2)))[0] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("options", "time", "message"),
    [
        ({}, pd.Series([1, -1], name="days"), "'days' must be a time of zero or more"),
        ({}, [0, 0], "Every time in y is zero"),
        ({"bounds": (0, 9)}, [1, 2], "bounds cannot be set"),
        ({"experts": [LinearRegression()]}, [1, 2], "Your own experts"),
    ],
)
def test_what_cannot_be_done_is_refused(options, time, message):
    with pytest.raises(ValueError, match=message):
        DistributionRegressor(**options).fit([[0.0], [1.0]], time, event=[1, 0])


@pytest.mark.parametrize("link", ["cloglog", "logit", "probit"])
def test_the_likelihoods_gradient_matches_finite_differences(link):
    rng = np.random.default_rng(0)
    y = np.r_[np.c_[rng.integers(1, 4, 20), np.ones(20)], np.c_[rng.uniform(0, 3, 20), [0] * 20]]
    problem = IntervalLikelihood(link, 3, y, rng.random(40), rng.normal(size=(40, 4)), 2)
    coef, given = np.array([-1, 0, 0.7, 0.3, -0.2, 0.1, 0.2]), (np.ones(7), np.arange(40))
    expected = approx_fprime(coef, lambda c: problem.at(c, *given)[0])
    assert problem.at(coef, *given)[1] == pytest.approx(expected, abs=1e-4)


def test_rows_censored_on_a_plateau_stay_at_risk_of_the_last_events():
    rng = np.random.default_rng(0)
    life = np.where(rng.random(300) < 0.2, rng.uniform(0, 1, 300), np.inf)
    end = 1 + rng.exponential(3, 300)
    X, time, event = rng.normal(size=(300, 2)), np.minimum(life, end), life < end
    model = DistributionRegressor("additive").fit(X, time, event=event)
    assert curves(model, X, model.follow_up_).mean() == pytest.approx(1 - event.mean(), abs=0.015)


@pytest.mark.parametrize("censored", [0, 3])
def test_many_events_at_one_time(censored):
    X, event = np.random.default_rng(0).normal(size=(120, 2)), np.arange(120) >= censored
    model = DistributionRegressor().fit(X, np.where(event, 5.0, 2.0), event=event)
    assert model.predict_distribution(X).mass(5.0).min() > 0.95


def test_score_never_takes_censored_times_for_events():
    X, event = np.arange(60.0)[:, None], np.arange(60) % 3 > 0
    y = np.array(list(zip(event, X[:, 0] + 1, strict=True)), [("died", bool), ("time", float)])
    model = DistributionRegressor("additive").fit(X, y)
    assert model.score(X, y) == model.score(X, y["time"], event=event) > 0.95
    with pytest.raises(ValueError, match="which rows had the event"):
        model.score(X, y["time"])


def test_a_centre_does_not_take_the_effect_of_its_patients_ages():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 60, 3000)
    ages = rng.normal(0, 12, 60)[codes] + rng.normal(0, 6, 3000)
    life = rng.exponential(np.exp(rng.normal(0, 0.3, 60)[codes] - 0.05 * ages))
    rows, end = {"centre": [f"c{k}" for k in codes], "age": ages}, rng.uniform(0, 3, 3000)
    model = DistributionRegressor("additive").fit(rows, np.minimum(life, end), event=life <= end)
    dist = model.predict_distribution({"centre": rows["centre"][:1] * 2, "age": [-8.0, 8.0]})
    young, old = -np.log(dist.sf(0.5))
    assert np.log(old / young) / 16 == pytest.approx(0.05, abs=0.007)
