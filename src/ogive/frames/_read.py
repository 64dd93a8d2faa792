"""Read CSV, TSV, Parquet, Arrow and xlsx files into NumPy columns."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import duckdb
import numpy as np

from ogive.frames._database import TableFileError, scratch_database
from ogive.frames._kinds import Conventions
from ogive.frames._sources import PARQUET_SUFFIXES, layout, open_source, stack_sources
from ogive.frames._table import Columns, TableFile

T = TypeVar("T")

_BYTES_AT_ONCE = 96 << 20
_PARQUET_GROWTH = 10  # About how much larger a Parquet file is once unpacked.


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    skip_totals: bool = False,
) -> Iterator[TableFile]:
    """Open a file to read some of its columns, or to read it in batches. See `read_table`.

    `skip_totals` leaves out a last row that is labelled as a total and holds a column's sum.
    """
    conventions = Conventions(decimal, dates)
    with scratch_database() as database:
        yield TableFile(open_source(database, path, sheet), conventions, skip_totals)


def read_table(
    path: str | os.PathLike[str],
    kinds: Mapping[str, str] | None = None,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Columns:
    """Read a CSV, TSV, Parquet, Arrow or xlsx file into a dict of columns, which estimators accept.

    A column is float64 with NaN, bool, datetime64 or timedelta64. Text, times with zones, and truth
    values with gaps are object arrays, with None. `kinds` says of any column that it is a "number",
    "boolean", "date" or "text". `decimal` ("point" or "comma") and `dates` ("day-first" or
    "month-first") settle a file that could be read in two ways, which otherwise raises
    `TableFileError`. A last row of totals is left out, with a warning. "-" is standard input.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rents.csv")
    ...     _ = path.write_text("state;rent\\n06;1.250,5\\n36;NA\\n")
    ...     read_table(path)
    {'state': array(['06', '36'], dtype=object), 'rent': array([1250.5,    nan])}
    """
    with open_table(path, sheet=sheet, decimal=decimal, dates=dates, skip_totals=True) as table:
        stated = {table.find(name): kind for name, kind in (kinds or {}).items()}
        columns = table.read(dict.fromkeys(table.names) | stated)
    if table.totals_note:
        warnings.warn(table.totals_note, stacklevel=2)
    return columns


def read_many(
    paths: Sequence[Path],
    read: Callable[[TableFile], T],
    *,
    decimal: str | None = None,
    dates: str | None = None,
) -> Iterator[tuple[list[Path], T | ValueError]]:
    """Yield groups of files, each with what `read` makes of their rows, stacked in one table.

    One query reads files with the same columns far faster than one query each. A file that
    cannot be read comes alone, with the error.
    """
    conventions, pending = Conventions(decimal, dates), _groups(paths)
    with scratch_database() as database:
        while pending:
            group = pending.pop()
            try:
                result = read(TableFile(stack_sources(database, group), conventions))
            except (ValueError, duckdb.Error, OSError) as error:
                if len(group) == 1:
                    yield group, TableFileError(str(error))
                else:  # Halving finds a bad file without reading every good one alone.
                    pending += [group[len(group) // 2 :], group[: len(group) // 2]]
            else:
                yield group, result


def _groups(paths: Sequence[Path]) -> list[list[Path]]:
    alike: dict[Hashable, list[Path]] = defaultdict(list)
    for path in paths:
        alike[layout(path)].append(path)
    groups = []
    for files in alike.values():
        growth = _PARQUET_GROWTH if files[0].suffix.lower() in PARQUET_SUFFIXES else 1
        sizes = [growth * path.stat().st_size for path in files] if len(files) > 1 else [0]
        parts = np.cumsum(sizes) // _BYTES_AT_ONCE
        groups += [[files[i] for i in np.flatnonzero(parts == part)] for part in np.unique(parts)]
    return groups
