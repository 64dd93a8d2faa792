"""A standard form's CDF to full accuracy, tabulated as a polynomial on each of many cells.

Where the shape changes by row, each half octave of shapes has a polynomial in their logarithm too.
Where a polynomial does not fit, as at a jump, the table holds NaN and the family itself is asked.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.cdf._integrals._lobatto import lobatto
from ogive.cdf._integrals._octaves import cell_of, edges, way_through
from ogive.distributions import Distribution, Form, Standardised, frozen

_BITS, _OCTAVES, _ORDER = 4, 66, 8
# The first cells are this narrow, since a CDF may be no polynomial where its support begins.
_UNIT = 2.0**-20
_EDGES = _UNIT * edges(_BITS, _OCTAVES)
_CELLS = _EDGES.size
_ROUGHEST, _FLAT, _NEAR = 1e-9, 1e-15, 5
_MOST_BETWEEN_SHAPES = 5e-9
_FEWEST_CELLS_PER_SHAPE = 32


def reader(
    batch: Distribution, standard: Standardised
) -> Callable[[Indices, Floats], Floats] | None:
    """A `Reader` of the batch, or None if its tables would cost more than they save."""
    form, keys, shares = standard.form, standard.shape, np.zeros((1, 1))
    if by_row := len(keys) > 1:
        keys, shares = np.divmod(2 * np.log2(keys), 1)
    used, owners = np.unique(keys, return_inverse=True)
    shapes = used.size * (_ORDER if by_row else 1)
    if batch.shape[0] * batch.shape[1] < _FEWEST_CELLS_PER_SHAPE * shapes:
        return None
    tabulate = _band if by_row else _single
    origins, tables = zip(*(tabulate(form, key) for key in used.tolist()), strict=True)
    origin, unit = np.array(origins)[owners], np.ones(())
    if by_row and origin.any():
        origin, unit = _moving_origin(form, standard.shape, origin != 0)
    with np.errstate(divide="ignore", over="ignore"):
        start, rate = standard.loc + standard.scale * origin, 1 / (_UNIT * unit * standard.scale)
    by_cell = (np.broadcast_to(each, batch.shape) for each in (owners, shares, start, rate))
    table, owners, shares, start, rate = map(frozen, (np.concatenate(tables), *by_cell))

    def read(rows: Indices, nodes: Floats) -> Floats:
        values = np.empty((*nodes.shape, batch.shape[1]))
        if _look_up(table, owners, shares, start, rate, frozen(rows), frozen(nodes), values):
            unread = np.unravel_index(np.flatnonzero(np.isnan(values)), values.shape)
            panels, places, columns = unread
            values[unread] = batch[rows[panels], columns].cdf(nodes[panels, places])
        return values

    return read


def _near_end(dist: Distribution) -> float:
    return next((float(end) for end in dist.quantiles([0, 1]) if abs(end) < _NEAR), 0.0)


def _moving_origin(form: Form, shape: Any, is_near: Any) -> tuple[Floats, Floats]:
    """The support's start and its distance, by which a CDF is smooth in its shape; or 0 and 1."""
    start = form(shape).ppf(0.0)
    return np.where(is_near, start, 0.0), np.where(is_near, -start, 1.0)


@lru_cache(maxsize=256)
def _single(form: Form, shape: float) -> tuple[float, Floats]:
    """The cells' origin, which is an end of the support if one is near, and their polynomials."""
    dist = form(shape)
    origin = _near_end(dist)
    return origin, _polynomials(dist, origin + _EDGES)[:, :, None]


@lru_cache(maxsize=48)
def _band(form: Form, power: float) -> tuple[float, Floats]:
    """The same for the shapes from `sqrt(2)**power` to the next. Their origin moves, unless 0."""
    near_end, places = _near_end(form(2 ** (power / 2 + 0.25))), lobatto(_ORDER)[0]

    def at(place: float) -> tuple[Distribution, Floats]:
        shape = 2 ** ((power + place) / 2)
        origin, unit = _moving_origin(form, shape, near_end != 0)
        return form(shape), origin + unit * _EDGES

    by_shape = np.stack([_polynomials(*at(place)) for place in places.tolist()], axis=2)
    table = by_shape @ np.linalg.inv(np.vander(places - 0.5, increasing=True)).T
    middle, ends = at(0.5)  # in the widest gap between the shapes
    table[np.abs(table[:, 0, 0] - middle.cdf(ends).ravel()) > _MOST_BETWEEN_SHAPES] = np.nan
    return near_end, table


def _polynomials(dist: Distribution, ends: Floats) -> Floats:
    inner, widths, levels = ends[:-1].ravel(), np.diff(ends, axis=0).ravel(), dist.cdf(ends)
    table = np.zeros((ends.size, _ORDER))
    table[:, 0] = np.append(levels[:-1], [np.nan, np.nan])
    rising = np.flatnonzero(np.abs(np.diff(levels, axis=0)) > 1e-20)
    places, _, to_coefficients = lobatto(_ORDER)
    inside = dist.cdf(inner[rising, None] + widths[rising, None] * places[1:-1])
    rises = np.column_stack([table[rising, 0], inside, levels[1:].ravel()[rising]])
    rises -= table[rising, :1]
    table[rising] += np.linalg.solve(np.vander(places, increasing=True), rises.T).T
    table[rising[np.abs(rises @ to_coefficients[-1]) > _ROUGHEST]] = np.nan
    table[:2] = np.nan  # the family alone knows on which side of a jump at the origin a node lies
    return table


@inline
def _polynomial(table: Floats, cell: int, layer: int, at: float) -> float:
    value = 0.0
    for power in range(_ORDER - 1, -1, -1):
        value = value * at + table[cell, power, np.uint64(layer)]
    return value


@kernel
def _look_up(
    table: Floats,
    owner: Indices,
    share: Floats,
    start: Floats,
    rate: Floats,
    rows: Indices,
    nodes: Floats,
    values: Floats,
) -> int:
    """Fill in the values, and count those that are NaN."""
    (count, width), layers = values.shape[1:], table.shape[2]
    powers = np.ones((width, layers))
    places, cells, missing = np.empty(width), np.empty(width, np.uint64), 0
    for panel in range(len(rows)):
        row = rows[panel]
        owners, shares, starts, rates = owner[row], share[row], start[row], rate[row]
        for layer in range(1, layers):
            for i in range(width):
                powers[i, layer] = powers[i, layer - 1] * (shares[i] - 0.5)
        for node in range(count):
            at, out = nodes[panel, node], values[panel, node]
            for i in range(width):
                z = (at - starts[i]) * rates[i]
                cells[i] = owners[i] * _CELLS + cell_of(z, _BITS, _OCTAVES)
                places[i] = way_through(1.0 + abs(z), _BITS)
            if layers == 1:
                for i in range(width):
                    out[i] = _polynomial(table, cells[i], 0, places[i])
            else:
                for i in range(width):
                    cell, place, value = cells[i], places[i], 0.0
                    out[i] = table[cell, 0, 0]
                    if abs(out[i] - 0.5) >= 0.5 - _FLAT:  # spares the fetching of a whole cell
                        continue
                    for layer in range(layers):
                        value += powers[i, layer] * _polynomial(table, cell, layer, place)
                    out[i] = value
            for i in range(width):
                missing += out[i] != out[i]
    return missing
