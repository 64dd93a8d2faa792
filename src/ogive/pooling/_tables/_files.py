"""The columns of frames and of files. `ogive.frames` parses each distinct label only once."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ogive._typing import Floats, Indices
from ogive.columns import (
    column_kind,
    column_names,
    count_rows,
    is_table,
    native_columns,
    read_numbers,
)
from ogive.frames import TableFile, TableFileError, is_table_name, open_table, read_many
from ogive.pooling._tables._coded import CodedColumn, as_number
from ogive.pooling._tables._long import (
    AS_OF,
    CUTOFF,
    TYPE_ID,
    LongTable,
    find_columns,
    first_of,
    in_memory,
)

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


class ReadOptions(TypedDict):
    """What the user says of files that could be read in two ways, as in `frames.read_table`."""

    decimal: str | None
    dates: str | None


def is_table_file(path: Path) -> bool:
    """Whether this is a file that is named like a table, and is not hidden."""
    return is_table_name(path) and not path.name.startswith(".") and path.is_file()


class FrameColumns:
    """The columns of a frame or a dict, each read as labels or as numbers."""

    def __init__(self, table: Any, label: str) -> None:
        if not is_table(table := in_memory(table)):
            raise TypeError(
                f"{label} must be a table: a frame, a dict of columns or the path of a file, "
                f"got {type(table).__name__}."
            )
        if not count_rows(table):
            raise ValueError(f"{label} has no rows.")
        self._columns = dict(zip(column_names(table) or [], native_columns(table), strict=True))
        self.names, self.label = list(self._columns), label
        self.notes: list[str] = []

    def labels(self, names: dict[str, str], times: Collection[str]) -> dict[str, CodedColumn]:
        """These columns, by their standard names."""
        return {name: CodedColumn.from_column(self._columns[each]) for name, each in names.items()}

    def numbers(self, name: str) -> Floats:
        """A column that must hold numbers."""
        try:
            return read_numbers(self._columns[name], name)
        except ValueError as error:
            raise ValueError(f"Cannot read {self.label}. {error}") from None

    def holds_numbers(self, name: str) -> bool:
        """Whether a column holds numbers."""
        return column_kind(self._columns[name], name) == "number"


class FileColumns:
    """The same for a file."""

    def __init__(self, table: TableFile, decimal: str | None) -> None:
        self._table, self._decimal = table, decimal
        self.names, self.label, self.notes = table.names, table.label, table.notes

    def labels(self, names: dict[str, str], times: Collection[str]) -> dict[str, CodedColumn]:
        """These columns, by their standard names. Those in `times` may hold dates or numbers."""
        table, type_id = self._table, first_of(TYPE_ID, names)
        kinds = {each: _kind(name, table.is_typed, times) for name, each in names.items()}
        try:
            coded = table.read_coded(kinds)
        except TableFileError:
            if "horizon" not in names:
                raise
            coded = table.read_coded(kinds | {names["horizon"]: "text"})  # As in "1 wk".
        labels = {}
        for name, given in names.items():
            codes, values = coded[given]
            if name == type_id and values.dtype.kind == "O":
                self._decimal = self._decimal or _decimal_mark(values)
                values = np.array(list(map(_type_id, values)), dtype=object)
            labels[name] = CodedColumn.of(codes, values)
        return labels

    def numbers(self, name: str) -> Floats:
        """A column that must hold numbers."""
        return self._table.read({name: "number"}, decimal=self._decimal)[name]

    def holds_numbers(self, name: str) -> bool:
        """Whether a column holds numbers."""
        return self._table.read({name: None}, decimal=self._decimal)[name].dtype.kind == "f"


Columns = FrameColumns | FileColumns


@contextmanager
def open_columns(
    table: Any, label: str, decimal: str | None = None, dates: str | None = None
) -> Iterator[Columns]:
    """A frame's or a file's columns. Messages call a frame `label`."""
    if isinstance(table, str | os.PathLike):
        with open_table(table, decimal=decimal, dates=dates) as file:
            yield FileColumns(file, decimal)
    else:
        yield FrameColumns(table, label)


def long_rows(
    columns: Columns, numbers: Sequence[str], times: Collection[str] = (), skip: str | None = None
) -> LongTable:
    """A long table, whose values are in the first of the columns in `numbers` that it has."""
    names, value = find_columns(columns.names, numbers, columns.label)
    labels = columns.labels({name: each for name, each in names.items() if name != skip}, times)
    return LongTable(labels, columns.numbers(value), list(columns.notes))


def read_files(
    paths: Sequence[Path],
    numbers: Sequence[str],
    implied: Callable[[Path], Mapping[str, str]],
    stated: ReadOptions,
) -> Iterator[tuple[list[Path], LongTable | ValueError]]:
    """Groups of files, each with its rows or, for a single file, with why it cannot be read.

    `implied(path)` gives labels that a file's path implies, for the columns that it lacks.
    """

    def read(table: TableFile) -> tuple[LongTable, Indices]:
        return long_rows(FileColumns(table, stated["decimal"]), numbers), table.file_of_rows()

    for files, result in read_many(paths, read, **stated):
        if isinstance(result, ValueError):
            yield files, result
            continue
        (long, file_of_rows), labels = result, list(map(implied, files))
        for name in dict.fromkeys(name for each in labels for name in each):
            if name not in long.labels:
                long.labels[name] = CodedColumn.of(file_of_rows, (e.get(name) for e in labels))
        yield files, long


def _decimal_mark(levels: np.ndarray) -> str | None:
    """The decimal mark that levels such as 0,025 prove, which settles what 1,250 is."""
    marks = {"0,": "comma", "0.": "point"}
    found = {marks.get(str(level)[:2]) for level in levels} - {None}
    return found.pop() if len(found) == 1 else None


def _kind(name: str, typed: bool, times: Collection[str]) -> str | None:
    if name == AS_OF or "date" in name.split("_"):
        return "date"
    if name == "horizon":
        return "number"
    return None if typed or name in (*times, "ds", CUTOFF) else "text"


def _type_id(label: str | None) -> str | float | None:
    """Levels share their column with words and dates, so each is read on its own."""
    if label and _DECIMAL_COMMA.fullmatch(label):
        return label.replace(",", ".")
    if label and label.endswith("%"):
        share = as_number(label[:-1].replace(",", ".")) / 100
        return label if np.isnan(share) else share
    return label
