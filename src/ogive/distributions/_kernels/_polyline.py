"""Piecewise-linear CDFs.

Knots `x` and probabilities `p` both rise along the last axis, `p` from 0 to its total. Tied `x`
make a jump, and tied `p` a flat stretch.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.distributions._batch import Shape, joint_shape, spread, with_ndim
from ogive.distributions._kernels._terms import Lines, Term

FIRST_MOMENT, SECOND_MOMENT, SQUARED_AREA = 1, 2, 3
# Merging takes 64 bytes a knot.
MOST_MERGED_KNOTS = 1 << 22
_FEW_CELLS = 1024  # up to here, making an index costs more than using it


def frozen(array: Any) -> Any:
    """A contiguous read-only array, so that a kernel is compiled for one type alone."""
    view = np.ascontiguousarray(array).view()
    view.setflags(False)  # type: ignore[call-arg]  # quicker than by keyword
    return view


def flat(array: Any, shape: Shape) -> Any:
    """One entry for each cell of `shape`, as a kernel takes them."""
    view = spread(array, shape).ravel()
    view.setflags(False)
    return view


def rows_of(own: Shape, shape: Shape) -> Indices:
    """For each cell of `shape`, the flat index of the cell of `own` that broadcasts to it."""
    return (_few_rows if math.prod(shape) <= _FEW_CELLS else _rows)(own, shape)


def _rows(own: Shape, shape: Shape) -> Indices:
    return flat(np.arange(math.prod(own)).reshape(own), shape)


_few_rows = lru_cache(maxsize=64)(_rows)


def _table(table: Floats, shape: Shape) -> tuple[Floats, Indices]:
    return frozen(table.reshape(-1, table.shape[-1])), rows_of(table.shape[:-1], shape)


def search(table: Floats, values: Any, right: bool) -> Indices:
    """`np.searchsorted` in each row of `table`, whose other axes broadcast against `values`."""
    values = np.asarray(values)
    shape = joint_shape(table.shape[:-1], values.shape)
    if table.size == table.shape[-1]:
        return (
            table.ravel().searchsorted(values.ravel(), "right" if right else "left").reshape(shape)
        )
    found = np.empty(shape, np.intp)
    _search(*_table(table, shape), flat(values, shape), bool(right), found.ravel())
    return found


def pick(table: Floats, index: Indices) -> Floats:
    """One entry from each row of `table`. An index past either end gives that end."""
    width = table.shape[-1]
    if table.size == width:
        return with_ndim(table.take(index, mode="clip"), table.ndim - 1)
    starts = np.arange(0, table.size, width).reshape(table.shape[:-1])
    return table.ravel()[starts + np.minimum(np.maximum(index, 0), width - 1)]


def invert_lines(x: Floats, p: Floats, level: Floats, rounding: float) -> Floats:
    """The first x at which p is positive and, but for a share `rounding`, at least `level`."""
    shape = joint_shape(x.shape[:-1], p.shape[:-1], level.shape)
    result = np.empty(shape)
    _invert(*_table(x, shape), *_table(p, shape), flat(level, shape), rounding, result.ravel())
    return result


def integrate(x: Floats, p: Floats, steps: bool, at: Floats, what: int, upper: bool) -> Floats:
    """A tail moment at `at`, or the integral of the squared tail probability beyond it.

    With `steps`, the CDF stays at `p[i]` from `x[i]` until the next knot.
    """
    shape = joint_shape(x.shape[:-1], p.shape[:-1], at.shape)
    lines, result = (*_table(x, shape), *_table(p, shape)), np.zeros(shape)
    _integrate(
        *lines, steps, flat(at, shape), what, upper, np.zeros((2, x.shape[-1])), result.ravel()
    )
    return result


def merge_lines(terms: list[Term], shape: Shape) -> tuple[Floats, Floats]:
    """The weighted sum of the terms' polylines, as one for each cell: `(cells, knots)` twice."""
    cells = math.prod(shape)
    lines = [term for term in terms if isinstance(term, Lines)]
    if not lines or not cells:
        return np.empty((cells, 2 * len(lines))), np.empty((cells, 2 * len(lines)))
    lengths: list[int] = []
    for line in lines:
        lengths += [line.x.shape[-1]] * line.weight.shape[-1]
    x, p = np.empty((cells, sum(lengths))), np.empty((cells, sum(lengths)))
    weight, first, start = np.empty((cells, len(lengths))), 0, 0
    for line in lines:
        full = (*shape, line.weight.shape[-1], line.x.shape[-1])
        last, stop = first + full[-2], start + full[-2] * full[-1]
        x[:, start:stop].reshape(full)[...] = line.x
        p[:, start:stop].reshape(full)[...] = line.p
        weight[:, first:last].reshape(full[:-1])[...] = line.weight
        first, start = last, stop
    work = np.empty((4, x.shape[1])), np.zeros(len(lengths) + 2, np.intp)
    _merge_rows(x, p, weight, np.array(lengths, np.intp), *work)
    return x, p


