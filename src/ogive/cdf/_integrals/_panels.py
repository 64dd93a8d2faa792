"""Quadrature nodes placed for each row, on which every component's CDF is resolved.

The axis is cut at the outcome, at the measure's breaks and at every jump or kink. A panel is halved
until each CDF on it is a polynomial, to within `TOLERANCE` of that component's loss in the row.
A rule that includes its ends cannot miss a narrow component, because a CDF only rises. Away from
where the components crowd, nodes spread out in geometric progression, as tails do.
"""

from collections.abc import Generator, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Mask
from ogive.cdf._integrals._leaves import leaves, rough_quantiles
from ogive.cdf._integrals._lobatto import lobatto
from ogive.cdf._integrals._roughness import EPSILON, judge, measure_roughness
from ogive.cdf._integrals._values import Reader, cdf_reader
from ogive.distributions import (
    Distribution,
    Gamma,
    Laplace,
    Logistic,
    LogNormal,
    Normal,
    StudentT,
    compact,
    frozen,
    is_polyline,
)
from ogive.measures import Discrete, Measure

TOLERANCE = 1e-7
# With two or three nodes the error is as large as what betrays it.
_FLAT_TOLERANCE = 1e-11
_SHORTEST_SMOOTHED = 128
_SMOOTH_ORDER = 16
_MANY_BREAKPOINTS = 24
# The logarithm of the most by which the nodes' spacing grows across one panel.
_MOST_GROWTH = 5.0
_NEGLIGIBLE_TAIL, _COARSEST = 1e-13, 1e-14
_ANALYTIC = Normal, Logistic, Laplace, StudentT, Gamma, LogNormal
_VALUES_AT_ONCE = 1 << 17
_MOST_VALUES_PER_CELL = 1 << 22


class Stretches(NamedTuple):
    """Intervals of the outcome's axis, each in one row."""

    rows: Indices
    starts: Floats
    ends: Floats

    @classmethod
    def joined(cls, parts: list["Stretches"]) -> "Stretches":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: slice | Mask) -> "Stretches":
        return Stretches(self.rows[which], self.starts[which], self.ends[which])

    def halves(self, growth: Floats, at_integers: bool) -> "Stretches":
        rows, starts, ends = self
        middles = starts + (ends - starts) / (1 + np.exp(growth / 2))
        if at_integers:
            whole = np.round(middles)
            middles = np.where((starts < whole) & (whole < ends), whole, middles)
        return Stretches(np.tile(rows, 2), np.append(starts, middles), np.append(middles, ends))


class Spacing(NamedTuple):
    """Each row's nodes are spaced in proportion to `radius + |t - centre|`."""

    centre: Floats
    radius: Floats

    @classmethod
    def of(cls, quantiles: Floats, breakpoints: Floats) -> "Spacing":
        """From every component's low, middle and high quantile, (n, d, 3), and the rows' kinks."""
        lows, middles, highs = np.moveaxis(quantiles, 2, 0)
        centre = np.median(middles, axis=1)
        radius = 2 * np.median(np.abs(middles - centre[:, None]), axis=1) + (highs - lows).min(
            axis=1
        )
        # Where they all start at one point, as positive families do, they differ by factors.
        start = breakpoints[:, 0] if breakpoints.shape[1] == 1 else np.full(1, np.inf)
        room, distance = lows.min(axis=1) - start, centre - start
        starts_near = (room > -0.1 * distance) & (room < 0.1 * distance) & (room != 0)
        radius = np.where(starts_near, np.maximum(room, 1e-4 * distance), radius)
        return cls(np.where(starts_near, start, centre), np.where(radius > 0, radius, np.inf))

    def growth(self, stretches: Stretches) -> Floats:
        """The logarithm of the spacing at each stretch's end over that at its start."""
        centre, radius = self.centre[stretches.rows], self.radius[stretches.rows]
        first, last = (np.log1p(np.abs(at - centre) / radius) for at in stretches[1:])
        return last - first


