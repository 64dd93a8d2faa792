"""The dictionary of an autoregression."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from ogive._estimator import check_target
from ogive._typing import Floats, Rows
from ogive.columns import (
    collected,
    column_kind,
    column_names,
    count_rows,
    is_table,
    native_columns,
    numbered_names,
    read_numbers,
)


class Lagged(NamedTuple):
    """Row t of `X` holds only what was known before `y[t]`. `latest` is the next step's row."""

    X: Any
    y: Floats
    latest: Any


def lagged(y: Any, lags: int | list[int], others: Rows | None = None) -> Lagged:
    """Earlier values of a series, and of each column of `others`, as columns to predict it from.

    `lags` is a list, or the longest of 1, 2, .... The first rows, which lack a past, are left out.
    Series and frames give a frame with columns such as "y[t-1]"; arrays give an array, series by
    series. Validate in time order, with `cv=sklearn.model_selection.TimeSeriesSplit()`.

    >>> X, y, latest = lagged([1.0, 2.0, 3.0, 4.0], 2)
    >>> X.tolist(), y.tolist(), latest.tolist()
    ([[2.0, 1.0], [3.0, 2.0]], [3.0, 4.0], [[4.0, 3.0]])
    """
    steps = list(range(1, int(lags) + 1)) if isinstance(lags, Integral) else np.ravel(lags).tolist()
    if not steps or not all(isinstance(step, Integral) and int(step) > 0 for step in steps):
        raise ValueError(f"lags must be a positive whole number or a list of them, got {lags!r}.")
    others = collected(others)
    target, longest = check_target(y, count_rows(y if others is None else others)), max(steps)
    if target.size <= longest:
        raise ValueError(f"A lag of {longest} needs more rows than the {target.size} in y.")

    series: list[tuple[str, Any]] = [(str(getattr(y, "name", None) or "y"), target)]
    if others is not None:
        rows = others if is_table(others) else np.asanyarray(others).reshape(target.size, -1)
        columns = native_columns(rows)
        names = column_names(others) or numbered_names(len(columns))
        if series[0][0] in names:
            raise ValueError(f"others has a column named {series[0][0]!r}, as y is. Drop it.")
        series += zip(names, map(_sliceable, columns, names), strict=True)
    table = {
        f"{name}[t-{step}]": values[longest - step : target.size + 1 - step]
        for name, values in series
        for step in steps
    }
    for source in (others, y):
        native = nw.from_native(source, allow_series=True, pass_through=True)
        if isinstance(native, nw.DataFrame | nw.Series):
            frame = nw.from_dict(table, backend=nw.get_native_namespace(native))
            frame = nw.maybe_reset_index(frame)
            return Lagged(frame[:-1].to_native(), target[longest:], frame[-1:].to_native())
    matrix = np.column_stack(list(table.values()))
    return Lagged(matrix[:-1], target[longest:], matrix[-1:])


def _sliceable(column: Any, name: str) -> Any:
    """Numbers as floats, and other columns with their own types, such as a category or a zone."""
    if column_kind(column, name) in ("number", "boolean"):
        return read_numbers(column, name)
    series = nw.from_native(column, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else np.asarray(column)
