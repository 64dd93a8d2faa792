"""Long tables from files. Each distinct spelling of a label is read once, by `ogive.frames`."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from ogive._checks import one_of
from ogive.frames import (
    PARQUET_SUFFIXES,
    Cells,
    Conventions,
    Database,
    TableFile,
    load_cells,
    only_file,
    scratch_database,
)
from ogive.pooling._tables._coded import CodedColumn, as_number
from ogive.pooling._tables._long import (
    AS_OF,
    TYPE_ID,
    LongTable,
    find_columns,
    first_of,
    from_frame,
)

FILE = "(file)"
_BYTES_AT_ONCE = 96 << 20
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


def conventions(decimal: str | None = None, dates: str | None = None) -> Conventions:
    """What the user says of files that could be read in two ways."""
    return Conventions(
        decimal and one_of(decimal, ("point", "comma"), "decimal"),
        dates and one_of(dates, ("day-first", "month-first"), "dates"),
    )


def is_table_file(path: Path) -> bool:
    """Whether the name is that of a file in which hubs keep tables."""
    endings = (".csv", ".csv.gz", ".tsv", ".xlsx", *PARQUET_SUFFIXES)
    return path.name.lower().endswith(endings) and not path.name.startswith(".") and path.is_file()


def read_long(
    path: str | os.PathLike[str], numbers: Sequence[str], stated: Conventions
) -> LongTable:
    """One file, whose numbers are in the first of `numbers` that it has."""
    with scratch_database() as database:
        return _as_long(database, load_cells(database, path), numbers, stated)


def read_many(
    paths: Sequence[Path], numbers: Sequence[str], stated: Conventions
) -> Iterator[tuple[list[Path], LongTable | ValueError]]:
    """Groups of files, each with its rows or, for a single file, with why it cannot be read.

    The column `FILE` gives each row's place in its group.
    """
    with scratch_database() as database:
        pending = _alike(database, paths)
        while pending:
            group = pending.pop()
            try:
                cells = _load_group(database, group)
                try:
                    long = _as_long(database, cells, numbers, stated)
                finally:
                    database.connection.execute(f"DROP TABLE {cells.table}")
            except (ValueError, duckdb.Error, OSError) as error:
                if len(group) == 1:
                    yield group, ValueError(str(error))
                else:  # Halving finds a bad file without reading every good one alone.
                    pending += [group[: len(group) // 2], group[len(group) // 2 :]]
            else:
                yield group, long


def _alike(database: Database, paths: Sequence[Path]) -> list[list[Path]]:
    """Files with the same columns, which one query can read far faster than one query each."""
    kinds: dict[object, list[Path]] = defaultdict(list)
    for path in paths:
        try:
            if path.suffix.lower() in PARQUET_SUFFIXES:
                query = "SELECT name, type, converted_type FROM parquet_schema(?) OFFSET 1"
                header: object = tuple(
                    database.connection.execute(query, [only_file(path)]).fetchall()
                )
            else:
                header = _first_line(path) if path.suffix.lower() == ".csv" else path
        except (duckdb.Error, OSError):
            header = path
        kinds[header].append(path)
    groups = []
    for files in kinds.values():
        if len(files) == 1:
            groups.append(files)
            continue
        # Parquet takes about ten times its size once unpacked.
        sizes = [
            f.stat().st_size * (10 if f.suffix.lower() in PARQUET_SUFFIXES else 1) for f in files
        ]
        parts = np.cumsum(sizes) // _BYTES_AT_ONCE
        groups += [[files[i] for i in np.flatnonzero(parts == part)] for part in np.unique(parts)]
    return groups


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(1 << 16)


def _load_group(database: Database, paths: list[Path]) -> Cells:
    if len(paths) == 1:
        return load_cells(database, paths[0])
    patterns = [only_file(path) for path in paths]
    typed = paths[0].suffix.lower() in PARQUET_SUFFIXES
    if typed:
        source = "read_parquet(?, hive_partitioning = false)"
        described = database.connection.execute(f"DESCRIBE FROM {source}", [patterns[0]])
        names = [column[0] for column in described.fetchall()]
    else:
        names = next(csv.reader([_first_line(paths[0]).decode("utf-8-sig").splitlines()[0]]))
        types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(names)))
        source = f"""read_csv(?, columns = {{{types}}}, header = true, delim = ',', quote = '"',
            escape = '"', auto_detect = false, hive_partitioning = false)"""
    names = [*(name.strip() for name in names), FILE]
    cells = Cells(str(paths[0]), database.new_name(), names, typed, None if typed else ",")
    database.make_room(len(names))
    columns = ", ".join(f"c{i}" for i in range(len(names)))
    rows = f"SELECT *, file_index::VARCHAR FROM {source}"
    query = f"CREATE TABLE {cells.table} AS FROM ({rows}) AS file({columns})"
    database.connection.execute(query, [patterns])
    return cells


def _as_long(
    database: Database, cells: Cells, numbers: Sequence[str], stated: Conventions
) -> LongTable:
    table = TableFile(database, cells, stated)
    columns, value = find_columns(table.names, numbers, cells.label)
    places = [table.position(name) for name in columns.values()]
    codes, distinct = _encode(database, cells, places)
    kinds = {given: _kind(name, cells.typed) for name, given in columns.items()}
    few = replace(cells, table=distinct, names=list(kinds), notes=[])
    values = TableFile(database, few, stated).read(kinds) if kinds else {}
    labels = {}
    for (name, given), coded in zip(columns.items(), codes, strict=True):
        read = values[given][: int(coded.max()) + 1]
        if name == first_of(TYPE_ID, columns) and read.dtype.kind == "O":
            read = np.array([_type_id(label) for label in read], dtype=object)
        labels[name] = CodedColumn.of(coded, read)
    # Levels such as 0,025 settle what 1,250 is.
    if not stated.decimal and (level := first_of(TYPE_ID, columns)):
        spelt = [str(label) for label in values[columns[level]]]
        proven = [mark for mark in ",." if any(label.startswith(f"0{mark}") for label in spelt)]
        if len(proven) == 1:
            decimal = "comma" if proven == [","] else "point"
            table = TableFile(database, replace(cells, notes=[]), replace(stated, decimal=decimal))
    return LongTable(labels, table.read({value: "number"})[value], list(cells.notes))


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


def _encode(database: Database, cells: Cells, places: list[int]) -> tuple[list[np.ndarray], str]:
    """The columns' codes, and a table whose row i holds each column's value of code i."""
    run, distinct = database.connection.execute, database.new_name()
    codes, tables = [], []
    for number, place in enumerate(places):
        name, column = database.new_name(), f"c{place}"
        # In order of first appearance, so that the first spelling of a label is the one kept.
        run(f"""CREATE TABLE {name} AS SELECT {column} AS c{number} FROM {cells.table}
                GROUP BY {column} ORDER BY min(rowid)""")
        [(size,)] = run(f"SELECT count(*) FROM {name}").fetchall()
        tables.append(name)
        if size == 1:
            codes.append(np.zeros(database.connection.table(cells.table).shape[0], np.uint8))
            continue
        width = "UTINYINT" if size < 2**8 else "USMALLINT" if size < 2**16 else "UINTEGER"
        found = run(f"""SELECT big.rowid::UINTEGER AS row, few.rowid::{width} AS code
                FROM {cells.table} AS big JOIN {name} AS few
                ON big.{column} IS NOT DISTINCT FROM few.c{number}""").fetchnumpy()
        coded = np.empty_like(found["code"])
        coded[found["row"]] = found["code"]
        codes.append(coded)
    if tables:
        run(f"CREATE TABLE {distinct} AS FROM {' POSITIONAL JOIN '.join(tables)}")
        # Or a last label "Total" could be taken for a row of totals.
        run(f"INSERT INTO {distinct} DEFAULT VALUES")
    return codes, distinct


def read_long_table(
    table: Any, numbers: Sequence[str], label: str, decimal: str | None, dates: str | None
) -> tuple[LongTable, str]:
    """A frame's or a file's rows, and what to call it in messages."""
    if not isinstance(table, str | os.PathLike):
        return from_frame(table, numbers, label), label

    return read_long(table, numbers, conventions(decimal, dates)), str(table)
