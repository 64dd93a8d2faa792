"""A private DuckDB database that downloads nothing and spills to a folder of its own."""

import glob
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np


class TableFileError(ValueError):
    """A file cannot be read, or written, as a table."""


class Database:
    """A connection and its scratch folder. Get one from `scratch_database`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.connection = connection
        self.folder = folder
        self._most_columns = 0

    def make_room(self, n_columns: int) -> None:
        """Allow the memory that a table of this width needs. Rows beyond it spill to disk."""
        if n_columns > self._most_columns:
            self._most_columns = n_columns
            [(threads,)] = self.fetch("SELECT current_setting('threads')")
            self.connection.execute(f"SET memory_limit = '{512 + threads * (128 + n_columns)}MiB'")

    def fetch(self, query: str) -> list[tuple]:
        """Run a query, and give all of its rows."""
        return self.connection.execute(query).fetchall()

    def register(self, name: str, columns: Iterable[np.ndarray]) -> None:
        """Let queries read these arrays as a table, with columns v0, v1, ..."""
        arrays = {}
        for index, column in enumerate(columns):
            # DuckDB reads fixed-width strings only through pandas, and dates only in some units.
            units = {"U": "O", "T": "O", "M": "datetime64[us]", "m": "timedelta64[us]"}
            arrays[f"v{index}"] = np.ascontiguousarray(column, dtype=units.get(column.dtype.kind))
        self.connection.register(name, arrays)


@contextmanager
def scratch_database() -> Iterator[Database]:
    """Open a database that leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="ogive-") as folder:
        config = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        with duckdb.connect(config=config) as connection:  # type: ignore[arg-type]
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield Database(connection, Path(folder))
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise TableFileError(first_line(error)) from error
            except RuntimeError as error:
                # DuckDB turns Ctrl-C into this, and its threads work on unless told to stop.
                if str(error) != "Query interrupted":
                    raise
                connection.interrupt()
                raise KeyboardInterrupt from None


def local_path(path: Path) -> str:
    """A path as DuckDB takes it: absolute, so never a URL, and UTF-8 whatever the locale."""
    return os.fsencode(path.absolute()).decode()


def literal(text: str) -> str:
    """Text as SQL. To bind it as a parameter, DuckDB 1.5 would first import pandas."""
    return "'" + text.replace("'", "''") + "'"


def only_files(paths: Iterable[Path]) -> str:
    """SQL for the list of these files alone. DuckDB reads every input path as a glob."""
    patterns = (literal(glob.escape(local_path(path))) for path in paths)
    return f"[{', '.join(patterns)}]"


def first_line(error: Exception) -> str:
    """DuckDB's message without the query and the advice about its own options."""
    return str(error).partition("\n")[0]
