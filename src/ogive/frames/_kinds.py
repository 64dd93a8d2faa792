"""How to get each column's values: by its stored type or, for text, as all its cells show.

Where text could be read in two ways, nothing is guessed.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from ogive._checks import one_of
from ogive.columns import CATEGORY_DTYPE
from ogive.frames._database import TableFileError
from ogive.frames._sources import Source
from ogive.frames._spellings import OFFSET, SPELLINGS, is_missing, tidy
from ogive.frames._survey import Survey, survey_columns

KINDS = ("number", "boolean", "date", "text")

_NUMBERS = ("point", "comma", "true", "days")
_DATES = ("year-first", "day-first", "month-first", "month-name")
_ACCEPTED = {None: _NUMBERS + _DATES, "number": _NUMBERS, "boolean": ("yes",), "date": _DATES}
_PLURAL = {"number": "numbers", "boolean": "true or false", "date": "dates"}
_STORED_KINDS = {
    "number": r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal",
    "boolean": "boolean",
    "date": "date|timestamp.*",
    "duration": "interval",
    "nested": "list|array|struct|map|union",
    "text": ".*",
}
_DTYPES = {"text": "object", "date": "datetime64[us]", "duration": "timedelta64[us]"}


@dataclass(frozen=True)
class Conventions:
    """What the user says of the file: "point" or "comma"; "day-first" or "month-first"."""

    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        one_of(self.decimal or "point", ("point", "comma"), "decimal")
        one_of(self.dates or "day-first", ("day-first", "month-first"), "dates")


@dataclass(frozen=True)
class Conversion:
    """SQL for a column's values, and what makes of them what DuckDB cannot hand over."""

    kind: str
    sql: str
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray

    def to_array(self, fetched: np.ndarray) -> np.ndarray:
        """DuckDB's masked array as a plain one, with NaN, NaT or None in the gaps."""
        missing = np.ma.getmask(fetched)
        values = np.ma.getdata(fetched).astype(_DTYPES.get(self.kind, "float64"), copy=False)
        if has_gaps := np.count_nonzero(missing):
            values[missing] = None
        if self.kind == "boolean":
            truths = values.astype(bool)
            return np.where(missing, np.array(None), truths) if has_gaps else truths
        return self.finish(values)


def choose_conversions(
    source: Source, rows: Mapping[int, str], kinds: Mapping[int, str | None], stated: Conventions
) -> list[Conversion]:
    """How to read these columns, whose `rows` are as in a survey. A kind of None is inferred."""
    types = source.types()
    conversions, to_survey = {}, []
    for index, kind in kinds.items():
        wanted = kind or ("text" if index in source.categories else None)
        if types[index].id != "varchar":
            conversions[index] = _by_type(source, index, types[index], wanted)
        elif wanted == "text" or (source.is_typed and not wanted):
            conversions[index] = _as_text(source, index)
        else:
            to_survey.append(index)
    surveys = survey_columns(source.database, {index: rows[index] for index in to_survey})
    proven = {mark for index, mark in source.converted.items() if index in kinds}
    for pair in (("point", "comma"), ("day-first", "month-first")):
        fitting = ([name for name in pair if survey.fits(name)] for survey in surveys.values())
        proven |= {names[0] for names in fitting if len(names) == 1}
    decimal = _only(proven, "point", "comma")
    # Between commas, a column of "1,5" is as likely a slip as the file's convention.
    if decimal == "comma" and source.separator == ",":
        decimal = None
    dates = _only(proven, "day-first", "month-first")
    settled = Conventions(stated.decimal or decimal, stated.dates or dates)
    has_commas = source.separator == ";" or "comma" in proven
    for index, survey in surveys.items():
        column = _TextColumn(source, index, survey)
        conversions[index] = column.choose(kinds[index], settled, has_commas)
    for index in source.categories & kinds.keys():
        if conversions[index].kind == "text" and conversions[index].finish is np.asarray:
            conversions[index] = replace(conversions[index], finish=_as_category)
    return [conversions[index] for index in kinds]


def _as_category(labels: np.ndarray) -> np.ndarray:
    return labels.astype(CATEGORY_DTYPE)


def _only(proven: set[str], first: str, second: str) -> str | None:
    if (first in proven) == (second in proven):
        return None
    return first if first in proven else second


def _named(source: Source, index: int) -> str:
    return f"Column {source.names[index]!r} of {source.label}"


def _as_text(source: Source, index: int) -> Conversion:
    return Conversion("text", f"c{index}" if source.is_typed else tidy(source.written(index)))


