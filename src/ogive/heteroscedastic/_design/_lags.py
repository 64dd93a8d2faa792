"""The dictionary of an autoregression."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from ogive._estimator import check_target
from ogive._typing import Floats, Indices, Rows
from ogive.columns import (
    collected,
    column_kind,
    column_names,
    count_rows,
    is_table,
    label_text,
    learn_calendar,
    native_columns,
    numbered_names,
    read_numbers,
    read_times,
    take_rows,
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

    With a pandas index of dates, rows are put in order, and one whose lag falls in a gap is left
    out. Business days and irregular times count by rows, so a holiday is no gap.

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

    order, ticks = _time_order(y, others)
    if (order != np.arange(len(order))).any():
        target, others = target[order], None if others is None else take_rows(others, order)
    wanted = np.append(ticks, ticks[-1] + 1)[:, None] - np.array(steps)
    known = np.asarray(np.isin(wanted, ticks).all(axis=1))
    if not known[-1] or not known[:-1].any():
        raise ValueError(
            f"Gaps in the dates leave {'every row' if known[-1] else 'the next step'} "
            "without one of its lags. Fill them, or use ogive.Forecaster."
        )
    sources, outcomes = np.searchsorted(ticks, wanted[known]), target[known[:-1]]

    series: list[tuple[str, Any]] = [(str(getattr(y, "name", None) or "y"), target)]
    if others is not None:
        rows = others if is_table(others) else np.asanyarray(others).reshape(target.size, -1)
        columns = native_columns(rows)
        names = column_names(others) or numbered_names(len(columns))
        if series[0][0] in names:
            raise ValueError(f"others has a column named {series[0][0]!r}, as y is. Drop it.")
        series += zip(names, map(_sliceable, columns, names), strict=True)
    table = {
        f"{name}[t-{step}]": values[sources[:, k]]
        for name, values in series
        for k, step in enumerate(steps)
    }
    for source in (others, y):
        native = nw.from_native(source, allow_series=True, pass_through=True)
        if isinstance(native, nw.DataFrame | nw.Series):
            frame = nw.from_dict(table, backend=nw.get_native_namespace(native))
            frame = nw.maybe_reset_index(frame)
            return Lagged(frame[:-1].to_native(), outcomes, frame[-1:].to_native())
    matrix = np.column_stack(list(table.values()))
    return Lagged(matrix[:-1], outcomes, matrix[-1:])


def _time_order(y: Any, others: Rows | None) -> tuple[Indices, Indices]:
    """The rows in time order, and for each the number of its step."""
    indexes = [getattr(each, "index", None) for each in (y, others)]
    dated = [index for index in indexes if hasattr(index, "dtype") and _holds_dates(index)]
    if not dated:
        return np.arange(count_rows(y)), np.arange(count_rows(y))
    times, *rest = (read_times(_as_timestamps(index), "the index") for index in dated)
    if np.isnat(times.instant).any():
        raise ValueError(f"The index has no date in {np.isnat(times.instant).sum()} of its rows.")
    if rest and not np.array_equal(rest[0].instant, times.instant):
        raise ValueError("y and others have different dates. Pass others.reindex(y.index).")
    order = np.argsort(times.instant, kind="stable")
    times, rows = times[order], np.arange(len(order))
    if (repeated := times.instant[1:] == times.instant[:-1]).any():
        raise ValueError(f"The index repeats {label_text(times.clock[repeated.argmax()])}.")
    try:
        calendar = learn_calendar(0 * rows, times, str)
    except ValueError:  # irregular times
        return order, rows
    if calendar.unit == "clock" and len(calendar.slots):
        return order, rows
    return order, calendar.locate(times, 0 * rows, *calendar.anchors(times, 0 * rows)).ticks


def _holds_dates(index: Any) -> bool:
    return index.nlevels == 1 and column_kind(_as_timestamps(index), "the index") == "date"


def _as_timestamps(index: Any) -> Any:
    return index.to_timestamp() if hasattr(index, "to_timestamp") else index


def _sliceable(column: Any, name: str) -> Any:
    """Numbers as floats, and other columns with their own types, such as a category or a zone."""
    if column_kind(column, name) in ("number", "boolean"):
        return read_numbers(column, name)
    series = nw.from_native(column, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else np.asarray(column)
