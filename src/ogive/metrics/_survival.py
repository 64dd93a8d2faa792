"""Scores of predicted times to an event, where some rows were censored before theirs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import finite_floats, nonnegative_number, require
from ogive._jit import kernel
from ogive._threads import row_slices
from ogive._typing import Floats
from ogive.distributions import Distribution, require_distribution
from ogive.metrics._censoring import Lifetimes, StepCurve

_NODES = 200
_ROWS_AT_ONCE = 5_000


def brier_score(
    y: ArrayLike,
    dist: Distribution,
    times: ArrayLike,
    *,
    event: ArrayLike | None = None,
    training: Any = None,
) -> Floats:
    """The squared error of each row's chance of outlasting each of `times`: (n,) or (n, k).

    A row counts for nothing once it is censored, and the others count for more, by the inverse of
    their chance of being followed so long. That chance is estimated from the `training` rows, as
    `(time, event)`, or else from these. `y` may be scikit-survival's array, in place of `event`.

    >>> from ogive.distributions import Normal
    >>> brier_score([1.0, 2.0, 9.0], Normal([5.0] * 3, 1.0), 5.0, event=[1, 0, 1])
    array([0.25, 0.  , 0.5 ])
    """
    rows, at = Lifetimes.read(y, event), finite_floats(times, "times")
    if at.ndim > 1:
        raise ValueError(f"times must be a number or a list of them, got shape {at.shape}.")
    scores = _brier(rows, _one_each(dist, rows), np.atleast_1d(at), _censoring(training, rows))
    return scores if at.ndim else scores[:, 0]


def integrated_brier_score(
    y: ArrayLike,
    dist: Distribution,
    horizon: float | None = None,
    *,
    event: ArrayLike | None = None,
    training: Any = None,
) -> Floats:
    """Each row's `brier_score`, averaged over 200 even steps of time from 0 to `horizon`.

    By default that is the time by which four rows in five have had the event or been censored.

    >>> from ogive.distributions import Samples
    >>> integrated_brier_score([1.0, 4.0], Samples([[2.0], [2.0]]), 4.0, event=[1, 1])
    array([0.25, 0.5 ])
    """
    rows = Lifetimes.read(y, event)
    end = rows.horizon if horizon is None else nonnegative_number(horizon, "horizon")
    require(end > 0, end, "horizon", "positive")
    return integrated_brier(rows, _one_each(dist, rows), end, _censoring(training, rows))


def concordance(
    y: ArrayLike,
    prediction: Distribution | ArrayLike,
    *,
    event: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Harrell's C: of the pairs whose order is known, the share that is predicted in that order.

    Higher is better, and guessing gives 0.5. With no such pair it is NaN. `prediction` is n times,
    or n distributions, which are ranked by their mean up to the last time in `y`.

    >>> concordance([1.0, 2.0, 3.0], [5.0, 9.0, 4.0], event=[1, 0, 1])
    0.5
    """
    rows = Lifetimes.read(y, event, sample_weight)
    if isinstance(prediction, Distribution):
        prediction = prediction.restricted_mean(rows.follow_up)
    predicted = finite_floats(prediction, "The predicted times")
    if predicted.shape != rows.time.shape:
        raise ValueError(f"y has {len(rows)} rows, but the predictions have {predicted.shape}.")
    order = np.lexsort([rows.event, -rows.time])
    rows, ranks = rows[order], np.unique(-predicted, return_inverse=True)[1][order] + 1
    agreeing, pairs = _count_pairs(rows.time, rows.event, rows.weights / rows.weights.max(), ranks)
    return agreeing / pairs if pairs else float("nan")


def integrated_brier(
    rows: Lifetimes, dist: Distribution, horizon: float, censoring: StepCurve
) -> Floats:
    """`integrated_brier_score` of rows that have been read."""
    times, parts = even_times(horizon), row_slices(len(rows), _ROWS_AT_ONCE)
    return np.concatenate([_brier(rows[p], dist[p], times, censoring).mean(axis=1) for p in parts])


def even_times(horizon: float) -> Floats:
    """The times over which the Brier score is averaged."""
    return horizon * (np.arange(_NODES) + 0.5) / _NODES


def _brier(rows: Lifetimes, dist: Distribution, times: Floats, censoring: StepCurve) -> Floats:
    errors = dist[:, None].sf(times) - (rows.time[:, None] > times)
    return rows.inverse_weights(times, censoring) * errors**2


def _one_each(dist: Distribution, rows: Lifetimes) -> Distribution:
    require_distribution(dist, "dist")
    if dist.shape not in ((), (len(rows),)):
        raise ValueError(f"y has {len(rows)} rows, but the predictions have shape {dist.shape}.")
    return dist.broadcast_to((len(rows),))


def _censoring(training: Any, rows: Lifetimes) -> StepCurve:
    if training is None:
        return rows.censoring
    return Lifetimes.read(*training if isinstance(training, tuple) else [training]).censoring


@kernel
def _count_pairs(time: Any, event: Any, weights: Any, ranks: Any) -> tuple[float, float]:
    """The weight of agreeing pairs and of all. Rows run backwards in time, censored ones first.

    A Fenwick tree holds the weight, by rank of risk, of the rows known to outlast the present one.
    """
    tree, entered, later = np.zeros(len(time) + 1), 0, 0.0
    agreeing = pairs = 0.0
    for row in range(len(time)):
        if not event[row]:
            continue
        while time[entered] > time[row] or not event[entered]:
            place = ranks[entered]
            while place < len(tree):
                tree[place] += weights[entered]
                place += place & -place
            later += weights[entered]
            entered += 1
        for place in (ranks[row] - 1, ranks[row]):  # so that a tie counts half
            while place > 0:
                agreeing += weights[row] * tree[place] / 2
                place -= place & -place
        pairs += weights[row] * later
    return agreeing, pairs
