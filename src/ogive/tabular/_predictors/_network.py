"""A small neural network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._jit import kernel
from ogive._typing import Floats
from ogive.storage import schema
from ogive.tabular._predictors._base import FeaturePredictor, Features


@schema("tabular.Network", layers="list[float32[:, :]]", reach="float")
@dataclass
class Network(FeaturePredictor):
    """Layers of shape (inputs + 1, outputs), with the biases last. Inputs stop at `reach`."""

    layers: list[NDArray[np.float32]]
    reach: float

    def predict(self, features: Features) -> Floats:
        signal = np.clip(features, -self.reach, self.reach)
        for layer in self.layers[:-1]:
            signal = signal @ layer[:-1]
            activate(signal, layer[-1], np.empty_like(signal))
        return (signal @ self.layers[-1][:-1, 0] + self.layers[-1][-1]).astype(np.float64)


@kernel
def activate(signal: Any, biases: Any, slopes: Any) -> None:
    """In place, z (1 + z / sqrt(z^2 + 2)) / 2: a smooth ramp that needs no exponential."""
    half, one, two = np.float32(0.5), np.float32(1), np.float32(2)
    for i in range(len(signal)):
        for j in range(len(biases)):
            z = signal[i, j] + biases[j]
            inverse = one / np.sqrt(z * z + two)
            gate = half + half * z * inverse
            signal[i, j], slopes[i, j] = z * gate, gate + z * inverse * inverse * inverse
