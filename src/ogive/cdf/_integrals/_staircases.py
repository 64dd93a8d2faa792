"""A standard form's CDF and the area under it, from one look-up, with a known error.

The form is replaced by a staircase whose area is exact at each step's edges. If there are many
shapes, each is a blend of the staircases of two tabulated ones.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.cdf._integrals._octaves import cell_of, edges, place_of, value_at, way_through
from ogive.distributions import Distribution, Form, Standardised, expected_excess, frozen, spread

_BITS, _OCTAVES, _SHAPE_BITS = 6, 31, 4
_EDGES = edges(_BITS, _OCTAVES)
_LINES = _EDGES.size
_MOST_OWN_SHAPES, _MOST_BLENDS, _MOST_BEND = 16, 32, 2e-4
# A blend's error is measured halfway between two shapes, where it is all but at its largest.
_BLEND_MARGIN = 1.5
_MOST_LEFT_BEYOND = 1e-9
# Lines are stored, and blended, in single precision.
_ROUNDING = 4e-7
_COLUMNS_IN_CACHE = 512


def read(standard: Standardised, width: int, knots: Floats) -> tuple[Floats, Floats, Floats]:
    """The levels and the areas at each row's knots, and a bound on the error of the areas."""
    values, errors = np.empty((2, *knots.shape, width)), np.empty((len(knots), width))
    arguments: list[Any] = [*_prepared(standard, width), frozen(knots), values, errors]
    _fill_values(*arguments)
    return values[0], values[1], errors


def sums(standard: Standardised, width: int, by_row: list[Any], n_groups: int) -> Floats:
    """Each group's total of a `Functional` and of its bound. `by_row` adds weights and groups."""
    totals = np.zeros((2, n_groups, width))
    arguments: list[Any] = [*_prepared(standard, width), *map(frozen, by_row), totals]
    _add_sums(*arguments)
    return totals


def simpson(dist: Distribution, knots: Floats, levels: Floats, axis: int) -> Floats:
    """The area under the CDF from each knot to the next."""
    widths, inner = np.diff(knots, axis=axis), np.delete(levels, -1, axis)
    middles = dist.cdf(np.delete(knots, -1, axis) + widths / 2)
    return widths * (inner + (4 * (middles - inner) + np.diff(levels, axis=axis)) / 6)


class _Staircase(NamedTuple):
    """`lines` (cells, 2) hold the intercept and slope on each cell of the area less max(z, 0).

    A line is two floats in one word, so that one load fetches it. `errors` are the largest in an
    area and in a level.
    """

    lines: Indices
    errors: Floats

    @property
    def at_edges(self) -> Floats:
        """The areas and the levels: (2, cells)."""
        intercepts, slopes = self.lines.view(np.float32).reshape(-1, 2).T
        return np.stack([intercepts + slopes * _EDGES.ravel(), slopes])


@lru_cache(maxsize=1024)
def _staircase(form: Form, shape: float) -> _Staircase:
    dist, limits = form(shape), np.array([1.0, 0.0])
    # Whole octaves beyond the tails need no work.
    octaves = _EDGES[:: 1 << _BITS]
    left = np.maximum(dist.sf(octaves[:, 0]), dist.cdf(octaves[:, 1]))
    used = _EDGES[: ((np.count_nonzero(left > 1e-20) or 1) << _BITS) + 1]
    levels, widths = dist.cdf(used), np.diff(used, axis=0)
    # The CDF's area less that of a step at 0, which keeps its digits in the tails.
    beyond = np.stack([expected_excess(dist, used[:, side], not side) for side in (0, 1)], axis=1)
    if np.isfinite(beyond).all():
        steps = np.diff(beyond, axis=0)
    else:
        steps = simpson(dist, used, levels, axis=0) - limits * widths
    tails, areas = np.zeros((2, *_EDGES.shape))
    tails[: len(steps)], areas[1 : len(used)] = steps / widths, steps
    lines = np.stack([areas.cumsum(axis=0) - tails * _EDGES, tails], axis=-1)
    rises = np.abs(np.diff(levels, axis=0))
    errors = np.array([np.abs(rises * widths).max() / 4, rises.max()])
    errors += _ROUNDING * np.array([np.abs(lines[..., 0]).max(), 1.0])
    return _Staircase(
        lines.astype(np.float32).view(np.int64).ravel(),
        errors if left[-1] < _MOST_LEFT_BEYOND else errors + np.inf,
    )


