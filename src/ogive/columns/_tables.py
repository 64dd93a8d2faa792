"""Rows and columns of any table: an array, a sparse matrix, a frame, or a dict of columns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    get_pyarrow,
    is_into_dataframe,
    is_pandas_dataframe,
    is_pandas_series,
    is_polars_dataframe,
    is_polars_lazyframe,
    is_pyarrow_table,
)

from ogive._typing import Indices, Rows
from ogive.columns._cells import FEW_ROWS
from ogive.columns._names import find_names, name_text, numbered_names

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_table(X: Rows) -> bool:
    """Whether each column has a type of its own: a frame, or a dict of columns."""
    if isinstance(X, np.ndarray):
        return False
    if _is_dict(X) or is_pandas_dataframe(X):
        return True
    return is_into_dataframe(X) or is_polars_lazyframe(X) or _is_batch(X)


def collected(X: Rows) -> Rows:
    """A lazy polars frame computed, and a table without any index that pandas saved in it.

    Anything else comes back as it is. Call this first, so that a lazy frame is computed once.
    """
    if type(X) in (dict, np.ndarray) or is_pandas_dataframe(X):
        return X
    if is_polars_lazyframe(X):
        X = X.collect()
    if _is_batch(X):
        X = get_pyarrow().Table.from_batches([X])
    if is_polars_dataframe(X):
        saved = saved_index(X.columns)
        return X.drop(saved) if saved else X
    if is_pyarrow_table(X):
        return X.drop_columns(saved_index(X.column_names, X.schema.pandas_metadata))
    return X


def saved_index(
    names: Sequence[str], pandas_metadata: Mapping[str, Any] | None = None
) -> list[str]:
    """Which of a stored table's columns are only the index of the pandas frame that it was."""
    index = (pandas_metadata or {}).get("index_columns", [])
    return [name for name in names if name in index or _UNNAMED_INDEX.fullmatch(name)]


def column_names(X: Rows) -> list[str] | None:
    """A table's names as text, with x0, x1, ... for columns numbered from 0. Arrays have none."""
    if not is_table(X):
        return None
    keys = _keys(collected(X))
    return numbered_names(len(keys)) if _are_numbered(keys) else _distinct_names(keys)


def count_rows(X: Rows) -> int:
    """The number of rows."""
    if _is_dict(X):
        return _common_length(X, list(X))
    X = collected(X)
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    if not shape:
        raise ValueError(f"X must have one row for each case, got {X!r}.")
    return int(shape[0])


def count_columns(X: Rows) -> int:
    """The number of columns."""
    if is_table(X):
        return len(_keys(collected(X)))
    shape = X.shape if hasattr(X, "shape") else np.shape(X)
    if len(shape) != 2:
        raise ValueError(
            f"X must have rows and columns, got shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single column, or X.reshape(1, -1) for a single row."
        )
    return int(shape[1])


def take_rows(X: Rows, rows: slice | Indices) -> Rows:
    """Rows by position, in a container of the same kind."""
    if _is_dict(X):
        return {name: take_rows(column, rows) for name, column in X.items()}
    if is_pandas_dataframe(X) or is_pandas_series(X):
        return X.iloc[rows]
    if is_table(X):
        return nw.from_native(collected(X), eager_only=True)[rows].to_native()
    if hasattr(X, "null_count") and not isinstance(rows, slice):  # an Arrow or polars column
        return X.take(rows) if hasattr(X, "take") else X[rows]
    return X[rows] if hasattr(X, "shape") or hasattr(X, "null_count") else _from_list(X)[rows]


def select_columns(X: Rows, names: Sequence[str]) -> Rows:
    """A table's columns of these names, in that order and so spelt. The error names any it lacks.

    A frame whose columns are only numbered, and not by these names, comes back as it is.
    """
    X = collected(X)
    keys = _keys(X)
    places = _places(keys, names)
    if places is None:
        return X
    chosen = [keys[place] for place in places]
    spelt = [n if isinstance(k, str) else k for k, n in zip(chosen, names, strict=True)]
    if chosen == keys == spelt:
        return X
    if _is_dict(X):
        return {name: X[key] for name, key in zip(spelt, chosen, strict=True)}
    if is_pandas_dataframe(X):
        X = X.iloc[:, places]
        return X if chosen == spelt else X.set_axis(spelt, axis=1)
    frame = nw.from_native(X, eager_only=True)[:, places]
    return frame.rename(dict(zip(chosen, spelt, strict=True))).to_native()


