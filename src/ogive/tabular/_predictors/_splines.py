"""Readable predictors: a straight line, a linear spline for each feature, and pairs of features."""

from dataclasses import dataclass

import numpy as np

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
        total = np.full(len(features), self.offset)
        for column, knots, heights in zip(self.columns, self.knots, self.heights, strict=True):
            total += np.interp(features[:, column], knots, heights)
        return total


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
        columns, places = np.unique(self.pairs, return_inverse=True)
        lines = squashed(features.T[columns], self.bound)
        terms = np.stack([lines, lines * lines - self.mean_square], axis=1)
        first, second = terms[places.reshape(self.pairs.shape)]
        return (first[:, :, None] * second[:, None]).reshape(-1, len(features)).T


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
        return self.splines.predict(features) + self.products(features) @ self.coef


def squashed(features: Features, bound: float) -> Floats:
    """Nearly the features themselves, but never beyond `bound`, so that their powers stay small."""
    values = features.astype(np.float64)
    return values / np.sqrt(1 + values * values / bound**2)