def _bend(form: Form, shapes: Floats) -> Floats:
    """How far the middle one of three shapes is from a blend of the others: in area, and level."""
    low, middle, high = (_staircase(form, shape) for shape in shapes.tolist())
    areas, levels = middle.at_edges - (low.at_edges + high.at_edges) / 2
    return _BLEND_MARGIN * np.array([np.ptp(areas) / 2, np.abs(levels).max()])


@lru_cache(maxsize=512)
def _blends(form: Form, place: int) -> tuple[list[float], Floats]:
    """Evenly spaced shapes from this place to the next, and the errors of any blend of neighbours.

    They are closer where the form changes quickly, as a heavy tail does.
    """
    shapes = value_at(place + np.array([0, 0.5, 1]), _SHAPE_BITS)
    bends = [_bend(form, shapes)]
    if bends[0][0] > _MOST_BEND and np.isfinite(_staircase(form, shapes[1]).errors[0]):
        count = int(min(np.ceil(np.sqrt(bends[0][0] / _MOST_BEND)), _MOST_BLENDS))
        shapes = np.linspace(shapes[0], shapes[2], 2 * count + 1)
        bends = [_bend(form, shapes[2 * k : 2 * k + 3]) for k in range(count)]
    kept = shapes[::2].tolist()
    return kept, np.max([_staircase(form, k).errors for k in kept], axis=0) + np.max(bends, axis=0)


@lru_cache(maxsize=4)
def _stacked(form: Form, shapes: tuple[float, ...]) -> Indices:
    return frozen(np.concatenate([_staircase(form, shape).lines for shape in shapes]))


def _prepared(standard: Standardised, width: int) -> tuple[Any, ...]:
    """What the kernels take.

    For each place of a shape, from the `first`, `grid` holds its first staircase, its number of
    blends and its two errors.
    """
    form, shape = standard.form, standard.shape
    shapes = np.unique(shape[0]).tolist()
    if is_blended := len(shape) > 1 or len(shapes) > _MOST_OWN_SHAPES:
        places, shapes = place_of(shape, _SHAPE_BITS), []
        first = int(places.min())
        uses = np.bincount(places.ravel() - first)
        grid = np.zeros((4, uses.size))
        for k in np.flatnonzero(uses).tolist():
            own, errors = _blends(form, first + k)
            shapes += own[1:] if shapes[-1:] == own[:1] else own
            grid[:, k] = len(shapes) - len(own), len(own) - 1, *errors
    else:  # each has a staircase of its own, and a stand-in that points to it
        first = int(place_of(np.ones(()), _SHAPE_BITS))
        shape = value_at(first + np.searchsorted(shapes, shape), _SHAPE_BITS)
        grid = np.column_stack([[k, 0, *_staircase(form, a).errors] for k, a in enumerate(shapes)])
    arrays = standard.loc, standard.scale, shape
    placing = (frozen(spread(array, (len(array), width))) for array in arrays)
    return _stacked(form, tuple(shapes)), is_blended, first, grid, *placing


@inline
def _place(first: int, grid: Floats, shapes: Floats, starts: Indices, own: Floats) -> None:
    """Each component's staircase; and in `own`, its share of the next one and its two errors."""
    for i in range(len(shapes)):
        place = np.uint64((np.float64(shapes[i]).view(np.int64) >> (52 - _SHAPE_BITS)) - first)
        along = grid[1, place] * way_through(shapes[i], _SHAPE_BITS)
        step = min(np.floor(along), max(grid[1, place] - 1, 0.0))
        starts[i], own[0, i] = np.int64(grid[0, place] + step) * _LINES, along - step
        own[1, i], own[2, i] = grid[2, place], grid[3, place]


@inline
def _halves(line: int) -> tuple[np.float32, np.float32]:
    return np.int32(line).view(np.float32), np.int32(line >> 32).view(np.float32)


