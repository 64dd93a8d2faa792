"""Distributions clipped to an interval, with the mass beyond each end moved onto it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import as_floats, require
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tail_integral import integrate_tail
from ogive.distributions._base._tails import Bounds, Polyline, is_on_top
from ogive.distributions._batch import Parameter, Shape
from ogive.distributions._checks import greatest, least, require_distribution
from ogive.distributions._families._piecewise import polyline_tail

# A difference this much smaller than its terms has lost too many digits.
_CANCELLED = 1e-5


class Censored(Distribution):
    """The distribution of `clip(X, low, high)`, where X follows `dist`.

    Either bound may be infinite or None.

    >>> from ogive.distributions import Normal
    >>> rain = Censored(Normal(0.0, 1.0), low=0.0)
    >>> rain.mass([0.0, 1.0]), rain.quantiles([0.1, 0.5, 0.9]).round(2)
    (array([0.5, 0. ]), array([0.  , 0.  , 1.28]))
    """

    dist = Parameter[Distribution]()
    low = Parameter[Floats]()
    high = Parameter[Floats]()

    def __init__(
        self, dist: Distribution, low: ArrayLike | None = None, high: ArrayLike | None = None
    ) -> None:
        require_distribution(dist, "dist")
        low = as_floats(-np.inf if low is None else low, "low")
        high = as_floats(np.inf if high is None else high, "high")
        self._store(dist=dist, low=low, high=high)
        low, high = self._bounds()
        if not greatest(low) < least(high):
            require(low < np.inf, low, "low", "a number or -inf (not NaN)")
            require(high > -np.inf, high, "high", "a number or inf (not NaN)")
            require(low <= high, low, "low", "at most high")

    def _bounds(self) -> Bounds:
        return self._own("low"), self._own("high")

    def _outside(self, x: Floats, upper: bool, inside: Floats, none: float, whole: float) -> Floats:
        low, high = self._bounds()
        below, above = (whole, none) if upper else (none, whole)
        return np.where(x < low, below, np.where(x >= high, above, inside))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._outside(x, upper, self.dist._tail(x, upper), 0.0, 1.0)

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        return self._outside(x, upper, self.dist._log_tail(x, upper), -np.inf, 0.0)

    def _log_mass(self, x: Floats) -> Floats:
        low, high = self._bounds()
        mass = self.dist._log_mass(x)
        if np.any(x == high):
            mass = np.where(x == high, np.logaddexp(mass, self.dist._log_tail(x, True)), mass)
        if np.any(x == low):
            mass = np.where(x == low, np.where(x == high, 0, self.dist._log_tail(x, False)), mass)
        return np.where((x < low) | (x > high), -np.inf, mass)

    def _log_density(self, x: Floats) -> Floats:
        low, high = self._bounds()
        return np.where((x < low) | (x > high), -np.inf, self.dist._log_density(x))

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        low, high = self._bounds()
        value = np.clip(self.dist._quantile(level, upper), low, high)
        # Rounding may leave the level at the very top of the lower atom just off it.
        if np.isfinite(low).any():
            edge = self.dist._tail(np.where(np.isfinite(low), low, 0.0), upper)
            on_top = is_on_top(level, edge)
            value = np.where(on_top & np.isfinite(low) & (edge > 0) & (edge < 1), low, value)
        return value

    def _mean(self) -> Floats:
        mean, moved = self.dist._mean(), np.zeros(())
        for upper, bound in zip((False, True), self._bounds(), strict=True):
            if (bounded := np.isfinite(bound)).any():
                beyond = self.dist._tail_moment(np.where(bounded, bound, 0.0), 1, upper)
                beyond = np.where(bounded, beyond, 0.0)
                mean, moved = mean + (-beyond if upper else beyond), moved + beyond
        lost = ~(abs(mean) >= _CANCELLED * moved)
        return np.clip(self._mend(mean, lost, Censored._mean_from_inside), *self._bounds())

    def _mean_from_inside(self) -> Floats:
        centre = np.clip(np.nan_to_num(self.dist._mean(), posinf=0, neginf=0), *self._bounds())
        return centre + self._tail_moment(centre, 1, True) - self._tail_moment(centre, 1, False)

    def _mend(self, value: Floats, lost: Any, redo: Callable[..., Floats], *args: Floats) -> Floats:
        """Replace the values that have `lost` their digits by `redo(cells, *args)`."""
        if not np.count_nonzero(lost):
            return value
        shape = np.broadcast_shapes(self.shape, np.shape(lost))
        lost, value = np.broadcast_to(lost, shape), np.broadcast_to(value, shape).copy()
        cells = self._where(lost)
        value[lost] = redo(cells, *(np.broadcast_to(array, shape)[lost] for array in args))
        return value

    def _inner_moment(self, start: Floats, order: int, upper: bool) -> tuple[Floats, Floats]:
        """A tail moment from within the bounds, and the term that it is a difference of, or 0."""
        whole, end = self.dist._tail_moment(start, order, upper), self._bounds()[upper]
        if not np.count_nonzero(bounded := np.isfinite(end)):
            return whole, np.zeros(())
        stop = np.where(bounded, end, 0.0)
        beyond = self.dist._tail_moment(stop, order, upper)
        if order == 2:
            beyond = beyond + 2 * abs(stop - start) * self.dist._tail_moment(stop, 1, upper)
        value = np.where(start == end, 0.0, np.where(bounded, whole - beyond, whole))
        return value, np.where(bounded & (start != end), whole, 0.0)

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        start = np.clip(x, *self._bounds())
        value, term = self._inner_moment(start, order, upper)
        lost = (term != 0) & ~(value >= _CANCELLED * term)
        value = self._mend(value, lost, lambda d, x: integrate_tail(d, x, upper, order), start)
        gap = np.maximum(start - x if upper else x - start, 0.0)
        if order == 2 and gap.any():
            value = value + np.where(gap > 0, 2 * gap * self._tail_moment(start, 1, upper), 0.0)
        return value + gap**order

    def _variance(self) -> Floats:
        # The side towards a near bound often cancels, but then it adds little to the other.
        mean = self._mean()
        centre = np.where(np.isfinite(mean), mean, np.clip(0.0, *self._bounds()))
        (below, first), (above, second) = (self._inner_moment(centre, 2, s) for s in (False, True))
        lost = ~(below + above >= _CANCELLED * (first + second))
        return self._mend(below + above, lost, Distribution._variance)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        low, high = self._bounds()
        if bounds is not None:
            low, high = np.clip(low, *bounds), np.clip(high, *bounds)
        clipped = np.minimum(np.maximum(y, low), high)
        unbounded = greatest(low) == -np.inf and least(high) == np.inf
        inside = self.dist._exact_crps(clipped, None if unbounded else (low, high))
        return None if inside is None else inside + abs(y - clipped)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return np.clip(self.dist._sample(generator, shape), *self._bounds())

    @property
    def has_integer_atoms(self) -> bool:
        return self.dist.has_integer_atoms

    @property
    def is_step(self) -> bool:
        return self.dist.is_step

    def _breakpoints(self) -> Floats:
        low, high = (bound[..., None] for bound in self._bounds())
        inner = self.dist._breakpoints()
        groups = [np.where((inner > low) & (inner < high), inner, np.nan)]
        groups += [np.where(np.isinf(b), np.nan, b) for b in (low, high) if np.isfinite(b).any()]
        return np.concatenate([self._along_knots(group) for group in groups], axis=-1)

    @property
    def _is_polyline(self) -> bool:
        return self.dist._is_polyline

    def _knots(self) -> Polyline:
        x, p = self.dist._knots()
        low, high = self._bounds()
        first, last = (polyline_tail(x, p, bound, False)[..., None] for bound in (low, high))
        x, p = np.clip(x, low[..., None], high[..., None]), np.clip(p, first, last)
        x = np.concatenate([x[..., :1], x, x[..., -1:]], axis=-1)
        return x, np.concatenate([np.zeros_like(first + last), p, np.ones_like(first + last)], -1)

    def _cost(self) -> tuple[int, int]:
        members, knots = self.dist._cost()
        return members, knots + 2