@inline
def _count_below(table: Floats, row: int, value: float, right: bool) -> int:
    low, high = 0, table.shape[1]
    while low < high:
        middle = (low + high) >> 1
        if table[row, middle] < value or (right and table[row, middle] == value):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _search(table: Floats, rows: Indices, values: Floats, right: bool, found: Indices) -> None:
    for i in range(len(values)):
        found[i] = _count_below(table, rows[i], values[i], right)


@kernel
def _invert(
    x: Floats,
    x_rows: Indices,
    p: Floats,
    p_rows: Indices,
    levels: Floats,
    rounding: float,
    result: Floats,
) -> None:
    for i in range(len(levels)):
        level, row, p_row = levels[i], x_rows[i], p_rows[i]
        least = level * (1 - rounding) if level < 1 else level
        after = min(_count_below(p, p_row, least, least == 0.0), p.shape[1] - 1)
        result[i] = right = x[row, after]
        if after and level < p[p_row, after]:
            left, start = x[row, after - 1], p[p_row, after - 1]
            inside = left + (right - left) * ((level - start) / (p[p_row, after] - start))
            result[i] = inside if inside < right else right


@inline
def _advance(what: int, first: float, width: float, start: float, end: float) -> float:
    """What a stretch adds, over which the tail probability goes from `start` to `end`."""
    if what == FIRST_MOMENT:
        return width * (start + end) / 2
    if what == SECOND_MOMENT:
        return width * (2 * first + width * (2 * start + end) * (1 / 3))
    return width * (start * start + start * end + end * end) * (1 / 3)


@inline
def _stretch(p: Floats, row: int, knot: int, steps: bool, upper: bool) -> tuple[float, float]:
    """The tail probability at both ends of the stretch after `knot`, counted from the tail."""
    if upper:
        at = p.shape[1] - 1 - knot
        return 1.0 - p[row, at - steps], 1.0 - p[row, at - 1]
    return p[row, knot], p[row, knot + 1 - steps]


@kernel
def _integrate(
    x: Floats,
    x_rows: Indices,
    p: Floats,
    p_rows: Indices,
    steps: bool,
    at: Floats,
    what: int,
    upper: bool,
    running: Floats,
    result: Floats,
) -> None:
    count = x.shape[1]
    origin, step = (count - 1, -1) if upper else (0, 1)
    first, total, done = running[0], running[1], 0
    for i in range(len(at)):
        row, p_row = x_rows[i], p_rows[i]
        # Running sums carry over while the distribution stays the same.
        if i and (row != x_rows[i - 1] or p_row != p_rows[i - 1]):
            done = 0
        passed = _count_below(x, row, at[i], upper)
        last = (count - passed if upper else passed) - 1
        if last < 0:
            continue
        moment, summed = first[done], total[done]
        for knot in range(done, last):
            place = origin + step * knot
            width = abs(x[row, place + step] - x[row, place])
            start, end = _stretch(p, p_row, knot, steps, upper)
            summed += _advance(what, moment, width, start, end)
            moment += width * (start + end) / 2
            first[knot + 1], total[knot + 1] = moment, summed
        done = max(done, last)
        place = origin + step * last
        width, start, end = abs(at[i] - x[row, place]), 1.0, 1.0
        if last < count - 1:
            start, end = _stretch(p, p_row, last, steps, upper)
            end = start + (end - start) * width / abs(x[row, place + step] - x[row, place])
        result[i] = total[last] + _advance(what, first[last], width, start, end)


