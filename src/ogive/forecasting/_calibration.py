"""Keeping coverage under drift, as adaptive conformal inference does (Gibbs and Candes, 2021).

Each side of the forecasts has a width, which multiplies its normal scores as far as the end of the
90% interval, and another for the tail beyond. A miss of that interval widens the first, and a hit
narrows it a little, so misses tend to their due share. The 98% interval does so for the second.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ogive._typing import Floats, Indices
from ogive.forecasting._features import Cases
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._model import LEVELS, Model, unwarned
from ogive.forecasting._panel import Panel

_SCORES = ndtri(LEVELS)
UNWIDENED = np.ones((2, 2))  # the body and then the tail, by the lower and the upper side
_DUE = np.array([[0.05], [0.01]])  # shares of misses on each side
# For one series. Many of them give a steadier share of misses, and so faster rates.
_RATES = np.array([[0.02], [0.05]])
_FASTEST = 1.0
_LIMITS = np.log([[10.0], [3.0]])
_MOST_SERIES = 300
_ORIGINS_A_HORIZON = 4


def _moved(scores: Floats, body: Floats, tail: Floats) -> Floats:
    inside = np.clip(scores, *ndtri([_DUE[0, 0], 1 - _DUE[0, 0]]))
    return inside * body + (scores - inside) * tail


def widened(knots: Floats, widths: Floats) -> Floats:
    """Quantiles at `LEVELS`, with normal scores stretched by `widths`, (2, 2) or (rows, 2, 2).

    Moving along the quantile function keeps ties. Past its ends it goes on in a straight line.
    """
    if (widths == 1).all():
        return knots
    sides = (_SCORES > 0).astype(np.intp)
    scores = _moved(_SCORES, widths[..., 0, sides], widths[..., 1, sides])
    below = np.clip(np.searchsorted(_SCORES, scores) - 1, 0, len(_SCORES) - 2)
    along = (scores - _SCORES[below]) / np.diff(_SCORES)[below]
    below = np.broadcast_to(below, knots.shape)
    low, high = (np.take_along_axis(knots, below + k, axis=1) for k in (0, 1))
    return np.maximum.accumulate(low + along * (high - low), axis=1)


def normal_scores(model: Model, cases: Cases) -> Floats:
    """(cases, 2) normal scores of the outcomes: the least and greatest, which differ at a tie."""
    with unwarned():
        knots, scores = model.knots(cases), np.empty((len(cases), 2))
    for side, passed in enumerate((np.less, np.less_equal)):
        # A count stands for all that rounds to it.
        y = cases.y if model.grid is None else cases.y + side - 0.5
        count = passed(knots, y[:, None]).sum(axis=1)
        below = np.clip(count - 1, 0, len(_SCORES) - 2)
        low, high = knots[np.arange(len(y)), below], knots[np.arange(len(y)), below + 1]
        flat = np.where(count == 0, -np.inf, np.inf)
        along = np.divide(y - low, high - low, out=flat, where=high > low)
        scores[:, side] = _SCORES[below] + along * np.diff(_SCORES)[below]
    return scores


def track_widths(
    model: Model,
    layout: SeriesLayout,
    panel: Panel,
    series: Indices,
    ticks: Indices,
    widths: Floats,
) -> tuple[Indices, Floats]:
    """Score past forecasts of the outcomes at these series and ticks, from the earliest on.

    It returns the k ticks that were scored, and (k + 1, 2, 2) widths: at first, and after each.
    """
    horizon = model.horizon
    stride = -(-horizon // _ORIGINS_A_HORIZON)
    watched = series % -(-len(panel) // _MOST_SERIES) == 0
    series, ticks = series[watched], ticks[watched]
    is_new = np.zeros(len(panel.y), dtype=bool)
    is_new[panel.places(series, ticks)] = True
    origins = ((ticks[:, None] - 1) // stride - np.arange(_ORIGINS_A_HORIZON)) * stride
    owners = np.broadcast_to(series[:, None], origins.shape)
    usable = (origins > panel.first[owners]) & (origins >= ticks[:, None] - horizon)
    series, origins = np.unique(np.stack([owners[usable], origins[usable]]), axis=1)

    found = [np.empty((0, 3))]
    for cases in model.batches(layout, panel, series, origins):
        cases = cases[~np.isnan(cases.y) & cases.has_history]
        cases = cases[is_new[panel.places(cases.series, cases.origins + cases.steps)]]
        scores = normal_scores(model, cases)
        found.append(np.column_stack([cases.origins + cases.steps, scores]))
    rows = np.concatenate(found)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    scored, starts = np.unique(rows[:, 0].astype(np.int64), return_index=True)
    path = np.tile(np.log(widths), (len(scored) + 1, 1, 1))
    per_series = min(horizon, _ORIGINS_A_HORIZON)
    for k, scores in enumerate(np.split(rows[:, 1:], starts)[1:]):
        rates = np.minimum(_RATES * np.sqrt(len(scores) / per_series), _FASTEST)
        misses = [_misses(scores, limits) for limits in _moved(ndtri(_DUE), *np.exp(path[k]))]
        path[k + 1] = np.clip(path[k] + rates * (np.array(misses) - _DUE), -_LIMITS, _LIMITS)
    return scored, np.exp(path)


def _misses(scores: Floats, limits: Floats) -> Floats:
    """The share of outcomes past the lower and the upper limit. A tie across one counts in part."""
    near = np.column_stack([scores[:, 1], -scores[:, 0]])
    far = np.column_stack([scores[:, 0], -scores[:, 1]])
    part = (ndtr(limits) - ndtr(far)) / np.maximum(ndtr(near) - ndtr(far), 1e-300)
    return np.where(near < limits, 1.0, np.clip(part, 0, 1)).mean(axis=0)
