"""Checks of the training data that the diagnostics of a fitted model are given."""

from typing import Any

import numpy as np

from ogive._partitions import is_partitioned
from ogive._typing import Floats, Indices, Rows
from ogive.crossfit import group_codes


def require_in_memory(X: Rows) -> None:
    """Refuse Dask's collections, which the estimators' `fit` takes."""
    if is_partitioned(X):
        raise TypeError("X must be in memory, but is a Dask collection. Call X.compute() first.")


def group_numbers(groups: Any, weights: Floats) -> Indices:
    """Each row's group, numbered from 0. Variation between groups needs two of them."""
    if np.shape(groups) != weights.shape:
        raise ValueError(f"groups must have shape {weights.shape}, got {np.shape(groups)}.")
    numbers = group_codes(groups)
    if np.unique(numbers[weights > 0]).size < 2:
        raise ValueError("groups must name at least two groups with weight, got one.")
    return numbers
