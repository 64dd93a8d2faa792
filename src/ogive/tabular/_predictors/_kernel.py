"""A kernel machine.

The kernel is `1 / (1 + r^2)^2`: a blend of Gaussians of many widths, with no exponential to take.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats
from ogive.storage import schema
from ogive.tabular._predictors._base import FeaturePredictor, Features

_BLOCK_CELLS = 120_000  # of the kernel, which then stays in the cache


@schema(
    "tabular.KernelMachine",
    precisions="float[:]",
    centres="float[:, :]",
    coef="float[:]",
    offset="float",
)
@dataclass
class KernelMachine(FeaturePredictor):
    """`offset + k(features * precisions, centres) @ coef`."""

    precisions: Floats
    centres: Floats
    coef: Floats
    offset: float

    def predict(self, features: Features) -> Floats:
        points, sums = features * self.precisions, np.empty(len(features))
        step = max(_BLOCK_CELLS // len(self.centres), 1)
        for start in range(0, len(sums), step):
            block = kernel_matrix(points[start : start + step], self.centres, self._lengths)
            block.dot(self.coef, sums[start : start + step])
        return sums + self.offset

    @cached_property
    def _lengths(self) -> Floats:
        return np.vecdot(self.centres, self.centres)


def kernel_matrix(points: Floats, centres: Floats, lengths: Floats | None = None) -> Floats:
    """The kernel between each point and each centre, whose squared `lengths` may be known."""
    products = points @ centres.T
    lengths = np.vecdot(centres, centres) if lengths is None else lengths
    _products_to_kernel(products, np.vecdot(points, points), lengths)
    return products


@kernel
def _products_to_kernel(products: Any, row_lengths: Any, column_lengths: Any) -> None:
    for i in range(len(row_lengths)):
        row = products[i]
        for j in range(len(column_lengths)):
            base = 1 + row_lengths[i] + column_lengths[j] - 2 * row[j]
            row[j] = 1 / (base * base) if base > 1 else 1.0
