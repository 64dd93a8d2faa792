"""Checks of X and y, and the memory of which columns an estimator was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from ogive._checks import finite_floats
from ogive._typing import Floats, Rows
from ogive.columns import column_names, is_table, plain_column, select_columns, table_columns


def check_target(y: Any, n_rows: int) -> Floats:
    """One finite outcome for each of `n_rows` rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if n_rows == 0:
        raise ValueError("X has no rows (0 sample(s)): at least one is needed.")
    values = np.asarray(y)
    if values.ndim != 1:
        values = column_or_1d(values, warn=True)
    if values.dtype.kind in "mM":
        raise ValueError(f"y must hold numbers, got {values.dtype}.")
    values = finite_floats(plain_column(values), "y")
    if len(values) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of rows: {n_rows} and {len(values)}.")
    return values


def record_columns(estimator: Any, X: Rows) -> None:
    """Set `n_features_in_`, and `feature_names_in_` if the columns have names."""
    vars(estimator).pop("feature_names_in_", None)
    if (names := column_names(X)) is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    estimator.n_features_in_ = _count_columns(X)


def match_columns(estimator: Any, X: Rows) -> Rows:
    """X with the columns of the fit: by name where both have names, and otherwise by count."""
    check_is_fitted(estimator)
    if hasattr(estimator, "feature_names_in_") and column_names(X) is not None:
        return select_columns(X, list(estimator.feature_names_in_))
    if (count := _count_columns(X)) != estimator.n_features_in_:
        raise ValueError(
            f"X has {count} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return X


def feature_names(estimator: Any) -> list[str]:
    """The names of the fitted columns, or x0, x1, ... if they had none."""
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    return [f"x{place}" for place in range(estimator.n_features_in_)]


def numeric_rows(estimator: Any, X: Rows, *, reset: bool, accept_sparse: bool = False) -> Rows:
    """X as finite float64, dense or compressed. `reset` records its columns; else they must match.

    The error names the column that holds a missing value, an infinity or text.
    """
    if not reset:
        check_is_fitted(estimator)
    if not is_table(X):
        if getattr(X, "dtype", None) == np.dtype(object) and np.ndim(X) == 2:
            X = plain_column(X.ravel()).reshape(X.shape)
        formats = ["csr", "csc"] if accept_sparse else False
        X = check_array(X, formats, dtype=np.float64, ensure_all_finite=False, input_name="X")
    if reset:
        record_columns(estimator, X)
    else:
        X = match_columns(estimator, X)
    if is_table(X):
        X = _side_by_side(table_columns(X), feature_names(estimator))
    _require_finite(X, estimator)
    return X


def require_finite_columns(columns: list[np.ndarray], names: Sequence[str]) -> None:
    """Refuse a table's missing and infinite values, whatever the types of its columns."""
    counts = [
        np.equal(column, np.array(None)).sum()
        if column.dtype == object
        else (~np.isfinite(column)).sum()
        for column in columns
    ]
    if any(counts):
        raise _missing_values(np.array(counts), names, len(columns[0]))


def _count_columns(X: Rows) -> int:
    if is_table(X) and not hasattr(X, "shape"):
        return len(X)
    shape = X.shape if hasattr(X, "shape") else np.shape(X)
    if len(shape) != 2:
        raise ValueError(
            f"X must have rows and columns, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single column, or X.reshape(1, -1) for a single row."
        )
    return int(shape[1])


def _side_by_side(columns: list[np.ndarray], names: Sequence[str]) -> Floats:
    if not columns or not len(columns[0]):
        raise ValueError(f"X has no {'rows' if columns else 'columns'}: at least one is needed.")
    matrix = np.empty((len(columns[0]), len(columns)), order="F")
    for place, (column, name) in enumerate(zip(columns, names, strict=True)):
        if column.dtype.kind in "cmM":
            raise ValueError(f"Column {name!r} must hold real numbers, got {column.dtype}.")
        try:
            matrix[:, place] = column
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} must hold numbers: {error}.") from None
    return matrix


def _require_finite(X: Rows, estimator: Any) -> None:
    values = X.data if sparse.issparse(X) else X
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()) or np.isfinite(values).all():
            return
    if sparse.issparse(X):
        cells = X.tocoo()
        counts = np.bincount(cells.col[~np.isfinite(cells.data)])
    else:
        counts = (~np.isfinite(X)).sum(axis=0)
    raise _missing_values(counts, feature_names(estimator), X.shape[0])


def _missing_values(counts: np.ndarray, names: Sequence[str], n_rows: int) -> ValueError:
    first, *others = np.flatnonzero(counts).tolist()
    return ValueError(
        f"Column {names[first]!r} of X is missing (NaN) or infinite in "
        f"{counts[first]} of its {n_rows} rows"
        + (f", and {len(others)} more columns have such values" if others else "")
        + ". Fill or drop them; DistributionRegressor accepts missing values."
    )
