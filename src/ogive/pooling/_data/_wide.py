"""A table of forecasts as long rows, whether it came so or with a column for each number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ogive._checks import require
from ogive._messages import listed
from ogive._typing import Floats
from ogive.columns import label_text
from ogive.pooling._data._packing import task_labels, with_standard_columns
from ogive.pooling._tables._coded import CodedColumn, Patterns, matching
from ogive.pooling._tables._files import Columns, long_rows, open_columns
from ogive.pooling._tables._long import (
    DATE,
    LEADS,
    MODEL,
    OBSERVATION,
    ORIGIN,
    ROUND,
    ROW,
    TYPE,
    TYPE_ID,
    VALUE,
    LongTable,
    first_of,
    no_column,
    standard_name,
    standard_names,
)

_OUTCOMES = tuple(name for name in OBSERVATION if name not in VALUE)
# Task columns, even if they hold numbers.
_TASKS = (*ROUND, *DATE, *LEADS, "unique_id", "item_id", "id", "series", "location", "target")
_NOT_FORECASTS = re.compile(r"index|p_above_.*|cvar.*")
_PROPHET, _PROPHET_COVERAGE = "yhat", 0.8

# The end of a column's name says which number of a member's forecast it holds.
_ENDING = re.compile(
    r"""(?:(?P<member>.+?)[-_. ])??(?:
        (?P<side>lo|hi)[-_. ](?P<coverage>\d+(?:\.\d+)?)
        | (?:q|ql|quantile)?[-_ ]?(?P<level>0?[.,]\d+)
        | [qp](?P<percent>\d\d?(?:\.\d+)?) | (?P<share>\d\d?(?:\.\d+)?)%
        | (?P<bound>lower|upper) | (?P<point>median|mean)
    )""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the user has named, in standard spelling. `tasks` is all task columns."""

    round: str | None = None
    date: str | None = None
    outcome: str | None = None
    series: list[str] | None = None
    tasks: list[str] | None = None

    @classmethod
    def of(cls, *single: str | None, series: Any = None, tasks: Any = None) -> "ColumnNames":
        """From the names of the round, date and outcome columns, as the user spells them."""

        def several(names: str | Sequence[str] | None) -> list[str] | None:
            names = [names] if isinstance(names, str) else names
            return None if names is None else list(map(standard_name, names))

        round_, date, outcome = [*(name and standard_name(name) for name in single), None, None][:3]
        return cls(round_, date, outcome, several(series), several(tasks))

    @property
    def times(self) -> list[str]:
        """The round and date columns, where they are named."""
        return [name for name in (self.round, self.date) if name]


class ForecastRows(NamedTuple):
    """A table's forecasts in standard columns, and its outcomes by task, if it has a column."""

    forecasts: LongTable
    outcomes: LongTable | None
    names: ColumnNames
    label: str
    is_wide: bool


def read_forecast_rows(
    table: Any,
    names: ColumnNames,
    *,
    target: Patterns = None,
    coverage: float | None = None,
    needs_outcome: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
) -> ForecastRows:
    """The rows of a frame or a file, long or wide. `target` keeps the targets that match."""
    with open_columns(table, "forecasts", decimal, dates) as columns:
        label, found = columns.label, standard_names(columns.names, columns.label)
        for name in (*names.times, *(names.series or ()), *(names.tasks or ())):
            if name not in found:
                raise no_column(name, columns.names, label)
        is_wide = not _is_long(found)
        # Without its step, an origin is as likely a place.
        if is_wide and {ORIGIN, "step"} <= found.keys() and not first_of(ROUND, found):
            names = replace(names, round=names.round or ORIGIN)
        # In a long table, any other column may describe the task, as x and y do.
        usual = [name for name in _OUTCOMES if is_wide or name != "y"]
        outcome = first_of([names.outcome] if names.outcome else usual, found)
        if names.outcome and not outcome and needs_outcome:
            raise no_column(names.outcome, columns.names, label)
        tasks = names.tasks
        if tasks is None and names.series is not None:
            timing = [name for name in found if name in (*names.times, *ROUND, *DATE, *LEADS)]
            tasks = list(dict.fromkeys([*names.series, *timing]))
        elif tasks is not None:
            tasks = list(dict.fromkeys([*tasks, *names.times]))
        if is_wide:
            long, labels = _melt(columns, found, outcome, tasks, names.times, coverage)
        else:
            long = long_rows(columns, VALUE, names.times, skip=outcome)
            long = with_standard_columns(long, label, tasks)
            labels = task_labels(long)
        outcomes = LongTable(labels, columns.numbers(found[outcome])) if outcome else None
    if target is not None:
        if "target" not in long.labels:
            raise ValueError(f"There is no column 'target' in {label} to choose a target by.")
        wanted = matching(target, long.labels["target"].used(), "target")
        long = long.without(long.labels["target"].places_in(wanted) < 0, "of other targets")
    return ForecastRows(long, outcomes, names, label, is_wide)


def _is_long(found: dict[str, str]) -> bool:
    has_model, has_value, has_id = (first_of(each, found) for each in (MODEL, VALUE, TYPE_ID))
    has_output = any(name.startswith(TYPE[0]) for name in found)
    return has_output or sum(map(bool, (has_model, has_value, has_id))) > 1