def _first_stretches(
    components: Distribution, read: Reader, y: Floats, measure: Measure, order: int
) -> tuple[Stretches, Spacing]:
    low, high = measure.support
    n_rows, breakpoints = len(y), distinct_breakpoints(components)
    cuts = [y[:, None], np.array([[end for end in (low, high) if np.isfinite(end)]])]
    cuts += [measure.breaks[None], breakpoints]
    # Few nodes, or a density, leave no room for a change of variable.
    is_graded = order == _SMOOTH_ORDER and measure.flat_density is not None
    is_graded &= not components.has_integer_atoms
    is_graded &= not measure.is_probability or _is_analytic(components)  # or quantiles may be dear
    spacing = Spacing(np.zeros(n_rows), np.full(n_rows, np.inf))
    if is_graded or not measure.is_probability:
        parts = [rough_quantiles(leaf, (0.02, 0.5, 0.98)) for leaf in leaves(components, False)]
        quantiles = np.concatenate(parts, axis=1)
        if is_graded and np.isfinite(quantiles).all():
            spacing = Spacing.of(quantiles, breakpoints)
            cuts.append(spacing.centre[:, None])
        if not measure.is_probability:
            sides = low == -np.inf, high == np.inf
            cuts += _outer_cuts(
                components, read, quantiles, y, sides, _MOST_GROWTH if is_graded else 1.1
            )
    edges = np.hstack([np.broadcast_to(cut, (n_rows, cut.shape[1])) for cut in cuts])
    edges = np.sort(np.clip(edges, low, high), axis=1)
    if components.has_integer_atoms:  # a stretch that is smoothed must hold whole steps
        starts, ends = edges[:, :-1], edges[:, 1:]
        whole = np.where(
            ends - starts >= _SHORTEST_SMOOTHED, [np.ceil(starts), np.floor(ends)], np.nan
        )
        edges = np.sort(np.hstack([edges, *whole]), axis=1)
    rows, places = np.nonzero(edges[:, 1:] > edges[:, :-1])
    return Stretches(rows, edges[rows, places], edges[rows, places + 1]), spacing


def distinct_breakpoints(components: Distribution) -> Floats:
    """Each row's jumps and kinks, (n or 1, k), without repeating those that are shared."""
    points = compact(components.breakpoints(), 1)
    return points.reshape(len(points), -1)


def _outer_cuts(
    components: Distribution,
    read: Reader,
    quantiles: Floats,
    y: Floats,
    sides: tuple[bool, bool],
    growth: float,
) -> list[Floats]:
    """Cuts that step outwards until what is left of every tail is negligible."""
    low = np.minimum(quantiles[:, :, 0].min(axis=1), y)
    high = np.maximum(quantiles[:, :, -1].max(axis=1), y)
    sizes = np.abs(quantiles - y[:, None, None]).max(axis=2)
    allowed = _NEGLIGIBLE_TAIL * sizes + 1e-300
    floors = allowed.min(axis=1)
    span = np.where(high > low, high - low, 1.0)
    if not np.isfinite(span).all():
        raise ValueError("The basis must give CDFs that rise from 0 to 1, but one does not.")
    cuts = [low[:, None], high[:, None]]
    for wanted, edge, direction in zip(sides, (low, high), (-1, 1), strict=True):
        step, open_rows, factor = span / 2, np.full(len(y), wanted), 3.0
        while open_rows.any():
            at = edge + direction * step
            cuts.append(np.where(open_rows, at, np.nan)[:, None])
            rows = np.flatnonzero(open_rows)
            tails = np.abs(read(rows, at[rows, None])[:, 0] - (direction > 0))
            # So far out that a CDF's rounding could matter, the family gives its own tail.
            if (far := np.flatnonzero(step[rows] * _COARSEST**2 > floors[rows])).size:
                batch = components[rows[far]]
                tails[far] = (batch.sf if direction > 0 else batch.cdf)(at[rows[far], None])
            is_left = tails**2 * step[rows, None] > allowed[rows]
            open_rows[rows] = is_left.any(axis=1)
            step, factor = step * factor, min(factor**2, np.exp(growth))
            if len(cuts) * growth > 440:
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
    order, read = _order(components, measure), cdf_reader(components)
    stretches, spacing = _first_stretches(components, read, y, measure, order)
    refine = partial(_refine, components, read, y, measure, spacing, np.zeros(components.shape))
    if components.has_integer_atoms:
        stretches = yield from refine(stretches, _SMOOTH_ORDER, smoothed=True)
    yield from refine(stretches, order, smoothed=False)


