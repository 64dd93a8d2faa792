import numpy as np
import pytest

import ogive
from ogive import CDFMixture, metrics
from ogive.distributions import Gamma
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


def test_what_would_take_censored_times_for_events_is_refused():
    X, _, time, event = simulated(50)
    with pytest.raises(ValueError, match="learnt basis"):
        CDFMixture().fit(X, time, event=event)
    with pytest.raises(ValueError, match="censored times"):
        CDFMixture(basis).fit(X, time, event=event).resampled_weights(X, time, np.ones(50))
