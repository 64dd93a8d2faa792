"""An axis cut into cells that widen away from 0, so that one table spans a body and its tails.

Each doubling of 1 + |z| has `2**bits` equal cells, so a cell's number is read off a float's bits.
Cells alternate between the positive side and the negative. A family's shapes are cut likewise.
"""

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices, Mask
from ogive.distributions import frozen


def edges(bits: int, octaves: int) -> Floats:
    """The cells' edges, from 0 outwards: (edges, 2), for the two sides."""
    octave, step = np.divmod(np.arange((octaves << bits) + 1), 1 << bits)
    return (np.ldexp(1 + step / (1 << bits), octave) - 1)[:, None] * np.array([1.0, -1.0])


def place_of(values: Floats, bits: int) -> Indices:
    """The cell of each positive value, where each doubling of the value has `2**bits` of them."""
    return values.view(np.int64) >> (52 - bits)


def places_used(values: Floats, bits: int) -> Indices:
    """The distinct `place_of` the values, in order, with no sort."""
    is_used = np.zeros(1 << (11 + bits), bool)
    _mark_places(frozen(values).ravel().view(np.int64), 52 - bits, is_used)
    return np.flatnonzero(is_used)


@kernel
def _mark_places(raw: Indices, shift: int, is_used: Mask) -> None:
    for i in range(len(raw)):
        is_used[np.uint64(raw[i] >> shift)] = True


def value_at(places: Floats | Indices, bits: int) -> Floats:
    """Where cells of `place_of` begin. A fraction of a place goes that far through its cell."""
    octave, step = np.divmod(places, 1 << bits)
    return np.ldexp(1 + step / (1 << bits), octave.astype(np.intp) - 1023)


@inline
def cell_of(z: float, bits: int, octaves: int) -> int:
    """The cell that holds z. A last one on each side holds all that is beyond the edges."""
    size, last = 1.0 + abs(z), 2.0**octaves
    raw = np.float64(size if size < last else last).view(np.int64)
    return 2 * ((raw >> (52 - bits)) - (1023 << bits)) + (z < 0)  # type: ignore[return-value]


@inline
def way_through(value: float, bits: int) -> float:
    """How far a positive value, such as 1 + |z|, lies through its cell: from 0 to 1."""
    raw = np.float64(value).view(np.int64)
    return np.int64((raw << bits) & ((1 << 52) - 1) | (1023 << 52)).view(np.float64) - 1.0