@inline
def _fetch(
    lines: Indices,
    is_blended: bool,
    at: float,
    locs: Floats,
    rates: Floats,
    starts: Indices,
    shares: Floats,
    found: Indices,
    following: Indices,
) -> None:
    """Each component's line at one knot. Only the loops that gather are not vectorised."""
    for i in range(len(locs)):
        found[i] = starts[i] + cell_of((at - locs[i]) * rates[i], _BITS, _OCTAVES)
    if not is_blended:
        for i in range(len(locs)):
            found[i] = lines[np.uint64(found[i])]
        return
    for i in range(len(locs)):
        found[i], following[i] = lines[np.uint64(found[i])], lines[np.uint64(found[i] + _LINES)]
    for i in range(len(locs)):
        low, high, share = _halves(found[i]), _halves(following[i]), np.float32(shares[i])
        intercept = np.float32(low[0] + share * (high[0] - low[0])).view(np.uint32)
        slope = np.float32(low[1] + share * (high[1] - low[1])).view(np.uint32)
        found[i] = np.int64(intercept) | (np.int64(slope) << 32)


@inline
def _level_and_area(line: int, gap: float, scale: float) -> tuple[float, float]:
    intercept, slope = _halves(line)
    level = np.float64(slope) if gap < 0 else 1.0 + np.float64(slope)
    return level, np.float64(intercept) * scale + level * gap


@kernel
def _fill_values(
    lines: Indices,
    is_blended: bool,
    first: int,
    grid: Floats,
    loc: Floats,
    scale: Floats,
    shape: Floats,
    knots: Floats,
    values: Floats,
    errors: Floats,
) -> None:
    width = loc.shape[1]
    whole, own = np.empty((3, width), np.int64), np.empty((4, width))
    starts, found, following, shares, rates = whole[0], whole[1], whole[2], own[0], own[3]
    for row in range(len(knots)):
        locs, scales = loc[row % len(loc)], scale[row % len(scale)]
        if row < len(shape):
            _place(first, grid, shape[row], starts, own)
        for i in range(width):
            rates[i], errors[row, i] = 1.0 / max(scales[i], 1e-300), own[1, i] * scales[i]
        for k in range(knots.shape[1]):
            at, levels, areas = knots[row, k], values[0, row, k], values[1, row, k]
            _fetch(lines, is_blended, at, locs, rates, starts, shares, found, following)
            for i in range(width):
                levels[i], areas[i] = _level_and_area(found[i], at - locs[i], scales[i])


@kernel
def _add_sums(
    lines: Indices,
    is_blended: bool,
    first: int,
    grid: Floats,
    loc: Floats,
    scale: Floats,
    shape: Floats,
    knots: Floats,
    terms: Floats,
    gains: Floats,
    weight: Floats,
    group: Indices,
    sums: Floats,
) -> None:
    whole, own = np.empty((3, _COLUMNS_IN_CACHE), np.int64), np.empty((4, _COLUMNS_IN_CACHE))
    starts, found, following = whole[0], whole[1], whole[2]
    shares, in_areas, in_levels, rates = own[0], own[1], own[2], own[3]
    for left in range(0, loc.shape[1], _COLUMNS_IN_CACHE):
        right = left + _COLUMNS_IN_CACHE
        for row in range(len(knots)):
            locs, scales = loc[row % len(loc), left:right], scale[row % len(scale), left:right]
            if row < len(shape):
                _place(first, grid, shape[row, left:right], starts, own)
            if row < len(scale):
                for i in range(len(locs)):
                    rates[i] = 1.0 / max(scales[i], 1e-300)
            w = weight[row]
            if w == 0:
                continue
            total, bound = sums[0, group[row], left:right], sums[1, group[row], left:right]
            by_area, by_level = w * gains[0, row], w * gains[1, row]
            for i in range(len(locs)):
                bound[i] += min(by_area * in_areas[i] * scales[i], by_level * in_levels[i])
            for k in range(knots.shape[1]):
                at, on_area = knots[row, k], w * terms[0, row, k]
                on_level, for_bound = w * terms[1, row, k], w * terms[2, row, k]
                if on_area == 0 and on_level == 0 and for_bound == 0:
                    continue
                _fetch(lines, is_blended, at, locs, rates, starts, shares, found, following)
                for i in range(len(locs)):
                    level, area = _level_and_area(found[i], at - locs[i], scales[i])
                    total[i] += on_area * area + on_level * level
                    bound[i] += for_bound * level
