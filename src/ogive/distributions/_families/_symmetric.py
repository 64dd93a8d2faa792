"""The symmetric families: normal, logistic and Laplace."""

import math
from typing import ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import Bounds
from ogive.distributions._batch import Parameter, Shape
from ogive.distributions._checks import all_finite, finite, nonnegative
from ogive.distributions._families._location_scale import Shifted
from ogive.distributions._kernels import _terms
from ogive.distributions._kernels._compiled import normal_distance
from ogive.distributions._kernels._special import LOG_ROOT_TWO_PI, pearson_tail_moment
from ogive.distributions._kernels._terms import Curves, Term

# NumPy takes half as long again over a small array and a float as over two arrays.
_MINUS_HALF, _LOG_PEAK, _HALF_SPREAD = map(np.array, (-0.5, -LOG_ROOT_TWO_PI, math.pi**-0.5))
_MINUS_ONE, _MINUS_LOG_TWO, _THREE_QUARTERS = map(np.array, (-1.0, -math.log(2), 0.75))


class SymmetricForm(Distribution):
    """A standard form that is symmetric about 0, so that its lower half says everything."""

    code: ClassVar[int]

    def _lower(self, z: Floats) -> Floats:
        """P(Z <= z)."""
        raise NotImplementedError

    def _inverse(self, p: Floats) -> Floats:
        raise NotImplementedError

    def _shortfall(self, z: Floats, order: int) -> Floats:
        """E max(z - Z, 0)^order, for z <= 0."""
        raise NotImplementedError

    def _squared_area(self, z: Floats) -> Floats:
        """The integral of the squared CDF up to z."""
        raise NotImplementedError

    def _whole_crps(self, z: Floats) -> Floats:
        return self._squared_area(z) + self._squared_area(-z)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._lower(-x if upper else x)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        return -self._inverse(level) if upper else self._inverse(level)

    def _mean(self) -> Floats:
        return np.zeros(())

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        z = -x if upper else x
        outer = self._shortfall(-abs(z), order)
        inner = z + outer if order == 1 else z**2 + self._variance() - outer
        return np.where((z <= 0) | np.isinf(outer), outer, inner)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        return self._bounded_crps(y, bounds)

    def _bounded_crps(self, y: Floats, bounds: Bounds | None) -> Floats:
        total = self._whole_crps(y)
        if bounds is None:
            return total
        for end in bounds[0], -bounds[1]:
            if all_finite(end):
                total = total - self._squared_area(end)
            elif np.count_nonzero(bounded := np.isfinite(end)):
                total = total - np.where(bounded, self._squared_area(end), 0.0)
        return total

    def _nearest_atom(self, x: Floats) -> None:
        return None

    def _terms(self) -> list[Term] | None:
        return [Curves.standard(self.code)]


class _NormalForm(SymmetricForm):
    code = _terms.NORMAL

    def _lower(self, z: Floats) -> Floats:
        return scipy.special.ndtr(z)

    def _inverse(self, p: Floats) -> Floats:
        return scipy.special.ndtri(p)

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        return scipy.special.log_ndtr(-x if upper else x)

    def _log_density(self, x: Floats) -> Floats:
        return _MINUS_HALF * x * x + _LOG_PEAK

    def _variance(self) -> Floats:
        return np.ones(())

    def _shortfall(self, z: Floats, order: int) -> Floats:
        tail, density = scipy.special.ndtr(z), np.exp(self._log_density(z))
        return pearson_tail_moment(
            order, False, offset=z, tail=tail, pull=density, lever=z, variance=1.0
        )

    def _squared_area(self, z: Floats) -> Floats:
        tail, density = scipy.special.ndtr(z), np.exp(self._log_density(z))
        return tail * (z * tail + 2 * density) - scipy.special.ndtr(np.sqrt(2) * z) / np.sqrt(np.pi)

    def _whole_crps(self, z: Floats) -> Floats:
        return normal_distance(z) - _HALF_SPREAD

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return generator.standard_normal(shape)


