"""The components of the mixture. Each turns the stack's predictions for a row into quantiles."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats
from ogive.storage import base_schema, schema
from ogive.tabular._model._stack import Predictions
from ogive.tabular._model._transforms import TargetTransform, neighbours, within

_STEP = np.array([0, 1e-6])
_NONE = np.empty(0)


@schema("tabular.LocalQuantiles", anchors="float[:]", table="float[:, :]")
@dataclass
class LocalQuantiles:
    """A row of quantiles for each of the locations `anchors`, and straight lines between."""

    anchors: Floats
    table: Floats

    def at(self, places: Floats, shifts: Floats = _NONE, scales: Floats = _NONE) -> Floats:
        """(rows, levels) quantiles at these places, times any `scales`, plus any `shifts`."""
        out = np.empty((len(places), self.table.shape[1]))
        anchors, table, places = map(np.ascontiguousarray, (self.anchors, self.table, places))
        _read_between(anchors, table, places, shifts, scales, out)
        return out


@kernel
def _read_between(
    anchors: Floats, table: Floats, places: Floats, shifts: Floats, scales: Floats, out: Floats
) -> None:
    for row in range(len(out)):
        below, above, share = neighbours(anchors, places[row])
        shift, scale = shifts[row] if len(shifts) else 0.0, scales[row] if len(scales) else 1.0
        for k in range(out.shape[1]):
            value = table[below, k] + share * (table[above, k] - table[below, k])
            out[row, k] = shift + scale * value


@base_schema("tabular.Component", source="str")
@dataclass
class Component(ABC):
    """A distribution for each row, built on the member of the stack that `source` names."""

    source: str

    @abstractmethod
    def quantiles(self, predictions: Predictions, target: TargetTransform) -> Floats:
        """(rows, levels) quantiles in the outcome's units."""


@schema(
    "tabular.ScaledErrors",
    shape="tabular.LocalQuantiles",
    least="tuple[float, float]",
    largest="tuple[float, float]",
    along="'location' | 'scale'",
)
@dataclass
class ScaledErrors(Component):
    """The location, plus the scale times a standard shape of the errors, which varies `along` one.

    Past the `least` or `largest` (standard error, transformed outcome) seen, the tail goes on in a
    straight line. Undoing a logarithm out there would let values that no row supports set the mean.
    """

    shape: LocalQuantiles
    largest: tuple[float, float]
    least: tuple[float, float] = (-np.inf, -np.inf)
    along: str = "location"

    def quantiles(self, predictions: Predictions, target: TargetTransform) -> Floats:
        locations, scale = predictions.locations[self.source], predictions.scale
        places = np.log(scale) if self.along == "scale" else locations
        values = self.shape.at(places, locations, scale)
        if target.kind == "identity":
            return target.backward(values)
        location, scale = locations[:, None], scale[:, None]
        top = np.maximum(np.minimum(location + scale * self.largest[0], self.largest[1]), location)
        turns = np.minimum(values, top)
        onward = _slope(target, top) * (values - turns)
        if target.kind == "asinh":  # the others shrink as they fall
            bottom = np.maximum(location + scale * self.least[0], self.least[1])
            bottom = np.minimum(bottom, location)
            onward += _slope(target, bottom) * np.minimum(values - bottom, 0)
            turns = np.maximum(turns, bottom)
        return target.backward(turns) + onward


def _slope(target: TargetTransform, at: Floats) -> Floats:
    """Of the outcome, at a column of transformed values."""
    pair = target.backward(at + _STEP)
    return (pair[:, 1:] - pair[:, :1]) / _STEP[1]


@schema("tabular.Analogues", shape="tabular.LocalQuantiles", seen="tuple[float, float]")
@dataclass
class Analogues(Component):
    """The outcomes that followed similar locations, shifted past those `seen`. Ties stay exact."""

    shape: LocalQuantiles
    seen: tuple[float, float]

    def quantiles(self, predictions: Predictions, target: TargetTransform) -> Floats:
        locations = predictions.locations[self.source]
        both = target.backward(np.array([locations, within(locations, *self.seen)]))
        return self.shape.at(locations, both[0] - both[1])


@schema("tabular.ForestDraws", levels="float[:]")
@dataclass
class ForestDraws(Component):
    """A quantile regression forest: one training outcome from each tree."""

    levels: Floats

    def quantiles(self, predictions: Predictions, target: TargetTransform) -> Floats:
        draws = predictions.draws[self.source]
        if (count := draws.shape[1]) not in self._places:
            place = np.clip(self.levels * (count + 1) - 1, 0, count - 1)
            below = np.minimum(place.astype(np.intp), count - 2)
            self._places[count] = below, below + 1, place - below
        below, above, share = self._places[count]
        low, high = draws.take(below, axis=1), draws.take(above, axis=1)
        return np.minimum(low + share * (high - low), high)

    @cached_property
    def _places(self) -> dict[int, tuple[np.ndarray, ...]]:
        """For a number of draws, the two that each level lies between, and how far along."""
        return {}


@schema("tabular.OwnForecast")
@dataclass
class OwnForecast(Component):
    """The forecast of a user's probabilistic model."""

    def quantiles(self, predictions: Predictions, target: TargetTransform) -> Floats:
        return predictions.quantiles[self.source]
