"""Where quadrature first cuts each row's axis: at y, at jumps and kinks, and along the tails."""

from typing import NamedTuple

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.distributions import Distribution, compact
from ogive.measures import Measure


class Stretches(NamedTuple):
    """Intervals of the outcome's axis, each in one row."""

    rows: Indices
    starts: Floats
    ends: Floats

    def take(self, which: slice | Mask) -> "Stretches":
        return Stretches(self.rows[which], self.starts[which], self.ends[which])

    def halves(self, at_integers: bool) -> "Stretches":
        rows, starts, ends = self
        middles = starts + (ends - starts) / 2
        if at_integers:
            whole = np.round(middles)
            middles = np.where((starts < whole) & (whole < ends), whole, middles)
        return Stretches(np.tile(rows, 2), np.append(starts, middles), np.append(middles, ends))


def first_stretches(components: Distribution, y: Floats, measure: Measure) -> Stretches:
    low, high = measure.support
    n_rows = len(y)
    cuts = [y[:, None], np.array([[end for end in (low, high) if np.isfinite(end)]])]
    cuts += [measure.breaks[None], distinct_breakpoints(components)]
    if not measure.is_probability:
        cuts += _outer_cuts(components, y, low == -np.inf, high == np.inf)
    edges = np.hstack([np.broadcast_to(cut, (n_rows, cut.shape[1])) for cut in cuts])
    edges = np.sort(np.clip(edges, low, high), axis=1)
    rows, places = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return Stretches(rows, edges[rows, places], edges[rows, places + 1])


def distinct_breakpoints(components: Distribution) -> Floats:
    """Each row's jumps and kinks, (n or 1, k), without repeating those that are shared."""
    points = compact(components.breakpoints(), 1)
    return points.reshape(len(points), -1)


def _outer_cuts(components: Distribution, y: Floats, left: bool, right: bool) -> list[Floats]:
    """Cuts that step outwards until what is left of every tail is negligible."""
    quantiles = components.quantiles([0.02, 0.98])
    low = np.minimum(quantiles[:, :, 0].min(axis=1), y)
    high = np.maximum(quantiles[:, :, 1].max(axis=1), y)
    sizes = np.abs(quantiles - y[:, None, None]).max(axis=2)
    span = np.where(high > low, high - low, 1.0)
    if not np.isfinite(span).all():
        raise ValueError("The basis must give CDFs that rise from 0 to 1, but one does not.")
    cuts = [low[:, None], high[:, None]]
    for wanted, edge, direction in ((left, low, -1), (right, high, 1)):
        step, open_rows = span / 2, np.full(len(y), wanted)
        while open_rows.any():
            at = edge + direction * step
            cuts.append(np.where(open_rows, at, np.nan)[:, None])
            tails = (components.sf if direction > 0 else components.cdf)(at[:, None])
            open_rows &= (tails**2 * step[:, None] > 1e-13 * sizes + 1e-300).any(axis=1)
            step = step * 3
            if len(cuts) > 400:
                raise ValueError(
                    "A component's tail is too heavy for its CRPS to be finite. "
                    "Use a probability measure, such as ogive.measures.Uniform."
                )
    return cuts
