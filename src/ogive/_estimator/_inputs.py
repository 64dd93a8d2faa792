"""Checks of X and y, and the record of which columns an estimator was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from ogive._checks import as_floats, finite_floats
from ogive._typing import Floats, Rows
from ogive.columns import (
    collected,
    column_names,
    count_columns,
    is_table,
    missing_rows,
    native_columns,
    numbered_names,
    read_numbers,
    select_columns,
)


def check_target(y: Any, n_rows: int) -> Floats:
    """One finite outcome for each of `n_rows` rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if n_rows == 0:
        raise ValueError("X has no rows (0 sample(s)): at least one is needed.")
    values = finite_floats(collected(y), "y")
    if values.ndim != 1:
        from sklearn.utils.validation import column_or_1d

        values = column_or_1d(values, warn=True)
    if len(values) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of rows: {n_rows} and {len(values)}.")
    return values


def check_rows(X: Rows) -> Rows:
    """X as a table in memory or a dense two-dimensional array, which may hold labels and dates."""
    if is_table(X):
        return collected(X)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # or the numbers among the labels would become text
    if isinstance(X, np.ndarray) and X.ndim == 2:
        is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.size
        if is_plain or X.dtype.kind in "OUMm" or np.ma.isMA(X):
            return X
    return _checked_array(X, dtype=None)


def draw_seed(random_state: Any) -> int:
    """One seed for a whole fit, from None, a number, a `RandomState` or a `Generator`."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    from sklearn.utils import check_random_state

    return int(check_random_state(random_state).randint(2**31))


def record_columns(estimator: Any, X: Rows) -> None:
    """Set `n_features_in_`, and `feature_names_in_` if X is a table."""
    X = collected(X)
    vars(estimator).pop("feature_names_in_", None)
    if (names := column_names(X)) is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    estimator.n_features_in_ = count_columns(X)


def match_columns(estimator: Any, X: Rows) -> Rows:
    """X with the columns of the fit: by name where both have names, and otherwise by position."""
    if not hasattr(estimator, "n_features_in_"):
        _require_fitted(estimator)
    X = collected(X)
    if hasattr(estimator, "feature_names_in_") and is_table(X):
        X = select_columns(X, estimator.feature_names_in_.tolist())
    if (count := count_columns(X)) != estimator.n_features_in_:
        raise ValueError(
            f"X has {count} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return X


def fitted_columns(model: Any, X: Rows) -> Rows:
    """Only the columns that a model was fitted on, if both it and X name theirs."""
    names = getattr(model, "feature_names_in_", None)
    return select_columns(X, list(names)) if names is not None and is_table(X) else X


def feature_names(estimator: Any) -> list[str]:
    """The names of the fitted columns, or x0, x1, ... if they had none."""
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    return numbered_names(estimator.n_features_in_)


def numeric_rows(estimator: Any, X: Rows, *, reset: bool, accept_sparse: bool = False) -> Rows:
    """X as finite float64, dense or sparse. `reset` records its columns; else they must match.

    The error names the column that holds a missing value, an infinity or text.
    """
    if not reset:
        _require_fitted(estimator)
    X = collected(X) if is_table(X) else _numeric_array(X, accept_sparse)
    if reset:
        record_columns(estimator, X)
    else:
        X = match_columns(estimator, X)
    if is_table(X):
        X = _side_by_side(native_columns(X), feature_names(estimator))
    _require_finite(X, estimator)
    return X


def require_finite_columns(columns: Sequence[Any], names: Sequence[str]) -> None:
    """Refuse missing and infinite values in these `native_columns`, whatever their types."""
    counts = [np.count_nonzero(missing_rows(column, infinite=True)) for column in columns]
    if any(counts):
        raise _missing_values(np.array(counts), names, len(columns[0]))


def _numeric_array(X: Rows, accept_sparse: bool) -> Rows:
    if isinstance(X, np.ma.MaskedArray):
        X = as_floats(X, "X")
    elif isinstance(X, np.ndarray) and X.dtype == object:
        X = np.where(missing_rows(X.ravel()).reshape(X.shape), np.nan, X)
    formats = ["csr", "csc"] if accept_sparse else False
    return _checked_array(X, accept_sparse=formats, dtype=np.float64)


def _checked_array(X: Rows, **options: Any) -> Rows:
    from sklearn.utils.validation import check_array

    return check_array(X, ensure_all_finite=False, input_name="X", **options)


def _require_fitted(estimator: Any) -> None:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(estimator)


def _side_by_side(columns: list[Any], names: Sequence[str]) -> Floats:
    if not columns or not len(columns[0]):
        raise ValueError(f"X has no {'rows' if columns else 'columns'}: at least one is needed.")
    matrix = np.empty((len(columns[0]), len(columns)), order="F")
    for place, (column, name) in enumerate(zip(columns, names, strict=True)):
        matrix[:, place] = read_numbers(column, name)
    return matrix


def _require_finite(X: Rows, estimator: Any) -> None:
    values = X.data if scipy.sparse.issparse(X) else X
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum()) or np.isfinite(values).all():
            return
    if scipy.sparse.issparse(X):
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
