"""Which columns drive the noise: a rank test of the absolute residuals against each column.

Ranks make the test's level the same for any shape of noise. A column enters through 1, 2 and 4
piecewise-linear functions of itself, which catch a trend, a bowl, and a step or a wave.
"""

import numpy as np
from scipy.special import chdtri

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.solvers.grouped import Columns, in_pieces

# The chance that constant noise is called uneven, shared among the three tests.
_LEVELS = np.array([0.01, 0.006, 0.004])
_FREEDOMS = np.array([1, 2, 4])
# In standard deviations of the column.
_CLIP, _KNOT = 2.5, 0.85


class DriverTest:
    """Tests columns for a link with `sizes`, the absolute residuals.

    The chance of a false alarm is shared among `count` candidates.
    """

    def __init__(self, sizes: Floats, weights: Floats, count: int):
        self._weights, self._bars = weights, chdtri(_FREEDOMS, _LEVELS / count)
        self._scores = weights * _squared_rank_scores(sizes, weights)

    def excess(self, columns: Columns, index: Indices) -> Floats:
        """By how much each column's statistic passes its critical value, if it does."""
        if not columns.is_sparse:
            columns.transpose()
            parts = in_pieces(
                lambda piece: self.excess_of_rows(columns.values, index[piece]),
                index.size,
                4 * columns.n_rows,
            )
            return np.concatenate(parts)
        matrix, excess = columns.values, np.empty(index.size)
        bounds, rows = matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp)
        _test_sparse(matrix.data, rows, bounds, index, *self._arguments, excess)
        return excess

    def excess_of_rows(self, values: Floats, index: Indices) -> Floats:
        """As `excess`, for candidates that are the rows of a dense array."""
        excess, values = np.empty(index.size), values.view()
        values.flags.writeable = False  # as the columns are, so that it compiles once
        _test_dense(values, index, *self._arguments, excess)
        return excess

    @property
    def _arguments(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self._weights, self._scores, self._bars, np.empty((5, 6))


def _squared_rank_scores(sizes: Floats, weights: Floats) -> Floats:
    """The mean of u^2 over each value's span of the ranks u, with mean 0 and variance 1."""
    # Single precision makes ties of values that differ only by rounding.
    rounded = (sizes / (sizes.max() or 1.0)).astype(np.float32)
    places = np.unique(rounded, return_inverse=True)[1]
    masses = np.bincount(places, weights) / weights.sum()
    upper = np.cumsum(masses)
    lower = upper - masses
    scores = (upper**2 + upper * lower + lower**2 - 1) / 3
    return scores[places] / np.sqrt(4 / 45)


@kernel
def _test_dense(
    values: Floats,
    index: Indices,
    weights: Floats,
    scores: Floats,
    bars: Floats,
    table: Floats,
    excess: Floats,
) -> None:
    for i in range(index.size):
        excess[i] = _test_column(values[index[i]], weights, scores, bars, table)


@kernel
def _test_sparse(
    values: Floats,
    rows: Indices,
    bounds: Indices,
    index: Indices,
    weights: Floats,
    scores: Floats,
    bars: Floats,
    table: Floats,
    excess: Floats,
) -> None:
    """One last entry stands for all of a column's zeros."""
    total = 0.0
    for weight in weights:
        total += weight
    x, w, s = np.empty(weights.size + 1), np.empty(weights.size + 1), np.empty(weights.size + 1)
    for i in range(index.size):
        first, n = bounds[index[i]], bounds[index[i] + 1] - bounds[index[i]]
        x[n], w[n], s[n] = 0.0, total, 0.0
        for t in range(n):
            x[t], w[t], s[t] = values[first + t], weights[rows[first + t]], scores[rows[first + t]]
            w[n] -= w[t]
            s[n] -= s[t]
        n += n < weights.size
        excess[i] = _test_column(x[:n], w[:n], s[:n], bars, table)


@kernel
def _test_column(x: Floats, weights: Floats, scores: Floats, bars: Floats, table: Floats) -> float:
    total = mean = square = 0.0
    for t in range(x.size):
        total += weights[t]
        mean += weights[t] * (x[t] - x[0])
        square += weights[t] * (x[t] - x[0]) ** 2
    variance = (square - mean**2 / total) / total
    if not variance > 0:
        return -np.inf
    centre, scale = x[0] + mean / total, 1 / np.sqrt(variance)

    # The functions are ramps: a and b start at the centre, c and d further out. Those on opposite
    # sides never overlap, and `a * c = c * (c + _KNOT)`, so few sums are needed.
    a1 = b1 = c1 = d1 = a2 = b2 = c2 = d2 = ay = by = cy = dy = 0.0
    for t in range(x.size):
        u, w, y = min(max((x[t] - centre) * scale, -_CLIP), _CLIP), weights[t], scores[t]
        a, b, c, d = max(u, 0.0), max(-u, 0.0), max(u - _KNOT, 0.0), max(-u - _KNOT, 0.0)
        a1, b1, c1, d1 = a1 + w * a, b1 + w * b, c1 + w * c, d1 + w * d
        a2, b2, c2, d2 = a2 + w * a * a, b2 + w * b * b, c2 + w * c * c, d2 + w * d * d
        ay, by, cy, dy = ay + y * a, by + y * b, cy + y * c, dy + y * d
    ac, bd = c2 + _KNOT * c1, d2 + _KNOT * d1

    # Products of 1, a - b, a + b, c, d with each other and with the scores, upper triangle.
    table[0, 0], table[0, 1], table[0, 2] = total, a1 - b1, a1 + b1
    table[0, 3], table[0, 4], table[0, 5] = c1, d1, 0.0
    table[1, 1], table[1, 2], table[1, 3], table[1, 4] = a2 + b2, a2 - b2, ac, -bd
    table[2, 2], table[2, 3], table[2, 4] = a2 + b2, ac, bd
    table[3, 3], table[3, 4], table[4, 4] = c2, 0.0, d2
    table[1, 5], table[2, 5], table[3, 5], table[4, 5] = ay - by, ay + by, cy, dy
    statistic, best = 0.0, -np.inf
    for i in range(5):
        if table[i, i] > 1e-9 * total:
            statistic += table[i, 5] ** 2 / table[i, i]
            for k in range(i + 1, 5):
                for j in range(k, 6):
                    table[k, j] -= table[i, k] / table[i, i] * table[i, j]
        if i == 1 or i == 2 or i == 4:
            best = max(best, statistic - bars[i // 2])
    return best
