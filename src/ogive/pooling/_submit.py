"""Pool one round and write it: as a hub's configuration demands, or as plain quantiles."""

import os
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ogive._estimator import Summary
from ogive._messages import counted, listed
from ogive.distributions import Distribution, concatenate
from ogive.frames import write_table
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._subsets import members_only, one_round
from ogive.pooling._data._truth import Truth
from ogive.pooling._hub._config import ModelTask, Round
from ogive.pooling._hub._folder import Hub, HubFolder
from ogive.pooling._hub._outputs import (
    UnmetError,
    as_hub_type,
    complete_tasks,
    output_rows,
    output_types,
)
from ogive.pooling._hub._quantile_table import write_forecasts
from ogive.pooling._notes import UnitsWarning, thin_round_notes
from ogive.pooling._pool import ForecastPool
from ogive.pooling._tables._coded import CodedColumn
from ogive.pooling._tables._long import ROUND_ID, TYPE, TYPE_ID, LongTable, constant_column

_FORMATS = {".pq": "parquet", ".feather": "arrow"}
_USE_PARTIAL = "With --partial (partial=True), one target's quantiles are written all the same."


@dataclass(frozen=True)
class Submission:
    """What was written: the `round`, `n_rows`, each target's weights, and what was left out."""

    round: str
    n_rows: int
    summaries: dict[str, Summary]
    notes: list[str]


def write_submission(
    source: str | os.PathLike[str] | Hub,
    path: str | os.PathLike[str],
    *,
    pool: ForecastPool | None = None,
    date: Any = None,
    target: str | None = None,
    truth: Any = None,
    lag: float | None = None,
    sample_weight: Any = None,
    levels: ArrayLike | None = None,
    partial: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
) -> Submission:
    """Pool one round of a hub's folder, by default the last, into a file that the hub accepts.

    The file has `target` and every required target and output type, in the hub's column types.
    If a pool cannot give those, or the hub does not take the file's format, that is an error.
    With `partial` or `levels`, or from a `Hub` that has been read, it has one target's quantiles.
    `date` may be a round's name. The other options are those of `read_hub` and `ForecastPool.fit`.
    """
    job = _Job(pool or ForecastPool(), lag, sample_weight)
    if isinstance(source, Hub):
        if truth is not None:
            source = source._replace(truth=Truth.from_table(truth, decimal=decimal, dates=dates))
        return job.write_quantiles(source, date, levels, path)
    folder = HubFolder(source, decimal, dates, written=Path(path))
    target = folder.choose_target(target)
    truth = None if truth is None else folder.observations(truth)
    hub = folder.read(target, truth, needs_truth=True)
    if not folder.config.rounds:
        return job.write_quantiles(hub, date, levels, path)
    current, _ = one_round(hub.forecasts, date)
    entry, round_id = _round_of(current, folder.config.rounds)
    _check_name(Path(path), round_id, folder.config.rounds)
    if partial or levels is not None:
        return job.write_quantiles(hub, date, levels, path)
    ending = Path(path).suffix.lower()
    if entry.formats and _FORMATS.get(ending, ending[1:]) not in entry.formats:
        raise ValueError(
            f"Cannot write {path}: the hub takes only {listed(entry.formats)} files. {_USE_PARTIAL}"
        )
    # Older schemas cannot say that the date follows from the horizon.
    derived = [*entry.derived, *[current.date_column or ""] * ("horizon" in entry.columns)]
    plan = [(group, _targets_due(group, target, derived)) for group in entry.tasks]
    wanted = list(dict.fromkeys([target, *(name for _, names in plan for name in names)]))
    try:
        kinds = [output_types(group, derived) if names else [] for group, names in plan]
        pooled = {}
        for name in wanted:
            own = hub if name == target else _other_target(folder, name, truth)
            pooled[name] = job.pool_round(own, name, round_id)
        parts: list[LongTable] = []
        for (group, names), types in zip(plan, kinds, strict=True):
            if names:
                tasks, batch = _tasks_of(group, [pooled[n] for n in names], derived, job.notes)
                for kind in types:
                    first_id = 1 + sum(len(part.values) for part in parts)
                    parts.append(_rows(tasks, batch, group, kind, first_id))
    except UnmetError as error:
        raise ValueError(f"{error} {_USE_PARTIAL}") from None
    table, config = LongTable.joined(parts), folder.config
    blank = constant_column("", len(table.values))
    columns = {
        config.spellings.get(name, name): as_hub_type(
            table.labels.get(name, blank), config.types[name]
        )
        for name in (*entry.columns, TYPE[0], TYPE_ID[0])
    }
    values = table.values.astype(np.int32 if config.types["value"] == "integer" else np.float64)
    write_table(columns | {"value": values}, path)
    return Submission(round_id, len(values), job.summaries, list(dict.fromkeys(job.notes)))


