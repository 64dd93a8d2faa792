"""A hub's observations: a time series, oracle output, or the older file of FluSight's kind."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ogive.frames import Conventions
from ogive.pooling._data._truth import Truth
from ogive.pooling._tables._coded import CodedColumn
from ogive.pooling._tables._files import FILE, is_table_file, read_many
from ogive.pooling._tables._long import AS_OF, OBSERVATION, LongTable, constant, standard

_STANDARD = ("time-series", "oracle-output")


def read_target_data(
    hub: Path,
    target: str,
    targets: list[str],
    keys: dict[str, str],
    stated: Conventions,
    notes: list[str],
) -> Truth | None:
    """The first source that has the target. A time series comes first, as it can hold versions."""
    folder = hub / "target-data"
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    entries = [path for path in entries if path.is_dir() or is_table_file(path)]
    sources = [path for name in _STANDARD for path in entries if _stem(path) == name]
    older = [path for path in entries if path.is_file() and _stem(path) not in _STANDARD]
    for source in sources + _named_for(target, targets, older):
        try:
            long = _read(source, stated)
            for name, value in keys.items():
                if name in long.labels:
                    long = long[long.labels[name].places_in([value]) == 0]
            if _stem(source) == "oracle-output":
                # There is one version of each outcome, and as_of only says where it came from.
                long.labels.pop(AS_OF, None)
            truth = Truth.from_long(long, str(source))
        except ValueError as error:
            notes.append(f"Left out {source.relative_to(hub)}. {error}")
            continue
        if np.isfinite(truth.values).any():
            notes.append(f"Read the observations from {source.relative_to(hub)}.")
            return truth
    notes.append("Found no observations of this target in target-data.")
    return None


def _stem(path: Path) -> str:
    return path.name.partition(".")[0].casefold()


def _named_for(target: str, targets: list[str], files: list[Path]) -> list[Path]:
    """Older files have no column for the target, so only their names can tell.

    "target-hospital-admissions" is for "wk inc flu hosp", and not for "wk inc flu prop ed visits".
    """

    def likeness(path: Path, name: str = target) -> int:
        words = re.findall(r"[a-z]+", _stem(path))
        parts = re.findall(r"[a-z]{2,}", name.casefold())
        return sum(any(word[:4] == part[:4] for word in words) for part in parts)

    # A file that is named more after another of the hub's targets is that one's.
    files = [f for f in files if all(likeness(f, other) <= likeness(f) for other in targets)]
    best = max(map(likeness, files), default=0)
    alike = [path for path in files if likeness(path) == best]
    if best == 0:
        alike = [path for path in alike if not target or "hospital-admissions" not in _stem(path)]
    return alike if len(alike) == 1 else []


def _read(source: Path, stated: Conventions) -> LongTable:
    """One file, or a folder of them, whose subfolders may be named as in "as_of=2025-01-08"."""
    files = [source] if source.is_file() else sorted(filter(is_table_file, source.rglob("*")))
    parts = []
    for group, long in read_many(files, OBSERVATION, stated):
        if not isinstance(long, LongTable):
            raise long
        where = long.labels.pop(FILE, None) or constant("0", len(long.values))
        partitions = [_partition(group[int(name)], source) for name in where.names]
        for name in {name for partition in partitions for name in partition} - long.labels.keys():
            long.labels[name] = CodedColumn.of(where.codes, (each.get(name) for each in partitions))
        parts.append(long)
    if not parts:
        raise ValueError("It holds no CSV or Parquet file.")
    return LongTable.joined(parts)


def _partition(path: Path, source: Path) -> dict[str, str]:
    folders = path.relative_to(source).parts[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {standard(name): unquote(value) for name, value in pairs}
