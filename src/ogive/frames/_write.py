"""Write tables as CSV, TSV, Parquet or Arrow, atomically. No text in a CSV becomes a formula."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from ogive._files import atomic_path
from ogive.frames._database import TableFileError, first_line, local_path, scratch_database
from ogive.frames._sources import ARROW_SUFFIXES, PARQUET_SUFFIXES
from ogive.frames._table import TableFile

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_CODECS: dict[str, Any] = {".gzip": "gzip", ".gz": "gzip", ".zstd": "zstd"}  # As in a.gzip.parquet.
# What a spreadsheet would evaluate, unless it is simply a signed number.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"\s*[-+]\d*[.,]?\d*([eE][-+]?\d+)?"


def check_output(path: str | os.PathLike[str], names: Sequence[str]) -> None:
    """Raise now if a table with these columns could not be written under this name."""
    if Path(path).suffix.lower() not in (*_SEPARATORS, *PARQUET_SUFFIXES, *ARROW_SUFFIXES):
        raise TableFileError(
            f"Cannot write {path}: its name must end in .csv, .tsv, .parquet or .arrow."
        )
    name, count = Counter(name.lower() for name in names).most_common(1)[0]
    if count > 1:
        raise TableFileError(f"Cannot write {count} columns named {name!r}.")


def write_table(columns: Mapping[str, np.ndarray], path: str | os.PathLike[str]) -> None:
    """Write a dict of columns, in the format that the name gives: .csv, .tsv, .parquet or .arrow.

    Masked values are left empty, and `datetime64[D]` is written as dates, without a time.
    """
    if not isinstance(columns, Mapping):
        raise TypeError(
            f"write_table takes a dict of columns, not a {type(columns).__name__}. "
            "A data frame has writers of its own."
        )
    arrays, values = [], []
    for index, column in enumerate(map(np.ma.asarray, columns.values())):
        arrays += [column.data, np.ma.getmaskarray(column)]
        cast = "::DATE" if column.dtype == "datetime64[D]" else ""
        if column.dtype == object and all(value is None for value in column.data):
            cast = "::VARCHAR"
        values.append(f"if(v{2 * index + 1}, NULL, v{2 * index}{cast})")
    with scratch_database() as database:
        database.register("batch", arrays)
        relation = database.connection.sql(f"SELECT {', '.join(values)} FROM batch")
        _write(relation, list(columns), path)


def write_beside(
    table: TableFile,
    carried: Sequence[str],
    names: Sequence[str],
    batches: Iterable[Sequence[np.ndarray]],
    path: str | os.PathLike[str],
) -> None:
    """Write the `carried` columns of a file, untouched, and beside them columns called `names`.

    `batches` gives those for consecutive rows, and only one is in memory at a time.
    """
    check_output(path, [*carried, *names])
    database, positions = table.database, table.positions(carried)
    table.source.load(as_written=positions)
    kept = ", ".join(map(table.source.written, positions))
    if carried:
        # DuckDB's writers hold whole groups of rows, so long text needs the room of many columns.
        query = f"SELECT avg(strlen(COLUMNS(*)::VARCHAR)) FROM (SELECT {kept} FROM cells)"
        [lengths] = database.fetch(query)
        database.make_room(len(names) + int(sum(filter(None, lengths))) // 2)
    start = 0
    for batch in batches:
        database.register("batch", batch)
        stop = start + len(batch[0])
        rows = "FROM batch"
        if carried:
            rows = f"FROM (SELECT {kept} FROM {table.rows(start, stop)}) POSITIONAL JOIN batch"
        action = "INSERT INTO result" if start else "CREATE OR REPLACE TABLE result AS"
        database.fetch(f"{action} {rows}")
        start = stop
    _write(database.connection.table("result"), [*carried, *names], path)


def _write(
    relation: duckdb.DuckDBPyRelation, names: Sequence[str], path: str | os.PathLike[str]
) -> None:
    """Write a DuckDB relation, calling its columns `names`."""
    check_output(path, names)
    separator = _SEPARATORS.get(Path(path).suffix.lower())
    columns = []
    for position, (name, dtype) in enumerate(zip(names, relation.types, strict=True), start=1):
        value = f"#{position}"
        if separator and dtype.id in ("varchar", "enum", "blob"):
            value = f"""CASE WHEN regexp_matches({value}::VARCHAR, '{_FORMULA}')
                AND NOT regexp_full_match({value}::VARCHAR, '{_SIGNED_NUMBER}')
                THEN '''' || {value}::VARCHAR ELSE {value}::VARCHAR END"""
        header = f"'{name}" if separator and re.search(_FORMULA, name) else name
        columns.append(duckdb.SQLExpression(value).alias(header))
    named = relation.select(*columns)
    with atomic_path(path) as draft:
        try:
            if separator:
                named.write_csv(local_path(draft), sep=separator, header=True)
            elif Path(path).suffix.lower() in ARROW_SUFFIXES:
                _write_arrow(named, draft)
            else:
                codec = _CODECS.get(Path(Path(path).stem).suffix.lower(), "snappy")
                named.write_parquet(local_path(draft), compression=codec)
        except duckdb.IOException as error:
            raise TableFileError(f"Cannot write {path}: {first_line(error)}") from None


def _write_arrow(relation: duckdb.DuckDBPyRelation, path: Path) -> None:
    import pyarrow.ipc

    batches = pyarrow.RecordBatchReader.from_stream(relation)
    with path.open("wb") as file, pyarrow.ipc.new_file(file, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
