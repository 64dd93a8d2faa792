"""Least squares on the simplex among very many components, by passes that rule most of them out."""

from typing import NamedTuple, TypeGuard, cast

import numpy as np

from ogive._typing import Floats, Indices
from ogive.cdf._selection import _normal_bounds
from ogive.cdf._selection._pruning import simplex_weights
from ogive.cdf._selection._validation import Split
from ogive.cdf._sums._lazy import LazyStatistics
from ogive.cdf._sums._statistics import Sums
from ogive.solvers import largest

_WIDEST_UNSCREENED = 3000
_FIRST_CANDIDATES = 500
_RIVALS, _RIVALS_PER_FOLD = 96, 24
_SIGNED_RIVALS = 400


class Screened(NamedTuple):
    """Weights that are optimal among all d, and lower bounds on each group's `products`."""

    weights: Floats
    products: Floats


def solve_wide(statistics: LazyStatistics) -> Screened:
    """Solve among candidates, bound every other component's gain, admit those that might gain."""
    width = statistics.width
    if not is_wide(statistics):
        weights = simplex_weights(statistics.quadratic())
        return Screened(weights, statistics.products(weights))

    shares, quota = statistics.shares(None), _FIRST_CANDIDATES
    losses = shares @ statistics.singles[0]
    # The best alone are much alike, so an even spread of the others comes too.
    candidates = np.union1d(largest(-losses, quota // 2), np.arange(0, width, 2 * width // quota))
    weights, products, complete = np.zeros(width), None, False
    while True:
        quadratic = statistics.select(candidates).quadratic()
        solved = simplex_weights(quadratic, weights[candidates])
        if products is None or not np.array_equal(solved > 0, weights[candidates] > 0):
            weights[candidates] = solved
            products = _product_bounds(statistics, weights)
        elif complete:
            return Screened(weights, products)
        else:
            quota *= 4  # the bounds were too loose to rank the suspects
        level = float(solved @ quadratic.product(solved))
        gains = _gains(shares @ products, level, losses)
        suspects = np.setdiff1d(np.flatnonzero(gains > 0), candidates[solved > 0])
        complete = suspects.size <= quota
        candidates = np.union1d(candidates[solved > 0], suspects[largest(gains[suspects], quota)])


def narrow(
    statistics: LazyStatistics, splits: list[Split], screened: Screened, signed: bool = False
) -> tuple[Indices, Sums, list[Split]]:
    """The support and its nearest rivals, overall and in each fold, with their sums and folds.

    If coefficients may be `signed`, the components that would gain most by a negative one come too.
    """
    found = [np.flatnonzero(screened.weights)]
    for groups in [None, *(split.train for split in splits if split.sums is statistics)]:
        shares = statistics.shares(groups)
        products = shares @ screened.products
        level = float(products @ screened.weights)
        if signed:
            gains, count = np.abs(level - products), _SIGNED_RIVALS
        else:
            gains = _gains(products, level, shares @ statistics.singles[0])
            count = _RIVALS if groups is None else _RIVALS_PER_FOLD
        gains[found[0]] = -np.inf
        found.append(largest(gains, count))
    kept = np.unique(np.concatenate(found))
    every = {id(sums): sums for sums in [statistics, *(split.sums for split in splits)]}
    # The folds of lazy sums are lazy too.
    narrowed = {key: cast(LazyStatistics, sums).select(kept).whole() for key, sums in every.items()}
    folds = [split._replace(sums=narrowed[id(split.sums)]) for split in splits]
    return kept, narrowed[id(statistics)], folds


def is_wide(sums: Sums) -> TypeGuard[LazyStatistics]:
    """Whether whole columns cost so much that screening pays."""
    return isinstance(sums, LazyStatistics) and sums.width > _WIDEST_UNSCREENED


def _gains(products: Floats, level: float, losses: Floats) -> Floats:
    """The slope towards each component, over its distance from the mixture."""
    return (level - products) / np.sqrt(
        np.maximum(losses - 2 * products + level, 1e-9 * level or 1)
    )


def _product_bounds(statistics: LazyStatistics, weights: Floats) -> Floats:
    bounds = _normal_bounds.product_bounds(statistics, weights)
    return statistics.products(weights) if bounds is None else bounds
