"""The formats in which tables come: CSV and its kin, Parquet, Arrow, and workbooks."""

import os
import shutil
import sys
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from pathlib import Path

from ogive.frames._database import Database, TableFileError
from ogive.frames._sources._csv import CsvSource, first_line_of
from ogive.frames._sources._parquet import ParquetSource, arrow_as_parquet, read_schema
from ogive.frames._sources._source import Source as Source
from ogive.frames._sources._workbook import SheetSource

PARQUET_SUFFIXES = (".parquet", ".pq")
ARROW_SUFFIXES = (".arrow", ".feather")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A stream has no name to give its format, so its first bytes do.
_SIGNATURES = {
    b"PAR1": ".parquet",
    b"ARROW1": ".arrow",
    b"PK\3\4": ".xlsx",
    b"\xd0\xcf\x11": ".xls",
    b"\x1f\x8b": ".gz",
}


def is_table_name(path: Path) -> bool:
    """Whether a file's name ends as a table's usually does."""
    return path.name.lower().endswith(
        (".csv", ".csv.gz", ".tsv", ".xlsx", *PARQUET_SUFFIXES, *ARROW_SUFFIXES)
    )


def open_source(database: Database, name: str | os.PathLike[str], sheet: str | None) -> Source:
    """One file, in the format that its name gives, or a pipe. "-" is standard input."""
    path, label, suffix = Path(name), str(name), Path(name).suffix.lower()
    if label != "-" and (path.is_dir() or not path.exists()):
        problem = "it is a folder" if path.is_dir() else "there is no such file"
        raise TableFileError(f"Cannot read {path}: {problem}.")
    if label == "-" or not path.is_file():
        path, suffix = _save_stream(label, database.folder / "stream")
        label = "standard input" if label == "-" else label
    if path.stat().st_size == 0:
        raise TableFileError(f"{label} is empty.")
    if suffix in _WORKBOOK_SUFFIXES:
        return SheetSource(database, path, label, sheet)
    if suffix in PARQUET_SUFFIXES:
        return ParquetSource(database, [path], label)
    if suffix in ARROW_SUFFIXES:
        return ParquetSource(database, [arrow_as_parquet(path, database.folder, label)], label)
    return CsvSource.from_file(database, path, label, is_gzip=suffix == ".gz")


def layout(path: Path) -> Hashable:
    """A key that is equal only for files that `stack_sources` can read together."""
    try:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            return read_schema(path, str(path)).remove_metadata()
        return first_line_of(path) if path.suffix.lower() == ".csv" else path
    except (TableFileError, OSError):  # Reading the file alone will say what is wrong.
        return path


def stack_sources(database: Database, paths: Sequence[Path]) -> Source:
    """Files of one `layout`, as one table."""
    if len(paths) == 1:
        return open_source(database, paths[0], None)
    if paths[0].suffix.lower() in PARQUET_SUFFIXES:
        return ParquetSource(database, paths, str(paths[0]))
    return CsvSource.from_alike(database, paths)


def _save_stream(name: str, copy: Path) -> tuple[Path, str]:
    stream = nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")  # noqa: SIM115
    with stream as source, copy.open("wb") as file:
        file.write(start := source.read(max(map(len, _SIGNATURES))))
        shutil.copyfileobj(source, file)
    return copy, next((end for mark, end in _SIGNATURES.items() if start.startswith(mark)), ".csv")
