"""A standard form's CDF and the area under it, from one look-up, with a known error.

The form is replaced by a staircase whose area is exact at each step's edges. If there are many
shapes, each is a blend of the staircases of two tabulated ones. Under a heavy tail the
area's error grows without limit, so each row is charged only for the octaves that its knots reach.
"""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.cdf._integrals._octaves import (
    cell_of,
    edges,
    place_of,
    places_used,
    value_at,
    way_through,
)
from ogive.distributions import (
    Distribution,
    Form,
    Standardised,
    expected_excess,
    frozen,
    has_excess_formula,
    spread,
)

_BITS, _OCTAVES, _SHAPE_BITS = 6, 40, 3
_EDGES = edges(_BITS, _OCTAVES)
_LINES = _EDGES.size
_MOST_OWN_SHAPES, _MOST_BLENDS = 16, 64
# Out to tails of this size, a blend may err by no more than a staircase does.
_BODY_TAIL = 1e-4
# A blend's error is measured halfway between two shapes, where it is all but at its largest.
_BLEND_MARGIN = 1.5
_NEGLIGIBLE, _MOST_LEFT_BEYOND = 1e-15, 1e-9
# Lines are stored, and blended, in single precision.
_ROUNDING = 4e-7
_COLUMNS_IN_CACHE = 512


class Staircases:
    """The staircases of a batch of `width` components, ready to be read many times."""

    def __init__(self, standard: Standardised, width: int) -> None:
        self._width = width
        self._tables, shape = _stack_for(standard.form, standard.shape)
        arrays = standard.loc, standard.scale, shape
        self._placing = [frozen(spread(array, (len(array), width))) for array in arrays]

    def read(self, rows: Indices, knots: Floats) -> tuple[Floats, Floats, Floats]:
        """The levels and the areas at these rows' knots, and a bound on the error of the areas."""
        values, errors = (
            np.empty((2, *knots.shape, self._width)),
            np.empty((len(rows), self._width)),
        )
        by_row = frozen(rows), frozen(knots)
        arguments: list[Any] = [*self._tables, *self._placing, *by_row, values, errors]
        _fill_values(*arguments)
        return values[0], values[1], errors

    def sums(self, by_row: list[Any], n_groups: int) -> Floats:
        """Each group's total of a `Functional` and its bound. `by_row` adds weights and groups."""
        totals = np.zeros((2, n_groups, self._width))
        arguments: list[Any] = [*self._tables, *self._placing, *map(frozen, by_row), totals]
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
    area, out to the end of each octave and then anywhere; and last, the largest in a level.
    `body` is the octave in which the tails become small.
    """

    lines: Indices
    errors: Floats
    body: int


@lru_cache(maxsize=512)
def _staircase(form: Form, shape: float) -> _Staircase:
    dist, limits = form(shape), np.array([1.0, 0.0])
    # Whole octaves beyond the tails need no work.
    left = np.abs(dist.cdf(_EDGES[:: 1 << _BITS]) - limits).max(axis=1)
    used = _EDGES[: ((np.count_nonzero(left > _NEGLIGIBLE) or 1) << _BITS) + 1]
    levels, widths = dist.cdf(used), np.diff(used, axis=0)
    # The CDF's area less that of a step at 0, which keeps its digits in the tails.
    beyond, drift = np.full(used.shape, np.inf), np.zeros(widths.shape)
    if has_excess_formula(dist) and np.isfinite(dist.mean()):
        beyond = np.stack([expected_excess(dist, used[:, k], not k) for k in (0, 1)], axis=1)
    if np.isfinite(beyond).all():
        steps = np.diff(beyond, axis=0)
    else:
        steps = simpson(dist, used, levels, axis=0) - limits * widths
        # Twice the gap to the rule on pairs of cells covers its error, even at a jump.
        pairs = widths[::2] * ((levels[:-1:2] + 4 * levels[1::2] + levels[2::2]) / 3 - 2 * limits)
        drift[::2] = 2 * np.abs(steps[::2] + steps[1::2] - pairs)
    tails, areas = steps / widths, steps.cumsum(axis=0)
    lines = np.zeros((*_EDGES.shape, 2), np.float32)
    lines[: len(steps), :, 0], lines[: len(steps), :, 1] = areas - tails * used[1:], tails
    lines[len(steps) :, :, 0] = areas[-1]
    rises, sizes = np.abs(np.diff(levels, axis=0)), np.abs(lines[: len(steps), :, 0])
    in_areas = np.abs(rises * widths) / 4 + drift.cumsum(axis=0) + _ROUNDING * sizes
    errors = np.append(_by_octave(in_areas), max(rises.max(), left[-1]) + _ROUNDING)
    if left[-1] > _MOST_LEFT_BEYOND:
        errors[_OCTAVES] = np.inf
    body = max(int(np.count_nonzero(left > _BODY_TAIL)) - 1, 0)
    return _Staircase(lines.view(np.int64).ravel(), errors, body)


def _by_octave(values: Floats) -> Floats:
    """The largest of the cells' `values`, out to the end of each octave and then anywhere."""
    largest = np.maximum.accumulate(values.reshape(-1, 2 << _BITS).max(axis=1))
    return largest[np.minimum(np.arange(_OCTAVES + 1), largest.size - 1)]


