"""A forest whose leaves give both a mean and one outcome seen in training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.storage import schema
from ogive.tabular._predictors._base import FeaturePredictor, Features

_BLOCK = 512  # rows that descend together, within the fastest cache


@schema(
    "tabular.Forest",
    roots="int[:]",
    columns="int16[:]",
    cuts="float32[:]",
    links="int32[:]",
    outcomes="float[:]",
)
@dataclass
class Forest(FeaturePredictor):
    """Nodes of every tree, end to end.

    A row goes to node `links[i]`, or the next if its feature `columns[i]` exceeds `cuts[i]`. In a
    leaf the column is -1, the cut is the mean, and the link is a place in `outcomes`.
    """

    roots: Indices
    columns: NDArray[np.int16]
    cuts: NDArray[np.float32]
    links: NDArray[np.int32]
    outcomes: Floats

    def predict(self, features: Features) -> Floats:
        return self._visit(features)[0]

    def predict_with_draws(self, features: Features) -> tuple[Floats, Floats]:
        """The means, and (rows, trees) sorted outcomes of training rows that resemble each row."""
        means, places = self._visit(features)
        draws = self.outcomes.take(places.T)
        draws.sort(axis=1)
        return means, draws

    def _visit(self, features: Features) -> tuple[Floats, NDArray[np.int32]]:
        sums, rows = np.zeros(len(features)), np.empty((len(self.roots), len(features)), np.int32)
        nodes = (self.roots, self.columns, self.cuts, self.links)
        _descend(np.ascontiguousarray(features), *nodes, sums, rows)
        return sums / len(self.roots), rows


@kernel
def _descend(
    features: Any, roots: Any, columns: Any, cuts: Any, links: Any, sums: Any, rows: Any
) -> None:
    """Move many rows down one level at a time, so that their memory reads overlap."""
    flat, width = features.reshape(-1), np.uint64(features.shape[1])
    nodes, active = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for tree in range(len(roots)):
        for start in range(0, len(features), _BLOCK):
            size, block = min(_BLOCK, len(features) - start), flat[start * features.shape[1] :]
            for i in range(size):
                nodes[i], active[i] = roots[tree], i
            count = np.uint64(size if columns[roots[tree]] >= 0 else 0)
            while count:
                kept = np.uint64(0)
                for k in range(count):
                    row = active[k]
                    node = nodes[row]
                    value = block[row * width + np.uint16(columns[node])]
                    child = np.uint32(links[node] + (value > cuts[node]))
                    nodes[row], active[kept] = child, row
                    kept += np.uint64(columns[child] >= 0)
                count = kept
            block_sums, block_rows = sums[start:], rows[tree, start:]
            for i in range(size):
                block_sums[i] += cuts[nodes[i]]
                block_rows[i] = links[nodes[i]]
