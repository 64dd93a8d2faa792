"""The groups that a solver is working on, and their Gram matrix. The key is in `_design`."""

from functools import partial

import numpy as np

from ogive._typing import Floats, Indices
from ogive.solvers._symmetric import mirror
from ogive.solvers._working_set import largest
from ogive.solvers.grouped._columns import boundaries, in_pieces
from ogive.solvers.grouped._design import MOST_COORDINATES, Design

# A matrix product does this many multiplications in the time that a pass over X takes for one.
_PRODUCTS_AT_ONCE = 12
_CLOSE = 0.9


class WorkingSet:
    """The Gram matrix of a growing set of groups, and its products with `targets` (q, T).

    Everything is taken after projection, which `targets` must already have had.
    """

    def __init__(self, design: Design, targets: Floats):
        self.design, self.targets = design, targets
        self.groups = np.empty(0, np.intp)
        self.starts = np.zeros(1, np.intp)
        self.gram = np.empty((0, 0))
        self.cross = np.empty((0, len(targets)))
        self._overlap = np.empty((0, len(design.free)))

    def add(self, new: Indices) -> None:
        """Append groups that are not yet members."""
        if new.size == 0:
            return
        groups = np.concatenate([self.groups, new])
        starts = boundaries(self.design.sizes[groups])
        old, size = self.starts[-1], starts[-1]
        if size > MOST_COORDINATES:
            raise ValueError(
                f"The fit needs more than {MOST_COORDINATES:,} terms at once. Raise the penalty."
            )
        gram = np.zeros((size, size))
        cross = np.zeros((size - old, len(self.targets)))
        overlap = np.zeros((size - old, len(self.design.free)))
        for rows, block in self.design.blocks(groups):
            fresh = block[old:]
            add = partial(_add_products, gram, block, old)
            in_pieces(add, size - old, block.size // _PRODUCTS_AT_ONCE)
            cross += fresh @ self.targets[:, rows].T
            overlap += fresh @ self.design.free[:, rows].T
        self._overlap = np.vstack([self._overlap, overlap])
        gram[old:] -= overlap @ self._overlap.T
        gram[:old, :old] = self.gram
        mirror(gram[None], old)
        self.groups, self.starts, self.gram = groups, starts, gram
        self.cross = np.vstack([self.cross, cross])

    def admit(self, pressure: Floats) -> bool:
        """Add the outsiders whose constraints are most broken, which is above a pressure of 1."""
        pressure = pressure.copy()
        pressure[self.groups] = 0.0
        if not pressure.max(initial=0.0) > 1 + 1e-10:
            return False
        # Those close to the limit come too: they are the likeliest cause of another round.
        close = np.flatnonzero(pressure > _CLOSE)
        self.add(close[strongest(pressure[close], max(24, self.groups.size))])
        return True

    def padded(self, coordinates: Floats) -> Floats:
        """Coordinates from before the set grew, with zeros for the new members."""
        return np.concatenate([coordinates, np.zeros(self.starts[-1] - coordinates.size)])


def strongest(scores: Floats, count: int) -> Indices:
    """Sorted positions of the largest scores. Ties up to rounding go to the lowest position."""
    return np.sort(largest(scores, count))


def _add_products(gram: Floats, block: Floats, old: int, piece: slice) -> None:
    """Add to some of the new rows of the lower triangle."""
    rows = slice(old + piece.start, old + piece.stop)
    gram[rows, : rows.start] += block[rows] @ block[: rows.start].T
    gram[rows, rows] += block[rows] @ block[rows].T
