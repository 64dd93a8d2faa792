"""Separated text. DuckDB parses it, once the first lines have shown where the table is.

DuckDB's sniffer is not asked: it takes a file with one short row for a single column, and skips
all rows above a long one. benchmarks/files.py shows both.
"""

import csv
import gzip
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, Any, Self

import duckdb
from duckdb.sqltypes import BIGINT, DOUBLE, VARCHAR

from ogive.columns import MISSING_TEXTS
from ogive.frames._database import (
    Database,
    TableFileError,
    first_line,
    literal,
    only_files,
)
from ogive.frames._sources._source import SAMPLE_ROWS, Row, Source, find_header, is_blank
from ogive.frames._spellings import SPELLINGS, is_missing

MAX_LINE_BYTES = 2_000_000

_SAMPLE_CHARACTERS = 4_000_000
# Planning the conversion of a shorter column takes longer than it saves.
_LONG_COLUMN_BYTES = 10_000
# What a column's first cells match, one a line, if DuckDB's cast can read it. A decimal mark must
# show somewhere that it does not group thousands.
_PLAIN_NUMBERS = {
    "whole": re.compile(r"(?:(?:0|-?[1-9]\d{0,17}+)\n)++"),
    "point": re.compile(r"(?=[^,]*\.(\d\d?|\d{4,})\n)(?:-?\d++(?:\.\d++)?+(?:[eE][-+]?\d+)?+\n)++"),
    "comma": re.compile(r"(?=[^.]*,(\d\d?|\d{4,})\n)(?:-?\d++(?:,\d++)?+(?:[eE][-+]?\d+)?+\n)++"),
}
_FORM_TYPES = {None: VARCHAR, "whole": BIGINT, "point": DOUBLE, "comma": DOUBLE}
_FAULTS = {
    "MISSING COLUMNS": "has fewer fields than the header's {n}. "
    "Give every row a field for each column, even an empty one.",
    "TOO MANY COLUMNS": "has more fields than the header's {n}. "
    "Name every column, and put quotes around values that hold the separator.",
    "UNQUOTED VALUE": "has a stray quote.",
    "LINE SIZE OVER MAXIMUM": f"is over the limit of {MAX_LINE_BYTES:,} bytes.",
}


