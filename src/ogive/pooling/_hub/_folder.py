"""Read a hubverse folder: every model's files, and the target data."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ogive._typing import Mask
from ogive.columns import NO_ZONE, label_key
from ogive.pooling._data._forecasts import Forecasts, HubRules
from ogive.pooling._data._packing import gather_forecasts, usable_rows, with_standard_columns
from ogive.pooling._data._truth import Truth
from ogive.pooling._hub._config import Target, own_models, read_json, read_targets
from ogive.pooling._hub._target_data import read_target_data
from ogive.pooling._messages import counted, listed
from ogive.pooling._tables._coded import CodedColumn, matching
from ogive.pooling._tables._files import ReadOptions, is_table_file, read_files
from ogive.pooling._tables._long import (
    MODEL,
    ROUND_DATE,
    TYPE,
    TYPE_ID,
    VALUE,
    LongTable,
    constant,
    first_of,
)

# Whose a file is follows from its folder, whatever the file says.
_FOLDER = "(folder)"


class Hub(NamedTuple):
    """A hub's forecasts of one target, and its observations if it has any."""

    forecasts: Forecasts
    truth: Truth | None

    @property
    def notes(self) -> list[str]:
        """What was left out or chosen, and why."""
        return [*self.forecasts.notes, *(self.truth.notes if self.truth else ())]


