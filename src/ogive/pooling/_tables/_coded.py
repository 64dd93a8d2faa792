"""Columns with few distinct values, held as codes, and matched however they were spelt."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_series

from ogive._typing import Floats, Indices
from ogive.columns import plain_column, suggestion
from ogive.pooling._messages import listed
from ogive.storage import storable

_WHOLE = re.compile(r"([-+]?\d+)(\.0*)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")
_DAY = np.timedelta64(1, "D")


def _is_date(label: str) -> bool:
    try:
        return bool(_DATE.fullmatch(label)) and not np.isnat(np.datetime64(label))
    except ValueError:  # Such as 30 February.
        return False


def spell(value: Any) -> str:
    """Any cell as text: ISO for dates, no decimals for whole numbers, and "" if missing."""
    if isinstance(value, str):
        value = unicodedata.normalize("NFC", value).strip()
        if not _is_date(value):
            return str(value)
    elif value is None or value != value:
        return ""
    elif isinstance(value, float | np.floating):
        return f"{value:.15g}"
    elif not isinstance(value, datetime.date | np.datetime64):
        return str(value)
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None)
    return str(np.datetime64(value, "s")).removesuffix("T00:00:00")


def key(label: str) -> str:
    """What two spellings of one label share. Spreadsheets turn the location "06" into 6."""
    label = unicodedata.normalize("NFKC", label)
    whole = _WHOLE.fullmatch(label)
    return str(int(whole[1])) if whole else label.casefold().removesuffix(".")


def as_time(label: str) -> float:
    """A date in days since 1970, a number as itself, and NaN for anything else."""
    if _is_date(label):
        return float((np.datetime64(label, "s") - np.datetime64(0, "s")) / _DAY)
    return as_number(label)


def as_number(label: str) -> float:
    """The number that a label spells, or NaN."""
    try:
        return float(label)
    except ValueError:
        return np.nan


def as_date(days: float) -> str:
    """The inverse of `as_time` for dates."""
    return spell(np.datetime64(round(days * 86400), "s")) if np.isfinite(days) else ""


def months_later(days: Floats, months: Floats) -> Floats:
    """The same day of a later month, in days since 1970. A month's last day stays the last."""
    month = days.astype("datetime64[D]").astype("datetime64[M]")
    start, end, later_start, later_end = (
        (month + np.asarray(step, np.int64).astype("timedelta64[M]")).astype("M8[D]").astype(float)
        for step in (0, 1, np.nan_to_num(months), np.nan_to_num(months) + 1)
    )
    day = np.where(days == end - 1, np.inf, days - start)
    return np.where(np.isnan(months), np.nan, np.minimum(later_start + day, later_end - 1))


