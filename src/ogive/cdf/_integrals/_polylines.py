"""Exact integrals for piecewise-linear CDFs under a flat measure, by merging pairs of them."""

import numpy as np

from ogive._typing import Floats
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.distributions import (
    Censored,
    Distribution,
    add_cramer_distances,
    expected_excess,
    frozen,
)
from ogive.measures import Measure


def own(components: Distribution, outcomes: GroupedOutcomes, measure: Measure) -> Floats:
    clipped, y = _clip(components, measure), np.clip(outcomes.y, *measure.support)[:, None]
    sums = np.zeros((3, outcomes.n_groups, components.shape[1]))
    sums[0] = outcomes.total(clipped.crps(y))
    if measure.is_probability:
        for side, upper in ((1, False), (2, True)):
            areas = expected_excess(clipped, y, upper)
            sums[side] = outcomes.total(np.broadcast_to(areas, components.shape))
    return sums * float(measure.flat_density or 0.0)


def cross(
    left: Distribution, right: Distribution, outcomes: GroupedOutcomes, measure: Measure
) -> Floats:
    apart = distances(left, right, outcomes, measure)
    from_left = own(left, outcomes, measure)[0]
    from_right = from_left if left is right else own(right, outcomes, measure)[0]
    return (from_left[:, :, None] + from_right[:, None, :] - apart) / 2


def distances(
    left: Distribution, right: Distribution, outcomes: GroupedOutcomes, measure: Measure
) -> Floats:
    """Each group's weighted sum of the integrals of (F_i - F_k)^2."""
    sums = np.zeros((outcomes.n_groups, left.shape[1], right.shape[1]))
    left_knots = _knots(left, measure)
    right_knots = left_knots if left is right else _knots(right, measure)
    weight = outcomes.weight * float(measure.flat_density or 0.0)
    add_cramer_distances(
        *left_knots, *right_knots, weight, frozen(outcomes.group), left is right, sums
    )
    return sums + sums.transpose(0, 2, 1) if left is right else sums


def _clip(components: Distribution, measure: Measure) -> Distribution:
    low, high = measure.support
    return components if (low, high) == (-np.inf, np.inf) else Censored(components, low, high)


def _knots(components: Distribution, measure: Measure) -> tuple[Floats, Floats]:
    knots = _clip(components, measure).polyline()
    assert knots is not None
    return frozen(knots[0]), frozen(knots[1])
