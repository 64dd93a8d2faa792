"""Read a CSV, TSV, Parquet or xlsx file into NumPy columns, whole or in batches."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ogive._checks import one_of
from ogive.columns import suggestion
from ogive.frames._database import Database, TableFileError, scratch_database
from ogive.frames._kinds import KINDS, Conventions, Reading, choose_readings
from ogive.frames._sources import Cells, load_cells
from ogive.frames._spellings import tidy

Columns = dict[str, np.ndarray]

_BATCH_CELLS = 2**23
_BATCH_ROWS = 100_000
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_NUMERIC_TYPE = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal")


class TableFile:
    """An open file, from `open_table`. Beyond a limit its cells wait on disk, not in memory.

    `names` lists the named columns, and `notes` says what was left out or chosen.
    """

    def __init__(self, database: Database, cells: Cells, conventions: Conventions) -> None:
        self.database = database
        self.cells = cells
        self.notes = cells.notes
        self.names = [name for name in cells.names if name]
        self._conventions = conventions
        self._positions: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(cells.names):
            if name:
                self._positions[_loosely(name)].append(index)
        [(self.n_rows,)] = self._fetch(f"SELECT count(*) FROM {cells.table}")
        if self.n_rows == 0:
            raise TableFileError(f"There are no rows below the header of {cells.label}.")
        if not cells.typed:
            self._leave_out_totals()
            self._note_unnamed_columns()

    def __contains__(self, name: str) -> bool:
        return _loosely(name) in self._positions

    def position(self, name: str) -> int:
        """The index of a column, whatever the letter case and spacing of its name."""
        similar = self._positions.get(_loosely(name), [])
        found = [index for index in similar if self.cells.names[index] == name] or similar
        if len(found) > 1:
            raise TableFileError(
                f"{len(found)} columns of {self.cells.label} are named {name!r}. Rename them."
            )
        if not found:
            raise TableFileError(
                f"There is no column {name!r} in {self.cells.label}.{self._hint(name)}"
            )
        return found[0]

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self.cells.names[self.position(name)]

    def read(self, kinds: Mapping[str, str | None]) -> Columns:
        """All rows of the columns that `kinds` names. See `read_table`."""
        return self._rows(self._readings(kinds), 0, self.n_rows)

    def batches(self, kinds: Mapping[str, str | None]) -> Iterator[Columns]:
        """The same in consecutive pieces. Every cell is checked before the first is given."""
        readings = self._readings(kinds)
        size = min(_BATCH_ROWS, _BATCH_CELLS // len(readings))
        for start in range(0, self.n_rows, size):
            yield self._rows(readings, start, start + size)

    def _hint(self, name: str) -> str:
        listed = ", ".join(repr(name[:40]) for name in self.names[:12])
        end = ", ..." if len(self.names) > 12 else "."
        return suggestion(name, self.names) or f" Its columns are {listed}{end}"

    def _fetch(self, query: str) -> list[tuple]:
        return self.database.connection.execute(query).fetchall()

    def _readings(self, kinds: Mapping[str, str | None]) -> dict[str, Reading]:
        positions = {name: self.position(name) for name in kinds}
        wanted = {
            positions[name]: kind and one_of(kind, KINDS, f"The kind of {name!r}")
            for name, kind in kinds.items()
        }
        if len(wanted) < len(positions):
            names = [name for name in kinds if self.find(name) != name]
            raise TableFileError(f"There is no column {names[0]!r} in {self.cells.label}.")
        if self.cells.typed:
            readings = self._typed_readings(wanted)
        else:
            readings = choose_readings(self.database, self.cells, wanted, self._conventions)
        return {name: readings[index] for name, index in positions.items()}

    def _typed_readings(self, wanted: dict[int, str | None]) -> dict[int, Reading]:
        """Trust the file's types, but read its text as any other kind that is asked for."""
        types = self.database.connection.table(self.cells.table).types
        readings, as_text = {}, {}
        for index, kind in wanted.items():
            column, stored = f"c{index}", _kind_of_type(types[index].id)
            if stored == "text" and types[index].id == "varchar":
                as_text[index] = kind or "text"
            elif stored == "nested":
                raise self._wrong_type(index, types[index], "one value in each cell")
            elif (kind or stored) == "text":
                text = f"{column}::VARCHAR"
                if stored == "number":
                    text = rf"nullif(regexp_replace({text}, '\.0$', ''), 'nan')"
                readings[index] = Reading("text", tidy(text))
            elif kind in (None, stored) or {kind, stored} == {"number", "boolean"}:
                cast = "TIMESTAMP" if stored == "date" else "DOUBLE"
                if types[index].id == "timestamp with time zone":
                    column = f"timezone('{self.cells.time_zone}', {column})"
                readings[index] = Reading(stored, f"{column}::{cast}")
            elif self._fetch(f"SELECT count({column}) FROM {self.cells.table}") == [(0,)]:
                readings[index] = Reading(kind, "NULL::TIMESTAMP" if kind == "date" else "NULL")
            else:
                raise self._wrong_type(index, types[index], f"a {kind} in each cell")
        return readings | choose_readings(self.database, self.cells, as_text, self._conventions)

    def _wrong_type(self, index: int, found: object, needed: str) -> TableFileError:
        return TableFileError(
            f"Column {self.cells.names[index]!r} of {self.cells.label} has type {found}, "
            f"but should hold {needed}."
        )

    def _rows(self, readings: dict[str, Reading], start: int, stop: int) -> Columns:
        values = ", ".join(f"{each.sql} AS v{i}" for i, each in enumerate(readings.values()))
        query = f"SELECT {values} FROM {self.cells.table} WHERE {self.between(start, stop)}"
        fetched = self.database.connection.execute(query).fetchnumpy().values()
        return {
            name: _unmasked(column, reading.kind)
            for (name, reading), column in zip(readings.items(), fetched, strict=True)
        }

    def between(self, start: int, stop: int) -> str:
        """SQL that picks these rows of `cells.table`."""
        return f"rowid >= {start} AND rowid < {stop}"

    def _leave_out_totals(self) -> None:
        """Drop a last row that is labelled as a total and holds the sum of a column."""
        table, last = self.cells.table, self.n_rows - 1
        [row] = self._fetch(f"FROM {table} WHERE rowid = {last}")
        if last < 2 or not any(cell and _TOTAL.fullmatch(cell.strip()) for cell in row):
            return
        # Digits alone, so that the spelling of the numbers does not matter much.
        for spelled in ("replace(COLUMNS(*), ',', '')", "translate(COLUMNS(*), ',.', '.')"):
            value = f"try_cast({spelled} AS DOUBLE)"
            [sums] = self._fetch(f"SELECT sum({value}) FROM {table} WHERE rowid < {last}")
            [totals] = self._fetch(f"SELECT {value} FROM {table} WHERE rowid = {last}")
            pairs = zip(sums, totals, strict=True)
            if any(a and b and abs(a - b) <= 1e-3 * abs(a) for a, b in pairs):
                self._fetch(f"DELETE FROM {table} WHERE rowid = {last}")
                self.n_rows = last
                self.notes.append(f"Left out the row of totals that ends {self.cells.label}.")
                return

    def _note_unnamed_columns(self) -> None:
        unnamed = [index for index, name in enumerate(self.cells.names) if not name]
        if unnamed:
            counts = ", ".join(f"count(c{index})" for index in unnamed)
            [filled] = self._fetch(f"SELECT {counts} FROM {self.cells.table}")
            self.notes += [
                f"Left out column {index + 1} of {self.cells.label}, which has no name."
                for index, count in zip(unnamed, filled, strict=True)
                if count
            ]


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Iterator[TableFile]:
    """Open a file to read some of its columns, or to read it in batches. See `read_table`."""
    conventions = Conventions(
        decimal and one_of(decimal, ("point", "comma"), "decimal"),
        dates and one_of(dates, ("day-first", "month-first"), "dates"),
    )
    with scratch_database() as database:
        yield TableFile(database, load_cells(database, path, sheet), conventions)