def _bend(form: Form, shapes: Floats) -> Floats:
    """How far the middle one of three shapes is from a blend of the others, as `errors` has it."""
    low, middle, high = (_staircase(form, k).lines.view(np.float32) for k in shapes.tolist())
    intercepts, slopes = (middle - (low.astype(float) + high) / 2).reshape(-1, 2)[:-2].T
    areas = intercepts + slopes * _EDGES[1:].ravel()
    halfway = (_by_octave(areas).clip(0) + _by_octave(-areas).clip(0)) / 2  # a constant is no error
    return _BLEND_MARGIN * np.append(halfway, np.abs(slopes).max())


def _blends(form: Form, place: int) -> tuple[list[float], Floats]:
    """Evenly spaced shapes from this place to the next, and the errors of any blend of neighbours.

    They are closer where the form changes quickly, as a heavy tail does.
    """
    shapes = value_at(place + np.array([0, 0.5, 1]), _SHAPE_BITS)
    bends, (_, own, body) = [_bend(form, shapes)], _staircase(form, shapes[1])
    if (excess := bends[0][body] / own[body]) > 1:
        count = int(min(np.ceil(np.sqrt(excess)), _MOST_BLENDS))
        shapes = np.linspace(shapes[0], shapes[2], 2 * count + 1)
        bends = [_bend(form, shapes[2 * k : 2 * k + 3]) for k in range(count)]
    kept = shapes[::2].tolist()
    return kept, np.max([_staircase(form, k).errors for k in kept], axis=0) + np.max(bends, axis=0)


class _Flights(NamedTuple):
    """Staircases end to end, as the kernels take them.

    For each place of a shape, from the `first`, a column of `grid` holds its first staircase, its
    number of blends and its `errors`.
    """

    lines: Indices
    is_blended: bool
    first: int
    grid: Floats


class _Blended:
    """A form's blends at all the places asked for so far, so that they are seldom stacked anew."""

    def __init__(self, form: Form) -> None:
        self._form, self._lock = form, threading.Lock()
        self._blends: dict[int, tuple[list[float], Floats]] = {}
        self._lines: dict[float, Indices] = {}

    def stack(self, places: list[int]) -> _Flights:
        with self._lock:
            if new := set(places) - self._blends.keys():
                self._blends |= {place: _blends(self._form, place) for place in sorted(new)}
                self._stack = self._restacked()
            return self._stack

    def _restacked(self) -> _Flights:
        shapes: list[float] = []
        first = min(self._blends)
        grid = np.zeros((_OCTAVES + 4, max(self._blends) - first + 1))
        for place, (own, errors) in sorted(self._blends.items()):
            shapes += own[1:] if shapes[-1:] == own[:1] else own
            grid[:, place - first] = len(shapes) - len(own), len(own) - 1, *errors
        known = self._lines
        lines = [known[k] if k in known else _staircase(self._form, k).lines for k in shapes]
        stacked = frozen(np.stack(lines))
        self._lines = dict(zip(shapes, stacked, strict=True))
        return _Flights(stacked.ravel(), True, first, grid)


