"""Rows cut into a few groups, by their prediction or by one column."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive.columns import (
    Labels,
    column_kind,
    column_names,
    is_table,
    label_key,
    label_text,
    native_columns,
    numbered_names,
    read_labels,
    read_numbers,
    read_times,
)

MOST_COLUMNS = 500
_MOST_LABELS = 12
_BANDS = 5


class RowGroups(NamedTuple):
    """Row i is in the group `labels[codes[i]]`. A group may be empty."""

    labels: list[str]
    codes: Indices


def deciles(values: Floats, weights: Floats) -> RowGroups:
    """Ten groups of equal weight, from the lowest values up, or fewer where values tie."""
    edges = _edges(values, weights, 10)
    codes = np.searchsorted(edges, values)
    ends = np.round(100 * np.r_[0, np.bincount(codes, weights).cumsum()] / weights.sum())
    return RowGroups([f"{low:.0f}-{high:.0f}%" for low, high in pairwise(ends)], codes)


def column_groupings(X: Rows, rows: Indices, weights: Floats) -> Iterator[tuple[str, RowGroups]]:
    """The groups of these `rows` by each column. Sparse matrices and documents have none."""
    if not (is_table(X) or (isinstance(X, np.ndarray | list) and np.ndim(X[:1]) == 2)):
        return
    columns = native_columns(X)
    names = column_names(X) or numbered_names(len(columns))
    for name, column in zip(names[:MOST_COLUMNS], columns, strict=False):
        match column_kind(column, name):
            case "number":
                yield name, _bands(read_numbers(column, name)[rows], weights, dates=False)
            case "date":
                seconds = read_times(column, name).clock_seconds
                yield name, _bands(seconds[rows], weights, dates=True)
            case _:
                yield name, _levels(read_labels(column, name)[rows], weights)


def _edges(values: Floats, weights: Floats, count: int) -> Floats:
    """The greatest value in each of `count` groups of equal weight, but the last."""
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    edges = np.unique(values[order[np.searchsorted(shares, np.arange(1, count) / count - 1e-9)]])
    # A greatest value that many rows share is a group of its own.
    below = values[values < values[order[-1]]]
    return np.unique(np.minimum(edges, below.max())) if len(below) else edges[:0]


def _bands(values: Floats, weights: Floats, dates: bool) -> RowGroups:
    """Each value if there are few, and else fifths by weight, named by their ends."""
    known = ~np.isnan(values)
    distinct = np.unique(values[known])
    few = len(distinct) <= _MOST_LABELS
    edges = distinct[:-1] if few else _edges(values[known], weights[known], _BANDS)
    if not len(distinct):
        return RowGroups(["(missing)"], np.zeros(len(values), np.intp))
    firsts = distinct[np.r_[0, np.searchsorted(distinct, edges, side="right")]]
    ends = np.c_[firsts, np.r_[edges, distinct[-1]]]
    texts = _dates(ends) if dates else _numbers(ends)
    labels = [low if low == high else f"{low} to {high}" for low, high in texts]
    codes = np.where(known, np.searchsorted(edges, values), len(labels))
    return RowGroups([*labels, "(missing)"], codes)


def _numbers(ends: Floats) -> list[list[str]]:
    """With the fewest digits, from three, that tell the bands apart."""

    def spelt(value: float, digits: int) -> str:
        return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"

    digits = next(d for d in range(3, 18) if len({spelt(v, d) for v in ends[:, 1]}) == len(ends))
    return [[spelt(value, digits) for value in band] for band in ends]


def _dates(seconds: Floats) -> list[list[str]]:
    """As days, unless those do not tell the bands apart."""
    times = np.floor(seconds).astype(np.int64).astype("datetime64[s]")
    days = times.astype("datetime64[D]")
    shown = days if len(set(days[:, 1])) == len(days) else times
    return [list(map(label_text, band)) for band in shown]


def _levels(labels: Labels, weights: Floats) -> RowGroups:
    """The heaviest labels. Where there are many, one that has a single row is never shown."""
    count, codes = len(labels.names), _commonest_spellings(labels) + 1
    totals, sizes = (np.bincount(codes, each, count + 1)[1:] for each in (weights, None))
    kept = np.flatnonzero(sizes)
    if len(kept) > _MOST_LABELS:
        kept = np.sort(np.argsort(-totals * (sizes > 1), kind="stable")[:_MOST_LABELS])
        kept = kept[sizes[kept] > 1]
    places = np.r_[len(kept) + 1, np.full(count, len(kept))]
    places[kept + 1] = np.arange(len(kept))
    return RowGroups([*(labels.names[k] for k in kept), "(other)", "(missing)"], places[codes])


def _commonest_spellings(labels: Labels) -> Indices:
    """The codes, with "RYE" counted as "Rye" if more rows spell it so."""
    sizes = np.bincount(labels.codes + 1, minlength=len(labels.names) + 1)[1:]
    places = np.full(len(sizes) + 1, -1)
    first: dict[str, int] = {}
    for place in np.argsort(-sizes, kind="stable").tolist():
        places[place] = first.setdefault(label_key(labels.names[place]), place)
    return places[labels.codes]
