"""Extremely randomised trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Indices
from ogive.crossfit import Expert, Training
from ogive.tabular._experts._early_stopping import binned
from ogive.tabular._pooling import CROWD, pooled
from ogive.tabular._predictors import Features, Forest

_TREES = 120
_MIN_FOLD_TREES = 24
_MAX_ROWS = 40_000  # for one tree, which bounds the size of the model
_FULLY_GROWN = 3_500  # rows, past which the smallest nodes are left whole, to keep the file small
_PILOT_TREES = 5
_AFFORDABLE_CELLS = 400_000  # rows times the features that a node tries
_MOST_OUTCOMES = 1_000
_RANKED_CUTS, _EVEN_CUTS = 600, 400  # at most, for each feature


class ExtraTrees(Expert):
    """Each node takes the best of one random cut for each feature. The folds share the trees.

    The trees see only pooled outcomes and binned features, so they hold no row's own numbers.
    """

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        live = training.live
        self.cuts = pooled_cuts(training.features[live[:: len(live) // _MAX_ROWS + 1]])
        self.codes = binned(training.features, self.cuts, np.uint16)
        order = live[np.argsort(training.outcomes[live])]
        ordered = training.outcomes[order]
        self.outcomes, starts = np.unique(
            pooled(ordered, max(2, len(live) // _MOST_OUTCOMES)), return_index=True
        )
        self.floors = ordered[starts[1:]]
        self.heights = np.interp(self.outcomes, ordered, training.y[order])
        self.step = float(np.ptp(self.heights)) / 127 or 1.0
        self._choose_tried()

    def _choose_tried(self) -> None:
        """Trying few features averages better, but trying many finds the one that decides."""
        n_features = len(self.codes)
        few = min(n_features, 12 + int(np.sqrt(n_features)))
        self.tried = many = min(n_features, max(few, _AFFORDABLE_CELLS // len(self.training.live)))
        if many > few:
            greedy, self.tried = self._pilot_error(), few
            self.tried = many if greedy < self._pilot_error() else few

    def _pilot_error(self) -> float:
        data = self.training
        train, test = data.folds.pairs[0]
        means = self.fit(train, data.generator(), _PILOT_TREES).predict(data.features[test])
        return float(data.weights[test] @ np.abs(means - data.y[test]))

    def fit(self, rows: Indices, generator: np.random.Generator, count: int = _TREES) -> Forest:
        data, size, n_features = self.training, min(len(rows), _MAX_ROWS), len(self.codes)
        smallest = 2 + int(np.sqrt(size / _FULLY_GROWN))
        places = np.searchsorted(self.floors, data.outcomes, side="right")
        y, weights = self.heights[places].astype(np.float32), data.weights.astype(np.float32)
        columns, bins = np.empty(2 * size * count, np.int16), np.empty(size * count, np.uint16)
        members, means = np.empty(size * count, np.uint32), np.empty(size * count, np.float32)
        roots, nodes, leaves = np.empty(count, np.intp), 0, 0
        by_row = (np.empty(size, kind) for kind in (np.uint16, np.float32, np.float32, np.uint32))
        work = *by_row, np.empty((2 * size, 2), np.uint32)
        for tree in range(count):
            drawn = rows if size == len(rows) else np.sort(generator.choice(rows, size, False))
            state = generator.integers(1, 2**63, size=1, dtype=np.uint64)
            free = columns[nodes:], bins[nodes - leaves :], members[leaves:], means[leaves:]
            rules = np.arange(n_features), self.tried, smallest
            used = _grow(
                self.codes, y, weights, drawn.astype(np.uint32), *rules, state, work, *free
            )
            roots[tree], nodes, leaves = nodes, nodes + used, leaves + (used + 1) // 2
        members = members[:leaves]
        return Forest(
            roots,
            columns[:nodes].astype(np.min_scalar_type(-n_features)),
            bins[: nodes - leaves].astype(np.min_scalar_type(self.cuts.shape[1])),
            self.cuts,
            places.astype(np.min_scalar_type(len(self.outcomes)))[members],
            np.round((means[:leaves] - y[members]) / np.float32(self.step)).astype(np.int8),
            self.step,
            self.outcomes,
            self.heights,
        )

    def fit_fold(self, fold: int) -> Forest:
        pairs = self.training.folds.pairs
        count = max(_TREES // len(pairs), _MIN_FOLD_TREES)
        return self.fit(pairs[fold][0], self.training.generator(fold), count)

    def merged(self, predictors: list[Forest]) -> Forest:
        starts = np.cumsum([0, *(len(forest.columns) for forest in predictors)])
        parts = [
            (f.roots + start, f.columns, f.bins, f.draws, f.shifts)
            for f, start in zip(predictors, starts, strict=False)
        ]
        roots, columns, bins, draws, shifts = map(np.concatenate, zip(*parts, strict=True))
        return replace(
            predictors[0], roots=roots, columns=columns, bins=bins, draws=draws, shifts=shifts
        )


def pooled_cuts(features: Features) -> Features:
    """(features, cuts), padded with infinity: some between pooled values, some evenly spaced."""
    n_even = min(len(features) // (2 * CROWD), _EVEN_CUTS)
    shares, size = (np.arange(n_even) + 0.5) / n_even, max(CROWD, len(features) // _RANKED_CUTS + 1)
    cuts = np.full((features.shape[1], n_even + len(features) // size + 1), np.inf, np.float32)
    for row, column in zip(cuts, np.sort(features.T), strict=True):
        values, ends = np.unique(pooled(column, size)), pooled(column)[[0, -1]]
        found = np.r_[(values[1:] + values[:-1]) / 2, ends[0] + shares * np.ptp(ends)]
        row[: len(found)] = np.sort(found)
    return cuts


@inline
def next_uniform(state: Any) -> float:
    """A linear congruential step: the seed lives in the caller, so threads cannot disturb it."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@kernel
