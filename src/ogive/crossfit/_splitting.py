"""Every way of splitting rows into folds: shuffled, by group, forwards in time, or as given."""

from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ogive._checks import require
from ogive._typing import Floats, Indices
from ogive.columns import read_labels

Fold: TypeAlias = tuple[Indices, Indices]


def make_folds(cv: Any, y: Floats, groups: Any = None, random_state: Any = 0) -> list[Fold]:
    """(training rows, test rows) for each fold.

    A count shuffles the rows, or whole `groups`, into that many folds, and into fewer if there are
    not enough of them. A single row or group gives no fold.
    """
    if groups is not None and len(groups) != len(y):
        raise ValueError(
            f"groups must have one label for each of {len(y)} rows, got {len(groups)}."
        )
    if isinstance(cv, Integral) and not isinstance(cv, bool) and int(cv) >= 2:
        units = np.arange(len(y)) if groups is None else group_codes(groups)
        count = min(int(cv), units.max() + 1)
        labels = (_generator(random_state).permutation(units.max() + 1) % count)[units]
        return labelled_folds(labels) if count > 1 else []
    if hasattr(cv, "split") and not isinstance(cv, str):
        extra = {} if groups is None else {"groups": groups}
        pairs = cv.split(np.empty((len(y), 1)), y, **extra)
    elif hasattr(cv, "__iter__") and not isinstance(cv, str):
        pairs = cv
    else:
        raise ValueError(
            f"cv must be a number of folds (2 or more), a splitter, or a list of "
            f"(training rows, test rows), got {cv!r}."
        )
    folds = [(_rows(train, len(y)), _rows(test, len(y))) for train, test in pairs]
    if not folds:
        raise ValueError("cv gave no folds. A generator is spent after one fit: pass a list.")
    return folds


def labelled_folds(labels: Indices) -> list[Fold]:
    """One fold for each label, which tests the rows with that label and trains on the others."""
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]


def dealt_folds(n_rows: int, count: int, first_row: int = 0, given: Any = None) -> Indices:
    """Each row's fold in a stream: the `given` ones, or else dealt in turn from `first_row` on."""
    if given is None or count == 1:
        return (first_row + np.arange(n_rows)) % count
    labels = np.asarray(given)
    if labels.shape != (n_rows,) or labels.dtype.kind not in "iu":
        raise ValueError(f"folds must hold one integer for each of {n_rows} rows.")
    require((labels >= 0) & (labels < count), labels, "folds", f"from 0 to {count - 1}")
    return labels.astype(np.intp)


def forward_folds(n_rows: int, count: int) -> list[Fold]:
    """Folds of rows in time order. Each tests one block and trains on every earlier row."""
    blocks = np.array_split(np.arange(n_rows), min(count + 1, n_rows))
    return [(np.arange(block[0]), block) for block in blocks[1:]]


def blocked_folds(times: Indices, count: int, gap: int = 0) -> list[Fold]:
    """Folds of rows sorted by `times`, which keep equal times together.

    Each tests one block, and trains on the rows more than `gap` before or after it. There are none
    if a block would have nothing to train on.
    """
    starts = np.unique(times[len(times) * np.arange(count) // count])
    blocks = np.split(np.arange(len(times)), np.searchsorted(times, starts[1:]))
    folds = [
        (np.flatnonzero((times < times[test[0]] - gap) | (times > times[test[-1]] + gap)), test)
        for test in blocks
    ]
    return folds if all(len(train) for train, _ in folds) else []


def group_codes(groups: Any) -> Indices:
    """Each row's group, numbered as they first appear, so that their spelling plays no part."""
    codes = read_labels(groups, "groups").codes
    _, first, places = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[places]


def _generator(random_state: Any) -> np.random.Generator | np.random.RandomState:
    if isinstance(random_state, np.random.RandomState):
        return random_state
    return np.random.default_rng(random_state)


def _rows(selection: Any, n_rows: int) -> Indices:
    rows = np.asarray(selection)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
        raise ValueError("Each fold of cv needs training rows and test rows, given by position.")
    if rows.min() < 0 or rows.max() >= n_rows:
        worst = rows.min() if rows.min() < 0 else rows.max()
        raise ValueError(f"A fold of cv names row {worst}, but there are {n_rows} rows.")
    return rows.astype(np.intp, copy=False)
