"""Numbers, booleans and durations as floats, with NaN where they are missing."""

import datetime
import re
from typing import Any

import numpy as np

from ogive._typing import Floats
from ogive.columns._cells import Coded, Zoned, cells_of

# What programs and people write for a missing number or date. Among labels, NA is also Namibia.
MISSING_TEXTS = frozenset(
    {"", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", "?", "-", "."}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)
# A duration as pandas writes it.
DURATION = re.compile(r"(-?\d+) days(?: \+?(\d\d):(\d\d):(\d\d(?:\.\d+)?))?")
_TRUTHS = {"true": 1.0, "false": 0.0}
_SECOND = np.timedelta64(1, "s")


def is_missing_text(text: str) -> bool:
    """Whether this text, among numbers or dates, marks a missing one."""
    return text.strip().lower() in MISSING_TEXTS


def read_numbers(column: Any, name: str) -> Floats:
    """Any column of numbers as float64. Durations are in seconds, and true and false are 1 and 0.

    >>> read_numbers([1, None, "2.5", datetime.timedelta(minutes=1)], "x").tolist()
    [1.0, nan, 2.5, 60.0]
    """
    cells = cells_of(column)
    try:
        if isinstance(cells, Coded):
            return np.array(list(map(_number, cells.values)), dtype=np.float64)[cells.codes]
        return _floats(cells.instants if isinstance(cells, Zoned) else cells)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold a number in each row: {error}") from None


def _floats(array: np.ndarray) -> Floats:
    kind = array.dtype.kind
    if kind == "m":
        return array / _SECOND
    if kind in "cM":
        raise TypeError("got dates." if kind == "M" else "Complex data not supported.")
    floats = array.astype(np.float64, copy=False)
    return floats.filled(np.nan) if isinstance(floats, np.ma.MaskedArray) else floats


def _number(value: Any) -> float:
    if value is None:
        return np.nan
    if isinstance(value, str):
        text = value.strip().lower()
        if text in MISSING_TEXTS:
            return np.nan
        if "days" in text and (duration := DURATION.fullmatch(text)):
            days, hours, minutes, seconds = map(float, duration.groups("0"))
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        return _TRUTHS[text] if text in _TRUTHS else float(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, np.datetime64):
        raise TypeError("got dates.")
    return float(value / _SECOND if isinstance(value, np.timedelta64) else value)