class _LogisticForm(SymmetricForm):
    code = _terms.LOGISTIC

    def _lower(self, z: Floats) -> Floats:
        return scipy.special.expit(z)

    def _inverse(self, p: Floats) -> Floats:
        return scipy.special.logit(p)

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        return scipy.special.log_expit(-x if upper else x)

    def _log_density(self, x: Floats) -> Floats:
        exponent = -abs(x)
        excess = np.log1p(np.exp(exponent))
        return exponent - excess - excess

    def _variance(self) -> Floats:
        return np.array(np.pi**2 / 3)

    def _shortfall(self, z: Floats, order: int) -> Floats:
        odds = np.exp(z)
        if order == 1:
            return np.log1p(odds)
        return np.where(odds < 1e-5, 2 * odds * (1 - odds / 4), -2 * scipy.special.spence(1 + odds))

    def _squared_area(self, z: Floats) -> Floats:
        return -scipy.special.log_expit(-z) - scipy.special.expit(z)

    def _whole_crps(self, z: Floats) -> Floats:
        return _MINUS_ONE - self._log_density(z)


class _LaplaceForm(SymmetricForm):
    code = _terms.LAPLACE

    def _lower(self, z: Floats) -> Floats:
        tail = 0.5 * np.exp(-abs(z))
        return np.where(z < 0, tail, 1 - tail)

    def _inverse(self, p: Floats) -> Floats:
        return np.where(p <= 0.5, np.log(2 * p), -np.log(2 * (1 - p)))

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        z = -x if upper else x
        return np.where(z < 0, z - math.log(2), np.log1p(-0.5 * np.exp(-z)))

    def _log_density(self, x: Floats) -> Floats:
        return _MINUS_LOG_TWO - abs(x)

    def _variance(self) -> Floats:
        return np.array(2.0)

    def _shortfall(self, z: Floats, order: int) -> Floats:
        return np.exp(z) * (order / 2)

    def _squared_area(self, z: Floats) -> Floats:
        decay = np.exp(-abs(z))
        return np.where(z < 0, decay**2 / 8, z + decay - decay**2 / 8 - 0.75)

    def _whole_crps(self, z: Floats) -> Floats:
        size = abs(z)
        return size + np.exp(-size) - _THREE_QUARTERS

    def _breakpoints(self) -> Floats:
        return np.zeros(1)


class Symmetric(Shifted):
    """The base of the families that shift and scale a symmetric form."""

    loc = Parameter[Floats]()
    scale = Parameter[Floats]()
    _form: ClassVar[SymmetricForm]

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        self._store(loc=finite(loc, "loc"), scale=nonnegative(scale, "scale"))

    def _standard(self) -> Distribution:
        return self._form

    def affine(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> Distribution:
        """The distribution of `loc + scale * X`, which is of the same family."""
        shift, factor = super().affine(loc, scale)._placement()  # type: ignore[attr-defined]
        shape = np.broadcast_shapes(self.shape, np.shape(loc), np.shape(scale))
        values = {name: self._own(name) for name in self._fields}
        values.update(loc=shift + factor * values["loc"], scale=factor * values["scale"])
        return type(self)(**values).broadcast_to(shape)


class Normal(Symmetric):
    """Normal distributions with mean `loc` and standard deviation `scale`.

    >>> Normal(0.0, [1.0, 0.0]).crps(10.0).round(3)
    array([ 9.436, 10.   ])
    """

    _form = _NormalForm()
    _bare_crps = _bare_logpdf = _terms.NORMAL, "loc", "scale", None


class Logistic(Symmetric):
    """Logistic distributions, whose CDF is `1 / (1 + exp(-(x - loc) / scale))`.

    >>> print(Logistic(2.0, 1.0).cdf(2.0))
    0.5
    """

    _form = _LogisticForm()
    _bare_crps = _bare_logpdf = _terms.LOGISTIC, "loc", "scale", None


class Laplace(Symmetric):
    """Laplace distributions, whose density is `exp(-|x - loc| / scale) / (2 scale)`.

    >>> print(Laplace(0.0, 2.0).crps(0.0))
    0.5
    """

    _form = _LaplaceForm()
    _bare_crps = _bare_logpdf = _terms.LAPLACE, "loc", "scale", None
