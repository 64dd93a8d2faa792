"""Every component's CDF, and the area under it, at a row's knots: quickly, with a known error.

A family with a standard form is replaced by a staircase whose area is exact at each step's edges,
so that one look-up gives both numbers. Between tabulated shapes, two staircases are blended. Any
other family is asked directly.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive._jit import inline, kernel
from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.cdf._integrals._octaves import cell_of, edges
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.distributions import (
    Distribution,
    Form,
    Standardised,
    by_family,
    expected_excess,
    frozen,
    has_excess_formula,
    spread,
    standardised,
)

_BITS, _OCTAVES = 6, 31
_EDGES = edges(_BITS, _OCTAVES)
_SHAPES_PER_OCTAVE = 16
# A blend's error is measured halfway between two shapes, where it is all but at its largest.
_BLEND_MARGIN = 1.5
_MOST_LEFT_BEYOND = 1e-9
# Lines are stored in single precision.
_ROUNDING = 2e-7
_COLUMNS_IN_CACHE, _VALUES_AT_ONCE = 512, 1 << 17


class Reading(NamedTuple):
    """`levels` of the CDFs and `areas` under them, each (n, knots, d), up to a constant.

    `area_errors` (n, d) bounds how far an area is from the truth, anywhere on the axis.
    """

    levels: Floats
    areas: Floats
    area_errors: Floats


class Functional(NamedTuple):
    """For each row, the coefficients of a sum over its `knots`, and of a bound on that sum's error.

    `terms` is (3, n, knots): the sum's for the areas and for the levels, and the bound's for the
    levels. `gains` is (2, n): the most that a unit error in the areas adds, or one in the levels.
    """

    knots: Floats
    terms: Floats
    gains: Floats


def read(components: Distribution, knots: Floats) -> Reading:
    """An (n, d) batch at `knots`, (n, knots), which rise along each row."""
    readings = [(columns, _read_family(part, knots)) for columns, part in by_family(components)]
    if len(readings) == 1:
        return readings[0][1]
    shape = (*knots.shape, components.shape[1])
    whole = Reading(np.empty(shape), np.empty(shape), np.empty(components.shape))
    for columns, reading in readings:
        for into, values in zip(whole, reading, strict=True):
            into[..., columns] = values
    return whole


def apply(functional: Functional, components: Distribution, outcomes: GroupedOutcomes) -> Floats:
    """Each group's weighted total of the sum, and of its bound: (2, groups, d)."""
    totals = np.empty((2, outcomes.n_groups, components.shape[1]))
    for columns, part in by_family(components):
        sums = np.zeros((2, outcomes.n_groups, part.shape[1]))
        if (standard := standardised(part)) is not None:
            stairs, errors = _look_up(standard, part.shape[1])
            by_row = map(frozen, [*functional, outcomes.weight, outcomes.group])
            arguments: list[Any] = [*stairs, errors, *by_row, sums]
            _add_sums(*arguments)
        else:
            for block in row_slices(part.shape[1], _VALUES_AT_ONCE // functional.knots.size):
                levels, areas, errors = _from_family(part[:, block], functional.knots)
                on_areas, on_levels, for_bound = functional.terms[:, :, None]
                sums[0, :, block] = outcomes.total((on_areas @ areas + on_levels @ levels)[:, 0])
                sums[1, :, block] = outcomes.total((for_bound @ levels)[:, 0]) + errors.max(axis=0)
        totals[:, :, columns] = sums
    return totals


def _read_family(batch: Distribution, knots: Floats) -> Reading:
    if (standard := standardised(batch)) is None:
        return _from_family(batch, knots)
    stairs, errors = _look_up(standard, batch.shape[1])
    values = np.zeros((2, *knots.shape, batch.shape[1]))
    arguments: list[Any] = [*stairs, frozen(knots), values]
    _add_values(*arguments)
    with np.errstate(invalid="ignore"):
        return Reading(
            values[0], values[1], np.broadcast_to(errors[0] * standard.scale, batch.shape)
        )


def _from_family(batch: Distribution, knots: Floats) -> Reading:
    """Exact if there is a formula. If not, the areas are good guesses, of unknown error."""
    each, at = batch[:, None], knots[:, :, None]
    levels = each.cdf(at)
    if has_excess_formula(batch):
        areas = np.broadcast_to(expected_excess(each, at, False), levels.shape)
        if np.isfinite(areas).all():
            return Reading(levels, areas, np.zeros(batch.shape))
    areas = np.zeros(levels.shape)
    np.cumsum(_simpson(each, at, levels, axis=1), axis=1, out=areas[:, 1:])
    return Reading(levels, areas, np.full(batch.shape, np.inf))


def _simpson(dist: Distribution, knots: Floats, levels: Floats, axis: int) -> Floats:
    """The area under the CDF from each knot to the next."""
    widths, inner = np.diff(knots, axis=axis), np.delete(levels, -1, axis)
    middles = dist.cdf(np.delete(knots, -1, axis) + widths / 2)
    return widths * (inner + (4 * (middles - inner) + np.diff(levels, axis=axis)) / 6)


class _Staircase(NamedTuple):
    """`lines` (cells, 2) hold the intercept and slope on each cell of the area less max(z, 0).

    `errors` are the largest in an area and in a level.
    """

    lines: Floats
    errors: Floats

    @property
    def areas(self) -> Floats:
        return self.lines[:, 0] + self.lines[:, 1] * _EDGES.ravel()


@lru_cache(maxsize=512)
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
        steps = _simpson(dist, used, levels, axis=0) - limits * widths
    tails, areas = np.zeros((2, *_EDGES.shape))
    tails[: len(steps)], areas[1 : len(used)] = steps / widths, steps
    lines = np.stack([areas.cumsum(axis=0) - tails * _EDGES, tails], axis=-1)
    rises = np.abs(np.diff(levels, axis=0))
    errors = np.array([np.abs(rises * widths).max() / 4, rises.max()])
    errors += _ROUNDING * np.array([np.abs(lines[..., 0]).max(), 1.0])
    return _Staircase(
        lines.reshape(-1, 2), errors if left[-1] < _MOST_LEFT_BEYOND else errors + np.inf
    )


def _shape_at(place: float) -> float:
    octave, step = divmod(place, _SHAPES_PER_OCTAVE)
    return 2.0**octave * (1 + step / _SHAPES_PER_OCTAVE)


@lru_cache(maxsize=512)
def _blend_errors(form: Form, place: int) -> Floats:
    """The errors of any blend of the staircases at this place and the next."""
    low, middle, high = (_staircase(form, _shape_at(place + step)) for step in (0, 0.5, 1))
    areas = middle.areas - (low.areas + high.areas) / 2
    levels = middle.lines[:, 1] - (low.lines[:, 1] + high.lines[:, 1]) / 2
    bend = np.array([np.ptp(areas) / 2, np.abs(levels).max()])
    return np.maximum(low.errors, high.errors) + _BLEND_MARGIN * bend


@lru_cache(maxsize=4)
def _stacked(form: Form, places: tuple[int, ...]) -> Indices:
    """The staircases end to end. A line is two floats in one word, so that one load fetches it."""
    lines = np.concatenate([_staircase(form, _shape_at(k)).lines for k in places])
    return frozen(lines.astype(np.float32).view(np.int64)[:, 0])


def _look_up(standard: Standardised, width: int) -> tuple[tuple[Any, ...], Floats]:
    """What the kernels take, and each column's largest errors in standard units: (2, d)."""
    fraction, exponent = np.frexp(standard.shape)
    exact = (2 * fraction + (exponent - 2)) * _SHAPES_PER_OCTAVE
    below = np.floor(exact).astype(np.intp)
    share, first = exact - below, below.min()
    below -= first
    is_blended = np.bincount(below.ravel(), share.ravel()) > 0
    is_read = np.append(np.bincount(below.ravel()) > 0, False)
    errors = np.zeros((2, is_blended.size))
    for k in np.flatnonzero(is_read).tolist():
        if is_blended[k]:
            errors[:, k] = _blend_errors(standard.form, first + k)
        else:
            errors[:, k] = _staircase(standard.form, _shape_at(first + k)).errors
    is_read[1:] |= is_blended
    lines = _stacked(standard.form, tuple((first + np.flatnonzero(is_read)).tolist()))
    starts = ((np.cumsum(is_read) - 1) * _EDGES.size)[below]
    rate = 1 / np.maximum(standard.scale, 1e-300)
    arrays = standard.loc, standard.scale, rate, errors[:, below].max(axis=1)
    *placing, errors = (frozen(spread(array, (len(array), width))) for array in arrays)
    layers = [(starts, 1 - share), (starts + _EDGES.size * (share > 0), share)][: 1 + share.any()]
    blend = (
        frozen(spread(np.array(each), (len(layers), len(share), width)))
        for each in zip(*layers, strict=True)
    )
    return (lines, *placing, *blend), errors


@inline
def _fetch(
    lines: Indices, at: float, locs: Floats, rates: Floats, starts: Indices, found: Indices
) -> None:
    """Each component's line at one knot. The loop that gathers is alone in not being vectorised."""
    for i in range(len(locs)):
        found[i] = starts[i] + cell_of((at - locs[i]) * rates[i], _BITS, _OCTAVES)
    for i in range(len(locs)):
        found[i] = lines[np.uint64(found[i])]


@inline
def _level_and_area(line: int, gap: float, scale: float) -> tuple[float, float]:
    intercept = np.float64(np.int32(line).view(np.float32))
    slope = np.float64(np.int32(line >> 32).view(np.float32))
    level = slope if gap < 0 else 1.0 + slope
    return level, intercept * scale + level * gap


@kernel
def _add_values(
    lines: Indices,
    loc: Floats,
    scale: Floats,
    rate: Floats,
    start: Indices,
    share: Floats,
    knots: Floats,
    values: Floats,
) -> None:
    found = np.empty(loc.shape[1], np.int64)
    for row in range(len(knots)):
        locs, scales, rates = loc[row % len(loc)], scale[row % len(scale)], rate[row % len(rate)]
        for layer in range(len(start)):
            starts, shares = start[layer, row % start.shape[1]], share[layer, row % start.shape[1]]
            for k in range(knots.shape[1]):
                at, levels, areas = knots[row, k], values[0, row, k], values[1, row, k]
                _fetch(lines, at, locs, rates, starts, found)
                for i in range(len(locs)):
                    level, area = _level_and_area(found[i], at - locs[i], scales[i])
                    levels[i] += shares[i] * level
                    areas[i] += shares[i] * area


@kernel
def _add_sums(
    lines: Indices,
    loc: Floats,
    scale: Floats,
    rate: Floats,
    start: Indices,
    share: Floats,
    errors: Floats,
    knots: Floats,
    terms: Floats,
    gains: Floats,
    weight: Floats,
    group: Indices,
    sums: Floats,
) -> None:
    found = np.empty(_COLUMNS_IN_CACHE, np.int64)
    for first in range(0, loc.shape[1], _COLUMNS_IN_CACHE):
        last = first + _COLUMNS_IN_CACHE
        in_areas, in_levels = errors[0, first:last], errors[1, first:last]
        for row in range(len(knots)):
            w = weight[row]
            if w == 0:
                continue
            locs, own = loc[row % len(loc), first:last], row % start.shape[1]
            scales, rates = scale[row % len(scale), first:last], rate[row % len(rate), first:last]
            total, bound = sums[0, group[row], first:last], sums[1, group[row], first:last]
            by_area, by_level = w * gains[0, row], w * gains[1, row]
            for i in range(len(locs)):
                bound[i] += min(by_area * in_areas[i] * scales[i], by_level * in_levels[i])
            for layer in range(len(start)):
                starts, shares = start[layer, own, first:last], share[layer, own, first:last]
                for k in range(knots.shape[1]):
                    at, on_area = knots[row, k], w * terms[0, row, k]
                    on_level, for_bound = w * terms[1, row, k], w * terms[2, row, k]
                    _fetch(lines, at, locs, rates, starts, found)
                    for i in range(len(locs)):
                        level, area = _level_and_area(found[i], at - locs[i], scales[i])
                        total[i] += shares[i] * (on_area * area + on_level * level)
                        bound[i] += shares[i] * for_bound * level
