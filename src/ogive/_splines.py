"""Linear splines of one variable: where to put the knots, and the basis of hat functions."""

import numpy as np

from ogive._typing import Floats


def quantile_knots(values: Floats, weights: Floats, count: int) -> Floats:
    """Up to `count` distinct values, from the least to the greatest, at evenly spaced quantiles."""
    levels = np.linspace(0, 1, count)
    if weights.min() == weights.max():
        ordered, masses = np.sort(values), np.arange(1.0, values.size + 1)
    else:
        order = np.argsort(values)
        ordered, masses = values[order], np.cumsum(weights[order])
    places = np.searchsorted(masses, (levels - 1e-12) * masses[-1])
    places[-1] = values.size - 1
    return np.unique(ordered[places])


def hat_functions(values: Floats, knots: Floats) -> Floats:
    """The linear B-spline basis at each value, with shape (values, knots).

    Each row is non-negative and sums to one, and is flat beyond the end knots. Values must not be
    NaN. The result is stored column by column, so its transpose is contiguous.

    >>> hat_functions(np.array([0.5, 9.0]), np.array([0.0, 2.0, 4.0]))
    array([[0.75, 0.25, 0.  ],
           [0.  , 0.  , 1.  ]])
    """
    if knots.size == 1:
        return np.ones((values.size, 1))
    position = np.interp(values, knots, np.arange(knots.size))
    below = np.minimum(position.astype(np.intp), knots.size - 2)
    share = position - below
    hats, rows = np.zeros((knots.size, values.size)), np.arange(values.size)
    hats[below, rows], hats[below + 1, rows] = 1 - share, share
    return hats.T


def hat_count(total: float) -> int:
    """How many hats a column of `total` rows can support."""
    return 3 if total < 500 else 5
