"""Tree experts for censored times: a forest with Kaplan-Meier leaves, and boosted hazards.

Both start from Cox's model, whose index is their first feature. Both grow extremely randomised
trees on a few targets at once, one for each period of the follow-up.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.crossfit import Expert, Training
from ogive.tabular._experts._early_stopping import binned
from ogive.tabular._experts._forest import next_uniform, pooled_cuts
from ogive.tabular._pooling import CROWD
from ogive.tabular._predictors import Features, TreeSum
from ogive.tabular._survival._curves import (
    BoostedCurves,
    ForestCurves,
    LinkedCurves,
    MeanCurves,
    SurvivalPredictor,
)
from ogive.tabular._survival._grid import at_places
from ogive.tabular._survival._regression import LinkedRegression, cells_of

_PERIODS = 4
_FOLD_TREES = 30
_MOST_TREE_ROWS = 10_000
_MOST_FEATURES = 200
_MOST_ROUNDS, _PATIENCE, _RATE = 300, 25, 0.1
_LEAF_PRIOR, _PERIOD_PRIOR = 5.0, 10.0  # expected events that hold a leaf's steps towards zero


class _TreeExpert(Expert):
    """What both experts share: binned features, and periods with equal shares of the events."""

    def __init__(self, cox: LinkedRegression) -> None:
        super().__init__(cox.training)
        self.cox, data = cox, cox.training
        events = np.bincount(data.y[:, 0].astype(np.intp), data.y[:, 1], cox.n_nodes + 1)[1:]
        middles = (np.cumsum(events) - events / 2) / events.sum()
        self.periods = np.minimum(_PERIODS * middles, _PERIODS - 1).astype(np.intp)

    def merged(self, predictors: list[SurvivalPredictor]) -> MeanCurves:
        return MeanCurves(predictors)

    def _binned(self, start: LinkedCurves, rows: Indices) -> tuple[Any, Any, Indices]:
        """Codes (features, rows) with the index first, their cuts, and their places in a row."""
        features = self.training.features
        is_wide = features.shape[1] > _MOST_FEATURES
        columns = start.location.columns if is_wide else np.arange(features.shape[1])
        codes, cuts = (
            _codes_and_cuts(features[:, columns]) if is_wide else self.training.shared(_all_codes)
        )
        index = start.location.predict(features).astype(np.float32)
        own_codes, own_cuts = _codes_and_cuts(index[:, None])
        codes = np.vstack([own_codes, codes]).take(rows, axis=1)
        return codes, np.vstack([own_cuts, cuts]), np.r_[0, columns + 1]


class SurvivalForest(_TreeExpert):
    """Trees that split on who outlasts the middle of each period. Cox fills in censored rows."""

    def fit(self, rows: Indices, generator: np.random.Generator) -> ForestCurves:
        data, start = self.training, self.cox.fit(rows, generator)
        codes, cuts, places = self._binned(start, rows)
        y, survival = data.y[rows], start.predict(data.features[rows])
        edges = np.searchsorted(self.periods, np.arange(_PERIODS + 1))
        middles = np.minimum((edges[:-1] + edges[1:]) // 2, len(self.periods) - 1)
        onward = survival[:, middles] / np.maximum(at_places(survival, y[:, :1]), 1e-300)
        alive = np.where(y[:, 1:] > 0, y[:, :1] > middles + 1, np.minimum(onward, 1))
        targets = np.column_stack([alive, np.ones(len(rows))]).astype(np.float32)
        size = min(len(rows), _MOST_TREE_ROWS)
        expected = np.cumsum(data.weights[rows]) * (size / data.weights[rows].sum())
        tried = min(len(codes), 2 + int(2 * np.sqrt(len(codes))))
        nodes, roots = _empty_nodes(_FOLD_TREES * (2 * size // CROWD + 2)), []
        state = generator.integers(1, 2**63, size=1, dtype=np.uint64)
        members, sizes, used, leaves = [], [], 0, 0
        for _ in range(_FOLD_TREES):
            # Systematic sampling: rows come as often as their weights say, and equal ones once.
            drawn = np.searchsorted(expected, np.arange(size) + generator.uniform(0.01, 0.99))
            roots.append(used)
            used, spans = _grow(
                codes, targets, drawn, tried, CROWD, size, 0.0, state, *nodes, used, leaves
            )
            sizes.append(spans[:, 1] - spans[:, 0])
            shifts = np.repeat(spans[:, 1] - np.cumsum(sizes[-1]), sizes[-1])
            members.append(drawn[np.arange(size) + shifts])  # leaf by leaf
            leaves += len(spans)
        return ForestCurves(
            start.location,
            _tree_sum(np.array(roots), nodes, used, cuts, places),
            np.r_[0, np.concatenate(sizes).cumsum()].astype(np.int32),
            cells_of(y).astype(np.uint8)[np.concatenate(members)],
            len(self.periods),
            0.5 / len(rows),
        )


class BoostedHazards(_TreeExpert):
    """Small trees that correct Cox's hazard in each period. The folds choose how many."""

    def __init__(self, cox: LinkedRegression) -> None:
        super().__init__(cox)
        self._losses: dict[int, Floats] = {}

    def fit(self, rows: Indices, generator: np.random.Generator) -> BoostedCurves:
        return self._boost(rows, rows[:0], generator, self._best_rounds())[0]

    def fit_fold(self, fold: int) -> BoostedCurves:
        train, test = self.training.folds.pairs[fold]
        generator = self.training.generator(fold)
        curves, self._losses[fold] = self._boost(train, test, generator, _MOST_ROUNDS)
        return curves

    def settled(self, predictors: dict[int, BoostedCurves]) -> dict[int, BoostedCurves]:
        def shortened(curves: BoostedCurves) -> BoostedCurves:
            trees = curves.trees
            end = np.r_[trees.roots, len(trees.columns)][min(rounds, len(trees.roots))]
            kept = trees.columns[:end], trees.cuts[:end], trees.links[:end]
            steps = curves.steps[: np.count_nonzero(kept[0] < 0)]
            return replace(curves, trees=TreeSum(trees.roots[:rounds], *kept), steps=steps)

        rounds = self._best_rounds()
        return {fold: shortened(curves) for fold, curves in predictors.items()}

    def _best_rounds(self) -> int:
        return int(np.argmin(sum(self._losses[fold] for fold in sorted(self._losses)))) + 1

    def _boost(
        self, train: Indices, test: Indices, generator: np.random.Generator, rounds: int
    ) -> tuple[BoostedCurves, Floats]:
        """The predictor, and the test rows' loss after each round."""
        data, start, rows = self.training, self.cox.fit(train, generator), np.r_[train, test]
        codes, cuts, places = self._binned(start, rows)
        hazards = np.diff(start.cumulative_hazards(data.features[rows]), axis=1, prepend=0)
        hazards = hazards.clip(1e-6, 30)
        place, event = data.y[rows].T[:, :, None]
        ends = np.arange(1, len(self.periods) + 1)
        # The mean share of an interval that passes before an event in it.
        lived = np.where(
            events := event * (place == ends),
            1 / hazards - 1 / np.expm1(hazards),
            np.clip(place - ends + 1, 0, 1),
        )
        by_period, weights = np.eye(_PERIODS)[self.periods], data.weights[rows, None]
        seen, expected = (weights * (part @ by_period) for part in (events, lived * hazards))
        depth = int(np.clip(np.log2(seen[: len(train)].sum() + 1) - 6, 3, 6))
        nodes, roots = _empty_nodes(rounds * 2 ** (depth + 1)), np.empty(rounds, np.intp)
        steps, losses = np.empty((rounds * 2**depth, _PERIODS), np.float32), np.zeros(rounds)
        state = generator.integers(1, 2**63, size=1, dtype=np.uint64)
        count, used, leaves = _add_trees(
            codes, seen, expected, len(train), depth, state, *nodes, roots, steps, losses
        )
        losses[count:] = losses[count - 1]
        trees = _tree_sum(roots[:count], nodes, used, cuts, places)
        return BoostedCurves(start, trees, steps[:leaves].copy(), self.periods), losses


