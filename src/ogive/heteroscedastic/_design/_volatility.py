"""Dictionaries for the noise: the columns of R, whose combination is 1 / sd."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ogive._checks import count, finite_floats, positive_number
from ogive._estimator import feature_names
from ogive._splines import hat_count, hat_functions, quantile_knots
from ogive._typing import Floats, Rows
from ogive.columns import column_kind, read_times
from ogive.heteroscedastic._data import column_of
from ogive.heteroscedastic._design._encoding import Encoding, column_places, days
from ogive.storage import options, schema

MOST_COLUMNS = 200
# Of knots or harmonics. A harmonic gives two columns.
_MOST_TERMS = MOST_COLUMNS // 2 - 1


@schema("heteroscedastic.HatVolatility", **options("column", "knots"))
@dataclass(frozen=True)
class HatVolatility:
    """1 / sd is piecewise linear in `column`, and flat beyond the end knots.

    `knots` is their places, or how many to put at the column's quantiles: by default 3, or 5 from
    500 rows on.
    """

    column: str | int
    knots: int | Sequence[float] | Floats | None = None

    def fitted(self, values: Floats, weights: Floats, zone: str | None = None) -> Self:
        """This dictionary with its knots placed. Dates are read on the clock of `zone`."""
        knots = hat_count(weights.sum()) if self.knots is None else self.knots
        if not isinstance(knots, Integral):
            return replace(self, knots=_increasing(knots, "knots", zone))
        n_knots = count(knots, "knots", 2, _MOST_TERMS)
        return replace(self, knots=quantile_knots(values, weights, n_knots))

    def basis(self, values: Floats) -> Floats:
        """The columns of R."""
        return hat_functions(values, np.asarray(self.knots))

    def names(self, name: str) -> list[str]:
        """A name for each column of R."""
        return [f"{name}@{knot:.4g}" for knot in np.asarray(self.knots)]


@schema("heteroscedastic.BlockVolatility", **options("column", "edges"))
@dataclass(frozen=True)
class BlockVolatility:
    """The noise is constant within blocks: each distinct value of `column`, or each interval.

    Each of the `edges` starts a new interval. A row outside every block of the training data gets
    the average of their 1 / sd.
    """

    column: str | int
    edges: Sequence[float] | Floats | None = None

    def fitted(self, values: Floats, weights: Floats, zone: str | None = None) -> "Blocks":
        """The blocks that these rows occupy."""
        edges = None if self.edges is None else _increasing(self.edges, "edges", zone)
        keys = np.unique(values if edges is None else np.searchsorted(edges, values, "right"))
        if keys.size > MOST_COLUMNS:
            raise ValueError(
                f"Column {self.column!r} has {keys.size:,} blocks; the limit is {MOST_COLUMNS}. "
                "Give BlockVolatility edges."
            )
        return Blocks(keys, edges)


@schema(
    "heteroscedastic.Blocks",
    keys="float[:] | int[:]",
    edges="float[:] | None",
    levels="list[str] | None",
)
@dataclass(frozen=True)
class Blocks:
    """A fitted `BlockVolatility`, with a column of R for each block.

    `keys` are the blocks' values, their places among the `edges`, or their codes among `levels`.
    """

    keys: np.ndarray
    edges: Floats | None = None
    levels: list[str] | None = None

    def basis(self, values: Floats) -> Floats:
        keys = values if self.edges is None else np.searchsorted(self.edges, values, "right")
        inside = keys[:, None] == self.keys
        return np.where(inside.any(axis=1, keepdims=True), inside, 1 / self.keys.size)

    def names(self, name: str) -> list[str]:
        if self.edges is not None:
            ends = [-np.inf, *self.edges, np.inf]
            return [f"{name} in [{ends[key]:g}, {ends[key + 1]:g})" for key in self.keys]
        if self.levels is not None:
            return [f"{name}={self.levels[int(key)]}" for key in self.keys]
        return [f"{name}={key:g}" for key in self.keys]


@schema("heteroscedastic.PeriodicVolatility", **options("column", "period", "harmonics"))
@dataclass(frozen=True)
class PeriodicVolatility:
    """1 / sd repeats with `period` in `column`: ones, and `1 + cos` and `1 + sin` of each harmonic.

    The period is in the column's units, which for dates is days.
    """

    column: str | int
    period: float
    harmonics: int = 2

    def fitted(self, values: Floats, weights: Floats, zone: str | None = None) -> Self:
        """This dictionary, checked."""
        harmonics = count(self.harmonics, "harmonics", 1, _MOST_TERMS)
        positive_number(self.period, "period")
        return replace(self, harmonics=harmonics)

    def basis(self, values: Floats) -> Floats:
        """The columns of R."""
        angles = np.outer(values % self.period / self.period, range(1, self.harmonics + 1))
        waves = [1 + wave(2 * np.pi * angles) for wave in (np.cos, np.sin)]
        return np.column_stack([np.ones(values.size), *waves])

    def names(self, name: str) -> list[str]:
        """A name for each column of R."""
        harmonics = range(1, self.harmonics + 1)
        return ["1", *(f"1+{wave}({k} {name})" for wave in ("cos", "sin") for k in harmonics)]


_DICTIONARIES = (HatVolatility, BlockVolatility, PeriodicVolatility)


@schema(
    "heteroscedastic.GivenNoise",
    places="tuple[int, ...]",
    parts="tuple[heteroscedastic.HatVolatility | heteroscedastic.Blocks "
    "| heteroscedastic.PeriodicVolatility, ...]",
    source="any",
)
@dataclass(frozen=True)
class GivenNoise:
    """R as the user states it: `parts` on the columns at `places`, or `source`, or else ones.

    `source` is a function or a fitted transformer, of X as the user passes it.
    """

    places: tuple[int, ...] = ()
    parts: tuple[Any, ...] = ()
    source: Any = None

    def basis(self, X: Rows, values: Any) -> Floats:
        """R on the rows of X, whose encoded form is `values`."""
        if self.source is not None:
            return call_volatility(
                getattr(self.source, "transform", self.source), X, values.shape[0]
            )
        pairs = zip(self.places, self.parts, strict=True)
        blocks = [part.basis(column_of(values, place)) for place, part in pairs]
        return np.hstack(blocks or [np.ones((values.shape[0], 1))])

    def names(self, names: list[str], count: int) -> list[str]:
        """A name for each of R's `count` columns."""
        pairs = zip(self.places, self.parts, strict=True)
        known = [label for place, part in pairs for label in part.names(names[place])]
        return known or [f"volatility[{place}]" for place in range(count)]


