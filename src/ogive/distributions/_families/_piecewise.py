"""Distributions whose CDF is piecewise linear, such as those given by quantiles."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import require
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import ROUNDING, Bounds, Polyline
from ogive.distributions._batch import Parameter, brief, compact
from ogive.distributions._checks import finite, probabilities
from ogive.distributions._kernels._polyline import (
    SQUARED_AREA,
    integrate,
    invert_lines,
    pick,
    search,
)


def polyline_tail(x: Floats, p: Floats, at: Floats, upper: bool) -> Floats:
    """P(X > at) if `upper`, else P(X <= at)."""
    after = search(x, at, right=True)
    left, right = pick(x, after - 1), pick(x, after)
    start, end = pick(p, after - 1), pick(p, after)
    share = np.where(right > left, (right - at if upper else at - left) / (right - left), 0.0)
    if upper:
        return np.minimum(1 - end + (end - start) * share, 1 - start)
    return np.minimum(start + (end - start) * share, end)


def polyline_quantile(x: Floats, p: Floats, level: Floats, upper: bool) -> Floats:
    """The generalised inverse of `polyline_tail`."""
    return invert_lines(x, p, 1 - level if upper else level, ROUNDING)


def polyline_crps(x: Floats, p: Floats, steps: bool, y: Floats, bounds: Bounds | None) -> Floats:
    """The CRPS integral between `bounds`."""
    total = np.zeros(())
    for upper in (False, True):
        total = total + integrate(x, p, steps, y, SQUARED_AREA, upper)
        if bounds is not None:
            total = total - integrate(x, p, steps, bounds[upper], SQUARED_AREA, upper)
    return total


class Piecewise(Distribution):
    """The base of families whose CDF is piecewise linear. They need give only `_knots`."""

    def _outline(self) -> tuple[Floats, Floats, bool]:
        """The knots, and whether they are to be read as steps."""
        return *self._knots(), False

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return polyline_tail(*self._knots(), x, upper)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        return polyline_quantile(*self._knots(), level, upper)

    def _log_mass(self, x: Floats) -> Floats:
        knots, p = self._knots()
        first, after = search(knots, x, right=False), search(knots, x, right=True)
        return np.log(np.where(after > first, pick(p, after - 1) - pick(p, first), 0.0))

    def _log_density(self, x: Floats) -> Floats:
        knots, p = self._knots()
        # The top of the support takes the density just below it.
        after = np.where(x == knots[..., -1], knots.shape[-1] - 1, search(knots, x, right=True))
        width = pick(knots, after) - pick(knots, after - 1)
        return np.log(np.where(width > 0, (pick(p, after) - pick(p, after - 1)) / width, 0.0))

    def _mean(self) -> Floats:
        x, p = self._knots()
        x, first = x - x[..., :1], x[..., 0]
        return first + np.einsum("...k,...k->...", x[..., 1:] + x[..., :-1], np.diff(p)) / 2

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        return integrate(*self._outline(), x, order, upper)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        return polyline_crps(*self._outline(), y, bounds)

    def _breakpoints(self) -> Floats:
        return self._outline()[0]

    def _nearest_atom(self, x: Floats) -> Floats | None:
        knots, _, steps = self._outline()
        if not steps and np.all(knots[..., 1:] > knots[..., :-1]):
            return None
        after = search(knots, x, right=True)
        left, right = pick(knots, after - 1), pick(knots, after)
        return np.where(x - left <= right - x, left, right)

    @property
    def _is_polyline(self) -> bool:
        return True


class Merged(Piecewise):
    """A wide mixture of polylines as the one polyline that it is, for reading many times."""

    x = Parameter[Floats](axes=1)
    p = Parameter[Floats](axes=1)

    def __init__(self, x: Floats, p: Floats) -> None:
        self._store(x=x, p=p)

    def _knots(self) -> Polyline:
        return self._own("x"), self._own("p")

    def _cost(self) -> tuple[int, int]:
        return 1, self._own("x").shape[-1]


class Quantiles(Piecewise):
    """Distributions given by their quantiles `values`, `(..., k)`, at `levels`, `(k,)`.

    The CDF is linear between levels, jumps at tied values, and continues its end slopes to 0 and
    1. A single level gives a point mass.

    >>> dist = Quantiles([0.25, 0.5, 0.75], [0.0, 0.0, 2.0])
    >>> dist.cdf([-1.0, 0.0, 1.0]), dist.ppf([0.0, 1.0])
    (array([0.   , 0.5  , 0.625]), array([0., 4.]))
    """

    values = Parameter[Floats](axes=1)
    levels: Floats

    def __init__(self, levels: ArrayLike, values: ArrayLike) -> None:
        levels, values = probabilities(levels, "levels").copy(), finite(values, "values")
        if levels.ndim != 1 or not levels.size or values.shape[-1:] != levels.shape:
            raise ValueError(
                "levels must have shape (k,) with k >= 1, and values (..., k), "
                f"got {levels.shape} and {values.shape}."
            )
        if np.count_nonzero(levels[1:] <= levels[:-1]):
            require(np.diff(levels) > 0, levels[1:], "levels", "strictly increasing")
        distinct = compact(values, 1)
        if np.count_nonzero(crossed := distinct[..., 1:] < distinct[..., :-1]):
            *cell, at = np.argwhere(crossed)[0].tolist()
            row = distinct[tuple(cell)]
            raise ValueError(
                "values must be in non-decreasing order along the last axis, but quantiles cross "
                f"in {crossed.any(axis=-1).sum()} of the distributions: at index {tuple(cell)}, "
                f"{row[at]} at level {levels[at]} is followed by {row[at + 1]}. "
                "Sort them with np.sort(values, axis=-1)."
            )
        levels.setflags(write=False)
        vars(self)["levels"] = levels
        self._store(values=values)

    def _knots(self) -> Polyline:
        values, levels = self._own("values"), self.levels
        below, above = int(levels[0] > 0), int(levels[-1] < 1)
        if not (below or above):
            return values, levels
        first, last = values[..., :1], values[..., -1:]
        if len(levels) > 1:
            first = first - (values[..., 1:2] - first) * (levels[0] / (levels[1] - levels[0]))
            beyond = (1 - levels[-1]) / (levels[-1] - levels[-2])
            last = last + (last - values[..., -2:-1]) * beyond
        x = np.concatenate([first] * below + [values] + [last] * above, axis=-1)
        return x, np.concatenate([[0.0] * below, levels, [1.0] * above])

    def _family(self) -> tuple[Any, ...]:
        return (*super()._family(), self.levels.tobytes())

    def _cost(self) -> tuple[int, int]:
        return 1, len(self.levels) + 2

    def __repr__(self) -> str:
        return super().__repr__().replace("(", f"(levels={brief(self.levels)}, ", 1)
