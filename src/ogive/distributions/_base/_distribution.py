"""What every distribution offers: its moments, score and risk measures, on top of its `Tails`.

A family gives `_tail`, `_quantile` and `_mean`. Whatever it has no formula for is integrated.

Risk measures are in the outcome's own units and sign. The upper tail is the bad one, as for a
loss, unless `tail="lower"` says otherwise, as for a return.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import nonnegative_number, one_of
from ogive._typing import Floats, Indices
from ogive.distributions._base._distortions import (
    checked_distortion,
    dual,
    from_spectrum,
    prospect_weighting,
)
from ogive.distributions._base._tail_integral import Weighting, integrate_crps, integrate_tail
from ogive.distributions._base._tails import Bounds, Tails
from ogive.distributions._checks import finite, positive, probabilities
from ogive.distributions._kernels._bare_scores import Formula, bare_crps, bare_score

_ZERO = np.zeros(())


class Distribution(Tails):
    """An immutable batch of distributions on the real line.

    It has a `shape` and indexes as an array does. Arguments broadcast against that shape.

    >>> from ogive.distributions import Normal
    >>> dist = Normal([0.0, 10.0], 2.0)
    >>> dist.cdf(0.0).round(3), dist[1].quantiles([0.5, 0.975]).round(2)
    (array([0.5, 0. ]), array([10.  , 13.92]))
    """

    # `affine`, `marginal` and `total` need subclasses, and their modules enter them here.
    _location_scale: ClassVar[Callable[..., "Distribution"]]
    _mixture: ClassVar[Callable[..., "Distribution"]]
    _total: ClassVar[Callable[..., "Distribution"]]

    _bare_crps: ClassVar[Formula | None] = None

    def crps(self, y: ArrayLike) -> Floats:
        """The integral over t of (F(t) - 1{t >= y})^2, in the units of y. Lower is better."""
        formula = self._bare_crps
        if formula and (value := bare_score(bare_crps, formula, self, y)) is not None:
            return value
        return self._at(lambda d, y: np.maximum(d._crps(y), _ZERO), y, np.inf, np.inf, whole=True)

    def mean(self) -> Floats:
        """The expectation: infinite if one tail's is, NaN if both are."""
        return self._evaluate(lambda d: d._mean(), whole=True)

    def restricted_mean(self, horizon: ArrayLike) -> Floats:
        """The mean of `min(X, horizon)`: for a lifetime, the time lived up to the horizon.

        >>> from ogive.distributions import Samples
        >>> Samples([1.0, 9.0]).restricted_mean([5.0, 20.0])
        array([3., 5.])
        """
        limit = finite(horizon, "horizon")
        return self._evaluate(lambda d, x: x - d._tail_moment(x, 1, False), limit, whole=True)

    def std(self) -> Floats:
        """The standard deviation, which is infinite for tails that are too heavy."""
        return np.sqrt(self.var())

    def var(self) -> Floats:
        """The variance."""
        return self._evaluate(lambda d: d._variance(), whole=True)

    def affine(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> "Distribution":
        """The distribution of `loc + scale * X`, for `scale >= 0`."""
        return Distribution._location_scale(self, loc, scale)

    def value_at_risk(self, level: ArrayLike) -> Floats:
        """The quantile at `level`: say 0.99 for losses, or 0.01 for returns."""
        return self.ppf(level)

    def cvar(self, level: ArrayLike, tail: str = "upper") -> Floats:
        """The mean of the quantiles above `level`, or with `tail="lower"` of those below it.

        So the worst 5% of losses is `cvar(0.95)`, and of returns `cvar(0.05, tail="lower")`.
        An atom that straddles the level counts in part.

        >>> from ogive.distributions import Samples
        >>> Samples([1, 2, 3, 10]).cvar([0.5, 0.6, 0.75])
        array([ 6.5  ,  7.375, 10.   ])
        """
        upper = _is_upper(tail)

        def tail_mean(dist: Distribution, level: Floats) -> Floats:
            edge = dist._quantile(level, False)
            share = 1 - level if upper else level
            beyond = dist._tail_moment(np.where(np.isfinite(edge), edge, 0.0), 1, upper) / share
            value = np.where(share == 0, edge, edge + beyond if upper else edge - beyond)
            return np.where(share == 1, dist._mean(), value) if np.any(share == 1) else value

        return self._evaluate(tail_mean, probabilities(level, "level"), whole=True)

    def mean_variance(self, risk_aversion: float = 1.0, tail: str = "upper") -> Floats:
        """`mean + risk_aversion * variance`, with a minus sign if the lower tail is the bad one.

        >>> from ogive.distributions import Normal
        >>> Normal(1.0, [1.0, 2.0]).mean_variance(0.5, tail="lower")
        array([ 0.5, -1. ])
        """
        factor = nonnegative_number(risk_aversion, "risk_aversion") * (1 if _is_upper(tail) else -1)
        with np.errstate(invalid="ignore"):
            return self.mean() + (factor * self.var() if factor else 0.0)

    def distortion_risk(self, distortion: Callable[..., Any], tail: str = "upper") -> Floats:
        """The mean once each probability p of the bad tail is replaced by `distortion(p)`.

        `distortion` rises from 0 at 0 to 1 at 1. `np.sqrt` is a proportional-hazards premium, and
        `lambda p: np.minimum(p / 0.05, 1)` gives the CVaR of the worst 5%.

        >>> from ogive.distributions import Bernoulli
        >>> Bernoulli([0.04, 0.25]).distortion_risk(np.sqrt).round(9)
        array([0.2, 0.5])
        """
        bad = checked_distortion(distortion, "distortion")
        return self._distorted_mean(*((bad, dual(bad)) if _is_upper(tail) else (dual(bad), bad)))

    def spectral_risk(self, spectrum: Callable[..., Any]) -> Floats:
        """The integral over levels p of `spectrum(p) * ppf(p)`.

        `spectrum` is non-negative and integrates to 1. It rises for losses, and falls for returns.

        >>> from ogive.distributions import Samples
        >>> print(Samples([0.0, 1.0]).spectral_risk(lambda p: 2 * p).round(9))
        0.75
        """
        return self._distorted_mean(*from_spectrum(spectrum))

    def prospect_value(
        self,
        reference: ArrayLike = 0.0,
        *,
        gain_power: float = 0.88,
        loss_power: float = 0.88,
        loss_aversion: float = 2.25,
        gain_weighting: float | Callable[..., Any] = 0.61,
        loss_weighting: float | Callable[..., Any] = 0.69,
    ) -> Floats:
        """The value under cumulative prospect theory, where more is better.

        A gain u over `reference` is worth `u^gain_power`, and a loss `-loss_aversion *
        u^loss_power`. A weighting is a distortion of the chance of so great a gain or loss, or
        the c of `p^c / (p^c + (1 - p)^c)^(1 / c)`. The defaults are Tversky and Kahneman's (1992).

        >>> from ogive.distributions import Samples
        >>> print(Samples([-100.0, 100.0]).prospect_value().round(1))
        -34.6
        """
        gain = (
            float(positive(gain_power, "gain_power")),
            prospect_weighting(gain_weighting, "gain_weighting"),
        )
        loss = (
            float(positive(loss_power, "loss_power")),
            prospect_weighting(loss_weighting, "loss_weighting"),
        )
        aversion = nonnegative_number(loss_aversion, "loss_aversion")

        def value(dist: Distribution, reference: Floats) -> Floats:
            losses = aversion * integrate_tail(dist, reference, False, *loss) if aversion else 0.0
            return integrate_tail(dist, reference, True, *gain) - losses

        return self._evaluate(value, finite(reference, "reference"), whole=True)

    def marginal(self, weights: ArrayLike | None = None) -> "Distribution":
        """The outcome of a row drawn at random, in proportion to `weights`, `(n,)`.

        The first axis is mixed away, so `(n,)` gives one distribution and `(n, d)` gives d.

        >>> from ogive.distributions import Normal
        >>> print(Normal([0.0, 10.0], 1.0).marginal([3, 1]).mean())
        2.5
        """
        dist = self
        if not dist.ndim or not len(dist):
            raise ValueError(f"A marginal needs one or more rows, got shape {dist.shape}.")
        if weights is not None and np.shape(weights) != dist.shape[:1]:
            raise ValueError(f"weights must have shape ({len(dist)},), got {np.shape(weights)}.")
        if dist.ndim > 1:
            *others, rows = np.ix_(*map(np.arange, (*dist.shape[1:], len(dist))))
            dist = dist[(rows, *others)]
        return Distribution._mixture(dist, weights)

    def total(self) -> "Distribution":
        """The distribution of the sum of a batch of shape `(n,)`, with rows taken as independent.

        It lies on the whole numbers if the rows do, and otherwise on a fine grid.

        >>> from ogive.distributions import Poisson
        >>> Poisson([1.0, 2.0]).total().quantiles([0.05, 0.5, 0.95])
        array([1., 3., 6.])
        """
        return Distribution._total(self)

    # A family must give this, and `_tail` and `_quantile`.

    def _mean(self) -> Floats:
        raise NotImplementedError

    # It may give these.

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        """E max(X - x, 0)^order if `upper`, else E max(x - X, 0)^order, for order 1 or 2."""
        return integrate_tail(self, x, upper, power=order)

    def _variance(self) -> Floats:
        mean = self._mean()
        centre = np.where(np.isfinite(mean), mean, 0.0)
        return self._tail_moment(centre, 2, True) + self._tail_moment(centre, 2, False)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        """The CRPS integral, taken between `bounds` that enclose y, if it has a formula."""
        return None

    def _parts_along(self, axis: int) -> list[tuple[Indices, "Distribution"]]:
        """Indices along `axis`, each with the batch of one family that lies there."""
        return [(np.arange(self.shape[axis]), self)]

    def _cost_along(self, axis: int) -> tuple[int, int]:
        """The sum of the `_cost` of the cells along `axis`."""
        members, knots = self._cost()
        return self.shape[axis] * members, self.shape[axis] * knots

    # The rest follows.

    def _crps(self, y: Floats) -> Floats:
        exact = self._exact_crps(y, None)
        if exact is not None:
            return exact
        return integrate_crps(self, y)

    def _distorted_mean(self, upper: Weighting, lower: Weighting) -> Floats:
        def value(dist: Distribution) -> Floats:
            median = dist._quantile(np.array(0.5), False)
            above = integrate_tail(dist, median, True, weighting=upper)
            return median + above - integrate_tail(dist, median, False, weighting=lower)

        return self._evaluate(value, whole=True)


def is_polyline(dist: Distribution) -> bool:
    """Whether `dist.polyline()` would give knots, found without working them out."""
    return dist._is_polyline


def cell_cost(dist: Distribution) -> tuple[int, int]:
    """How many plain distributions, and how many knots, make up each distribution of a batch."""
    return dist._cost()


def expected_excess(dist: Distribution, x: Floats, upper: bool) -> Floats:
    """E max(X - x, 0) if `upper`, else E max(x - X, 0), at finite x. It broadcasts to the batch."""
    with np.errstate(all="ignore"):
        return dist._tail_moment(x, 1, upper)


def _is_upper(tail: str) -> bool:
    return one_of(tail, ("upper", "lower"), "tail") == "upper"
