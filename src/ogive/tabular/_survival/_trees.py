"""Tree experts for censored times: a forest with Kaplan-Meier leaves, and boosted hazards.

Both start from Cox's model, whose index is their first feature. Both grow extremely randomised
trees on a few targets at once, one for each period of the follow-up.
"""

from dataclasses import replace
from typing import Any, NamedTuple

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
    cumulative_hazard,
)
from ogive.tabular._survival._grid import at_places
from ogive.tabular._survival._regression import LinkedRegression, cells_of

_PERIODS = 4
_FOLD_TREES = 40
_MOST_TREE_ROWS = 10_000
_MOST_FEATURES = 200
_MOST_ROUNDS, _PATIENCE, _RATE = 300, 25, 0.1
_LEAF_PRIOR, _PERIOD_PRIOR = 5.0, 10.0  # expected events that hold a leaf's steps towards zero


class _Start(NamedTuple):
    """Cox's model of some rows, and for all rows its (rows, nodes) cumulative `hazards`.

    `codes` are the (features, rows) bins between `cuts`, with Cox's index first. `places` are
    those features' places in a row that starts with the index.
    """

    cox: LinkedCurves
    hazards: Floats
    codes: Any
    cuts: Any
    places: Indices

    def trees(self, roots: Indices, nodes: Any, used: int) -> TreeSum:
        columns, bins, links = (part[:used] for part in nodes)
        forks = columns >= 0
        cuts = np.where(forks, self.cuts[columns, bins], np.float32(0))
        columns = np.where(forks, self.places[columns], -1).astype(np.int16)
        return TreeSum(roots, columns, cuts, links.copy())


class CoxStarts:
    """What both experts share: each fold's start, and periods with equal shares of the events."""

    def __init__(self, cox: LinkedRegression) -> None:
        self.cox, data = cox, cox.training
        events = np.bincount(data.y[:, 0].astype(np.intp), data.y[:, 1], cox.n_nodes + 1)[1:]
        middles = (np.cumsum(events) - events / 2) / max(events.sum(), 1)
        self.periods = np.minimum(_PERIODS * middles, _PERIODS - 1).astype(np.intp)
        self._made: dict[bytes, _Start] = {}

    def of(self, rows: Indices, generator: np.random.Generator) -> _Start:
        if (key := rows.tobytes()) not in self._made:
            data, cox = self.cox.training, self.cox.fit(rows, generator)
            is_wide = data.features.shape[1] > _MOST_FEATURES
            columns = cox.location.columns if is_wide else np.arange(data.features.shape[1])
            others = _binned(data.features[:, columns]) if is_wide else data.shared(_all_binned)
            index = cox.location.predict(data.features)[:, None]
            codes, cuts = map(
                np.vstack, zip(_binned(index.astype(np.float32)), others, strict=True)
            )
            hazards = cumulative_hazard(cox.link, cox.thresholds - index)
            self._made[key] = _Start(cox, hazards, codes, cuts, np.append(0, columns + 1))
        return self._made[key]


class _TreeExpert(Expert):
    def __init__(self, starts: CoxStarts) -> None:
        super().__init__(starts.cox.training)
        self.starts, self.periods = starts, starts.periods

    def merged(self, predictors: list[SurvivalPredictor]) -> MeanCurves:
        return MeanCurves(predictors)


