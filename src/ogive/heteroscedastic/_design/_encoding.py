"""A table's columns as numbers: categories become codes, and dates days since 1970."""

import datetime
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from ogive._estimator import feature_names, match_columns, numeric_rows, record_columns
from ogive._typing import Floats, Rows
from ogive.columns import is_table, plain_column, suggestion, table_columns
from ogive.storage import schema

MOST_LEVELS = 100
OTHER = "(other)"


@schema("heteroscedastic.Encoding", levels="dict[int, list[str]]", dates="tuple[int, ...]")
@dataclass(frozen=True)
class Encoding:
    """`levels` lists each category column's levels, commonest first. A code is a place in it.

    Levels seen once, or beyond the commonest 100, are pooled as "(other)". A new level counts as
    that, or as the commonest if nothing was pooled.
    """

    levels: dict[int, list[str]] = field(default_factory=dict)
    dates: tuple[int, ...] = ()

    @classmethod
    def learn(cls, estimator: Any, X: Rows, weights: Floats) -> tuple[Self, Any]:
        """Record X's columns on the estimator. Returns the encoding and the encoded X."""
        if _is_ready(X):
            record_columns(estimator, X)
            return cls(), X
        if not is_table(X):
            return cls(), _by_rows(numeric_rows(estimator, X, reset=True, accept_sparse=True))
        record_columns(estimator, X)
        columns, levels, dates = table_columns(X), {}, []
        for place, (column, name) in enumerate(zip(columns, feature_names(estimator), strict=True)):
            kind = _kind(column, name)
            if kind == "category":
                levels[place] = _common_levels(column, weights)
            elif kind == "date":
                dates.append(place)
        encoding = cls(levels, tuple(dates))
        return encoding, encoding._encode_columns(estimator, columns)

    def encode(self, estimator: Any, X: Rows) -> Any:
        """New rows as a float array, or a CSR matrix if they are sparse."""
        if not self.levels and not self.dates:
            return _by_rows(numeric_rows(estimator, X, reset=False, accept_sparse=True))
        X = match_columns(estimator, X)
        if is_table(X):
            return self._encode_columns(estimator, table_columns(X))
        return self._encode_columns(estimator, list(map(plain_column, np.asarray(X, object).T)))

    def _encode_columns(self, estimator: Any, columns: list[np.ndarray]) -> Floats:
        table = dict(zip(feature_names(estimator), columns, strict=True))
        names = list(table)
        for place, levels in self.levels.items():
            labels, places = _distinct_labels(columns[place])
            codes: dict[str | None, float] = {level: code for code, level in enumerate(levels)}
            codes[None] = np.nan
            table[names[place]] = np.array([codes.get(k, codes.get(OTHER, 0)) for k in labels])[
                places
            ]
        for place in self.dates:
            table[names[place]] = days(columns[place], f"Column {names[place]!r}")
        return numeric_rows(estimator, table, reset=False)


def days(times: np.ndarray, name: str) -> Floats:
    """Dates as days since 1970, with NaN where they are missing."""
    try:
        if times.dtype.kind not in "MO":
            raise TypeError(f"got {times.dtype}")
        return (times.astype("datetime64[us]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold dates: {error}.") from None


def column_place(column: Any, names: list[str]) -> int:
    """The position of a column that the `volatility` option gives by name or by position."""
    if isinstance(column, Integral) and not isinstance(column, bool):
        if not -len(names) <= int(column) < len(names):
            raise ValueError(f"volatility names column {column}, but X has {len(names)} columns.")
        return int(column) % len(names)
    if not isinstance(column, str) or column not in names:
        hint = suggestion(column, [*names, "auto", "constant"]) if isinstance(column, str) else ""
        raise ValueError(
            f"volatility must be 'auto', 'constant', columns of X, a function or a transformer, "
            f"but X has no column {column!r}.{hint}"
        )
    return names.index(column)


def _is_ready(X: Rows) -> bool:
    """Whether X is a finite float matrix. The full check would be a third of a small fit."""
    if type(X) is not np.ndarray or X.dtype != np.float64 or X.ndim != 2 or not X.flags.forc:
        return False
    flat = X.ravel("K")
    return flat.size > 0 and bool(np.isfinite(np.vdot(flat, flat)))


def _by_rows(matrix: Any) -> Any:
    return matrix.tocsr() if hasattr(matrix, "tocsr") else matrix


def _kind(column: np.ndarray, name: str) -> str:
    if column.dtype.kind != "O":
        return "date" if column.dtype.kind == "M" else "number"
    types = set(map(type, column.tolist())) - {type(None)}
    numbers = [issubclass(each, Real | Decimal | np.bool_) for each in types]
    if all(numbers):
        return "number"
    if any(numbers):
        text = next(v for v in column if v is not None and not isinstance(v, Real | Decimal))
        raise ValueError(f"Column {name!r} mixes numbers with other values, such as {text!r}.")
    return "date" if all(issubclass(each, datetime.date) for each in types) else "category"


def _common_levels(column: np.ndarray, weights: Floats) -> list[str]:
    labels, places = _distinct_labels(column)
    counts: dict[str, float] = {}
    for label, count in zip(labels, np.bincount(places, weights), strict=True):
        if label is not None and count > 0:
            counts[label] = counts.get(label, 0.0) + count
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    levels = [label for label in ranked[:MOST_LEVELS] if counts[label] > 1 and label != OTHER]
    return levels if 0 < len(levels) == len(ranked) else [*levels, OTHER]


def _distinct_labels(column: np.ndarray) -> tuple[list[str | None], np.ndarray]:
    """The label of each distinct value, and each row's place among them."""
    seen: dict[Any, int] = {}
    places = np.array([seen.setdefault(value, len(seen)) for value in column.tolist()], np.intp)
    return list(map(_label, seen)), places


def _label(value: Any) -> str | None:
    if value is None or value != value:
        return None
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()
