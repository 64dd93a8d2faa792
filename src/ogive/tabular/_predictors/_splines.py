"""Readable predictors: a straight line, a linear spline for each feature, and pairs of features."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.storage import schema
from ogive.tabular._predictors._base import FeaturePredictor, Features


@schema("tabular.Linear", offset="float", coef="float[:]")
@dataclass
class Linear(FeaturePredictor):
    """`offset + features @ coef`."""

    offset: float
    coef: Floats

    def predict(self, features: Features | Floats) -> Floats:
        return self.offset + features @ self.coef


@schema(
    "tabular.Splines",
    offset="float",
    columns="int[:]",
    knots="list[float[:]]",
    heights="list[float[:]]",
)
@dataclass
class Splines(FeaturePredictor):
    """`offset` plus, for each of `columns`, the broken line through its `knots` and `heights`."""

    offset: float
    columns: Indices
    knots: list[Floats]
    heights: list[Floats]

    def predict(self, features: Features) -> Floats:
        total = np.empty(len(features))
        _sum_splines(np.ascontiguousarray(features), float(self.offset), *self._end_to_end, total)
        return total

    @cached_property
    def _end_to_end(self) -> tuple[Indices, Floats]:
        """Each line's column, first knot and last; and each knot's place, height and slope."""
        stops = np.cumsum([len(each) for each in self.knots], dtype=np.intp)
        lines = np.column_stack([self.columns, np.append(0, stops)[:-1], stops - 1])
        x, y = (np.concatenate([np.empty(0), *each]) for each in (self.knots, self.heights))
        runs, rises = np.diff(x, append=x[-1:]), np.diff(y, append=y[-1:])
        slopes = np.divide(rises, runs, out=np.zeros(len(x)), where=runs > 0)
        return lines.astype(np.intp), np.array([x, y, slopes])


@kernel
def _sum_splines(features: Any, offset: float, lines: Any, knots: Any, total: Any) -> None:
    for row in range(len(total)):
        value = offset
        for line in range(len(lines)):
            at, last = lines[line, 1], lines[line, 2]
            x = min(max(features[row, lines[line, 0]], knots[0, at]), knots[0, last])
            count = last - at + 1
            while count > 1:  # to the last knot that is not past x
                half = count >> 1
                at, count = at + half * (knots[0, at + half] <= x), count - half
            value += knots[1, at] + knots[2, at] * (x - knots[0, at])
        total[row] = value


@schema("tabular.SingleIndex", line="tabular.Linear", knots="float[:]", heights="float[:]")
@dataclass
class SingleIndex(FeaturePredictor):
    """A straight `line`, bent by the broken line through `knots` and `heights`."""

    line: Linear
    knots: Floats
    heights: Floats

    def predict(self, features: Features) -> Floats:
        return np.interp(self.line.predict(features), self.knots, self.heights)


@schema("tabular.PairProducts", pairs="int[:, :]", bound="float", mean_square="float")
@dataclass
class PairProducts:
    """Four terms for each pair: (line, square) of one feature times (line, square) of the other.

    `pairs` is (2, k). Lines are `squashed` within `bound`, and squares lose their `mean_square`.
    """

    pairs: Indices
    bound: float = 3.0
    mean_square: float = 0.7

    def __call__(self, features: Features) -> Floats:
        columns, places = self.distinct
        first, second = self.terms(features, columns).take(places, axis=0)
        return (first[:, :, None] * second[:, None]).reshape(-1, len(features)).T

    def terms(self, features: Features, columns: Indices) -> Floats:
        """(columns, 2, rows): the line and the square."""
        terms = np.empty((len(columns), 2, len(features)))
        values = np.ascontiguousarray(features.take(columns, 1), float)
        _fill_terms(values, float(self.bound), float(self.mean_square), terms)
        return terms

    @cached_property
    def distinct(self) -> tuple[Indices, Indices]:
        """The features that are in any pair, and `pairs` as places among them."""
        columns, places = np.unique(self.pairs, return_inverse=True)
        return columns, places.reshape(self.pairs.shape)


@schema("tabular.KnotProducts", knots="list[float[:]]")
@dataclass
class KnotProducts(PairProducts):
    """The same at each feature's `knots`, and straight between, so that a table can list them."""

    knots: list[Floats] = field(default_factory=list)

    def table(self, column: int) -> Floats:
        """(knots, 2): the line and the square."""
        knots: Any = self.knots[column][:, None]
        return super().terms(knots, np.zeros(1, np.intp))[0].T

    def terms(self, features: Features, columns: Indices) -> Floats:
        return np.array(
            [
                [np.interp(features[:, k], self.knots[k], t) for t in self.table(k).T]
                for k in columns
            ]
        )


@schema(
    "tabular.Interactions",
    splines="tabular.Splines",
    products="tabular.PairProducts",
    coef="float[:]",
)
@dataclass
class Interactions(FeaturePredictor):
    """`splines(features) + products(features) @ coef`."""

    splines: Splines
    products: PairProducts
    coef: Floats

    def predict(self, features: Features) -> Floats:
        columns, form = self._quadratic_form
        terms = self.products.terms(features, columns).reshape(len(form), len(features))
        return self.splines.predict(features) + np.add.reduce(form.dot(terms) * terms)

    @cached_property
    def _quadratic_form(self) -> tuple[Indices, Floats]:
        """The features in any pair, and the coefficient of each product of two of their terms."""
        columns, places = self.products.distinct
        form = np.zeros((len(columns), len(columns), 2, 2))
        np.add.at(form, tuple(places), self.coef.reshape(-1, 2, 2))
        return columns, form.swapaxes(1, 2).reshape(2 * len(columns), 2 * len(columns))


def squashed(values: Any, bound: float) -> Any:
    """Nearly the values themselves, but never beyond `bound`, so that their powers stay small."""
    return values / np.sqrt(1 + values * values / (bound * bound))


_squashed = inline(squashed)


@kernel
def _fill_terms(values: Floats, bound: float, mean_square: float, terms: Floats) -> None:
    for k in range(len(terms)):
        for row in range(len(values)):
            line = _squashed(values[row, k], bound)
            terms[k, 0, row], terms[k, 1, row] = line, line * line - mean_square