def given_noise(
    volatility: Any,
    X: Rows,
    values: Any,
    weights: Floats,
    estimator: Any,
    encoding: Encoding,
) -> GivenNoise:
    """Fit whatever the `volatility` option holds, other than "auto"."""
    if isinstance(volatility, str) and volatility == "constant":
        return GivenNoise()
    if hasattr(volatility, "fit") and hasattr(volatility, "transform"):
        transformer = clone(volatility, safe=False)
        weighted = has_fit_parameter(transformer, "sample_weight") and (weights != 1).any()
        transformer.fit(X, **({"sample_weight": weights} if weighted else {}))
        return GivenNoise(source=transformer)
    if callable(volatility):
        return GivenNoise(source=volatility)
    if getattr(getattr(volatility, "dtype", None), "kind", "") == "f":
        raise ValueError(
            "volatility cannot be an array of values, which new rows would lack. Put them in X, "
            "and pass a function that takes them from there."
        )
    single = isinstance(volatility, str) or not isinstance(volatility, Iterable)
    entries = [volatility] if single else list(volatility)
    names, levels, parts = feature_names(estimator), encoding.levels, []
    places = column_places(
        [entry.column if isinstance(entry, _DICTIONARIES) else entry for entry in entries],
        names,
        "volatility must be 'auto', 'constant', columns of X, a function or a transformer",
    )
    for place, entry in zip(places, entries, strict=True):
        part = entry if isinstance(entry, _DICTIONARIES) else None
        column = column_of(values, place)
        if place not in levels:
            zone = encoding.table.zones[place] if encoding.table else None
            parts.append((part or HatVolatility(place)).fitted(column, weights, zone))
        elif part is None or part == BlockVolatility(part.column):
            parts.append(Blocks(np.unique(column), levels=levels[place]))
        else:
            raise ValueError(f"{part} needs numbers, but column {names[place]!r} is a category.")
    return GivenNoise(tuple(places), tuple(parts))


def call_volatility(function: Any, X: Rows, n_rows: int) -> Floats:
    """A user's function of X, as a finite array with a row for each of X's."""
    result = function(X)
    result = finite_floats(result.toarray() if sparse.issparse(result) else result, "volatility(X)")
    if result.ndim not in (1, 2) or len(result) != n_rows or result.size == 0:
        raise ValueError(f"volatility(X) must have shape ({n_rows}, q), got {result.shape}.")
    return result.reshape(n_rows, -1)


def _increasing(values: Any, name: str, zone: str | None) -> Floats:
    """Knots or edges, which may be dates, in the units of the encoded column."""
    is_date = np.ndim(values) == 1 and column_kind(values, name) == "date"
    array = finite_floats(days(read_times(values, name, zone)) if is_date else values, name)
    if array.ndim != 1 or array.size == 0 or (np.diff(array) <= 0).any():
        raise ValueError(f"{name} must be a list of increasing numbers, got {values!r}.")
    return array
