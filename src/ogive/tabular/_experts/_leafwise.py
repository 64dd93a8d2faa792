"""Gradient boosting of trees grown best leaf first, which find the local effects in many rows."""

from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive.crossfit import Training
from ogive.tabular._experts._early_stopping import STAGE, Boosting, Growth
from ogive.tabular._predictors import TreeSum

_MOST_TREES = 600
_LEAVES = 127
_LEAST_MASS = 8.0  # rows' worth on each side of a split, among those searched
_LEAF_PRIOR = 4.0  # rows' worth of shrinkage in each leaf
_BLOCKS = 16  # of the shuffled rows, half of which are searched for each tree
_MOST_SEARCHED = 40_000
_SHARE = 0.6


class LeafwiseBoosting(Boosting):
    """Each tree takes its shape from some rows and features, and its values from every row."""

    def __init__(self, training: Training, from_line: bool = False) -> None:
        super().__init__(training, 255, _MOST_TREES, from_line)
        self.rate = 0.1 * (len(training.live) / 30_000) ** 0.25

    def next_stage(self, growth: Growth) -> TreeSum:
        by_row = np.ascontiguousarray(growth.codes.T)
        return self.joined([self._next_tree(growth, by_row) for _ in range(STAGE)])

    def joined(self, stages: list[TreeSum]) -> TreeSum:
        starts = np.cumsum([0, *(len(each.cuts) for each in stages)]).tolist()
        parts = [
            (t.roots + start, t.columns, t.cuts, (t.links + start) * (t.columns >= 0))
            for t, start in zip(stages, starts, strict=False)
        ]
        return TreeSum(*map(np.concatenate, zip(*parts, strict=True)))

    def _next_tree(self, growth: Growth, by_row: Any) -> TreeSum:
        (n_rows, n_features), generator = by_row.shape, growth.generator
        size = min(n_rows, 2 * _MOST_SEARCHED) // _BLOCKS
        blocks = np.sort(generator.permutation(n_rows // size)[: _BLOCKS // 2])
        rows = (size * blocks[:, None] + np.arange(size)).ravel().astype(np.uint32)
        tried = np.sort(generator.permutation(n_features)[: int(np.ceil(_SHARE * n_features))])
        ends = np.append(0, np.cumsum(self.n_bins[tried]))
        residuals, weights = growth.residuals, growth.weights
        columns, bins, links = _grow(
            by_row, residuals, weights, rows, tried.astype(np.uint32), ends.astype(np.uint32)
        )
        root = np.zeros(1, np.intp)
        leaves = TreeSum(root, columns, bins, links).leaves(by_row)
        values = np.zeros(len(columns), np.float32)
        _step(leaves[0], residuals, weights, self.rate, values)
        return TreeSum(
            root, columns, np.where(columns < 0, values, self.edges[columns, bins]), links
        )


@kernel
def _step(leaves: Any, residuals: Any, weights: Any, rate: float, values: Any) -> None:
    """Fill in each leaf's value, and take it off the residuals."""
    totals = np.zeros((len(values), 2))
    for i in range(len(leaves)):
        totals[leaves[i], 0] += weights[i] * residuals[i]
        totals[leaves[i], 1] += weights[i]
    for k in range(len(values)):
        values[k] = rate * totals[k, 0] / (totals[k, 1] + _LEAF_PRIOR)
    for i in range(len(leaves)):
        residuals[i] -= values[leaves[i]]


@kernel
def _count(
    by_row: Any, residuals: Any, weights: Any, rows: Any, tried: Any, ends: Any, cells: Any
) -> None:
    """Add these rows to `cells`, a (residual, weight) pair for each bin of each feature tried."""
    for row in rows:
        codes, weight = by_row[row], weights[row]
        residual = weight * residuals[row]
        for k in range(len(tried)):
            cell = np.uint64(2) * (ends[k] + codes[tried[k]])
            cells[cell] += residual
            cells[cell + np.uint64(1)] += weight


@kernel
def _best_split(cells: Any, ends: Any, work: Any) -> Any:
    """The gain of a leaf's best split, the place of its feature among those tried, and its bin."""
    prior, least = np.float32(_LEAF_PRIOR), np.float32(_LEAST_MASS)
    most, best, best_bin = np.float32(0), 0, 0
    sums, masses, gains = work[0], work[1], work[2]
    for k in range(len(ends) - 1):
        own, count = cells[2 * ends[k] :], np.intp(ends[k + 1] - ends[k])
        total = mass = np.float32(0)
        for b in range(count):
            total, mass = total + own[2 * b], mass + own[2 * b + 1]
            sums[b], masses[b] = total, mass
        if mass < 2 * least:
            break
        whole, better = total * total / (mass + prior), 0
        for b in range(count):
            left, right, rest = sums[b], total - sums[b], mass - masses[b]
            gain = left * left / (masses[b] + prior) + right * right / (rest + prior) - whole
            gains[b] = gain if min(masses[b], rest) >= least else np.float32(0)
            better += gains[b] > most
        for b in range(count if better else 0):
            if gains[b] > most * np.float32(1.0001):  # rounding must not break ties
                most, best, best_bin = gains[b], k, b
    return most, best, best_bin


@kernel
def _grow(by_row: Any, residuals: Any, weights: Any, rows: Any, tried: Any, ends: Any) -> Any:
    """A tree's columns, bins and links, as in `TreeSum`. A leaf's link is to itself."""
    columns, bins = np.full(2 * _LEAVES, -1, np.int16), np.zeros(2 * _LEAVES, np.uint8)
    links, spare = np.arange(2 * _LEAVES).astype(np.int32), np.empty_like(rows)
    cells, work = np.zeros((_LEAVES, 2 * ends[-1]), np.float32), np.empty((3, 256), np.float32)
    # For each leaf: its node, its span of `rows`, and its best feature and bin.
    leaves, gains = np.zeros((_LEAVES, 5), np.intp), np.zeros(_LEAVES)
    _count(by_row, residuals, weights, rows, tried, ends, cells[0])
    leaves[0, 2], used = len(rows), 1
    gains[0], leaves[0, 3], leaves[0, 4] = _best_split(cells[0], ends, work)
    for new in range(1, _LEAVES):
        old = 0
        for leaf in range(new):
            old = leaf if gains[leaf] > gains[old] else old
        if gains[old] <= 0:
            break
        node, start, stop, cut = leaves[old, 0], leaves[old, 1], leaves[old, 2], leaves[old, 4]
        column, members, n_left, n_right = tried[leaves[old, 3]], rows[start:stop], 0, 0
        columns[node], bins[node], links[node] = column, cut, used
        for row in members:
            members[n_left] = spare[n_right] = row
            is_left = by_row[row, column] <= cut
            n_left, n_right = n_left + is_left, n_right + 1 - is_left
        for i in range(n_right):
            members[n_left + i] = spare[i]
        # Only the smaller child is counted. The other is what remains of its parent.
        left, right = (new, old) if n_left < n_right else (old, new)
        leaves[left, 0], leaves[left, 1], leaves[left, 2] = used, start, start + n_left
        leaves[right, 0], leaves[right, 1], leaves[right, 2] = used + 1, start + n_left, stop
        smaller, larger, used = cells[new], cells[old], used + 2
        _count(
            by_row, residuals, weights, rows[leaves[new, 1] : leaves[new, 2]], tried, ends, smaller
        )
        for cell in range(len(larger)):
            larger[cell] -= smaller[cell]
        for leaf in (old, new):
            gains[leaf], leaves[leaf, 3], leaves[leaf, 4] = _best_split(cells[leaf], ends, work)
    return columns[:used], bins[:used], links[:used]
