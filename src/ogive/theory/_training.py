"""The data of a fit, read again as the fit read them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ogive._partitions import is_partitioned
from ogive._typing import Floats, Indices, Rows
from ogive.cdf import CDFRegressor, Components, GroupedOutcomes, checked_contexts
from ogive.crossfit import group_codes


def require_in_memory(X: Rows) -> None:
    """Refuse Dask's collections, which the estimators' `fit` takes."""
    if is_partitioned(X):
        raise TypeError("X must be in memory, but is a Dask collection. Call X.compute() first.")


def training_rows(
    model: Any, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None, groups: Any = None
) -> tuple[Components, GroupedOutcomes]:
    """The components as a fit sees them: out of fold, if the basis is learnt."""
    if not isinstance(model, CDFRegressor):
        raise TypeError(f"model must be a CDF estimator, got {type(model).__name__}.")
    check_is_fitted(model)
    require_in_memory(X)
    X = checked_contexts(model, model.basis_, X, reset=False)
    components, outcomes, weight, _ = clone(model)._prepare(X, y, sample_weight, groups)
    if components.width != model.weights_.size:
        raise ValueError(
            f"X gives {components.width} components, but the model has {model.weights_.size}."
        )
    return components, GroupedOutcomes.ungrouped(outcomes, weight)


def group_numbers(groups: Any, weights: Floats) -> Indices:
    """Each row's group, numbered from 0. Variation between groups needs two of them."""
    if np.shape(groups) != weights.shape:
        raise ValueError(f"groups must have shape {weights.shape}, got {np.shape(groups)}.")
    numbers = group_codes(groups)
    if np.unique(numbers[weights > 0]).size < 2:
        raise ValueError("groups must name at least two groups with weight, got one.")
    return numbers
