"""An additive model of a rate, as a table of factors."""

import os
from dataclasses import dataclass, fields
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ogive._estimator import feature_names, format_table
from ogive._typing import Floats, Rows
from ogive.columns import Labels, Values
from ogive.frames import write_table
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model._encoders import LevelEncoder, NumberEncoder
from ogive.tabular._predictors import Interactions, Splines
from ogive.tabular._pricing._rate_model import RateModel

_Key = tuple[str, str, str, float]  # column, kind, level, knot
_NO_KEY = ("", "", "", np.nan)


@dataclass(frozen=True, repr=False)
class RatingTable:
    """A row's mean is its exposure, times the "base" factor, times one for each column and pair.

    Each entry is of one `kind`: "base", a "level", a "knot", a "missing" value, or any "other"
    label. An entry for a pair of columns also has `column2`, `kind2`, `level2` and `knot2`. Between
    a column's knots the logarithm of the factor is linear, and past them it is flat.
    """

    column: np.ndarray
    kind: np.ndarray
    level: np.ndarray
    knot: Floats
    column2: np.ndarray
    kind2: np.ndarray
    level2: np.ndarray
    knot2: Floats
    factor: Floats

    def to_dict(self) -> dict[str, np.ndarray]:
        """The columns, as pandas and Polars take them."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the table, with every digit."""
        knots = {name: np.ma.masked_invalid(getattr(self, name)) for name in ("knot", "knot2")}
        write_table(self.to_dict() | knots, path)

    def __repr__(self) -> str:
        cells = {n: [c if c == c else "" for c in each] for n, each in self.to_dict().items()}
        shown = {name: each for name, each in cells.items() if any(c != "" for c in each)}
        return format_table(list(shown), zip(*shown.values(), strict=True))


class _Entries(NamedTuple):
    """The `keys` of a column, and the (keys, features) `change` that each makes to the base row."""

    keys: list[_Key]
    change: Floats


def rating_table(table: FittedTable, X: Rows | None) -> RatingTable:
    """The base row has each column at its median or its first level, where every factor is 1.

    The rows `X` supply the labels that the model holds only as hashes.
    """
    model: Any = table.model_
    encoder, names = table.encoder_, feature_names(table)
    rows = None if X is None else table._columns(X)[1]
    experts = list(model.experts.values()) if isinstance(model, RateModel) else [None]
    curves: Any = [each.splines if isinstance(each, Interactions) else each for each in experts]
    if not all(isinstance(each, Splines) for each in curves):
        raise ValueError('A rating table needs a fit with experts="additive" and an exposure.')
    usual, columns = np.zeros(len(curves[0].knots)), {}
    for column, (name, own) in enumerate(zip(names, encoder.encoders, strict=True)):
        first, stop = encoder.starts[column : column + 2]
        if first < stop:
            keys, values = _listed(
                name, own, curves[0].knots[first], rows[column] if rows else None
            )
            block, change = np.transpose(own.encode(values)), np.zeros((len(keys), len(usual)))
            usual[first:stop], change[:, first:stop] = block[-1], block[:-1] - block[-1]
            columns[column] = _Entries(keys, change)

    def rates(changes: Any) -> Floats:
        return model.rates((usual + changes).astype(np.float32))

    base = rates(np.zeros((1, len(usual))))[0]
    entries = [("", "base", "", np.nan, *_NO_KEY, base)]
    for keys, change in columns.values():
        entries += [(*k, *_NO_KEY, f) for k, f in zip(keys, rates(change) / base, strict=True)]
    pairs = {tuple(encoder.columns_of(pair)) for pair in model.interactions()}
    for one, other in ((columns[p[0]], columns[p[1]]) for p in sorted(pairs) if len(p) == 2):
        both = np.array([rates(change + other.change) for change in one.change])
        factors = both * base / np.outer(rates(one.change), rates(other.change))
        cells = zip(product(one.keys, other.keys), factors.ravel(), strict=True)
        entries += [(*first, *second, factor) for (first, second), factor in cells]
    parts = zip(*entries, strict=True)
    return RatingTable(*(np.array(p, object if isinstance(p[0], str) else float) for p in parts))


def _listed(name: str, encoder: Any, knots: Floats, seen: Any) -> tuple[list[_Key], Values]:
    """A column's keys, and a value for each of them, followed by the base row's."""
    missing = (name, "missing", "", np.nan)
    if isinstance(encoder, NumberEncoder):
        knots = encoder.middle + encoder.unit * (knots if encoder.unit else np.zeros(1))
        # Features are held to seven digits, beyond which a knot would show only their rounding.
        digits = 6 - int(np.floor(np.log10(np.abs(knots - encoder.middle).max() or 1.0)))
        knots = np.unique(knots.round(digits)) + 0.0
        keys = [(name, "knot", "", knot) for knot in knots]
        return [*keys, missing], np.r_[knots, np.nan, encoder.middle]
    if isinstance(encoder, LevelEncoder):
        levels = [*encoder.levels, *_rare_levels(name, encoder, seen.names if seen else [])]
        keys = [(name, "level", level, np.nan) for level in levels]
        values = Labels([*levels, "\0"], np.r_[np.arange(len(keys) + 1), -1, 0])
        return [*keys, (name, "other", "", np.nan), missing], values
    raise ValueError(
        f"A rating table cannot list column {name!r}, which holds dates or free text. "
        "Fit on numbers or labels made from it."
    )


def _rare_levels(name: str, encoder: LevelEncoder, labels: list[str]) -> list[str]:
    places = encoder.rare.find(labels).tolist()
    found = {place: label for place, label in zip(places, labels, strict=True) if place >= 0}
    if lacking := len(encoder.rare) - len(found):
        raise ValueError(
            f"Column {name!r} has labels of under five rows, which the model holds only as "
            f"hashes, and {lacking:,} cannot be named. For that, give the training rows: "
            "rating_table(X), or ogive tariff MODEL DATA."
        )
    return sorted(found.values())
