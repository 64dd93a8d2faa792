"""Every component's CDF at a row's nodes, to full accuracy.

A standard form that is read often is tabulated once, as a polynomial on each of many cells. Where a
polynomial does not fit, as at a jump, the table holds NaN and the family itself is asked.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.cdf._integrals import _normals
from ogive.cdf._integrals._lobatto import lobatto
from ogive.cdf._integrals._octaves import cell_of, edges, place_in_cell
from ogive.distributions import (
    Distribution,
    Form,
    Normal,
    by_family,
    frozen,
    is_polyline,
    standardised,
)

Reader = Callable[[Indices, Floats], Floats]

_BITS, _OCTAVES, _ORDER = 4, 56, 8
# The first cells are this narrow, since a CDF may be no polynomial where its support begins.
_UNIT = 2.0**-20
_ROUGHEST = 1e-9
_FEWEST_CELLS, _FEWEST_ROWS_PER_TABLE = 1024, 32


def cdf_reader(components: Distribution) -> Reader:
    """A function of `rows` (p,) and their `nodes` (p, m) that gives every CDF there: (p, m, d)."""
    readers = [(columns, _family_reader(part)) for columns, part in by_family(components)]
    if len(readers) == 1:
        return readers[0][1]

    def joined(rows: Indices, nodes: Floats) -> Floats:
        values = np.empty((*nodes.shape, components.shape[1]))
        for columns, read in readers:
            values[:, :, columns] = read(rows, nodes)
        return values

    return joined


def _family_reader(batch: Distribution) -> Reader:
    if isinstance(batch, Normal):
        parameters = _normals.parameters(batch)
        return lambda rows, nodes: _normals.cdfs_at(*parameters, frozen(rows), frozen(nodes))
    direct, n_cells = partial(_from_family, batch), batch.shape[0] * batch.shape[1]
    if n_cells < _FEWEST_CELLS or batch.is_step or is_polyline(batch):
        return direct
    standard = standardised(batch)
    if standard is None or len(standard.shape) > 1:
        return direct
    shapes, owners = np.unique(
        np.broadcast_to(standard.shape[0], batch.shape[1]), return_inverse=True
    )
    if n_cells < _FEWEST_ROWS_PER_TABLE * shapes.size:
        return direct
    origins, tables = zip(*(_table(standard.form, shape) for shape in shapes.tolist()), strict=True)
    groups = [np.flatnonzero(owners == number) for number in range(shapes.size)]
    start = standard.loc + standard.scale * np.array(origins)[owners]
    with np.errstate(divide="ignore", over="ignore"):
        placing = [start, 1 / (_UNIT * standard.scale)]
    starts, rates = (frozen(np.broadcast_to(array, batch.shape)) for array in placing)

    def read(rows: Indices, nodes: Floats) -> Floats:
        values, where = np.empty((batch.shape[1], *nodes.shape)), (frozen(rows), frozen(nodes))
        for table, columns in zip(tables, groups, strict=True):
            _look_up(table, columns, starts, rates, *where, values)
        if np.isnan(values.sum()):
            unread = np.unravel_index(np.flatnonzero(np.isnan(values)), values.shape)
            columns, panels, places = unread
            values[unread] = batch[rows[panels], columns].cdf(nodes[panels, places])
        return np.ascontiguousarray(values.transpose(1, 2, 0))

    return read


def _from_family(batch: Distribution, rows: Indices, nodes: Floats) -> Floats:
    values = batch[rows, None].cdf(nodes[:, :, None])
    first, last = values[:, 0], values[:, -1]
    if not (values.min() >= -1e-9 and values.max() <= 1 + 1e-9):
        found = values[~((values >= -1e-9) & (values <= 1 + 1e-9))][0]
        raise ValueError(f"The basis must give CDFs, with values from 0 to 1, but one is {found}.")
    if (last < first - 1e-9).any():
        raise ValueError("The basis must give CDFs, which never fall, but one of them does.")
    return values


@lru_cache(maxsize=256)
def _table(form: Form, shape: float) -> tuple[float, Floats]:
    """The cells' origin, which is an end of the support if one is near, and their polynomials."""
    dist = form(shape)
    origin = next((float(end) for end in dist.quantiles([0, 1]) if abs(end) < 8), 0.0)
    ends = origin + _UNIT * edges(_BITS, _OCTAVES)
    inner, widths, levels = ends[:-1].ravel(), np.diff(ends, axis=0).ravel(), dist.cdf(ends)
    table = np.zeros((ends.size, _ORDER))
    table[:, 0] = np.append(levels[:-1], [np.nan, np.nan])
    rising = np.flatnonzero(np.abs(np.diff(levels, axis=0)) > 1e-20)
    places, _, top_coefficients = lobatto(_ORDER)
    rises = dist.cdf(inner[rising, None] + widths[rising, None] * places) - table[rising, :1]
    table[rising] += np.linalg.solve(np.vander(places, increasing=True), rises.T).T
    table[rising[np.abs(rises @ top_coefficients[-1]) > _ROUGHEST]] = np.nan
    table[:2] = np.nan  # the family alone knows on which side of a jump at the origin a node lies
    return origin, frozen(table)


@kernel
def _look_up(
    table: Floats,
    columns: Indices,
    start: Floats,
    rate: Floats,
    rows: Indices,
    nodes: Floats,
    values: Floats,
) -> None:
    flat, count = nodes.ravel(), nodes.shape[1]
    z, places, cells = np.empty(nodes.size), np.empty(nodes.size), np.empty(nodes.size, np.uint64)
    for column in columns:
        for panel in range(len(rows)):
            first, factor = start[rows[panel], column], rate[rows[panel], column]
            for node in range(np.uint64(panel * count), np.uint64((panel + 1) * count)):
                z[node] = (flat[node] - first) * factor
        for node in range(len(z)):
            cells[node] = cell_of(z[node], _BITS, _OCTAVES)
            places[node] = place_in_cell(z[node], _BITS)
        out = values[column].ravel()
        for node in range(len(z)):
            at, u, value = cells[node], places[node], 0.0
            for power in range(_ORDER - 1, -1, -1):
                value = value * u + table[at, power]
            out[node] = value
