"""Whatever a caller passes as forecasts, truth or weights, in the one form that pooling uses."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ogive._checks import as_floats, check_sample_weight, count, nonnegative_number, one_of
from ogive._typing import Floats, Indices, Mask
from ogive.columns import NO_ZONE, is_table, label_text
from ogive.distributions import Distribution, Samples, stack
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._timing import missing_date_notes
from ogive.pooling._data._truth import MatchedTruth, Truth
from ogive.pooling._data._wide import ColumnNames, read_forecast_rows
from ogive.pooling._hub._folder import Hub, read_hub
from ogive.pooling._messages import counted, listed
from ogive.pooling._tables._coded import CodedColumn, Patterns, matching
from ogive.pooling._tables._files import long_rows, open_columns
from ogive.pooling._tables._long import DATE, LEADS, ROUND_ID, ROW, in_memory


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


def check_options(
    shrinkage: Any, max_members: Any, scale: Any, half_life: Any, calibrate: Any
) -> None:
    """Raise unless these are settings of a pool."""
    if shrinkage != "auto":
        nonnegative_number(shrinkage, 'shrinkage, if not "auto",')
    if max_members is not None:
        count(max_members, "max_members")
    one_of(scale, ("relative", "plain", "log"), "scale")
    if calibrate not in ("auto", True, False):
        raise ValueError(f'calibrate must be "auto", True or False, got {calibrate!r}.')
    if half_life not in (None, "auto") and not (
        isinstance(half_life, Real) and float(half_life) > 0
    ):
        raise ValueError(f'half_life must be "auto", None or a positive number, got {half_life!r}.')


def round_time(date: Any, forecasts: Forecasts) -> float:
    """A round's date or number, on the scale of `Forecasts.round_times`."""
    require_rounds(forecasts)
    if (rows := _named_round(date, forecasts)).any():
        return float(forecasts.round_times()[rows][0])
    [time] = CodedColumn.from_column([date]).in_zone(forecasts.zone).times()
    if np.isnan(time):
        raise ValueError(
            f"date must be a date such as 2025-01-18, or a round's number, got {date!r}."
        )
    return float(time)


def _named_round(name: Any, forecasts: Forecasts) -> Mask:
    """The tasks of the hub's round that has this id."""
    rows = np.zeros(len(forecasts), bool)
    if ROUND_ID in forecasts.tasks and name is not None:
        rows = forecasts.tasks[ROUND_ID].places_in([label_text(name)]) == 0
    return rows


def one_round(forecasts: Forecasts, date: Any = None) -> tuple[Forecasts, str]:
    """The forecasts of the round of this date, by default the last, and the round's name."""
    require_rounds(forecasts)
    times, column = forecasts.round_times(), forecasts.tasks[str(forecasts.round_column)]
    if (rows := _named_round(date, forecasts)).any():
        return forecasts.take(rows), label_text(date)
    time = times.max() if date is None else round_time(date, forecasts)
    if not np.any(times == time):
        nearest = column[abs(times - time) == abs(times - time).min()].in_zone(NO_ZONE).used()[0]
        raise ValueError(f"There is no round of {label_text(date)}. The nearest is {nearest}.")
    return forecasts.take(times == time), column[times == time].used()[0]


def main_target(forecasts: Forecasts) -> Forecasts:
    """Only the target with the most forecasts, with a note if there were others."""
    column = forecasts.tasks.get("target")
    if column is None or len(column.used()) == 1:
        return forecasts
    kept = column.codes == np.bincount(column.codes, forecasts.present.sum(axis=1)).argmax()
    note = (
        f"Left out {counted(forecasts.present[~kept].sum(), 'forecast')} of targets other than "
        f"{column[kept].used()[0]!r}: {listed(column[~kept].used())}."
    )
    return replace(forecasts.take(kept), notes=[*forecasts.notes, note])


def require_rounds(forecasts: Forecasts) -> None:
    """Raise unless the forecasts say when they were made."""
    if forecasts.round_column is None:
        raise ValueError(
            "The forecasts do not say when they were made. They need a column 'reference_date', "
            "'origin_date', 'cutoff' or 'round', or one named with --round-column (round_column=). "
            f"Their task columns are {list(forecasts.tasks)}."
        )


def input_notes(forecasts: Forecasts, truth: Any) -> list[str]:
    """Notes on rows that were left out, and on labels and dates that the truth lacks.

    If the truth has none of a task column's labels, that is an error.
    """
    notes = list(forecasts.notes)
    if "target" in forecasts.tasks and len(targets := forecasts.tasks["target"].used()) > 1:
        notes.append(
            f"The targets {listed(targets)} share one set of weights and one score, whatever "
            "their units. Forecasts.from_table(table, target=...) keeps one."
        )
    if not isinstance(truth, Truth):
        return notes
    notes += [*truth.notes, *missing_date_notes(forecasts, truth)]
    for name, ours in forecasts.tasks.items():
        if (
            name not in truth.labels
            or ours.is_dates
            or name in (forecasts.round_column, forecasts.date_column, "horizon", *DATE)
        ):
            continue
        theirs = truth.labels[name].used()
        unknown = ours.places_in(theirs) < 0
        if unknown.all():
            raise ValueError(
                f"The forecasts and the truth share no {name}: the forecasts have "
                f"{listed(ours.used(), 3)}, and the truth has {listed(theirs, 3)}."
            )
        if unknown.any():
            notes.append(f"The truth has nothing for {name} {listed(ours[unknown].used())}.")
    return notes


def members_only(
    forecasts: Forecasts,
    exclude: Patterns,
    include: Patterns,
    must_match: bool = True,
    reference: str | None = None,
) -> tuple[Forecasts, Indices]:
    """The forecasts of the pool's members alone, and the positions of the tasks that they cover."""
    noun = "model" if must_match else None
    left_out = {*matching(exclude, forecasts.models, noun), *forecasts.outsiders, reference}
    left_out -= set(matching(include, forecasts.models, noun))
    is_member = np.array([name not in left_out for name in forecasts.models])
    rows = np.flatnonzero(forecasts.present[:, is_member].any(axis=1))
    if not len(rows):
        raise ValueError(f"No member is left to pool, out of {listed(forecasts.models)}.")
    members = forecasts.take(rows, [name for name in forecasts.models if name not in left_out])
    return replace(members, outsiders=()), rows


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
