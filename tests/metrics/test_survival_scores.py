import numpy as np
import pandas as pd
import pytest

from ogive import metrics
from ogive.distributions import Gamma, LogNormal, Samples
from ogive.metrics import Lifetimes


def tied(n=200, seed=0):
    rng = np.random.default_rng(seed)
    return rng.integers(1, 12, n).astype(float), rng.random(n) < 0.6


def test_kaplan_meier_matches_the_published_leukaemia_curve():
    # Freireich et al. (1963), the 6-MP arm.
    time = [6, 6, 6, 7, 10, 13, 16, 22, 23, 6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
    rows = Lifetimes.read(time, np.arange(21) < 9)
    assert rows.survival.at([5, 6, 10, 23]) == pytest.approx([1, 0.857, 0.753, 0.448], abs=5e-4)
    assert rows.survival_error(23) == pytest.approx(0.1346, abs=1e-4)


def test_the_weights_reproduce_kaplan_meier_at_tied_times():
    rows, times = Lifetimes.read(*tied()), np.arange(1.0, 11)
    weights = rows.inverse_weights(times, rows.censoring)
    assert weights.mean(axis=0) == pytest.approx(1)
    assert (weights * (rows.time[:, None] > times)).mean(0) == pytest.approx(
        rows.survival.at(times)
    )


def test_the_censored_score_estimates_the_uncensored_one():
    rng = np.random.default_rng(0)
    dist = Gamma(2.0, rng.uniform(0.5, 2, 10_000))
    life, end = dist.sample(random_state=1), rng.exponential(3, 10_000)
    whole = metrics.integrated_brier_score(life, dist, 3.0, event=np.ones(10_000))
    seen = metrics.integrated_brier_score(np.minimum(life, end), dist, 3.0, event=life <= end)
    assert seen.mean() == pytest.approx(whole.mean(), rel=0.03)


def test_with_no_censoring_the_integral_is_the_crps():
    dist, y = Gamma([2.0, 5.0], 1.0), [1.0, 7.0]
    scores = metrics.integrated_brier_score(y, dist, 20, event=[True, True])
    assert 20 * scores == pytest.approx(dist.crps(y), rel=0.02)


def test_the_censoring_curve_can_come_from_other_rows():
    training = ([1.0, 9.0], [0, 1])
    scores = metrics.brier_score([8.0], Samples([1.0, 9.0]), [0.5, 2], event=[1], training=training)
    assert scores.tolist() == [[0.0, 0.5]]
    with pytest.raises(ValueError, match="No row was followed past 2"):
        metrics.brier_score([1.0, 2.0], Samples([1.0]), 3.0, event=[1, 0])


def test_concordance_counts_every_pair_whose_order_is_known():
    (time, event), rng = tied(), np.random.default_rng(1)
    predicted, weights = time + rng.integers(-5, 5, len(time)), rng.random(len(time))
    later = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    pairs = np.outer(weights * event, weights) * later
    expected = np.sum(pairs * (np.sign(predicted - predicted[:, None]) + 1) / 2) / pairs.sum()
    found = metrics.concordance(time, predicted, event=event, sample_weight=weights)
    assert found == pytest.approx(expected)
    assert np.isnan(metrics.concordance(time, predicted, event=np.zeros(len(time))))


@pytest.mark.parametrize(
    "event", [[1, 0], [1.0, 0.0], [True, False], ["Yes", "no"], ["TRUE", "FALSE"]]
)
def test_events_have_many_spellings(event):
    assert Lifetimes.read([1, 2], pd.Series(event)).event.tolist() == [True, False]


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        (pd.Series([1, -2], name="days"), [1, 0], "'days' must be a time of zero or more"),
        ([1, 2], pd.Series([1, 2], name="status"), "'status' must be 1, true or yes.*got '2'"),
        ([1, 2], [1, None], "event has no value in 1 of"),
        ([1, 2], [1], "one value for every row"),
        ([1, 2], None, "pass event="),
        ([1, 2], "died", "not the name 'died'"),
    ],
)
def test_bad_outcomes_are_named(time, event, message):
    with pytest.raises(ValueError, match=message):
        Lifetimes.read(time, event)


def test_the_restricted_mean_is_the_area_under_the_survival_curve():
    dist, grid = LogNormal([0.0, 1.0], 1.5), np.linspace(0, 3, 3001)
    assert dist.restricted_mean(3) == pytest.approx(
        np.trapezoid(dist[:, None].sf(grid), grid), 1e-5
    )
