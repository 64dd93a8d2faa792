"""What all formats share: the DuckDB table that they fill, and how to find the header."""

import re
import statistics
from collections.abc import Collection, Sequence
from typing import Any

from ogive.columns import saved_index, tidy_text
from ogive.frames._database import Database, TableFileError

Row = Sequence[str]

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 100

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Source:
    """A file whose rows `load` puts, in order, in the DuckDB table `cells`.

    Its columns are c0, c1, ..., so that users' names never enter SQL. `names` has those, with ""
    for an unnamed column. A column of text has still to be read, unless the format `is_typed`.
    The column `file` says which of several files a row is from.
    """

    is_typed = False
    separator: str | None = None

    def __init__(self, database: Database, label: str, header: Row) -> None:
        _check_width(header, label)
        database.make_room(len(header))
        self.database, self.label = database, label
        self.names = list(map(tidy_text, header))
        self.notes: list[str] = []
        self.converted: dict[int, str] = {}  # Text that `load` casts: "whole", "point" or "comma".
        self.categories: set[int] = set()  # Labels, whatever their type in `cells`.
        self.index_names = set(saved_index(self.names))
        self.arrow_types: dict[int, Any] = {}  # Those that DuckDB does not keep.

    def load(self, as_written: Collection[int] = ()) -> None:
        """Fill the table, unless that is done, so that `written` serves for these columns."""
        raise NotImplementedError

    def types(self) -> list[Any]:
        """DuckDB's type of each column, once the table is filled."""
        cells = self.database.connection.table("cells")
        types = dict(zip(cells.columns, cells.types, strict=True))
        return [types[f"c{index}"] for index in range(len(self.names))]

    def written(self, index: int) -> str:
        """SQL for a column as the file has it."""
        return f"c{index}"


def is_blank(row: Row) -> bool:
    """Whether a row is empty, or holds only spaces and separators."""
    return not any(map(str.strip, row))


def find_header(rows: Sequence[Row], label: str) -> int:
    """Which of a file's first rows names the columns. Titles and notes may come before it."""
    _check_width(max(rows, key=len, default=()), label)
    filled = {index: _filled(row) for index, row in enumerate(rows) if not is_blank(row)}
    if not filled:
        raise TableFileError(f"{label} is empty.")
    usual = statistics.median_high(list(filled.values())[len(filled) // 2 :])
    worded = []
    for index, count in filled.items():
        cells = [cell.strip() for cell in rows[index] if cell.strip()]
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        if not numbers and count > usual / 2:
            worded.append(index)
        elif numbers and count >= usual:
            if worded:
                break
            # pandas numbers the columns of a frame that has no names.
            if numbers == len(cells) and cells != [str(i) for i in range(numbers)]:
                raise TableFileError(
                    f"{label} has no header: its first full row holds only numbers. "
                    "Add a row of column names."
                )
            return index
    return max(worded, key=filled.__getitem__)


def _filled(row: Row) -> int:
    # R and pandas leave the first name empty, above the row labels.
    unnamed_labels = len(row) > 1 and not row[0].strip() and bool(row[1].strip())
    return sum(map(bool, map(str.strip, row))) + unnamed_labels


def _check_width(row: Row, label: str) -> None:
    if len(row) > MAX_COLUMNS:
        raise TableFileError(f"{label} has {len(row):,} columns; the limit is {MAX_COLUMNS:,}.")