@inline
def _between(x: Floats, p: Floats, start: int, stop: int, after: int, at: float) -> float:
    """The polyline in `start:stop` at `at`, which lies between knots `after - 1` and `after`."""
    if after == start:
        return 0.0
    if after == stop:
        return p[stop - 1]
    rise = p[after] - p[after - 1]
    if rise == 0.0:
        return p[after]
    return min(p[after - 1] + rise * ((at - x[after - 1]) / (x[after] - x[after - 1])), p[after])


@kernel
def _merge_rows(
    x: Floats, p: Floats, weights: Floats, lengths: Indices, work: Floats, edges: Indices
) -> None:
    """Merge each row's polylines in place, in pairs, so that no sum ever cancels."""
    width = x.shape[1]
    from_x, from_p, to_x, to_p = work[0], work[1], work[2], work[3]
    for row in range(len(x)):
        runs, read, used = 0, 0, 0
        for line in range(len(lengths)):
            if weights[row, line] > 0.0:
                for knot in range(read, read + lengths[line]):
                    from_x[used], from_p[used] = x[row, knot], weights[row, line] * p[row, knot]
                    used += 1
                runs += 1
                edges[runs] = used
            read += lengths[line]
        while runs > 1:
            edges[runs + 1] = used
            for run in range(0, runs, 2):
                start, middle, stop = edges[run], edges[run + 1], edges[run + 2]
                a, b = start, middle
                for out in range(start, stop):
                    if b == stop or (a < middle and from_x[a] <= from_x[b]):
                        to_x[out] = at = from_x[a]
                        to_p[out] = from_p[a] + _between(from_x, from_p, middle, stop, b, at)
                        a += 1
                    else:
                        to_x[out] = at = from_x[b]
                        to_p[out] = from_p[b] + _between(from_x, from_p, start, middle, a, at)
                        b += 1
                edges[run // 2] = start
            runs = (runs + 1) // 2
            edges[runs] = used
            from_x, to_x, from_p, to_p = to_x, from_x, to_p, from_p
        if used == 0:
            from_x[0], from_p[0], used = x[row, 0], 0.0, 1
        for knot in range(width):
            x[row, knot], p[row, knot] = from_x[min(knot, used - 1)], from_p[min(knot, used - 1)]


@kernel
def cramer_distance(x1: Floats, p1: Floats, x2: Floats, p2: Floats) -> float:
    """The integral of (F1 - F2)^2 for two polylines."""
    n1, n2 = len(x1), len(x2)
    a, b, total, place, gap = 0, 0, 0.0, min(x1[0], x2[0]), 0.0
    for _ in range(n1 + n2):
        if b == n2 or (a < n1 and x1[a] <= x2[b]):
            knot, new_gap = x1[a], p1[a] - _between(x2, p2, 0, n2, b, x1[a])
            a += 1
        else:
            knot, new_gap = x2[b], _between(x1, p1, 0, n1, a, x2[b]) - p2[b]
            b += 1
        total += (knot - place) * (gap * gap + gap * new_gap + new_gap * new_gap)
        place, gap = knot, new_gap
    return total / 3


@kernel
def add_cramer_distances(
    left_x: Floats,
    left_p: Floats,
    right_x: Floats,
    right_p: Floats,
    weight: Floats,
    group: Indices,
    lower_triangle: bool,
    sums: Floats,
) -> None:
    """Add each row's weighted distances, between left and right polylines, to its group's sums."""
    for row in range(len(weight)):
        for k in range(left_x.shape[1]):
            x, p = left_x[row, k], left_p[row, k]
            for i in range(k if lower_triangle else right_x.shape[1]):
                distance = cramer_distance(x, p, right_x[row, i], right_p[row, i])
                sums[group[row], k, i] += weight[row] * distance
