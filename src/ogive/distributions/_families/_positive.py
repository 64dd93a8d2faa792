"""The gamma and lognormal families."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import NEVER, Bounds
from ogive.distributions._batch import Parameter, Shape
from ogive.distributions._checks import all_finite, finite, least, nonnegative, positive
from ogive.distributions._families._location_scale import Shifted
from ogive.distributions._kernels._special import (
    LOG_ROOT_TWO_PI,
    gamma_quantile,
    gamma_tail,
    log_poisson,
    pearson_tail_moment,
)
from ogive.distributions._kernels._terms import (
    GAMMA,
    LOGNORMAL,
    ONE,
    ZERO,
    Curves,
    Term,
    with_points,
)

_ORIGIN = np.zeros(())


class _GammaForm(Distribution):
    def __init__(self, concentration: Floats) -> None:
        vars(self).update(concentration=concentration, shape=concentration.shape)

    concentration: Floats

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return gamma_tail(self.concentration, np.maximum(x, 0.0), upper)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        return gamma_quantile(self.concentration, level, upper)

    def _log_density(self, x: Floats) -> Floats:
        shape = self.concentration
        value = log_poisson(shape - 1, x)
        if least(shape) < 1:  # `shape - 1` has lost the digits of a small shape
            plain = scipy.special.xlogy(shape - 1, x) - x - scipy.special.gammaln(shape)
            value = np.where(shape < 1, plain, value)
        return value if least(x) >= 0 else np.where(x < 0, -np.inf, value)

    def _mean(self) -> Floats:
        return self.concentration

    _variance = _mean

    def _pull(self, x: Floats) -> Floats:
        return self.concentration * np.exp(log_poisson(self.concentration, np.maximum(x, 0.0)))

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        mean, tail, pull = self.concentration, self._tail(x, upper), self._pull(x)
        return pearson_tail_moment(
            order, upper, offset=x - mean, tail=tail, pull=pull, lever=x - mean + 1, variance=mean
        )

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        if bounds is not None:
            return None
        distance = (y - self.concentration) * (2 * self._tail(y, False) - 1) + 2 * self._pull(y)
        return distance - scipy.special.poch(self.concentration, 0.5) / math.sqrt(math.pi)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return generator.standard_gamma(self.concentration, shape)

    def _breakpoints(self) -> Floats:
        return np.zeros(1)

    def _nearest_atom(self, x: Floats) -> None:
        return None


class Gamma(Shifted):
    """Gamma distributions with mean `shape * scale`.

    The attribute `concentration` holds the parameter `shape`, as `.shape` is the batch's.

    >>> Gamma([1.0, 4.0], 2.0).std()
    array([2., 4.])
    """

    concentration = Parameter[Floats]()
    scale = Parameter[Floats]()
    _bare_crps = _bare_logpdf = GAMMA, "concentration", "scale", None

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1.0) -> None:
        self._store(concentration=positive(shape, "shape"), scale=nonnegative(scale, "scale"))

    def _standard(self) -> Distribution:
        return _GammaForm(self._own("concentration"))

    def _placement(self) -> tuple[Floats, Floats]:
        return _ORIGIN, self._own("scale")


class LogNormal(Distribution):
    """The distribution of `exp(Z)`, where Z is `Normal(log_loc, log_scale)`.

    >>> print(LogNormal(0.0, 2.0).ppf(0.5))
    1.0
    """

    log_loc = Parameter[Floats]()
    log_scale = Parameter[Floats]()
    _bare_crps = _bare_logpdf = LOGNORMAL, "log_loc", "log_scale", None

    def __init__(self, log_loc: ArrayLike = 0.0, log_scale: ArrayLike = 1.0) -> None:
        self._store(
            log_loc=finite(log_loc, "log_loc"), log_scale=nonnegative(log_scale, "log_scale")
        )

    def _parameters(self) -> tuple[Floats, Floats]:
        return self._own("log_loc"), self._own("log_scale")

    def _is_smooth(self) -> bool:
        scale = self._own("log_scale")
        return np.count_nonzero(scale) == scale.size

    def _standardise(self, x: Floats) -> Floats:
        loc, scale = self._parameters()
        z = (np.log(np.maximum(x, 0.0)) - loc) / scale
        if self._is_smooth():
            return z
        return np.where(scale > 0, z, np.where(x < np.exp(loc), -np.inf, np.inf))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        z = self._standardise(x)
        return scipy.special.ndtr(-z if upper else z)

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        z = self._standardise(x)
        return scipy.special.log_ndtr(-z if upper else z)

    def _log_mass(self, x: Floats) -> Floats:
        loc, scale = self._parameters()
        return NEVER if self._is_smooth() else np.log((scale == 0) * (x == np.exp(loc)) * 1.0)

    def _log_density(self, x: Floats) -> Floats:
        z = self._standardise(x)
        value = -0.5 * z * z - np.log(x * self._own("log_scale")) - LOG_ROOT_TWO_PI
        return value if all_finite(z) else np.where(np.isfinite(z), value, -np.inf)

    def _from_normal(self, z: Any) -> Floats:
        loc, scale = self._parameters()
        return np.exp(
            loc + (scale * z if self._is_smooth() else np.where(scale > 0, scale * z, 0.0))
        )

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        z = scipy.special.ndtri(level)
        return self._from_normal(-z if upper else z)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return self._from_normal(generator.standard_normal(shape))

    def _mean(self) -> Floats:
        return self._from_normal(self._own("log_scale") / 2)

    def _variance(self) -> Floats:
        return self._mean() ** 2 * np.expm1(self._own("log_scale") ** 2)

    def _moment_share(self, power: int, z: Floats) -> Floats:
        """E[X^power] times the normal CDF at z, which may be finite though the moment overflows."""
        loc, scale = self._parameters()
        exponent = power * (loc + power * scale * scale / 2)
        if all_finite(moment := np.exp(exponent)):
            return moment * scipy.special.ndtr(z)
        return np.exp(exponent + scipy.special.log_ndtr(z))

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        scale, z, sign = self._own("log_scale"), self._standardise(x), 1 if upper else -1

        def partial(power: int) -> Floats:
            return self._moment_share(power, sign * (power * scale - z))

        if order == 1:
            return np.maximum(sign * (partial(1) - x * partial(0)), 0.0)
        # A narrow one cancels in the formula, but is all but normal.
        mean, variance = self._mean(), self._variance()
        narrow = pearson_tail_moment(
            2,
            upper,
            offset=x - mean,
            tail=partial(0),
            pull=np.sqrt(variance) * np.exp(-0.5 * z * z - LOG_ROOT_TWO_PI),
            lever=x - mean,
            variance=variance,
        )
        wide = np.maximum(partial(2) - 2 * x * partial(1) + x * x * partial(0), 0.0)
        return np.where(scale < 5e-6, narrow, wide)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        if bounds is not None:
            return None
        scale, z = self._own("log_scale"), self._standardise(y)
        whole, below = (self._moment_share(1, end) for end in (-scale * math.sqrt(0.5), z - scale))
        return y * scipy.special.erf(z * math.sqrt(0.5)) + 2 * (whole - below)

    @property
    def is_step(self) -> bool:
        return not self._own("log_scale").any()

    def _breakpoints(self) -> Floats:
        loc, scale = self._parameters()
        return ZERO if self._is_smooth() else np.where(scale == 0, np.exp(loc), 0.0)[..., None]

    def _terms(self) -> list[Term] | None:
        loc, scale = (array[..., None] for array in self._parameters())
        curves = Curves(ONE, LOGNORMAL * ONE, ZERO, np.exp(loc), scale)
        return with_points(curves, (scale == 0) | (curves.scale == 0), curves.scale)
