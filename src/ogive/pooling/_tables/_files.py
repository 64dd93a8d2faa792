"""Long tables from files, read by `ogive.frames`, which parses each distinct label once."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ogive._typing import Indices
from ogive.frames import TableFile, is_table_name, open_table, read_many
from ogive.pooling._tables._coded import CodedColumn, as_number
from ogive.pooling._tables._long import (
    AS_OF,
    TYPE_ID,
    LongTable,
    find_columns,
    first_of,
    from_frame,
)

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


class ReadOptions(TypedDict):
    """What the user says of files that could be read in two ways, as in `frames.read_table`."""

    decimal: str | None
    dates: str | None


def is_table_file(path: Path) -> bool:
    """Whether this is a file that is named like a table, and is not hidden."""
    return is_table_name(path) and not path.name.startswith(".") and path.is_file()


def read_long_table(
    table: Any, numbers: Sequence[str], label: str, decimal: str | None, dates: str | None
) -> tuple[LongTable, str]:
    """A frame's or a file's rows, and what to call it in messages.

    Its values are in the first of the columns named in `numbers` that it has.
    """
    if not isinstance(table, str | os.PathLike):
        return from_frame(table, numbers, label), label
    with open_table(table, decimal=decimal, dates=dates) as file:
        return _from_file(file, numbers, decimal), file.label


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
        return _from_file(table, numbers, stated["decimal"]), table.file_of_rows()

    for files, result in read_many(paths, read, **stated):
        if isinstance(result, ValueError):
            yield files, result
            continue
        (long, file_of_rows), labels = result, list(map(implied, files))
        for name in dict.fromkeys(name for each in labels for name in each):
            if name not in long.labels:
                long.labels[name] = CodedColumn.of(file_of_rows, (e.get(name) for e in labels))
        yield files, long


def _from_file(table: TableFile, numbers: Sequence[str], decimal: str | None) -> LongTable:
    columns, value = find_columns(table.names, numbers, table.label)
    coded = table.read_coded(
        {given: _kind(name, table.is_typed) for name, given in columns.items()}
    )
    labels, type_id = {}, first_of(TYPE_ID, columns)
    for name, given in columns.items():
        codes, values = coded[given]
        if name == type_id and values.dtype.kind == "O":
            decimal = decimal or _decimal_mark(values)
            values = np.array(list(map(_type_id, values)), dtype=object)
        labels[name] = CodedColumn.of(codes, values)
    values = table.read({value: "number"}, decimal=decimal)[value]
    return LongTable(labels, values, list(table.notes))


def _decimal_mark(levels: np.ndarray) -> str | None:
    """The decimal mark that levels such as 0,025 prove, which settles what 1,250 is."""
    marks = {"0,": "comma", "0.": "point"}
    found = {marks.get(str(level)[:2]) for level in levels} - {None}
    return found.pop() if len(found) == 1 else None


def _kind(name: str, typed: bool) -> str | None:
    if name == AS_OF or "date" in name.split("_"):
        return "date"
    if name == "horizon":
        return "number"
    return None if typed else "text"


def _type_id(label: str | None) -> str | float | None:
    """Levels share their column with words and dates, so each is read on its own."""
    if label and _DECIMAL_COMMA.fullmatch(label):
        return label.replace(",", ".")
    if label and label.endswith("%"):
        share = as_number(label[:-1].replace(",", ".")) / 100
        return label if np.isnan(share) else share
    return label