def _codes_and_cuts(features: Features) -> tuple[Any, Any]:
    cuts = pooled_cuts(features[:: len(features) // 500 + 1])
    return binned(features, cuts), cuts


def _all_codes(training: Training) -> tuple[Any, Any]:
    return _codes_and_cuts(training.features)


def _empty_nodes(count: int) -> tuple[Any, Any, Any]:
    return np.empty(count, np.int16), np.zeros(count, np.uint8), np.empty(count, np.int32)


def _tree_sum(roots: Indices, nodes: Any, used: int, cuts: Any, places: Indices) -> TreeSum:
    columns, bins, links = (part[:used] for part in nodes)
    forks = columns >= 0
    values = np.where(forks, cuts[columns, bins], np.float32(0))
    return TreeSum(
        roots, np.where(forks, places[columns], -1).astype(np.int16), values, links.copy()
    )


@kernel
def _grow(
    codes: Any,
    targets: Any,
    rows: Any,
    tried: int,
    smallest: int,
    depth: int,
    prior: float,
    state: Any,
    columns: Any,
    bins: Any,
    links: Any,
    root: int,
    first_leaf: int,
) -> tuple[int, Any]:
    """Grow a tree from node `root`. Return the next free node, and each leaf's span of `rows`.

    `targets` has a row's four weighted targets and then its weight. `rows` is put in the order of
    the spans. No leaf has fewer than `smallest` rows.
    """
    order, spare = np.arange(len(codes)), np.empty_like(rows)
    spans = np.empty((2 * len(rows) // smallest + 2, 3), np.intp)
    leaves, own = np.empty((len(spans), 2), np.intp), np.empty((5, len(rows)), np.float32)
    xs, total = np.empty(len(rows), np.uint8), np.empty(5)
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(rows), 0
    node, used, n_leaves = 0, 1, 0
    while node < used:
        start, stop, level = spans[node, 0], spans[node, 1], spans[node, 2]
        members, size = rows[start:stop], stop - start
        best, best_cut, most, seen = -1, np.uint8(0), -1.0, 0
        may_split = size >= 2 * smallest and level < depth
        for m in range(5 if may_split else 0):
            running = np.float32(0)
            for i in range(size):
                own[m, i] = targets[members[i], m]
                running += own[m, i]
            total[m] = running
        for k in range(len(codes) if may_split else 0):
            swap = k + int(next_uniform(state) * (len(codes) - k))
            order[k], order[swap] = order[swap], order[k]
            feature, low, high = codes[order[k]], np.uint8(255), np.uint8(0)
            for i in range(size):
                xs[i] = feature[members[i]]
                low, high = min(low, xs[i]), max(high, xs[i])
            if low == high:
                continue
            cut = np.uint8(low + int(next_uniform(state) * (high - low)))
            a = b = c = d = mass = count = np.float32(0)
            for i in range(size):
                left = np.float32(xs[i] <= cut)
                a, b, c = a + left * own[0, i], b + left * own[1, i], c + left * own[2, i]
                d, mass, count = d + left * own[3, i], mass + left * own[4, i], count + left
            if min(count, size - count) < smallest:
                continue
            rest = (total[0] - a) ** 2 + (total[1] - b) ** 2 + (total[2] - c) ** 2
            gain = (a * a + b * b + c * c + d * d) / (mass + prior)
            gain += (rest + (total[3] - d) ** 2) / (total[4] - mass + prior)
            if gain > most:
                best, best_cut, most = order[k], cut, gain
            seen += 1
            if seen == tried:
                break
        columns[root + node] = best
        if best < 0:
            links[root + node] = first_leaf + n_leaves
            leaves[n_leaves, 0], leaves[n_leaves, 1] = start, stop
            n_leaves += 1
        else:
            n_left = n_right = 0
            for i in range(size):
                row = members[i]
                members[n_left] = spare[n_right] = row
                is_left = codes[best, row] <= best_cut
                n_left, n_right = n_left + is_left, n_right + 1 - is_left
            for i in range(n_right):
                members[n_left + i] = spare[i]
            bins[root + node], links[root + node] = best_cut, root + used
            spans[used, 0], spans[used, 1], spans[used, 2] = start, start + n_left, level + 1
            spans[used + 1, 0], spans[used + 1, 1] = start + n_left, stop
            spans[used + 1, 2] = level + 1
            used += 2
        node += 1
    return root + used, leaves[:n_leaves]


@kernel
def _add_trees(
    codes: Any,
    seen: Any,
    expected: Any,
    n_train: int,
    depth: int,
    state: Any,
    columns: Any,
    bins: Any,
    links: Any,
    roots: Any,
    steps: Any,
    losses: Any,
) -> tuple[int, int, int]:
    """Boost the (rows, periods) `expected` events towards those `seen`, under Poisson's loss.

    Rows from `n_train` on are only watched. Returns the numbers of trees, nodes and leaves.
    """
    targets, rows = np.empty((n_train, 5), np.float32), np.arange(n_train)
    gaps, masses, factors = np.empty(_PERIODS), np.empty(_PERIODS), np.empty(steps.shape)
    zero: Any = np.intp(0)  # with a literal, Numba would compile `_grow` once more
    used, leaves, best, loss = zero, zero, 0, 0.0
    for tree in range(len(roots)):
        for row in range(n_train):
            gap = mass = 0.0
            for m in range(_PERIODS):
                gap, mass = gap + seen[row, m] - expected[row, m], mass + expected[row, m]
                targets[row, m] = gap
            targets[row, 4], rows[row] = mass, row
        roots[tree], tried, smallest = used, min(len(codes), 32), zero + 2 * CROWD
        used, spans = _grow(
            codes, targets, rows, tried, smallest, depth, _LEAF_PRIOR, state,
            columns, bins, links, used, leaves,
        )  # fmt: skip
        for leaf in range(len(spans)):
            members, gap, mass = rows[spans[leaf, 0] : spans[leaf, 1]], 0.0, 0.0
            for m in range(_PERIODS):
                own_gap = own_mass = 0.0
                for row in members:
                    own_gap += seen[row, m] - expected[row, m]
                    own_mass += expected[row, m]
                gaps[m], masses[m], gap, mass = own_gap, own_mass, gap + own_gap, mass + own_mass
            shared = gap / (mass + _LEAF_PRIOR)
            for m in range(_PERIODS):
                step = shared + (gaps[m] - masses[m] * shared) / (masses[m] + _PERIOD_PRIOR)
                steps[leaves, m] = _RATE * min(step, 3.0)
                factors[leaves, m] = np.exp(steps[leaves, m])
                for row in members:
                    expected[row, m] *= factors[leaves, m]
            leaves += 1
        for row in range(n_train, len(seen)):
            node = roots[tree]
            while columns[node] >= 0:
                node = links[node] + (codes[columns[node], row] > bins[node])
            for m in range(_PERIODS):
                change = expected[row, m] * (factors[links[node], m] - 1)
                loss += change - seen[row, m] * steps[links[node], m]
                expected[row, m] += change
        losses[tree] = loss
        best = tree if loss <= losses[best] else best
        if tree - best >= _PATIENCE:
            return tree + 1, used, leaves
    return len(roots), used, leaves
