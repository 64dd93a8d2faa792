"""The CRPS of a weighted sum of smooth CDFs and polylines, by marching outward from the outcome.

Over each step the curves' tail is replaced by the quintic that matches it and two derivatives at
both ends. The tail is monotone, so whatever a step passes over shows in the quintic's leading
coefficient, which sets the length of the step. The polylines are read knot by knot.

Key: u is x on the upper side and -x on the lower, so the tail always falls as u grows. `tail`,
`rate` and `curvature` are the curves' tail and its two derivatives in u.
"""

import math

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.distributions._base._tails import Bounds
from ogive.distributions._batch import Shape, joint_shape
from ogive.distributions._kernels._polyline import flat, merge_lines, rows_of
from ogive.distributions._kernels._terms import (
    FAMILY,
    LOC,
    LOGNORMAL,
    SCALE,
    WEIGHT,
    Term,
    curve_table,
)
from ogive.distributions._mixtures._roots import expand, student_peaks

_TOLERANCE = 2e-8
_NEGLIGIBLE = 1e-12
_MOST_STEPS = 20_000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2


def marched_crps(terms: list[Term], shape: Shape, y: Floats, bounds: Bounds | None) -> Floats:
    """The CRPS integral between `bounds`, to about 1e-7. NaN where the march did not end."""
    table = curve_table(terms, shape)
    arrays = (y, *(bounds or (np.array(-np.inf), np.array(np.inf))))
    full = joint_shape(shape, *(array.shape for array in arrays))
    places = (flat(array, full) for array in arrays)
    lines = merge_lines(terms, shape)
    return _crps(table, student_peaks(table), *lines, rows_of(shape, full), *places).reshape(full)


@kernel
def _crps(
    table: Floats,
    peaks: Floats,
    knots: Floats,
    mass: Floats,
    rows: Indices,
    y: Floats,
    low: Floats,
    high: Floats,
) -> Floats:
    result, count = np.zeros(len(y)), knots.shape[1]
    places, tails = np.empty(count), np.empty(count)
    for at in range(len(y)):
        row = rows[at]
        below, _, signed, _, _, _ = expand(table, peaks, row, y[at])
        passed = np.searchsorted(knots[row], y[at])
        # The heavier side goes first, since its total sets the tolerance of the other.
        side = 1.0 if below + signed + (mass[row, passed - 1] if passed else 0.0) < 0.5 else -1.0
        for sign in side, -side:
            for k in range(count):
                j = k if sign > 0 else count - 1 - k
                places[k] = sign * knots[row, j]
                tails[k] = mass[row, count - 1] - mass[row, j] if sign > 0 else mass[row, j]
            span = sign * y[at], high[at] if sign > 0 else -low[at]
            result[at] = _march(table, peaks, row, sign, places, tails, span, result[at])
    return result


@inline
def _read(
    table: Floats, peaks: Floats, row: int, sign: float, u: float
) -> tuple[float, float, float]:
    below, above, signed, slope, curvature, _ = expand(table, peaks, row, sign * u)
    return (above - signed if sign > 0 else below + signed), -slope, -sign * curvature


@kernel
def _march(
    table: Floats,
    peaks: Floats,
    row: int,
    sign: float,
    places: Floats,
    tails: Floats,
    span: tuple[float, float],
    total: float,
) -> float:
    """`total` plus the integral of the squared tail over `span`."""
    (u, end), count = span, len(places)
    step, origin, farthest = np.inf, u, places[count - 1] if count else -np.inf
    for k in range(table.shape[2]):
        if table[row, WEIGHT, k] > 0.0:
            scale = table[row, SCALE, k]
            median = table[row, LOC, k] + (scale if table[row, FAMILY, k] == LOGNORMAL else 0.0)
            step, farthest = min(step, 0.2 * scale), max(farthest, sign * median + scale)
            origin = min(origin, sign * median - scale)
    step = farthest - u if math.isinf(step) else step
    after = int(np.searchsorted(places, u, side="right"))
    tail, rate, curvature = _read(table, peaks, row, sign, u)
    for _ in range(_MOST_STEPS):
        if u >= end or (u >= farthest and tail * tail * (u - origin) <= _NEGLIGIBLE * total):
            return total
        stop = min(u + step, end)
        step = stop - u
        if not 0.0 < step < 1e150:
            break
        new_tail, new_rate, new_curvature = _read(table, peaks, row, sign, stop)
        fall, c1, d1 = new_tail - tail, step * rate, step * new_rate
        c2, d2 = 0.5 * step * (step * curvature), 0.5 * step * (step * new_curvature)
        c4 = -15 * fall + 8 * c1 + 7 * d1 + 3 * c2 - 2 * d2
        c5 = 6 * fall - 3 * (c1 + d1) - c2 + d2
        height = tail + (tails[max(after - 1, 0)] if count else 0.0)
        # The leading coefficient can vanish by chance, so the next, about the middle, counts too.
        misfit = abs(c5) + 0.03 * abs(c4 + 2.5 * c5)
        error = misfit / 6 * (height + misfit) * step
        allowed = _TOLERANCE * (total + step * max(new_tail, 0.25 * height) ** 2)
        if error <= allowed:
            c3 = 10 * fall - 6 * c1 - 4 * d1 - 3 * c2 + d2
            left = u
            while left < stop:
                right, base, steep = stop, tail, 0.0
                if after < count:
                    right, base = min(places[after], stop), tail + tails[after]
                    if after:
                        width = places[after] - places[after - 1]
                        steep = (tails[after] - tails[after - 1]) / width
                        base += steep * (left - places[after])
                for node in range(len(_NODES)):
                    along = (right - left) * _NODES[node]
                    t = (left - u + along) / step
                    value = (
                        base + steep * along + t * (c1 + t * (c2 + t * (c3 + t * (c4 + t * c5))))
                    )
                    total += (right - left) * _WEIGHTS[node] * value * value
                left = right
                while after < count and places[after] <= left:
                    after += 1
            u, tail, rate, curvature = stop, new_tail, new_rate, new_curvature
        step *= min(max(0.85 * (allowed / error) ** (1 / 6), 0.2), 2.0) if error else 2.0
    return np.nan