def _grow(
    codes: Any,
    y: Any,
    weights: Any,
    rows: Any,
    order: Any,
    tried: int,
    smallest: int,
    state: Any,
    work: Any,
    columns: Any,
    bins: Any,
    draws: Any,
    means: Any,
) -> int:
    """Grow one tree on `rows`, level by level, and return its number of nodes.

    `order` lists the features, and is shuffled as they are drawn.
    """
    n_features, n_rows = len(codes), len(rows)
    xs, ws, rs, spare, spans = work
    spans[0, 0], spans[0, 1] = 0, n_rows
    node, used = -1, 1
    while node + 1 < used:
        node += 1
        start, stop = np.intp(spans[node, 0]), np.intp(spans[node, 1])
        members, size = rows[start:stop], stop - start
        base = y[members[0]]
        mass = total = spread = np.float32(0)
        for i in range(size):
            ws[i] = weights[members[i]]
            rs[i] = ws[i] * (y[members[i]] - base)
            mass, total, spread = mass + ws[i], total + rs[i], spread + abs(rs[i])
        best, best_cut, most, seen = -1, np.uint16(0), -1.0, 0
        for k in range(n_features if size >= smallest and spread > 0 else 0):
            swap = k + int(next_uniform(state) * (n_features - k))
            order[k], order[swap] = order[swap], order[k]
            feature = codes[order[k]]
            low = high = feature[members[0]]
            for i in range(size):
                xs[i] = feature[members[i]]
                low = xs[i] if xs[i] < low else low
                high = xs[i] if xs[i] > high else high
            if low == high:
                continue
            cut = np.uint16(low + int(next_uniform(state) * (high - low)))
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
        columns[node], forks = best, used // 2
        if best < 0:
            drawn, remaining = 0, next_uniform(state) * mass - ws[0]
            while remaining > 0 and drawn < size - 1:
                drawn += 1
                remaining -= ws[drawn]
            means[node - forks], draws[node - forks] = base + total / mass, members[drawn]
            continue
        feature, n_left, n_right = codes[best], 0, 0
        for i in range(size):
            row = members[i]
            members[n_left] = spare[n_right] = row
            is_left = feature[row] <= best_cut
            n_left, n_right = n_left + is_left, n_right + 1 - is_left
        for i in range(n_right):
            members[n_left + i] = spare[i]
        bins[forks], middle = best_cut, start + n_left
        spans[used, 0], spans[used, 1] = start, middle
        spans[used + 1, 0], spans[used + 1, 1] = middle, stop
        used += 2
    return used
