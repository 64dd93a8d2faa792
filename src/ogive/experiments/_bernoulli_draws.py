"""Trials of the Bernoulli designs, reduced in closed form to what the estimators need."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Mask
from ogive.cdf import Statistics
from ogive.datasets import fixed_design_levels, sparse_weights
from ogive.measures import Uniform

FOLDS = 5


class Setting(NamedTuple):
    """A point of the experiment: n rows and d components, of which s have true weight."""

    n: int
    d: int
    s: int


class Trial(NamedTuple):
    """The true weights, and the statistics of each fold."""

    point: Setting
    weights: Floats
    statistics: Statistics


class FixedDesign:
    """Row j is `1 - v_j (1 + e_i)` with `i = j mod d`, so d sums of v say all about a fold.

    Consecutive blocks of d rows go to each fold in turn.
    """

    def __init__(self, n: int, d: int) -> None:
        self.n, self.d, self.levels = n, d, fixed_design_levels(n, d)
        cells = np.arange(n) % (FOLDS * d)
        sums = [np.bincount(cells, self.levels**power, FOLDS * d) for power in range(3)]
        ones, plain, squares = np.array(sums, float).reshape(3, FOLDS, d)
        self._rows, shortfall = ones.sum(axis=1), _times_b(plain)
        self._x = self._rows[:, None] - shortfall
        halves = _times_b(squares[:, :, None] * np.eye(d))
        self._xx = _times_b(halves.swapaxes(1, 2)) + self._x[:, None] - shortfall[:, :, None]

    def draw(self, s: int, trial: int) -> tuple[Floats, Mask]:
        """The true weights and the outcomes of a trial."""
        rng = np.random.default_rng([self.n, self.d, s, trial])
        weights = sparse_weights(self.d, s, rng)
        return weights, _outcomes(rng.random(self.n), self.levels, weights)

    def reduced(self, weights: Floats, y: Mask) -> Trial:
        """A trial's statistics, in one pass over its outcomes."""
        ones, plain = _sums_of_successes(y, self.levels, FOLDS * self.d).reshape(2, FOLDS, self.d)
        successes = ones.sum(axis=1)
        xy = successes[:, None] - _times_b(plain)
        point = Setting(self.n, self.d, int(np.count_nonzero(weights)))
        return Trial(point, weights, _statistics(self._rows, self._x, self._xx, successes, xy))


def fixed_trials(point: Setting, count: int) -> Iterator[Trial]:
    """Independent trials at one point. A design is no part of a longer one, so none is shared."""
    design = FixedDesign(point.n, point.d)
    return (design.reduced(*design.draw(point.s, trial)) for trial in range(count))


def random_trial(points: Sequence[Setting], trial: int) -> Iterator[Trial]:
    """One trial at every point, from the first rows and columns of one uniform matrix.

    Points that differ in n alone share their weights and outcomes too. Row j is in fold j mod 5.
    """
    sizes, shapes = sorted({p.n for p in points}), sorted({(p.d, p.s) for p in points})
    width, rng = shapes[-1][0], np.random.default_rng([len(points), trial])
    truths = np.zeros((width, len(shapes)))
    for place, (d, s) in enumerate(shapes):
        truths[:d, place] = sparse_weights(d, s, rng)
    # The products of (1, x) with (1, x, y), where there is a y for each shape.
    sums = np.zeros((FOLDS, 1 + width, 1 + width + len(shapes)))
    for start, stop in pairwise([0, *sizes]):
        for fold in range(FOLDS):
            X = rng.random((len(range(start + (fold - start) % FOLDS, stop, FOLDS)), width))
            y = rng.random((len(X), len(shapes))) < X @ truths
            block = np.column_stack([np.ones(len(X)), X, y])
            sums[fold] += block[:, : 1 + width].T @ block
        for point in (p for p in points if p.n == stop):
            place = shapes.index((point.d, point.s))
            x, outcome = slice(1, 1 + point.d), 1 + width + place
            plain = sums[:, 0, 0].copy(), sums[:, 0, x], sums[:, x, x]
            statistics = _statistics(*plain, sums[:, 0, outcome], sums[:, x, outcome])
            yield Trial(point, truths[: point.d, place], statistics)


def _statistics(rows: Floats, x: Floats, xx: Floats, y: Floats, xy: Floats) -> Statistics:
    """From each fold's sums. On [0, 1), a component's CDF less the outcome's step is `y - x`."""
    pairs = xx - xy[:, :, None] - xy[:, None] + y[:, None, None]
    singles = np.array([pairs.diagonal(axis1=1, axis2=2), y[:, None] - xy, x - xy])
    return Statistics(Uniform(0, 1), rows, rows - y, singles, pairs, int(rows.sum()))


def _times_b(values: Floats) -> Floats:
    """Multiply the last axis by `I + 11'`."""
    return values + values.sum(axis=-1, keepdims=True)


@kernel
def _outcomes(uniforms: Floats, levels: Floats, weights: Floats) -> Mask:
    y = np.empty(levels.size, np.bool_)
    for start in range(0, y.size, weights.size):
        for i in range(min(weights.size, y.size - start)):
            y[start + i] = uniforms[start + i] < 1 - levels[start + i] * (1 + weights[i])
    return y


@kernel
def _sums_of_successes(y: Mask, levels: Floats, cells: int) -> Floats:
    sums = np.zeros((2, cells))
    for start in range(0, y.size, cells):
        for cell in range(min(cells, y.size - start)):
            sums[0, cell] += y[start + cell]
            sums[1, cell] += y[start + cell] * levels[start + cell]
    return sums
