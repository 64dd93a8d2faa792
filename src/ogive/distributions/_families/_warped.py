"""Piecewise-linear CDFs passed through a monotone map, which can heap their mass on points."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._jit import inline, kernel
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import Polyline, is_on_top
from ogive.distributions._batch import Parameter, Shape
from ogive.distributions._checks import finite, nonnegative
from ogive.distributions._families._piecewise import Piecewise
from ogive.distributions._kernels._polyline import flat, frozen


class Warped(Piecewise):
    """The distribution of h(Z), where Z follows `latent`, which has a piecewise-linear CDF.

    One h serves the whole batch: the broken line from `points` to `values`, which goes on below
    and above them with the two `slopes`. Where it is flat, the result has an atom.

    >>> from ogive.distributions import Quantiles
    >>> Warped(Quantiles([0, 1], [0.0, 4.0]), [0, 1, 2], [0, 5, 5], [0, 1]).cdf([4, 5, 6])
    array([0.2 , 0.5 , 0.75])
    """

    latent = Parameter[Distribution]()
    points: Floats
    values: Floats
    slopes: Floats

    def __init__(
        self, latent: Distribution, points: ArrayLike, values: ArrayLike, slopes: ArrayLike
    ) -> None:
        if not latent._is_polyline:
            raise TypeError("latent must have a piecewise-linear CDF.")
        line = {"points": points, "values": values, "slopes": slopes}
        vars(self).update({name: frozen(finite(each, name)) for name, each in line.items()})
        count = self.points.size
        if not count or self.values.shape != (count,) or self.slopes.shape != (2,):
            raise ValueError("points and values must be lists of one length, with two slopes.")
        for rising in (self.points, self.values):
            nonnegative(rising[1:] - rising[:-1], "Each step of the map")
        nonnegative(self.slopes, "Each step of the map")
        self._store(latent=latent)

    def _family(self) -> tuple[Any, ...]:
        return (*super()._family(), *(part.tobytes() for part in self._line()))

    def _line(self) -> tuple[Floats, Floats, Floats]:
        return frozen(self.points), frozen(self.values), frozen(self.slopes)

    def _forward(self, z: Floats) -> Floats:
        return self._map(z)[0]

    def _map(self, z: Floats) -> tuple[Floats, Floats, int]:
        """h(z); the atom that each z is only just past, or NaN; and how many have such an atom."""
        values, atoms = np.empty(z.shape), np.empty(z.shape)
        count = _map_values(frozen(z.ravel()), *self._line(), values.ravel(), atoms.ravel())
        return values, atoms, count

    def _backward(self, x: Floats, side: Any) -> tuple[Floats, Floats]:
        """The least ("left") or greatest ("right") z that is mapped to x, and dz/dx there."""
        after = np.searchsorted(self.values, x, side)
        with np.errstate(all="ignore"):
            inner = np.diff(self.points) / np.diff(self.values)
            rate = np.r_[1 / self.slopes[0], inner, 1 / self.slopes[1]][after]
            start = np.maximum(after - 1, 0) if side == "right" else np.minimum(after, len(inner))
            step = (x - self.values[start]) * rate
        # Past a flat end, every z on that side counts.
        step = np.where(np.isinf(rate), np.where(after, rate, -rate), step)
        return self.points[start] + step, rate

    def _tail(self, x: Floats, upper: bool) -> Floats:
        z = self._backward(x, "right")[0]
        return self.latent.sf(z) if upper else self.latent.cdf(z)

    def _log_mass(self, x: Floats) -> Floats:
        start, end = self._backward(x, "left")[0], self._backward(x, "right")[0]
        is_flat = np.searchsorted(self.values, x, "right") > np.searchsorted(self.values, x)
        if not is_flat.any():
            return np.log(self.latent.mass(start))
        below = self.latent.cdf(end)
        inside = np.where(
            below < 0.5, below - self.latent.cdf(start), self.latent.sf(start) - self.latent.sf(end)
        )
        # At a jump of the map, the point itself belongs to the lower value.
        owned = np.isfinite(start) & (self._forward(np.where(np.isfinite(start), start, 0)) == x)
        at_start = np.where(is_flat & ~owned, 0.0, self.latent.mass(start))
        return np.log(np.maximum(np.where(is_flat, inside, 0.0), 0.0) + at_start)

    def _log_density(self, x: Floats) -> Floats:
        z, rate = self._backward(x, "right")
        known = np.isfinite(z)
        density = self.latent._log_density(np.where(known, z, 0.0)) + np.log(rate)
        return np.where(known, density, -np.inf)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        # Rounding can carry the level at the very top of an atom just past it.
        values, atoms, count = self._map(self.latent._quantile(level, upper))
        if not count:
            return values
        doubtful = ~np.isnan(atoms)
        below = np.where(doubtful, atoms, values)
        on_top = is_on_top(level, self._tail(below, upper))
        return np.where(doubtful & on_top & (level > 0) & (level < 1), below, values)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return self._forward(self.latent._sample(generator, shape))

    def _latent_rows(self) -> Polyline:
        z, p = self.latent._knots()
        shape, count = (*self.shape, z.shape[-1]), z.shape[-1]
        return flat(z, shape).reshape(-1, count), flat(p, shape).reshape(-1, count)

    def _mean(self) -> Floats:
        means = np.empty(self.shape)
        _fill_means(*self._latent_rows(), *self._line(), np.zeros(len(self.points)), means.ravel())
        return means

    def _knots(self) -> Polyline:
        latent = self._latent_rows()
        width = latent[0].shape[1] + len(self.points)
        x, p = np.empty((*self.shape, width)), np.empty((*self.shape, width))
        _map_knots(*latent, *self._line(), x.reshape(-1, width), p.reshape(-1, width))
        return x, p

    def _cost(self) -> tuple[int, int]:
        members, knots = self.latent._cost()
        return members, knots + len(self.points)


class Pinned(Warped):
    """A `Warped` whose mean is known to be `centre`, which then has no rounding error."""

    centre = Parameter[Floats]()

    def __init__(self, warped: Distribution, centre: Floats) -> None:
        assert isinstance(warped, Warped)
        vars(self).update(points=warped.points, values=warped.values, slopes=warped.slopes)
        self._store(latent=warped.latent, centre=centre)

    def _mean(self) -> Floats:
        return self.centre


@inline
def _points_below(points: Floats, z: float) -> int:
    low, high = 0, len(points)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if points[middle] < z else (low, middle)
    return low


@inline
def _mapped(z: float, after: int, points: Floats, values: Floats, slopes: Floats) -> float:
    """h(z), where `after` of the points lie below z."""
    if after == 0:
        return values[0] + slopes[0] * (z - points[0])
    if after == len(points):
        return values[after - 1] + slopes[1] * (z - points[after - 1])
    share = (z - points[after - 1]) / (points[after] - points[after - 1])
    value = values[after - 1] + share * (values[after] - values[after - 1])
    return values[after] if share == 1 else min(value, values[after])


@kernel
def _map_values(
    z: Floats, points: Floats, values: Floats, slopes: Floats, out: Floats, atoms: Floats
) -> int:
    near, count = 1e-4 * (points[len(points) - 1] - points[0]), 0
    for i in range(len(z)):
        after = _points_below(points, z[i])
        out[i], atoms[i] = _mapped(z[i], after, points, values, slopes), np.nan
        below = after - 1
        while below >= 0 and values[below] >= out[i]:
            below -= 1
        is_flat = below >= 0 and values[max(below - 1, 0)] == values[below]
        if is_flat and z[i] <= points[below] + near:
            atoms[i], count = values[below], count + 1
    return count


@kernel
def _fill_means(
    z: Floats,
    p: Floats,
    points: Floats,
    values: Floats,
    slopes: Floats,
    areas: Floats,
    means: Floats,
) -> None:
    """Each stretch of the latent CDF adds its mass times the mean of h over it."""
    # Measured from the middle, since the area out to a far end would swallow the others' digits.
    middle = len(points) // 2
    origin = values[middle]
    for k in range(middle, len(points) - 1):
        height = ((values[k + 1] - origin) + (values[k] - origin)) / 2
        areas[k + 1] = areas[k] + height * (points[k + 1] - points[k])
    for k in range(middle - 1, -1, -1):
        height = ((values[k + 1] - origin) + (values[k] - origin)) / 2
        areas[k] = areas[k + 1] - height * (points[k + 1] - points[k])
    for row in range(len(z)):
        first = _points_below(points, z[row, 0])
        start, total = _mapped(z[row, 0], first, points, values, slopes) - origin, 0.0
        for k in range(1, z.shape[1]):
            left, right = z[row, k - 1], z[row, k]
            last = (
                first
                if first == len(points) or right <= points[first]
                else _points_below(points, right)
            )
            end = _mapped(right, last, points, values, slopes) - origin
            height = (start + end) / 2
            if last > first:
                area = (start + (values[first] - origin)) / 2 * (points[first] - left)
                area += (end + (values[last - 1] - origin)) / 2 * (right - points[last - 1])
                height = min(
                    max((area + (areas[last - 1] - areas[first])) / (right - left), start), end
                )
            total += height * (p[row, k] - p[row, k - 1])
            first, start = last, end
        means[row] = origin + total


@kernel
def _map_knots(
    z: Floats, p: Floats, points: Floats, values: Floats, slopes: Floats, x: Floats, q: Floats
) -> None:
    """Each row's knots and the map's points between them, merged. The last knot pads the rest."""
    for row in range(len(z)):
        after, used = _points_below(points, z[row, 0]), 0
        for k in range(z.shape[1]):
            while after < len(points) and points[after] < z[row, k]:
                share = (points[after] - z[row, k - 1]) / (z[row, k] - z[row, k - 1])
                level = p[row, k - 1] + share * (p[row, k] - p[row, k - 1])
                x[row, used], q[row, used] = values[after], min(level, p[row, k])
                after, used = after + 1, used + 1
            x[row, used], q[row, used] = (
                _mapped(z[row, k], after, points, values, slopes),
                p[row, k],
            )
            used += 1
        for k in range(used, x.shape[1]):
            x[row, k], q[row, k] = x[row, used - 1], q[row, used - 1]