def _melt(
    columns: Columns,
    found: dict[str, str],
    outcome: str | None,
    tasks: list[str] | None,
    times: list[str],
    coverage: float | None,
) -> tuple[LongTable, dict[str, CodedColumn]]:
    """A wide table's forecasts as long rows, and its task columns."""
    model = first_of(MODEL, found)
    notes: list[str] = []
    named = (*(_TASKS if tasks is None else tasks), *times, model)
    rest = [
        given
        for name, given in found.items()
        if name not in (*named, outcome, *_OUTCOMES) and not _NOT_FORECASTS.fullmatch(name)
    ]
    numeric = [
        given for given in rest if _has_level(label_text(given)) or columns.holds_numbers(given)
    ]
    members = _members(numeric, coverage, notes)
    if _PROPHET in members:  # Its other columns are the parts of that one.
        members = {_PROPHET: members[_PROPHET]}
    elif "" in members:  # Beside one model's quantiles, other numbers describe the task.
        members = {name: own for name, own in members.items() if not name or None not in own}
        used = {given for own in members.values() for given in own.values()}
        numeric = [given for given in numeric if given in used or standard_name(given) == "mean"]
    if not members:
        raise ValueError(
            f"There is no column 'value' in {columns.label}, and no other column of forecasts. "
            f"Its columns are {listed(columns.names, 12)}."
        )
    if tasks is None:
        tasks = [
            name
            for name, given in found.items()
            if name != model and (name in named or (given in rest and given not in numeric))
        ]
    inferred = [name for name in tasks if name in times or name not in named]
    labels = columns.labels({name: found[name] for name in (*tasks, model) if name}, inferred)
    cells = [(name, level, given) for name, own in members.items() for level, given in own.items()]
    values: Floats = np.column_stack([columns.numbers(given) for *_, given in cells])
    rows, at = np.nonzero(~np.isnan(values))
    owners = labels.pop(model) if model else None
    labels = labels or {ROW: CodedColumn.of(np.arange(len(values)), range(len(values)))}
    stems = list(members)
    stem = np.array([stems.index(name) for name, *_ in cells])[at]
    if owners is None:
        ids = CodedColumn.of(stem, [name or "forecast" for name in stems], "text")
        notes.append(f"Read the columns of {listed(ids.used(), 12)} as members' forecasts.")
    else:
        suffixes = [f"-{name}" if name and len(stems) > 1 else "" for name in stems]
        pairs = [owner and owner + suffix for owner in owners.names for suffix in suffixes]
        ids = CodedColumn.of(owners.codes[rows].astype(np.intp) * len(stems) + stem, pairs, "text")
    kinds = ["median" if level is None else "quantile" for _, level, _ in cells]
    long = {
        MODEL[0]: ids,
        TYPE[0]: CodedColumn.of(at, kinds),
        TYPE_ID[0]: CodedColumn.of(at, [level for _, level, _ in cells]),
    }
    long |= {name: column[rows] for name, column in labels.items()}
    return LongTable(long, values[rows, at], [*columns.notes, *notes]), labels


def _has_level(name: str) -> bool:
    match = _ENDING.fullmatch(name)
    return bool(match and (match["side"] or match["level"]))


def _members(
    names: list[str], coverage: float | None, notes: list[str]
) -> dict[str, dict[float | None, str]]:
    """Each member's columns by their quantile level, or by None for a point forecast alone."""
    members: dict[str, dict[float | None, str]] = {}
    matches = {given: _ENDING.fullmatch(label_text(given)) for given in names}
    for given, match in matches.items():
        if match and not match["point"]:
            level = round(_level(match, coverage or _PROPHET_COVERAGE), 12)
            members.setdefault(match["member"] or "", {})[level] = given
    # One column that ends in a number, such as alpha_0.3, is a member's name and no quantile.
    ends = {given for given, match in matches.items() if match and match["side"]}
    members = {n: own for n, own in members.items() if len(own) > 1 or ends & {*own.values()}}
    taken = {given for own in members.values() for given in own.values()}
    if coverage is not None:
        require(np.array(0 < coverage < 1), np.array(coverage), "coverage", "between 0 and 1")
    elif any(match and match["bound"] for given, match in matches.items() if given in taken):
        notes.append(
            "Took the lower and upper columns for an 80% interval, which is Prophet's default. "
            "--coverage (coverage=) says otherwise."
        )
    points: dict[str, dict[float | None, str]] = {}
    for given, match in matches.items():
        ending = match["point"].casefold() if match and match["point"] else ""
        owner = (match["member"] or "") if match and ending else label_text(given)
        if given not in taken and owner not in members:
            points[label_text(given)] = {None: given}
        elif given not in taken and ending != "mean":
            members[owner].setdefault(0.5, given)
    return members | points


def _level(match: re.Match[str], coverage: float) -> float:
    if match["level"]:
        return float(match["level"].replace(",", "."))
    if percent := match["percent"] or match["share"]:
        return float(percent) / 100
    half = (float(match["coverage"]) / 100 if match["side"] else coverage) / 2
    return (
        0.5 - half if (match["side"] or match["bound"]).casefold().startswith("lo") else 0.5 + half
    )
