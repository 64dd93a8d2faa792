"""Which rows are learnt from, with what weights, and in which folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ogive._typing import Floats, Indices
from ogive._weighting import as_counts
from ogive.columns import Labels, Times, Values
from ogive.crossfit import Folds
from ogive.tabular._stages._outcome import COARSE, find_spikes, tie_chance

_MOST_CASES = 20_000


@dataclass
class RowPlan:
    """The rows of a fit, made from the table's.

    Each row of the table gives one case, or with frequencies several. Case i is of the table's row
    `sources[i]`, has `case_weights[i]` in the user's units, and is part of row `owners[i]` of the
    fit. Cases that are copies share a row, so that none is tested on itself. `kept` is the first
    case of each row of the fit. `weights` and `folds` are for those rows.
    """

    sources: Indices
    case_weights: Floats
    owners: Indices
    kept: Indices
    weights: Floats
    folds: Folds

    @property
    def table_rows(self) -> Indices:
        """For each row of the fit, a row of the table that has its values."""
        return self.sources[self.kept]


def plan_rows(
    columns: list[Values],
    y: Floats,
    weights: Floats,
    weighting: str,
    given: Folds | None,
    generator: np.random.Generator,
) -> RowPlan:
    """Use the `given` folds of the table's rows, or else random ones."""
    counts = (weights > 0).astype(np.intp)
    if weighting == "frequency":
        share = min(_MOST_CASES / weights.sum(), 1.0)
        counts = np.maximum(np.round(weights * share).astype(np.intp), counts)
    sources = np.repeat(np.arange(len(y)), counts)
    case_weights = weights[sources] / counts[sources]

    equals = _ranks(chain([y[sources]], (_sort_key(values[sources]) for values in columns)))
    cases = np.arange(len(sources))
    has_copies = _has_copies(y[sources], equals)
    if given is not None:
        # Sorted by their values, the rows give one fit in whatever order they came.
        labels = _ranks([equals, _roles(given)[sources], *([] if has_copies else [cases])])
    else:
        # In the table's order: the folds must not depend on the outcomes.
        labels = np.unique(equals, return_index=True)[1][equals] if has_copies else cases
    _, kept, owners = np.unique(labels, return_index=True, return_inverse=True)
    totals = as_counts(
        np.bincount(owners, case_weights / case_weights.max()).astype(float), "relative"
    )
    folds = Folds.random(len(kept), generator) if given is None else given.of_rows(sources[kept])
    return RowPlan(sources, case_weights, owners, kept, totals, folds)


def _has_copies(y: Floats, equals: Indices) -> bool:
    """Whether equal cases are copies of one record, and not separate cases that happen to agree.

    They are if outcomes seldom tie. They are also if, spikes aside, most cases come in sets of
    equals that have a rare outcome to themselves.
    """
    _, values, counts = np.unique(y, return_inverse=True, return_counts=True)
    if tie_chance(y) < COARSE:
        return True
    sizes, ties = np.bincount(equals)[equals], counts[values]
    copied = (sizes > 1) & (sizes == ties) & (ties < COARSE * len(y))
    return bool(2 * np.count_nonzero(copied) > np.count_nonzero(~np.isin(y, find_spikes(y))))


def _sort_key(values: Values) -> np.ndarray:
    """An array that is equal exactly where the values are, missing ones included."""
    if isinstance(values, Labels):
        return values.codes
    return np.nan_to_num(values.seconds if isinstance(values, Times) else values, nan=np.inf)


def _roles(folds: Folds) -> np.ndarray:
    """A number for each row, equal for rows that play the same part in every fold."""
    roles = np.zeros(len(folds.units), dtype=np.uint64)
    marks = np.random.default_rng(0).integers(2**63, size=2 * len(folds.pairs), dtype=np.uint64)
    for rows, mark in zip(chain.from_iterable(folds.pairs), marks, strict=True):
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
