"""Lower bounds on the Gram matrix times a mixture's weights, at one table look-up an entry.

For a normal X and the mixture M, E|X - M| is convex in X's location and scale together, so linear
interpolation in a table never falls below it. Past the table's edges it grows no faster than the
location, or than E|Z| times the scale. A bound can be loose, but never wrong.
"""

from collections.abc import Iterator

import numpy as np

from ogive._jit import kernel
from ogive._threads import map_threads
from ogive._typing import Floats, Indices
from ogive.cdf._integrals._normals import mean_distance, parameters
from ogive.cdf._sums._components import Tile
from ogive.cdf._sums._lazy import LazyStatistics
from ogive.distributions import frozen

_LOCATIONS, _SCALES = 64, 10
_MEAN_SIZE = np.sqrt(2 / np.pi)


def product_bounds(statistics: LazyStatistics, weights: Floats) -> Floats:
    """At most `statistics.products(weights)`, for weights on the simplex.

    The components are normal and the measure is flat. Cutting the axis short only brings
    two distributions closer, so the table holds for any support.
    """
    measure = statistics.measure
    assert measure.flat_density is not None
    support, outcomes = np.flatnonzero(weights), statistics.outcomes
    grid = _scale_grid(parameters(statistics.components.sample)[1])

    def with_tables() -> Iterator[tuple[Tile, Floats, Floats]]:
        rows = None
        for tile in statistics.components.tiles(support):
            if tile.rows != rows and tile.partners is not None:
                rows = tile.rows
                tables, axes = _tabulate(*parameters(tile.partners), weights[support], grid)
            yield tile, tables, axes

    def sums(task: tuple[Tile, Floats, Floats]) -> tuple[slice, Floats]:
        tile, tables, axes = task
        rows = outcomes[tile.rows]
        total = np.zeros((outcomes.n_groups, tile.batch.shape[1]))
        weighting = frozen(rows.weight), frozen(rows.group)
        _add_bounds(*parameters(tile.batch), tables, axes, grid, *weighting, total)
        return tile.columns, total

    to_outcome = statistics.singles[1] + statistics.singles[2]
    bounds = to_outcome + (to_outcome[:, support] @ weights[support])[:, None]
    for columns, to_mixture in map_threads(sums, with_tables(), statistics.n_jobs):
        bounds[:, columns] -= measure.flat_density * to_mixture
    return bounds / 2


def _scale_grid(scales: Floats) -> Floats:
    """Rising scales, close together where the components' are."""
    grid = np.unique(np.quantile(scales, np.linspace(0, 1, _SCALES)))
    return grid if grid.size > 1 else np.array([grid[0], 2 * grid[0] or 1.0])


@kernel
def _tabulate(loc: Floats, scale: Floats, weights: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """Each row's table, by scale and then location, and its first location and step."""
    tables, axes = np.zeros((len(loc), len(grid) * _LOCATIONS)), np.empty((len(loc), 2))
    for row in range(len(loc)):
        scales, low, high = scale[row % len(scale)], np.inf, -np.inf
        for k in range(len(weights)):
            reach = 2.0 * (scales[k] + grid[len(grid) // 2])
            low, high = min(low, loc[row, k] - reach), max(high, loc[row, k] + reach)
        step = (high - low) / (_LOCATIONS - 1) if high > low else 1.0
        axes[row, 0], axes[row, 1] = low, step
        for level in range(len(grid)):
            out = tables[row, level * _LOCATIONS : (level + 1) * _LOCATIONS]
            for k in range(len(weights)):
                joint = np.sqrt(scales[k] ** 2 + grid[level] ** 2)
                first, inverse, w = low - loc[row, k], 1.0 / joint, weights[k]
                for place in range(len(out)):
                    out[place] += w * mean_distance(first + step * place, joint, inverse)
    return tables, axes


@kernel
def _add_bounds(
    loc: Floats,
    scale: Floats,
    tables: Floats,
    axes: Floats,
    grid: Floats,
    weight: Floats,
    group: Indices,
    sums: Floats,
) -> None:
    width, one, stride = loc.shape[1], np.uint32(1), np.uint32(_LOCATIONS)
    starts, ups, beyond = np.empty(width, np.uint32), np.empty(width), np.empty(width)
    for row in range(len(loc)):
        if row < len(scale):
            for i in range(width):
                size, level = scale[row, i], 0
                for inner in range(1, len(grid) - 1):
                    level += size > grid[inner]
                starts[i] = level * _LOCATIONS
                up = (size - grid[level]) / (grid[level + 1] - grid[level])
                ups[i] = min(max(up, 0.0), 1.0)
                beyond[i] = _MEAN_SIZE * max(size - grid[-1], 0.0)
        table, locs, out, w = tables[row], loc[row], sums[group[row]], weight[row]
        low, step = axes[row, 0], axes[row, 1]
        inverse = 1.0 / step
        for i in range(width):
            place = (locs[i] - low) * inverse
            inside = min(max(place, 0.0), _LOCATIONS - 1.000001)
            cell = np.uint32(inside)
            along, at = inside - cell, starts[i] + cell
            lower = table[at] + along * (table[at + one] - table[at])
            upper = table[at + stride] + along * (table[at + stride + one] - table[at + stride])
            value = lower + ups[i] * (upper - lower) + beyond[i] + step * abs(place - inside)
            out[i] += w * value
