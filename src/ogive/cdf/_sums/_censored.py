"""The sums of the censoring-weighted loss, in which each row has a weight at each time."""

import numpy as np

from ogive._threads import map_threads
from ogive._typing import Floats, Mask
from ogive.cdf._integrals._outcomes import GroupedOutcomes, labelled_groups
from ogive.cdf._sums._components import Components
from ogive.cdf._sums._statistics import Statistics, check_dense_size, group_masses
from ogive.distributions import Distribution
from ogive.measures import Discrete, Measure
from ogive.metrics import Lifetimes

_STEPS = 64
_VALUES_AT_ONCE = 1 << 20


def censored_statistics(
    components: Components,
    outcomes: GroupedOutcomes,
    measure: Measure,
    n_jobs: int | None,
    *,
    event: Mask,
) -> Statistics:
    """The Brier scores' quadratic, integrated up to the last follow-up. It has the centred form."""
    width, rows = components.width, Lifetimes(outcomes.y, event, outcomes.weight)
    check_dense_size(outcomes.n_groups, width)
    (times, masses), censoring = _nodes(rows, measure), rows.censoring

    def sums(strip: tuple[slice, Distribution]) -> list[tuple[int, Floats]]:
        some, batch = rows[strip[0]], strip[1]
        roots = np.sqrt(some.inverse_weights(times, censoring) * masses * some.weights[:, None])
        errors = batch[:, None].sf(times[:, None]) - (some.time[:, None] > times)[:, :, None]
        errors *= roots[:, :, None]
        groups = labelled_groups(outcomes.group[strip[0]])
        blocks = ((group, errors[places].reshape(-1, width)) for group, places in groups)
        return [(group, block.T @ block) for group, block in blocks]

    pairs = np.zeros((outcomes.n_groups, width, width))
    strips = components.strips(max(_VALUES_AT_ONCE // (width * len(times)), 8))
    for parts in map_threads(sums, strips, n_jobs):
        for group, gram in parts:
            pairs[group] += gram
    singles = np.zeros((3, outcomes.n_groups, width))
    singles[0] = np.einsum("gii->gi", pairs)
    return Statistics(measure, *group_masses(outcomes, measure), singles, pairs, len(outcomes))


def _nodes(rows: Lifetimes, measure: Measure) -> tuple[Floats, Floats]:
    """Times within the follow-up, and the measure's mass at each."""
    if isinstance(measure, Discrete):
        times, masses = measure.nodes, measure.weights * (rows.censoring.at(measure.nodes) > 0)
    else:
        low, high = np.clip(measure.support, 0, rows.follow_up)
        shares = np.linspace(0, 1, _STEPS + 1)
        crowded = np.quantile(rows.time, shares, weights=rows.weights, method="inverted_cdf")
        edges = np.union1d(low + (high - low) * shares, np.clip(crowded, low, high))
        times = edges[:-1] + np.diff(edges) / 2
        masses = np.diff(edges) * measure.density(times) * (times < high)
    if not masses.any():
        raise ValueError(
            f"{measure} has no mass before the last follow-up, at {rows.follow_up:g}, so there is "
            "nothing to fit."
        )
    return times[masses > 0], masses[masses > 0]
