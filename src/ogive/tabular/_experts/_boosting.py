"""Gradient boosting of oblivious trees, which are quick to grow and to read."""

from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive._typing import Indices
from ogive.crossfit import Training
from ogive.tabular._experts._early_stopping import STAGE, Boosting, Growth
from ogive.tabular._predictors import BoostedTrees
from ogive.tabular._predictors._base import FeaturePredictor

_MOST_TREES, _MOST_SHALLOW_TREES = 1_000, 600
_DEEPEST = 8  # a leaf's number fits in a byte
_SEARCH_BLOCKS = 4  # splits are sought in this many runs of shuffled rows, an eighth of them each
_STEPS = 127  # of a tree's largest value, so that each leaf is stored in a byte
_SWEEPS = 8
_PACKED_TOTAL = 2.0**30 / _SEARCH_BLOCKS  # no sum overflows 32 bits, even if the runs coincide
_LEAF_PRIOR = 2.0  # rows' worth of shrinkage in each leaf


class GradientBoosting(Boosting):
    """Every node of a level asks the same question.

    The trees only rise with a feature whose entry in `directions` is 1, and fall if it is -1.
    """

    largest_block = 6_000

    def __init__(
        self,
        training: Training,
        depth: int | None = None,
        rate: float | None = None,
        from_line: bool = False,
    ) -> None:
        n_rows = len(training.live)
        self.depth = depth or int(np.clip(np.log2(n_rows) - 4, 6, _DEEPEST))
        # More rows bear larger steps, which keeps the number of trees nearly constant.
        self.rate = rate or float(np.clip(0.1 * (n_rows / 1000) ** 0.2, 0.06, 0.3))
        n_bins = int(np.clip(n_rows // (6 if depth is None else 40), 32, 255))
        most_trees = _MOST_TREES if self.depth == _DEEPEST else _MOST_SHALLOW_TREES
        self.directions: Indices | None = None
        super().__init__(training, n_bins, most_trees, from_line)

    def next_stage(self, growth: Growth) -> BoostedTrees:
        (n_features, n_rows), generator = growth.codes.shape, growth.generator
        block = int(np.clip(n_rows // (2 * _SEARCH_BLOCKS), min(n_rows, 8), self.largest_block))
        starts = block * generator.integers(n_rows // block, size=(STAGE, _SEARCH_BLOCKS))
        tried = min((n_features + 1) // 2, 12 + int(np.sqrt(n_features)))
        order = generator.random((STAGE, self.depth, n_features)).argsort(axis=2)
        candidates = np.ascontiguousarray(order[..., :tried])
        columns, bins = np.zeros((2, STAGE, self.depth), dtype=np.intp)
        values = np.zeros((STAGE, 2**self.depth), dtype=np.float32)
        rows = (growth.codes, self.n_bins, growth.residuals, growth.weights)
        sums, cells = np.empty(256, np.int64), np.zeros(128 << self.depth, np.int64)
        histograms = cells, np.empty(256, np.float32), sums, sums.view(np.int32)
        work = np.empty(n_rows, np.uint8), np.empty(n_rows, np.int64), np.empty((2**self.depth, 2))
        search = starts, block, candidates
        _boost(*rows, *search, self.rate, self.directions, columns, bins, values, histograms, work)
        units = np.abs(values).max(axis=1) / np.float32(_STEPS) + np.float32(1e-30)
        steps = np.round(values / units[:, None]).astype(np.int8)
        return BoostedTrees(0.0, columns, self.edges[columns, bins], steps, units)

    def joined(self, stages: list[BoostedTrees]) -> FeaturePredictor:
        return BoostedTrees.joined(stages)[0]


@kernel
def _best_cut(histograms: Any, n_leaves: int, width: int, n_bins: int, prior: Any) -> Any:
    """The bin that gains most over all leaves. Clears `cells`, which has `width` for each leaf."""
    cells, gains, sums, halves = histograms
    for b in range(width):
        gains[b] = 0
    for leaf in range(n_leaves):
        whole, first = 0, np.uint64(leaf * width)
        for pair in range(width >> 1):
            at = np.uint64(2 * pair)
            sums[at] = whole = whole + cells[first + at]
            at += np.uint64(1)
            sums[at] = whole = whole + cells[first + at]
        total, mass = np.float32(whole >> 32), np.float32(np.int32(whole))
        for b in range(width if whole else 0):
            left_mass, left = np.float32(halves[2 * b]), np.float32(halves[2 * b + 1])
            right, below, above = (
                total - left,
                left_mass + prior,
                max(mass - left_mass + prior, prior),
            )
            gains[b] += (left * left * above + right * right * below) / (below * above)
    for cell in range(n_leaves * width):
        cells[cell] = 0
    best = 0
    for b in range(n_bins - 1):
        if gains[b] > gains[best]:
            best = b
    return best, gains[best]


@kernel
def _pack(residuals: Any, weights: Any, packed: Any) -> Any:
    """Each row's weighted residual and weight, as the high and low halves of one integer.

    One exact addition then sums both. Returns the leaves' prior in the units of the weights.
    """
    size, mass = np.float32(1e-20), np.float32(_LEAF_PRIOR)
    for i in range(len(packed)):
        size += abs(weights[i] * residuals[i])
        mass += weights[i]
    high, low = np.float32(_PACKED_TOTAL) / size, np.float32(_PACKED_TOTAL) / mass
    for i in range(len(packed)):
        residual = np.int32(np.rint(high * weights[i] * residuals[i]))
        packed[i] = (np.int64(residual) << 32) + np.int32(np.rint(low * weights[i]))
    return low * np.float32(_LEAF_PRIOR)


@kernel
def _make_monotone(steps: Any, totals: Any, directions: Any, columns: Any) -> None:
    """Pool pairs of leaves that go the wrong way. A last sweep raises any that still do."""
    for sweep in range(_SWEEPS + 1):
        for level in range(len(columns)):
            sign, bit = directions[columns[level]], len(steps) >> (level + 1)
            for leaf in range(len(steps) if sign else 0):
                low, high = (leaf, leaf | bit) if sign > 0 else (leaf | bit, leaf)
                if leaf & bit or steps[low] <= steps[high]:
                    continue
                if sweep < _SWEEPS:
                    share = (totals[high, 1] + _LEAF_PRIOR) / (
                        totals[low, 1] + totals[high, 1] + 2 * _LEAF_PRIOR
                    )
                    steps[low] += share * (steps[high] - steps[low])
                steps[high] = steps[low]


@kernel
def _boost(
    codes: Any,
    n_bins: Any,
    residuals: Any,
    weights: Any,
    starts: Any,
    block: int,
    candidates: Any,
    rate: float,
    directions: Any,
    columns: Any,
    bins: Any,
    values: Any,
    histograms: Any,
    work: Any,
) -> None:
    """Fill in `columns`, `bins` and `values`, and take each tree off `residuals`."""
    n_rows, n_values = len(residuals), values.shape[1]
    cells, (leaves, packed, totals) = histograms[0], work
    for tree in range(len(values)):
        prior = _pack(residuals, weights, packed)
        for i in range(n_rows):
            leaves[i] = 0
        for level in range(columns.shape[1]):
            most = -1.0
            for k in range(candidates.shape[2]):
                column = candidates[tree, level, k]
                # Empty bins make up a length that vector instructions cover exactly.
                width = 1 + ((n_bins[column] - 1) | (7 if n_bins[column] > 4 else 1))
                for run in range(starts.shape[1]):
                    first, code = np.uint64(starts[tree, run]), codes[column]
                    for i in range(first, first + np.uint64(block)):
                        cells[leaves[i] * np.uint64(width) + code[i]] += packed[i]
                cut, gain = _best_cut(histograms, 1 << level, width, n_bins[column], prior)
                if gain > most:
                    most, columns[tree, level], bins[tree, level] = gain, column, cut
            chosen, limit = codes[columns[tree, level]], np.uint8(bins[tree, level])
            for i in range(n_rows):
                leaves[i] = 2 * leaves[i] + (chosen[i] > limit)
        for k in range(n_values):
            totals[k, 0] = totals[k, 1] = 0
        for i in range(n_rows):
            totals[leaves[i], 0] += weights[i] * residuals[i]
            totals[leaves[i], 1] += weights[i]
        steps, unit = values[tree], 1e-30
        for k in range(n_values):
            steps[k] = rate * totals[k, 0] / (totals[k, 1] + _LEAF_PRIOR)
        if directions is not None:  # or this is not even compiled
            _make_monotone(steps, totals, directions, columns[tree])
        for k in range(n_values):
            unit = max(unit, abs(steps[k]) / _STEPS)
        for k in range(n_values):
            steps[k] = unit * np.rint(steps[k] / unit)
        for i in range(n_rows):
            residuals[i] -= steps[leaves[i]]
