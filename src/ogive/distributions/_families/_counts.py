"""The Poisson and negative binomial families."""

import math
from functools import lru_cache

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ogive._threads import row_slices
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import ROUNDING, Bounds
from ogive.distributions._batch import Parameter, Shape, joint_shape, spread
from ogive.distributions._checks import greatest, least, nonnegative, positive
from ogive.distributions._kernels._special import gamma_tail, log_poisson, pearson_tail_moment
from ogive.distributions._kernels._terms import NEGATIVE_BINOMIAL

_NEARLY_ONE = 1 - 1e-4
# NumPy takes half as long again over a small array and a float as over two arrays.
_ZERO, _TINY, _HALF, _BELOW_ONE, _ONE = map(np.array, (0.0, 1e-300, 0.5, 1 - 2.0**-53, 1.0))
# An integrand has nothing left once it has fallen by exp(-_FADED).
_FADED = np.array(32.0)


def whole_quantile(
    dist: Distribution, level: Floats, upper: bool, guess: Floats, support: Bounds
) -> Floats:
    """The quantiles of whole numbers: gallop from `guess` until each is bracketed, then bisect."""
    shape = joint_shape(dist.shape, level.shape)
    result = spread(np.where((level == 0) == upper, support[1], support[0]), shape).flatten()
    which = spread((level > 0) & (level < 1), shape).ravel().nonzero()[0]
    # Two tails need not sum to 1 exactly, so a level meets the tail that it may have come from,
    # unless it is so near 1 that only the other has the digits. Readers of the upper one go last.
    from_top = (spread(level, shape).ravel()[which] > _NEARLY_ONE) != upper
    which, sign = which[from_top.argsort(kind="stable")], 1.0 - 2 * np.sort(from_top)
    rows = spread(np.arange(math.prod(dist.shape)).reshape(dist.shape), shape).ravel()[which]
    levels, trial, low, high = (spread(a, shape).ravel()[which] for a in (level, guess, *support))
    rest = 1 - levels
    goal = sign * np.where(levels > _NEARLY_ONE, rest, levels)
    goal -= np.minimum(ROUNDING * levels, rest / 2)
    trial = np.fmin(np.fmax(np.round(trial), low), high)
    trial[np.isinf(trial)] = 0.0
    cells, low, step = dist._flat(), low - 1, 1.0
    while len(which):
        tails, first = np.empty(len(which)), np.count_nonzero(sign > 0)
        for side, few in ((False, slice(first)), (True, slice(first, None))):
            if count := len(trial[few]):
                tails[few] = cells._take((rows[few],), (count,))._tail(trial[few], side)
        if np.count_nonzero(np.isnan(tails)):
            raise FloatingPointError(
                f"The CDF of {dist!r} is NaN at {trial[np.isnan(tails)][0]:g}."
            )
        reached = sign * tails >= goal
        low, high = np.where(reached, low, trial), np.where(reached, trial, high)
        result[which], middle = high, np.floor(low / 2 + high / 2)
        stride, step = np.maximum(step, abs(trial) * 2.0**-52), 2 * step
        trial = np.where(
            reached, np.maximum(trial - stride, middle), np.minimum(trial + stride, middle)
        )
        going = ((trial > low) & (trial < high)).nonzero()[0]
        which, rows, sign, goal = which[going], rows[going], sign[going], goal[going]
        trial, low, high = trial[going], low[going], high[going]
    return result.reshape(shape)


@lru_cache(maxsize=64)
def _chebyshev_rule(count: int, ndim: int, at_once: int) -> list[tuple[Floats, Floats]]:
    """Nodes in (0, 1) on an axis before `ndim` others, and weights over 2 pi, a few `at_once`.

    The rule is for `sqrt(1 / t - 1)` times a smooth function.
    """
    angles = (np.arange(count) + 0.5) * (np.pi / (2 * count + 1))
    nodes, weights = np.sin(angles).reshape(-1, *(1,) * ndim) ** 2, np.sin(2 * angles)
    return [(nodes[few], weights[few] / (4 * count + 2)) for few in row_slices(count, at_once)]


