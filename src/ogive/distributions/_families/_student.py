"""Student's t, whose moments and scores are infinite for few degrees of freedom."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import Bounds
from ogive.distributions._batch import Parameter, Shape
from ogive.distributions._checks import all_finite, finite, least, nonnegative, positive
from ogive.distributions._families._symmetric import Symmetric, SymmetricForm
from ogive.distributions._kernels import _terms
from ogive.distributions._kernels._compiled import LARGEST_DF, student_cdf, student_peak
from ogive.distributions._kernels._special import pearson_tail_moment
from ogive.distributions._kernels._terms import Curves, Term

_NEAR_CAUCHY = 1e-5
_HALF, _ONE, _FOUR_PI = map(np.array, (0.5, 1.0, 4 * np.pi))  # quicker than floats
# Before this version, `stdtrit` is a search that stops at about ten digits.
_IS_INVERSE_ROUGH = np.lib.NumpyVersion(scipy.__version__) < "1.17.0"


class _StudentForm(SymmetricForm):
    def __init__(self, df: Floats) -> None:
        vars(self).update(df=df, shape=df.shape)

    df: Floats

    def _lower(self, z: Floats) -> Floats:
        return student_cdf(self.df, z)

    def _inverse(self, p: Floats) -> Floats:
        df, tail = self.df, np.minimum(p, 1 - p)
        power_law = np.sqrt(df) * (tail * df * scipy.special.beta(df / 2, 0.5)) ** (-1 / df)
        z = scipy.special.stdtrit(df, tail)
        if _IS_INVERSE_ROUGH:
            step = (self._lower(z) - tail) / np.exp(self._log_density(z))
            z = np.where(abs(step) < 1e-6 * abs(z), z - step, z)
        size = np.where(power_law > 1e9 * np.sqrt(df), power_law, -z)
        return np.where(p < 0.5, -size, size)

    def _log_density(self, x: Floats) -> Floats:
        return np.log(student_peak(self.df)) - (self.df + 1) / 2 * self._log_base(x)

    def _log_base(self, z: Floats) -> Floats:
        """log(1 + z^2 / df), also where the square overflows."""
        value = np.log1p(z * z / self.df)
        if all_finite(value):
            return value
        return np.logaddexp(0.0, 2 * np.log(abs(z)) - np.log(self.df))

    def _mean(self) -> Floats:
        return np.where(self.df > 1, 0.0, np.nan)

    def _variance(self) -> Floats:
        return np.where(self.df > 2, self.df / (self.df - 2), np.inf)

    def _pull(self, z: Floats, peak: Floats) -> Floats:
        df = self.df
        return df / (df - _ONE) * peak * np.exp((_HALF - _HALF * df) * self._log_base(z))

    def _shortfall(self, z: Floats, order: int) -> Floats:
        df = self.df
        value = pearson_tail_moment(
            order,
            False,
            offset=z,
            tail=self._lower(z),
            pull=self._pull(z, student_peak(df)),
            lever=z * (df - 1) / (df - 2),
            variance=self._variance(),
        )
        return np.where(df > order, value, np.inf)

    def _half_spread(self, peak: Floats) -> Floats:
        """E|Z - Z'| / 2, continued to df < 1."""
        df = self.df
        ratio = peak * peak / scipy.special.poch(df - _HALF, _HALF)
        return np.sqrt(_FOUR_PI * df) * df / (df - _ONE) * ratio

    def _squared_area(self, z: Floats) -> Floats:
        df, tail, peak = self.df, self._lower(z), student_peak(self.df)
        squared = student_cdf(2 * df - 1, z * np.sqrt(2 - 1 / df))
        return tail * (z * tail + 2 * self._pull(z, peak)) - self._half_spread(peak) * squared

    def _whole_crps(self, z: Floats) -> Floats:
        peak = student_peak(self.df)
        below = z * self._lower(z) + self._pull(z, peak)
        return below - z + below - self._half_spread(peak)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        df = self.df
        if least(df) > 1 + _NEAR_CAUCHY:
            return self._bounded_crps(y, bounds)
        if bounds is not None and np.any(df <= 0.5):
            return None
        value = np.where(df > 0.5, self._bounded_crps(y, bounds), np.inf)
        if np.count_nonzero(cauchy := abs(df - 1) < _NEAR_CAUCHY):
            # The formula is 0 / 0 at df = 1, but smooth across it.
            ends = (_StudentForm(np.array(1 + side * _NEAR_CAUCHY)) for side in (-1, 1))
            below, above = (form._bounded_crps(y, bounds) for form in ends)
            share = 0.5 + 0.5 * (df - 1) / _NEAR_CAUCHY
            value = np.where(cauchy, below + share * (above - below), value)
        return value

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return generator.standard_t(self.df, shape)

    def _terms(self) -> list[Term] | None:
        if np.any(self.df > LARGEST_DF):
            return None
        return [Curves.standard(_terms.STUDENT, self.df[..., None])]


class StudentT(Symmetric):
    """`loc + scale * T`, where T has Student's distribution with `df > 0` degrees of freedom.

    >>> StudentT([2.0, 4.0], loc=0.0, scale=1.0).var()
    array([inf,  2.])
    """

    df = Parameter[Floats]()
    _bare_logpdf = _terms.STUDENT, "loc", "scale", "df"

    def __init__(self, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        self._store(
            df=positive(df, "df"), loc=finite(loc, "loc"), scale=nonnegative(scale, "scale")
        )

    def _standard(self) -> Distribution:
        return _StudentForm(self._own("df"))
