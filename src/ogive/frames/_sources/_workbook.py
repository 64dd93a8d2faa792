"""A sheet of a workbook, in which each cell has a type of its own."""

import zipfile
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import python_calamine as calamine

from ogive.frames._database import Database, TableFileError
from ogive.frames._sources._source import SAMPLE_ROWS, Source, find_header

MAX_WORKBOOK_BYTES = 2**31

_DTYPES: dict[str, set[type]] = {
    "float64": {int, float},
    "datetime64[us]": {date, datetime},
    "timedelta64[us]": {timedelta},
}


class SheetSource(Source):
    """Beside each column c0, c1, ... the table has its cells as text, in w0, w1, ..."""

    def __init__(self, database: Database, path: Path, label: str, name: str | None) -> None:
        try:
            _check_unzipped_size(path, label)
            with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
                sheet = _choose_sheet(book, label, name)
                has_others = name is None and len(book.sheet_names) > 1
        except (calamine.CalamineError, zipfile.BadZipFile) as error:
            raise TableFileError(f"Cannot read {label} as a workbook: {error}") from None
        label, rows = f"sheet {sheet.name!r} of {label}", sheet.to_python()
        first_rows = [list(map(_as_text, row)) for row in rows[:SAMPLE_ROWS]]
        top = find_header(first_rows, label)
        super().__init__(database, label, first_rows[top])
        if has_others:
            self.notes.append(f"Read {label}; --sheet chooses another.")
        self._fill([row for row in rows[top + 1 :] if any(str(cell).strip() for cell in row)])

    def load(self, as_written: Collection[int] = ()) -> None:
        """The table was filled on opening."""

    def written(self, index: int) -> str:
        return f"w{index}"

    def _fill(self, rows: list[list[Any]]) -> None:
        arrays, columns = [], []
        for index in range(len(self.names)):
            cells = [row[index] for row in rows]
            values = _as_column(cells)
            arrays += [values, np.array([_as_text(cell) or None for cell in cells], dtype=object)]
            cast = "::VARCHAR" if values.dtype == object else ""
            columns.append(f"v{2 * index}{cast} AS c{index}, v{2 * index + 1}::VARCHAR AS w{index}")
        self.database.register("sheet", arrays)
        query = f"SELECT {', '.join(columns)}, 0 AS file FROM sheet"
        self.database.fetch(f"CREATE OR REPLACE TABLE cells AS {query}")
        self.database.connection.unregister("sheet")


def _as_column(cells: Sequence[Any]) -> np.ndarray:
    """Cells of one type as that type. Among text, a cell gets a spelling with one meaning."""
    types = {type(cell) for cell in cells if cell != ""}
    for dtype, allowed in _DTYPES.items():
        if types and types <= allowed:
            return np.array([None if cell == "" else cell for cell in cells], dtype=dtype)
    return np.array([_unmistakable(cell) or None for cell in cells], dtype=object)


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if type(cell) is float else str(cell)


def _unmistakable(cell: object) -> str:
    """1.234 becomes 1234e-3, which is the same number whatever the decimal mark."""
    if type(cell) is not float or "." not in _as_text(cell):
        return _as_text(cell)
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _check_unzipped_size(path: Path, label: str) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise TableFileError(
                    f"{label} unzips to over {MAX_WORKBOOK_BYTES >> 30} GiB. "
                    "Save it as CSV or Parquet."
                )


def _choose_sheet(workbook: Any, label: str, name: str | None) -> Any:
    if name is not None:
        if name not in workbook.sheet_names:
            sheets = ", ".join(map(repr, workbook.sheet_names))
            raise TableFileError(f"{label} has no sheet {name!r}. Its sheets are {sheets}.")
        return workbook.get_sheet_by_name(name, load_merged_cells=False)
    for about in workbook.sheets_metadata:
        if about.visible == calamine.SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
            if min(sheet.height, sheet.width) > 1:
                return sheet
    return workbook.get_sheet_by_index(0, load_merged_cells=False)
