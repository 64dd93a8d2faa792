"""Read a hubverse folder: every model's files, and the target data."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ogive._messages import counted, listed
from ogive._typing import Mask
from ogive.columns import NO_ZONE
from ogive.pooling._data._forecasts import Forecasts, HubRules
from ogive.pooling._data._packing import gather_forecasts, usable_rows, with_standard_columns
from ogive.pooling._data._truth import Truth
from ogive.pooling._hub._config import Config, Values, read_config, read_json
from ogive.pooling._hub._own_models import own_models
from ogive.pooling._hub._rounds import FILE_ROUND, within_rounds
from ogive.pooling._hub._target_data import read_target_data
from ogive.pooling._tables._coded import matching
from ogive.pooling._tables._files import ReadOptions, is_table_file, read_files
from ogive.pooling._tables._long import (
    MODEL,
    ROUND_DATE,
    ROUND_ID,
    TYPE,
    TYPE_ID,
    VALUE,
    LongTable,
    constant_column,
    first_of,
)

# Whose a file is follows from its folder, whatever the file says.
_FOLDER = "(folder)"
_ENDINGS = re.compile(
    r"(\.(csv|tsv|xlsx|parquet|pq|arrow|feather|gz|gzip|snappy|zstd?|brotli|lz4|lzo|bz2))+$", re.I
)


class Hub(NamedTuple):
    """Forecasts, and the observations that came with them, if any did."""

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
    needs_truth: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
) -> Hub:
    """Read the folder of a hubverse hub, as `forecasts, truth = read_hub(path)`.

    Each round's task columns, values, levels and deadline come from `hub-config/tasks.json`.
    `target` defaults to the largest of those that take quantiles. A file or a row that cannot
    be used is left out, and `notes` says why. The hub's own ensembles are read, but are no members
    of a pool unless it includes them. `truth`, a table or a file, replaces the hub's target data.
    If neither has observations, the truth is None, or with `needs_truth` an error says why.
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
    folder = HubFolder(path, decimal, dates)
    return folder.read(folder.choose_target(target), truth, needs_truth=needs_truth)


class HubFolder:
    """A hub's configuration and the rows of all its files, from which each target is taken.

    A model into whose folder a file is being `written` is no member, or it would pool itself.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        decimal: str | None,
        dates: str | None,
        written: Path | None = None,
    ) -> None:
        self.path = hub = Path(path)
        self._stated = ReadOptions(decimal=decimal, dates=dates)
        self._admin = read_json(hub / "hub-config" / "admin.json")
        output = hub / str(self._admin.get("model_output_dir") or "model-output")
        if not output.is_dir():
            why = f"it has no folder {output.name!r}" if hub.is_dir() else "there is no such folder"
            raise ValueError(f"Cannot read {hub} as a hub: {why}.")
        home = written and written.resolve().parent
        self._writer = home.name if home and home.parent == output.resolve() else None
        self.config, notes = read_config(hub, self._admin), []
        if not self.config.rounds:
            notes.append("There is no hub-config/tasks.json, so the files' columns are used.")
        files = _find_files(output, hub, notes)
        self._long = _read_output(files, hub, self.config, self._stated, notes)
        self._targets = self.config.targets or _targets_in(self._long)

    def choose_target(self, wanted: str | None) -> str:
        """The target that is wanted, or else the largest, of those that take quantiles if any."""
        names = list(self._targets)
        names = names if wanted is None else matching(wanted, names, "target")
        if len(names) == 1:
            return names[0]
        if wanted is not None:
            raise ValueError(
                f"A hub is read for one target, but {wanted!r} matches {listed(names)}."
            )
        usable = usable_rows(replace(self._long, notes=[]))
        sizes = {name: _rows_of(self._targets[name], usable).sum() for name in names}
        taken = {
            name
            for task in self.config.tasks
            for name in task.targets
            if "quantile" in task.outputs and sizes[name]
        }
        return max(names, key=lambda name: (name in taken, sizes[name]))

    def observations(self, truth: Any) -> Truth:
        """The user's own table of observations."""
        return Truth.from_table(truth, **self._stated)

    def read(self, target: str, truth: Any, *, needs_truth: bool) -> Hub:
        """One target's forecasts, with `truth` or else with the hub's observations."""
        long = replace(self._long, notes=(notes := list(self._long.notes)))
        others = ~_rows_of(self._targets[target], long)
        named = (
            f": {listed(long.labels['target'][others].used())}" if "target" in long.labels else ""
        )
        long = long.without(others, f"of targets other than {target!r}{named}")
        forecasts = self._forecasts(target, long)
        if self.config.rounds and forecasts.last_rules().levels is None:
            notes.append("The hub does not take quantiles for this target.")
        if outsiders := own_models(self.path, self._admin, forecasts.models, notes):
            notes.append(
                f"The hub's own models are no members unless included: {listed(outsiders, 12)}."
            )
        if self._writer in forecasts.models:
            notes.append(f"{self._writer!r} is no member, as the output goes to its folder.")
            outsiders.append(str(self._writer))
        forecasts = replace(forecasts, outsiders=tuple(outsiders), notes=notes)
        if truth is not None:
            return Hub(forecasts, self.observations(truth))

        def other_targets() -> dict[str, Forecasts]:
            found, everything = {}, replace(self._long, notes=[])
            for name, keys in self._targets.items():
                if name != target:
                    with suppress(ValueError):  # It has no forecasts that can be pooled.
                        found[name] = self._forecasts(name, everything[_rows_of(keys, everything)])
            return found

        keys = self._targets[target]
        found, search = read_target_data(self.path, forecasts, keys, other_targets, self._stated)
        if found is None and needs_truth:
            raise ValueError(f"{' '.join(search)} Name a file with --truth (truth=).")
        return Hub(replace(forecasts, notes=notes + search), found)

    def _forecasts(self, target: str, long: LongTable) -> Forecasts:
        long, rules = usable_rows(long), HubRules()
        if self.config.rounds:
            long, rules = within_rounds(long, self.config, target)
        else:  # Without a column for the round, the files' names date the forecasts.
            long = replace(long, labels=dict(long.labels))
            named = long.labels.pop(FILE_ROUND)
            if not first_of([*ROUND_DATE, ROUND_ID], long.labels):
                long.labels[ROUND_ID], rules = named, HubRules(added_columns=(ROUND_ID,))
        gathered = gather_forecasts(long, str(self.path), strict=False)
        forecasts = Forecasts(*gathered, rules, notes=long.notes)
        return forecasts if self.config.rounds else forecasts.with_joined_rounds()


