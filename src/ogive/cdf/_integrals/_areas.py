"""Every component's CDF, and the area under it, at a row's knots: quickly, with a known error.

A standard form is looked up in a staircase. Polylines and counts are walked from their first
point. Any other family is asked directly.
"""

from typing import NamedTuple

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats
from ogive.cdf._integrals import _staircases, _walks
from ogive.cdf._integrals._leaves import Leaf, leaves
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.distributions import Distribution, expected_excess, has_excess_formula, standardised

_VALUES_AT_ONCE = 1 << 17


class Reading(NamedTuple):
    """`levels` of the CDFs and `areas` under them, each (n, knots, d), up to a constant.

    `area_errors` (n, d) bounds how far an area is from the truth, anywhere on the axis.
    """

    levels: Floats
    areas: Floats
    area_errors: Floats


class Functional(NamedTuple):
    """For each row, the coefficients of a sum over its `knots`, and of a bound on that sum's error.

    `terms` is (3, n, knots): the sum's for the areas and for the levels, and the bound's for the
    levels. `gains` is (2, n): the most that a unit error in the areas adds, or one in the levels.
    """

    knots: Floats
    terms: Floats
    gains: Floats


def read(components: Distribution, knots: Floats) -> Reading:
    """An (n, d) batch at `knots`, (n, knots), which rise along each row."""
    parts = list(leaves(components))
    if len(parts) == 1:
        return _read_leaf(parts[0], knots)
    shape = (*knots.shape, components.shape[1])
    whole = Reading(np.zeros(shape), np.zeros(shape), np.zeros(components.shape))
    for leaf in parts:
        for into, values in zip(whole, _read_leaf(leaf, knots), strict=True):
            into[..., leaf.columns] += values
    return whole


def apply(functional: Functional, components: Distribution, outcomes: GroupedOutcomes) -> Floats:
    """Each group's weighted total of the sum, and of its bound: (2, groups, d)."""
    totals = np.zeros((2, outcomes.n_groups, components.shape[1]))
    with np.errstate(invalid="ignore"):  # no weight times an unknown error
        for leaf in leaves(components):
            totals[:, :, leaf.columns] += _apply_to_leaf(functional, leaf, outcomes)
    return totals


def _apply_to_leaf(functional: Functional, leaf: Leaf, outcomes: GroupedOutcomes) -> Floats:
    (knots, terms, gains), (n_rows, width) = functional, leaf.batch.shape
    share = np.ones((1, 1)) if leaf.share is None else leaf.share
    if len(share) == 1 and (standard := standardised(leaf.batch)) is not None:
        constants = np.zeros((n_rows, 2))
        if leaf.bounds is not None:
            inside, counts, above = leaf.censoring(knots)
            constants = (terms[1:] * above).sum(axis=2).T
            constants[:, 0] += (terms[0] * above * (knots - inside)).sum(axis=1)
            knots, terms = inside, np.concatenate([terms[:1], terms[1:] * counts])
        by_row = [knots, terms, gains, outcomes.weight, outcomes.group]
        sums = _staircases.sums(standard, width, by_row, outcomes.n_groups)
        return (sums + outcomes.total(constants).T[:, :, None]) * share
    each = np.empty((n_rows, 2, width))
    for rows in row_slices(n_rows, max(_VALUES_AT_ONCE // (width * knots.shape[1]), 1)):
        levels, areas, errors = _read_leaf(leaf.take(rows), knots[rows])
        each[rows] = terms[1:, rows].swapaxes(0, 1) @ levels
        each[rows, :1] += terms[0, rows, None] @ areas
        each[rows, 1] += gains[0, rows, None] * errors
    return outcomes.total(each).swapaxes(0, 1)


def _read_leaf(leaf: Leaf, knots: Floats) -> Reading:
    if leaf.bounds is None:
        levels, areas, errors = _read_family(leaf.batch, knots)
    else:
        inside, counts, above = leaf.censoring(knots)
        levels, areas, errors = _read_family(leaf.batch, inside)
        levels = levels * counts[:, :, None]
        if above.any():
            levels += above[:, :, None]
            areas = areas + (above * (knots - inside))[:, :, None]
    if leaf.share is None:
        return Reading(levels, areas, errors)
    with np.errstate(invalid="ignore"):
        return Reading(
            levels * leaf.share[:, None], areas * leaf.share[:, None], errors * leaf.share
        )


def _read_family(batch: Distribution, knots: Floats) -> tuple[Floats, Floats, Floats]:
    """Without a table or a formula, the areas are good guesses, of unknown error."""
    if (standard := standardised(batch)) is not None:
        return _staircases.read(standard, batch.shape[1], knots)
    if (walked := _walks.read(batch, knots)) is not None:
        return walked[0], walked[1], np.zeros(batch.shape)
    each, at = batch[:, None], knots[:, :, None]
    levels = each.cdf(at)
    if has_excess_formula(batch):
        areas = np.broadcast_to(expected_excess(each, at, False), levels.shape)
        if np.isfinite(areas).all():
            return levels, areas, np.zeros(batch.shape)
    areas = np.zeros(levels.shape)
    np.cumsum(_staircases.simpson(each, at, levels, axis=1), axis=1, out=areas[:, 1:])
    return levels, areas, np.full(batch.shape, np.inf)
