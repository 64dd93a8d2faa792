"""Extremely randomised trees."""

from typing import Any

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Indices
from ogive.crossfit import Expert, Training
from ogive.tabular._predictors import Forest

_TREES = 120
_MIN_FOLD_TREES = 24
_MAX_ROWS = 40_000  # for one tree, which bounds the size of the model
_ALL_NODES = 2_500_000


class ExtraTrees(Expert):
    """Each node takes the best of one random cut for each feature. The folds share the trees."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self.by_column = np.ascontiguousarray(training.features.T)

    def fit(self, rows: Indices, generator: np.random.Generator, count: int = _TREES) -> Forest:
        data, size = self.training, min(len(rows), _MAX_ROWS)
        smallest = 2 + 2 * size * _TREES // _ALL_NODES
        y, weights = data.y.astype(np.float32), data.weights.astype(np.float32)
        tried = min(len(self.by_column), 12 + int(np.sqrt(len(self.by_column))))
        nodes: list[Any] = [np.empty(2 * size, dtype) for dtype in (np.int16, np.float32, np.int32)]
        trees = []
        for _ in range(count):
            drawn = rows if size == len(rows) else np.sort(generator.choice(rows, size, False))
            state = generator.integers(1, 2**63, size=1, dtype=np.uint64)
            used = _grow(
                self.by_column, y, weights, drawn.astype(np.uint32), tried, smallest, state, *nodes
            )
            columns, cuts, links = (array[:used].copy() for array in nodes)
            trees.append(Forest(np.zeros(1, np.intp), columns, cuts, links, data.outcomes))
        return self.merged(trees)

    def fit_fold(self, fold: int) -> Forest:
        pairs = self.training.folds.pairs
        count = max(_TREES // len(pairs), _MIN_FOLD_TREES)
        return self.fit(pairs[fold][0], self.training.generator(fold), count)

    def merged(self, predictors: list[Forest]) -> Forest:
        starts = np.cumsum([0, *(len(forest.cuts) for forest in predictors)]).tolist()
        parts = [
            (f.roots + start, f.columns, f.cuts, f.links + np.int32(start) * (f.columns >= 0))
            for f, start in zip(predictors, starts, strict=False)
        ]
        roots, columns, cuts, links = map(np.concatenate, zip(*parts, strict=True))
        return Forest(roots, columns, cuts, links, predictors[0].outcomes)


@inline
def _uniform(state: Any) -> float:
    """A linear congruential step: the seed lives in the caller, so threads cannot disturb it."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@kernel
def _grow(
    by_column: Any,
    y: Any,
    weights: Any,
    rows: Any,
    tried: int,
    smallest: int,
    state: Any,
    columns: Any,
    cuts: Any,
    links: Any,
) -> int:
    """Grow one tree on `rows`, depth first, and return its number of nodes."""
    n_features, n_rows = len(by_column), len(rows)
    order = np.arange(n_features)
    xs, ws = np.empty(n_rows, np.float32), np.empty(n_rows, np.float32)
    rs, spare = np.empty(n_rows, np.float32), np.empty(n_rows, np.uint32)
    pending = np.empty((n_rows + 1, 3), np.intp)
    pending[0, 0], pending[0, 1], pending[0, 2] = 0, 0, n_rows
    depth = used = 1
    while depth:
        depth -= 1
        node, start, stop = pending[depth, 0], pending[depth, 1], pending[depth, 2]
        members, size = rows[start:stop], stop - start
        base = y[members[0]]
        mass = total = spread = np.float32(0)
        for i in range(size):
            ws[i] = weights[members[i]]
            rs[i] = ws[i] * (y[members[i]] - base)
            mass, total, spread = mass + ws[i], total + rs[i], spread + abs(rs[i])
        best, best_cut, most, seen = -1, np.float32(0), -1.0, 0
        for k in range(n_features if size >= smallest and spread > 0 else 0):
            swap = k + int(_uniform(state) * (n_features - k))
            order[k], order[swap] = order[swap], order[k]
            feature = by_column[order[k]]
            low = high = feature[members[0]]
            for i in range(size):
                xs[i] = feature[members[i]]
                low = xs[i] if xs[i] < low else low
                high = xs[i] if xs[i] > high else high
            if low == high:
                continue
            cut = np.float32(low + _uniform(state) * (high - low))
            cut = cut if cut < high else low
            left_mass = left_total = np.float32(0)
            for i in range(size):
                goes_left = np.float32(xs[i] <= cut)
                left_mass += goes_left * ws[i]
                left_total += goes_left * rs[i]
            excess = left_total - left_mass * total / mass
            gain = float(excess * excess) / max(float(left_mass * (mass - left_mass)), 1e-30)
            if gain > most * 1.0001:  # rounding must not break ties
                best, best_cut, most = order[k], cut, gain
            seen += 1
            if seen == tried or size == 2:
                break
        columns[node] = best
        if best < 0:
            drawn, remaining = 0, _uniform(state) * mass - ws[0]
            while remaining > 0 and drawn < size - 1:
                drawn += 1
                remaining -= ws[drawn]
            cuts[node], links[node] = base + total / mass, members[drawn]
            continue
        feature, n_left, n_right = by_column[best], 0, 0
        for i in range(size):
            row = members[i]
            members[n_left] = spare[n_right] = row
            is_left = feature[row] <= best_cut
            n_left, n_right = n_left + is_left, n_right + 1 - is_left
        for i in range(n_right):
            members[n_left + i] = spare[i]
        cuts[node], links[node] = best_cut, used
        middle = start + n_left
        pending[depth, 0], pending[depth, 1], pending[depth, 2] = used + 1, middle, stop
        pending[depth + 1, 0], pending[depth + 1, 1], pending[depth + 1, 2] = used, start, middle
        depth, used = depth + 2, used + 2
    return used