def _by_type(source: Source, index: int, sql_type: Any, kind: str | None) -> Conversion:
    """Trust the type that a column came with."""
    column, arrow_type = f"c{index}", source.arrow_types.get(index)
    stored = next(kind for kind, ids in _STORED_KINDS.items() if re.fullmatch(ids, sql_type.id))
    if stored != "nested" and (kind or stored) == "text":
        text = f"{source.written(index)}::VARCHAR"
        if stored == "number":
            text = rf"nullif(regexp_replace({text}, '\.0$', ''), 'nan')"
        return Conversion("text", text)
    if stored != "nested" and (kind in (None, stored) or _are_alike(kind, stored)):
        cast = {"date": "TIMESTAMP", "duration": "INTERVAL"}.get(stored, "DOUBLE")
        finish = partial(_restore, arrow_type) if arrow_type else np.asarray
        is_count = (kind, stored) == ("number", "boolean")
        return Conversion("number" if is_count else stored, f"{column}::{cast}", finish)
    if kind and source.database.fetch(f"SELECT count({column}) FROM cells") == [(0,)]:
        return Conversion(kind, "NULL::TIMESTAMP" if kind == "date" else "NULL")
    needed = _PLURAL.get(kind or "", "one value in each cell")
    raise TableFileError(f"{_named(source, index)} has type {sql_type}, but should hold {needed}.")


def _are_alike(kind: str | None, stored: str) -> bool:
    return {kind, stored} in ({"number", "boolean"}, {"number", "duration"})


def _restore(arrow_type: Any, values: np.ndarray) -> np.ndarray:
    """Times in UTC get their zone back, and counts their unit, as the file's frame had them."""
    import pyarrow as pa

    if values.dtype.kind == "f":
        return values.astype(f"timedelta64[{arrow_type.unit}]")
    times = pa.array(values, from_pandas=True).cast(pa.timestamp("us", arrow_type.tz))
    return np.array(times.to_pylist(), dtype=object)


def _with_offsets(texts: np.ndarray) -> np.ndarray:
    return np.array([text and datetime.fromisoformat(text) for text in texts], dtype=object)


@dataclass(frozen=True)
class _TextColumn:
    source: Source
    index: int
    survey: Survey

    def choose(self, kind: str | None, settled: Conventions, has_commas: bool) -> Conversion:
        survey = self.survey
        if kind is None and survey.zero_padded:
            return _as_text(self.source, self.index)
        fitting = [name for name in _ACCEPTED[kind] if survey.fits(name)]
        if not fitting:
            return self._text_or_error(kind)
        name = fitting[0]
        if fitting[:2] == ["point", "comma"] and survey.two_numbers:
            # Without a sign of decimal commas, there is no doubt that 1.200 is a little over one.
            usual = "point" if survey.is_plain("point") and not has_commas else None
            options = "--decimal point or --decimal comma"
            name = settled.decimal or usual or self._ambiguous(survey.two_numbers, options)
        if fitting[:2] == ["day-first", "month-first"] and survey.two_dates:
            options = "--dates day-first or --dates month-first"
            name = settled.dates or self._ambiguous(survey.two_dates, options)
        if survey.currencies and len(survey.currencies) > 1:
            raise self._error(f"mixes {' and '.join(survey.currencies)}.")
        return self._spelled(kind, name)

    def _spelled(self, kind: str | None, name: str) -> Conversion:
        spelling, column = SPELLINGS[name], f"c{self.index}"
        value = spelling.read(tidy(column))
        if self.survey.has_offsets:
            offset = f"replace(regexp_extract({tidy(column)}, '{OFFSET}', 2), 'UTC', 'Z')"
            text = f"strftime({value}, '%Y-%m-%dT%H:%M:%S.%f') || {offset}"
            return Conversion("text", text, _with_offsets)
        if self.survey.n_values and self.survey.is_plain(name):
            value = spelling.quickly(column)
        return Conversion(kind or spelling.kind, value)

    def _error(self, fault: str) -> TableFileError:
        return TableFileError(f"{_named(self.source, self.index)} {fault}")

    def _ambiguous(self, example: str, options: str) -> str:
        raise self._error(
            f"has values such as {example!r} that can be read in two ways. "
            f"Say which with {options}."
        )

    def _text_or_error(self, kind: str | None) -> Conversion:
        survey = self.survey
        best = max(_ACCEPTED[kind], key=survey.n_read.__getitem__)
        advice = "" if kind else " If the column holds labels, name it in --text."
        if survey.with_unit and kind in (None, "number"):
            raise self._error(
                f"has a unit beside its numbers, as in {survey.with_unit!r}. "
                f"Remove the unit.{advice}"
            )
        if kind is None and (2 * survey.n_read[best] < survey.n_values or best in ("true", "days")):
            return _as_text(self.source, self.index)
        spelling = SPELLINGS[best]
        cells = f"SELECT rowid AS position, {tidy(f'c{self.index}')} AS cell FROM cells"
        [(row, cell, count)] = self.source.database.fetch(
            f"""SELECT min(position), arg_min(cell, position), count(*) FROM ({cells})
                WHERE NOT {is_missing("cell")} AND NOT {spelling.reads("cell")}"""
        )
        others = f" (and {count - 1:,} more like it)" if count > 1 else ""
        raise self._error(
            f"should hold {_PLURAL[kind or spelling.kind]}, but data row {row + 1:,} has "
            f"{cell[:60]!r}{others}. Correct or empty such cells.{advice}"
        )
