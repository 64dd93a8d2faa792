"""The rows that experts learn from, and the folds on which they are judged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ogive._typing import Floats, Indices
from ogive.crossfit import Fold

# One standardised row for each row of the table. Single precision halves the memory, and hides the
# rounding by which a change of units could otherwise move a tree's split.
Features: TypeAlias = NDArray[np.float32]

FOLDS = 5
# More held-out rows than this would cost time and barely sharpen any choice.
HELD_OUT_ROWS = 12_000
# Past this many rows in all folds together, a large table gets fewer folds.
_FOLD_ROWS = 100_000


@dataclass(frozen=True)
class Training:
    """Features, outcomes on the working scale, weights of mean one, and disjoint test sets.

    `exchangeable` says that the folds are random, so that leaving one row out is as honest.
    """

    features: Features
    y: Floats
    weights: Floats
    folds: list[Fold]
    exchangeable: bool
    seed: int

    @cached_property
    def held(self) -> Indices:
        """The test rows of every fold, in turn. Held-out predictions come in this order."""
        return np.concatenate([test for _, test in self.folds])

    def generator(self, *stream: int) -> np.random.Generator:
        """Random numbers that do not depend on the order in which threads run."""
        return np.random.default_rng([self.seed, *stream])

    def capped(self, n_rows: int) -> Self:
        """The held-out rows and at most `n_rows` others."""
        others = np.ones(len(self.y), dtype=bool)
        others[self.held] = False
        if others.sum() <= n_rows:
            return self
        kept = ~others
        kept[self.generator().choice(np.flatnonzero(others), n_rows, replace=False)] = True
        rows, place = np.flatnonzero(kept), np.cumsum(kept) - 1
        folds = [(place[train[kept[train]]], place[test]) for train, test in self.folds]
        if not all(len(train) for train, _ in folds):
            return self
        return self._of(rows, folds)

    def subset(self, rows: Indices) -> Self:
        """Some of the rows. Those that were held out still are."""
        place = np.full(len(self.y), -1)
        place[rows] = np.arange(len(rows))
        folds = [(place[train], place[test]) for train, test in self.folds]
        folds = [(train[train >= 0], test[test >= 0]) for train, test in folds]
        if self.exchangeable:
            held = np.concatenate([test for _, test in folds])
            folds = random_folds(len(rows), self.generator(), held)
        return self._of(rows, [fold for fold in folds if all(map(len, fold))])

    def held_out_table(self) -> Self:
        """The held-out rows alone, in the same folds, so that groups stay together here too."""
        sizes = [len(test) for _, test in self.folds]
        labels = np.repeat(np.arange(len(sizes)), sizes) % FOLDS
        if len(sizes) == 1 or (self.exchangeable and len(sizes) < FOLDS):
            labels = self.generator().permutation(len(labels)) % FOLDS
        return self._of(self.held, folds_of(labels))

    def _of(self, rows: Indices, folds: list[Fold]) -> Self:
        weights = self.weights[rows] / self.weights[rows].mean()
        return replace(
            self, features=self.features[rows], y=self.y[rows], weights=weights, folds=folds
        )

    def with_columns(self, columns: Indices) -> Self:
        """The same rows, with some of the features."""
        return replace(self, features=self.features.take(columns, axis=1))


def folds_of(labels: Indices) -> list[Fold]:
    """One fold for each label that is not negative."""
    present = np.unique(labels[labels >= 0])
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in present]


def random_folds(
    n_rows: int, generator: np.random.Generator, tested: Indices | None = None
) -> list[Fold]:
    """Five folds, or on a large table fewer and smaller test sets, which include `tested`."""
    count = int(np.clip(_FOLD_ROWS // n_rows, 1, FOLDS))
    held, order = min(n_rows * count // FOLDS, HELD_OUT_ROWS), generator.permutation(n_rows)
    if tested is not None:
        order = order[np.argsort(~np.isin(order, tested), kind="stable")]
        held = max(held, len(tested))
    labels = np.full(n_rows, -1)
    labels[order[:held]] = np.arange(held) % count
    return folds_of(labels)
