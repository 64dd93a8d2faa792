"""Whatever a caller passes as forecasts, truth or weights, in the one form that pooling uses."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ogive._checks import as_floats, check_sample_weight
from ogive._messages import counted, listed
from ogive._typing import Floats
from ogive.columns import is_table
from ogive.distributions import Distribution, Samples, stack
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._truth import MatchedTruth, Truth
from ogive.pooling._data._wide import ColumnNames, read_forecast_rows
from ogive.pooling._hub._folder import Hub, read_hub
from ogive.pooling._tables._coded import Patterns
from ogive.pooling._tables._files import long_rows, open_columns
from ogive.pooling._tables._long import LEADS, ROW, in_memory


def is_batch(source: Any) -> bool:
    """Whether these are (n, d) points or distributions, or a list or dict of d members' (n,)."""
    members = list(source.values()) if isinstance(source, Mapping) else source
    if isinstance(members, list | tuple):
        return bool(members) and all(isinstance(each, Distribution) for each in members)
    return isinstance(source, Distribution | np.ndarray)


def read_forecasts(
    table: Any,
    *,
    truth: Any = None,
    round_column: str | None = None,
    date_column: str | None = None,
    series_columns: str | Sequence[str] | None = None,
    outcome_column: str | None = None,
    task_columns: Sequence[str] | None = None,
    target: Patterns = None,
    coverage: float | None = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Hub:
    """Read a frame, a dict of columns or a file, as `forecasts, truth = read_forecasts(table)`.

    A long table has `model_id`, `output_type`, `output_type_id` and `value`. A wide one has columns
    for each member: `ETS`, `ETS-lo-90` and `ETS-hi-90`, or `yhat`, `yhat_lower` and `yhat_upper`
    with their `coverage`, or `q0.1` and `q0.9`, or a point forecast alone. `truth`, a table or a
    file, replaces the table's column of outcomes. With neither, the truth is None.

    The options name the columns for when a forecast was made, the date that it is about, its series
    and its outcome, or else all task columns. `target` keeps the targets that match.

    >>> table = {"issued": [1, 2], "week": [2, 3], "sold": [7, 9], "ann": [6, 9], "bob": [8, 8]}
    >>> read_forecasts(table, round_column="issued", date_column="week", outcome_column="sold")
    Hub(forecasts=Forecasts(2 tasks by issued, week; 2 models), truth=Truth(2 rows by week))
    """
    names = ColumnNames.of(
        round_column, date_column, outcome_column, series=series_columns, tasks=task_columns
    )
    rows = read_forecast_rows(
        table,
        names,
        target=target,
        coverage=coverage,
        needs_outcome=truth is None,
        decimal=decimal,
        dates=dates,
    )
    forecasts = Forecasts.from_rows(rows)
    if truth is not None:
        stated: dict[str, Any] = {"decimal": decimal, "dates": dates}
        named = {"date_column": date_column, "outcome_column": outcome_column}
        return Hub(forecasts, Truth.from_table(truth, **named, **stated))
    if (outcomes := rows.outcomes) is None:
        return Hub(forecasts, None)
    if list(forecasts.tasks) == [ROW]:  # Row numbers mean nothing in the next table.
        return Hub(forecasts, Truth({}, outcomes.values[forecasts.tasks[ROW].array()]))
    if date := forecasts.date_column:  # An outcome is the same whenever it was forecast.
        timing = {forecasts.round_column, *LEADS} - {date}
        outcomes.labels = {n: each for n, each in outcomes.labels.items() if n not in timing}
    return Hub(forecasts, Truth.from_long(outcomes, rows.label))


def as_forecasts(
    source: Any,
    names: Iterable[Any] | None = None,
    present: Any = None,
    usual_names: Sequence[str] | None = None,
) -> Hub:
    """The forecasts, and the truth that came with them. An unnamed batch takes `usual_names`."""
    if isinstance(source, np.ndarray):
        source, present = _as_points(source, present)
    elif is_batch(source) and not isinstance(source, Distribution):
        named = isinstance(source, Mapping)
        names = list(source) if named and names is None else names
        source = stack(list(source.values() if named else source), axis=1)
    if isinstance(source, Distribution):
        if names is None and usual_names is not None and source.ndim == 2:
            if source.shape[1] != len(usual_names):
                raise ValueError(
                    f"The batch has {counted(source.shape[1], 'member')}, but the pool knows "
                    f"{len(usual_names)}. Say which they are with names=."
                )
            names = usual_names
        return Hub(Forecasts.from_batch(source, names, present=present), None)
    if names is not None or present is not None:
        raise ValueError("names and present are for a batch. A table says both in its rows.")
    if isinstance(source, Hub):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return read_hub(source)
    return Hub(source, None) if isinstance(source, Forecasts) else read_forecasts(source)


def _as_points(array: np.ndarray, present: Any) -> tuple[Distribution, Any]:
    """An (n, d) or (n,) array as a batch of points, with the members absent where it has NaN."""
    if array.ndim not in (1, 2):
        raise TypeError(
            "An array holds point forecasts, of shape (rows, members). For (rows, members, k), "
            "give Quantiles(levels, array) or Samples(array), from ogive.distributions."
        )
    points = as_floats(array, "forecasts")
    points = points[:, None] if points.ndim == 1 else points
    given = ~np.isnan(points)
    if present is not None and np.shape(present) == given.shape:
        given = np.asarray(present) & given
    elif present is not None:
        given = present  # `Forecasts.from_batch` says what is wrong with it.
    return Samples(np.where(np.isnan(points), 0.0, points)[..., None]), given


def as_truth(truth: Any, own: Truth | None) -> Any:
    """A table or a file as `Truth`. Anything else is taken for one outcome for each row."""
    if truth is None:
        if own is None:
            raise ValueError("truth is needed: the forecasts came with no observations.")
        truth = own
    if isinstance(truth, Truth) and not truth.labels:
        return truth.values
    truth = in_memory(truth)
    return Truth.from_table(truth) if _is_tabular(truth) else truth


def row_weights(forecasts: Forecasts, sample_weight: Any) -> Floats:
    """One weight for each task, from as many numbers or from a table with a column `weight`."""
    if _is_tabular(sample_weight := in_memory(sample_weight)):
        with open_columns(sample_weight, "sample_weight") as columns:
            long = long_rows(columns, ("weight",))
        if not long.labels or (unknown := long.labels.keys() - forecasts.tasks.keys()):
            raise ValueError(
                "Beside 'weight', sample_weight must have some of the task columns, "
                f"{listed(list(forecasts.tasks))}, and no others"
                + (f", but it has {listed(sorted(unknown))}." if long.labels else ".")
            )
        tasks = {name: forecasts.tasks[name] for name in long.labels}
        sample_weight = MatchedTruth(
            Forecasts(tasks, [], forecasts.members), Truth(long.labels, long.values)
        ).latest()
        if missing := np.isnan(sample_weight).sum():
            raise ValueError(f"sample_weight has no weight for {counted(missing, 'task')}.")
    return check_sample_weight(sample_weight, len(forecasts))


def _is_tabular(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Truth) or is_table(value)
