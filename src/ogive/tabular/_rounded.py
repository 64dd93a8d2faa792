"""A distribution whose mass is moved to the nearest points of a grid."""

import numpy as np

from ogive._typing import Floats
from ogive.distributions import Bounds, Distribution, Parameter, Polyline
from ogive.storage import storable
from ogive.tabular._outcome import nearest


@storable("tabular.Rounded")
class Rounded(Distribution):
    """The distribution of the point of `grid` nearest to X, where X follows `unrounded`."""

    unrounded = Parameter[Distribution]()
    grid = Parameter[Floats](axes=1)

    def __init__(self, unrounded: Distribution, grid: Floats) -> None:
        self._store(unrounded=unrounded, grid=grid)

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
        return np.r_[-np.inf, (points[1:] + points[:-1]) / 2, np.inf]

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
        starts = level == (1 if upper else 0)
        return nearest(self._points(), np.where(starts, np.nextafter(values, np.inf), values))

    def _cumulative(self) -> Floats:
        """The CDF at each point of the grid, on a last axis."""
        x, p = self.unrounded._knots()
        x, p = (
            np.broadcast_to(a, self.shape + a.shape[-1:]).reshape(-1, a.shape[-1]) for a in (x, p)
        )
        borders = self._borders()[1:]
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
