"""Closed forms for normal components, under a measure that is flat wherever they have mass.

Every integral comes from E|X - Y| for independent normals X and Y.
"""

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices, Mask
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.distributions import (
    Distribution,
    Normal,
    compact,
    frozen,
    normal_cdf,
    normal_excess,
)
from ogive.measures import Measure
from ogive.solvers import mirror

# Past this many standard deviations, the product of two tails integrates to 2e-12 of a scale.
_REACH = 4.5
_COLUMNS_IN_CACHE = 512
_HALF_MEAN_DIFFERENCE = 1 / np.sqrt(np.pi)


def rows_inside(components: Distribution, measure: Measure) -> Mask:
    """The rows whose components all lie well inside the measure's support."""
    low, high = measure.support
    if low == -np.inf and high == np.inf:
        return np.ones(len(components), bool)
    return _inside(*parameters(components), low, high)


def own(components: Distribution, outcomes: GroupedOutcomes, measure: Measure) -> Floats:
    sums = _over_whole_line(components, outcomes, np.clip(outcomes.y, *measure.support), measure)
    if measure.is_probability:
        for side, end in enumerate(measure.support, start=1):
            ends = np.full(len(outcomes), end)
            sums[side] -= _over_whole_line(components, outcomes, ends, measure)[side]
    return sums


def _over_whole_line(
    components: Distribution, outcomes: GroupedOutcomes, y: Floats, measure: Measure
) -> Floats:
    sums = np.zeros((3, outcomes.n_groups, components.shape[1]))
    _add_own(*parameters(components), y, _weights(outcomes, measure), frozen(outcomes.group), sums)
    return sums


def cross(
    left: Distribution, right: Distribution, outcomes: GroupedOutcomes, measure: Measure
) -> Floats:
    sums = np.zeros((outcomes.n_groups, left.shape[1], right.shape[1]))
    rows = _weights(outcomes, measure), frozen(outcomes.group)
    _add_pairs(*parameters(left), *parameters(right), *rows, left is right, sums)
    if left is right:
        mirror(sums, 0)
    y = np.clip(outcomes.y, *measure.support)
    from_left = from_right = _over_whole_line(left, outcomes, y, measure)[1:].sum(axis=0)
    if right is not left:
        from_right = _over_whole_line(right, outcomes, y, measure)[1:].sum(axis=0)
    sums -= from_left[:, :, None] + from_right[:, None, :]
    sums *= -0.5
    return sums


def parameters(components: Distribution) -> tuple[Floats, Floats]:
    """Locations (n, d), and scales (n, d), or (1, d) if every row has the same."""
    assert isinstance(components, Normal)
    scale = compact(components.scale)
    return (
        frozen(components.loc),
        frozen(np.broadcast_to(scale, (len(scale), components.shape[1]))),
    )


def _weights(outcomes: GroupedOutcomes, measure: Measure) -> Floats:
    return outcomes.weight * float(measure.flat_density or 0.0)


@inline
def mean_distance(gap: float, scale: float, inverse_scale: float) -> float:
    """E|gap + scale Z|."""
    return abs(gap) + 2.0 * scale * normal_excess(gap * inverse_scale)


@kernel
def cdfs_at(loc: Floats, scale: Floats, rows: Indices, nodes: Floats) -> Floats:
    """For `nodes` (p, m) that belong to `rows` (p,), every component's CDF: (p, m, d)."""
    values, inverse = np.empty((*nodes.shape, loc.shape[1])), np.empty(loc.shape[1])
    for panel in range(len(rows)):
        locs, scales = loc[rows[panel]], scale[rows[panel] % len(scale)]
        for i in range(len(locs)):
            inverse[i] = 1.0 / scales[i]
        for node in range(nodes.shape[1]):
            at, out = nodes[panel, node], values[panel, node]
            for i in range(len(locs)):
                out[i] = normal_cdf((at - locs[i]) * inverse[i])
    return values


@kernel
def _inside(loc: Floats, scale: Floats, low: float, high: float) -> Mask:
    inside = np.empty(len(loc), np.bool_)
    for row in range(len(loc)):
        locs, scales, outside = loc[row], scale[row % len(scale)], 0
        for i in range(len(locs)):
            outside += min(locs[i] - low, high - locs[i]) < _REACH * scales[i]
        inside[row] = outside == 0
    return inside


@kernel
def _add_own(
    loc: Floats, scale: Floats, y: Floats, weight: Floats, group: Indices, sums: Floats
) -> None:
    for row in range(len(loc)):
        locs, scales, at, w = loc[row], scale[row % len(scale)], y[row], weight[row]
        losses, below, above = sums[0, group[row]], sums[1, group[row]], sums[2, group[row]]
        for i in range(len(locs)):
            gap = at - locs[i]
            excess = scales[i] * normal_excess(gap / scales[i])
            losses[i] += w * (abs(gap) + 2.0 * excess - _HALF_MEAN_DIFFERENCE * scales[i])
            below[i] += w * (max(gap, 0.0) + excess)
            above[i] += w * (max(-gap, 0.0) + excess)


@kernel
def _add_pairs(
    left_loc: Floats,
    left_scale: Floats,
    right_loc: Floats,
    right_scale: Floats,
    weight: Floats,
    group: Indices,
    lower_triangle: bool,
    sums: Floats,
) -> None:
    joint, inverse = np.empty(_COLUMNS_IN_CACHE), np.empty(_COLUMNS_IN_CACHE)
    varying = len(left_scale) > 1 or len(right_scale) > 1
    for start in range(0, right_loc.shape[1], _COLUMNS_IN_CACHE):
        for k in range(left_loc.shape[1]):
            stop = min(start + _COLUMNS_IN_CACHE, k + 1 if lower_triangle else right_loc.shape[1])
            for row in range(len(weight)):
                if varying or row == 0:
                    variance = left_scale[row % len(left_scale), k] ** 2
                    scales = right_scale[row % len(right_scale), start:stop]
                    for i in range(len(scales)):
                        joint[i] = np.sqrt(variance + scales[i] * scales[i])
                        inverse[i] = 1.0 / joint[i]
                centre, w = left_loc[row, k], weight[row]
                locs, out = right_loc[row, start:stop], sums[group[row], k, start:stop]
                for i in range(len(locs)):
                    out[i] += w * mean_distance(locs[i] - centre, joint[i], inverse[i])
