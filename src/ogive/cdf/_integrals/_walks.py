"""The exact CDFs and areas of polylines and of counts, by a walk along each row's axis."""

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats
from ogive.distributions import Distribution, NegativeBinomial, Poisson, cell_cost, compact, frozen

_NEGLIGIBLE, _LEAST_LOG = 1e-19, -650.0
# A step takes about this share of the time of the family's own formulas at one knot.
_STEP_COST = 1 / 300
_MOST_POINTS = 200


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


@kernel
def _walk_counts(ratio: Floats, lead: Floats, zero: Floats, knots: Floats, values: Floats) -> None:
    width = zero.shape[1]
    mass, level, area = np.empty(width), np.empty(width), np.empty(width)
    for row in range(len(knots)):
        ratios, leads, count, alive = ratio[row], lead[row], 0.0, width
        for i in range(width):
            mass[i], level[i], area[i] = zero[row, i], zero[row, i], 0.0
        for k in range(knots.shape[1]):
            at, levels, areas = knots[row, k], values[0, row, k], values[1, row, k]
            while alive and count + 1 <= at:
                count, alive = count + 1, 0
                inverse = 1 / count
                for i in range(width):
                    new = mass[i] * (ratios[i] + leads[i] * inverse)
                    counts = new > _NEGLIGIBLE * level[i]
                    area[i] += level[i]
                    level[i] += new
                    mass[i] = new if counts else 0.0
                    alive += counts
            for i in range(width):
                levels[i] = level[i] if at >= 0 else 0.0
                areas[i] = area[i] + levels[i] * (at - count)


@kernel
def _walk_polylines(x: Floats, p: Floats, knots: Floats, values: Floats) -> None:
    """Each segment adds its share to every knot: more work than a search, but it vectorises."""
    width = values.shape[3]
    starts, spans, rates, rises = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    for row in range(len(knots)):
        xs, ps = x[row % len(x)], p[row % len(p)]
        for j in range(x.shape[2] - 1):
            for i in range(width):
                own_x, own_p = min(i, len(xs) - 1), min(i, len(ps) - 1)
                starts[i], spans[i] = xs[own_x, j], xs[own_x, j + 1] - xs[own_x, j]
                rises[i] = ps[own_p, j + 1] - ps[own_p, j]
            for i in range(width):
                rates[i] = 1.0 / max(spans[i], 1e-300)
            for k in range(knots.shape[1]):
                at, levels, areas = knots[row, k], values[0, row, k], values[1, row, k]
                for i in range(width):
                    gap = at - starts[i]
                    part = 1.0 if gap >= spans[i] else (gap * rates[i] if gap > 0 else 0.0)
                    levels[i] += rises[i] * part
                    areas[i] += rises[i] * part * (gap - 0.5 * part * spans[i])
