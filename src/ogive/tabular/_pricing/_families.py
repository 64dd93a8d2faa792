"""The distribution round a predicted mean, which is `rates * exposure`, and has just that mean."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import scipy  # loads `optimize` on first use, which prediction never makes
from scipy.special import ndtr, ndtri

from ogive._typing import Floats
from ogive.distributions import Distribution, Mixture, NegativeBinomial, Quantiles
from ogive.storage import schema
from ogive.tabular._pooling import CROWD, pooled

_SCORES = np.r_[-4, -3, np.arange(-2.5, 4.1, 0.2), 4.5, 5]  # normal scores of the knots
_SLOPES = np.linspace(0.3, 1, 8)  # of the unseen upper tail, where a lognormal's is 1
_PRIOR_AMOUNTS = 200
_TINY = 1e-300


@schema("tabular.CountFamily", size="float", power="float")
@dataclass
class CountFamily:
    """Negative binomial counts, of size `size * exposure^power`.

    With power 0 a row's unseen risk lasts through its exposure, and with 1 it averages out.
    """

    size: float
    power: float

    name = "negative binomial counts"

    @classmethod
    def fit(cls, y: Floats, rates: Floats, exposure: Floats, weights: Floats) -> Self:
        """By maximum likelihood."""

        def best(power: float) -> tuple[float, float, float]:
            unit = np.mean(exposure) ** -power

            def loss(log_size: float) -> float:
                dist = cls(unit * np.exp(log_size), power)(rates, exposure)
                return -float(weights @ np.log(dist.mass(y) + _TINY))

            found = scipy.optimize.minimize_scalar(loss, bounds=(-7, 14), options={"xatol": 0.03})
            return found.fun, float(unit * np.exp(found.x)), power

        return cls(*min(map(best, (0.0, 1.0) if np.ptp(exposure) else (0.0,)))[1:])

    def __call__(self, rates: Floats, exposure: Floats) -> Distribution:
        sizes = self.size * np.where(exposure > 0, exposure, 1.0) ** self.power
        return NegativeBinomial(rates * exposure, sizes)


@schema(
    "tabular.AmountFamily",
    has_zeros="bool",
    log_frequency="float",
    power="float",
    lasting="float",
    passing="float",
    levels="float[:]",
    shape="float[:]",
)
@dataclass
class AmountFamily:
    """The sum of a Poisson number of claims, `exposure * rate^power * exp(log_frequency)`.

    A positive sum has the squared coefficient of variation `lasting + passing / claims`, plus what
    the number of claims adds. Its logarithm has the standardised quantiles `shape` at `levels`.
    """

    has_zeros: bool
    log_frequency: float
    power: float
    lasting: float
    passing: float
    levels: Floats
    shape: Floats

    name = "amounts"

    @classmethod
    def fit(cls, y: Floats, rates: Floats, exposure: Floats, weights: Floats) -> Self:
        """The zeros tell the number of claims. If there are none, the spread does."""
        paid, logs = y > 0, np.log(rates)
        family = cls(not paid.all(), 0.0, 0.0, 0.0, 0.0, np.r_[0, ndtr(_SCORES[:-1]), 1], _SCORES)
        if family.has_zeros:
            family.log_frequency, family.power = _frequency(paid, logs, exposure, weights)
        y, rates, exposure, weights = (each[paid] for each in (y, rates, exposure, weights))
        chances, claims, of_number = family._claims(rates, exposure)
        ratios = y * chances / (rates * exposure)
        squares = (ratios - 1) ** 2 + 1e-12
        if family.has_zeros:
            passing = float(np.average(squares * claims - of_number, weights=weights))
            family.passing = max(passing, 1e-6)
        else:
            family.power, family.lasting, family.passing = _spread(
                squares, rates, exposure, weights
            )
        widths = family._widths(rates, exposure)
        seen, beyond = _shape(np.log(ratios) / widths + widths / 2, weights)
        family._fit_tail(seen, beyond, ratios, rates, exposure, weights * (y / ratios) ** 2)
        return family

    def _fit_tail(
        self,
        seen: Floats,
        beyond: Floats,
        ratios: Floats,
        rates: Floats,
        exposure: Floats,
        weights: Floats,
    ) -> None:
        """Set `shape`, with the upper tail thinned until amounts vary as much as these `ratios`.

        A few amounts seldom show all their variance, so then it stays nearer to a lognormal's.
        """
        some, variances = slice(None, None, len(ratios) // 500 + 1), []
        for slope in _SLOPES:
            self.shape = seen + beyond * np.where(beyond > 0, slope, 1)
            dist = Quantiles(self.levels, self._relative_sizes(rates[some], exposure[some]))
            variances.append(np.average(dist.var(), weights=weights[some]))
        wanted = np.average((ratios - 1) ** 2, weights=weights)
        slope = np.interp(wanted, np.maximum.accumulate(variances), _SLOPES)
        slope += (1 - slope) * _PRIOR_AMOUNTS / (_PRIOR_AMOUNTS + len(ratios))
        self.shape = seen + beyond * np.where(beyond > 0, slope, 1)

    def __call__(self, rates: Floats, exposure: Floats) -> Distribution:
        means, exposure = rates * exposure, np.where(exposure > 0, exposure, 1.0)
        chances = np.where(means > 0, self._claims(rates, exposure)[0], 1.0)
        knots = np.zeros((len(rates), 1 + self.has_zeros, len(self.levels)))
        knots[:, -1] = self._relative_sizes(rates, exposure) * (means / chances)[:, None]
        if not self.has_zeros:
            return Quantiles(self.levels, knots[:, 0])
        return Mixture(Quantiles(self.levels, knots), np.column_stack([1 - chances, chances]))

    def _relative_sizes(self, rates: Floats, exposure: Floats) -> Floats:
        """The quantiles of a positive sum at `levels`, over its mean."""
        sizes = np.zeros((len(rates), len(self.levels)))
        sizes[:, 1:] = np.exp(np.outer(self._widths(rates, exposure), self.shape - self.shape[-1]))
        means = np.sum((sizes[:, 1:] + sizes[:, :-1]) * np.diff(self.levels), axis=1) / 2
        return sizes / means[:, None]

    def _claims(self, rates: Floats, exposure: Floats) -> tuple[Floats, Floats, Floats]:
        """The chance of any claim, and then their mean number, and its variance over that mean."""
        expected = np.maximum(exposure * rates**self.power * np.exp(self.log_frequency), _TINY)
        if not self.has_zeros:
            return np.ones(len(rates)), expected, np.zeros(len(rates))
        chances = -np.expm1(-expected)
        return chances, expected / chances, np.maximum(1 - expected * (1 - chances) / chances, 0)

    def _widths(self, rates: Floats, exposure: Floats) -> Floats:
        """The standard deviation of the logarithm of a lognormal that varies as much."""
        _, claims, of_number = self._claims(rates, exposure)
        return np.sqrt(np.log1p(self.lasting + (self.passing + of_number) / claims))


def _frequency(
    paid: np.ndarray, logs: Floats, exposure: Floats, weights: Floats
) -> tuple[float, float]:
    """Complementary log-log regression on the log rate, with a slope from 0 to 1."""
    middle, offsets = float(np.mean(logs)), np.log(exposure / exposure.mean())
    design, weights = np.array([np.ones(len(logs)), logs - middle]), weights / weights.sum()

    def loss(coef: Floats) -> tuple[float, Floats]:
        expected = np.exp(np.clip(offsets + coef @ design, -100, 100))
        chances = -np.expm1(-expected)
        slopes = np.where(paid, -expected * (1 - chances) / chances, expected)
        return weights @ np.where(paid, -np.log(chances), expected), design @ (weights * slopes)

    start = [np.log(weights @ paid), 0.5]
    level, power = scipy.optimize.minimize(
        loss, start, jac=True, bounds=[(-40, 40), (0, 1)], tol=1e-10
    ).x
    return float(level - power * middle - np.log(exposure.mean())), float(power)


def _spread(
    squares: Floats, rates: Floats, exposure: Floats, weights: Floats
) -> tuple[float, float, float]:
    """The (power, lasting, passing) under which these squared relative errors are likeliest."""
    trials = []
    for power, share in product(np.linspace(0, 1, 5), (0.0, 0.1, 0.3, 0.6, 0.9)):
        inverse = 1 / (exposure * rates**power)
        unit = (1 - share) / np.median(inverse)
        variances = share + unit * inverse
        scale = float(np.average(squares / variances, weights=weights))
        loss = weights @ np.log(scale * variances)
        trials.append((loss, float(power), scale * share, float(scale * unit)))
    return min(trials)[1:]


def _shape(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Quantiles at `_SCORES` as far as the values reach, and how far a normal's would go on."""
    order = np.argsort(values)
    ordered, weights = pooled(values[order]), weights[order]
    reach = -ndtri(min(CROWD / 2 / len(values), 0.4))
    inner = np.clip(_SCORES, -reach, reach)
    seen = np.interp(ndtr(inner), (np.cumsum(weights) - weights / 2) / weights.sum(), ordered)
    return seen, (_SCORES - inner) * values.std()
