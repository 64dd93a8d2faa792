"""The folds of a fit with several stages, each of which learns from the one before."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.crossfit._splitting import Fold, forward_folds, labelled_folds

N_FOLDS = 5
# More held-out rows than this would cost time and barely sharpen any choice.
_MOST_TESTED = 12_000
# Past this many rows in all folds together, a large table gets fewer folds.
_MOST_FOLD_ROWS = 100_000


@dataclass(frozen=True)
class Folds:
    """(training rows, test rows) pairs, of which no two test the same row.

    `kind` is "random" if the rows are exchangeable, "time" if every fold trains on rows before
    those that it tests, and otherwise "given". Where more folds have to be made, rows with the same
    number in `units` stay together, and with "time" those numbers give the order.
    """

    pairs: list[Fold]
    kind: Literal["random", "time", "given"]
    units: Indices

    @classmethod
    def random(cls, n_rows: int, generator: np.random.Generator) -> Self:
        """Five shuffled folds."""
        units = np.arange(n_rows)
        return cls(_split_units(units, "random", generator), "random", units)

    @classmethod
    def given(cls, pairs: list[Fold], n_rows: int, groups: Indices | None = None) -> Self:
        """A caller's folds. A row that several of them test is left to the first."""
        untested, kept = np.ones(n_rows, dtype=bool), []
        for train, test in pairs:
            if shared := np.count_nonzero(np.isin(test, train, kind="table")):
                raise ValueError(
                    f"cv put {shared} rows in both the train and the test set of a split."
                )
            test = np.unique(test[untested[test]])
            untested[test] = False
            kept.append((train, test))
        kept = _usable(kept)
        if all(train.max() < test.min() for train, test in kept):
            return cls(kept, "time", np.arange(n_rows) if groups is None else _by_last_row(groups))
        return cls(kept, "given", np.arange(n_rows) if groups is None else groups)

    @property
    def exchangeable(self) -> bool:
        """Whether leaving one row out is as honest as leaving a fold out."""
        return self.kind == "random"

    @cached_property
    def tested(self) -> Indices:
        """The test rows of each fold in turn. Out-of-fold predictions come in this order."""
        return np.concatenate([np.empty(0, np.intp), *(test for _, test in self.pairs)])

    def train(self, fold: int) -> Indices:
        """The training rows of one fold."""
        return self.pairs[fold][0]

    def of_rows(self, rows: Indices) -> Self:
        """The folds of a table made of these rows, in this order. Rows may be repeated."""

        def places(members: Indices) -> Indices:
            return np.flatnonzero(np.isin(rows, members, kind="table"))

        pairs = [(places(train), places(test)) for train, test in self.pairs]
        return replace(self, pairs=_usable(pairs), units=self.units[rows])

    def training_on(self, allowed: Mask) -> Self:
        """The same tests, with only the `allowed` rows left to train on."""
        return replace(
            self, pairs=_usable([(train[allowed[train]], test) for train, test in self.pairs])
        )

    def affordable(self, counted: Mask, generator: np.random.Generator) -> Self:
        """On a large table, fewer folds and smaller test sets. Only `counted` rows cost time.

        From one generator, every choice of `counted` tests the front of the same shuffled lists.
        """
        pairs = self.pairs
        if self.exchangeable:
            pairs = pairs[: max(_MOST_FOLD_ROWS // max(int(counted.sum()), 1), 1)]
        share = _MOST_TESTED / max(sum(int(counted[test].sum()) for _, test in pairs), 1)
        if share >= 1:
            return replace(self, pairs=pairs)
        smaller = []
        for train, test in pairs:
            kept, spare = np.split(generator.permutation(test), [int(np.ceil(share * len(test)))])
            smaller.append(
                (np.union1d(train, spare) if self.exchangeable else train, np.sort(kept))
            )
        return replace(self, pairs=smaller)

    def covering(self, generator: np.random.Generator) -> list[Fold]:
        """These folds, and more among the rows that they never test.

        In time order, the very first rows have nothing before them, and stay untested.
        """
        rest = self._untested()
        inner = _split_units(self.units[rest], self.kind, generator)
        return [*self.pairs, *((rest[train], rest[test]) for train, test in inner)]

    def next_stage(self, generator: np.random.Generator) -> Self:
        """Folds for a stage that learns from this one's out-of-fold predictions.

        Its rows are `tested`. Each fold keeps its test rows, and trains on those of its training
        rows that have a prediction, so groups stay apart and time runs forwards here too.
        """
        later = self.of_rows(self.tested)
        if len(later.pairs) >= (N_FOLDS if self.exchangeable else 2):
            return later
        units = later.units if np.ptp(later.units) else np.arange(len(later.units))
        return replace(later, pairs=_split_units(units, self.kind, generator))

    def out_of_fold(
        self, predict: Callable[[int, Indices], Floats], wanted: Indices | None = None
    ) -> Floats:
        """`predict(a fold's number, its rows)` over the folds, for the rising `wanted` or all.

        Rows that no fold tests, such as the earliest, go with the first fold. Later stages may
        learn from their predictions, but are not scored on them.
        """
        folds = self._fold_of_row if wanted is None else self._fold_of_row[wanted]
        result = None
        for fold in range(len(self.pairs)):
            if len(places := np.flatnonzero(folds == fold)):
                values = predict(fold, places if wanted is None else wanted[places])
                result = np.empty((len(folds), *values.shape[1:])) if result is None else result
                result[places] = values
        assert result is not None
        return result

    @cached_property
    def _fold_of_row(self) -> Indices:
        folds = np.zeros(len(self.units), np.intp)
        for fold, (_, test) in enumerate(self.pairs):
            folds[test] = fold
        return folds

    def _untested(self) -> Indices:
        return np.flatnonzero(np.bincount(self.tested, minlength=len(self.units)) == 0)


def _usable(pairs: list[Fold]) -> list[Fold]:
    return [(train, test) for train, test in pairs if len(train) and len(test)]


def _by_last_row(groups: Indices) -> Indices:
    """For each row, the position of the last row of its group."""
    last = np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(last, groups, np.arange(len(groups)))
    return last[groups]


def _split_units(units: Indices, kind: str, generator: np.random.Generator) -> list[Fold]:
    """Five new folds that keep each unit whole, or fewer if there are too few units."""
    distinct, codes = np.unique(units, return_inverse=True)
    if len(distinct) < 2:
        return []
    if kind != "time":
        # Units are dealt five at a time, so one more unit leaves the others where they were.
        deals = generator.random((len(distinct) // N_FOLDS + 1, N_FOLDS)).argsort(axis=1)
        return labelled_folds(deals.ravel()[codes])
    return [
        (np.flatnonzero(codes < block[0]), np.flatnonzero(np.isin(codes, block, kind="table")))
        for _, block in forward_folds(len(distinct), N_FOLDS)
    ]
