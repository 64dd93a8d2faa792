"""A table's columns as one matrix: labels become codes of levels, and dates days since 1970."""

import warnings
from dataclasses import dataclass, field
from itertools import compress
from numbers import Integral
from typing import Any, Self

import numpy as np

from ogive._estimator import feature_names, match_columns, numeric_rows, record_columns
from ogive._typing import Floats, Rows
from ogive.columns import Labels, TableSchema, Times, Values, find_names, is_table
from ogive.storage import schema

MOST_LEVELS = 100
OTHER = "(other)"
# The code of a label that is no level, and stands for the average of the levels.
UNSEEN = -1
SECONDS_IN_A_DAY = 86_400


@schema(
    "heteroscedastic.Encoding",
    table="columns.TableSchema | None",
    levels="dict[int, list[str]]",
    fallbacks="dict[int, int]",
)
@dataclass(frozen=True)
class Encoding:
    """How the training columns are read. `table` is None if they were all numbers.

    `levels` lists each category column's levels, commonest first, and a code is a place in that
    list. Levels seen once, or beyond the commonest 100, are pooled in a last one, "(other)".
    `fallbacks` is each column's code for any further label: that of "(other)", or else `UNSEEN`.
    In a model from a format 1 file it can be a named level's, and then using it gives a warning.
    """

    table: TableSchema | None = None
    levels: dict[int, list[str]] = field(default_factory=dict)
    fallbacks: dict[int, int] = field(default_factory=dict)

    @classmethod
    def learn(cls, estimator: Any, X: Rows, weights: Floats) -> tuple[Self, Any]:
        """Record X's columns on the estimator. Returns the encoding and the encoded X."""
        if _is_finite_matrix(X):
            record_columns(estimator, X)
            return cls(), X
        if not is_table(X):
            return cls(), _csr_if_sparse(numeric_rows(estimator, X, reset=True, accept_sparse=True))
        record_columns(estimator, X)
        table, columns = TableSchema.learn(X)
        levels = {
            place: _common_levels(column, weights)
            for place, column in enumerate(columns)
            if isinstance(column, Labels)
        }
        fallbacks = {j: len(each) - 1 if OTHER in each else UNSEEN for j, each in levels.items()}
        encoding = cls(table if levels or "date" in table.kinds else None, levels, fallbacks)
        return encoding, encoding._matrix(estimator, columns)

    def encode(self, estimator: Any, X: Rows) -> Any:
        """New rows as a float array, or a CSR matrix if they are sparse."""
        if self.table is None:
            return _csr_if_sparse(numeric_rows(estimator, X, reset=False, accept_sparse=True))
        return self._matrix(estimator, self.table.read(match_columns(estimator, X)))

    def kind(self, place: int) -> str:
        """Whether a column is read as a "number", a "category" or a "date"."""
        if place in self.levels:
            return "category"
        return "date" if self.table and self.table.kinds[place] == "date" else "number"

    def _matrix(self, estimator: Any, columns: list[Values]) -> Floats:
        numbers = {}
        for place, (name, column) in enumerate(zip(feature_names(estimator), columns, strict=True)):
            if isinstance(column, Labels):
                numbers[name] = self._codes(place, column)
            else:
                numbers[name] = days(column) if isinstance(column, Times) else column
        return numeric_rows(estimator, numbers, reset=False)

    def _codes(self, place: int, labels: Labels) -> Floats:
        levels, fallback = self.levels[place], self.fallbacks[place]
        named = [level for level in levels if level != OTHER]
        found = labels.among(named)
        new = np.flatnonzero(found > len(named))
        if new.size and 0 <= fallback < len(named):
            warnings.warn(
                f"Column {labels.column!r} holds labels that were not in training, such as "
                f"{labels.names[labels.codes[new[0]]]!r}. This model reads them as "
                f"{named[fallback]!r}. Fit it again, and they will get the average effect.",
                stacklevel=2,
            )
        # In a format 1 model, blank text may be a level.
        missing = named.index("") if "" in named else np.nan
        return np.r_[np.arange(len(named)), missing, fallback][found]


def days(times: Times) -> Floats:
    """Days since 1970 on the training zone's clock, so that a daily cycle has a period of 1."""
    return times.clock_seconds / SECONDS_IN_A_DAY


def column_places(columns: list[Any], names: list[str], rule: str) -> list[int]:
    """The positions of columns that are given by name or by position. `rule` starts any error."""
    is_name = [isinstance(each, bool) or not isinstance(each, Integral) for each in columns]
    try:
        found = iter(find_names(list(compress(columns, is_name)), names))
    except ValueError as error:
        raise ValueError(f"{rule}, but {error}") from None
    places = [next(found) if named else int(c) for c, named in zip(columns, is_name, strict=True)]
    if outside := [place for place in places if not -len(names) <= place < len(names)]:
        raise ValueError(f"{rule}, but X has {len(names)} columns, and so no column {outside[0]}.")
    return [place % len(names) for place in places]


def _is_finite_matrix(X: Rows) -> bool:
    """Whether X is a finite float matrix. The full check would be a third of a small fit."""
    if type(X) is not np.ndarray or X.dtype != np.float64 or X.ndim != 2 or not X.flags.forc:
        return False
    flat = X.ravel("K")
    return flat.size > 0 and bool(np.isfinite(np.vdot(flat, flat)))


def _csr_if_sparse(matrix: Any) -> Any:
    return matrix.tocsr() if hasattr(matrix, "tocsr") else matrix


def _common_levels(labels: Labels, weights: Floats) -> list[str]:
    counts = np.bincount(labels.codes + 1, weights, len(labels.names) + 1)[1:]
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    levels = [labels.names[k] for k in commonest if counts[k] > 1 and labels.names[k] != OTHER]
    return levels if 0 < len(levels) == len(labels.names) else [*levels, OTHER]
