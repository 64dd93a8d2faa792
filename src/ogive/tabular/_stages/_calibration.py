"""A last, small change to the width, so that intervals cover what they claim on new rows.

The CRPS is nearly flat in the width of the tails, so the weights alone leave it a little off. New
rows also differ from held-out ones in two known ways: they get the mean of the folds' experts,
which errs less than any one, and they had no part in the choices made on held-out rows.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from ogive._typing import Floats
from ogive.distributions import Distribution
from ogive.tabular._predictors import Features
from ogive.tabular._stages._dictionary import LEVELS
from ogive.tabular._stages._race import Race

_TAILS = np.array([0.025, 0.05, 0.075])
_CHOICES = 18  # rows' worth of optimism in the held-out errors
_FEW_ROWS = 7  # at which errors on new rows were twice the held-out ones, in simulation
_PROBE = 0.9
_FAR_SCORE = 2.2
_LIMITS = (0.75, 1.25)
_LEAST_AVERAGING_RATIO = 0.94


def width_factor(
    forecast_at: Callable[[float], Distribution], y: Floats, weights: Floats, error_ratio: float
) -> float:
    """The factor at which the tails hold their share, if new errors are `error_ratio` of these."""
    tails = ndtr(ndtri(_TAILS) * error_ratio)
    now, narrower = (_share_outside(forecast_at(f), y, weights) for f in (1.0, _PROBE))
    if narrower - now < 0.005:  # the outcomes are nearly certain
        return 1.0
    factor = 1 + (_PROBE - 1) * (2 * tails.mean() - now) / (narrower - now)
    return float(np.clip(factor, *_LIMITS))


def widened(factor: float) -> Floats:
    """The levels that knots take if the normal scores of all but the far tails grow by `factor`.

    Moving the levels, and not the knots, serves every kind of component, and keeps ties and bounds.
    """
    scores, last = ndtri(LEVELS), ndtri(LEVELS[-1])
    moved = np.interp(np.abs(scores), [0, _FAR_SCORE, last], [0, _FAR_SCORE / factor, last])
    return ndtr(np.sign(scores) * moved)


def optimism(n_rows: float) -> float:
    """New errors over held-out ones, for having chosen settings on so few rows."""
    return 1 + _CHOICES / (n_rows + 50)


def small_sample_stretch(n_rows: float) -> float:
    """How much wider to be when a handful of rows chose the experts and also judged them."""
    return 1 + (_FEW_ROWS / n_rows) ** 1.5 if n_rows < 8 * _FEW_ROWS else 1.0


def averaging_ratio(race: Race, probes: Features, scale: Floats) -> float:
    """The error of the folds' mean over that of one fold, from how they differ on unseen rows."""
    deviations = np.zeros(1)
    for name, weight in race.stack.weights.items():
        runner = race.runners.get(name)
        if (
            runner
            and race.training.folds.exchangeable
            and len(fits := runner.fit.fold_predictors()) > 1
        ):
            inputs = probes if runner.features is None else runner.features(probes)
            folds = np.array([predictor.predict(inputs) for predictor in fits])
            deviations = deviations + weight * (folds - folds.mean(axis=0))
    variance = np.mean(np.minimum((deviations / scale) ** 2, 1)) * 2 / np.pi
    return max(float(np.sqrt(1 - variance)), _LEAST_AVERAGING_RATIO)


def unseen_rows(features: Features, generator: np.random.Generator) -> Features:
    """Rows like these that no fold has seen: a fifth of their values come from other rows."""
    own, other = features[generator.integers(len(features), size=(2, 256))]
    return np.where(generator.random(own.shape) < 0.2, other, own)


def _share_outside(forecast: Distribution, y: Floats, weights: Floats) -> float:
    """The mean over `_TAILS` of the share in both tails. An atom counts in part."""
    top, mass = forecast.cdf(y)[:, None], forecast.mass(y)[:, None] + 1e-12
    shares = np.clip((_TAILS - top + mass) / mass, 0, 1) + np.clip((top - 1 + _TAILS) / mass, 0, 1)
    return float(np.average(shares.mean(axis=1), weights=weights))
