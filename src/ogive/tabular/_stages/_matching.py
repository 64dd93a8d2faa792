"""Learn the map that makes all rows' forecasts together agree with all their outcomes.

One mechanism gives counts their steps, ratings their scale and heaped values their atoms, and keeps
the far tails to what the outcomes support. At each threshold, the share of outcomes below it is
compared with the share that the out-of-fold forecasts expect. The map closes the gap as far as the
evidence goes, so one more row moves it by about one row's worth.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import gammaln, softmax

from ogive._jit import kernel
from ogive._threads import map_threads, row_slices
from ogive._typing import Floats
from ogive.tabular._model import OutcomeMap

_MOST_ATOMS = 500
_CHANCE = 3.0  # the squared z-score up to which a gap is put down to chance
_LEEWAY = 4  # a threshold moves by at most this many deviations of the forecasts for outcomes there
_SCALE_VALUES = 20
_NONE = 1e-3  # of a row
_NEIGHBOURS = 15
JITTER = 1e-13  # relative: how far tied knots are parted, so that a threshold can pass between them
JITTER_ERRORS = 1e4  # typical errors that are added to a knot's size first, for knots near zero
_EXTREMES = 10  # outcomes whose spacing says how far a tail goes on
# An atom takes in what lies within this many of the worst errors, up to half a step. So only an
# outcome that is always predicted exactly can fall between the steps of its lattice.
CELL_ERRORS = 8


@dataclass
class Support:
    """What is known of the outcomes' values. `lattice` may be empty.

    `extremes` are those of all the outcomes to be matched, and `span` is theirs with gross errors.
    """

    bounds: tuple[float, float]
    lattice: Floats
    spikes: Floats
    extremes: tuple[float, float]
    span: tuple[float, float]


class _Thresholds(NamedTuple):
    """Rising `cuts`, the outcome at each, and the weight observed below it.

    `sides` is 0 just below an atom, 1 just above it, and 0.5 where there is none.
    """

    cuts: Floats
    outcomes: Floats
    observed: Floats
    sides: Floats


@dataclass
class _MapEnd:
    """The map past an extreme outcome. Distances are from that outcome, and outwards.

    It starts `start` away, and no nearer than its outermost threshold's `move`. It has this `slope`
    for a `length` of the forecasts' units, and then comes back to the identity: rows out there are
    unlike those that it was learnt from.
    """

    start: float
    move: float
    slope: float
    length: float

    @property
    def turns(self) -> Floats:
        """The distances at which it stops drawing in, and at which it is the identity again."""
        first = self.slope * self.length
        if np.isinf(first):
            return np.empty(0)
        return np.array([first, first + 2 * abs(self._offset(first))])

    def latent(self, distances: Floats) -> Floats:
        """The forecasts' distances that are mapped to these."""
        left = np.interp(distances, self.turns, [1, 0]) if len(self.turns) else 1.0
        return distances + left * self._offset(np.minimum(distances, self.slope * self.length))

    def _offset(self, distances: Any) -> Any:
        drawn_in = self.start + distances * (1 / self.slope - 1)
        return np.maximum(drawn_in, self.move) if self.slope < 1 else self.move