def read_table(
    path: str | os.PathLike[str],
    kinds: Mapping[str, str] | None = None,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Columns:
    """Read a CSV, TSV, Parquet or xlsx file into a dict of columns, which estimators accept.

    A column is float64 with NaN, bool, datetime64, or an object array of str and None. True and
    false with gaps are 1, 0 and NaN. `kinds` says of any column that it is a "number", "boolean",
    "date" or "text". `decimal` ("point" or "comma") and `dates` ("day-first" or "month-first")
    settle a file that could be read in two ways, which otherwise raises `TableFileError`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rents.csv")
    ...     _ = path.write_text("state;rent\\n06;1.250,5\\n36;NA\\n")
    ...     read_table(path)
    {'state': array(['06', '36'], dtype=object), 'rent': array([1250.5,    nan])}
    """
    with open_table(path, sheet=sheet, decimal=decimal, dates=dates) as table:
        stated = {table.find(name): kind for name, kind in (kinds or {}).items()}
        return table.read(dict.fromkeys(table.names) | stated)


def _loosely(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _kind_of_type(type_id: str) -> str:
    if _NUMERIC_TYPE.fullmatch(type_id):
        return "number"
    if type_id == "date" or type_id.startswith("timestamp"):
        return "date"
    if type_id in ("list", "array", "struct", "map", "union"):
        return "nested"
    return "boolean" if type_id == "boolean" else "text"


def _unmasked(column: np.ndarray, kind: str) -> np.ndarray:
    missing = np.ma.getmaskarray(column)
    dtype = {"text": "object", "date": "datetime64[us]"}.get(kind, np.float64)
    values = np.ma.getdata(column).astype(dtype, copy=False)
    values[missing] = None  # NaN and NaT, in arrays of numbers and dates.
    return values.astype(bool) if kind == "boolean" and not missing.any() else values
