"""Checks of the contexts: the rows of X, on which a basis is called.

They reach it in the container that they came in.
"""

import datetime
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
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
from ogive.cdf._sums._statistics import Statistics
from ogive.columns import (
    MANY_ZONES,
    Times,
    collected,
    factorize,
    is_table,
    missing_rows,
    native_columns,
    read_times,
    take_rows,
)
from ogive.distributions import Distribution


def checked_contexts(estimator: Any, basis: Basis, X: Rows, *, reset: bool) -> Rows:
    """X with the columns and the time zones of the fit. `reset` records them instead."""
    X = collected(X)
    if reset:
        estimator._zones = {}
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
    if not is_table(X):
        return X
    columns = dict(zip(feature_names(estimator), native_columns(X), strict=True))
    if not hasattr(basis, "cross_fit"):  # a user's models may accept missing values
        require_finite_columns(list(columns.values()), list(columns))
    if reset:
        times = (name for name, column in columns.items() if _holds_times(column))
        estimator._zones = {name: read_times(columns[name], name).zone for name in times}
        return X
    for name, zone in estimator._zones.items():
        if zone not in (MANY_ZONES, read_times(columns[name], name).zone):
            X = _with_times(X, list(columns).index(name), read_times(columns[name], name, zone))
    return X


def with_columns(statistics: Statistics, estimator: Any) -> Statistics:
    """The statistics, with a record of the columns that the estimator has seen."""
    is_named = hasattr(estimator, "feature_names_in_")
    columns = tuple(feature_names(estimator)) if is_named else int(estimator.n_features_in_)
    return replace(statistics, columns=columns, zones=dict(estimator._zones))


def restore_columns(estimator: Any, statistics: Statistics) -> None:
    """Give the estimator the columns that the statistics record."""
    estimator._zones = dict(statistics.zones)
    if isinstance(statistics.columns, tuple):
        record_columns(estimator, {name: [] for name in statistics.columns})
    elif statistics.columns is not None:
        record_columns(estimator, np.empty((0, statistics.columns)))


def _holds_times(column: Any) -> bool:
    """Whether a column's first value is a time. Text is not: the basis reads that as it likes."""
    if not len(column) or getattr(getattr(column, "dtype", None), "kind", "O") in "biuf":
        return False
    first = int(missing_rows(column).argmin())
    codes, values = factorize(take_rows(column, slice(first, first + 1)))
    return isinstance(values[codes[0]], datetime.datetime | np.datetime64)


def _with_times(X: Rows, place: int, times: Times) -> Rows:
    """A copy of a table, whose column at `place` holds these times."""
    if isinstance(X, Mapping):
        name = list(X)[place]
        return {**X, name: _like(X[name], times)}
    column = nw.from_native(_like(native_columns(X)[place], times), series_only=True)
    frame = nw.from_native(X, eager_only=True)
    return frame.with_columns(column.alias(frame.columns[place])).to_native()


def _like(column: Any, times: Times) -> Any:
    """The times with their zone: a series of `column`'s library and unit, or else an array."""
    given = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(given, nw.Series):
        pairs = zip(times.clock.tolist(), (times.clock - times.instant).tolist(), strict=True)
        return np.array([at and at.replace(tzinfo=datetime.timezone(by)) for at, by in pairs])
    unit = given.dtype.time_unit if isinstance(given.dtype, nw.Datetime) else "us"
    instants = nw.new_series(given.name, times.instant, backend=given.implementation)
    utc = instants.cast(nw.Datetime(unit)).dt.replace_time_zone("UTC")
    return utc.dt.convert_time_zone(times.zone).to_native()
