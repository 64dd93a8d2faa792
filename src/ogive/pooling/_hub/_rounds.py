"""Put a hub's rows in their rounds, and keep those that the round asks for."""

from dataclasses import replace

import numpy as np

from ogive._messages import listed
from ogive._typing import Indices
from ogive.columns import label_key
from ogive.pooling._data._forecasts import HubRules
from ogive.pooling._hub._config import Config, ModelTask, Round
from ogive.pooling._tables._coded import CodedColumn, as_number, group_rows
from ogive.pooling._tables._long import MODEL, ROUND_ID, LongTable

# The start of a file's name, which the hubverse takes for its round's id.
FILE_ROUND = "(round)"
_KINDS = {"Date": "date", "integer": "number", "double": "number"}


def within_rounds(long: LongTable, config: Config, target: str) -> tuple[LongTable, HubRules]:
    """The rows that their round allows for this target, as the hub spells them, and the rules."""
    columns = [*config.spellings, FILE_ROUND]
    first, task = group_rows((long.labels[name].codes for name in columns), len(long.values))
    tasks = {name: long.labels[name][first] for name in columns}
    entry, ids = round_ids(tasks, config)
    faults = _faults(tasks, entry, config, target)
    for name in columns:
        if (faulty := faults == name).any():
            what = "round" if name == FILE_ROUND else name
            reason = f"whose {what} is not in tasks.json: {listed(tasks[name][faulty].used(), 3)}"
            long, task = long.without(faulty[task], reason), task[~faulty[task]]
    # Such a forecast was made after its round's deadline, and knows what came since.
    filed = tasks[FILE_ROUND]
    is_round = filed.places_in([id_ for each in config.rounds for id_ in each.ids]) >= 0
    if (late := (is_round & (filed.times() > ids.times()))[task]).any():
        models = listed(long.labels[MODEL[0]][late].used(), 3)
        files = listed(filed[task[late]].used(), 3)
        reason = f"dated for an earlier round than their file's, by {models} for {files}"
        long, task = long.without(late, reason), task[~late]
    labels = dict(long.labels)
    del labels[FILE_ROUND]
    for name in config.spellings:
        allowed = (value for each in config.tasks for value in each.allowed.get(name, ()))
        spelling = {label_key(value): value for value in allowed}
        names = [spelling.get(label_key(label), "") for label in labels[name].names]
        kind = _KINDS.get(config.types[name], "text")
        labels[name] = CodedColumn.of(labels[name].codes, names, kind)

    asked = [(each, id_) for each in config.rounds if _group(each, target) for id_ in each.ids]
    valid = faults == ""
    kept = {name: column[valid] for name, column in tasks.items()}
    deadlines = np.array([_deadline(each, id_, kept, ids[valid]) for each, id_ in asked])
    named = CodedColumn.of(np.arange(len(asked)), [id_ for _, id_ in asked])
    rounds, added = named, {}
    column, *others = {each.column for each, _ in asked}
    if column is None or others:
        column = ROUND_ID
        added[column] = ids[task]
    if not named.is_dates and not np.isnan(deadlines).any():
        # A round that has a name or a number is dated by its deadline.
        is_date = [named[[i]].compact().is_dates for i in range(len(asked))]
        rounds = CodedColumn.from_days(np.where(is_date, named.times(), deadlines))
        column, added[ROUND_ID] = "round_date", ids[task]
        added[column] = rounds[ids.places_in([id_ for _, id_ in asked])[task]]
    hub_wide = HubRules(
        round_column=column,
        date_column=config.date_column,
        added_columns=tuple(name for name in added if name not in config.spellings),
    )
    lags = rounds.times() - deadlines if rounds.is_dates else np.full(len(asked), np.nan)
    by_round = {
        rounds.names[code]: _rules(hub_wide, config, each, target, lag)
        for (each, _), code, lag in zip(asked, rounds.codes, lags, strict=True)
    }
    rules = replace(by_round[rounds.used()[-1]], spellings=config.spellings, by_round=by_round)
    return replace(long, labels=labels | added), rules


def round_ids(tasks: dict[str, CodedColumn], config: Config) -> tuple[Indices, CodedColumn]:
    """Each row's entry in `config.rounds`, or -1, and its round's id."""
    names, entry = [""], np.full(len(tasks[FILE_ROUND].codes), -1)
    codes = np.zeros(len(entry), np.intp)
    # A named round comes last, as its files may have dates that are other rounds' ids.
    for number, each in sorted(enumerate(config.rounds), key=lambda pair: not pair[1].column):
        places = tasks[each.column or FILE_ROUND].places_in(each.ids)
        entry[places >= 0], codes[places >= 0] = number, len(names) + places[places >= 0]
        names += each.ids
    return entry, CodedColumn.of(codes, names)


def _group(entry: Round, target: str) -> ModelTask | None:
    """The round's group of tasks for a target: of several, one that takes quantiles."""
    groups = [task for task in entry.tasks if target in task.targets]
    return max(groups, key=lambda task: "quantile" in task.outputs, default=None)


def _faults(
    tasks: dict[str, CodedColumn], entry: Indices, config: Config, target: str
) -> np.ndarray:
    """For each row, a column whose value its round does not allow, or ""."""
    faults = np.full(len(entry), config.rounds[0].column or FILE_ROUND, dtype=object)
    for number in np.unique(entry[entry >= 0]):
        rows = np.flatnonzero(entry == number)
        own = {name: column[rows] for name, column in tasks.items()}
        found = np.full(len(rows), next(iter(config.targets[target]), FILE_ROUND), dtype=object)
        for task in (each for each in config.rounds[number].tasks if target in each.targets):
            here = np.full(len(rows), "", dtype=object)
            for name in reversed(config.spellings):
                here[~task.holds(own, name)] = name
            found = np.where(found == "", found, here)
        faults[rows] = found
    return faults


def _deadline(
    entry: Round, round_id: str, tasks: dict[str, CodedColumn], ids: CodedColumn
) -> float:
    """The last day for a round's submissions, in days since 1970, or NaN."""
    if entry.due is None or entry.due_after is None:
        return np.nan if entry.due is None else entry.due
    if entry.due_after == entry.column or entry.due_after not in tasks:
        dates = CodedColumn.from_column([round_id])
    else:
        dates = tasks[entry.due_after][ids.places_in([round_id]) == 0]
        if not len(dates.codes):  # Nobody has submitted yet.
            dates = CodedColumn.from_column(entry.tasks[0].allowed.get(entry.due_after, [""]))
    return float(dates.times().min()) + entry.due if dates.is_dates else np.nan


def _rules(hub_wide: HubRules, config: Config, entry: Round, target: str, lag: float) -> HubRules:
    """What one round asks of a target."""
    task = _group(entry, target)
    assert task is not None
    absent = [name for name in config.spellings if name not in entry.columns]
    rules = replace(
        hub_wide,
        horizon_unit=task.units[target],
        lag=None if np.isnan(lag) else float(lag),
        added_columns=(*hub_wide.added_columns, *absent),
    )
    quantile = task.outputs.get("quantile")
    if quantile and quantile.ids:
        rules = replace(rules, levels=np.unique(list(map(as_number, quantile.ids))))
    if output := quantile or task.outputs.get("sample"):
        rules = replace(
            rules, minimum=output.minimum, maximum=output.maximum, integer=output.integer
        )
    return rules
