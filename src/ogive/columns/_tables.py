"""Rows and columns of any table: an array, a sparse matrix, a frame, or a dict of columns."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_pandas_series

from ogive._typing import Indices, Rows


def is_table(X: Rows) -> bool:
    """Whether each column has a type of its own: a frame, or a dict of columns."""
    return (isinstance(X, Mapping) and not hasattr(X, "shape")) or is_into_dataframe(X)


def column_names(X: Rows) -> list[str] | None:
    """The columns' names. Arrays have none, nor has a frame whose columns are only numbered."""
    if not is_table(X):
        return None
    labels = _labels(X)
    if not any(isinstance(label, str) for label in labels):
        return None
    names = list(map(str, labels))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {repeated[0]!r}. Give each its own name.")
    return names


def count_rows(X: Rows) -> int:
    """The number of rows."""
    if isinstance(X, Mapping) and is_table(X):
        for name, column in X.items():
            if isinstance(column, str) or not hasattr(column, "__len__"):
                raise ValueError(
                    f"Column {name!r} must hold one value for each row, got {column!r}. "
                    "For a single row, put each value in a list."
                )
        lengths = {name: len(column) for name, column in X.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length: {lengths}.")
        return next(iter(lengths.values()), 0)
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    if not shape:
        raise ValueError(f"X must have one row for each case, got {X!r}.")
    return int(shape[0])


def take_rows(X: Rows, rows: slice | Indices) -> Rows:
    """Rows by position, in a container of the same kind."""
    if isinstance(X, Mapping):
        return {name: take_rows(column, rows) for name, column in X.items()}
    if is_pandas_dataframe(X) or is_pandas_series(X):
        return X.iloc[rows]
    if is_into_dataframe(X):
        return nw.from_native(X, eager_only=True)[rows].to_native()
    return X[rows] if hasattr(X, "shape") else _from_list(X)[rows]


def select_columns(X: Rows, names: Sequence[str]) -> Rows:
    """The named columns of a table, in that order. A missing one is named in the error."""
    present = column_names(X) or []
    if present == list(names):
        return X
    labels = dict(zip(present, _labels(X), strict=False))
    if missing := [name for name in names if name not in labels]:
        listed = ", ".join(map(repr, missing[:5])) + (", ..." if len(missing) > 5 else "")
        hint = suggestion(missing[0], sorted(set(present) - set(names)))
        raise ValueError(f"X lacks {len(missing)} of the columns that are needed: {listed}.{hint}")
    wanted = [labels[name] for name in names]
    if isinstance(X, Mapping):
        return {label: X[label] for label in wanted}
    return nw.from_native(X, eager_only=True)[:, wanted].to_native()


def suggestion(name: str, choices: Sequence[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped name, or nothing."""
    folded = {choice.casefold().strip(): choice for choice in choices}
    close = difflib.get_close_matches(name.casefold().strip(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def folded_label(label: str) -> str:
    """A label without its letter case and width, or a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def table_columns(X: Rows) -> list[np.ndarray]:
    """A table's columns as arrays of numbers, booleans, times, or objects with None if missing."""
    if isinstance(X, Mapping):
        count_rows(X)
        return [plain_column(column) for column in X.values()]
    if is_pandas_dataframe(X):
        return [plain_column(X.iloc[:, place]) for place in range(X.shape[1])]
    frame = nw.from_native(X, eager_only=True)
    return [plain_column(column.to_native()) for column in frame.iter_columns()]


def plain_column(column: Any) -> np.ndarray:
    """One column as an array, in which NaN, NaT or None stands for every kind of missing value."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series)
    array = column if isinstance(column, np.ndarray) else _from_list(column)
    if array.ndim != 1:
        raise ValueError(f"A column must be one-dimensional, got shape {array.shape}.")
    if array.dtype.kind in "biufcmM":
        return array
    return _objects([None if _is_missing(value) else value for value in array.tolist()])


def _labels(X: Rows) -> list[Any]:
    if isinstance(X, Mapping) or is_pandas_dataframe(X):
        return list(X)
    return nw.from_native(X, eager_only=True).columns


def _from_series(series: nw.Series[Any]) -> np.ndarray:
    kind = series.dtype
    if kind.is_numeric():
        return series.cast(nw.Float64).to_numpy()
    if kind == nw.Datetime and getattr(kind, "time_zone", None):
        # The local clock is what people live by.
        return series.dt.replace_time_zone(None).to_numpy()
    array = series.to_numpy()
    if kind in (nw.Categorical, nw.Enum):
        # Numbers that label categories are no quantities.
        array = _objects([None if _is_missing(v) else _label(v) for v in array.tolist()])
    return plain_column(array)


def _label(value: Any) -> str:
    # Whole numbers turn into floats in a column that has a missing value.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _from_list(column: Any) -> np.ndarray:
    array = np.asarray(column)
    # NumPy would spell out a NaN among strings.
    return np.asarray(column, dtype=object) if array.dtype.kind in "US" else array


def _objects(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True
