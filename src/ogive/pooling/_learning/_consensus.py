"""What the members agree on in each row. No outcome is involved, so none can leak through it."""

from typing import NamedTuple

import numpy as np

from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Mask
from ogive.pooling._data._members import Members
from ogive.pooling._learning._constants import Constants

_CELLS_AT_ONCE = 1 << 16


class Consensus(NamedTuple):
    """`size`, (n,), is how uncertain the members are. `outlier`, (n, d), marks far forecasts."""

    size: Floats
    outlier: Mask


def consensus(members: Members, constants: Constants) -> Consensus:
    """How uncertain the members are on each row, and which forecasts lie far from the others."""
    n_rows, width = members.block.shape
    pieces = (members.take(rows) for rows in row_slices(n_rows, _CELLS_AT_ONCE // width))
    parts = map_threads(lambda piece: _consensus(piece, constants), pieces)
    return Consensus(*map(np.concatenate, zip(*parts, strict=True)))


def median(values: Floats) -> Floats:
    """The median over axis 1 of what is not NaN. `np.nanmedian` takes several times as long."""
    ranked, count = np.sort(values, axis=1), np.sum(~np.isnan(values), axis=1, keepdims=True)
    low, high = (np.take_along_axis(ranked, at, 1)[:, 0] for at in ((count - 1) // 2, count // 2))
    return (low + high) / 2


def _consensus(members: Members, constants: Constants) -> Consensus:
    values = members.quantiles(np.array(constants.levels))
    quartiles = values[:, :, 1:4].reshape(len(values), -1)
    size = np.nanmean(abs(quartiles - median(quartiles)[:, None]), axis=1)
    middle = median(values)
    width = (middle[:, -1] - middle[:, 0])[:, None]
    distance = abs(values - middle[:, None])[:, :, ::2].mean(axis=2)
    limit = constants.outlier_widths * (width + median(distance)[:, None])
    # Where most members state no uncertainty, nothing says how far is too far.
    return Consensus(size, (width > 0) & (distance > limit))
