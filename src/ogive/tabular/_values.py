"""A column's values in one of three forms: floats, times, or labels."""

import datetime
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ogive._typing import Floats, Indices, Rows
from ogive.columns import folded_label, is_table, plain_column, table_columns

_PROSE_WORDS = 2.5  # the mean number of words from which varied labels count as text
_MISSING = {"", "NA", "N/A", "NaN", "nan", "NaT", "null", "NULL", "None"}
_ISO_DATE = re.compile(r"\d{4}-(0\d|1[0-2])-[0-3]\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SECONDS = np.timedelta64(1, "s")


@dataclass
class Labels:
    """Each row's place among the sorted distinct `names`, or -1 where it is missing."""

    names: list[str]
    codes: Indices

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.names, self.codes[rows])

    def among(self, levels: list[str]) -> Indices:
        """Each row's place in `levels`: their count if it is missing, and one more if it is new.

        A label that is no level, but is one in another letter case, counts as that one.
        """
        places = {level: place for place, level in enumerate(levels)}
        found, new = [places.get(name) for name in self.names], len(levels) + 1
        if None in found:
            alike: dict[str, int] = {}
            for place, key in enumerate(map(folded_label, levels)):
                alike[key] = new if key in alike else place
            found = [
                alike.get(folded_label(name), new) if place is None else place
                for name, place in zip(self.names, found, strict=True)
            ]
        return np.array([*found, len(levels)])[self.codes]


Values = Floats | Labels


def as_rows(X: Rows) -> Rows:
    """A table as it is, and anything else as a two-dimensional array."""
    if is_table(X):
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # or the numbers among the labels would become text
    if getattr(X, "ndim", 0) == 2 and getattr(X, "dtype", np.dtype(float)).kind in "OUMm":
        return X
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def raw_columns(X: Rows) -> list[np.ndarray]:
    """The columns of what `as_rows` returned."""
    return table_columns(X) if is_table(X) else [plain_column(column) for column in X.T]


def kind_of(column: np.ndarray) -> str:
    """One of "number", "boolean", "date", "category" and "text"."""
    if column.dtype.kind in "biufcmM":
        return {"b": "boolean", "M": "date"}.get(column.dtype.kind, "number")
    present = [value for value in column.tolist() if value is not None]
    types = set(map(type, present))
    for kind, family in (
        ("boolean", (bool, np.bool_)),
        ("number", (Real, Decimal)),
        ("date", (datetime.date, np.datetime64)),
    ):
        if types and all(issubclass(each, family) for each in types):
            return kind
    distinct = set(map(str, present))
    if spelt := _kind_spelt_as_text({label.strip() for label in distinct} - _MISSING):
        return spelt
    words = sum(len(label.split()) for label in distinct) / max(len(distinct), 1)
    return (
        "text"
        if words >= _PROSE_WORDS and len(distinct) > max(len(present) / 3, 32)
        else "category"
    )


def _kind_spelt_as_text(labels: set[str]) -> str | None:
    """Dates and measurements that a reader left as text. Whole numbers may well be labels."""
    if labels and all(map(_ISO_DATE.fullmatch, labels)):
        return "date"
    if len(labels) > 32 and all(map(_DECIMAL.fullmatch, labels)) and any("." in x for x in labels):
        return "number"
    return None


def _parsed(column: np.ndarray, parse: Callable[[str], Any]) -> np.ndarray:
    """A column of objects, with its text read by `parse`."""
    values = column.tolist()
    texts = {value: value.strip() for value in values if isinstance(value, str)}
    read = {value: None if text in _MISSING else parse(text) for value, text in texts.items()}
    return np.array([read.get(value, value) for value in values], dtype=object) if read else column


def read_values(column: np.ndarray, kind: str, name: str) -> Values:
    """Labels, or floats with NaN where missing. Dates become seconds since 1970."""
    if kind in ("category", "text"):
        return _labels(column)
    try:
        values = _seconds(column) if kind == "date" else _numbers(column)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold a {kind} in each row: {error}") from None
    if count := np.isinf(values).sum():
        raise ValueError(
            f"Column {name!r} holds infinity in {count} of its rows. Use NaN for missing values."
        )
    return values


def sort_key(values: Values) -> np.ndarray:
    """An array that is equal exactly where the values are, missing ones included."""
    return values.codes if isinstance(values, Labels) else np.nan_to_num(values, nan=np.inf)


def _labels(column: np.ndarray) -> Labels:
    places: dict[Any, int] = {}
    codes = np.array(
        [places.setdefault(_spelling(value), len(places)) for value in column.tolist()],
        dtype=np.intp,
    )
    tidied = [
        name and unicodedata.normalize("NFC", name).replace("\xa0", " ").strip() for name in places
    ]
    names = sorted(set(filter(None, tidied)))
    ranks = {name: rank for rank, name in enumerate(names)}
    return Labels(names, np.array([ranks.get(name, -1) for name in tidied], dtype=np.intp)[codes])


def _spelling(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        # A missing value turns a column of integer codes into floats.
        return None if value != value else str(int(value) if value.is_integer() else value)
    return str(value)


def _numbers(column: np.ndarray) -> Floats:
    if column.dtype.kind in "cM":
        raise TypeError(f"got {column.dtype}")
    if column.dtype.kind == "O":
        column = _parsed(column, float)
    return column / _SECONDS if column.dtype.kind == "m" else column.astype(np.float64, copy=False)


def _seconds(column: np.ndarray) -> Floats:
    if column.dtype.kind in "biuf":
        if not np.isnan(column).all():
            raise TypeError("got numbers")
        return column.astype(np.float64)
    if column.dtype.kind == "O":
        column = _parsed(column, datetime.datetime.fromisoformat)
        local = [v.replace(tzinfo=None) if isinstance(v, datetime.datetime) else v for v in column]
        column = np.array(local, dtype=object)
    return (column.astype("datetime64[us]") - np.datetime64(0, "s")) / _SECONDS