def _refine(
    components: Distribution,
    read: Reader,
    y: Floats,
    measure: Measure,
    spacing: Spacing,
    losses: Floats,
    stretches: Stretches,
    order: int,
    smoothed: bool,
) -> Generator[Panels, None, Stretches]:
    """Halve the stretches until they are resolved. `losses` keeps each component's running total.

    That total leaves out the stretches that still wait, so `floors` keeps the most that one of
    them is sure to add. Without it a far tail would be resolved as if it were the whole loss.

    If `smoothed`, a long staircase of small steps counts as the line through their middles, and
    the stretches that are too short for that are returned.
    """
    places, shares, to_coefficients = lobatto(order)
    degrees = [-1] if order <= 3 else [-1, -2]
    if order > 3 and _is_analytic(components):
        degrees += [-3, -4, order // 2 - 1, order // 2 - 2]
    probes = to_coefficients[degrees]
    standard = not measure.is_probability, TOLERANCE if order > 3 else _FLAT_TOLERANCE
    waiting, short, budget = [stretches], [], len(y) * _MOST_VALUES_PER_CELL
    floors = np.zeros(losses.shape)
    while waiting:
        batch, waiting = Stretches.joined(waiting), []
        is_short = smoothed & (batch.ends - batch.starts < _SHORTEST_SMOOTHED)
        short.append(batch.take(is_short))
        batch = batch.take(~is_short)
        for part in row_slices(len(batch.rows), _VALUES_AT_ONCE // (order * components.shape[1])):
            rows, starts, ends = these = batch.take(part)
            if (budget := budget - rows.size * order) < 0:
                raise ValueError("The basis's CDFs have too many jumps to be integrated.")
            spans, after = ends - starts, starts >= y[rows]
            # Just inside each end, so that a jump there stays outside.
            margin = np.minimum(4 * EPSILON * np.maximum(abs(starts), abs(ends)), spans / 4)
            growth = spacing.growth(these)
            moved, stretch = _graded(places, growth)
            nodes = (starts + margin)[:, None] + (spans - 2 * margin)[:, None] * moved
            weights = spans[:, None] * shares * stretch * measure.density(nodes)
            errors = _smoothed_cdfs(read, rows, nodes) if smoothed else read(rows, nodes)
            errors = np.ascontiguousarray(errors)
            errors -= after[:, None, None]

            roughness, rough = np.empty(errors.shape[::2]), np.empty(len(rows), bool)
            measure_roughness(probes @ errors, errors, margin / spans, smoothed / spans, roughness)
            judge(frozen(rows), weights, errors, roughness, *standard, losses, floors, rough)
            if rough.any():
                halves = these.take(rough).halves(growth[rough], components.has_integer_atoms)
                waiting.append(halves)
                yield Panels(rows[~rough], weights[~rough], errors[~rough], after[~rough])
            else:
                yield Panels(rows, weights, errors, after)
    return Stretches.joined(short)


def _is_analytic(components: Distribution) -> bool:
    """Whether each CDF is one smooth rise between its breakpoints, which hides no small one."""
    return all(
        leaf.share is None and isinstance(leaf.batch, _ANALYTIC) for leaf in leaves(components)
    )


def _graded(places: Floats, growth: Floats) -> tuple[Floats, Floats | float]:
    """Places on [0, 1] whose spacing grows by `exp(growth)`, and the derivative of that map."""
    if not growth.any():
        return places, 1.0
    rate = np.where(abs(growth) < 1e-9, 1e-9, np.clip(growth, -_MOST_GROWTH, _MOST_GROWTH))[:, None]
    rises = np.expm1(rate * places)
    return rises / rises[:, -1:], rate * (rises + 1) / rises[:, -1:]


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
