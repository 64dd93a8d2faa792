"""Transforms of the outcome and of the features, on which experts learn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from ogive._jit import inline
from ogive._typing import Floats, Indices
from ogive.storage import schema
from ogive.tabular._predictors import Features


@schema(
    "tabular.TargetTransform",
    kind="'identity' | 'sqrt' | 'log' | 'asinh' | 'logit'",
    origin="float",
    unit="float",
    centre="float",
    width="float",
)
@dataclass(frozen=True)
class TargetTransform:
    """`(f((y - origin) / unit) - centre) / width`, where `kind` names the function f."""

    kind: str
    origin: float = 0.0
    unit: float = 1.0
    centre: float = 0.0
    width: float = 1.0

    def forward(self, y: Floats) -> Floats:
        """From the outcome's units to the transformed scale."""
        ratio = y if self._is_in_own_units else (y - self.origin) / self.unit
        if self.kind == "sqrt":
            ratio = np.sign(ratio) * np.sqrt(np.abs(ratio))
        elif self.kind == "log":
            ratio = np.log(np.maximum(ratio, 1e-300))
        elif self.kind == "asinh":
            ratio = np.arcsinh(ratio)
        elif self.kind == "logit":
            ratio = logit(ratio)
        return (ratio - self.centre) / self.width

    def backward(self, transformed: Floats) -> Floats:
        """The inverse of `forward`, kept finite."""
        value = self.centre + self.width * transformed
        if self.kind == "sqrt":
            value = value * np.abs(value)
        elif self.kind == "log":
            value = np.exp(np.minimum(value, 100))
        elif self.kind == "asinh":
            value = np.sinh(within(value, -100, 100))
        elif self.kind == "logit":
            value = expit(value)
        return value if self._is_in_own_units else self.origin + self.unit * value

    @cached_property
    def _is_in_own_units(self) -> bool:
        return self.origin == 0 and self.unit == 1


@schema(
    "tabular.FeatureTransform",
    columns="int[:]",
    compressed="int[:]",
    origins="float32[:]",
    units="float32[:]",
    gains="float32[:]",
    shifts="float32[:]",
)
@dataclass
class FeatureTransform:
    """Keeps `columns`, and draws in the long tails of those at the places `compressed`.

    Those become `gains * asinh((x - origins) / units) - shifts`.
    """

    columns: Indices
    compressed: Indices
    origins: Features
    units: Features
    gains: Features
    shifts: Features

    def __call__(self, features: Features) -> Features:
        kept = features.take(self.columns, axis=1)
        if len(self.compressed):
            image = kept.take(self.compressed, axis=1) - self.origins
            image /= self.units
            np.arcsinh(image, image)
            image *= self.gains
            image -= self.shifts
            kept.T[self.compressed] = image.T
        return kept


@inline
def neighbours(anchors: Floats, x: float) -> tuple[int, int, float]:
    """The anchors on either side of x, and how far along it is. Past an end, both are that end."""
    below, above = 0, len(anchors)
    while above - below > 1:
        middle = (below + above) >> 1
        below, above = (middle, above) if anchors[middle] <= x else (below, middle)
    if above == len(anchors) or x < anchors[below]:
        return below, below, 0.0
    return below, above, (x - anchors[below]) / (anchors[above] - anchors[below])


def within(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """As `np.clip`, whose own checks cost more than its work on a few rows."""
    return np.minimum(np.maximum(values, low), high)
