"""Quantiles of a weighted sum of smooth CDFs and polylines, by a compiled root-finder.

The polylines are merged into one, which is exact and cheap to read. The curves are expensive, so
they are replaced by their Taylor expansion about the last point tried, and that model is solved
for the next. The expansion carries over from one level to the next, so a quantile costs about
two evaluations. Bisection steps in whenever the model stops making progress.

Key: `gap` is F(x) - level, `slope` and `curvature` are the curves' first two derivatives, and
`reach` is the distance over which their expansion can be trusted.
"""

import math

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.distributions._base._tails import ROUNDING
from ogive.distributions._batch import Shape, joint_shape
from ogive.distributions._kernels._compiled import student_peak, student_tail
from ogive.distributions._kernels._polyline import flat, merge_lines, rows_of
from ogive.distributions._kernels._terms import (
    FAMILY,
    FORM,
    LAPLACE,
    LOC,
    LOGISTIC,
    LOGNORMAL,
    SCALE,
    STUDENT,
    WEIGHT,
    Term,
    curve_table,
)

# A Halley step of this share of the reach leaves an error of about its cube.
_LAST_STEP = 4e-4
_MOST_STEPS = 10_000
_PEAK = 1 / math.sqrt(2 * math.pi)


def solve_terms(terms: list[Term], shape: Shape, level: Floats, upper: bool) -> Floats:
    """The quantiles, at levels strictly between 0 and 1, of a batch of `shape` with these terms."""
    table = curve_table(terms, shape)
    peaks = student_peaks(table)
    full = joint_shape(shape, level.shape)
    rows, levels = rows_of(shape, full), flat(level, full)
    falls = (rows[1:] < rows[:-1]) | (rows[1:] == rows[:-1]) & (levels[1:] < levels[:-1])
    order = np.lexsort((levels, rows)) if np.count_nonzero(falls) else np.arange(len(rows))
    roots = _solve(table, peaks, *merge_lines(terms, shape), rows, levels, order, upper)
    if np.count_nonzero(np.isnan(roots)):
        raise FloatingPointError("A quantile of the mixture did not converge.")
    return roots.reshape(full)


def student_peaks(table: Floats) -> Floats:
    """For each of a `curve_table`'s curves that is Student's, its standard density at 0."""
    peaks = np.zeros(table.shape[::2])
    if np.count_nonzero(student := table[:, FAMILY] == STUDENT):
        df, inverse = np.unique(table[:, FORM][student], return_inverse=True)
        peaks[student] = student_peak(df)[inverse]
    return peaks


@kernel
def expand(
    table: Floats, peaks: Floats, row: int, x: float
) -> tuple[float, float, float, float, float, float]:
    """The curves at x: the weight centred below and above it, their signed tails, and more.

    Whole weights and tails are summed apart, so that no tail is lost next to a weight.
    """
    below = above = tails = slope = curvature = 0.0
    reach = np.inf
    for k in range(table.shape[2]):
        weight, family, scale = table[row, WEIGHT, k], table[row, FAMILY, k], table[row, SCALE, k]
        if weight == 0.0:
            continue
        offset = x - table[row, LOC, k]
        z = offset / scale
        if family == LOGISTIC:
            odds = math.exp(-abs(z))
            tail = odds / (1 + odds)
            density, rate = tail * (1 - tail), math.copysign(1 - 2 * tail, z)
            trust = max(1.0, abs(z) - 750)
        elif family == LAPLACE:
            tail = density = 0.5 * math.exp(-abs(z))
            rate, trust = math.copysign(1.0, z), max(min(max(abs(z), 0.01), 1.0), abs(z) - 750)
        elif family == STUDENT:
            df = table[row, FORM, k]
            tail, density = student_tail(z, df, peaks[row, k])
            rate = (df + 1) / (df / z + z)
            trust = 1 / (abs(rate) + 1 / (min(1.0, math.sqrt(df)) + abs(z) / math.sqrt(df + 1)))
        elif family == LOGNORMAL and offset <= 0.0:
            above += weight
            reach = min(reach, -offset)
            continue
        else:
            tilt = 0.0
            if family == LOGNORMAL:
                tilt = table[row, FORM, k]
                z, scale = math.log(z) / tilt, offset * tilt
            tail, density, rate = 0.0, 0.0, 0.0
            trust = 1 / (1 + min(abs(z), 39.0) + 2 * tilt)
            if abs(z) < 39:
                tail = 0.5 * math.erfc(abs(z) * math.sqrt(0.5))
                density, rate = _PEAK * math.exp(-0.5 * z * z), z + tilt
            elif family != LOGNORMAL:
                trust += abs(z) - 39
        if z > 0.0:
            below, tails = below + weight, tails - weight * tail
        else:
            above, tails = above + weight, tails + weight * tail
        density *= weight / scale
        slope, curvature = slope + density, curvature - density * rate / scale
        reach = min(reach, trust * scale)
    if not math.isfinite(curvature):
        curvature, reach = 0.0, 1e-3 * reach
    return below, above, tails, slope, curvature, reach