def native_columns(X: Rows, names: Sequence[str] | None = None) -> list[Any]:
    """The columns of a table or an array, each as its library holds it: all, or those named."""
    if not is_table(X):
        X = X if isinstance(X, np.ndarray) else _from_list(X)
        count_columns(X)
        return list((np.asarray(X) if isinstance(X, np.matrix) else X).T)
    X = collected(X)
    keys = _keys(X)
    if names is None or (places := _places(keys, names)) is None:
        _distinct_names(keys)
    else:
        keys = [keys[place] for place in places]
    if _is_dict(X):
        _common_length(X, keys)
    elif not (is_pandas_dataframe(X) or is_polars_dataframe(X) or is_pyarrow_table(X)):
        return [nw.from_native(X, eager_only=True).get_column(key).to_native() for key in keys]
    return [X[key] for key in keys]


def listed_if_short(X: Rows) -> Rows:
    """A frame of a few rows as a dict of lists, which costs far less than a series a column."""
    if type(X) in (dict, np.ndarray):
        return X
    if is_pandas_dataframe(X) and 0 < len(X) <= FEW_ROWS and X.columns.is_unique:
        return dict(zip(X.columns.tolist(), X.to_numpy(object).T.tolist(), strict=True))
    if is_polars_dataframe(X) and 0 < len(X) <= FEW_ROWS:
        # A list would hold only the numbers that an extension type stores.
        return {c.name: c if hasattr(c.dtype, "ext_name") else c.to_list() for c in collected(X)}
    return X


def _is_dict(X: Rows) -> bool:
    return type(X) is dict or (isinstance(X, Mapping) and not hasattr(X, "shape"))


def _is_batch(X: Rows) -> bool:
    return (pa := get_pyarrow()) is not None and isinstance(X, pa.RecordBatch)


def _keys(X: Rows) -> list[Any]:
    if _is_dict(X):
        return list(X)
    if is_pandas_dataframe(X):
        return X.columns.tolist()
    return nw.from_native(X, eager_only=True).columns


def _are_numbered(keys: list[Any]) -> bool:
    return all(isinstance(key, Integral) and key == place for place, key in enumerate(keys))


def _distinct_names(keys: list[Any]) -> list[str]:
    names = [key if type(key) is str else name_text(key) for key in keys]
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise ValueError(f"Several columns are named {name!r}. Give each its own name.")
    return names


def _places(keys: list[Any], names: Sequence[str]) -> list[int] | None:
    """Where the named columns are, or None if only their order can tell."""
    names = list(names)
    if keys == names or (present := _distinct_names(keys)) == names:
        return list(range(len(names)))
    if keys and _are_numbered(keys) and not set(names) <= set(present):
        return None
    if "0" in present and "x0" not in present and names == numbered_names(len(names)):
        names = [name[1:] for name in names]
    return find_names(names, present)


def _common_length(table: Mapping[Any, Any], names: list[Any]) -> int:
    lengths = set()
    for name in names:
        column = table[name]
        if type(column) is not list and (isinstance(column, str) or not hasattr(column, "__len__")):
            raise ValueError(
                f"Column {name!r} must hold one value for each row, got {column!r}. "
                "For a single row, put each value in a list."
            )
        lengths.add(len(column))
    if len(lengths) > 1:
        each = {name: len(table[name]) for name in names}
        raise ValueError(f"The columns differ in length: {each}.")
    return next(iter(lengths), 0)


def _from_list(rows: Any) -> np.ndarray:
    array = np.asarray(rows)
    # NumPy would turn numbers and NaN into text, if there is text beside them.
    return np.asarray(rows, dtype=object) if array.dtype.kind in "US" else array
