"""Observations, each with the date on which it became known, matched to tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive._checks import as_floats, require
from ogive._messages import listed
from ogive._typing import Floats, Indices
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._tables._coded import CodedColumn, group_rows, row_text
from ogive.pooling._tables._files import long_rows, open_columns
from ogive.pooling._tables._long import (
    AS_OF,
    CUTOFF,
    DATE,
    OBSERVATION,
    ORIGIN,
    ROUND,
    TYPE,
    LongTable,
    first_of,
    standard_name,
)
from ogive.storage import schema

_PLAIN_TYPES = ("quantile", "sample", "mean", "median", "", "NA")


@schema(
    "pooling.Truth",
    labels="dict[str, pooling.CodedColumn]",
    values="float[:]",
    notes="list[str]",
    oracle="pooling.Truth | None",
)
@dataclass(frozen=True, repr=False)
class Truth:
    """Observations by task columns. With a column `as_of`, each may come in several versions.

    A backtest scores against the `oracle`, if there is one, and learns from these.

    >>> Truth.from_table({"location": ["06"], "date": ["2025-01-04"], "value": [3012]})
    Truth(1 rows by location, date)
    """

    labels: dict[str, CodedColumn]
    values: Floats
    notes: list[str] = field(default_factory=list)
    oracle: "Truth | None" = None

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        date_column: str | None = None,
        outcome_column: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> "Truth":
        """From a frame, a dict or a file with a column `observation`, `oracle_value` or `value`.

        `date_column` and `outcome_column` name those columns if they are called something else.
        """
        if isinstance(table, Truth):
            return table
        numbers = [standard_name(outcome_column)] if outcome_column else OBSERVATION
        with open_columns(table, "truth", decimal, dates) as columns:
            long = long_rows(columns, numbers, [standard_name(date_column)] if date_column else [])
        return cls.from_long(long, columns.label)

    @classmethod
    def from_long(cls, long: LongTable, label: str) -> "Truth":
        """Keep the rows that hold an outcome, and not a 0 or 1 for a category."""
        if TYPE[0] in long.labels:
            long = _outcomes_of_oracle(long)
        require(~np.isinf(long.values), long.values, f"The observations in {label}", "finite")
        if AS_OF in long.labels and not any(long.labels[AS_OF].names):
            del long.labels[AS_OF]
        if AS_OF in long.labels and np.isnan(long.labels[AS_OF].times()).any():
            raise ValueError(f"Column 'as_of' of {label} must hold a date in every row.")
        return cls(long.labels, long.values, long.notes)

    def __repr__(self) -> str:
        return f"Truth({len(self.values):,} rows by {', '.join(self.labels)})"

    def table(self) -> dict[str, np.ndarray]:
        """The columns, with the numbers as `observation`."""
        columns = {name: column.array() for name, column in self.labels.items()}
        return columns | {OBSERVATION[0]: self.values}


def _outcomes_of_oracle(long: LongTable) -> LongTable:
    kinds, ids = long.labels[TYPE[0]], long.labels.get("output_type_id")
    keep, values = kinds.places_in(_PLAIN_TYPES) >= 0, long.values
    if ids is not None and not keep.any():
        # A pmf over numbers still tells the outcome: it is the one with probability 1.
        keep, values = (kinds.places_in(["pmf"]) == 0) & (values == 1), ids.times()
    labels = {name: column for name, column in long.labels.items() if not name.startswith(TYPE[0])}
    return LongTable(labels, values, long.notes)[keep]


class MatchedTruth:
    """Observations matched to the forecasts' tasks: each task's outcome, in all its versions."""

    def __init__(self, forecasts: Forecasts, truth: Any) -> None:
        dates = forecasts.target_dates()
        self.dates = None if dates is None else dates.in_zone(forecasts.zone).times()
        self._round_is_cutoff = forecasts.round_column in (CUTOFF, ORIGIN)
        self.versioned = isinstance(truth, Truth) and AS_OF in truth.labels
        if isinstance(truth, Truth):
            self.unit, unit, values = _match(forecasts, dates, truth)
            published = np.zeros(len(values))
            if self.versioned:
                published = truth.labels[AS_OF].in_zone(forecasts.zone).times()
        else:
            values = as_floats(truth, "truth")
            if values.shape != (len(forecasts),):
                raise ValueError(
                    f"truth must be a table, or one outcome for each of the {len(forecasts):,} "
                    f"rows, got shape {values.shape}."
                )
            require(~np.isinf(values), values, "truth", "finite, or NaN where it is not yet known")
            self.unit = unit = np.arange(len(values))
            published = np.zeros(len(values))
        self._times, rank = np.unique(published, return_inverse=True)
        slots = unit * len(self._times) + rank
        # Of rows that repeat, one with a value sorts last, and so is the one that is read.
        order = np.lexsort((~np.isnan(values), slots))
        order = order[np.isin(unit[order], self.unit)]
        self._slots, self._values = np.r_[-1, slots[order]], np.r_[np.nan, values[order]]
        clash = (np.diff(self._slots) == 0) & (abs(np.diff(self._values)) > 0)
        if clash.any():
            example = row_text(truth.labels, order[clash.argmax()])
            raise ValueError(
                f"The truth has several observations for one task, such as {example}. "
                "Keep one series, or mark the versions with a column 'as_of'."
            )

    def latest(self, rows: Indices | slice = slice(None), by: float = np.inf) -> Floats:
        """The tasks' outcomes as last published at or before the time `by`, else NaN."""
        first = self.unit[rows] * len(self._times)
        published = np.searchsorted(self._times, by, "right") if self.versioned else 1
        at = np.searchsorted(self._slots, first + published) - 1
        return np.where(self._slots[at] >= first, self._values[at], np.nan)

    def known(self, rows: Indices, made: Floats, now: float, lag: float | None) -> Floats:
        """The outcomes that the round at `now` may use, of tasks that were forecast at `made`."""
        before = now if self._round_is_cutoff else np.nextafter(now, -np.inf)
        cutoff = before if lag is None else now - lag
        if self.versioned:
            return self.latest(rows, cutoff)
        dates = made if self.dates is None else self.dates[rows]
        return np.where(dates <= min(cutoff, before), self.latest(rows), np.nan)