@inline
def _rise(step: float, slope: float, curvature: float) -> float:
    """The curves' expansion, held to be increasing."""
    return step * min(max(slope + 0.5 * curvature * step, 0.5 * slope), 2 * slope)


@inline
def _halley(gap: float, slope: float, curvature: float) -> float:
    if gap == 0.0:
        return 0.0
    step = -gap / slope
    return (
        step / min(max(1 + 0.5 * step * (curvature / slope), 0.5), 2.0)
        if abs(step) < 1e300
        else step
    )


@kernel
def _solve(
    table: Floats,
    peaks: Floats,
    knots: Floats,
    mass: Floats,
    rows: Indices,
    levels: Floats,
    order: Indices,
    upper: bool,
) -> Floats:
    roots, count = np.empty(len(rows)), knots.shape[1]
    for at in range(len(rows)):
        roots[at] = np.nan
    row, after = -1, 0
    x = spread = below = above = tails = slope = curvature = reach = 0.0
    for at in order:
        if rows[at] != row or not math.isfinite(x):
            row, after, x, spread, heaviest = rows[at], 0, 0.0, 1.0, 0.0
            for k in range(table.shape[2]):
                if table[row, WEIGHT, k] > heaviest:
                    heaviest, spread = table[row, WEIGHT, k], table[row, SCALE, k]
                    x = table[row, LOC, k] + (spread if table[row, FAMILY, k] == LOGNORMAL else 0.0)
            below, above, tails, slope, curvature, reach = expand(table, peaks, row, x)
        level = levels[at]
        from_top = (level > 0.5) != upper
        target = 1 - level if level > 0.5 else level
        top = mass[row, count - 1] if count and from_top else 0.0
        slack = ROUNDING * level
        low, high, stride = -np.inf, np.inf, spread
        for attempt in range(_MOST_STEPS):
            gap = ((target - above) if from_top else (below - target)) + tails
            # Find the first knot at which the model reaches the level.
            while after and (
                gap
                + (mass[row, after - 1] - top)
                + _rise(knots[row, after - 1] - x, slope, curvature)
                >= -slack
            ):
                after -= 1
            while after < count and (
                gap + (mass[row, after] - top) + _rise(knots[row, after] - x, slope, curvature)
                < -slack
            ):
                after += 1
            left = knots[row, after - 1] if after else -np.inf
            right = knots[row, after] if after < count else np.inf
            new = right
            if left < right:
                steep = 0.0
                if after:
                    gap += mass[row, after - 1] - top
                    if after < count:
                        steep = (mass[row, after] - mass[row, after - 1]) / (right - left)
                        gap += steep * (x - left)
                else:
                    gap -= top
                if gap == 0.0 and slope + steep == 0.0 and x > left:
                    gap = 1.0  # on a flat stretch, make for its left end
                new = min(max(x + _halley(gap, slope + steep, curvature), left), right)
            step = abs(new - x)
            if step <= _LAST_STEP * reach and math.isfinite(new):
                # Too close to a knot to tell which side the root is on: evaluate there.
                nearest = left if new - left < right - new else right
                if abs(new - nearest) >= 1e-3 * step or not low < nearest < high:
                    roots[at] = new
                    break
                new = nearest
            low, high = (x, high) if new > x else (low, x)
            slow = attempt > 6 and attempt % 2 == 1
            if math.isinf(high - low):
                if slow or not abs(new - x) <= 4 * stride:
                    stride = max(4 * stride, 1e-15 * abs(x))
                    new = x + math.copysign(stride, new - x)
                if math.isinf(new):
                    roots[at] = x = new
                    break
            elif slow or not low < new < high:
                new = 0.5 * low + 0.5 * high
                if not low < new < high:
                    roots[at] = high
                    break
            x = new
            below, above, tails, slope, curvature, reach = expand(table, peaks, row, x)
    return roots
