"""The integrals behind the loss, each by the fastest method that is exact for its components.

With H(t) = 1{t >= y} and the measure m, each group's weighted sum over its rows of:

- `own`, (3, groups, d): the integrals of (F_i - H)^2, of F_i below y, and of 1 - F_i from y up.
  The last two are meant only for a probability measure.
- `cross`, (groups, a, b): the integral of (F_i - H)(F_k - H), which is the centred Gram matrix.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np

from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Mask
from ogive.cdf._integrals import _cells, _normals, _polylines, _quadrature
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._integrals._panels import distinct_breakpoints
from ogive.distributions import Distribution, Normal, cell_cost, is_polyline
from ogive.measures import Discrete, Lebesgue, Measure

_PAIRS_AT_ONCE = 1 << 16


def method_for(components: Distribution, measure: Measure) -> ModuleType:
    """Closed forms where there are any, and otherwise quadrature."""
    if measure.flat_density is None:
        return _quadrature
    if isinstance(components, Normal):
        return _normals
    # Where the components share their knots, one matrix product beats merging every pair.
    if is_polyline(components):
        sample = components[:1]
        shared = distinct_breakpoints(sample).shape[1] <= sample.breakpoints().shape[2]
        return _quadrature if shared and components.shape[1] > 1 else _polylines
    return _quadrature


def row_cost(components: Distribution, measure: Measure) -> int:
    """Roughly the nanoseconds that the whole Gram matrix takes for one row."""
    width, (members, knots) = components.shape[1], cell_cost(components)
    method = method_for(components, measure)
    if method is _quadrature:
        nodes = 8 if components.is_step and is_polyline(components) else 300
        return nodes * width * (10 * members + width // 50)
    return width**2 * (1 if method is _normals else 4 * max(knots, 1)) + 10 * width


def needs_quadrature(components: Distribution, measure: Measure) -> bool:
    """Whether any row of the batch is beyond the closed forms."""
    return any(method is _quadrature for method, _ in _routes(measure, components))


def own(components: Distribution, outcomes: GroupedOutcomes, measure: Measure) -> Floats:
    """Each component's integrals on its own, summed within groups: (3, groups, d)."""
    return sum(  # type: ignore[return-value]
        method.own(components[rows], outcomes[rows], measure)
        for method, rows in _routes(measure, components)
    )


def cross(
    left: Distribution, right: Distribution, outcomes: GroupedOutcomes, measure: Measure
) -> Floats:
    """The centred Gram matrix of `left` with `right`, summed within groups: (groups, a, b)."""

    def part(method: ModuleType, rows: slice | Mask) -> Floats:
        first = left[rows]
        return method.cross(first, first if left is right else right[rows], outcomes[rows], measure)

    first, *others = (part(*route) for route in _routes(measure, left, right))
    return sum(others, first)


def products(
    partners: Distribution,
    coef: Floats,
    steps: tuple[float, float],
    components: Distribution,
    outcomes: GroupedOutcomes,
    measure: Measure,
) -> Floats:
    """The integral of each F - H times a residual, summed within groups: (groups, d).

    The residual is `sum(coef * (partners - H))`, plus one of `steps` before y and one after.
    """
    if all(method is _quadrature for method, _ in _routes(measure, partners, components)):
        return _quadrature.products(partners, coef, steps, components, outcomes, measure)
    sums = coef @ cross(partners, components, outcomes, measure)
    if any(steps):
        _, below, above = own(components, outcomes, measure)
        sums += steps[0] * below - steps[1] * above
    return sums


def everything(
    components: Distribution, outcomes: GroupedOutcomes, measure: Measure
) -> tuple[Floats, Floats]:
    """`own`, and `cross` of the components with themselves."""
    if method_for(components, measure) is _quadrature:
        return _quadrature.everything(components, outcomes, measure)
    return own(components, outcomes, measure), cross(components, components, outcomes, measure)


def roughly(
    components: Distribution,
    outcomes: GroupedOutcomes,
    measure: Measure,
    cells_for: Callable[[slice | Mask], _cells.Cells],
) -> tuple[Floats, Floats]:
    """`everything`, estimated from the cells of those rows for which it is slow to be exact."""
    parts = [
        everything(components[rows], outcomes[rows], measure)
        if method is _normals or isinstance(measure, Discrete)
        else _cells.everything(components[rows], outcomes[rows], cells_for(rows))
        for method, rows in _routes(measure, components)
    ]
    return sum(own for own, _ in parts), sum(pairs for _, pairs in parts)  # type: ignore[return-value]


def is_quick(components: Distribution, measure: Measure) -> bool:
    """Whether exact integrals cost no more than close bounds on them would."""
    methods = {method for method, _ in _routes(measure, components)}
    return methods == {_normals} or isinstance(measure, Discrete)


def component_distances(components: Distribution, n_jobs: int | None = None) -> Floats:
    """The integral of (F_i - F_k)^2 for each pair in each row of an (n, d) batch: (n, d, d).

    >>> from ogive.distributions import is_polyline, cell_cost, expected_excess, Samples
    >>> component_distances(Samples([[[0.0], [3.0]]]))
    array([[[0., 3.],
            [3., 0.]]])
    """
    n_rows, width = components.shape
    distances = np.empty((n_rows, width, width))

    def fill(rows: slice) -> None:
        part = components[rows]
        count = len(part)
        if is_polyline(part):
            each = GroupedOutcomes(np.zeros(count), np.ones(count), np.arange(count), count)
            distances[rows] = _polylines.distances(part, part, each, Lebesgue())
            return
        each = GroupedOutcomes(part[:, 0].ppf(0.5), np.ones(count), np.arange(count), count)
        gram = cross(part, part, each, Lebesgue())
        squares = np.einsum("jii->ji", gram)
        distances[rows] = np.maximum(squares[:, :, None] + squares[:, None, :] - 2 * gram, 0.0)

    for _ in map_threads(fill, row_slices(n_rows, _PAIRS_AT_ONCE // width**2), n_jobs):
        pass
    return distances


def _routes(measure: Measure, *batches: Distribution) -> list[tuple[ModuleType, slice | Mask]]:
    """Each method to use, with the rows that it takes."""
    methods = {method_for(batch, measure) for batch in batches}
    method = methods.pop() if len(methods) == 1 else _quadrature
    if method is _normals:
        inside = np.logical_and.reduce([_normals.rows_inside(b, measure) for b in batches])
        if not inside.any():
            method = _quadrature
        elif not inside.all():
            return [(_normals, inside), (_quadrature, ~inside)]
    return [(method, slice(None))]