def _find_files(output: Path, hub: Path, notes: list[str]) -> dict[Path, tuple[str, str]]:
    """The file of each model and round. Of two for one round, Parquet is preferred."""
    found: dict[tuple[str, str], list[Path]] = defaultdict(list)
    strays = []
    for path in sorted(output.rglob("*")):
        parts = path.relative_to(output).parts
        if not path.is_file() or any(part.startswith(".") for part in parts):
            continue
        if len(parts) == 2 and is_table_file(path):
            stem = _ENDINGS.sub("", path.name)
            found[parts[0], stem.removesuffix(parts[0]).strip(" -_")].append(path)
        else:
            strays.append(str(path.relative_to(hub)))
    if strays:
        notes.append(
            f"Left out {counted(len(strays), 'file')} that {'is' if len(strays) == 1 else 'are'} "
            f"no CSV, Parquet or Arrow in a model's folder: {listed(strays, 3)}."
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
    config: Config,
    stated: ReadOptions,
    notes: list[str],
) -> LongTable:
    columns = list(config.spellings)
    needed = [name for name in columns if all(any(t.allowed.get(name, ())) for t in config.tasks)]
    parts, problems, extra = [], [], set()

    def implied(path: Path) -> dict[str, str]:
        return dict(zip((_FOLDER, FILE_ROUND), files[path], strict=True))

    for group, long in read_files(list(files), VALUE[:1], implied, stated):
        if isinstance(long, LongTable):
            long.labels[MODEL[0]] = long.labels.pop(_FOLDER)
            lacking = [name for name in needed if name not in long.labels]
            lacking += [each[0] for each in (TYPE, TYPE_ID) if not first_of(each, long.labels)]
            if not lacking:
                long = with_standard_columns(long, str(group[0]))
                kept = [MODEL[0], TYPE[0], TYPE_ID[0], *(columns or long.labels), FILE_ROUND]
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
    labels = {
        name: whole.labels.get(name) or constant_column("", len(whole.values)) for name in order
    }
    return LongTable(labels | whole.labels, whole.values, notes)


def _targets_in(long: LongTable) -> dict[str, Values]:
    if "target" not in long.labels:
        return {"": {}}
    return {name: {"target": [name]} for name in long.labels["target"].used()}


def _rows_of(keys: Values, long: LongTable) -> Mask:
    rows = np.ones(len(long.values), bool)
    for name, values in keys.items():
        rows &= long.labels[name].places_in(values) >= 0
    return rows
