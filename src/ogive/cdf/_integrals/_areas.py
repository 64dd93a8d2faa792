"""Every component's CDF, and the area under it, at a row's knots: quickly, with a known error.

A standard form is looked up in a staircase. Polylines and counts are walked from their first
point. Any other family is asked directly.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.cdf._integrals import _staircases, _walks
from ogive.cdf._integrals._leaves import Leaf, in_rows, leaves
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


# From some rows of a batch, and their knots (rows, knots), which rise along each row.
Reader = Callable[[Indices, Floats], Reading]


def reader(components: Distribution) -> Reader:
    """What reads an (n, d) batch."""
    readers = [(leaf.columns, _leaf_reader(leaf)) for leaf in leaves(components)]
    if len(readers) == 1:
        return readers[0][1]

    def joined(rows: Indices, knots: Floats) -> Reading:
        shape = (*knots.shape, components.shape[1])
        whole = Reading(np.zeros(shape), np.zeros(shape), np.zeros(shape[::2]))
        for columns, read in readers:
            for into, values in zip(whole, read(rows, knots), strict=True):
                into[..., columns] += values
        return whole

    return joined


def row_blocks(rows: Indices, values_per_row: int) -> list[Indices]:
    """The rows in blocks whose readings stay in the processor's cache."""
    return [rows[part] for part in row_slices(rows.size, _VALUES_AT_ONCE // values_per_row)]


def combined(components: Distribution, knots: Floats, coef: Floats, exactly: bool) -> Reading:
    """The reading of k sums of the components, whose `coef` (d, k) are not negative.

    `exactly` prefers a family's formulas to its staircase.
    """
    shape = (*knots.shape, coef.shape[1])
    whole = Reading(np.zeros(shape), np.zeros(shape), np.zeros(shape[::2]))
    for leaf in leaves(components):
        own = coef[leaf.columns]
        if leaf.share is not None and len(leaf.share) == 1:
            own, leaf = own * leaf.share.T, leaf._replace(share=None)
        read = _leaf_reader(leaf, exactly)
        for rows in row_blocks(np.arange(len(knots)), knots.shape[1] * len(own)):
            for into, values in zip(whole, read(rows, knots[rows]), strict=True):
                with np.errstate(invalid="ignore"):  # no weight times an unknown error
                    into[rows] += values @ own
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
        sums = _staircases.Staircases(standard, width).sums(by_row, outcomes.n_groups)
        return (sums + outcomes.total(constants).T[:, :, None]) * share
    each, read = np.empty((n_rows, 2, width)), _leaf_reader(leaf)
    for rows in row_blocks(np.arange(n_rows), width * knots.shape[1]):
        levels, areas, errors = read(rows, knots[rows])
        own = each[rows[0] : rows[-1] + 1]
        np.matmul(terms[1:, rows].swapaxes(0, 1), levels, out=own)
        own[:, :1] += terms[0, rows, None] @ areas
        own[:, 1] += gains[0, rows, None] * errors
    return outcomes.total(each).swapaxes(0, 1)


def _leaf_reader(leaf: Leaf, exactly: bool = False) -> Reader:
    plain: Callable[[Indices, Floats], tuple[Floats, Floats, Floats]]
    exactly = (
        exactly and has_excess_formula(leaf.batch) and np.isfinite(leaf.batch.mean()).all().item()
    )
    if not exactly and (standard := standardised(leaf.batch)) is not None:
        plain = _staircases.Staircases(standard, leaf.batch.shape[1]).read
    else:
        plain = partial(_from_family, leaf.batch)

    def read(rows: Indices, knots: Floats) -> Reading:
        if leaf.bounds is None:
            levels, areas, errors = plain(rows, knots)
        else:
            inside, counts, above = leaf.censoring(knots, rows)
            levels, areas, errors = plain(rows, inside)
            levels = levels * counts[:, :, None]
            if above.any():
                levels += above[:, :, None]
                areas = areas + (above * (knots - inside))[:, :, None]
        if leaf.share is None:
            return Reading(levels, areas, errors)
        share = in_rows(leaf.share, rows)
        with np.errstate(invalid="ignore"):
            return Reading(levels * share[:, None], areas * share[:, None], errors * share)

    return read


def _from_family(
    batch: Distribution, rows: Indices, knots: Floats
) -> tuple[Floats, Floats, Floats]:
    """Without a walk or a formula, the areas are good guesses, of unknown error."""
    batch = batch[rows]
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
