"""The exact CDFs and areas of polylines and of counts, by a walk along each row's axis."""

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats
from ogive.distributions import Distribution, NegativeBinomial, Poisson, cell_cost, compact, frozen

_NEGLIGIBLE, _LEAST_LOG = 1e-19, -650.0
# A step takes about this share of the time of the family's own formulas at one knot.
_STEP_COST = 1 / 300
_MOST_POINTS, _COLUMNS_IN_CACHE = 200, 256


def read(batch: Distribution, knots: Floats) -> Floats | None:
    """The levels and the areas, (2, n, knots, d), or None if the batch is not one to walk."""
    if isinstance(batch, Poisson | NegativeBinomial):
        return _read_counts(batch, knots)
    if cell_cost(batch)[1] > _MOST_POINTS or (outline := batch.polyline()) is None:
        return None
    values = np.zeros((2, *knots.shape, batch.shape[1]))
    x, p = (frozen(compact(each, 1)) for each in outline)
    _walk_polylines(x, p, frozen(knots), values)
    return values


def _read_counts(batch: Poisson | NegativeBinomial, knots: Floats) -> Floats | None:
    """Panjer's recursion: the mass at k is that at k - 1 times `ratio + lead / k`."""
    mean = batch.rate
    if isinstance(batch, Poisson):
        ratio, lead, log_zero = np.zeros(batch.shape), mean, -mean
    else:
        ratio = mean / (mean + batch.size)
        lead, log_zero = (batch.size - 1) * ratio, -batch.size * np.log1p(mean / batch.size)
    lengths = np.minimum(knots[:, -1], mean.max(axis=1) + 40 / (1 - ratio.max(axis=1) + 1e-16))
    if log_zero.min() < _LEAST_LOG or lengths.mean() * _STEP_COST > knots.shape[1]:
        return None
    values = np.empty((2, *knots.shape, batch.shape[1]))
    _walk_counts(frozen(ratio), frozen(lead), np.exp(log_zero), frozen(knots), values)
    return values


@inline
def _step(mass: float, level: float, area: float, factor: float) -> tuple[float, float, float]:
    return mass * factor, level + mass * factor, area + level


@kernel
def _walk_counts(ratio: Floats, lead: Floats, zero: Floats, knots: Floats, values: Floats) -> None:
    """Four steps at a time where they fit, which spares most of the loads and stores."""
    state = np.empty((3, _COLUMNS_IN_CACHE))
    mass, level, area = state[0], state[1], state[2]
    for row in range(len(knots)):
        for left in range(0, zero.shape[1], _COLUMNS_IN_CACHE):
            right = left + _COLUMNS_IN_CACHE
            ratios, leads, zeros = (
                ratio[row, left:right],
                lead[row, left:right],
                zero[row, left:right],
            )
            count, alive = 0.0, 1
            for i in range(len(zeros)):
                mass[i], level[i], area[i] = zeros[i], zeros[i], 0.0
            for k in range(knots.shape[1]):
                at = knots[row, k]
                while alive and count + 4 <= at:
                    a, b, c, d = 1 / (count + 1), 1 / (count + 2), 1 / (count + 3), 1 / (count + 4)
                    count, alive = count + 4, 0
                    for i in range(len(zeros)):
                        now = _step(mass[i], level[i], area[i], ratios[i] + leads[i] * a)
                        now = _step(*now, ratios[i] + leads[i] * b)
                        now = _step(*now, ratios[i] + leads[i] * c)
                        last, level[i], area[i] = _step(*now, ratios[i] + leads[i] * d)
                        counts = last > _NEGLIGIBLE * now[1]
                        mass[i] = last if counts else 0.0
                        alive += counts
                while alive and count + 1 <= at:
                    count += 1
                    a = 1 / count
                    for i in range(len(zeros)):
                        factor = ratios[i] + leads[i] * a
                        mass[i], level[i], area[i] = _step(mass[i], level[i], area[i], factor)
                levels, areas = values[0, row, k, left:right], values[1, row, k, left:right]
                for i in range(len(zeros)):
                    height = level[i] if at >= 0 else 0.0
                    levels[i], areas[i] = height, area[i] + height * (at - count)


@kernel
def _walk_polylines(x: Floats, p: Floats, knots: Floats, values: Floats) -> None:
    """Each segment adds its share to every knot: more work than a search, but it vectorises."""
    count, width = x.shape[2], values.shape[3]
    points, own = np.empty((2, count, _COLUMNS_IN_CACHE)), np.empty((3, _COLUMNS_IN_CACHE))
    halves, rates, rises = own[0], own[1], own[2]
    for row in range(len(knots)):
        for left in range(0, width, _COLUMNS_IN_CACHE):
            size = min(_COLUMNS_IN_CACHE, width - left)
            _transpose(x[row % len(x)], left, size, points[0])
            _transpose(p[row % len(p)], left, size, points[1])
            for j in range(count - 1):
                starts, ends = points[0, j], points[0, j + 1]
                for i in range(size):
                    halves[i] = 0.5 * (ends[i] - starts[i])
                    rates[i] = 1.0 / max(ends[i] - starts[i], 1e-300)
                for i in range(size):
                    rises[i] = points[1, j + 1, i] - points[1, j, i]
                for k in range(knots.shape[1]):
                    at = knots[row, k]
                    levels, areas = values[0, row, k, left:], values[1, row, k, left:]
                    for i in range(size):
                        past = at - ends[i]
                        short = max(min(past * rates[i], 0.0), -1.0)
                        gained = rises[i] * (1.0 + short)
                        levels[i] += gained
                        areas[i] += gained * (past + halves[i] * (1.0 - short))


@inline
def _transpose(table: Floats, left: int, size: int, into: Floats) -> None:
    """Copy `size` rows from `left` on as columns. A table of one row stands for them all."""
    for j in range(table.shape[1]):
        out = into[j]
        if len(table) == 1:
            for i in range(size):
                out[i] = table[0, j]
        else:
            for i in range(size):
                out[i] = table[np.uint64(left + i), j]