class _Job:
    """A pool's settings, and what has been learnt and noted with them."""

    def __init__(self, pool: ForecastPool, lag: float | None, sample_weight: Any) -> None:
        self.pool, self.lag, self.sample_weight = pool, lag, sample_weight
        self.summaries: dict[str, Summary] = {}
        self.notes: list[str] = []

    def fit(self, hub: Hub, target: str, date: Any) -> tuple[ForecastPool, Forecasts, str]:
        """The pool as of a round, that round's forecasts, and its name."""
        current, name = one_round(hub.forecasts, date)
        when = current.round_labels.used()[0]
        pool = clone(self.pool).fit(hub, sample_weight=self.sample_weight, date=when, lag=self.lag)
        self.summaries[target] = pool.summary(current)
        members = members_only(hub.forecasts, pool.exclude, pool.include)[0]
        self.notes += pool.notes_ + thin_round_notes(members, current.round_times()[0])
        return pool, current, name

    def write_quantiles(self, hub: Hub, date: Any, levels: Any, path: Any) -> Submission:
        """Write one target's quantiles, whatever else a hub may require."""
        pool, current, name = self.fit(hub, "", date)
        with _without_unit_warnings():
            table = pool.predict(current, levels)
        for column in current.last_rules().added_columns:
            del table[current.rules.spellings.get(column, column)]
        write_forecasts(table, path)
        if current.rules.by_round:
            self.notes.append("The file has not been checked against what the hub requires.")
        return Submission(name, len(table["value"]), self.summaries, self.notes)

    def pool_round(self, hub: Hub, target: str, round_id: str) -> tuple[Forecasts, Distribution]:
        """The tasks of a round that some member forecast, and their pools."""
        try:
            current = one_round(hub.forecasts, round_id)[0]
            current = members_only(current, self.pool.exclude, self.pool.include, False)[0]
        except ValueError:
            raise UnmetError(f"No member forecast {target!r} in the round {round_id}.") from None
        pool = self.fit(hub, target, round_id)[0]
        with _without_unit_warnings():
            return current, pool.predict_distribution(current)


def _without_unit_warnings() -> AbstractContextManager[None]:
    """The notes and the summary already say what a prediction would warn of."""
    return warnings.catch_warnings(action="ignore", category=UnitsWarning)


def _round_of(current: Forecasts, rounds: list[Round]) -> tuple[Round, str]:
    """The entry of the configuration that these forecasts of one round belong to, and its id."""
    return next(
        (entry, entry.ids[place])
        for entry in rounds
        if (column := current.tasks.get(ROUND_ID) or current.tasks.get(entry.column or ""))
        and (place := column.places_in(entry.ids)[0]) >= 0
    )


def _check_name(path: Path, round_id: str, rounds: list[Round]) -> None:
    """Refuse a file that is named for another round, whose submission it would replace."""
    named = [id_ for each in rounds for id_ in each.ids if path.name.startswith(f"{id_}-")]
    if named and round_id not in named:
        raise ValueError(
            f"Cannot write the round of {round_id} to {path}, which is named for {named[0]}. "
            "Choose the round with --date (date=), or another name."
        )


def _targets_due(group: ModelTask, chosen: str, derived: list[str]) -> list[str]:
    """The targets of a group of tasks to write: the chosen one, and those that are required."""
    is_due = any(output.is_required for output in group.outputs.values())
    # A target with no column of its own is required if nothing about its tasks is left open.
    fixed = all(
        name in group.required or name in derived or values == [""]
        for name, values in group.allowed.items()
    )

    def is_required(keys: dict[str, list[str]]) -> bool:
        asked = [set(values) & set(group.required.get(name, ())) for name, values in keys.items()]
        return all(asked) if keys else fixed

    return [
        name
        for name, keys in group.targets.items()
        if name == chosen or (is_required(keys) and (is_due or chosen in group.targets))
    ]


def _other_target(folder: HubFolder, target: str, truth: Any) -> Hub:
    """A further target. The user's observations serve only if they say which target they are of."""
    try:
        hub = folder.read(target, None, needs_truth=False)
    except ValueError as error:
        raise UnmetError(f"The hub also requires the target {target!r}. {error}") from None
    keys = folder.config.targets[target]
    if truth is not None and keys:
        columns = [(truth.labels.get(name), values) for name, values in keys.items()]
        if all(each and (each.places_in(values) >= 0).any() for each, values in columns):
            hub = hub._replace(truth=truth)
    if hub.truth is None:
        raise UnmetError(f"The hub also requires {target!r}, of which there are no observations.")
    return hub


def _tasks_of(
    group: ModelTask,
    pooled: list[tuple[Forecasts, Distribution]],
    derived: list[str],
    notes: list[str],
) -> tuple[dict[str, CodedColumn], Distribution]:
    """The pooled tasks that belong to a group, less those whose required companions are missing."""
    tasks = {n: CodedColumn.joined([each.tasks[n] for each, _ in pooled]) for n in group.allowed}
    rows = np.flatnonzero(np.all([group.holds(tasks, name) for name in tasks], axis=0))
    keep, lacking = complete_tasks({n: each[rows] for n, each in tasks.items()}, group, derived)
    if lacking and not keep.any():
        raise UnmetError(f"The hub requires {', '.join(lacking[:6])}, which no member forecast.")
    if lacking:
        notes.append(
            f"Left out {counted((~keep).sum(), 'task')} that the hub takes only together with "
            f"{', '.join(lacking[:6])}, which no member forecast."
        )
    batch = concatenate([each for _, each in pooled]) if len(pooled) > 1 else pooled[0][1]
    return {name: each[rows[keep]] for name, each in tasks.items()}, batch[rows[keep]]


def _rows(
    tasks: dict[str, CodedColumn], batch: Distribution, group: ModelTask, kind: str, first_id: int
) -> LongTable:
    ids, values = output_rows(kind, group.outputs[kind], batch, first_id)
    rows = np.arange(len(batch)).repeat(len(values) // max(len(batch), 1))
    labels = {name: column[rows] for name, column in tasks.items()}
    return LongTable(labels | {TYPE[0]: constant_column(kind, len(rows)), TYPE_ID[0]: ids}, values)
