"""Gradient boosting of oblivious trees, with early stopping."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.crossfit import Expert, Training
from ogive.tabular._experts._linear import Trend
from ogive.tabular._predictors import Average, BoostedTrees, FeaturePredictor, Features, Sum, add_trees

_STAGE = 20  # trees between looks at the test rows
_PATIENCE = 3  # stages without progress
_PROGRESS = 1e-3
_MOST_TREES, _MOST_SHALLOW_TREES = 1_000, 600
_DEEPEST = 8  # a leaf's number fits in a byte
_SEARCH_BLOCKS = 4  # splits are sought in this many runs of shuffled rows, an eighth of them each
_MAX_BLOCK = 6_000
_STEPS = 127  # of a tree's largest value, so that each leaf is stored in a byte
_LEAF_PRIOR = 2.0  # rows' worth of shrinkage in each leaf


@dataclass
class _Growth:
    """A fit in progress. `codes` is (features, rows): the bin of each value."""

    start: FeaturePredictor | None
    offset: float
    codes: NDArray[np.uint8]
    residuals: NDArray[np.float32]
    weights: NDArray[np.float32]
    generator: np.random.Generator
    stages: list[tuple[Any, Any, Any]] = field(default_factory=list)


class GradientBoosting(Expert):
    """Least squares, stopped at the one number of trees that is best over all the folds.

    `stages` is that number, in twenties, once the folds have chosen it. The trees learn what is
    left by the `first` expert, if there is one.
    """

    first: Expert | None = None

    def __init__(self, training: Training, depth: int | None = None, rate: float | None = None):
        super().__init__(training)
        n_rows = len(training.live)
        self.depth = depth or int(np.clip(np.log2(n_rows) - 4, 6, _DEEPEST))
        self.most_stages = (
            _MOST_TREES if self.depth == _DEEPEST else _MOST_SHALLOW_TREES
        ) // _STAGE
        # More rows bear larger steps, which keeps the number of trees nearly constant.
        self.rate = rate or float(np.clip(0.1 * (n_rows / 1000) ** 0.2, 0.06, 0.3))
        n_bins = int(np.clip(n_rows // (6 if depth is None else 40), 32, 255))
        self.edges = _bin_edges(training.features, n_bins)
        self.n_bins = np.isfinite(self.edges).sum(axis=1) + 1
        self.codes = binned(training.features, self.edges)
        self.stages = self.most_stages
        self._watched: dict[int, tuple[_Growth, Floats]] = {}

    def fit(self, rows: Indices, generator: np.random.Generator) -> FeaturePredictor:
        return self._finished(self._start(rows, generator), self.stages)

    def fit_fold(self, fold: int) -> FeaturePredictor:
        data = self.training
        train, test = data.folds.pairs[fold]
        growth = self._start(train, data.generator(fold))
        probes = np.ascontiguousarray(data.features[test].T)
        errors = _trees(growth, 0).predict(data.features[test]) - data.y[test]
        losses = [float(data.weights[test] @ errors**2)]
        while len(losses) <= self.most_stages and not _stalled(losses):
            add_trees(probes, *self._grow(growth, _STAGE), errors)
            losses.append(float(data.weights[test] @ errors**2))
        self._watched[fold] = (
            growth,
            np.pad(losses, (0, self.most_stages + 1 - len(losses)), "edge"),
        )
        return _trees(growth, len(losses) - 1)

    def settled(self, predictors: dict[int, Any]) -> dict[int, Any]:
        """Each fold stops where the other folds did best, so that its own test has no say."""
        curves = {fold: self._watched[fold][1] for fold in sorted(predictors)}
        total = np.sum(list(curves.values()), axis=0)
        self.stages = int(np.argmin(total))
        # Forwards in time the others include later folds, and one fold alone has no others.
        alone = len(curves) == 1 or self.training.folds.kind == "time"
        return {
            fold: self._finished(
                self._watched[fold][0], int(np.argmin(total - (0 if alone else curve)))
            )
            for fold, curve in curves.items()
        }

    def merged(self, predictors: list[Any]) -> Average:
        growths = (self._watched[fold][0] for fold in sorted(self._watched))
        return Average([self._finished(growth, self.stages) for growth in growths])

    def _start(self, rows: Indices, generator: np.random.Generator) -> _Growth:
        data, rows = self.training, generator.permutation(rows)
        weights = data.weights[rows].astype(np.float32)
        start = self.first and self.first.fit(rows, generator)
        left = data.y[rows] - (start.predict(data.features[rows]) if start else 0.0)
        offset = float(np.average(left, weights=weights))
        residuals, codes = (left - offset).astype(np.float32), self.codes.take(rows, axis=1)
        growth = _Growth(start, offset, codes, residuals, weights, generator)
        self._grow(growth, 0)
        return growth

    def _finished(self, growth: _Growth, stages: int) -> FeaturePredictor:
        while len(growth.stages) <= stages:
            self._grow(growth, _STAGE)
        return _trees(growth, stages)

    def _grow(self, growth: _Growth, count: int) -> tuple[Any, Any, Any]:
        """Add a stage of `count` trees, and return their columns, cuts and values."""
        (n_features, n_rows), generator = growth.codes.shape, growth.generator
        block = int(np.clip(n_rows // (2 * _SEARCH_BLOCKS), min(n_rows, 8), _MAX_BLOCK))
        starts = block * generator.integers(n_rows // block, size=(count, _SEARCH_BLOCKS))
        tried = min((n_features + 1) // 2, 12 + int(np.sqrt(n_features)))
        order = generator.random((count, self.depth, n_features)).argsort(axis=2)
        candidates = np.ascontiguousarray(order[..., :tried])
        columns, bins = np.zeros((2, count, self.depth), dtype=np.intp)
        values = np.zeros((count, 2**self.depth), dtype=np.float32)
        rows = (growth.codes, self.n_bins, growth.residuals, growth.weights)
        _boost(*rows, starts, block, candidates, self.rate, columns, bins, values)
        growth.stages.append((columns, self.edges[columns, bins], values))
        return growth.stages[-1]


class BoostingFromLine(GradientBoosting):
    """Trees alone are flat where rows are few. Added to a line, they leave it its slope there."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self.first = Trend(training)


