"""The losses under which an expert can learn. Its score is the link function of the mean."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit, xlogy

from ogive._typing import Floats

_LARGEST_SCORE = 50.0
_PRIOR_EVENTS = 5.0


class Loss(ABC):
    """A generalised linear model's deviance, with what Newton's method needs of it.

    `dispersion` is None if it has to be estimated. `rounds` is how many Newton steps bring the
    first guess near enough to choose penalties by.
    """

    dispersion: ClassVar[float | None] = None
    rounds: ClassVar[int] = 1

    @abstractmethod
    def deviance(self, y: Floats, scores: Floats) -> Floats:
        """Each row's loss, up to a term that does not depend on its score."""

    @abstractmethod
    def newton(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's working response, and the curvature that weighs it."""

    @abstractmethod
    def first_guess(self, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """As `newton`, when there are no scores yet."""

    def observed_curvature(self, y: Floats, scores: Floats) -> Floats:
        """The second derivative at these outcomes, where `newton` gives only its expectation."""
        return self.newton(y, scores)[1]


@dataclass(frozen=True)
class SquaredError(Loss):
    """Least squares: the score is the mean itself."""

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        return (y - scores) ** 2

    def newton(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return y, np.ones(len(y))

    def first_guess(self, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return self.newton(y, y)


@dataclass(frozen=True)
class LogLoss(Loss):
    """Logistic regression of outcomes from 0 to 1: the score is the log odds."""

    dispersion = 1.0
    rounds = 6

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        return 2 * (np.logaddexp(0, scores) - y * scores)

    def newton(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        chances = expit(scores)
        # Floored so that a badly missed row's working response stays within 100 of its score.
        variances = np.maximum(chances * (1 - chances), np.abs(y - chances) / 100 + 1e-6)
        return scores + (y - chances) / variances, variances

    def first_guess(self, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return self.newton(y, np.full(len(y), logit(np.average(y, weights=weights))))


@dataclass(frozen=True)
class GammaLoss(Loss):
    """Gamma regression of positive outcomes: the score is the logarithm of the mean.

    An outcome pulls no harder than one of `largest_ratio` times its mean would. The first guess
    takes the logarithm of each outcome plus `floor`.
    """

    floor: float
    largest_ratio: float = 6.0
    rounds = 3

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        log_ratios = np.log(y) - scores
        capped = np.minimum(log_ratios, np.log(self.largest_ratio))
        return 2 * (np.exp(capped) * (1 + log_ratios - capped) + scores)

    def newton(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        ratios = np.exp(np.minimum(np.log(y) - scores, np.log(self.largest_ratio)))
        return scores + ratios - 1, np.ones(len(y))

    def first_guess(self, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        logs = np.log(y + self.floor)
        # The mean of a logarithm lies about this far below the logarithm of the mean.
        return logs + 0.4, np.ones(len(y))

    def observed_curvature(self, y: Floats, scores: Floats) -> Floats:
        log_ratios = np.log(y) - scores
        # Past the largest ratio the loss is a line. The floor keeps a step finite.
        return np.exp(np.where(log_ratios < np.log(self.largest_ratio), log_ratios, -np.inf)) + 1e-3


@dataclass(frozen=True)
class PoissonLoss(Loss):
    """Poisson regression of rates, weighted by exposure: the score is the logarithm of the mean."""

    dispersion = 1.0
    rounds = 5

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        return 2 * (np.exp(np.minimum(scores, _LARGEST_SCORE)) - y * (1 + scores) + xlogy(y, y))

    def newton(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        means = np.exp(np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE))
        return scores + y / means - 1, means

    def first_guess(self, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        # Rows with many events start near their own rate: from the mean, a step would overshoot.
        mean = np.average(y, weights=weights)
        start = (weights * y + _PRIOR_EVENTS) / (weights + _PRIOR_EVENTS / mean)
        return self.newton(y, np.log(start))
