"""Trees of any shape: a forest whose leaves give a mean and a typical outcome, and a plain sum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.storage import schema
from ogive.tabular._predictors._base import FeaturePredictor, Features

_BLOCK = 512  # walkers that descend together, within the fastest cache
_LINK, _CUT = np.uint64(1), np.uint64(2)  # their places after a node's column


@schema(
    "tabular.Forest",
    roots="int[:]",
    columns="int[:]",
    bins="int[:]",
    cuts="float32[:, :]",
    draws="int[:]",
    shifts="int[:] | float32[:]",
    step="float",
    outcomes="float[:]",
    heights="float[:]",
)
@dataclass
class Forest(FeaturePredictor):
    """Trees end to end, each from its place in `roots` and level by level, in small integers.

    `columns` has each node's feature, or -1 in a leaf. `bins` has a number for each other node: a
    row goes right if its feature exceeds `cuts[column, bin]`. `draws` and `shifts` have one for
    each leaf: its outcome is `outcomes[draw]`, and its mean `heights[draw] + step * shift`.
    """

    roots: Indices
    columns: NDArray[np.integer]
    bins: NDArray[np.integer]
    cuts: NDArray[np.float32]
    draws: NDArray[np.integer]
    shifts: NDArray[Any]
    step: float
    outcomes: Floats
    heights: Floats

    def predict(self, features: Features) -> Floats:
        return self._visit(features)[0]

    def predict_with_draws(self, features: Features) -> tuple[Floats, Floats]:
        """The means, and (rows, trees) sorted outcomes of the leaves that each row falls in."""
        means, places = self._visit(features)
        draws = self.outcomes.take(places.T)
        draws.sort(axis=1)
        return means, draws

    def _visit(self, features: Features) -> tuple[Floats, NDArray[np.int32]]:
        sums, rows = _walk(features, self.roots, self._nodes)
        return sums / len(self.roots), rows

    @cached_property
    def _nodes(self) -> tuple[Any, Any]:
        """For each node its column, its cut and its left child, or -1, its mean and its draw."""
        forks, leaves = np.flatnonzero(self.columns >= 0), np.flatnonzero(self.columns < 0)
        cuts, links = (np.empty(len(self.columns), dtype) for dtype in (np.float32, np.int32))
        cuts[forks] = self.cuts[self.columns[forks], self.bins]
        cuts[leaves] = self.heights[self.draws] + self.step * self.shifts
        # Before a fork's children lie two for each earlier fork, and the roots so far.
        trees = np.diff(np.searchsorted(forks, self.roots), append=len(forks))
        links[forks] = 2 * np.arange(len(forks)) + np.repeat(np.arange(len(trees)) + 1, trees)
        links[leaves] = self.draws
        return _side_by_side(self.columns, cuts, links)


@schema("tabular.TreeSum", roots="int[:]", columns="int16[:]", cuts="float32[:]", links="int32[:]")
@dataclass
class TreeSum(FeaturePredictor):
    """The sum of trees whose nodes lie end to end, each tree's from its place in `roots`.

    A row goes to node `links[i]`, or the next if its feature `columns[i]` exceeds `cuts[i]`. In a
    leaf the column is -1, and the cut is the value.
    """

    roots: Indices
    columns: NDArray[np.int16]
    cuts: NDArray[np.float32]
    links: NDArray[np.int32]

    def predict(self, features: Features) -> Floats:
        return _walk(features, self.roots, self._nodes, with_links=False)[0]

    def leaves(self, features: Features) -> NDArray[np.int32]:
        """(trees, rows): the link of the leaf that each row falls in."""
        return _walk(features, self.roots, self._nodes)[1]

    @cached_property
    def _nodes(self) -> tuple[Any, Any]:
        return _side_by_side(self.columns, self.cuts, self.links)


def _side_by_side(columns: Any, cuts: Any, links: Any) -> tuple[Any, Any]:
    """Each node's three numbers together, for one read of memory: as integers, and as floats."""
    table = np.empty((len(columns), 3), np.int32)
    floats = table.view(np.float32)
    table[:, 0], table[:, _LINK], floats[:, _CUT] = columns, links, cuts
    return table.ravel(), floats.ravel()


def _walk(
    features: Features, roots: Indices, nodes: tuple[Any, Any], with_links: bool = True
) -> tuple[Floats, NDArray[np.int32]]:
    """For each row the sum of its leaves, and their links as (trees, rows)."""
    count, width = features.shape
    sums, links = np.zeros(count), np.empty((len(roots) * with_links, count), np.int32)
    _descend(features.ravel(), width, roots, *nodes, sums, links, np.empty((4, _BLOCK), np.uint32))
    return sums, links


@kernel
def _descend(
    flat: Any, width: int, roots: Any, table: Any, floats: Any, sums: Any, rows: Any, work: Any
) -> None:
    """Add each tree's leaf to `sums`, and note its link in `rows` unless that is empty.

    Many walkers move down one level at a time, so that their memory reads overlap. Each is a row in
    a tree: the fewer the rows, the more trees are walked together.
    """
    nodes, active, offsets, goes_on = work[0], work[1], work[2], work[3]
    together = max(_BLOCK // max(len(sums), 1), 1)
    row = 0
    for walker in range(_BLOCK):
        offsets[walker] = row * width
        row = row + 1 if row + 1 < len(sums) else 0
    for first in range(0, len(roots), together):
        n_trees = min(together, len(roots) - first)
        for start in range(0, len(sums), _BLOCK):
            size, block = min(_BLOCK, len(sums) - start), flat[start * width :]
            count = np.uint64(0)
            for tree in range(n_trees):
                root, base = 3 * roots[first + tree], np.uint64(tree * size)
                for i in range(np.uint64(size)):
                    nodes[base + i], active[count + i] = root, base + i
                count += np.uint64(size if table[root] >= 0 else 0)
            while count:
                kept = np.uint64(0)
                for k in range(count):
                    at = active[k]
                    node = np.uint64(nodes[at])
                    value = block[offsets[at] + np.uint16(table[node])]
                    child = np.uint32(3 * (table[node + _LINK] + (value > floats[node + _CUT])))
                    nodes[at], goes_on[k] = child, table[child] >= 0
                # A loop of its own, or each step above would wait for the memory read before it.
                for k in range(count):
                    active[kept] = active[k]
                    kept += np.uint64(goes_on[k])
                count = kept
            block_sums = sums[start:]
            for tree in range(n_trees):
                leaves = nodes[tree * size :]
                for i in range(size):
                    block_sums[i] += floats[leaves[i] + _CUT]
                for i in range(size if len(rows) else 0):
                    rows[first + tree, start + i] = table[leaves[i] + _LINK]