def date_column_of(truth: Truth, forecasts: Forecasts) -> str | None:
    """The truth's column for the date that an observation is about."""
    name = first_of([forecasts.rules.date_column, forecasts.date_column, *DATE], truth.labels)
    if name or forecasts.round_column in truth.labels or forecasts.target_dates() is None:
        return name
    # By any other name, it is the one column of dates that has no other meaning.
    dated = [
        name
        for name, column in truth.labels.items()
        if name not in (*ROUND, AS_OF, *forecasts.tasks) and column.is_dates
    ]
    return dated[0] if len(dated) == 1 else None


def _match(
    forecasts: Forecasts, dates: CodedColumn | None, truth: Truth
) -> tuple[Indices, Indices, Floats]:
    """Ids for the tasks and the observations, equal where they match, and the observed values."""
    pairs = {
        name: (column, truth.labels[name])
        for name, column in forecasts.tasks.items()
        if name in truth.labels and name != AS_OF
    }
    date = date_column_of(truth, forecasts)
    if date and dates is not None:
        pairs.pop(date, None)
        pairs[forecasts.date_column or DATE[0]] = (dates, truth.labels[date])
    elif date and forecasts.round_column not in pairs:
        raise ValueError(
            f"The truth is by {date!r}, but the forecasts do not say which date they are about. "
            "Give them a column 'target_end_date'."
        )
    if not pairs:
        raise ValueError(
            f"The truth's columns, {listed(list(truth.labels))}, include none of the task columns, "
            f"{listed(list(forecasts.tasks))}."
        )
    _check_complete(forecasts, list(pairs), dates is not None)
    joined = [CodedColumn.joined(pair).codes for pair in pairs.values()]
    unit = group_rows(joined, len(forecasts) + len(truth.values))[1]
    return unit[: len(forecasts)], unit[len(forecasts) :], truth.values


def _check_complete(forecasts: Forecasts, matched: Sequence[str], dated: bool) -> None:
    """Refuse to score two locations or two targets against the same observation."""
    timing = {forecasts.round_column, forecasts.rules.date_column, forecasts.date_column, *DATE}
    timing |= {"horizon"} if dated else set()
    if not {*timing, *ROUND}.intersection(matched) and forecasts.round_column:
        raise ValueError(
            f"The truth has no column of dates: it needs 'target_end_date' or 'date', "
            f"or else {forecasts.round_column!r}."
        )
    codes = [each.codes for name, each in forecasts.tasks.items() if name in {*matched, *timing}]
    n_units = len(group_rows(codes, len(forecasts))[0])
    for name in forecasts.tasks.keys() - timing - set(matched):
        column = forecasts.tasks[name]
        if len(group_rows([*codes, column.codes], len(forecasts))[0]) > n_units:
            advice = "choose one target" if name == "target" else "name the task columns without it"
            raise ValueError(
                f"The forecasts differ by {name!r} ({listed(column.used(), 3)}), but the truth has "
                f"no such column. Add it, or {advice}."
            )
