"""Integrals of a weighted tail probability, for the measures that have no formula.

With u the distance from x into one tail, and T the probability that lies further out, this is
the integral of `weighting(T)` against `d(u^power)`. It is taken in s = log u, where a heavy tail
decays exponentially: the rest of it has a formula, and a divergent one can be recognised.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Indices
from ogive.distributions._base._tails import Tails

Weighting: TypeAlias = Callable[[Floats], Floats]
Height: TypeAlias = Callable[[Indices, Floats], Floats]

_TOLERANCE = 2e-9
_WIDE_TOLERANCE = 2e-7
_INNER_EDGES = np.array([0.0, -1.0, -3.0, -9.0, -36.0])
_LOG_SMALLEST_TAIL = -620.0
_LONGEST_MARCH = 200.0
_SLOWEST_DECAY = 1e-6
_MOST_EDGES = 1_000_000
# Past this many whole numbers each step is so small that halving finds what matters of them.
_MOST_STEPS = 1 << 16
_MOST_EDGE_WORK = 1e8
_MOST_HALVINGS = 60
_VALUES_AT_ONCE = 1 << 20


def _clenshaw_curtis(intervals: int) -> tuple[Floats, Floats]:
    nodes = -np.cos(np.linspace(0, np.pi, intervals + 1))
    moments = [0 if degree % 2 else 1 / (1 - degree**2) for degree in range(intervals + 1)]
    basis = np.polynomial.chebyshev.chebvander(nodes, intervals)
    return (nodes + 1) / 2, np.linalg.solve(basis.T, moments).astype(np.float64)


# The rule includes the panel's ends, so no drop of a monotone integrand can hide from it. They
# are moved just inside, so that a jump on an edge does not count.
NODES, WEIGHTS = _clenshaw_curtis(16)
NODES = NODES.clip(1e-10, 1 - 1e-10)
_COARSE_WEIGHTS = _clenshaw_curtis(8)[1]


def refine(
    height: Height,
    power: float,
    panels: tuple[Indices, Floats, Floats],
    tolerance: float,
    floor: Floats,
    monotone: bool,
) -> tuple[Indices, Floats, Floats]:
    """Halve panels `(row, start, stop)` in s until `height d(exp(power s))` is integrated.

    Returns the final panels' rows, starts and integrals. Each errs by at most `tolerance` times
    its row's total, plus the row's `floor`.
    """
    rows, start, stop = panels
    totals, finished = np.zeros(len(floor)), []
    for _ in range(_MOST_HALVINGS):
        width = stop - start
        s = start[:, None] + width[:, None] * NODES
        heights = np.empty_like(s)
        heights[:, [0, -1]] = height(rows, s[:, [0, -1]])
        length = np.exp(power * stop) * -np.expm1(-power * width)
        least, most = heights[:, -1] * length, heights[:, 0] * length
        # A monotone integrand lies between its ends, which may be close enough already.
        negligible = 0.01 * tolerance * (totals + np.bincount(rows, least, len(floor)))
        flat = (most - least <= negligible[rows]) & monotone
        heights[~flat, 1:-1] = height(rows[~flat], s[~flat, 1:-1])
        heights[flat] = heights[flat, :1]
        values = np.exp(np.log(heights) + power * s) * (power * width[:, None])
        fine = values @ WEIGHTS
        error = np.where(flat, 0.0, abs(fine - values[:, ::2] @ _COARSE_WEIGHTS))
        fine = np.where(flat, (least + most) / 2, fine)
        allowed = tolerance * (totals + np.bincount(rows, fine, len(floor))) + floor
        rough = error > allowed[rows]
        totals += np.bincount(rows[~rough], fine[~rough], len(floor))
        finished.append((rows[~rough], start[~rough], fine[~rough]))
        if not rough.any():
            rows, start, fine = map(np.concatenate, zip(*finished, strict=True))
            return rows, start, fine
        if rough.sum() > _MOST_EDGES:
            break
        rows, start, stop = rows[rough], start[rough], stop[rough]
        middle = (start + stop) / 2
        rows, start, stop = np.tile(rows, 2), np.r_[start, middle], np.r_[middle, stop]
    raise FloatingPointError("An integral over the tail did not converge: its integrand is noisy.")


def integrate_tail(
    dist: Tails, x: Floats, upper: bool, power: float = 1, weighting: Weighting = abs
) -> Floats:
    """The integral from x outward, to about 1e-8 of its value. It is inf where it diverges."""
    shape, dist = np.broadcast_shapes(dist.shape, x.shape), dist._for_many_points()
    cells, starts = dist.broadcast_to(shape)._flat(), np.broadcast_to(x, shape).ravel()
    knots = dist._cost()[1]
    if dist.has_integer_atoms:
        spans = dist.isf(1e-12) - dist.ppf(1e-12)
        knots += int(np.fmin(spans, _MOST_STEPS).max(initial=0))

    def integrate(rows: slice) -> Floats:
        with np.errstate(all="ignore"):
            return _TailIntegral(cells[rows], starts[rows], upper, power, weighting).integral()

    slices = row_slices(len(starts), (1 << 15) // (16 + knots))
    return np.concatenate([[], *map_threads(integrate, slices)]).reshape(shape)


def integrate_crps(dist: Tails, y: Floats) -> Floats:
    """The CRPS of any distribution: each tail's squared probability, from y outward."""
    below, above = (integrate_tail(dist, y, upper, weighting=np.square) for upper in (False, True))
    return below + above


