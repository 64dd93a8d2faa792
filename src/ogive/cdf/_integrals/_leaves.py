"""A batch taken apart into plain families, so that mixing and censoring need no kernels."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from ogive._typing import Floats, Indices
from ogive.cdf._integrals._octaves import place_of, places_used, value_at
from ogive.distributions import (
    Bounds,
    Censored,
    Distribution,
    Form,
    Mixture,
    NegativeBinomial,
    Poisson,
    by_family,
    compact,
    is_polyline,
    standardised,
)

_SHAPE_BITS = 3


class Leaf(NamedTuple):
    """`share` times the CDFs of `batch`, censored at each row's `bounds`, adds to these `columns`.

    `share` broadcasts to the batch, and each bound is (n or 1, 1). None stands for no change.
    """

    columns: slice | Indices
    batch: Distribution
    share: Floats | None = None
    bounds: Bounds | None = None

    def censoring(self, at: Floats, rows: slice | Indices = slice(None)) -> tuple[Floats, ...]:
        """For points (rows, k): where to read the batch, 1 where it counts, and 1 past the top."""
        assert self.bounds is not None
        low, high = (in_rows(bound, rows) for bound in self.bounds)
        counts, above = (at >= low) & (at < high), at >= high
        return np.clip(at, low, high), counts.astype(float), above.astype(float)


def in_rows(array: Floats, rows: slice | Indices) -> Floats:
    """Some rows of an array, which has only one if they all share it."""
    return array[rows] if len(array) > 1 else array


def leaves(components: Distribution, unwrap: bool = True) -> Iterator[Leaf]:
    """The parts that add up to an (n, d) batch. Without `unwrap`, they are just its families."""
    everywhere = np.arange(components.shape[1])
    families = (Leaf(*family) for family in by_family(components))
    for leaf in _split(Leaf(everywhere, components)) if unwrap else families:
        first, last = everywhere[leaf.columns][[0, -1]].tolist()
        is_run = last - first + 1 == leaf.batch.shape[1]
        yield leaf._replace(columns=slice(first, last + 1)) if is_run else leaf


def _split(leaf: Leaf) -> Iterator[Leaf]:
    columns, batch, share, bounds = leaf
    if len(families := by_family(batch)) > 1:
        assert not isinstance(columns, slice)
        for places, part in families:
            own = share if share is None or share.shape[1] == 1 else share[:, places]
            yield from _split(Leaf(columns[places], part, own, bounds))
    elif isinstance(batch, Mixture):
        for k in range(batch.weights.shape[2]):
            own = compact(batch.weights[:, :, k]) * (1.0 if share is None else share)
            yield from _split(Leaf(columns, batch.components[:, :, k], own, bounds))
    elif isinstance(batch, Censored) and (ends := _bounds_by_row(batch)) is not None:
        if bounds is not None:
            ends = np.clip(ends[0], *bounds), np.clip(ends[1], *bounds)
        yield from _split(Leaf(columns, batch.dist, share, ends))
    else:
        yield leaf


def _bounds_by_row(batch: Censored) -> Bounds | None:
    low, high = compact(batch.low), compact(batch.high)
    is_shared = all((bound == bound[:, :1]).all() for bound in (low, high))
    return (low[:, :1], high[:, :1]) if is_shared else None


def rough_quantiles(leaf: Leaf, levels: tuple[float, ...]) -> Floats:
    """(n, d, levels), good enough to place nodes by, and with no costly inverse for each cell."""
    batch = leaf.batch
    standard = None if is_polyline(batch) else standardised(batch)
    if standard is not None and len(standard.shape) > 1:
        used = places_used(standard.shape, _SHAPE_BITS)
        owners = np.searchsorted(used, place_of(standard.shape, _SHAPE_BITS))
        shapes = value_at(used.astype(float) + 0.5, _SHAPE_BITS).tolist()
        table = np.array([_quantiles(standard.form, shape, levels) for shape in shapes])
        found = standard.loc[..., None] + standard.scale[..., None] * table[owners]
    elif isinstance(batch, Poisson | NegativeBinomial):
        # Wilson and Hilferty's cube, for the gamma distribution with the same two moments.
        mean = batch.mean()[..., None]
        spread = batch.std()[..., None] / (3 * np.maximum(mean, 1e-100))
        root = np.maximum(1 - spread**2 + spread * scipy.special.ndtri(levels), 0)
        found = np.round(mean * root * root * root)
    else:
        found = batch.quantiles(levels)
    if leaf.bounds is not None:
        found = np.clip(found, *(bound[..., None] for bound in leaf.bounds))
    return np.broadcast_to(found, (*batch.shape, len(levels)))


@lru_cache(maxsize=2048)
def _quantiles(form: Form, shape: float, levels: tuple[float, ...]) -> Floats:
    return form(shape).quantiles(levels)
