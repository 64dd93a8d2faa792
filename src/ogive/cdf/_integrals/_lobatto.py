"""Lobatto's rule, whose nodes include both ends of the interval."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre

from ogive._typing import Floats


@cache
def lobatto(order: int) -> tuple[Floats, Floats, Floats]:
    """The nodes and weights on [0, 1], and the map from values to Legendre coefficients."""
    polynomial = legendre.Legendre.basis(order - 1)
    places = np.concatenate([[-1.0], np.sort(polynomial.deriv().roots().real), [1.0]])
    to_coefficients = np.linalg.inv(legendre.legvander(places, order - 1))
    return (places + 1) / 2, to_coefficients[0], to_coefficients
