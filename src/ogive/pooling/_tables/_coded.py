"""Columns with few distinct values, held as codes. `ogive.columns` spells and matches labels."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

import numpy as np

from ogive._messages import listed
from ogive._typing import Floats, Indices
from ogive.columns import NO_ZONE, factorize, label_key, label_text, read_times, suggestion
from ogive.storage import schema

Patterns = str | Iterable[str] | None

_DAY = 86400  # seconds


def _moment(label: str) -> datetime | None:
    """The time that a label spells, as `label_text` writes times, or None."""
    if label[4:5] == label[7:8] == "-" and label[10:11] in ("", "T"):
        with suppress(ValueError):
            return datetime.fromisoformat(label)
    return None


def _is_zoned(label: str) -> bool:
    return label.endswith("Z") and _moment(label) is not None


def _as_time(label: str) -> float:
    moment = _moment(label)
    if moment is None:
        return as_number(label)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _DAY


def as_number(label: str) -> float:
    """The number that a label spells, or NaN."""
    try:
        return float(label)
    except ValueError:
        return np.nan


def months_later(days: Floats, months: Floats) -> Floats:
    """The same day of a later month, in days since 1970. A month's last day stays the last."""
    month = days.astype("datetime64[D]").astype("datetime64[M]")
    start, end, later_start, later_end = (
        (month + np.asarray(step, np.int64).astype("timedelta64[M]")).astype("M8[D]").astype(float)
        for step in (0, 1, np.nan_to_num(months), np.nan_to_num(months) + 1)
    )
    day = np.where(days == end - 1, np.inf, days - start)
    return np.where(np.isnan(months), np.nan, np.minimum(later_start + day, later_end - 1))