def _trees(growth: _Growth, stages: int) -> FeaturePredictor:
    arrays = zip(*growth.stages[: stages + 1], strict=True)
    columns, cuts, values = map(np.concatenate, arrays)
    units = np.abs(values).max(axis=1) / np.float32(_STEPS) + np.float32(1e-30)
    steps = np.round(values / units[:, None]).astype(np.int8)
    trees = BoostedTrees(growth.offset, columns, cuts, steps, units)
    return trees if growth.start is None else Sum([growth.start, trees])


def _stalled(losses: list[float]) -> bool:
    earlier = losses[:-_PATIENCE]
    return bool(earlier) and min(losses[-_PATIENCE:]) >= (1 - _PROGRESS) * min(earlier)


def binned(features: Features, edges: NDArray[np.float32]) -> NDArray[np.uint8]:
    """(features, rows): how many of its feature's `edges` each value exceeds."""
    codes = np.empty(features.shape[::-1], dtype=np.uint8)
    for row, cuts, column in zip(codes, edges, features.T, strict=True):
        row[:] = np.searchsorted(cuts, column)
    return codes


def _bin_edges(features: Features, n_bins: int) -> NDArray[np.float32]:
    """(features, n_bins) upper edges, halfway between values and padded with infinity."""
    ordered = np.sort(features[:: len(features) // 50_000 + 1], axis=0)
    edges = np.full((ordered.shape[1], n_bins), np.inf, dtype=np.float32)
    for row, column in zip(edges, ordered.T, strict=True):
        steps = np.flatnonzero(column[1:] > column[:-1])
        if len(steps) >= n_bins:
            wanted = np.arange(1, n_bins) * len(column) // n_bins
            steps = np.unique(steps[np.minimum(np.searchsorted(steps, wanted), len(steps) - 1)])
        row[: len(steps)] = (column[steps] + column[steps + 1]) / 2
    return edges


@kernel
def _best_cut(cells: Any, n_leaves: int, n_bins: int, gains: Any, sums: Any, masses: Any) -> Any:
    """The bin that gains most over all leaves. Clears `cells`, of (residual, weight) pairs."""
    prior = np.float32(_LEAF_PRIOR)
    for b in range(n_bins):
        gains[b] = 0
    for leaf in range(n_leaves):
        row = cells[2 * leaf * n_bins : 2 * (leaf + 1) * n_bins]
        total = mass = np.float32(0)
        for b in range(n_bins):
            total += row[2 * b]
            mass += row[2 * b + 1]
            row[2 * b] = row[2 * b + 1] = 0
            sums[b], masses[b] = total, mass
        if mass > 0:
            for b in range(n_bins):
                left, right = sums[b], total - sums[b]
                gains[b] += left * left / (masses[b] + prior)
                gains[b] += right * right / (mass - masses[b] + prior)
    best = 0
    for b in range(n_bins - 1):
        if gains[b] > gains[best]:
            best = b
    return best, gains[best]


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
    columns: Any,
    bins: Any,
    values: Any,
) -> None:
    """Fill in `columns`, `bins` and `values`, and take each tree off `residuals`."""
    n_rows, n_values = len(residuals), values.shape[1]
    leaves = np.empty(n_rows, np.uint8)
    cells = np.zeros(256 * n_values, np.float32)
    gains, sums, masses = np.zeros(256, np.float32), np.zeros(256, np.float32), cells[:256].copy()
    totals = np.empty((n_values, 2))
    for tree in range(len(values)):
        leaves[:] = 0
        for level in range(columns.shape[1]):
            most = -1.0
            for column in candidates[tree, level]:
                width = np.uint64(n_bins[column])
                for start in starts[tree]:
                    rows = slice(start, start + block)
                    code, leaf, r, w = (
                        codes[column, rows],
                        leaves[rows],
                        residuals[rows],
                        weights[rows],
                    )
                    for i in range(block):
                        cell = np.uint64(2) * (leaf[i] * width + code[i])
                        cells[cell] += w[i] * r[i]
                        cells[cell + np.uint64(1)] += w[i]
                cut, gain = _best_cut(cells, 1 << level, n_bins[column], gains, sums, masses)
                if gain > most:
                    most, columns[tree, level], bins[tree, level] = gain, column, cut
            chosen, limit = codes[columns[tree, level]], np.uint8(bins[tree, level])
            for i in range(n_rows):
                leaves[i] = 2 * leaves[i] + (chosen[i] > limit)
        totals[:] = 0
        for i in range(n_rows):
            totals[leaves[i], 0] += weights[i] * residuals[i]
            totals[leaves[i], 1] += weights[i]
        steps, unit = values[tree], 1e-30
        for k in range(n_values):
            steps[k] = rate * totals[k, 0] / (totals[k, 1] + _LEAF_PRIOR)
            unit = max(unit, abs(steps[k]) / _STEPS)
        for k in range(n_values):
            steps[k] = unit * np.rint(steps[k] / unit)
        for i in range(n_rows):
            residuals[i] -= steps[leaves[i]]
