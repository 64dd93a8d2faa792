"""Find and read a hub's observations of one target, in its folder target-data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ogive._messages import listed
from ogive._typing import Floats
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._truth import MatchedTruth, Truth
from ogive.pooling._hub._config import Values
from ogive.pooling._learning._consensus import median
from ogive.pooling._tables._files import ReadOptions, is_table_file, read_files
from ogive.pooling._tables._long import AS_OF, OBSERVATION, LongTable, standard_name

# The hubverse's own names. A time series comes first, as it can hold versions.
_STANDARD = ("time-series", "oracle-output")


def read_target_data(
    hub: Path,
    forecasts: Forecasts,
    keys: Values,
    other_targets: Callable[[], dict[str, Forecasts]],
    stated: ReadOptions,
) -> tuple[Truth | None, list[str]]:
    """The observations of the target that `keys` picks out, if any, and notes on the search.

    Where the hubverse's own files lack them, the other files are told apart by what they hold.
    `other_targets` gives the forecasts of the hub's other targets, if those are needed for that.
    """
    folder = hub / "target-data"
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    official = [
        path
        for name in _STANDARD
        for path in entries
        if _stem(path) == name and (path.is_dir() or is_table_file(path))
    ]
    others = [path for path in entries if is_table_file(path) and path not in official]

    def observations(sources: list[Path], problems: list[str]) -> Iterator[tuple[str, Truth]]:
        for source in sources:
            name = source.relative_to(hub).as_posix()
            try:
                truth = _read_target(source, keys, stated)
            except ValueError as error:
                problems.append(f"Left out {name}. {error}")
            else:
                if np.isfinite(truth.values).any():
                    yield name, truth

    notes: list[str] = []
    # The folder may hold any other table too, so those are named only if nothing is found.
    problems: list[str] = []
    standard_files = list(observations(official, notes))
    found = next(iter(standard_files), None) or _by_content(
        dict(observations(others, problems)), forecasts, keys, other_targets, problems
    )
    if found is None:
        return None, [*notes, *problems, "Found no observations of this target in target-data."]
    notes.append(f"Read the observations from {found[0]}.")
    for name, oracle in standard_files[1:]:
        if _stem(Path(name)) == _STANDARD[1]:
            return replace(found[1], oracle=oracle), [*notes, f"Scores are against {name}."]
    return found[1], notes


def _stem(path: Path) -> str:
    return path.name.partition(".")[0].casefold()


def _by_content(
    files: dict[str, Truth],
    forecasts: Forecasts,
    keys: Values,
    other_targets: Callable[[], dict[str, Forecasts]],
    problems: list[str],
) -> tuple[str, Truth] | None:
    """The one file that is about these forecasts' target.

    A file with a column for the target says so itself. Failing that, its observations must be of
    the size that the members forecast for this target, and for no other.
    """
    outcomes = {}
    for name, truth in files.items():
        try:
            outcomes[name] = MatchedTruth(forecasts, truth).latest()
        except ValueError as error:
            problems.append(f"Left out {name}. {error}")
    candidates = [name for name in outcomes if keys and keys.keys() <= files[name].labels.keys()]
    rivals = other_targets() if outcomes and not candidates else {}
    for name in () if candidates else outcomes:
        # Before the first outcome there is nothing to compare, and only a sole target can claim it.
        if not _agree(forecasts, outcomes[name]) and (rivals or np.isfinite(outcomes[name]).any()):
            problems.append(
                f"Left out {name}, whose values are not those that the models forecast."
            )
        elif also := [target for target, each in rivals.items() if _is_about(files[name], each)]:
            problems.append(f"Left out {name}, which could as well be about {listed(also)}.")
        else:
            candidates.append(name)
    candidates = [name for name in candidates if np.isfinite(outcomes[name]).any()] or candidates
    if not candidates:
        return None
    first = candidates[0]
    if all(np.array_equal(outcomes[first], outcomes[name], equal_nan=True) for name in candidates):
        return first, files[first]
    problems.append(f"The observations could be those of any of {listed(candidates, 12)}.")
    return None


def _is_about(truth: Truth, forecasts: Forecasts) -> bool:
    try:
        return _agree(forecasts, MatchedTruth(forecasts, truth).latest())
    except ValueError:  # Its columns do not tell these tasks apart.
        return False


def _agree(forecasts: Forecasts, y: Floats) -> bool:
    """Whether most outcomes lie in the median 95% interval, or at half to twice the median."""
    known = np.isfinite(y)
    low, middle, high = median(
        forecasts.members.take(known).quantiles(np.array([0.025, 0.5, 0.975]))
    ).T
    ends = np.array([low, high, middle / 2, middle * 2])
    inside = (ends.min(axis=0) <= y[known]) & (y[known] <= ends.max(axis=0))
    return bool(2 * inside.sum() > len(inside))


def _read_target(source: Path, keys: Values, stated: ReadOptions) -> Truth:
    long = _read(source, stated)
    for name, values in keys.items():
        if name in long.labels:
            long = long[long.labels[name].places_in(values) >= 0]
    if _stem(source) == "oracle-output":
        # There is one version of each outcome, and as_of only says where it came from.
        long.labels.pop(AS_OF, None)
    return Truth.from_long(long, str(source))


def _read(source: Path, stated: ReadOptions) -> LongTable:
    """One file, or a folder of them, whose subfolders may be named as in "as_of=2025-01-08"."""
    files = [source] if source.is_file() else sorted(filter(is_table_file, source.rglob("*")))
    parts = []
    for _, long in read_files(files, OBSERVATION, partial(_partition, source), stated):
        if not isinstance(long, LongTable):
            raise long
        parts.append(long)
    if not parts:
        raise ValueError("It holds no CSV, Parquet or Arrow file.")
    return LongTable.joined(parts)


def _partition(source: Path, path: Path) -> dict[str, str]:
    folders = path.relative_to(source).parts[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {standard_name(name): unquote(value) for name, value in pairs}
