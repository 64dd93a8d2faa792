"""The Poisson and negative binomial families."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import ROUNDING, Bounds
from ogive.distributions._batch import Parameter, Shape
from ogive.distributions._checks import nonnegative, positive
from ogive.distributions._kernels._special import log_poisson, pearson_tail_moment


class _Counts(Distribution):
    """Counts with mean `rate` and variance `rate * (1 + excess)`."""

    rate = Parameter[Floats]()

    def _excess(self) -> Floats:
        raise NotImplementedError

    def _count_tail(self, count: Floats, upper: bool) -> Floats:
        raise NotImplementedError

    def _log_count(self, count: Floats) -> Floats:
        raise NotImplementedError

    def _half_spread(self) -> Floats:
        """E|X - X'| / 2."""
        raise NotImplementedError

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return np.where(x < 0, float(upper), self._count_tail(np.floor(x).clip(0), upper))

    def _log_mass(self, x: Floats) -> Floats:
        return np.where((x >= 0) & (x == np.floor(x)), self._log_count(abs(x)), -np.inf)

    def _mean(self) -> Floats:
        return self._own("rate")

    def _variance(self) -> Floats:
        return self._mean() * (1 + self._excess())

    def _pull(self, x: Floats) -> Floats:
        count = np.floor(x)
        return (self._mean() + self._excess() * count) * np.exp(self._log_mass(count))

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        return pearson_tail_moment(
            order,
            upper,
            offset=x - self._mean(),
            tail=self._tail(x, upper),
            pull=self._pull(x),
            lever=np.floor(x) + 1 - self._mean() + self._excess(),
            variance=self._variance(),
        )

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        def whole(y: Floats) -> Floats:
            distance = (y - self._mean()) * (2 * self._tail(y, False) - 1) + 2 * self._pull(y)
            return distance - self._half_spread()

        if bounds is None:
            return whole(y)
        return whole(y) if np.all((bounds[0] <= 0) & np.isinf(bounds[1])) else None

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        """Gallop away from a skewed normal guess until the level is bracketed, then bisect."""
        shape = np.broadcast_shapes(self.shape, level.shape)
        inside = (level > 0) & (level < 1)
        z = special.ndtri(np.where(inside, level, 0.5)) * (-1 if upper else 1)
        skew = (1 + 2 * self._excess()) * (z * z - 1) / 6
        guess = np.round(self._mean() + np.sqrt(self._variance()) * z + skew).clip(0)
        cells, levels = self.broadcast_to(shape)._flat(), np.broadcast_to(level, shape).ravel()
        low, high = np.full(len(levels), -1.0), np.full(len(levels), np.inf)
        for side in (False, True):
            which = np.flatnonzero(((levels > 0.5) != upper) == side)
            which = which[np.broadcast_to(inside, shape).ravel()[which]]
            trial, stride = np.broadcast_to(guess, shape).ravel()[which], 1.0
            while len(which):
                own = levels[which]
                gap = cells[which]._count_tail(trial, side) - np.minimum(own, 1 - own)
                slack = np.minimum(ROUNDING * own, (1 - own) / 2)
                reached = (-gap if side else gap) >= -slack
                high[which[reached]], low[which[~reached]] = trial[reached], trial[~reached]
                middle = np.floor((low[which] + high[which]) / 2)
                stride = 2 * stride
                step = np.maximum(stride / 2, np.spacing(trial))
                trial = np.where(
                    reached, np.maximum(trial - step, middle), np.minimum(trial + step, middle)
                )
                open_ = (trial > low[which]) & (trial < high[which])
                which, trial = which[open_], trial[open_]
        ends = np.where(((level == 0) == upper) & (self._mean() > 0), np.inf, 0.0)
        return np.where(inside, high.reshape(shape), ends)

    @property
    def has_integer_atoms(self) -> bool:
        return True

    @property
    def is_step(self) -> bool:
        return True


class Poisson(_Counts):
    """Poisson distributions. The attribute `rate` holds the mean.

    >>> Poisson(3.0).quantiles([0.05, 0.5, 0.95])
    array([1., 3., 6.])
    """

    def __init__(self, mean: ArrayLike) -> None:
        self._store(rate=nonnegative(mean, "mean"))

    def _excess(self) -> Floats:
        return np.zeros(())

    def _count_tail(self, count: Floats, upper: bool) -> Floats:
        return (special.gammainc if upper else special.gammaincc)(count + 1, self._mean())

    def _log_count(self, count: Floats) -> Floats:
        return log_poisson(count, self._mean())

    def _half_spread(self) -> Floats:
        rate = self._mean()
        return rate * (special.i0e(2 * rate) + special.i1e(2 * rate))

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(generator.poisson(self._mean(), shape), dtype=float)


class NegativeBinomial(_Counts):
    """Counts with variance `mean + mean^2 / size`. The attribute `rate` holds the mean.

    >>> NegativeBinomial(4.0, [1.0, 16.0]).var()
    array([20.,  5.])
    """

    size = Parameter[Floats]()

    def __init__(self, mean: ArrayLike, size: ArrayLike) -> None:
        self._store(rate=nonnegative(mean, "mean"), size=positive(size, "size"))

    def _excess(self) -> Floats:
        return self._mean() / self._own("size")

    def _count_tail(self, count: Floats, upper: bool) -> Floats:
        excess, size = self._excess(), self._own("size")
        a, b, x, rest = size, count + 1, 1 / (1 + excess), excess / (1 + excess)
        if upper:
            a, b, x, rest = b, a, rest, x
        tail = np.asarray(special.betainc(a, b, x))
        if (rounded := np.broadcast_to(rest < 1e-4, tail.shape)).any():
            # x has lost the digits of 1 - x. The complement keeps them, but is slow.
            tail[rounded] = special.betaincc(*(v[rounded] for v in np.broadcast_arrays(b, a, rest)))
        return tail

    def _log_count(self, count: Floats) -> Floats:
        size, rate = self._own("size"), self._mean()
        total = size + count
        share = total / (size + rate)
        both = log_poisson(size, size * share) + log_poisson(count, rate * share)
        return both - log_poisson(total, total) + np.log(size / total)

    def _half_spread(self) -> Floats:
        """variance * 2F1(size + 1, 1/2; 2; -c), by the trapezoid rule on Euler's integral.

        SciPy's `hyp2f1` fails for a large size, while this converges geometrically for any.
        """
        size, step = self._own("size"), 0.15
        c = 4 * self._excess() * (1 + self._excess())
        stretch = 1 + c * (size + 1)
        total = np.full(stretch.shape, 0.5)
        for node in np.arange(step, np.arcsinh(1e4 * np.sqrt(stretch.max())), step):
            odds = np.sinh(node) ** 2 / stretch
            decay = np.exp(-(size + 1) * np.log1p(c * odds / (1 + odds)))
            term = np.cosh(node) * decay / (1 + odds) ** 2
            total += term
            if term.max() < 1e-14:
                break
        return self._variance() * total * (4 * step / np.pi) / np.sqrt(stretch)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        rates = generator.gamma(self._own("size"), self._excess(), shape)
        return np.asarray(generator.poisson(rates), dtype=float)
