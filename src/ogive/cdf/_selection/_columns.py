"""Least squares on the simplex from Gram columns in closed form, and the rivals of its solution."""

from typing import NamedTuple, cast

import numpy as np

from ogive._typing import Floats, Indices
from ogive.cdf._selection._normal_bounds import product_bounds
from ogive.cdf._selection._pruning import simplex_weights
from ogive.cdf._selection._validation import Split
from ogive.cdf._sums._lazy import MOST_WHOLE_COLUMNS, LazyStatistics
from ogive.cdf._sums._statistics import Sums
from ogive.solvers import largest

_FIRST_CANDIDATES = 500


class Solved(NamedTuple):
    """Weights that are optimal among all d, and lower bounds on each group's `products`."""

    weights: Floats
    products: Floats


def solve_by_columns(statistics: LazyStatistics) -> Solved:
    """Solve by whole columns, or among candidates if the components are very many normals.

    Then it bounds every other component's gain, admits those that might gain, and repeats.
    """
    width = statistics.width
    if width <= MOST_WHOLE_COLUMNS:
        weights = simplex_weights(statistics.quadratic())
        return Solved(weights, statistics.products(weights))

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
            products = product_bounds(statistics, weights)
        elif complete:
            return Solved(weights, products)
        else:
            quota *= 4  # the bounds were too loose to rank the suspects
        level = float(solved @ quadratic.product(solved))
        gains = _gains(shares @ products, level, losses)
        suspects = np.setdiff1d(np.flatnonzero(gains > 0), candidates[solved > 0])
        complete = suspects.size <= quota
        candidates = np.union1d(candidates[solved > 0], suspects[largest(gains[suspects], quota)])


def narrow(
    statistics: LazyStatistics, splits: list[Split], solved: Solved, counts: tuple[int, int]
) -> tuple[Indices, Sums, list[Split]]:
    """The support and its nearest rivals, overall and in each fold, with their sums and folds.

    `counts` says how many rivals: overall, and in each fold.
    """
    found = [np.flatnonzero(solved.weights)]
    for groups in [None, *(split.train for split in splits if split.sums is statistics)]:
        shares = statistics.shares(groups)
        products = shares @ solved.products
        level = float(products @ solved.weights)
        gains = _gains(products, level, shares @ statistics.singles[0])
        gains[found[0]] = -np.inf
        found.append(largest(gains, counts[groups is not None]))
    kept = np.unique(np.concatenate(found))
    every = {id(sums): sums for sums in [statistics, *(split.sums for split in splits)]}
    # The folds of lazy sums are lazy too.
    narrowed = {key: cast(LazyStatistics, sums).select(kept).whole() for key, sums in every.items()}
    folds = [split._replace(sums=narrowed[id(split.sums)]) for split in splits]
    return kept, narrowed[id(statistics)], folds


def _gains(products: Floats, level: float, losses: Floats) -> Floats:
    """The slope towards each component, over its distance from the mixture."""
    squared_distances = np.maximum(losses - 2 * products + level, 1e-9 * level or 1)
    return (level - products) / np.sqrt(squared_distances)