class CsvSource(Source):
    """Files that start with the same header. `lines` are the first of one, maybe with titles."""

    def __init__(
        self, database: Database, paths: Sequence[Path], label: str, lines: list[str]
    ) -> None:
        self.separator: str = find_separator(lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows, starts = [], [0]
        try:
            for row in reader:
                rows.append(row)
                starts.append(reader.line_num)
        except csv.Error as error:
            raise TableFileError(
                f"Line {starts[-1] + 1} of {label} has a stray quote or a huge field ({error})."
            ) from None
        top = find_header(rows, label)
        header, body = rows[top], [row for row in rows[top + 1 :] if not is_blank(row)]
        while not header[-1].strip() and all(is_blank(row[len(header) - 1 :]) for row in body):
            header.pop()
        super().__init__(database, label, header)
        self.title_lines = starts[top]
        self._paths, self._is_loaded = paths, False
        self._as_written: set[int] = set()
        columns = list(zip(*(row for row in body if len(row) >= len(header)), strict=False))
        forms = enumerate(map(_plain_form, columns[: len(header)]))
        self._forms = {index: form for index, form in forms if form}
        # Taken to have no faulty line and no word among its numbers, until it shows one.
        self._is_tidy = True

    @classmethod
    def from_file(cls, database: Database, path: Path, label: str, *, is_gzip: bool) -> Self:
        """Any one file. DuckDB gets a copy without the titles, and with one kind of line end."""
        copy = database.folder / "text.csv"
        try:
            with (gzip.open if is_gzip else open)(path, "rt", encoding="utf-8-sig") as file:
                lines = _first_lines(file, label)
                source = cls(database, [copy], label, lines)
                with copy.open("w", encoding="utf-8", newline="") as written:
                    written.writelines(lines[source.title_lines :])
                    shutil.copyfileobj(file, written)
        except UnicodeDecodeError as error:
            raise TableFileError(
                f"{label} is not UTF-8 text (it holds the byte {error.object[error.start]:#04x}). "
                'Save it as "CSV UTF-8", xlsx or Parquet, under a name with that ending.'
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TableFileError(f"Cannot read {label} as gzip: {error}") from None
        return source

    @classmethod
    def from_alike(cls, database: Database, paths: Sequence[Path]) -> Self:
        """Files whose first line is the same header, read where they are."""
        with paths[0].open(encoding="utf-8-sig") as file:
            source = cls(database, paths, str(paths[0]), _first_lines(file, str(paths[0])))
        if source.title_lines:
            raise TableFileError(f"{paths[0]} does not start with its header.")
        return source

    def load(self, as_written: Collection[int] = ()) -> None:
        if self._is_loaded and self.converted.keys().isdisjoint(as_written):
            return
        self._is_loaded = False
        self._as_written.update(as_written)
        size = sum(path.stat().st_size for path in self._paths)
        is_long = size >= _LONG_COLUMN_BYTES * len(self.names)
        self.converted = {
            index: form
            for index, form in self._forms.items()
            if index not in self._as_written and (is_long or (self._is_tidy and form == "point"))
        }
        try:
            self._parse()
        except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
            untypical = [i for i, f in self.converted.items() if str(error).endswith(f"not {f}")]
            if not untypical and not self._is_tidy:
                raise TableFileError(f"Cannot read {self.label}: {first_line(error)}") from None
            self._is_tidy = self._is_tidy and bool(untypical)
            self.load(untypical)
        self._is_loaded = True

    def types(self) -> list[Any]:
        return [_FORM_TYPES[self.converted.get(index)] for index in range(len(self.names))]

    def _parse(self) -> None:
        """A tidy file has its decimals read by the parser, which stops at the first odd cell."""
        values, types = [], []
        texts: list[str] = []
        decimals: list[str] = []
        for index in range(len(self.names)):
            cell, is_parsed = f"c{index}", self._is_tidy and self.converted.get(index) == "point"
            types.append(f"{cell}: '{'DOUBLE' if is_parsed else 'VARCHAR'}'")
            if index in self.converted and not is_parsed:
                values.append(self._value(index))
            (decimals if is_parsed else texts).append(cell)
        # The first cell settles nearly every row, so the rest are seldom looked at.
        tests = [f"coalesce({', '.join(decimals)}) IS NOT NULL"] if decimals else []
        if texts:
            tests += [f"trim({texts[0]}) != ''", f"trim(concat({', '.join(texts)})) != ''"]
        replaced = f"REPLACE ({', '.join(values)})" if values else ""
        self.database.fetch("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
        self.database.fetch(
            f"""CREATE OR REPLACE TABLE cells AS
                SELECT * {replaced}, file_index::UINTEGER AS file
                FROM read_csv({only_files(self._paths)}, delim = {literal(self.separator)},
                    columns = {{{", ".join(types)}}}, header = true,
                    quote = '"', escape = '"', auto_detect = false, hive_partitioning = false,
                    store_rejects = {not self._is_tidy}, max_line_size = {MAX_LINE_BYTES})
                WHERE CASE {" ".join(f"WHEN {test} THEN true" for test in tests)} END"""
        )
        if not self._is_tidy:
            self._refuse_bad_lines()

    def _value(self, index: int) -> str:
        """Numbers are converted as they are parsed, which halves the time and the memory."""
        cell, form = f"c{index}", self.converted[index]
        # A code such as 06 does not come back from the cast as it was.
        whole = f"if(try_cast({cell} AS BIGINT)::VARCHAR = {cell}, {cell}::BIGINT, NULL)"
        number = whole if form == "whole" else SPELLINGS[form].quickly(cell)
        return f"coalesce({number}, if({is_missing(cell)}, NULL, error('not {form}'))) AS {cell}"

    def _refuse_bad_lines(self) -> None:
        query = r"""SELECT line, error_type, error_message FROM reject_errors
            WHERE NOT regexp_full_match(csv_line, '[\s,;|"]*') ORDER BY line LIMIT 1"""
        for line, fault, message in self.database.fetch(query):
            cause = _FAULTS.get(fault, "").format(n=len(self.names)) or f"is faulty: {message}"
            raise TableFileError(f"Line {line + self.title_lines} of {self.label} {cause}")


def find_separator(lines: Sequence[str]) -> str:
    """The separator that cuts the most lines into the same number of fields."""

    def regularity(separator: str) -> tuple[float, int]:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            widths = Counter(len(row) for row in rows if not is_blank(row))
        except csv.Error:  # Under the wrong separator, a whole line is one overlong field.
            return 0, 0
        count, width = max(((n, width) for width, n in widths.items()), default=(0, 0))
        return (count / widths.total(), width) if width > 1 else (0, 0)

    present = [mark for mark in ";\t|" if any(mark in line for line in lines)]
    return max(",", *present, key=regularity) if present else ","


def first_line_of(path: Path) -> bytes:
    """A file's first line, undecoded."""
    with path.open("rb") as file:
        return file.readline(MAX_LINE_BYTES)


def _first_lines(file: IO[str], label: str) -> list[str]:
    lines: list[str] = []
    while len(lines) < SAMPLE_ROWS and sum(map(len, lines)) < _SAMPLE_CHARACTERS:
        lines.append(file.readline(MAX_LINE_BYTES))
        if len(lines[-1]) == MAX_LINE_BYTES:
            fault = _FAULTS["LINE SIZE OVER MAXIMUM"]
            raise TableFileError(f"Line {len(lines)} of {label} {fault}")
    return lines


def _plain_form(cells: Row) -> str | None:
    present = (cell for cell in cells if cell.strip().lower() not in MISSING_TEXTS)
    # Looking for gaps takes longer than matching, and most columns have none.
    for text in ("\n".join(each) + "\n" for each in (cells, present)):
        for form, lines in _PLAIN_NUMBERS.items():
            if lines.fullmatch(text):
                return form
    return None