_blended = lru_cache(maxsize=4)(_Blended)


def _stack_for(form: Form, shape: Floats) -> tuple[_Flights, Floats]:
    """The staircases that these shapes need, and the shapes to look them up by."""
    if len(shape) > 1 or len(shapes := np.unique(shape).tolist()) > _MOST_OWN_SHAPES:
        return _blended(form).stack(places_used(shape, _SHAPE_BITS).tolist()), shape
    # Each has a staircase of its own, and a stand-in shape that points to it.
    first, each = int(place_of(np.ones(()), _SHAPE_BITS)), [_staircase(form, k) for k in shapes]
    grid = np.column_stack([[k, 0, *own.errors] for k, own in enumerate(each)])
    stack = _Flights(frozen(np.concatenate([own.lines for own in each])), False, first, grid)
    return stack, value_at(first + np.searchsorted(shapes, shape), _SHAPE_BITS)


@inline
def _place(
    first: int, grid: Floats, shapes: Floats, places: Indices, starts: Indices, shares: Floats
) -> None:
    """Each component's place in the grid, its staircase, and its share of the next one."""
    for i in range(len(shapes)):
        places[i] = (np.float64(shapes[i]).view(np.int64) >> (52 - _SHAPE_BITS)) - first
        shares[i] = way_through(shapes[i], _SHAPE_BITS)
    firsts, counts = grid[0], grid[1]
    for i in range(len(shapes)):
        along = counts[np.uint64(places[i])] * shares[i]
        step = np.int64(along)
        starts[i], shares[i] = (
            (np.int64(firsts[np.uint64(places[i])]) + step) * _LINES,
            along - step,
        )


@inline
def _octave_reached(knots: Floats, locs: Floats, rates: Floats) -> int:
    """The furthest octave in which any of these components is read."""
    low, high, furthest = knots[0], knots[len(knots) - 1], 0
    for i in range(len(locs)):
        furthest = max(
            furthest, cell_of(max(locs[i] - low, high - locs[i]) * rates[i], 0, _OCTAVES)
        )
    return furthest >> 1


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
    rows: Indices,
    knots: Floats,
    values: Floats,
    errors: Floats,
) -> None:
    width = loc.shape[1]
    whole, own = np.empty((4, width), np.int64), np.empty((2, width))
    places, starts, found, following = whole[0], whole[1], whole[2], whole[3]
    shares, rates = own[0], own[1]
    for row in range(len(knots)):
        locs, scales = loc[rows[row] % len(loc)], scale[rows[row] % len(scale)]
        if row == 0 or len(shape) > 1:
            _place(first, grid, shape[rows[row] % len(shape)], places, starts, shares)
        for i in range(width):
            rates[i] = 1.0 / max(scales[i], 1e-300)
        in_areas = grid[2 + _octave_reached(knots[row], locs, rates)]
        for i in range(width):
            errors[row, i] = in_areas[np.uint64(places[i])] * scales[i]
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
    whole, own = np.empty((4, _COLUMNS_IN_CACHE), np.int64), np.empty((2, _COLUMNS_IN_CACHE))
    places, starts, found, following = whole[0], whole[1], whole[2], whole[3]
    shares, rates, in_levels = own[0], own[1], grid[len(grid) - 1]
    for left in range(0, loc.shape[1], _COLUMNS_IN_CACHE):
        right = left + _COLUMNS_IN_CACHE
        for row in range(len(knots)):
            locs, scales = loc[row % len(loc), left:right], scale[row % len(scale), left:right]
            if row < len(shape):
                _place(first, grid, shape[row, left:right], places, starts, shares)
            if row < len(scale):
                for i in range(len(locs)):
                    rates[i] = 1.0 / max(scales[i], 1e-300)
            w = weight[row]
            if w == 0:
                continue
            total, bound = sums[0, group[row], left:right], sums[1, group[row], left:right]
            by_area, by_level = w * gains[0, row], w * gains[1, row]
            in_areas = grid[2 + _octave_reached(knots[row], locs, rates)]
            for i in range(len(locs) if by_area else 0):
                place = np.uint64(places[i])
                bound[i] += min(by_area * in_areas[place] * scales[i], by_level * in_levels[place])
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
