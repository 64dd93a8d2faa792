"""Many members' forecasts of many tasks, from a long table, a file or a batch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._groups import rows_by_group
from ogive._messages import listed
from ogive._typing import Floats, Indices, Mask
from ogive.columns import NO_ZONE, label_key, label_text
from ogive.distributions import Distribution
from ogive.pooling._data._members import Members
from ogive.pooling._data._packing import gather_forecasts, usable_rows
from ogive.pooling._data._rounds import joined_rounds
from ogive.pooling._data._wide import ColumnNames, ForecastRows, read_forecast_rows
from ogive.pooling._tables._coded import CodedColumn, Patterns, months_later
from ogive.pooling._tables._long import (
    AS_OF,
    DATE,
    LEADS,
    ROUND,
    ROUND_DATE,
    ROW,
    first_of,
    standard_name,
)
from ogive.storage import schema

_STEPS = re.compile(r"[-+]?\d+(\.\d+)?")  # As in "2" or "2 wk ahead".


@schema(
    "pooling.HubRules",
    round_column="str | None",
    date_column="str | None",
    horizon_unit="str | None",
    lag="float | None",
    levels="float[:] | None",
    minimum="float",
    maximum="float",
    integer="bool",
    added_columns="tuple[str, ...]",
    spellings="dict[str, str]",
    by_round="dict[str, pooling.HubRules]",
)
@dataclass(frozen=True)
class HubRules:
    """What a hub's configuration says of a target. A plain table has the defaults.

    `by_round` has each round's own rules, by its date. The rest is that of the hub's last round.
    """

    round_column: str | None = None
    date_column: str | None = None
    horizon_unit: str | None = None
    lag: float | None = None  # Days from the deadline to the round's date.
    levels: Floats | None = None
    minimum: float = -np.inf
    maximum: float = np.inf
    integer: bool = False
    added_columns: tuple[str, ...] = ()  # Those that are no part of a submission.
    spellings: dict[str, str] = field(default_factory=dict)  # The hub's names for task columns.
    by_round: dict[str, "HubRules"] = field(default_factory=dict)


@schema(
    "pooling.Forecasts",
    tasks="dict[str, pooling.CodedColumn]",
    models="list[str]",
    members="pooling.Members",
    rules="pooling.HubRules",
    outsiders="tuple[str, ...]",
    notes="list[str]",
)
@dataclass(frozen=True, repr=False)
class Forecasts:
    """n tasks by d models. A task is one combination of the task columns' values.

    `models` has the names, `present` says who forecast what, `task_table()` lists the tasks, and
    `notes` says what was left out of the source and why. The models in `outsiders` can serve as a
    reference, but are no members of a pool unless it includes them.

    >>> table = {"model_id": ["a", "a", "b", "b"], "location": ["06"] * 4,
    ...          "quantile": [0.25, 0.75] * 2, "value": [1, 3, 2, 6]}
    >>> forecasts = Forecasts.from_table(table)
    >>> forecasts, forecasts.batch().ppf(0.5)
    (Forecasts(1 tasks by location; 2 models), array([[2., 4.]]))
    """

    tasks: dict[str, CodedColumn]
    models: list[str]
    members: Members
    rules: HubRules = field(default_factory=HubRules)
    outsiders: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        target: Patterns = None,
        task_columns: Sequence[str] | None = None,
        round_column: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> "Forecasts":
        """The forecasts in a long or wide table, as `read_forecasts` reads them."""
        rows = read_forecast_rows(
            table,
            ColumnNames.of(round_column, tasks=task_columns),
            target=target,
            decimal=decimal,
            dates=dates,
        )
        return cls.from_rows(rows)

    @classmethod
    def from_rows(cls, rows: ForecastRows) -> "Forecasts":
        """From a table's rows, with those of one round joined however its teams date it."""
        long = usable_rows(rows.forecasts)
        tasks, models, members = gather_forecasts(long, rows.label, True, rows.is_wide)
        rules = HubRules(round_column=rows.names.round, date_column=rows.names.date)
        return cls(tasks, models, members, rules, notes=long.notes).with_joined_rounds()

    def with_joined_rounds(self) -> "Forecasts":
        """These forecasts, with dates that different teams give to one round made its last date."""
        rounds, dates = self.round_column, self.date_column
        if not rounds or not dates or rounds == dates or not self.tasks[rounds].is_dates:
            return self
        joined = joined_rounds(self.tasks, self.members, rounds, dates, self.notes)
        return replace(self, tasks=joined[0], members=joined[1]) if joined else self

    @classmethod
    def from_batch(
        cls,
        batch: Distribution,
        names: Iterable[Any] | None = None,
        *,
        present: ArrayLike | None = None,
        tasks: Mapping[str, Any] | None = None,
    ) -> "Forecasts":
        """From an (n, d) batch. `present`, `(n, d)`, is False where a member gave no forecast.

        `tasks` maps names to columns of n values. A backtest needs one named `round`.
        """
        if not isinstance(batch, Distribution) or batch.ndim != 2 or 0 in batch.shape:
            got = (
                f"shape {batch.shape}" if isinstance(batch, Distribution) else type(batch).__name__
            )
            raise ValueError(f"batch must be (rows, members) distributions, got {got}.")
        n_rows, n_members = batch.shape
        models = [label_text(name) for name in (range(n_members) if names is None else names)]
        if len(models) != n_members or len(set(map(label_key, models))) != n_members:
            raise ValueError(f"names must be {n_members} different names, got {listed(models)}.")
        mask = np.ones(batch.shape, bool) if present is None else np.asarray(present)
        if mask.shape != batch.shape or mask.dtype != bool:
            raise ValueError(
                f"present must be booleans of shape {batch.shape}, got {mask.dtype} {mask.shape}."
            )
        labels = {
            standard_name(name): CodedColumn.from_column(each)
            for name, each in (tasks or {}).items()
        }
        for name, column in labels.items():
            if len(column.codes) != n_rows:
                raise ValueError(f"Task {name!r} has {len(column.codes)} values for {n_rows} rows.")
        return cls(labels, models, Members.from_batch(batch, mask))

    def __len__(self) -> int:
        return len(self.members.block)

    def __repr__(self) -> str:
        by = f" by {', '.join(self.tasks)}" if self.tasks else ""
        return f"Forecasts({len(self):,} tasks{by}; {len(self.models):,} models)"

    @property
    def present(self) -> Mask:
        """Who forecast each task, of shape (n, d)."""
        return self.members.present

    def task_table(self) -> dict[str, np.ndarray]:
        """The task columns, with one row for each task."""
        return {name: column.array() for name, column in self.tasks.items()}

    def batch(self) -> Distribution:
        """The (n, d) distributions. Where `present` is False they hold a stand-in."""
        return self.members.batch()

    def select(self, **wanted: Any) -> "Forecasts":
        """The tasks whose columns hold these values: `select(location=["06", "36"], horizon=0)`."""
        return self.take(self.rows_where(**wanted))

    def rows_where(self, **wanted: Any) -> Indices:
        """The positions of the tasks that `select` keeps."""
        keep = np.ones(len(self), bool)
        for given, values in wanted.items():
            if (name := standard_name(given)) not in self.tasks:
                raise ValueError(f"There is no task column {given!r}: see {list(self.tasks)}.")
            values = [values] if isinstance(values, str) or not np.iterable(values) else values
            column, chosen = self.tasks[name], CodedColumn.from_column(list(values))
            keep &= column.places_in(chosen.in_zone(column.zone).names) >= 0
        if not keep.any():
            raise ValueError(f"No task has {wanted}.")
        return np.flatnonzero(keep)

    def take(
        self, rows: Indices | Mask | slice, models: Sequence[str] | None = None
    ) -> "Forecasts":
        """Tasks by position, and the models, among those named, that forecast any of them."""
        members = self.members.take(rows)
        keep = members.present.any(axis=0)
        if models is not None:
            keep &= np.isin(self.models, list(models))
        columns = np.flatnonzero(keep)
        return replace(
            self,
            tasks={name: column[rows] for name, column in self.tasks.items()},
            models=[self.models[column] for column in columns],
            members=members.take(slice(None), columns),
        )

    def trimmed(self) -> "Forecasts":
        """A copy that shares no memory with the larger set that these were taken from."""
        return replace(self, members=self.members.trimmed())

    def followed_by(self, other: "Forecasts") -> "Forecasts":
        """These tasks and then those of `other`, whose new models come last."""
        if self.tasks.keys() != other.tasks.keys():
            raise ValueError(
                f"The new forecasts' task columns are {list(other.tasks)}, but the earlier ones' "
                f"are {list(self.tasks)}."
            )
        places = {label_key(name): column for column, name in enumerate(self.models)}
        models = [*self.models, *(name for name in other.models if label_key(name) not in places)]
        places = {label_key(name): column for column, name in enumerate(models)}
        columns = np.array([places[label_key(name)] for name in other.models], np.intp)
        tasks = {
            name: CodedColumn.joined([each, other.tasks[name]]) for name, each in self.tasks.items()
        }
        members = self.members.followed_by(other.members, columns, len(models))
        return replace(other, tasks=tasks, models=models, members=members)

    @property
    def round_column(self) -> str | None:
        """The task column that says when a forecast was made."""
        return self.rules.round_column or first_of(ROUND, self.tasks)

    @property
    def round_labels(self) -> CodedColumn:
        """Each task's round, for forecasts that have a `round_column`."""
        return self.tasks[str(self.round_column)]

    @property
    def has_dated_rounds(self) -> bool:
        """Whether there are rounds, and they are dates."""
        return self.round_column is not None and self.round_labels.is_dates

    @property
    def zone(self) -> str:
        """The time zone of the rounds, or "" if they have none."""
        return self.round_labels.zone if self.round_column in self.tasks else NO_ZONE

    def round_times(self) -> Floats:
        """Each task's round, in days since 1970 or as its number. NaN if there are no rounds."""
        if self.round_column is None:
            return np.full(len(self), np.nan)
        column = self.round_labels
        times = column.times()
        if np.isnan(times).any():
            raise ValueError(
                f"Column {self.round_column!r} must hold dates (such as 2025-01-18) or numbers, "
                f"to order the rounds, but holds {listed(column[np.isnan(times)].used(), 3)}."
            )
        return times

    def rounds(self) -> list[tuple[float, Indices]]:
        """Each round's time and tasks, earliest first."""
        times = self.round_times()
        groups = rows_by_group(np.unique(times, return_inverse=True)[1])
        return [(float(times[rows[0]]), rows) for rows in groups]

    def rules_at(self, time: float) -> HubRules:
        """The hub's rules for the round at this time."""
        return self._rules_by_time.get(time, self.rules)

    def last_rules(self) -> HubRules:
        """The hub's rules for the last of these rounds."""
        return self.rules_at(self.round_times().max()) if self.rules.by_round else self.rules

    @cached_property
    def _rules_by_time(self) -> dict[float, HubRules]:
        rules = self.rules.by_round
        times = CodedColumn(np.arange(len(rules)), list(rules)).times()
        return dict(zip(times.tolist(), rules.values(), strict=True))

    @property
    def series_columns(self) -> list[str]:
        """The task columns, such as location, that tell one time series from another."""
        timing = (self.round_column, self.date_column, *ROUND, *LEADS, ROW)
        return [name for name, each in self.tasks.items() if not (name in timing or each.is_dates)]

    @property
    def date_column(self) -> str | None:
        """The task column that says which date a forecast is about."""
        if name := first_of([self.rules.date_column, *DATE], self.tasks):
            return name
        if self.round_column not in self.tasks:
            return None
        # By any other name, it is the one column of dates that reaches past the rounds.
        made = self.round_labels.times()
        later = [
            name
            for name, column in self.tasks.items()
            if name not in (*ROUND, AS_OF)
            and column.is_dates
            and np.any(column.in_zone(self.zone).times() > made)
        ]
        return later[0] if len(later) == 1 else None

    def target_dates(self) -> CodedColumn | None:
        """The date that each task is about: its own column, or its round plus its horizon."""
        if name := self.date_column:
            return self.tasks[name]
        unit, horizon = self.rules.horizon_unit, self.tasks.get("horizon")
        if horizon is None or unit is None or not self.round_column:
            return None
        # Horizons count from the round's own date, not from a deadline that stands in for it.
        is_added = self.round_column in self.rules.added_columns
        origin = (is_added and first_of(ROUND_DATE, self.tasks)) or self.round_column
        counts = [_STEPS.match(name) for name in horizon.names]
        steps = np.array([float(count[0]) if count else np.nan for count in counts])[horizon.codes]
        start = self.tasks[origin].in_zone(NO_ZONE).times()
        days = start + steps * {"week": 7, "biweek": 14}.get(unit, 1)
        days = months_later(start, steps) if unit == "month" else days
        return CodedColumn.from_days(days).in_zone(self.zone)
