"""A CDF written as a weighted sum of pieces, which is the form that the kernels read.

Each array of a term has the batch's axes, then one that counts the term's pieces.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ogive._typing import Floats
from ogive.distributions._batch import Shape, with_ndim

NORMAL, LOGISTIC, LAPLACE, STUDENT, LOGNORMAL = range(5)

ONE = np.ones(1)
ZERO = np.zeros(1)


@dataclass(frozen=True)
class Curves:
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


@dataclass(frozen=True)
class Lines:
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
            result.append(replace(term, x=loc[..., None] + scale[..., None] * term.x))
        else:
            moved = replace(term, loc=loc + scale * term.loc, scale=scale * term.scale)
            result += with_points(moved, moved.scale == 0, moved.loc)
    return result


def with_points(curves: Curves, is_point: Any, place: Floats) -> list[Term]:
    """Turn the curves that have collapsed into jumps at `place`."""
    if not is_point.any():
        return [curves]
    jumps = Lines(curves.weight * is_point, np.stack([place, place], -1), np.array([[0.0, 1.0]]))
    return [replace(curves, weight=curves.weight * ~is_point), jumps]


def pooled(term: Term, weights: Floats, shape: Shape) -> Term:
    """Fold the last axis of a batch of `shape` into the term's pieces."""
    term = replace(term, weight=term.weight * weights[..., None])
    arrays = {field.name: getattr(term, field.name) for field in fields(term)}
    extra = {name: int(name in ("x", "p")) for name in arrays}
    pieces = max(array.shape[-1 - extra[name]] for name, array in arrays.items())
    for name, array in arrays.items():
        array = with_ndim(array, len(shape) + 1 + extra[name])
        before, after = array.shape[: len(shape) - 1], array.shape[len(shape) + 1 :]
        full = np.broadcast_to(array, (*before, shape[-1], pieces, *after))
        arrays[name] = full.reshape(*before, shape[-1] * pieces, *after)
    return type(term)(**arrays)


def as_rows(array: Floats, shape: Shape, axes: int = 1) -> Floats:
    """A plain array with one row for each cell of `shape`, in the one layout that kernels take."""
    tail = array.shape[array.ndim - axes :]
    rows = np.empty(shape + tail)
    rows[...] = array
    return rows.reshape(int(np.prod(shape)), *tail)


def curve_table(terms: list[Term], shape: Shape) -> Floats:
    """The fields of all the curves: `(cells, 5, curves)`."""
    curves = [term for term in terms if isinstance(term, Curves)]
    groups = [[getattr(term, field.name) for field in fields(term)] for term in curves]
    ends = np.cumsum([0] + [max(array.shape[-1] for array in group) for group in groups])
    table = np.empty((*shape, 5, ends[-1]))
    for group, start, stop in zip(groups, ends, ends[1:], strict=False):
        for row, array in enumerate(group):
            table[..., row, start:stop] = array
    return table.reshape(int(np.prod(shape)), 5, ends[-1])
