"""An axis cut into cells that widen away from 0, so that one table spans a body and its tails.

Each doubling of 1 + |z| has `2**bits` equal cells, so a cell's number is read off a float's bits.
Cells alternate between the positive side and the negative.
"""

import numpy as np

from ogive._jit import inline
from ogive._typing import Floats


def edges(bits: int, octaves: int) -> Floats:
    """The cells' edges, from 0 outwards: (edges, 2), for the two sides."""
    octave, step = np.divmod(np.arange((octaves << bits) + 1), 1 << bits)
    return (np.ldexp(1 + step / (1 << bits), octave) - 1)[:, None] * np.array([1.0, -1.0])


@inline
def cell_of(z: float, bits: int, octaves: int) -> int:
    """The cell that holds z. A last one on each side holds all that is beyond the edges."""
    size, last = 1.0 + abs(z), float(1 << octaves)
    raw = np.float64(size if size < last else last).view(np.int64)
    return 2 * ((raw >> (52 - bits)) - (1023 << bits)) + (z < 0)  # type: ignore[return-value]


@inline
def place_in_cell(z: float, bits: int) -> float:
    """How far z lies through its cell, from 0 at the inner edge to 1."""
    raw = np.float64(1.0 + abs(z)).view(np.int64)
    return np.int64((raw << bits) & ((1 << 52) - 1) | (1023 << 52)).view(np.float64) - 1.0