class _Counts(Distribution):
    """Counts with mean `rate` and variance `rate * (1 + overdispersion)`."""

    rate = Parameter[Floats]()

    def _overdispersion(self) -> Floats:
        raise NotImplementedError

    def _count_tail(self, count: Floats, upper: bool) -> Floats:
        raise NotImplementedError

    def _log_count(self, count: Floats) -> Floats:
        raise NotImplementedError

    def _pull(self, count: Floats, log_mass: Floats) -> Floats:
        """E[X - mean; X > count]."""
        raise NotImplementedError

    def _half_spread(self) -> Floats:
        """E|X - X'| / 2."""
        raise NotImplementedError

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return np.where(x < 0, float(upper), self._count_tail(np.maximum(np.floor(x), 0.0), upper))

    def _log_mass(self, x: Floats) -> Floats:
        return np.where((x >= 0) & (x == np.floor(x)), self._log_count(abs(x)), -np.inf)

    def _mean(self) -> Floats:
        return self._own("rate")

    def _variance(self) -> Floats:
        return self._mean() * (1 + self._overdispersion())

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        count = np.floor(x)
        return pearson_tail_moment(
            order,
            upper,
            offset=x - self._mean(),
            tail=self._tail(x, upper),
            pull=self._pull(count, self._log_mass(count)),
            lever=count + 1 - self._mean() + self._overdispersion(),
            variance=self._variance(),
        )

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        if bounds is not None and not np.all((bounds[0] <= 0) & np.isinf(bounds[1])):
            return None
        count = np.floor(np.maximum(y, _ZERO))
        offset = y - self._mean()
        below = offset * self._count_tail(count, False) + self._pull(count, self._log_count(count))
        if least(y) < 0:
            below = np.where(y < 0, 0.0, below)
        return below - offset + below - self._half_spread()

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        z = scipy.special.ndtri(level) * (-1 if upper else 1)
        skew = (1 + 2 * self._overdispersion()) * (z * z - 1) / 6
        # A guess that is right or one too low is settled in two steps, so it leans low.
        guess = self._mean() + np.sqrt(self._variance()) * z + skew - 0.5
        top = np.where(self._mean() > 0, np.inf, 0.0)
        return whole_quantile(self, level, upper, guess, (np.zeros(()), top))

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

    def _overdispersion(self) -> Floats:
        return np.zeros(())

    def _count_tail(self, count: Floats, upper: bool) -> Floats:
        return gamma_tail(count + 1, self._mean(), not upper)

    def _log_count(self, count: Floats) -> Floats:
        return log_poisson(count, self._mean())

    def _pull(self, count: Floats, log_mass: Floats) -> Floats:
        return self._mean() * np.exp(log_mass)

    def _half_spread(self) -> Floats:
        rate = self._mean()
        return rate * (scipy.special.i0e(2 * rate) + scipy.special.i1e(2 * rate))

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(generator.poisson(self._mean(), shape), dtype=float)


class NegativeBinomial(_Counts):
    """Counts with variance `mean + mean^2 / size`. The attribute `rate` holds the mean.

    >>> NegativeBinomial(4.0, [1.0, 16.0]).var()
    array([20.,  5.])
    """

    size = Parameter[Floats]()
    _bare_logpdf = NEGATIVE_BINOMIAL, "rate", "size", None

    def __init__(self, mean: ArrayLike, size: ArrayLike) -> None:
        self._store(rate=nonnegative(mean, "mean"), size=positive(size, "size"))

    def _overdispersion(self) -> Floats:
        return self._mean() / self._own("size")

    def _count_tail(self, count: Floats, upper: bool) -> Floats:
        rate, excess = self._mean(), self._overdispersion()
        # Rounding p moves the mean by `size` times as much, so take the size that restores it.
        p = np.minimum(_ONE / (_ONE + excess), _BELOW_ONE)
        q = _ONE - p
        size = np.maximum(rate * p / q, _TINY)
        if not upper:
            return scipy.special.betainc(size, count + _ONE, p)
        # A rare event's far tail depends on the size itself, and has no need of p.
        size = np.where(rate < 1, self._own("size"), size)
        q = np.where(rate < 1, excess / (1 + excess), q)
        tail = np.asarray(scipy.special.betainc(count + 1, size, q))
        if least(p) < 1e-4:
            rounded = np.broadcast_to(p < 1e-4, tail.shape)
            # q has lost the digits of p. The complement keeps them, but is slow.
            tail[rounded] = scipy.special.betaincc(
                *(v[rounded] for v in np.broadcast_arrays(size, count + 1, p))
            )
        return tail

    def _log_count(self, count: Floats) -> Floats:
        size, rate = self._own("size"), self._mean()
        total = size + count
        if greatest(total) < 1000:  # Larger terms cancel, and need the form below.
            ways = scipy.special.gammaln(total) - scipy.special.gammaln(size)
            ways -= scipy.special.gammaln(count + _ONE)
            return (
                ways
                + scipy.special.xlogy(count, rate / (size + rate))
                - size * np.log1p(rate / size)
            )
        share = total / (size + rate)
        both = log_poisson(size, size * share) + log_poisson(count, rate * share)
        return both - log_poisson(total, total) + np.log(size / total)

    def _pull(self, count: Floats, log_mass: Floats) -> Floats:
        return self._overdispersion() * ((self._own("size") + count) * np.exp(log_mass))

    def _half_spread(self) -> Floats:
        """variance * 2F1(size + 1, 1/2; 2; -c), which SciPy's `hyp2f1` fails at for a large size.

        With u = log(1 + c t) in Euler's integral, this is `size / (2 pi)` times the integral of
        `exp(-size u) sqrt(c / expm1(u) - 1)`. Gauss-Chebyshev nodes take in the roots at its ends.
        """
        excess = np.maximum(self._overdispersion(), _TINY)
        size, c = self._mean() / excess, 4 * (excess + excess * excess)
        end = np.minimum(np.log1p(c), _FADED / (size + _HALF))
        fall = size * end
        # Enough for thirteen digits, over a long range or a steep fall.
        count = 3 + int(math.sqrt(max(15 * greatest(end), 7.5 * greatest(fall))))
        total = _ZERO
        for nodes, weights in _chebyshev_rule(count, end.ndim, 8192 // max(end.size, 1)):
            heights = np.sqrt(c / np.expm1(nodes * end) - _ONE) / np.exp(nodes * fall)
            total = total + weights.dot(heights.reshape(len(weights), -1))
        return fall * total.reshape(fall.shape)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        rates = generator.gamma(self._own("size"), self._overdispersion(), shape)
        return np.asarray(generator.poisson(rates), dtype=float)
