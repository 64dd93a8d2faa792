"""A CDF written as a weighted sum of pieces, which is the form that the kernels read.

Each array of a term has the batch's axes, then one that counts the term's pieces.
"""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ogive._typing import Floats
from ogive.distributions._batch import Shape, spread, with_ndim

# The families that kernels know. The first five can be `Curves`.
NORMAL, LOGISTIC, LAPLACE, STUDENT, LOGNORMAL, GAMMA, NEGATIVE_BINOMIAL, BERNOULLI = range(8)

# The rows of a `curve_table`, which are the fields of `Curves`.
WEIGHT, FAMILY, LOC, SCALE, FORM = range(5)
ONE = np.ones(1)
ZERO = np.zeros(1)


class Curves(NamedTuple):
    """Smooth CDFs of `loc + scale * Z`. `form` is Student's df, or the lognormal's log scale."""

    weight: Floats
    family: Floats
    loc: Floats
    scale: Floats
    form: Floats

    @classmethod
    def standard(cls, family: int, form: Floats = ONE) -> "Curves":
        """One piece, unshifted and unscaled."""
        return cls(ONE, np.full(1, float(family)), ZERO, ONE, form)


class Lines(NamedTuple):
    """Piecewise-linear CDFs. `x` and `p` have a further axis of knots."""

    weight: Floats
    x: Floats
    p: Floats


Term = Curves | Lines


def shifted(terms: list[Term], loc: Floats, scale: Floats) -> list[Term]:
    """The terms of `loc + scale * X`."""
    loc, scale = loc[..., None], scale[..., None]
    result: list[Term] = []
    for term in terms:
        if isinstance(term, Lines):
            result.append(term._replace(x=loc[..., None] + scale[..., None] * term.x))
        else:
            moved = term._replace(loc=loc + scale * term.loc, scale=scale * term.scale)
            result += with_points(moved, moved.scale == 0, moved.loc)
    return result


def with_points(curves: Curves, is_point: Any, place: Floats) -> list[Term]:
    """Turn the curves that have collapsed into jumps at `place`."""
    if not is_point.any():
        return [curves]
    jumps = Lines(curves.weight * is_point, np.stack([place, place], -1), np.array([[0.0, 1.0]]))
    return [curves._replace(weight=curves.weight * ~is_point), jumps]


def pooled(term: Term, weights: Floats, shape: Shape) -> Term:
    """Fold the last axis of a batch of `shape` into the term's pieces."""
    arrays = [term.weight * weights[..., None], *term[1:]]
    knot_axes = (0, 1, 1) if isinstance(term, Lines) else (0,) * len(term)
    pieces = max([array.shape[-1 - extra] for array, extra in zip(arrays, knot_axes, strict=True)])
    for place, extra in enumerate(knot_axes):
        array = with_ndim(arrays[place], len(shape) + 1 + extra)
        before, after = array.shape[: len(shape) - 1], array.shape[len(shape) + 1 :]
        full = spread(array, (*before, shape[-1], pieces, *after))
        arrays[place] = full.reshape(*before, shape[-1] * pieces, *after)
    return type(term)(*arrays)


def curve_table(terms: list[Term], shape: Shape) -> Floats:
    """The fields of all the curves: `(cells, 5, curves)`."""
    curves = [term for term in terms if isinstance(term, Curves)]
    ends = [0, *accumulate(max(array.shape[-1] for array in term) for term in curves)]
    table = np.empty((*shape, 5, ends[-1]))
    for term, start, stop in zip(curves, ends, ends[1:], strict=False):
        for row, array in enumerate(term):
            table[..., row, start:stop] = array
    return table.reshape(math.prod(shape), 5, ends[-1])
