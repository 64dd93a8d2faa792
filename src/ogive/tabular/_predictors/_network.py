"""A small neural network."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._jit import inline, kernel
from ogive._typing import Floats
from ogive.storage import schema
from ogive.tabular._predictors._base import FeaturePredictor, Features

_ROWS_AT_ONCE = 256  # so that their signals stay in the cache


@schema("tabular.Network", layers="list[float32[:, :]]", reach="float")
@dataclass
class Network(FeaturePredictor):
    """Layers of shape (inputs + 1, outputs), with the biases last. Inputs stop at `reach`."""

    layers: list[NDArray[np.float32]]
    reach: float

    def predict(self, features: Features) -> Floats:
        return self._alone.predict(features)

    @cached_property
    def _alone(self) -> FeaturePredictor:
        return self.joined([self])[0]

    @classmethod
    def joined(cls, members: list[Any]) -> list[FeaturePredictor]:
        if len({(each.reach, *map(np.shape, each.layers)) for each in members}) > 1:
            return members
        layers = [np.array(each) for each in zip(*(m.layers for m in members), strict=True)]
        weights, biases = [w[:, :-1].copy() for w in layers], [w[:, -1:].copy() for w in layers]
        return [_NetworkSum(weights, biases, members[0].reach)]


@dataclass
class _NetworkSum(FeaturePredictor):
    """The sum of networks of one shape. The first axis of each layer's arrays counts them."""

    weights: list[NDArray[np.float32]]
    biases: list[NDArray[np.float32]]
    reach: float

    def predict(self, features: Features) -> Floats:
        inputs = np.minimum(np.maximum(features, -self.reach), self.reach)
        sums = np.empty(len(features))
        for start in range(0, len(sums), _ROWS_AT_ONCE):
            signal = inputs[start : start + _ROWS_AT_ONCE]
            for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
                signal = signal @ weights
                _activate_each(signal, biases)
            outputs = signal @ self.weights[-1] + self.biases[-1]
            np.add.reduce(outputs, (0, 2), float, out=sums[start : start + _ROWS_AT_ONCE])
        return sums


@inline
def _ramp(z: Any) -> tuple[Any, Any]:
    """z (1 + z / sqrt(z^2 + 2)) / 2, a smooth ramp that needs no exponential, and its slope."""
    half, one, two = np.float32(0.5), np.float32(1), np.float32(2)
    inverse = one / np.sqrt(z * z + two)
    gate = half + half * z * inverse
    return z * gate, gate + z * inverse * inverse * inverse


@kernel
def activate(signal: Any, biases: Any, slopes: Any) -> None:
    """In place, add the biases and take the ramp, noting its slopes."""
    for i in range(len(signal)):
        for j in range(len(biases)):
            signal[i, j], slopes[i, j] = _ramp(signal[i, j] + biases[j])


@kernel
def _activate_each(signal: Any, biases: Any) -> None:
    """The same for (networks, rows, units), with no slopes."""
    for k in range(len(signal)):
        for i in range(signal.shape[1]):
            for j in range(signal.shape[2]):
                signal[k, i, j] = _ramp(signal[k, i, j] + biases[k, 0, j])[0]
