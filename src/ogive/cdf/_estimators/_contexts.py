"""Checks of the contexts: the rows of X, on which a basis is called.

They reach it in the container that they came in.
"""

from typing import Any

import numpy as np

from ogive._estimator import (
    feature_names,
    match_columns,
    numeric_rows,
    record_columns,
    require_finite_columns,
)
from ogive._typing import Rows
from ogive.bases import Basis, Precomputed
from ogive.columns import is_table, table_columns
from ogive.distributions import Distribution


def checked_contexts(estimator: Any, basis: Basis, X: Rows, *, reset: bool) -> Rows:
    """X with the columns of the fit. `reset` records them instead."""
    if isinstance(basis, Precomputed):
        X = basis(X)
    if getattr(basis, "needs_numbers", False):
        if isinstance(X, Distribution):
            raise TypeError("X is a batch of distributions: pass basis=ogive.bases.Precomputed().")
        return numeric_rows(estimator, X, reset=reset)
    if isinstance(X, np.ndarray) and X.ndim > 2:  # such as draws for each row and component
        numeric_rows(estimator, X.reshape(len(X), -1), reset=reset)
        return X
    if not (isinstance(X, Distribution) or is_table(X)):
        numbers = numeric_rows(estimator, X, reset=reset)
        # Integers stay integers, since a basis may index with them.
        return X if isinstance(X, np.ndarray) and X.dtype.kind in "iub" else numbers
    if reset:
        record_columns(estimator, X)
    else:
        X = match_columns(estimator, X)
    if is_table(X) and not hasattr(basis, "cross_fit"):  # a user's models may accept missing values
        require_finite_columns(table_columns(X), feature_names(estimator))
    return X


def recorded_columns(estimator: Any) -> tuple[str, ...] | int:
    """The names of the columns that the estimator has seen, or their count if they had none."""
    if hasattr(estimator, "feature_names_in_"):
        return tuple(feature_names(estimator))
    return int(estimator.n_features_in_)


def restore_columns(estimator: Any, columns: tuple[str, ...] | int | None) -> None:
    """Undo `recorded_columns`."""
    if isinstance(columns, tuple):
        record_columns(estimator, {name: [] for name in columns})
    elif columns is not None:
        record_columns(estimator, np.empty((0, columns)))