@storable("pooling.Labels")
@dataclass(frozen=True)
class CodedColumn:
    """Row i holds `names[codes[i]]`. `kind` is "text", "number", "date", or "" if unknown."""

    codes: np.ndarray
    names: list[str]
    kind: str = "text"

    @classmethod
    def of(cls, codes: np.ndarray, values: Iterable[Any], kind: str | None = None) -> "CodedColumn":
        """Join the values that are spellings of one label, and put the labels in order."""
        values = list(values)
        spelt = [spell(value) for value in values]
        if kind is None:
            kind = _common(
                _kind(value) for value, label in zip(values, spelt, strict=True) if label
            )
        chosen: dict[str, str] = {}
        ranked = spelt
        if len(set(map(key, spelt))) < len(set(spelt)):
            ranked = [
                spelt[i]
                for i in np.argsort(-np.bincount(codes, minlength=len(spelt)), kind="stable")
            ]
        # The longest spelling has kept its leading zeros. Among equals the commonest is kept.
        for label in sorted(ranked, key=lambda label: -len(label.partition(".")[0])):
            chosen.setdefault(key(label), label)
        names = sorted(chosen.values(), key=_order)
        place = {key(name): index for index, name in enumerate(names)}
        recoded = np.array([place[key(label)] for label in spelt], np.min_scalar_type(len(names)))
        return cls(recoded[codes], names, kind)

    @classmethod
    def from_column(cls, column: Any) -> "CodedColumn":
        """The labels in a series, an array or a list."""
        if is_pandas_series(column):
            codes, distinct = column.factorize(use_na_sentinel=False)
            return cls.of(codes, plain_column(distinct.to_series()))
        series = nw.from_native(column, series_only=True, pass_through=True)
        if isinstance(series, nw.Series) and series.dtype in (nw.String, nw.Categorical, nw.Enum):
            series = series.cast(nw.String).fill_null("")
            names = series.unique(maintain_order=True).to_list()
            coded = series.replace_strict(names, list(range(len(names))), return_dtype=nw.Int32)
            return cls.of(coded.to_numpy(), names)
        is_text = isinstance(column, np.ndarray) and column.dtype.kind in "UO" and column.ndim == 1
        array = column if is_text else plain_column(column)
        if array.dtype.kind != "O":
            first, codes = distinct_rows(array)
            return cls.of(codes, array[first])
        cells = array.tolist()
        seen = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(seen.__getitem__, cells), np.int32, len(cells))
        return cls.of(codes, plain_column(np.fromiter(seen, object, len(seen))))

    @classmethod
    def joined(cls, parts: Sequence["CodedColumn"]) -> "CodedColumn":
        """The rows of all the parts, one after another."""
        names = [name for part in parts for name in part.names]
        whole = cls.of(np.arange(len(names)), names)
        starts = np.cumsum([0, *(len(part.names) for part in parts)])
        codes = [
            whole.codes[start:][part.codes] for start, part in zip(starts, parts, strict=False)
        ]
        return cls(np.concatenate(codes), whole.names, _common(part.kind for part in parts))

    def __getitem__(self, rows: Any) -> "CodedColumn":
        return CodedColumn(self.codes[rows], self.names, self.kind)

    def used(self) -> list[str]:
        """The labels that some row holds."""
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes))]

    def places_in(self, names: Sequence[str]) -> Indices:
        """For each row, where its label stands in `names`, or -1."""
        place = {key(name): index for index, name in enumerate(names)}
        return np.array([place.get(key(name), -1) for name in self.names], np.intp)[self.codes]

    def times(self) -> Floats:
        """`as_time` for each row."""
        return np.array([as_time(name) for name in self.names])[self.codes]

    @property
    def is_dates(self) -> bool:
        """Whether every label that is not missing is a date."""
        return any(self.names) and all(_is_date(name) for name in self.names if name)

    def array(self) -> np.ndarray:
        """The column as dates, numbers, or text with None for what is missing."""
        if self.kind == "date":
            unit = "s" if any("T" in name for name in self.names) else "D"
            values = np.array([name or "NaT" for name in self.names], dtype=f"datetime64[{unit}]")
        elif self.kind == "number":
            values = np.array([as_number(name) for name in self.names])
        else:
            values = np.array([name or None for name in self.names], dtype=object)
        values = values[self.codes]
        whole = values.dtype.kind == "f" and np.all(values == np.round(values))
        return values.astype(np.int64) if whole else values


def _kind(value: Any) -> str:
    if isinstance(value, datetime.date | np.datetime64):
        return "date"
    return "number" if isinstance(value, Real) and not isinstance(value, bool) else "text"


def _common(kinds: Iterable[str]) -> str:
    distinct = set(kinds) - {""}
    return "text" if len(distinct) > 1 else "".join(distinct)


def _order(name: str) -> tuple[float, str]:
    number = as_number(name)
    return (number if np.isfinite(number) else np.inf), name


def distinct_rows(values: np.ndarray) -> tuple[Indices, Indices]:
    """Where each distinct value first stands, in order of value, and each row's rank among them."""
    # Long tables repeat a value many times in a row, so only the start of each run is sorted.
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])
    _, first, ranks = np.unique(values[starts], return_index=True, return_inverse=True)
    return starts[first], np.repeat(ranks, np.diff(starts, append=len(values)))


def group_rows(columns: Iterable[np.ndarray], n_rows: int) -> tuple[Indices, Indices]:
    """`distinct_rows` for several columns of codes, the first of which sorts slowest."""
    combined, size = np.zeros(n_rows, np.int64), 1
    for codes in columns:
        width = int(codes.max(initial=0)) + 1
        if size * width >= 2**62:
            first, ranks = distinct_rows(combined)
            combined, size = ranks.astype(np.int64), len(first)
        combined *= width
        combined += codes
        size *= width
    return distinct_rows(combined)


Patterns = str | Iterable[str] | None


def matching(patterns: Patterns, names: Sequence[str], noun: str | None = None) -> list[str]:
    """The names that fit a pattern such as "FluSight-*". With a `noun`, each pattern must fit."""
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
        wanted = key(spell(pattern))
        fits = {name for name in names if key(name) == wanted or fnmatchcase(key(name), wanted)}
        if noun and not fits:
            hint = suggestion(spell(pattern), names) or f" There are {listed(names, 12)}."
            raise ValueError(f"No {noun} matches {pattern!r}.{hint}")
        found |= fits
    return [name for name in names if name in found]
