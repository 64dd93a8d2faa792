"""`loc + scale * Z`, for a standard form Z. This is where scale 0 becomes a point mass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import NEVER, Bounds, Polyline, Tails
from ogive.distributions._batch import Parameter, Shape
from ogive.distributions._checks import all_finite, finite, nonnegative, require_distribution
from ogive.distributions._kernels._terms import Term, shifted

_MOST_LATTICE_POINTS = 1_000_000


class Shifted(Distribution):
    """The base of every family that has a scale."""

    def _standard(self) -> Distribution:
        raise NotImplementedError

    def _placement(self) -> tuple[Floats, Floats]:
        return self.__dict__["loc"], self.__dict__["scale"]

    def _standardise(self, x: Floats) -> tuple[Distribution, Floats, Any]:
        """The standard form, z, and a mask of the point masses as seen from x, or None."""
        loc, scale = self._placement()
        standard, z, point = self._standard(), (x - loc) / scale, None
        if not all_finite(z):
            point = ~np.isfinite(z)
            z = np.where(point, 0.0, z)
        atom = standard._nearest_atom(z)
        if atom is not None:
            # Rounding must not carry x to the other side of an atom.
            image = loc + scale * atom
            z = np.where((x < image) & (z >= atom), np.nextafter(atom, -np.inf), z)
            z = np.where((x > image) & (z <= atom), np.nextafter(atom, np.inf), z)
            z = np.where(x == image, atom, z)
        return standard, z, point

    def _stretch(self, value: Floats, power: int = 1) -> Floats:
        scale = self._placement()[1]
        product = scale * value if power == 1 else scale**power * value
        return (
            product if np.count_nonzero(scale) == scale.size else np.where(scale == 0, 0.0, product)
        )

    def _point_tail(self, x: Floats, upper: bool) -> Any:
        return (x < self._placement()[0]) == upper

    def _tail(self, x: Floats, upper: bool) -> Floats:
        standard, z, point = self._standardise(x)
        value = standard._tail(z, upper)
        return value if point is None else np.where(point, self._point_tail(x, upper), value)

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        standard, z, point = self._standardise(x)
        value = standard._log_tail(z, upper)
        if point is None:
            return value
        return np.where(point, np.where(self._point_tail(x, upper), 0.0, -np.inf), value)

    def _log_mass(self, x: Floats) -> Floats:
        loc, scale = self._placement()
        if np.count_nonzero(scale) == scale.size and _has_no_atoms(self._standard()):
            return NEVER
        standard, z, point = self._standardise(x)
        value = standard._log_mass(z)
        return value if point is None else np.where(point, np.where(x == loc, 0.0, -np.inf), value)

    def _log_density(self, x: Floats) -> Floats:
        standard, z, point = self._standardise(x)
        value = standard._log_density(z) - np.log(self._placement()[1])
        return value if point is None else np.where(point, -np.inf, value)

    def _logpdf(self, x: Floats) -> Floats:
        standard, z, point = self._standardise(x)
        if point is None and _has_no_atoms(standard):
            return standard._log_density(z) - np.log(self._placement()[1])
        return super()._logpdf(x)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        return self._placement()[0] + self._stretch(self._standard()._quantile(level, upper))

    def _mean(self) -> Floats:
        return self._placement()[0] + self._stretch(self._standard()._mean())

    def _variance(self) -> Floats:
        return self._stretch(self._standard()._variance(), 2)

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        loc, scale = self._placement()
        standard, z, point = self._standardise(x)
        value = scale**order * standard._tail_moment(z, order, upper)
        if point is None:
            return value
        return np.where(point, np.maximum(loc - x if upper else x - loc, 0.0) ** order, value)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        loc, scale = self._placement()
        standard, z, point = self._standardise(y)
        if bounds is None:
            value: Floats | None = standard._crps(z)
        else:
            low, high = (bounds[0] - loc) / scale, (bounds[1] - loc) / scale
            value = standard._exact_crps(z, (np.fmin(low, z), np.fmax(high, z)))
            loc = loc if point is None else np.clip(loc, *bounds)
        if value is None:
            return None
        return scale * value if point is None else np.where(point, abs(y - loc), scale * value)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return self._placement()[0] + self._stretch(self._standard()._sample(generator, shape))

    @property
    def has_integer_atoms(self) -> bool:
        return self._standard().has_integer_atoms and all(
            np.all(array == np.round(array)) for array in self._placement()
        )

    @property
    def is_step(self) -> bool:
        return self._standard().is_step or not self._placement()[1].any()

    def _breakpoints(self) -> Floats:
        loc, scale = (array[..., None] for array in self._placement())
        standard = self._standard()
        groups = [loc + scale * standard._breakpoints()]
        if standard.has_integer_atoms and not self.has_integer_atoms:
            groups.append(loc + scale * _lattice(standard))
        if not scale.all():
            groups.append(np.where(scale == 0, loc, np.nan))
        if len(groups) == 1:
            return groups[0]
        return np.concatenate([self._along_knots(group) for group in groups], axis=-1)

    @property
    def _is_polyline(self) -> bool:
        return self._standard()._is_polyline

    def _knots(self) -> Polyline:
        loc, scale = self._placement()
        x, p = self._standard()._knots()
        return loc[..., None] + scale[..., None] * x, p

    def _terms(self) -> list[Term] | None:
        terms = self._standard()._terms()
        return None if terms is None else shifted(terms, *self._placement())


def _has_no_atoms(dist: Distribution) -> bool:
    return type(dist)._log_mass is Tails._log_mass


def _lattice(counts: Distribution) -> Floats:
    """The integers that carry all but 1e-16 of each tail."""
    first = np.floor(counts.ppf(1e-16))
    width = np.max(counts.isf(1e-16) - first, initial=0) + 1
    if width > _MOST_LATTICE_POINTS:
        raise ValueError(
            f"Counts that are scaled off the integers may take at most {_MOST_LATTICE_POINTS:,} "
            f"values, but these take {width:,.0f}. Use a continuous family."
        )
    return first[..., None] + np.arange(width)


class LocationScale(Shifted):
    """The distribution of `loc + scale * Z`, where Z follows `standard` and `scale >= 0`.

    One `standard`, such as the quantiles of residuals, can serve any number of rows: it is never
    copied.

    >>> from ogive.distributions import Quantiles
    >>> residuals = Quantiles([0.25, 0.5, 0.75], [-1.0, 0.0, 2.0])
    >>> LocationScale(residuals, loc=[10.0, 20.0], scale=[1.0, 3.0]).ppf(0.75)
    array([12., 26.])
    """

    standard = Parameter[Distribution]()
    loc = Parameter[Floats]()
    scale = Parameter[Floats]()

    def __init__(self, standard: Distribution, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0):
        require_distribution(standard, "standard")
        self._store(standard=standard, loc=finite(loc, "loc"), scale=nonnegative(scale, "scale"))

    def _standard(self) -> Distribution:
        return self.standard

    def _cost(self) -> tuple[int, int]:
        return self.standard._cost()


Distribution._location_scale = LocationScale
