"""Distributions whose mass is moved to the nearest points of a grid."""

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import require
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import Bounds, Polyline, is_on_top
from ogive.distributions._batch import Parameter, Shape, spread
from ogive.distributions._checks import finite, require_distribution


def nearest(grid: Floats, values: Floats) -> Floats:
    """The point of the rising `grid` that is nearest to each value. A tie goes to the lower."""
    return grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, values)]


class Rounded(Distribution):
    """The distribution of the point of `grid` nearest to X, where X follows `unrounded`.

    One rising `grid` serves the whole batch. Its ends take all the mass beyond them.

    >>> from ogive.distributions import Normal
    >>> stars = Rounded(Normal(4.0, 1.0), [1, 2, 3, 4, 5])
    >>> stars.mass([3, 4, 4.5, 5]).round(2)
    array([0.24, 0.38, 0.  , 0.31])
    """

    unrounded = Parameter[Distribution]()
    grid = Parameter[Floats](axes=1)

    def __init__(self, unrounded: Distribution, grid: ArrayLike) -> None:
        require_distribution(unrounded, "unrounded")
        points = finite(grid, "grid")
        if points.ndim != 1 or not points.size:
            raise ValueError(
                f"grid must be a list of one or more points, got shape {points.shape}."
            )
        require(points[1:] > points[:-1], points[1:], "grid", "increasing")
        self._store(unrounded=unrounded, grid=points)

    @property
    def is_step(self) -> bool:
        return True

    @property
    def _is_polyline(self) -> bool:
        return True

    def _family(self) -> tuple[object, ...]:
        return (*super()._family(), self._points().tobytes())

    def _points(self) -> Floats:
        grid = self._own("grid")
        return grid[(0,) * (grid.ndim - 1)] if grid.size else np.zeros(grid.shape[-1])

    def _borders(self) -> Floats:
        points = self._points()
        return np.concatenate([[-np.inf], (points[1:] + points[:-1]) / 2, [np.inf]])

    def _tail(self, x: Floats, upper: bool) -> Floats:
        border = self._borders()[np.searchsorted(self._points(), x, side="right")]
        return self.unrounded.sf(border) if upper else self.unrounded.cdf(border)

    def _log_mass(self, x: Floats) -> Floats:
        before = np.nextafter(x, -np.inf)
        below, above = self._tail(x, False), self._tail(before, True)
        masses = np.where(
            below < above, below - self._tail(before, False), above - self._tail(x, True)
        )
        return np.log(np.maximum(masses, 0))

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        values = self.unrounded._quantile(level, upper)
        # A border belongs to the point below, unless the mass only starts there.
        if np.count_nonzero(starts := level == (1 if upper else 0)):
            values = np.where(starts, np.nextafter(values, np.inf), values)
        points, borders = self._points(), self._borders()[:-1]
        place = np.asarray(np.searchsorted(borders[1:], values))
        # Rounding can carry the level at the very top of an atom just over the border.
        close = values < (borders + 1e-6 * (points - borders))[place]
        if np.count_nonzero(close):
            close = close & ~starts
            place = np.broadcast_to(place, close.shape).copy()
            top = self.unrounded._where(close)._tail(borders[place[close]], upper)
            place[close] -= is_on_top(np.broadcast_to(level, close.shape)[close], top)
        return points[place]

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return nearest(self._points(), self.unrounded._sample(generator, shape))

    def _cumulative(self) -> Floats:
        """The CDF at each point of the grid, on a last axis."""
        borders = self._borders()[1:]
        if not self.unrounded._is_polyline:
            return self.unrounded[..., None].cdf(borders)
        x, p = self.unrounded._knots()
        x, p = (spread(a, self.shape + a.shape[-1:]).reshape(-1, a.shape[-1]) for a in (x, p))
        rows = [np.interp(borders, knots, levels) for knots, levels in zip(x, p, strict=True)]
        return np.reshape(rows, (*self.shape, len(borders)))

    def _masses(self) -> Floats:
        return np.diff(self._cumulative(), axis=-1, prepend=0)

    def _mean(self) -> Floats:
        return self._masses() @ self._points()

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        excess = (self._points() - x[..., None]) * (1 if upper else -1)
        return np.sum(self._masses() * np.maximum(excess, 0) ** order, axis=-1)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats:
        points = self._points()
        if bounds is not None:
            points = np.clip(points, bounds[0][..., None], bounds[1][..., None])
        cumulative = self._cumulative()
        masses, errors = np.diff(cumulative, axis=-1, prepend=0), points - y[..., None]
        return 2 * np.sum(masses * errors * ((errors > 0) - cumulative + masses / 2), axis=-1)

    def _breakpoints(self) -> Floats:
        return self._points()

    def _nearest_atom(self, x: Floats) -> Floats:
        return nearest(self._points(), x)

    def _knots(self) -> Polyline:
        levels = np.repeat(self._cumulative(), 2, axis=-1)
        levels = np.concatenate([np.zeros((*self.shape, 1)), levels[..., :-1]], axis=-1)
        return np.repeat(self._points(), 2), levels

    def _cost(self) -> tuple[int, int]:
        members, knots = self.unrounded._cost()
        return members, knots + 2 * len(self._points())
