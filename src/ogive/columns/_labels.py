"""Labels: how any value is spelt as one, and which spellings mean the same."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from numbers import Number
from typing import Any

import numpy as np

from ogive._checks import is_missing_value
from ogive._typing import Indices
from ogive.columns._cells import cells_of, distinct_values
from ogive.columns._times import ISO_TIME

_NUMBER = re.compile(r"([-+]?)([0-9]+)(\.[0-9]*)?")
_INTERVAL = re.compile(r"([(\[])([-+.\w]+), ?([-+.\w]+)([)\]])")
# A duration as Python or pandas writes it.
_DURATION = re.compile(r"(?:(-?[0-9]+) days?,? \+?)?([0-9]{1,2}):([0-9]{2}):([0-9]{2})")
_TRUTHS = {"true": "1", "false": "0"}
# The curly quotes and long dashes that word processors put in.
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_SHOWN = 3
_REMEMBERED = 4096  # labels, since a service is asked about the same ones call after call


@dataclass(slots=True)
class Labels:
    """Row i has the label `names[codes[i]]`, or none if its code is -1. The names are sorted.

    `column` is for messages. `are_text` is false if the labels came as numbers, booleans or dates.
    """

    names: list[str]
    codes: Indices
    column: str = ""
    are_text: bool = True

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.names, self.codes[rows], self.column, self.are_text)

    def among(self, levels: Sequence[str] | dict[str, int]) -> Indices:
        """Each row's place in `levels`: their count if it is missing, and one more if it is new.

        A label that is no level counts as the one level that it spells in another way. Where two
        levels differ only so, spelling matters in this column, and a third spelling is new. The
        levels may come with their places, in order, which saves time if they are often used.

        >>> read_labels(["RYE", None, 6, "Wem"], "town").among(["06", "Rye"]).tolist()
        [1, 2, 0, 3]
        """
        places = levels if isinstance(levels, dict) else {x: k for k, x in enumerate(levels)}
        found = [places.get(name) for name in self.names]
        if None in found or not self.are_text:
            found = self._places_by_key(list(levels), found)
        return np.array([*found, len(levels)])[self.codes]

    def _places_by_key(self, levels: Sequence[str], exact: list[int | None]) -> list[Any]:
        alike: dict[str, list[int]] = {}
        for k, level in enumerate(levels):
            alike.setdefault(label_key(level), []).append(k)
        found, new = [], len(levels) + 1
        for name, place in zip(self.names, exact, strict=True):
            if place is None or not self.are_text:
                matches = alike.get(label_key(name), ())
                if len(matches) > 1 and not self.are_text:
                    raise ValueError(
                        f"Column {self.column!r} holds {name}, which could be any of the labels "
                        f"{_listed([levels[k] for k in matches])}. Pass the column as text."
                    )
                place = matches[0] if len(matches) == 1 else new
            found.append(place)
        return found

    def sorts(self) -> list[str]:
        """Which of "date", "number" and "word" the labels are."""
        return sorted(set(map(_sort, self.names)))

    def require_sorts(self, trained: Sequence[str]) -> None:
        """Refuse codes in place of names, and names in place of codes, given training's `sorts`."""
        if not trained or not self.names or any(_sort(name) in trained for name in self.names):
            return
        # One word may be just a new label, and digits as text may be identifiers.
        if not self.are_text or (len(self.names) > 1 and self.sorts() == ["word"]):
            raise ValueError(
                f"Column {self.column!r} holds labels such as {_listed(self.names)}, but those in "
                f"training were of another sort: {' and '.join(f'{sort}s' for sort in trained)}."
            )


def read_labels(column: Any, name: str) -> Labels:
    """Any column as labels. Blank text is missing."""
    codes, values, _ = distinct_values(cells_of(column, exact=True))
    texts = list(map(label_text, values))
    names = sorted(set(texts) - {""})
    ranks = dict(zip(names, range(len(names)), strict=True))
    recoded = np.array([ranks.get(text, -1) for text in texts], dtype=np.intp)
    return Labels(names, recoded[codes], name, any(isinstance(value, str) for value in values))


def factorize(column: Any) -> tuple[Indices, list[Any]]:
    """Each row's place in a list of the column's values, in which None stands for a missing one.

    The values keep their types. The list is short if they recur, but may hold one twice.
    """
    codes, values, _ = distinct_values(cells_of(column, exact=True))
    return codes, list(values)


def tidy_text(text: str) -> str:
    """Text in one Unicode form, with ordinary spaces inside it and none around it."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return text.strip()


def label_text(value: Any) -> str:
    """Any value as a label, which is "" if it is missing. A zoned time is spelt in UTC.

    >>> [label_text(v) for v in (" Ely", 6.0, None, "2025-01-04 00:00", "2025-01-04T07:00+01:00")]
    ['Ely', '6', '', '2025-01-04', '2025-01-04T06:00:00Z']
    """
    if isinstance(value, str):
        text = value.strip() if value.isascii() else tidy_text(value)
        return _respelt_time(text) if text[4:5] == "-" else text
    if is_missing_value(value):
        return ""
    if isinstance(value, float | np.floating | Decimal):
        if abs(value) != np.inf and value == int(value):
            return str(int(value))
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None).isoformat() + "Z"
    if isinstance(value, datetime.date | np.datetime64):
        text = str(np.array(value, "datetime64[us]"))
        return text.removesuffix(".000000").removesuffix("T00:00:00")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(np.timedelta64(value, "us").item())
    return str(value) if isinstance(value, Number) else tidy_text(str(value))


@lru_cache(maxsize=_REMEMBERED)
def label_key(label: str) -> str:
    """What all spellings of a label share: not case, width, a final full stop or padding zeros.

    >>> [label_key(label) for label in ("RYE.", "06", "6.0", "True")]
    ['rye', '6', '6', '1']
    """
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label).translate(_TYPOGRAPHY)
    if label[4:5] == "-":
        label = _respelt_time(label)
    key = label.casefold().rstrip(".")
    if number := _NUMBER.fullmatch(key):
        sign, whole, fraction = number.groups("")
        if fraction.strip(".0"):
            return _fraction_key(float(key))
        return sign.strip("+") + (whole.lstrip("0") or "0")
    # pandas spells a band (0, 5] or (0.0, 5.0], by whether any row is missing.
    if interval := _INTERVAL.fullmatch(key):
        return f"{interval[1]}{label_key(interval[2])}, {label_key(interval[3])}{interval[4]}"
    # In nanoseconds, which is all that Parquet keeps of a category of durations.
    if duration := _DURATION.fullmatch(key):
        days, hours, minutes, seconds = map(int, duration.groups("0"))
        return str((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**9)
    return _TRUTHS.get(key, key)


def _fraction_key(value: float) -> str:
    """Libraries widen a float32 as they please, so 0.3 may come as 0.300000011920929."""
    text, narrow = f"{value:.15g}", np.float32(value if abs(value) < 1e38 else 0)
    return f"{float(str(narrow)):.15g}" if f"{float(narrow):.15g}" == text else text


def _respelt_time(text: str) -> str:
    try:
        is_time = ISO_TIME.fullmatch(text)
        return label_text(datetime.datetime.fromisoformat(text)) if is_time else text
    except (ValueError, OverflowError):  # such as 30 February
        return text


@lru_cache(maxsize=_REMEMBERED)
def _sort(label: str) -> str:
    if label.isdigit() or (":" not in label and _NUMBER.fullmatch(label_key(label))):
        return "number"
    return "date" if ISO_TIME.fullmatch(label) else "word"


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(repr(label[:40]) for label in labels[:_SHOWN])
