"""Which rows are learnt from, with what weights, and in which folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ogive._typing import Floats, Indices
from ogive.crossfit import Fold
from ogive.tabular._training import FOLDS, HELD_OUT_ROWS, folds_of, random_folds
from ogive.tabular._values import Values, sort_key

_COARSE = 0.05  # the chance that two outcomes tie, from which equal rows need not be copies
_MOST_PIECES = 20_000


@dataclass
class RowPlan:
    """Equal rows are merged into one, whose weight is their sum.

    `kept` numbers one row of the table for each merged row, and `owners` gives each row of the
    table its merged row, or -1. The folds number merged rows. `covering` tests every one of them.
    """

    kept: Indices
    owners: Indices
    weights: Floats
    folds: list[Fold]
    covering: list[Fold]


def plan_rows(
    columns: list[Values],
    y: Floats,
    weights: Floats,
    weighting: str,
    splits: list[Fold] | None,
    generator: np.random.Generator,
) -> RowPlan:
    """Use the caller's `splits`, or else random folds that never part a row from its copies."""
    live = np.flatnonzero(weights)
    if splits is None and weighting == "frequency":
        share = min(_MOST_PIECES / weights.sum(), 1.0)
        pieces = np.maximum(np.round(weights * share), 1).astype(np.intp)
        live, weights = np.repeat(live, pieces[live]), weights / pieces
    keys = (sort_key(column[live]) for column in columns)
    if splits is not None:
        labels = _ranks(chain([y[live]], keys, [_roles(splits, len(y))[live]]))
    elif np.sum((np.unique(y[live], return_counts=True)[1] / len(live)) ** 2) < _COARSE:
        labels = _ranks(chain([y[live]], keys))
        # Back in the table's order: the folds must not depend on the outcomes.
        labels = np.unique(labels, return_index=True)[1][labels]
    else:
        labels = np.arange(len(live))
    _, first, merged = np.unique(labels, return_index=True, return_inverse=True)
    owners = np.full(len(y), -1)
    owners[live] = merged
    totals = np.bincount(merged, weights[live] / weights.max())
    if splits is None:
        folds = random_folds(len(first), generator)
        covering = folds_of(generator.permutation(len(first)) % FOLDS)
        covering = folds if sum(len(test) for _, test in folds) == len(first) else covering
    else:
        folds, covering = _given_folds(splits, owners, generator)
    return RowPlan(live[first], owners, totals / totals.mean(), folds, covering)


def _roles(splits: list[Fold], n_rows: int) -> np.ndarray:
    """A number for each row, equal for rows that play the same part in every split."""
    roles = np.zeros(n_rows, dtype=np.uint64)
    marks = np.random.default_rng(0).integers(2**63, size=2 * len(splits), dtype=np.uint64)
    for rows, mark in zip(chain.from_iterable(splits), marks, strict=True):
        roles[rows] += mark
    return roles


def _ranks(keys: Iterable[np.ndarray]) -> Indices:
    """Dense ranks in lexicographic order. Each key sorts only the rows that are still tied."""
    ranks = None
    for key in keys:
        ranks = np.zeros(len(key), dtype=np.intp) if ranks is None else ranks
        tied = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
        if not len(tied):
            break
        within = np.zeros(len(key), dtype=np.intp)
        within[tied] = np.unique(key[tied], return_inverse=True)[1]
        ranks = np.unique(ranks * len(key) + within, return_inverse=True)[1]
    assert ranks is not None
    return ranks


def _given_folds(
    splits: list[Fold], owners: Indices, generator: np.random.Generator
) -> tuple[list[Fold], list[Fold]]:
    """The splits over merged rows. A row that several of them test is judged by the first."""
    untested = np.ones(owners.max() + 1, dtype=bool)
    folds = []
    for split in splits:
        train, test = (np.setdiff1d(owners[rows], [-1]) for rows in split)
        if len(shared := np.intersect1d(train, test)):
            raise ValueError(
                f"cv put {len(shared)} rows in both the train and the test set of a split."
            )
        test = test[untested[test]]
        if len(train) and len(test):
            untested[test] = False
            folds.append((train, test))
    rest = generator.permutation(np.flatnonzero(untested))
    inner = folds_of(np.arange(len(rest)) % FOLDS) if len(rest) > 1 else []
    covering = [*folds, *((rest[train], rest[test]) for train, test in inner)]
    share = HELD_OUT_ROWS / max(len(untested) - len(rest), HELD_OUT_ROWS)
    if share < 1:
        sizes = (int(np.ceil(share * len(test))) for _, test in folds)
        folds = [
            (train, np.sort(generator.choice(test, size, False)))
            for (train, test), size in zip(folds, sizes, strict=True)
        ]
    return folds, covering