class _TailIntegral:
    def __init__(
        self, cells: Tails, x: Floats, upper: bool, power: float, weighting: Weighting
    ) -> None:
        self.cells, self.x, self.upper = cells, x, upper
        self.power, self.weighting, self.sign = power, weighting, 1.0 if upper else -1.0

    def probability(self, rows: Indices, s: Floats) -> Floats:
        """T at the distances `exp(s)`, which are `(len(rows), nodes)`."""
        result = np.empty(s.shape)
        gathered = sum(self.cells._cost()) if len(self.cells) > 1 else 0
        for few in row_slices(len(rows), _VALUES_AT_ONCE // (len(NODES) + gathered)):
            cells, x = self.cells[rows[few] if gathered else [0], None], self.x[rows[few], None]
            at = x + self.sign * np.maximum(np.exp(s[few]), np.spacing(abs(x)))
            result[few] = cells.sf(at) if self.upper else cells.cdf(at)
        return np.nan_to_num(result).clip(0, 1)

    def height(self, rows: Indices, s: Floats) -> Floats:
        return self.weighting(self.probability(rows, s))

    def distance(self, level: Floats | float) -> Floats:
        """How far out the tail probability falls to `level`."""
        quantile = self.cells.isf(level) if self.upper else self.cells.ppf(level)
        return self.sign * (quantile - self.x)

    def integral(self) -> Floats:
        count = len(self.x)
        rows = np.arange(count)
        whole = self.probability(rows, np.full((count, 1), -np.inf))[:, 0]
        middle = np.log(np.clip(self.distance(whole / 2), np.spacing(abs(self.x)), 1e300))
        # Half the mass can lie so near x that the march would end before the rest begins.
        far = np.log(np.minimum(self.distance(whole * 1e-6), 1e300))
        middle = np.fmax(middle, far - _LONGEST_MARCH / 2)
        middle[whole == 0] = 0.0
        outer, rest = self.march(middle)
        edges = [(rows.repeat(len(_INNER_EDGES)), (middle[:, None] + _INNER_EDGES).ravel()), *outer]
        first, last = middle + _INNER_EDGES[-1], np.full(count, -np.inf)
        for owners, s in edges:
            np.maximum.at(last, owners, s)
        members, knots = self.cells._cost()
        affordable = members * (knots + 1000) <= _MOST_EDGE_WORK
        affordable |= self.cells._is_polyline and knots <= _MOST_EDGES
        for owners, u in self.jumps() if affordable else ():
            s = np.log(u)
            inside = (s > first[owners]) & (s < last[owners])
            edges.append((owners[inside], s[inside]))
        owners, s = map(np.concatenate, zip(*edges, strict=True))
        order = np.lexsort((s, owners))
        owners, s = owners[order], s[order]
        kept = (owners[1:] == owners[:-1]) & (s[1:] > s[:-1])
        # The CDF cannot be read more finely than x can be written.
        floor = self.weighting(whole) * np.spacing(abs(self.x)) * np.exp((self.power - 1) * middle)
        panels = owners[1:][kept], s[:-1][kept], s[1:][kept]
        tolerance = _TOLERANCE if affordable else _WIDE_TOLERANCE
        owners, _, parts = refine(self.height, self.power, panels, tolerance, floor, monotone=True)
        return (
            self.weighting(whole) * np.exp(self.power * first) + rest + np.bincount(owners, parts)
        )

    def march(self, start: Floats) -> tuple[list[tuple[Indices, Floats]], Floats]:
        """Edges in growing steps until the tail ends or fades, and the integral past the last."""
        rows, s, step = np.arange(len(start)), start, np.full(len(start), 0.5)
        end = np.log(np.maximum(self.distance(0.0), 0.0))
        rest, edges = np.zeros(len(start)), []

        def logs(rows: Indices, s: Floats) -> tuple[Floats, Floats]:
            tail = self.probability(rows, s[:, None])[:, 0]
            return np.log(tail), np.log(self.weighting(tail)) + self.power * s

        log_tail, log_size = logs(rows, s)
        peak, room = log_size, np.full(len(start), np.inf)
        while len(rows):
            room = np.minimum(
                room, np.minimum(start[rows] + _LONGEST_MARCH, 700 / max(self.power, 1)) - s
            )
            final = (step >= room) & np.isposinf(end[rows])
            step = np.where(final, room, step)
            s = np.minimum(s + step, np.maximum(end[rows], s))
            edges.append((rows, s))
            new_tail, new_size = logs(rows, s)
            decay = (log_size - new_size) / step
            beyond = np.where(decay > _SLOWEST_DECAY, self.power * np.exp(new_size) / decay, np.inf)
            faded = ~(new_size > peak - 37)
            rest[rows] = np.where(final & ~faded, beyond, 0.0)
            # Stop short of where a power law would underflow.
            room = np.maximum(
                (new_tail - _LOG_SMALLEST_TAIL) * step / abs(log_tail - new_tail), 0.1
            )
            going = ~(final | faded) & (s < end[rows])
            state = rows, s, 2 * step, new_tail, new_size, np.maximum(peak, new_size), room
            rows, s, step, log_tail, log_size, peak, room = (array[going] for array in state)
        return edges, rest

    def jumps(self) -> list[tuple[Indices, Floats]]:
        """The rows and distances of the CDF's jumps and kinks."""
        points, rows = self.cells.breakpoints(), np.arange(len(self.x))
        found = [(rows.repeat(points.shape[1]), self.sign * (points - self.x[:, None]).ravel())]
        if self.cells.has_integer_atoms:
            origin = self.sign * self.x
            near = np.floor(origin + np.maximum(self.distance(1 - 1e-12), 0.0))
            counts = np.clip(origin + self.distance(1e-12) - near + 2, 0, _MOST_STEPS).astype(int)
            owners = rows.repeat(counts)
            steps = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
            found.append((owners, near[owners] + steps - origin[owners]))
        return found