class SurvivalForest(_TreeExpert):
    """Trees, each on half the rows, that split on who outlasts the middle of each period.

    Cox's model fills that in for censored rows.
    """

    def fit(self, rows: Indices, generator: np.random.Generator) -> ForestCurves:
        data, start = self.training, self.starts.of(rows, generator)
        y, survival = data.y[rows], np.exp(-start.hazards[rows])
        edges = np.searchsorted(self.periods, np.arange(_PERIODS + 1))
        middles = np.minimum((edges[:-1] + edges[1:]) // 2, len(self.periods) - 1)
        onward = survival[:, middles] / np.maximum(at_places(survival, y[:, :1]), 1e-300)
        targets = np.ones((len(rows), _PERIODS + 1), np.float32)
        targets[:, :-1] = np.where(y[:, 1:] > 0, y[:, :1] > middles + 1, np.minimum(onward, 1))
        size = min(max(len(rows) // 2, CROWD), _MOST_TREE_ROWS)
        # Systematic sampling in a new order for each tree: rows come as often as their weights say.
        drawn, weights = np.empty((_FOLD_TREES, size), np.intp), data.weights[rows]
        marks = (np.arange(size) + 0.5) * (weights.sum() / size)
        for own in drawn:
            order = generator.permutation(len(rows))
            own[:] = order[weights[order].cumsum().searchsorted(marks)]
        codes = start.codes.take(rows, axis=1)
        tried = min(len(codes), 2 + int(2 * np.sqrt(len(codes))))
        nodes = _empty_nodes(_FOLD_TREES * (2 * size // CROWD + 2))
        roots, ends = np.empty(_FOLD_TREES, np.intp), np.zeros(len(nodes[0]), np.int32)
        state = generator.integers(1, 2**63, size=1, dtype=np.uint64)
        used, leaves = _grow(
            codes, targets, drawn, tried, CROWD, size, 0.0, state, *nodes, roots, ends, 0, 0
        )
        return ForestCurves(
            start.cox.location,
            start.trees(roots, nodes, used),
            ends[: leaves + 1].copy(),
            cells_of(y).astype(np.uint8)[drawn.ravel()],
            len(self.periods),
            0.5 / len(rows),
        )


class BoostedHazards(_TreeExpert):
    """Small trees that correct Cox's hazard in each period. The folds choose how many."""

    def __init__(self, starts: CoxStarts) -> None:
        super().__init__(starts)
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
            end = trees.roots[rounds] if rounds < len(trees.roots) else len(trees.columns)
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
        data, start, rows = self.training, self.starts.of(train, generator), np.append(train, test)
        hazards = np.diff(start.hazards[rows], axis=1, prepend=0).clip(1e-6, 30)
        (place, event), weights = data.y[rows].T, data.weights[rows, None]
        lived = (place[:, None] - np.arange(len(self.periods))).clip(0, 1)
        cells = np.flatnonzero(event), place[event > 0].astype(np.intp) - 1
        # The mean share of an interval that passes before an event in it.
        lived[cells] = 1 / hazards[cells] - 1 / np.expm1(hazards[cells])
        expected = weights * (lived * hazards @ np.eye(_PERIODS)[self.periods])
        seen, codes = np.zeros(expected.shape), start.codes.take(rows, axis=1)
        seen[cells[0], self.periods[cells[1]]] = weights[cells[0], 0]
        depth = int(np.clip(np.log2(seen[: len(train)].sum() + 1) - 6, 3, 6))
        nodes, roots = _empty_nodes(rounds * 2 ** (depth + 1)), np.empty(rounds, np.intp)
        steps, losses = np.empty((rounds * 2**depth, _PERIODS), np.float32), np.zeros(rounds)
        state = generator.integers(1, 2**63, size=1, dtype=np.uint64)
        count, used, leaves = _add_trees(
            codes, seen, expected, len(train), depth, state, *nodes, roots, steps, losses
        )
        losses[count:] = losses[count - 1]
        trees = start.trees(roots[:count], nodes, used)
        return BoostedCurves(start.cox, trees, steps[:leaves].copy(), self.periods), losses


def _binned(features: Features) -> tuple[Any, Any]:
    cuts = pooled_cuts(features[:: len(features) // 500 + 1])
    return binned(features, cuts), cuts


def _all_binned(training: Training) -> tuple[Any, Any]:
    return _binned(training.features)


def _empty_nodes(count: int) -> tuple[Any, Any, Any]:
    return np.empty(count, np.int16), np.zeros(count, np.uint8), np.empty(count, np.int32)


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
    roots: Any,
    ends: Any,
    used: int,
    leaves: int,
) -> tuple[int, int]:
    """Grow a tree on each line of `rows`, after `used` nodes and `leaves`. Return their new counts.

    `targets` has a row's four weighted targets and then its weight. The rows are put in the order
    of their leaves, and `ends[k + 1]` is where those of the k-th new leaf end, `smallest` or more.
    """
    n_rows, first_leaf = rows.shape[1], leaves
    order, spare = np.empty(len(codes), np.intp), np.empty(n_rows, np.intp)
    for k in range(len(codes)):
        order[k] = k
    stack, own = np.empty((min(depth, n_rows) + 2, 4), np.intp), np.empty((5, n_rows), np.float32)
    xs, total = np.empty(n_rows, np.uint8), np.empty(5)
    for tree in range(len(rows)):
        roots[tree], start, height = used, 0, 1
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = used, n_rows, 0, 0
        used += 1
        while height:
            height -= 1
            # The first `flat` features in `order` are known not to vary in this node.
            node, stop, level = stack[height, 0], stack[height, 1], stack[height, 2]
            members, size, flat = rows[tree, start:stop], stop - start, stack[height, 3]
            best, best_cut, most, seen = -1, np.uint8(0), -1.0, 0
            may_split = size >= 2 * smallest and level < depth
            for m in range(5 if may_split else 0):
                running = np.float32(0)
                for i in range(size):
                    own[m, i] = targets[np.uintp(members[i]), m]
                    running += own[m, i]
                total[m] = running
            for k in range(flat, len(codes) if may_split else 0):
                swap = k + int(next_uniform(state) * (len(codes) - k))
                order[k], order[swap] = order[swap], order[k]
                feature, low, high = codes[order[k]], np.uint8(255), np.uint8(0)
                for i in range(size):
                    xs[i] = feature[np.uintp(members[i])]
                for i in range(size):
                    low, high = min(low, xs[i]), max(high, xs[i])
                if low == high:
                    order[k], order[flat] = order[flat], order[k]
                    flat += 1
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
            columns[node] = best
            if best < 0:
                links[node], start = leaves, stop
                leaves += 1
                ends[leaves - first_leaf] = tree * n_rows + stop
                continue
            n_left = n_right = 0
            for i in range(size):
                row = members[i]
                members[np.uintp(n_left)] = spare[np.uintp(n_right)] = row
                is_left = codes[best, np.uintp(row)] <= best_cut
                n_left, n_right = n_left + is_left, n_right + 1 - is_left
            for i in range(n_right):
                members[n_left + i] = spare[i]
            bins[node], links[node] = best_cut, used
            for side in range(2):  # the right child waits under the left
                stack[height, 0], stack[height, 1] = used + 1 - side, stop - side * n_right
                stack[height, 2], stack[height, 3] = level + 1, flat
                height += 1
            used += 2
    return used, leaves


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
    targets, rows = np.empty((n_train, 5), np.float32), np.empty((1, n_train), np.intp)
    gaps, masses, factors = np.empty(_PERIODS), np.empty(_PERIODS), np.empty(steps.shape)
    ends = np.zeros(len(steps) + 1, np.int32)
    used, leaves, best, loss = 0, 0, 0, 0.0
    for tree in range(len(roots)):
        for row in range(n_train):
            gap = mass = 0.0
            for m in range(_PERIODS):
                gap, mass = gap + seen[row, m] - expected[row, m], mass + expected[row, m]
                targets[row, m] = gap
            targets[row, 4], rows[0, row] = mass, row
        tried, smallest = min(len(codes), 32), 2 * CROWD
        used, last = _grow(
            codes, targets, rows, tried, smallest, depth, _LEAF_PRIOR, state,
            columns, bins, links, roots[tree:], ends, used, leaves,
        )  # fmt: skip
        for leaf in range(last - leaves):
            members, gap, mass = rows[0, ends[leaf] : ends[leaf + 1]], 0.0, 0.0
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
