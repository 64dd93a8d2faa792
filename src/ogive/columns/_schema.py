"""The kind of each training column, and the reading of later tables in the same way."""

import datetime
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from ogive._typing import Floats, Mask, Rows
from ogive.columns._cells import Coded, Zoned, cells_of, plain_numbers
from ogive.columns._labels import Labels, read_labels
from ogive.columns._names import numbered_names
from ogive.columns._numbers import DURATION, MISSING_TEXTS, read_numbers
from ogive.columns._tables import collected, column_names, listed_if_short, native_columns
from ogive.columns._times import ISO_TIME, NO_ZONE, Times, read_times
from ogive.storage import schema

KINDS = ("number", "boolean", "category", "text", "date")

_MOST_CODES = 32  # beyond this many, distinct decimals are measurements, and phrases are prose
_PROSE_WORDS = 2.5  # the mean number of words from which varied labels count as text
_DECIMAL = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_TYPES = {
    "boolean": (bool, np.bool_),
    "number": (Real, Decimal, datetime.timedelta, np.timedelta64),
    "date": (datetime.date, np.datetime64),
}

# Floats for a number or a boolean, Labels for a category or text, and Times for a date.
Values = Floats | Labels | Times


@schema(
    "columns.TableSchema",
    names="list[str] | None",
    kinds="list[str]",
    zones="list[str]",
    label_sorts="list[list['date' | 'number' | 'word']]",
)
@dataclass(frozen=True)
class TableSchema:
    """The training columns' names (None for an array), kinds, and time zones ("" if none).

    `label_sorts` says what sorts of label each category held. Where it is empty, any will do.

    >>> schema, (area, town) = TableSchema.learn({"area": [50, None], "town": ["Ely", "Rye"]})
    >>> schema.column_kinds
    {'area': 'number', 'town': 'category'}
    >>> schema.read({"Town": ["RYE"], "area": [80]})[1].among(town.names).tolist()
    [1]
    """

    names: list[str] | None
    kinds: list[str]
    zones: list[str]
    label_sorts: list[list[str]]

    @classmethod
    def learn(cls, X: Rows) -> tuple[Self, list[Values]]:
        """The schema of a table or a two-dimensional array, and the values of its columns."""
        X = collected(X)
        names, columns = column_names(X), native_columns(X)
        kinds, values = [], []
        for column, name in zip(columns, names or numbered_names(len(columns)), strict=True):
            cells = cells_of(column)
            kinds.append(column_kind(cells, name))
            values.append(_read_column(cells, kinds[-1], name))
        zones = [each.zone if isinstance(each, Times) else NO_ZONE for each in values]
        sorts = [
            each.sorts() if isinstance(each, Labels) and len(each.names) > 1 else []
            for each in values
        ]
        return cls(names, kinds, zones, sorts), values

    @property
    def column_kinds(self) -> dict[str, str]:
        """Each column's kind by its name, which is x0, x1, ... for an array."""
        return dict(zip(self._names, self.kinds, strict=True))

    def read(self, X: Rows) -> list[Values]:
        """The training columns' values in X: by name if both have names, and else by position."""
        columns = native_columns(listed_if_short(X), self.names)
        if len(columns) != len(self.kinds):
            raise ValueError(f"X has {len(columns)} columns, but {len(self.kinds)} are needed.")
        values: list[Any] = [None] * len(columns)
        numbers = plain_numbers([columns[place] for place in self._numeric])
        if numbers is not None and not np.count_nonzero(np.isinf(numbers)):
            for row, place in enumerate(self._numeric):
                values[place] = numbers[row]
        for place, name in enumerate(self._names):
            if values[place] is None:
                read = _read_column(columns[place], self.kinds[place], name, self.zones[place])
                if isinstance(read, Labels):
                    read.require_sorts(self.label_sorts[place])
                values[place] = read
        return values

    @cached_property
    def _names(self) -> list[str]:
        return self.names or numbered_names(len(self.kinds))

    @cached_property
    def _numeric(self) -> list[int]:
        return [place for place, kind in enumerate(self.kinds) if kind == "number"]


def column_kind(column: Any, name: str) -> str:
    """Which of `KINDS` a column is. Its type decides, and only plain text is looked into."""
    cells = cells_of(column)
    if isinstance(cells, Zoned):
        return "date"
    if not isinstance(cells, Coded):
        return {"b": "boolean", "M": "date"}.get(cells.dtype.kind, "number")
    texts = {value.strip() for value in cells.values if isinstance(value, str)} - {""}
    if not cells.is_category:
        typed = [v for v in cells.values if v is not None and not isinstance(v, str)]
        present = {text for text in texts if text.lower() not in MISSING_TEXTS}
        if kind := _kind_of_values(typed, present, name):
            return kind
    missing = np.array([value is None for value in cells.values], dtype=bool)
    n_present = len(cells.codes) - np.count_nonzero(missing[cells.codes])
    if len(texts) <= max(n_present / 3, _MOST_CODES):
        return "category"
    words = sum(len(text.split()) for text in texts)
    return "text" if words >= _PROSE_WORDS * len(texts) else "category"


def _read_column(column: Any, kind: str, name: str, zone: str | None = None) -> Values:
    """A column's values, as one of this kind. Infinity is refused. `zone` is as in `read_times`."""
    if kind in ("category", "text"):
        return read_labels(column, name)
    if kind == "date":
        return read_times(column, name, zone)
    values = read_numbers(column, name)
    if count := np.count_nonzero(np.isinf(values)):
        raise ValueError(
            f"Column {name!r} holds infinity in {count} of its rows. Use NaN for missing values."
        )
    return values


def missing_rows(column: Any, *, infinite: bool = False) -> Mask:
    """Which rows of a column, or of its `Values`, have no value. `infinite` counts those in too."""
    if isinstance(column, Labels):
        return column.codes < 0
    cells = column.instant if isinstance(column, Times) else cells_of(column)
    if isinstance(cells, Coded):
        blank = [v is None or (isinstance(v, str) and not v.strip()) for v in cells.values]
        return np.array(blank, dtype=bool)[cells.codes]
    array = cells.instants if isinstance(cells, Zoned) else cells
    return np.ma.filled(~np.isfinite(array) if infinite else array != array, True)


def _kind_of_values(typed: list[Any], texts: set[str], name: str) -> str | None:
    """The kind that typed values and text have in common, unless they are labels."""
    types = set(map(type, typed))
    fitting = [kind for kind, family in _TYPES.items() if all(issubclass(t, family) for t in types)]
    if not texts:
        return fitting[0] if typed and fitting else None
    if "date" in fitting and all(map(ISO_TIME.fullmatch, texts)):
        return "date"
    if "number" not in fitting:
        return None
    if all(map(DURATION.fullmatch, texts)) and any(":" in text for text in texts):
        return "number"
    # Whole numbers may well be labels, and so may "30 days".
    has_fractions = any(isinstance(value, float) and not value.is_integer() for value in typed)
    words = (text for text in texts if not _DECIMAL.fullmatch(text))
    if has_fractions and (word := min(words, default=None)):
        raise ValueError(
            f"Column {name!r} mixes numbers with other values, such as {word!r}. "
            "Correct those, or make every value text if they are all labels."
        )
    is_measured = len(texts) + len(typed) > _MOST_CODES and any("." in text for text in texts)
    return "number" if has_fractions or (is_measured and not any(words)) else None
