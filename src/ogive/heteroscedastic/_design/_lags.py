"""The dictionary of an autoregression."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from ogive._estimator import check_target
from ogive._typing import Floats, Rows
from ogive.columns import column_names, count_rows, is_table, table_columns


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
    target, longest = check_target(y, count_rows(y if others is None else others)), max(steps)
    if target.size <= longest:
        raise ValueError(f"A lag of {longest} needs more rows than the {target.size} in y.")

    series = [(str(getattr(y, "name", None) or "y"), target)]
    if others is not None:
        columns = (
            table_columns(others)
            if is_table(others)
            else list(np.asarray(others).reshape(target.size, -1).T)
        )
        names = column_names(others) or [f"x{place}" for place in range(len(columns))]
        if series[0][0] in names:
            raise ValueError(f"others has a column named {series[0][0]!r}, as y is. Drop it.")
        series += zip(names, columns, strict=True)
    table = {
        f"{name}[t-{step}]": values[longest - step : target.size + 1 - step]
        for name, values in series
        for step in steps
    }
    for source in (others, y):
        native = nw.from_native(source, allow_series=True, pass_through=True)
        if isinstance(native, nw.DataFrame | nw.Series):
            frame = nw.from_dict(table, backend=nw.get_native_namespace(native))
            return Lagged(frame[:-1].to_native(), target[longest:], frame[-1:].to_native())
    matrix = np.column_stack(list(table.values()))
    return Lagged(matrix[:-1], target[longest:], matrix[-1:])