class Matching:
    """Pools the forecasts of some rows, under each row of the (fits, rows) `weights`.

    `knots` is (rows, components, knots) at `levels`, and `shares` is (rows, components). `error` is
    a typical error, `worst` the greatest, and `deviations` the forecasts' mean absolute deviations.
    """

    def __init__(
        self,
        knots: Floats,
        shares: Floats,
        levels: Floats,
        y: Floats,
        weights: Floats,
        support: Support,
        error: float,
        worst: float,
        deviations: Floats,
    ) -> None:
        self.y, self.weights, self.support = y, weights, support
        self.error, self.worst = error, worst
        self.values, self.codes = np.unique(y, return_inverse=True)
        order, half = np.argsort(self.codes), _NEIGHBOURS // 2
        # Padded here, since SciPy 1.15's filter corrupts memory if its window outgrows the array.
        local = median_filter(np.pad(deviations[order], half, "edge"), _NEIGHBOURS)[half:-half]
        self.leeway = _LEEWAY * np.bincount(self.codes[order], local) / np.bincount(self.codes)
        self.grid = self._grid(knots)
        squares = weights**2

        def pool(rows: slice) -> Floats:
            cdfs = np.zeros((len(y[rows]), len(self.grid)))
            _add_cdfs(knots[rows], shares[rows], levels, self.grid, cdfs)
            expected = weights[:, rows] @ cdfs
            cdfs -= cdfs * cdfs
            return np.array([expected, squares[:, rows] @ cdfs])

        parts = map_threads(pool, row_slices(len(y), 2**16 // len(self.grid)))
        self.expected, self.variance = reduce(np.add, parts)

    def fit(self, which: int) -> OutcomeMap:
        """The map under one row of the weights."""
        weights = self.weights[which]
        counts = np.bincount(self.codes, weights > 0).astype(float)
        values, masses = self.values[counts > 0], np.bincount(self.codes, weights)[counts > 0]
        counts = counts[counts > 0]
        every = self._thresholds(values, counts, np.r_[0, np.cumsum(masses)])
        inside = (values[0] <= every.outcomes) & (every.outcomes <= values[-1])
        cuts, outcomes, observed, sides = (part[inside] for part in every)
        # Half a row is expected beyond a lone extreme, and less beyond one that recurs.
        observed[0] = masses[0] / counts[0] ** 2 / 2
        observed[-1] = masses.sum() - masses[-1] / counts[-1] ** 2 / 2
        leeway = np.interp(outcomes, self.values, self.leeway)
        moves = self._moves(which, _Thresholds(cuts, outcomes, observed, sides))
        points = cuts + np.clip(moves, -leeway, leeway)

        ordered = np.repeat(values, np.minimum(counts, _EXTREMES + 1).astype(np.intp))
        slopes, outer = np.empty(2), []
        for side, sign in enumerate((-1, 1)):
            end, value = -side, outcomes[-side]
            reach = abs(cuts[end] - value)
            # An extreme atom has two thresholds, and its own point lies between them.
            centre = points[end - sign] + value - cuts[end - sign] if reach else points[end]
            allowed = self._allowed_excess(side, ordered[::-sign], counts[end], reach)
            excess, length = self._tail(which, side, centre)
            slope = min(allowed / (excess + 1e-300), 1.0)
            # A few values are a scale, which holds for any row. Otherwise the tail is drawn in
            # only as far as these rows' forecasts went, and an unusual row can pass it.
            length = 0.0 if slope == 1 else np.inf if len(values) <= _SCALE_VALUES else length
            tail = _MapEnd(sign * (centre - value), sign * (points[end] - cuts[end]), slope, length)
            beyond = np.flatnonzero(sign * (every.outcomes - value) > 0)[::sign]
            distances, further = np.abs(every.cuts[beyond] - value), every.outcomes[beyond]
            turns, room = tail.turns, abs(self.support.bounds[side] - value)
            turns = turns[(distances.max(initial=reach) < turns) & (turns < room)]
            distances, further = np.r_[distances, turns], np.r_[further, value + sign * turns]
            slopes[side] = 1.0 if length < np.inf and slope * length < room else slope
            points[end] = value + sign * tail.latent(np.array(reach))
            outer.append(np.array([value + sign * tail.latent(distances), further])[:, ::sign])
        inner = _localised(points, cuts, outcomes, leeway)
        points, outcomes = np.hstack([outer[0], inner, outer[1]])
        return self._bounded(points, outcomes, slopes)

    def _moves(self, which: int, thresholds: _Thresholds) -> Floats:
        """How far to move each threshold."""
        cuts, _, observed, sides = thresholds
        weights, expected = self.weights[which], np.maximum.accumulate(self.expected[which])
        total, n_rows = weights.sum(), int(np.count_nonzero(weights))
        row = weights @ weights / total
        prior = np.interp(cuts, self.grid, expected)
        gaps, variance = observed - prior, np.interp(cuts, self.grid, self.variance[which])
        tops = np.flatnonzero(sides == 1)
        in_cells = ((part[tops] - part[tops - 1]) * n_rows / total for part in (observed, prior))
        trust = _trust(next(in_cells), next(in_cells), n_rows)
        # The non-negative garrote: no part of a gap that chance explains, most of a clear one.
        evidence = 1 - _CHANCE * (variance + row**2) / (gaps**2 + 1e-300)
        wanted = prior + np.maximum(evidence, trust) * gaps
        wanted[0], wanted[-1] = min(wanted[0], row), max(wanted[-1], total - row)
        wanted = np.maximum.accumulate(np.minimum(wanted, wanted[-1]))
        moves = np.interp(wanted, expected, self.grid) - cuts
        return np.where(moves * (wanted - prior) > 0, moves, 0)

    def _tail(self, which: int, side: int, point: float) -> tuple[float, float]:
        """Past this point: the expected excess summed over the rows, and how far any goes."""
        weights, expected = self.weights[which], self.expected[which]
        rows = (
            (weights.sum() - expected if side else expected) * weights.sum() / (weights @ weights)
        )
        beyond = np.maximum((2 * side - 1) * (self.grid - point), 0)
        farthest = beyond[rows < _NONE].min(initial=beyond.max())
        return float(abs(np.trapezoid(rows, beyond))), float(farthest)

    def _thresholds(self, values: Floats, counts: Floats, cumulative: Floats) -> _Thresholds:
        """One on each side of an atom, and others between outcomes, ever closer at the ends."""
        lattice, tied = self.support.lattice, np.flatnonzero(counts > 1)
        tied = tied[np.argsort(-counts[tied], kind="stable")[:_MOST_ATOMS]]
        atoms = np.unique(np.r_[values[tied], lattice, self.support.spikes])
        step = np.median(np.diff(lattice)) if len(lattice) > 1 else 0.0
        widest = np.where(np.isin(atoms, lattice), min(step / 2, CELL_ERRORS * self.worst), 0)
        halves = np.diff(atoms, prepend=-np.inf, append=np.inf) / 2
        lows, highs = (
            np.minimum(np.maximum(widest, self._jitter(atoms)), h)
            for h in (halves[:-1], halves[1:])
        )

        ends = 2 ** np.arange(int(np.log2(max(len(values) / 16, 1))) + 1) - 1
        ranks = np.r_[ends, len(values) - 1 - ends, np.linspace(0, len(values) - 1, 13).astype(int)]
        # Between outcomes, so that a saved model holds none but the two extremes.
        ranks = ranks[ranks < len(values) - 1]
        between = ((values[ranks] + values[ranks + 1]) / 2)[
            np.minimum(counts[ranks], counts[ranks + 1]) < 2
        ]
        plain = np.setdiff1d(np.r_[values[0], between, values[-1]], atoms)
        if np.isin(values, lattice).any():
            plain = plain[(plain < lattice[0]) | (plain > lattice[-1])]
        outcomes = np.r_[atoms, plain, atoms]
        before, after = (
            cumulative[np.searchsorted(values, outcomes, s)] for s in ("left", "right")
        )
        sides = np.repeat([0, 0.5, 1], [len(atoms), len(plain), len(atoms)])
        order = np.argsort(outcomes, kind="stable")
        cuts = np.maximum.accumulate(np.r_[atoms - lows, plain, atoms + highs][order])
        observed = (before + sides * (after - before))[order]
        return _Thresholds(cuts, outcomes[order], observed, sides[order])

    def _jitter(self, values: Any) -> Any:
        return JITTER * (np.abs(values) + JITTER_ERRORS * self.error)

    def _allowed_excess(self, side: int, inwards: Floats, ties: float, reach: float) -> float:
        """How far past the extreme the forecasts may reach in all: as far as a new record would."""
        distances = np.abs(inwards[: _EXTREMES + 1] - inwards[0])
        allowed = (
            3 * np.mean(distances[-1] - distances) + 2 * max(reach, self._jitter(inwards[0])) / ties
        )
        allowed += abs(self.support.extremes[side] - inwards[0])
        room = abs(self.support.bounds[side] - inwards[0])
        return float(min(allowed, room / 4) if room else allowed)

    def _bounded(self, points: Floats, outcomes: Floats, slopes: Floats) -> OutcomeMap:
        """Flat past each bound, and with strictly rising points, so that nothing is impossible."""
        for side, bound in enumerate(self.support.bounds):
            if np.isfinite(bound):
                place = side * len(points)
                point = points[-side] + (bound - outcomes[-side]) / slopes[side]
                points, outcomes = (
                    np.insert(points, place, point),
                    np.insert(outcomes, place, bound),
                )
                slopes[side] = 0.0
        return OutcomeMap(_kept_apart(points, self.error), outcomes, slopes)

    def _grid(self, knots: Floats) -> Floats:
        """Where to pool the CDFs: at the thresholds, among the forecasts, and far out."""
        low, high, counts = self.values[0], self.values[-1], np.bincount(self.codes).astype(float)
        cuts, outcomes, *_ = self._thresholds(self.values, counts, np.zeros(len(counts) + 1))
        cuts = cuts[(low <= outcomes) & (outcomes <= high)]
        sample = np.sort(knots[:: len(knots) // 100 + 1, :, 3:-3], axis=None)
        farthest = max(knots[..., -2].max() - high, low - knots[..., 1].min(), self.error)
        far = np.geomspace(self.error / 16, farthest, 24)
        common = self.values[np.argsort(-counts, kind="stable")[:16]]
        parts = [
            cuts,
            sample[:: len(sample) // 64 + 1],
            low - far,
            high + far,
            self.values[:4],
            self.values[-4:],
        ]
        return np.unique(
            np.concatenate(
                [*parts, common - self._jitter(common) / 2, common + self._jitter(common) / 2]
            )
        )


def _localised(points: Floats, cuts: Floats, outcomes: Floats, leeway: Floats) -> Floats:
    """(2, k) points and outcomes, with more at which the map is back to the identity.

    Between far-apart thresholds lie outcomes that may be predicted far more finely than theirs.
    """
    reach = 2 * np.abs(points - cuts) + leeway + np.abs(cuts - outcomes)
    wide = np.flatnonzero(np.diff(outcomes) > reach[1:] + reach[:-1])
    pins = np.column_stack(
        [outcomes[wide] + reach[wide], outcomes[wide + 1] - reach[wide + 1]]
    ).ravel()
    return np.insert([points, outcomes], np.repeat(wide + 1, 2), pins, axis=1)


def _trust(observed: Floats, expected: Floats, n_rows: float) -> float:
    """The posterior weight of the atoms' observed counts, against those expected.

    The outcomes' distribution is taken to be a Dirichlet process centred on the pooled forecasts.
    With concentration a, its posterior mean gives the counts the weight n / (n + a).
    """
    seen = observed > 0
    if not seen.any():
        return 0.0
    strength = np.geomspace(0.3, 300 * n_rows, 40)
    prior = np.outer(strength, np.maximum(expected[seen] / n_rows, 1e-12))
    evidence = np.sum(gammaln(prior + observed[seen]) - gammaln(prior), axis=1)
    evidence += (n_rows - observed[seen].sum()) * np.log(strength)
    evidence += gammaln(strength) - gammaln(strength + n_rows)
    return float(softmax(evidence) @ (n_rows / (n_rows + strength)))


def _kept_apart(points: Floats, unit: float) -> Floats:
    """The points, each made to exceed the one before by a few units in the last place."""
    rising = accumulate(points.tolist(), lambda last, x: max(x, last + 2e-15 * (abs(last) + unit)))
    return np.fromiter(rising, float)


@kernel
def _add_cdfs(knots: Floats, shares: Floats, levels: Floats, grid: Floats, cdfs: Floats) -> None:
    """Add each row's mixture of piecewise-linear CDFs to `cdfs`, which is (rows, grid)."""
    for row in range(len(knots)):
        for component in range(knots.shape[1]):
            x, share, place = knots[row, component], shares[row, component], 0
            while place < len(grid) and grid[place] < x[0]:
                place += 1
            for k in range(1, len(x)):
                rate = share * (levels[k] - levels[k - 1]) / (x[k] - x[k - 1])
                while place < len(grid) and grid[place] < x[k]:
                    cdfs[row, place] += share * levels[k - 1] + rate * (grid[place] - x[k - 1])
                    place += 1
            for rest in range(place, len(grid)):
                cdfs[row, rest] += share
