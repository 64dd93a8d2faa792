import numpy as np
import pytest
from scipy.stats import norm
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ogive
from ogive import CDFMixture, metrics
from ogive.bases import CrossFitted
from ogive.distributions import Gamma, Logistic
from ogive.measures import Discrete


def basis(X):
    return Gamma(4.0, np.exp(X) * [0.1, 0.25, 0.5, 1.0])


def simulated(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 0.3, (n, 1))
    life = rng.gamma(4.0, np.exp(X[:, 0]) * rng.choice([0.25, 1.0], n, p=[0.3, 0.7]))
    end = rng.uniform(0, 4.5, n)
    return X, life, np.minimum(life, end), life <= end


def test_it_recovers_the_weights_when_most_rows_are_censored(tmp_path):
    X, _, time, event = simulated(4000)
    model = CDFMixture(basis).fit(X, time, event=event)
    assert event.mean() < 0.45
    assert model.weights_ == pytest.approx([0, 0.3, 0, 0.7], abs=0.04)
    assert "last follow-up" in str(model.summary())
    given = CDFMixture(ogive.bases.Precomputed()).fit(basis(X), time, event=event)
    given.save(tmp_path / "model.ogive")
    assert ogive.load(tmp_path / "model.ogive").follow_up_ == time.max()
    assert not hasattr(model.fit(X[:50], time[:50]), "follow_up_")


def test_with_every_event_seen_it_agrees_with_the_ordinary_fit():
    X, life, *_ = simulated(300)
    ordinary = CDFMixture(basis, max_components=None).fit(X, life)
    censored = CDFMixture(basis, max_components=None).fit(X, life, event=np.ones(300))
    assert censored.weights_ == pytest.approx(ordinary.weights_, abs=0.005)


def test_the_loss_is_the_brier_score_and_weights_are_repeats():
    X, _, time, event = simulated(200)
    y = np.rec.fromarrays([event, time], names="died,days")
    counts = np.arange(200) % 3
    model = CDFMixture(basis, Discrete([1.0, 2.0]), None).fit(X, y, counts)
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    scores = metrics.brier_score(y, model.predict_distribution(X), [1.0, 2.0])
    assert model.loss_ == pytest.approx(scores.mean())
    assert -0.25 < metrics.brier_scorer(2.0)(model, X, y) < 0


@pytest.mark.parametrize(
    ("learnt", "allowed"),
    [
        (None, 0.02),
        (CrossFitted(shape=Logistic()), 0.03),
        (CrossFitted([ogive.HeteroscedasticLasso()]), 0.03),
        (CrossFitted([KNeighborsRegressor(40)]), 0.07),
        (CrossFitted([make_pipeline(StandardScaler(), CDFMixture(cv=2))]), 0.03),
    ],
)
def test_a_learnt_basis_finds_the_true_survival_when_most_rows_are_censored(learnt, allowed):
    rng, times = np.random.default_rng(0), np.array([6.0, 9.0, 12.0])
    X = rng.normal(size=(1200, 2))
    life, end = rng.normal(10 + 2 * X[:, 0], 1.5), rng.uniform(2, 14, 1200)
    model = CDFMixture(learnt, cv=3).fit(X, np.minimum(life, end), event=life <= end)
    errors = model.predict_distribution(X)[:, None].sf(times) - norm.sf(
        times, 10 + 2 * X[:, :1], 1.5
    )
    assert np.mean(life > end) > 0.6
    assert np.abs(errors).mean() < allowed


def test_the_default_basis_fits_skewed_times_and_is_saved(tmp_path):
    rng, times = np.random.default_rng(0), np.array([0.2, 0.5, 2.0])
    X = rng.normal(size=(1500, 2))
    life = np.exp(0.5 * X[:, 0] + 0.7) * rng.weibull(1.5, 1500)
    CDFMixture().fit(X, np.minimum(life, 1), event=life < 1).save(tmp_path / "model.ogive")
    dist = ogive.load(tmp_path / "model.ogive").predict_distribution(X)[:, None]
    true = np.exp(-((times / np.exp(0.5 * X[:, :1] + 0.7)) ** 1.5))
    assert np.abs(dist.sf(times) - true).mean() < 0.02
    assert dist.ppf(0).min() >= 0


@pytest.mark.parametrize(("event", "survival"), [(False, [1, 1]), (True, [1, 0])])
def test_the_default_basis_takes_one_time_for_all_rows(event, survival):
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = CDFMixture().fit(X, np.full(30, 2.0), event=np.full(30, event))
    found = model.predict_distribution(X)[:, None].sf([1.9, 2.1 if event else 2.0]).mean(axis=0)
    assert found == pytest.approx(survival, abs=0.01)


def test_the_bootstrap_is_refused():
    X, _, time, event = simulated(50)
    with pytest.raises(ValueError, match="censored times"):
        CDFMixture(basis).fit(X, time, event=event).resampled_weights(X, time, np.ones(50))