@schema(
    "pooling.CodedColumn",
    codes="int[:]",
    names="list[str]",
    kind="'text' | 'number' | 'date' | ''",
    zone="str",
)
@dataclass(frozen=True)
class CodedColumn:
    """A column in which row i holds the label `names[codes[i]]`, which is "" if it is missing.

    `kind` is the type that the labels came in: "text", "number", "date", or "" if all are missing.
    Times that came with a `zone` are spelt in UTC, so that equal instants have equal labels.
    """

    codes: np.ndarray
    names: list[str]
    kind: str = "text"
    zone: str = NO_ZONE

    @classmethod
    def of(cls, codes: np.ndarray, values: Iterable[Any], kind: str | None = None) -> "CodedColumn":
        """The column `values[codes]`, with the spellings of one label joined, and names sorted."""
        values = list(values)
        spelt = list(map(label_text, values))
        if any(map(_is_zoned, spelt)) and all(_moment(label) for label in spelt if label):
            times = read_times(values, "")
            return cls._of_instants(codes, times.instant, times.zone)
        if kind is None:
            kind = _common(
                _kind(value) for value, label in zip(values, spelt, strict=True) if label
            )
        return cls._of_labels(codes, spelt, kind)

    @classmethod
    def _of_labels(cls, codes: np.ndarray, spelt: list[str], kind: str) -> "CodedColumn":
        keys = {label: label_key(label) for label in spelt}
        ranked = spelt
        if len(set(keys.values())) < len(keys):
            counts = np.bincount(codes, minlength=len(spelt))
            ranked = [spelt[i] for i in np.argsort(-counts, kind="stable")]
        chosen: dict[str, str] = {}
        # The longest spelling has kept its leading zeros. Among equals the commonest is kept.
        for label in sorted(ranked, key=lambda label: -len(label.partition(".")[0])):
            chosen.setdefault(keys[label], label)
        names = sorted(chosen.values(), key=_order)
        place = {keys[name]: index for index, name in enumerate(names)}
        recoded = np.array([place[keys[label]] for label in spelt], np.min_scalar_type(len(names)))
        return cls(recoded[codes], names, kind)

    @classmethod
    def _of_instants(cls, codes: np.ndarray, instants: np.ndarray, zone: str) -> "CodedColumn":
        spelt = [label_text(each and each.replace(tzinfo=UTC)) for each in instants.tolist()]
        return replace(cls._of_labels(codes, spelt, "date"), zone=zone)

    @classmethod
    def from_column(cls, column: Any) -> "CodedColumn":
        """The labels in a series, an array or a list."""
        coded = cls.of(*factorize(column))
        # A series' distinct times come in UTC, so only the series knows its zone.
        return replace(coded, zone=read_times(column, "").zone) if coded.zone else coded

    @classmethod
    def from_days(cls, days: Floats) -> "CodedColumn":
        """Dates, from days since 1970, with NaN for a missing one."""
        distinct, codes = np.unique(days, return_inverse=True)
        return cls.of(codes, np.round(distinct * _DAY).astype("datetime64[s]"), "date")

    @classmethod
    def joined(cls, parts: Sequence["CodedColumn"]) -> "CodedColumn":
        """The rows of all the parts, one after another, with times in the zone of the first."""
        zone = next((part.zone for part in parts if part.is_dates), NO_ZONE)
        parts = [part.in_zone(zone) for part in parts]
        names = [name for part in parts for name in part.names]
        whole = cls._of_labels(np.arange(len(names)), names, _common(part.kind for part in parts))
        starts = np.cumsum([0, *(len(part.names) for part in parts)])
        codes = [
            whole.codes[start:][part.codes] for start, part in zip(starts, parts, strict=False)
        ]
        return replace(whole, codes=np.concatenate(codes), zone=zone if whole.is_dates else NO_ZONE)

    def in_zone(self, zone: str) -> "CodedColumn":
        """These times, made comparable with those of a column in `zone`. Other labels stay.

        Times without a zone are taken to be in that one. Under `NO_ZONE`, each time is what its
        own clock showed.
        """
        if bool(zone) == bool(self.zone) or not self.is_dates:
            return self
        times = read_times(self.names, "", zone or self.zone)
        if zone:
            return self._of_instants(self.codes, times.instant, zone)
        return self.of(self.codes, times.clock, "date")

    def __getitem__(self, rows: Any) -> "CodedColumn":
        return CodedColumn(self.codes[rows], self.names, self.kind, self.zone)

    def label(self, row: Any) -> str:
        """The label in one row."""
        return self.names[self.codes[row]]

    def used(self) -> list[str]:
        """The labels that some row holds."""
        return [self.names[code] for code in np.flatnonzero(np.bincount(self.codes))]

    def compact(self) -> "CodedColumn":
        """The same rows, without the names that none of them holds."""
        return replace(self, codes=np.unique(self.codes, return_inverse=True)[1], names=self.used())

    def places_in(self, names: Sequence[str]) -> Indices:
        """For each row, where its label stands in `names`, or -1."""
        place = {label_key(name): index for index, name in enumerate(names)}
        places = np.array([place.get(label_key(name), -1) for name in self.names], np.intp)
        return places[self.codes]

    def times(self) -> Floats:
        """Each row's date in days since 1970, or its number, or else NaN."""
        return np.array([_as_time(name) for name in self.names])[self.codes]

    @property
    def is_dates(self) -> bool:
        """Whether every label that is not missing is a date."""
        return any(self.names) and all(_moment(name) for name in self.names if name)

    def array(self) -> np.ndarray:
        """The column as dates on its own clock, numbers, or text with None for what is missing."""
        if self.zone:
            return self.in_zone(NO_ZONE).array()
        if self.kind == "date":
            text = "".join(self.names)
            unit = "us" if "." in text else "s" if "T" in text else "D"
            values = np.array([name or "NaT" for name in self.names], dtype=f"datetime64[{unit}]")
        elif self.kind == "number":
            values = np.array([as_number(name) for name in self.names])
        else:
            values = np.array([name or None for name in self.names], dtype=object)
        values = values[self.codes]
        whole = values.dtype.kind == "f" and np.all(values == np.round(values))
        return values.astype(np.int64) if whole else values


def row_text(columns: dict[str, CodedColumn], row: Any) -> str:
    """One row for a message, as in "location '06', horizon '1'"."""
    return ", ".join(f"{name} {column.label(row)!r}" for name, column in columns.items())


def _kind(value: Any) -> str:
    if isinstance(value, date | np.datetime64):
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


def matching(patterns: Patterns, names: Sequence[str], noun: str | None = None) -> list[str]:
    """The names that fit a pattern such as "FluSight-*". With a `noun`, each pattern must fit."""
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
        wanted = label_key(label_text(pattern))
        fits = {
            name
            for name in names
            if label_key(name) == wanted or fnmatchcase(label_key(name), wanted)
        }
        if noun and not fits:
            hint = suggestion(label_text(pattern), names) or f" There are {listed(names, 12)}."
            raise ValueError(f"No {noun} matches {pattern!r}.{hint}")
        found |= fits
    return [name for name in names if name in found]
