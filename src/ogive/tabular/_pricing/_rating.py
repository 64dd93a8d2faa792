"""An additive model of a rate, as a table of factors."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._estimator import format_table
from ogive._typing import Floats
from ogive.columns import Labels, Values
from ogive.frames import write_table
from ogive.tabular._model import TableEncoder
from ogive.tabular._model._encoders import LevelEncoder, NumberEncoder
from ogive.tabular._model._familiar import column_features
from ogive.tabular._predictors import Splines
from ogive.tabular._pricing._model import RateModel

_HEADER = ("column", "kind", "level", "knot", "factor")


@dataclass(frozen=True, repr=False)
class RatingTable:
    """A row's mean is its exposure, times the "base" factor, times one factor for each column.

    Each entry is of one `kind`: "base", a "level", a "knot", a "missing" value, or any "other"
    label. Between knots the logarithm of the factor is linear, and past them it is flat.
    """

    column: np.ndarray
    kind: np.ndarray
    level: np.ndarray
    knot: Floats
    factor: Floats

    def to_dict(self) -> dict[str, np.ndarray]:
        """The five columns, as pandas and Polars take them."""
        return {name: getattr(self, name) for name in _HEADER}

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the table, with every digit."""
        write_table(self.to_dict() | {"knot": np.ma.masked_invalid(self.knot)}, path)

    def __repr__(self) -> str:
        knots = ["" if np.isnan(knot) else knot for knot in self.knot]
        rows = zip(self.column, self.kind, self.level, knots, self.factor, strict=True)
        return format_table(_HEADER, rows)


def rating_table(model: Any, encoder: TableEncoder, names: list[str]) -> RatingTable:
    """Each column's factors are 1 at its median, or at its first level."""
    if not (isinstance(model, RateModel) and model.exposure and [*model.experts] == ["additive"]):
        raise ValueError('A rating table needs a fit with experts="additive" and an exposure.')
    splines, entries = model.experts["additive"], []
    assert isinstance(splines, Splines)
    base = splines.offset + np.log(model.factor)

    def heights(column: int, values: Values) -> Floats:
        block = enumerate(column_features(encoder, column, values).T, encoder.starts[column])
        return np.sum([np.interp(v, splines.knots[k], splines.heights[k]) for k, v in block], 0)

    for column, (name, own) in enumerate(zip(names, encoder.encoders, strict=True)):
        if (first := encoder.starts[column]) == encoder.starts[column + 1]:
            continue
        if isinstance(own, NumberEncoder):
            knots = own.middle + own.unit * (splines.knots[first] if own.unit else np.zeros(1))
            keys = [*(("knot", "", knot) for knot in knots), ("missing", "", np.nan)]
            *logs, usual = heights(column, np.r_[knots, np.nan, own.middle])
        elif isinstance(own, LevelEncoder):
            keys = [("level", level, np.nan) for level in own.levels]
            keys += [("other", "", np.nan), ("missing", "", np.nan)]
            codes = np.r_[np.arange(len(own.levels) + 1), -1]
            logs = list(heights(column, Labels([*own.levels, "\0"], codes)))
            usual = logs[0]
        else:
            raise ValueError(
                f"A rating table cannot list column {name!r}, which holds dates or free text. "
                "Fit on numbers or labels made from it."
            )
        base += usual
        entries += [(name, *key, np.exp(log - usual)) for key, log in zip(keys, logs, strict=True)]
    *texts, places, factors = zip(("", "base", "", np.nan, np.exp(base)), *entries, strict=True)
    columns, kinds, levels = (np.array(each, dtype=object) for each in texts)
    return RatingTable(columns, kinds, levels, np.array(places), np.array(factors))
