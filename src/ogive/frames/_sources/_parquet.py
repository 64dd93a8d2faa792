"""Parquet. DuckDB reads the values, and pyarrow the notes in which frames keep their types."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb
import numpy as np

from ogive.columns import PANDAS_EXTENSIONS, read_labels, saved_index
from ogive.frames._database import Database, TableFileError, first_line, only_files
from ogive.frames._sources._source import Source


class ParquetSource(Source):
    """Files with the same schema."""

    is_typed = True

    def __init__(self, database: Database, paths: Sequence[Path], label: str) -> None:
        from pyarrow.types import is_dictionary, is_duration

        schema = read_schema(paths[0], label)
        super().__init__(database, label, schema.names)
        self._paths, self._is_loaded = paths, False
        pandas = schema.pandas_metadata or {}
        types = {each.get("field_name"): each["pandas_type"] for each in pandas.get("columns", ())}
        self.index_names = set(saved_index(self.names, pandas))
        self._pandas_columns: dict[int, str] = {}
        unnamed = saved_index(schema.names)
        for index, field in enumerate(schema):
            if _extension(field) in PANDAS_EXTENSIONS and field.name not in unnamed:
                self._pandas_columns[index] = field.name
            if types.get(field.name) == "categorical" or is_dictionary(field.type):
                self.categories.add(index)
            elif is_duration(field.type) or getattr(field.type, "tz", None):
                self.arrow_types[index] = field.type

    def load(self, as_written: Collection[int] = ()) -> None:
        if self._is_loaded:
            return
        names = [f"c{i}" for i in range(len(self.names))]
        files = f"read_parquet({only_files(self._paths)}, hive_partitioning = false)"
        rows = f"SELECT *, file_index::UINTEGER FROM {files}"
        rows = f"({rows}) AS stacked({', '.join(names)}, file)"
        if self._pandas_columns:
            self.database.register("spelt", map(self._spelt, self._pandas_columns.values()))
            rows += " POSITIONAL JOIN spelt"
            for place, index in enumerate(self._pandas_columns):
                names[index] = f"nullif(v{place}::VARCHAR, '') AS c{index}"
        query = f"CREATE OR REPLACE TABLE cells AS SELECT {', '.join(names)}, file FROM {rows}"
        try:
            self.database.fetch(query)
        except duckdb.Error as error:
            raise _unreadable(self.label, error) from None
        self._is_loaded = True

    def _spelt(self, name: str) -> np.ndarray:
        """A column of periods or intervals as text, which is "" where it is missing."""
        import pyarrow.parquet

        try:
            import pandas as pd  # type: ignore[import-untyped]
        except ImportError:
            raise TableFileError(
                f"Column {name!r} of {self.label} holds periods or intervals. Install pandas."
            ) from None
        pyarrow.array(pd.array([], dtype="period[D]"))  # This registers pandas' types with Arrow.
        parts = []
        for path in self._paths:
            with path.open("rb") as file:
                table = pyarrow.parquet.read_table(file, columns=[name])
            # Without pandas' notes, an index is a column like any other.
            labels = read_labels(table.replace_schema_metadata().to_pandas()[name], name)
            parts.append(np.array([*labels.names, ""], dtype=object)[labels.codes])
        return np.concatenate(parts)


def _extension(field: Any) -> str:
    """The name of a field's extension type. It stays in the metadata until pandas registers it."""
    stored = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    return getattr(field.type, "extension_name", stored)


def read_schema(path: Path, label: str) -> Any:
    """A file's Arrow schema."""
    import pyarrow.parquet

    with path.open("rb") as file:
        try:
            return pyarrow.parquet.read_schema(file)
        except (pyarrow.ArrowException, OSError) as error:
            raise _unreadable(label, error) from None


def arrow_as_parquet(path: Path, folder: Path, label: str) -> Path:
    """A copy in `folder` of an Arrow (Feather) file, which DuckDB cannot read, with its types."""
    import pyarrow.ipc
    import pyarrow.parquet

    copy = folder / f"{uuid4()}.parquet"  # DuckDB caches files by name.
    with path.open("rb") as file, copy.open("wb") as target:
        try:
            reader = pyarrow.ipc.open_file(file)
            with pyarrow.parquet.ParquetWriter(target, reader.schema) as writer:
                for index in range(reader.num_record_batches):
                    writer.write_batch(reader.get_batch(index))
        except (pyarrow.ArrowException, OSError) as error:
            raise TableFileError(f"Cannot read {label} as Arrow: {first_line(error)}") from None
    return copy


def _unreadable(label: str, error: Exception) -> TableFileError:
    return TableFileError(f"Cannot read {label} as Parquet: {first_line(error)}")
