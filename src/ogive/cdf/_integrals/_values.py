"""Every component's CDF at a row's nodes, to full accuracy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ogive._typing import Floats, Indices
from ogive.cdf._integrals import _normals, _tables, _walks
from ogive.cdf._integrals._leaves import Leaf, in_rows, leaves
from ogive.distributions import Distribution, Normal, frozen, is_polyline, standardised

Reader = Callable[[Indices, Floats], Floats]

_FEWEST_CELLS = 1024
# A narrower batch is not worth taking apart, or walking.
_FEWEST_COLUMNS = 24


def cdf_reader(components: Distribution) -> Reader:
    """A function of `rows` (p,) and their rising `nodes` (p, m) that gives the CDFs: (p, m, d)."""
    width = components.shape[1]
    is_wide = width >= _FEWEST_COLUMNS and not is_polyline(components)
    readers = [(leaf, _leaf_reader(leaf, is_wide)) for leaf in leaves(components, is_wide)]
    if len(readers) == 1:
        return readers[0][1]

    def joined(rows: Indices, nodes: Floats) -> Floats:
        values = np.zeros((*nodes.shape, width))
        for leaf, read in readers:
            values[:, :, leaf.columns] += read(rows, nodes)
        return values

    return joined


def _leaf_reader(leaf: Leaf, is_wide: bool) -> Reader:
    plain = _family_reader(leaf.batch, is_wide)

    def read(rows: Indices, nodes: Floats) -> Floats:
        values = plain(rows, nodes)
        if leaf.bounds is not None:
            _, counts, above = leaf.censoring(nodes, rows)
            values[counts == 0] = above[counts == 0, None]
        if leaf.share is not None:
            values *= in_rows(leaf.share, rows)[:, None]
        return values

    return read


def _family_reader(batch: Distribution, is_wide: bool) -> Reader:
    if isinstance(batch, Normal):
        parameters = _normals.parameters(batch)
        return lambda rows, nodes: _normals.cdfs_at(*parameters, frozen(rows), frozen(nodes))
    direct = partial(_from_family, batch)
    if batch.shape[0] * batch.shape[1] < _FEWEST_CELLS or is_polyline(batch):
        return direct
    if batch.is_step:
        return partial(_walked, batch) if is_wide else direct
    standard = standardised(batch)
    return (standard and _tables.reader(batch, standard)) or direct


def _walked(batch: Distribution, rows: Indices, nodes: Floats) -> Floats:
    values = _walks.read(batch[rows], nodes)
    return _from_family(batch, rows, nodes) if values is None else values[0]


def _from_family(batch: Distribution, rows: Indices, nodes: Floats) -> Floats:
    values = batch[rows, None].cdf(nodes[:, :, None])
    first, last = values[:, 0], values[:, -1]
    if not (values.min() >= -1e-9 and values.max() <= 1 + 1e-9):
        found = values[~((values >= -1e-9) & (values <= 1 + 1e-9))][0]
        raise ValueError(f"The basis must give CDFs, with values from 0 to 1, but one is {found}.")
    if (last < first - 1e-9).any():
        raise ValueError("The basis must give CDFs, which never fall, but one of them does.")
    return values
