"""The integrals by quadrature, which serves every family and measure."""

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats
from ogive.cdf._integrals._outcomes import GroupedOutcomes, labelled_groups
from ogive.cdf._integrals._panels import Panels, panels, squared_errors
from ogive.distributions import Distribution, concatenate
from ogive.measures import Measure

_COLUMNS_AT_ONCE = 64


def own(components: Distribution, outcomes: GroupedOutcomes, measure: Measure) -> Floats:
    sums = np.zeros((3, outcomes.n_groups, components.shape[1]))
    for block in _blocks(components):
        for piece in panels(components[:, block], outcomes.y, measure):
            squares = squared_errors(piece.weights, piece.errors)
            sums[0, :, block] += outcomes[piece.rows].total(squares)
            _add_sides(piece, outcomes, sums[:, :, block])
    return sums


def cross(
    left: Distribution, right: Distribution, outcomes: GroupedOutcomes, measure: Measure
) -> Floats:
    if left is right:
        return everything(left, outcomes, measure)[1]
    count = left.shape[1]
    sums = np.zeros((outcomes.n_groups, count, right.shape[1]))
    for block in _blocks(right):
        for piece in panels(concatenate([left, right[:, block]], axis=1), outcomes.y, measure):
            for group, scaled in _scaled_errors(piece, outcomes):
                sums[group, :, block] += scaled[:, :count].T @ scaled[:, count:]
    return sums


def products(
    partners: Distribution,
    coef: Floats,
    steps: tuple[float, float],
    components: Distribution,
    outcomes: GroupedOutcomes,
    measure: Measure,
) -> Floats:
    sums = np.zeros((outcomes.n_groups, components.shape[1]))
    for block in _blocks(components):
        both = concatenate([partners, components[:, block]], axis=1)
        for rows, weights, errors, after in panels(both, outcomes.y, measure):
            residual = errors[:, :, : coef.size] @ coef + np.take(steps, after)[:, None]
            areas = (weights * residual)[:, None] @ errors[:, :, coef.size :]
            sums[:, block] += outcomes[rows].total(areas[:, 0])
    return sums


def everything(
    components: Distribution, outcomes: GroupedOutcomes, measure: Measure
) -> tuple[Floats, Floats]:
    """`own` and `cross` from the same nodes."""
    width = components.shape[1]
    singles = np.zeros((3, outcomes.n_groups, width))
    pairs = np.zeros((outcomes.n_groups, width, width))
    # BLAS is efficient only on blocks that are about as tall as they are wide.
    held: dict[int, list[Floats]] = {}
    for piece in panels(components, outcomes.y, measure):
        _add_sides(piece, outcomes, singles)
        for group, scaled in _scaled_errors(piece, outcomes):
            held.setdefault(group, []).append(scaled)
            if sum(map(len, held[group])) >= width:
                pairs[group] += _gram(held.pop(group))
    for group, blocks in held.items():
        pairs[group] += _gram(blocks)
    singles[0] = np.einsum("gii->gi", pairs)
    return singles, pairs


def _blocks(components: Distribution) -> list[slice]:
    """Columns to take together: each of them is read at the nodes that any of them needs."""
    return row_slices(components.shape[1], _COLUMNS_AT_ONCE)


def _gram(blocks: list[Floats]) -> Floats:
    tall = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return tall.T @ tall


def _scaled_errors(piece: Panels, outcomes: GroupedOutcomes) -> list[tuple[int, Floats]]:
    roots = np.sqrt(piece.weights * outcomes.weight[piece.rows, None])
    scaled = piece.errors * roots[:, :, None]
    groups = labelled_groups(outcomes.group[piece.rows])
    return [(group, scaled[places].reshape(-1, scaled.shape[2])) for group, places in groups]


def _add_sides(piece: Panels, outcomes: GroupedOutcomes, sums: Floats) -> None:
    weights, rows = piece.weights[:, None], outcomes[piece.rows]
    areas = (weights @ piece.errors)[:, 0]
    sums[1] += rows[~piece.after].total(areas[~piece.after])
    sums[2] -= rows[piece.after].total(areas[piece.after])
