"""The CRPS of a mixture, by the quickest route that its components allow."""

import math
from typing import Any

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tail_integral import integrate_crps
from ogive.distributions._base._tails import Bounds
from ogive.distributions._batch import joint_shape
from ogive.distributions._families._censored import Censored
from ogive.distributions._families._piecewise import polyline_crps
from ogive.distributions._families._symmetric import Normal
from ogive.distributions._kernels._fast_normal import normal_excess
from ogive.distributions._kernels._polyline import MOST_MERGED_KNOTS, flat, rows_of
from ogive.distributions._kernels._terms import (
    LOC,
    NORMAL,
    ONE,
    SCALE,
    WEIGHT,
    ZERO,
    Curves,
    Term,
    curve_table,
)
from ogive.distributions._mixtures._march import marched_crps

# The formula visits every pair, so past this many components quadrature is cheaper.
_MOST_NORMALS = 5000


def mixture_crps(mixture: Any, y: Floats, bounds: Bounds | None) -> Floats | None:
    """The CRPS integral between `bounds`, or None if it is left to the general integral."""
    members, knots = mixture._cost()
    if mixture._is_polyline and knots <= MOST_MERGED_KNOTS:
        x, p = mixture._knots()
        return polyline_crps(x, p, False, y, bounds)
    if bounds is None and (members > _MOST_NORMALS or knots > MOST_MERGED_KNOTS):
        return _wide_crps(mixture, y)
    if bounds is None and type(parts := mixture.components) is Normal:
        return _of_normals(
            mixture, [Curves(mixture._own("weights"), ZERO, *parts._placement(), ONE)], y
        )
    terms = mixture._terms() if knots <= MOST_MERGED_KNOTS else None
    if terms is None:
        return None
    normals = _as_normals(terms) if bounds is None else None
    if normals is None:
        return _marched(mixture, terms, y, bounds)
    return _of_normals(mixture, normals, y)


def _of_normals(mixture: Distribution, normals: list[Term], y: Floats) -> Floats:
    shape = joint_shape(mixture.shape, y.shape)
    table, rows = curve_table(normals, mixture.shape), rows_of(mixture.shape, shape)
    return _normal_crps(table, rows, flat(y, shape)).reshape(shape)


def _marched(mixture: Distribution, terms: list[Term], y: Floats, bounds: Bounds | None) -> Floats:
    scores = marched_crps(terms, mixture.shape, y, bounds)
    # Tails too heavy to march through, or components too narrow for the spacing of floats.
    if (lost := np.isnan(scores)).any():
        cells = (Censored(mixture, *bounds) if bounds else mixture)._where(lost)
        scores[lost] = integrate_crps(cells, np.broadcast_to(y, scores.shape)[lost])
    return scores


def _wide_crps(mixture: Distribution, y: Floats) -> Floats | None:
    """Integrate once, for an outcome at the mean. Any other adds only to E|X - y|."""
    mean = np.asarray(mixture._mean())
    if not np.isfinite(mean).all():
        return None
    at_mean = integrate_crps(mixture, mean)
    farther = 2 * (mixture._tail_moment(y, 1, True) - mixture._tail_moment(mean, 1, True))
    return at_mean + farther + (y - mean)


def _as_normals(terms: list[Term]) -> list[Term] | None:
    """The terms as normals, point masses among them, or None."""
    normals: list[Term] = []
    for term in terms:
        if isinstance(term, Curves) and np.all(term.family == NORMAL):
            normals.append(term)
        elif not isinstance(term, Curves) and np.all(term.x[..., 0] == term.x[..., -1]):
            normals.append(Curves(term.weight, ZERO, term.x[..., 0], ZERO, ONE))
        else:
            return None
    return normals or None


@inline
def _distance(offset: float, scale: float) -> float:
    """E|offset + scale Z|."""
    return abs(offset) + 2 * scale * normal_excess(offset / scale)


@kernel
def _normal_crps(table: Floats, rows: Indices, y: Floats) -> Floats:
    """E|X - y| - E|X - X'| / 2."""
    count = table.shape[2]
    half_spread, result = np.zeros(len(table)), np.empty(len(y))
    for row in range(len(table)):
        weight, loc, scale = table[row, WEIGHT], table[row, LOC], table[row, SCALE]
        for i in range(count):
            if weight[i] > 0.0:
                total = weight[i] * scale[i] / math.sqrt(math.pi)
                for j in range(i):
                    joint = math.sqrt(scale[i] ** 2 + scale[j] ** 2)
                    total += weight[j] * _distance(loc[i] - loc[j], joint)
                half_spread[row] += weight[i] * total
    for at in range(len(y)):
        row, total = rows[at], 0.0
        for i in range(count):
            total += table[row, WEIGHT, i] * _distance(
                table[row, LOC, i] - y[at], table[row, SCALE, i]
            )
        result[at] = total - half_spread[row]
    return result
