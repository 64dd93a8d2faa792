"""Choose among forecasts: one round, one target, or the members of a pool."""

from dataclasses import replace
from typing import Any

import numpy as np

from ogive._messages import counted, listed
from ogive._typing import Indices, Mask
from ogive.columns import NO_ZONE, label_text
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._tables._coded import CodedColumn, Patterns, matching
from ogive.pooling._tables._long import ROUND_ID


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


def require_rounds(forecasts: Forecasts) -> None:
    """Raise unless the forecasts say when they were made."""
    if forecasts.round_column is None:
        raise ValueError(
            "The forecasts do not say when they were made. They need a column 'reference_date', "
            "'origin_date', 'cutoff' or 'round', or one named with --round-column (round_column=). "
            f"Their task columns are {list(forecasts.tasks)}."
        )


def _named_round(name: Any, forecasts: Forecasts) -> Mask:
    """The tasks of the hub's round that has this id."""
    rows = np.zeros(len(forecasts), bool)
    if ROUND_ID in forecasts.tasks and name is not None:
        rows = forecasts.tasks[ROUND_ID].places_in([label_text(name)]) == 0
    return rows
