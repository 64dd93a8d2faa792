"""The scale of a prediction: how far from the stack's location the outcome tends to fall."""

from dataclasses import dataclass

import numpy as np

from ogive._typing import Floats, Indices
from ogive.storage import schema
from ogive.tabular._model._transforms import FeatureTransform, within
from ogive.tabular._predictors import FeaturePredictor, Features, added


@schema(
    "tabular.Scale",
    middles="float32[:]",
    units="float32[:]",
    columns="int[:]",
    transform="tabular.FeatureTransform",
    terms="list[tabular.Predictor]",
    limits="tuple[float, float]",
)
@dataclass
class ScaleModel:
    """The mean absolute error: the exponential of a sum of `terms`, kept within `limits`.

    Their inputs are the stack's `(signals - middles) / units`, and then the features in `columns`.
    """

    middles: Features
    units: Features
    columns: Indices
    transform: FeatureTransform
    terms: list[FeaturePredictor]
    limits: tuple[float, float]

    def predict(self, features: Features, signals: Features) -> Floats:
        signals = (signals - self.middles) / self.units
        inputs = self.transform(np.concatenate([signals, features.take(self.columns, axis=1)], 1))
        return np.exp(within(added([term.predict(inputs) for term in self.terms]), *self.limits))


@schema("tabular.ConstantScale", size="float")
@dataclass
class ConstantScale:
    """The same mean absolute error for every row."""

    size: float

    def predict(self, features: Features, signals: Features) -> Floats:
        return np.full(len(features), self.size)
