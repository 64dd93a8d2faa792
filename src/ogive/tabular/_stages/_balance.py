"""Balance: the predicted means add up to the outcomes on the training rows, as a GLM's do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from ogive._typing import Floats, Indices
from ogive.tabular._model import TableModel

_MOST_ROWS = 8_000
_STEPS = 6
_LEAST_SLOPE = 0.03
_MOST_SHIFT = 0.6  # beyond which a few gross errors would spoil every row's forecast
_TOLERANCE = 2e-3  # of the outcomes' mean absolute deviation
_LEFT_OVER = 0.01  # of their mean absolute value
_MOST_OUTLIERS = 0.004  # which keeps them out of a 99% interval
_BEARABLE = np.array([0.1, 0.2])


def balancing_sample(y: Floats, weights: Floats) -> tuple[Indices, Floats]:
    """Some rows, and weights with which they stand for all. Those that count most are all taken."""
    if len(live := np.flatnonzero(weights)) <= _MOST_ROWS:
        return live, weights[live]
    distances = np.abs(y - np.median(y))
    sizes = weights * (distances + 3 * distances.mean())
    chances = np.minimum(_MOST_ROWS * sizes / sizes.sum(), 1)
    # Evenly spaced in the order of the outcomes, which stratifies the sample.
    order = np.argsort(y, kind="stable")
    rows = np.sort(order[np.diff(np.floor(0.5 + np.cumsum(chances[order])), prepend=0) > 0])
    return rows, weights[rows] / chances[rows]


def balance(
    model: TableModel, knots: Floats, chances: Floats, weights: Floats, y: Floats, y_weights: Floats
) -> None:
    """Shift `model`, which gave some rows these forecasts, until they add up as `y` does.

    Each spike's log odds move first, and then the components are skewed. What that leaves, as when
    a few outcomes dwarf their forecasts, becomes a small chance of an outlier in every row.
    """
    before = 1 - np.cumsum(chances, axis=1) + chances
    chances, left, unclaimed = (
        np.clip(chances / np.maximum(before, 1e-12), 1e-12, 1 - 1e-12),
        weights,
        1.0,
    )
    for place, spike in enumerate(model.spikes):
        odds = logit(chances[:, place])
        shift = _log_odds_shift(odds, left, spike.share / unclaimed)
        spike.shift, chances[:, place] = spike.shift + shift, expit(odds + shift)
        left, unclaimed = left * (1 - chances[:, place]), unclaimed - spike.share
    _balance_mean(model, knots, model.overall(chances), weights, y, y_weights)


def _log_odds_shift(odds: Floats, weights: Floats, share: float) -> float:
    def gap(shift: float) -> float:
        return float(np.average(expit(odds + shift), weights=weights)) - share

    return float(brentq(gap, -80, 80, xtol=1e-9))


def _balance_mean(
    model: TableModel, knots: Floats, chances: Floats, weights: Floats, y: Floats, y_weights: Floats
) -> None:
    adjustment, wanted = model.adjustment, float(np.average(y, weights=y_weights))
    if adjustment is None:
        return

    def gap(shift: float) -> float:
        moved = replace(model, adjustment=replace(adjustment, shifts=adjustment.shifts + shift))
        return float(np.average(moved.mixture(knots, chances).mean(), weights=weights)) - wanted

    size = min(
        np.average(np.abs(y - wanted), weights=y_weights), np.average(np.abs(y), weights=y_weights)
    )
    shift, missed = _close(gap, float(size))
    model.adjustment = replace(adjustment, shifts=adjustment.shifts + shift)
    allowed = _LEFT_OVER * np.average(np.abs(y), weights=y_weights)
    if abs(missed) > allowed:
        extreme = (np.max if missed < 0 else np.min)(y[y_weights > 0])
        deviations = adjustment(knots, model.weights, model.layout.knot_levels)[2]
        error = float(np.average(deviations, weights=weights))
        _add_outliers(model, wanted + missed, wanted + np.sign(missed) * allowed, extreme, error)


def _add_outliers(
    model: TableModel, mean: float, wanted: float, extreme: float, error: float
) -> None:
    """Move the rows' `mean` to the one `wanted`, by outcomes at least halfway to the `extreme`.

    An extreme so wild that this would add much to a typical `error` is taken for a mistake.
    """
    outcome_map = model.outcome_map
    assert outcome_map is not None
    ends = np.sort([(mean + extreme) / 2, extreme])
    # The map may have been learnt from winsorised outcomes, and is the identity far past them.
    low, high = ends + np.interp(ends, outcome_map.values, outcome_map.points - outcome_map.values)
    if reach := outcome_map.outcomes_at(np.linspace(low, high, 1000)).mean() - mean:
        chance = np.clip((wanted - mean) / reach, 0, _MOST_OUTLIERS)
        chance *= np.interp(chance**2 * abs(reach), error * _BEARABLE, (1, 0))  # the added CRPS
        model.outliers = (float(chance), float(low), float(high)) if chance else None


def _close(gap: Callable[[float], float], size: float) -> tuple[float, float]:
    """A shift near the root of the rising `gap`, by secant steps, and the gap that it leaves.

    Where forecasts are sharp beside the outcomes' `size`, a shift would bend them all and gain
    little, so it is held back by a ridge penalty.
    """
    before, missed = 0.0, gap(0.0)
    if abs(missed) <= _TOLERANCE * size:
        return 0.0, missed
    shift = -0.05 * float(np.sign(missed))
    for _ in range(_STEPS):
        now = gap(shift)
        slope = max((now - missed) / (shift - before), 0.0)
        wanted = slope * (slope * shift - now) / (slope**2 + (_LEAST_SLOPE * size) ** 2)
        before, missed, shift = shift, now, float(np.clip(wanted, -_MOST_SHIFT, _MOST_SHIFT))
        if abs(shift - before) < 0.005:
            break
    return shift, missed + slope * (shift - before)
