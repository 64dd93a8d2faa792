"""Parquet. DuckDB reads the values, and pyarrow the notes in which frames keep their types."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import duckdb

from ogive.columns import saved_index
from ogive.frames._database import Database, TableFileError, first_line, only_file
from ogive.frames._sources._source import Source


class ParquetSource(Source):
    """Files with the same schema."""

    is_typed = True

    def __init__(self, database: Database, paths: Sequence[Path], label: str) -> None:
        from pyarrow.types import is_duration

        schema = read_schema(paths[0], label)
        super().__init__(database, label, schema.names)
        self._paths, self._is_loaded = paths, False
        pandas = schema.pandas_metadata or {}
        types = {each.get("field_name"): each["pandas_type"] for each in pandas.get("columns", ())}
        self.index_names = set(saved_index(self.names, pandas))
        for index, field in enumerate(schema):
            if types.get(field.name) == "categorical":
                self.categories.add(index)
            elif is_duration(field.type) or getattr(field.type, "tz", None):
                self.arrow_types[index] = field.type

    def load(self, as_written: Collection[int] = ()) -> None:
        if self._is_loaded:
            return
        columns = ", ".join(f"c{i}" for i in range(len(self.names)))
        rows = "SELECT *, file_index::UINTEGER FROM read_parquet(?, hive_partitioning = false)"
        query = f"CREATE OR REPLACE TABLE cells AS FROM ({rows}) AS stacked({columns}, file)"
        try:
            self.database.fetch(query, [only_file(path) for path in self._paths])
        except duckdb.Error as error:
            raise _unreadable(self.label, error) from None
        self._is_loaded = True


def read_schema(path: Path, label: str) -> Any:
    """A file's Arrow schema."""
    import pyarrow.parquet

    with path.open("rb") as file:
        try:
            return pyarrow.parquet.read_schema(file)
        except (pyarrow.ArrowException, OSError) as error:
            raise _unreadable(label, error) from None


def _unreadable(label: str, error: Exception) -> TableFileError:
    return TableFileError(f"Cannot read {label} as Parquet: {first_line(error)}")
