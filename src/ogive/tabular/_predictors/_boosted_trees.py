"""A sum of oblivious trees, which ask every row the same few questions.

A tree of depth d is d (feature, cut) pairs and 2^d values, so finding the leaves vectorises.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.storage import schema
from ogive.tabular._predictors._base import FeaturePredictor, Features

_ROWS_AT_ONCE = 512  # so that they stay in the fastest cache
_LANES = 16  # rows that vector instructions take together


@schema(
    "tabular.BoostedTrees",
    offset="float",
    columns="int[:, :]",
    cuts="float32[:, :]",
    steps="int[:, :] | float32[:, :]",
    units="float32[:]",
)
@dataclass
class BoostedTrees(FeaturePredictor):
    """`columns` and `cuts` are (trees, depth), and `steps` is (trees, 2^depth), in `units`."""

    offset: float
    columns: Indices
    cuts: NDArray[np.float32]
    steps: NDArray[Any]
    units: NDArray[np.float32]

    @cached_property
    def values(self) -> NDArray[np.float32]:
        """What each leaf adds."""
        return self.steps * self.units[:, None]

    def predict(self, features: Features) -> Floats:
        out, leaves = np.zeros(len(features)), np.empty(_ROWS_AT_ONCE, np.uint32)
        by_column = np.ascontiguousarray(features.T)
        _add_trees(by_column, self.columns, self.cuts, self.values, leaves, out)
        return out + self.offset

    @classmethod
    def joined(cls, members: list[Any]) -> list[FeaturePredictor]:
        if len({each.columns.shape[1] for each in members}) > 1:
            return members
        fields = zip(*((m.columns, m.cuts, m.steps, m.units) for m in members), strict=True)
        return [cls(sum(each.offset for each in members), *map(np.concatenate, fields))]


@kernel
def _add_trees(by_column: Any, columns: Any, cuts: Any, values: Any, leaves: Any, out: Any) -> None:
    """Add each tree's value for each row to `out`. `by_column` is (features, rows)."""
    together = len(out) - len(out) % _LANES
    for row in range(together, len(out)):
        total = 0.0
        for tree in range(len(values)):
            leaf = 0
            for level in range(columns.shape[1]):
                x = by_column[np.uint64(columns[tree, level]), np.uint64(row)]
                leaf = 2 * leaf + (x > cuts[tree, level])
            total += values[tree, np.uint64(leaf)]
        out[row] += total
    for start in range(0, together, _ROWS_AT_ONCE):
        sums = out[start : min(start + _ROWS_AT_ONCE, together)]
        for tree in range(len(values)):
            for i in range(len(sums)):
                leaves[i] = 0
            for level in range(columns.shape[1]):
                feature, cut = by_column[columns[tree, level], start:], cuts[tree, level]
                for i in range(len(sums)):
                    leaves[i] = np.uint32(2 * leaves[i] + (feature[i] > cut))
            steps = values[tree]
            for i in range(len(sums)):
                sums[i] += steps[leaves[i]]