def read_hub(
    path: str | os.PathLike[str],
    target: str | None = None,
    *,
    truth: Any = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Hub:
    """Read the folder of a hubverse hub, as `forecasts, truth = read_hub(path)`.

    The task columns, their values, the levels and the deadline come from `hub-config/tasks.json`.
    `target` defaults to the one with the most rows that can be pooled. A file or a row that cannot
    be used is left out, and `notes` says why. The hub's own ensembles are read, but are no members
    of a pool unless it includes them. `truth`, a table or a file, replaces the hub's target data.
    `decimal` and `dates` are as in `ogive.frames.read_table`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as hub:
    ...     folder = pathlib.Path(hub, "model-output", "team-model")
    ...     folder.mkdir(parents=True)
    ...     _ = (folder / "2025-01-04-team-model.csv").write_text(
    ...         "origin_date,output_type,output_type_id,value\\n2025-01-04,quantile,0.5,12\\n")
    ...     read_hub(hub).forecasts
    Forecasts(1 tasks by origin_date; 1 models)
    """
    hub, stated = Path(path), ReadOptions(decimal=decimal, dates=dates)
    admin = read_json(hub / "hub-config" / "admin.json")
    output = hub / str(admin.get("model_output_dir") or "model-output")
    if not output.is_dir():
        problem = f"it has no folder {output.name!r}" if hub.is_dir() else "there is no such folder"
        raise ValueError(f"Cannot read {hub} as a hub: {problem}.")
    targets = read_targets(hub)
    notes = (
        [] if targets else ["There is no hub-config/tasks.json, so the files' columns are used."]
    )
    long = _read_output(_find_files(output, hub, notes), hub, targets, stated, notes)
    offered = targets or _targets_in(long)
    name, ours = _choose_target(long, offered, target)
    chosen, rest = offered[name], replace(long[~ours], notes=[])
    named = f": {listed(rest.labels['target'].used())}" if "target" in rest.labels else ""
    long = long.without(~ours, f"of targets other than {name!r}{named}")
    forecasts = _forecasts_of(chosen, long, hub)
    if targets and chosen.rules.levels is None:
        notes.append(
            "The pool is written as quantiles, which the hub does not take for this target."
        )
    if outsiders := own_models(hub, admin, forecasts.models, notes):
        notes.append(
            f"The hub's own models are no members unless included: {listed(outsiders, 12)}."
        )
    forecasts = replace(forecasts, outsiders=tuple(outsiders))
    if truth is not None:
        return Hub(forecasts, Truth.from_table(truth, decimal=decimal, dates=dates))

    def other_targets() -> dict[str, Forecasts]:
        found = {}
        for other, each in offered.items():
            with suppress(ValueError):  # It has no forecasts that can be pooled.
                found[other] = _forecasts_of(each, rest[_rows_of(each, rest)], hub)
        return found

    return Hub(
        forecasts, read_target_data(hub, forecasts, chosen.keys, other_targets, stated, notes)
    )


def _forecasts_of(target: Target, long: LongTable, hub: Path) -> Forecasts:
    """The forecasts in the rows of one target. Without a round column, file names date them."""
    long = _within_config(usable_rows(long), target)
    added: tuple[str, ...] = ()
    if "round_id" not in target.allowed:
        if target.rules.round_column or first_of(ROUND_DATE, long.labels):
            long.labels.pop("round_id", None)
        else:
            added = ("round_id",)
    rules = replace(target.rules, added_columns=added)
    return Forecasts(*gather_forecasts(long, str(hub), strict=False), rules, notes=long.notes)


def _find_files(output: Path, hub: Path, notes: list[str]) -> dict[Path, tuple[str, str]]:
    """The file of each model and round. Of two for one round, Parquet is preferred."""
    found: dict[tuple[str, str], list[Path]] = defaultdict(list)
    strays = []
    for path in sorted(output.rglob("*")):
        parts = path.relative_to(output).parts
        if not path.is_file() or any(part.startswith(".") for part in parts):
            continue
        if len(parts) == 2 and is_table_file(path):
            stem = re.sub(
                r"(\.(csv|tsv|gz|snappy|zstd?|parquet|pq|xlsx))+$", "", path.name, flags=re.I
            )
            found[parts[0], stem.removesuffix(parts[0]).strip(" -_")].append(path)
        else:
            strays.append(str(path.relative_to(hub)))
    if strays:
        notes.append(
            f"Left out {counted(len(strays), 'file')} that {'is' if len(strays) == 1 else 'are'} "
            f"no CSV or Parquet in a model's folder: {listed(strays, 3)}."
        )
    files = {}
    for owner, paths in found.items():
        kept = max(paths, key=lambda path: path.suffix.lower() == ".parquet")
        files[kept] = owner
        notes += [
            f"Left out {path.relative_to(hub)}, as {kept.name} is for the same round."
            for path in paths
            if path != kept
        ]
    return files


def _read_output(
    files: dict[Path, tuple[str, str]],
    hub: Path,
    targets: dict[str, Target],
    stated: ReadOptions,
    notes: list[str],
) -> LongTable:
    columns = list(dict.fromkeys(name for each in targets.values() for name in each.allowed))
    needed = [
        name for name in columns if all(any(t.allowed.get(name, ())) for t in targets.values())
    ]
    parts, problems, extra = [], [], set()

    def implied(path: Path) -> dict[str, str]:
        return dict(zip((_FOLDER, "round_id"), files[path], strict=True))

    for group, long in read_files(list(files), VALUE[:1], implied, stated):
        if isinstance(long, LongTable):
            long.labels[MODEL[0]] = long.labels.pop(_FOLDER)
            lacking = [name for name in needed if name not in long.labels]
            lacking += [each[0] for each in (TYPE, TYPE_ID) if not first_of(each, long.labels)]
            if not lacking:
                long = with_standard_columns(long, str(group[0]))
                kept = [MODEL[0], TYPE[0], TYPE_ID[0], *(columns or long.labels), "round_id"]
                extra |= long.labels.keys() - set(kept)
                labels = {name: long.labels[name] for name in kept if name in long.labels}
                if columns:  # The dates in tasks.json have no zone.
                    labels = {name: each.in_zone(NO_ZONE) for name, each in labels.items()}
                parts.append(replace(long, labels=labels))
                continue
        why = f"It has no column {listed(lacking)}." if isinstance(long, LongTable) else str(long)
        problems += [f"Left out {path.relative_to(hub)}. {why}" for path in group]
    notes += sorted(problems)
    if extra:
        notes.append(f"Ignored the columns that are not in tasks.json: {listed(sorted(extra))}.")
    if not parts:
        raise ValueError(f"There are no forecasts that can be read in {hub}. {' '.join(notes[:4])}")
    whole = LongTable.joined(parts)
    notes += whole.notes
    order = [MODEL[0], TYPE[0], TYPE_ID[0], *columns]
    labels = {name: whole.labels.get(name) or constant("", len(whole.values)) for name in order}
    return LongTable(labels | whole.labels, whole.values, notes)


def _targets_in(long: LongTable) -> dict[str, Target]:
    if "target" not in long.labels:
        return {"": Target({}, {}, {}, HubRules())}
    names = long.labels["target"].used()
    return {name: Target({"target": name}, {}, {}, HubRules()) for name in names}


def _rows_of(target: Target, long: LongTable) -> Mask:
    rows = np.ones(len(long.values), bool)
    for name, value in target.keys.items():
        rows &= long.labels[name].places_in([value]) == 0
    return rows


def _choose_target(
    long: LongTable, targets: dict[str, Target], wanted: str | None
) -> tuple[str, Mask]:
    """The target that is wanted, or else the one with the most usable rows, and its rows."""
    names = list(targets) if wanted is None else matching(wanted, list(targets), "target")
    if wanted is not None and len(names) > 1:
        raise ValueError(f"A hub is read for one target, but {wanted!r} matches {listed(names)}.")
    name = names[0]
    if len(names) > 1:
        candidates = usable_rows(replace(long, notes=[]))
        name = max(names, key=lambda name: _rows_of(targets[name], candidates).sum())
    return name, _rows_of(targets[name], long)


def _within_config(long: LongTable, target: Target) -> LongTable:
    """Only the tasks that the hub asks for, spelt as it spells them."""
    for name, allowed in target.allowed.items():
        column = long.labels[name]
        spelling = {label_key(value): value for value in allowed}
        if "" in spelling:
            spelling.setdefault("na", "")
        unknown = np.array([label_key(label) not in spelling for label in column.names])[
            column.codes
        ]
        example = listed(column[unknown].used(), 3) if unknown.any() else ""
        long = long.without(unknown, f"whose {name} is not in tasks.json: {example}")
        names = [spelling.get(label_key(label), "") for label in column.names]
        long.labels[name] = CodedColumn.of(long.labels[name].codes, names, target.kinds.get(name))
    return long
