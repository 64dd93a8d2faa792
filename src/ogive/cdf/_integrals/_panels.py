"""Quadrature nodes placed for each row, on which every component's CDF is resolved.

The axis is cut at the outcome, at the measure's breaks and at every jump or kink. A panel is halved
until each CDF on it is a polynomial, to within `TOLERANCE` of that component's loss in the row.
A rule that includes its ends cannot miss a narrow component, because a CDF only rises.
"""

from collections import deque
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Mask
from ogive.cdf._integrals._lobatto import lobatto
from ogive.cdf._integrals._values import Reader, cdf_reader
from ogive.distributions import Distribution, compact, is_polyline
from ogive.measures import Discrete, Measure

TOLERANCE = 1e-7
# With two or three nodes the error is as large as what betrays it.
_FLAT_TOLERANCE = 1e-11
_SHORTEST_SMOOTHED = 128
_SMOOTH_ORDER = 16
_MANY_BREAKPOINTS = 24
_VALUES_AT_ONCE = 1 << 17
_MOST_VALUES_PER_CELL = 1 << 22
_EPSILON = float(np.finfo(float).eps)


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


class Panels(NamedTuple):
    """For p panels of m nodes: `rows` (p,), `weights` (p, m) and `errors` (p, m, d), which is
    F(t) - 1{t >= y}. `after` (p,) says whether the panel lies past the outcome."""

    rows: Indices
    weights: Floats
    errors: Floats
    after: Mask


def panels(components: Distribution, y: Floats, measure: Measure) -> Iterator[Panels]:
    """Cover the measure's support, for each row of the (n, d) batch."""
    if isinstance(measure, Discrete):
        yield from _at_fixed_nodes(components, y, measure)
        return
    stretches, losses = first_stretches(components, y, measure), np.zeros(components.shape)
    if components.has_integer_atoms:
        stretches = yield from _refine(components, y, measure, stretches, losses, smoothed=True)
    yield from _refine(components, y, measure, stretches, losses, smoothed=False)


def _refine(
    components: Distribution,
    y: Floats,
    measure: Measure,
    stretches: Stretches,
    losses: Floats,
    smoothed: bool,
) -> Generator[Panels, None, Stretches]:
    """Halve the stretches until they are resolved. `losses` keeps each component's running total.

    That total leaves out the stretches that still wait, so `floors` keeps the most that one of
    them is sure to add. Without it a far tail would be resolved as if it were the whole loss.

    If `smoothed`, a long staircase of small steps counts as the line through their middles, and
    the stretches that are too short for that are returned.
    """
    order = _SMOOTH_ORDER if smoothed else _order(components, measure)
    places, shares, top_coefficients = lobatto(order)
    tolerance = TOLERANCE if order > 3 else _FLAT_TOLERANCE
    waiting, short, budget = deque([stretches]), [], len(y) * _MOST_VALUES_PER_CELL
    read, floors = cdf_reader(components), np.zeros(losses.shape)
    while waiting:
        batch = waiting.popleft()
        is_short = smoothed & (batch.ends - batch.starts < _SHORTEST_SMOOTHED)
        short.append(batch.take(is_short))
        batch = batch.take(~is_short)
        for part in row_slices(len(batch.rows), _VALUES_AT_ONCE // (order * components.shape[1])):
            rows, starts, ends = these = batch.take(part)
            if (budget := budget - rows.size * order) < 0:
                raise ValueError("The basis's CDFs have too many jumps to be integrated.")
            spans, after = ends - starts, starts >= y[rows]
            # Just inside each end, so that a jump there stays outside.
            margin = np.minimum(4 * _EPSILON * np.maximum(abs(starts), abs(ends)), spans / 4)
            nodes = (starts + margin)[:, None] + (spans - 2 * margin)[:, None] * places
            weights = spans[:, None] * shares * measure.density(nodes)
            errors = _smoothed_cdfs(read, rows, nodes) if smoothed else read(rows, nodes)
            errors -= after[:, None, None]

            roughness = np.abs(top_coefficients @ errors).max(axis=1)
            slope = (errors[:, -1] - errors[:, 0]) / spans[:, None]
            # A polynomial is out of reach once the nodes' own rounding shows.
            roughness[roughness <= 16 * (_EPSILON + slope * margin[:, None])] = 0.0
            if smoothed:
                roughness += slope**2
            if not roughness.any():
                yield Panels(rows, weights, errors, after)
                continue
            own_losses = squared_errors(weights, errors)
            _by_row(np.add, losses, rows, own_losses)
            reach = weights.sum(axis=1)
            if not measure.is_probability:  # only products of two errors are wanted
                reach = reach * np.abs(errors[:, [0, -1]]).max(axis=(1, 2))
            allowed = tolerance * np.maximum(losses[rows], floors[rows])
            rough = (roughness * reach[:, None] > allowed).any(axis=1)
            if not rough.any():
                yield Panels(rows, weights, errors, after)
                continue
            waiting.append(these.take(rough).halves(components.has_integer_atoms))
            _by_row(np.add, losses, rows[rough], -own_losses[rough])
            # On a monotone function, a rule errs by at most its largest weight times the rise.
            rises = np.abs(errors[rough, -1] ** 2 - errors[rough, 0] ** 2)
            least = own_losses[rough] - weights[rough].max(axis=1)[:, None] * rises
            _by_row(np.maximum, floors, rows[rough], least)
            yield Panels(rows[~rough], weights[~rough], errors[~rough], after[~rough])
    return Stretches(*map(np.concatenate, zip(*short, strict=True)))


def _by_row(combine: np.ufunc, totals: Floats, rows: Indices, values: Floats) -> None:
    # NumPy has a fast loop for flat indices alone.
    places = rows[:, None] * totals.shape[1] + np.arange(totals.shape[1])
    combine.at(totals.reshape(-1), places.ravel(), values.ravel())


def squared_errors(weights: Floats, errors: Floats) -> Floats:
    """Each panel's integral of each component's squared error: (p, d)."""
    return (weights[:, None] @ errors**2)[:, 0]


def _at_fixed_nodes(components: Distribution, y: Floats, measure: Discrete) -> Iterator[Panels]:
    count, read = measure.nodes.size, cdf_reader(components)
    for part in row_slices(len(y) * count, _VALUES_AT_ONCE // components.shape[1]):
        rows, places = np.divmod(np.arange(part.start, part.stop), count)
        nodes = measure.nodes[places]
        after = nodes >= y[rows]
        errors = read(rows, nodes[:, None]) - after[:, None, None]
        yield Panels(rows, measure.weights[places, None], errors, after)


def _smoothed_cdfs(read: Reader, rows: Indices, nodes: Floats) -> Floats:
    first, last = np.ceil(nodes[:, :1]), np.floor(nodes[:, -1:]) - 2
    middles = np.clip(np.floor(nodes - 0.5), first, last) + 0.5
    lower, upper = read(rows, middles), read(rows, middles + 1)
    return lower + (nodes - middles)[:, :, None] * (upper - lower)


def _order(components: Distribution, measure: Measure) -> int:
    """The nodes in a panel: few suffice where the integrand is a low polynomial."""
    if measure.flat_density is not None and (components.is_step or is_polyline(components)):
        return 2 if components.is_step else 3
    # Many jumps and kinks make the panels short already.
    count = np.isfinite(np.unique(distinct_breakpoints(components[:1]))).sum()
    return _SMOOTH_ORDER // 2 if count > _MANY_BREAKPOINTS else _SMOOTH_ORDER
