"""Scores of predictions against what was observed. Lower is better."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import chance, require
from ogive._typing import Floats
from ogive.distributions import (
    Distribution,
    finite,
    probabilities,
    random_generator,
    require_distribution,
)


def crps(y: ArrayLike, dist: Distribution) -> Floats:
    """The continuous ranked probability score: the integral of (F(t) - 1{t >= y})^2.

    >>> from ogive.distributions import Normal
    >>> crps([0.0, 10.0], Normal(0.0, [1.0, 0.0])).round(3)
    array([ 0.234, 10.   ])
    """
    y = _observed_under(y, dist)
    return dist.crps(y)


def log_score(y: ArrayLike, dist: Distribution) -> Floats:
    """Minus the log density at y, or minus the log mass if y is an atom.

    >>> from ogive.distributions import Bernoulli
    >>> log_score([1, 0], Bernoulli(0.8)).round(3)
    array([0.223, 1.609])
    """
    y = _observed_under(y, dist)
    return -dist.logpdf(y)


def pinball_loss(y: ArrayLike, prediction: Distribution | ArrayLike, level: ArrayLike) -> Floats:
    """`(level - 1{y < q}) (y - q)` for the quantile q. Several levels are averaged.

    `prediction` is n distributions, or their quantiles: `(n,)` for one level, `(n, k)` for k.

    >>> pinball_loss([1.0, 5.0], [3.0, 3.0], 0.9).round(2)
    array([0.2, 1.8])
    """
    levels = np.atleast_1d(check_levels(level))
    if isinstance(prediction, Distribution):
        quantiles = prediction.quantiles(levels)
    else:
        quantiles = finite(prediction, "The predicted quantiles")
        if levels.size == 1 and quantiles.ndim <= max(np.ndim(y), np.ndim(level) == 0):
            quantiles = quantiles[..., None]
        if quantiles.shape[-1:] != levels.shape:
            raise ValueError(
                f"The predicted quantiles must have a last axis of {levels.size}, one for each "
                f"level, got shape {quantiles.shape}."
            )
    error = _observed(y, quantiles.shape[:-1])[..., None] - quantiles
    return (error @ levels - np.minimum(error, 0.0, out=error) @ np.ones(levels.size)) / levels.size


def weighted_interval_score(
    y: ArrayLike, prediction: Distribution | ArrayLike, levels: ArrayLike
) -> Floats:
    """Twice the mean pinball loss over `levels`, given n distributions or `(n, k)` quantiles.

    For a median m and K central intervals, of coverage 1 - a each, this equals
    `(|y - m| / 2 + sum(a / 2 * interval_score)) / (K + 1 / 2)`.

    >>> weighted_interval_score([4.0], [[1.0, 2.0, 3.0]], [0.25, 0.5, 0.75]).round(3)
    array([1.667])
    """
    return 2 * pinball_loss(y, prediction, levels)


def interval_score(
    y: ArrayLike, prediction: Distribution | ArrayLike, coverage: float = 0.9
) -> Floats:
    """The central interval's width, plus `2 / (1 - coverage)` times y's distance from it.

    `prediction` is n distributions, or `(n, 2)` intervals.

    >>> interval_score([1.0, 5.0], [[0.0, 4.0], [0.0, 4.0]], coverage=0.5)
    array([4., 8.])
    """
    y, low, high = _intervals(y, prediction, coverage)
    return high - low + 2 / (1 - coverage) * abs(y - np.clip(y, low, high))


def coverage(y: ArrayLike, prediction: Distribution | ArrayLike, coverage: float = 0.9) -> Floats:
    """1 where y lies in the central interval, ends included, and else 0. Take the mean.

    `prediction` is n distributions, or `(n, 2)` intervals. An atom on an end counts in full, so
    a calibrated prediction of counts covers more than `coverage`.

    >>> coverage([1.0, 4.0, 5.0], [0.0, 4.0])
    array([1., 1., 0.])
    """
    y, low, high = _intervals(y, prediction, coverage)
    return ((low <= y) & (y <= high)).astype(np.float64)


def pit(y: ArrayLike, dist: Distribution, random_state: Any = 0) -> Floats:
    """The probability integral transform, which is uniform if the predictions are calibrated.

    It is `dist.cdf(y)`, or at an atom a uniform draw from the jump.

    >>> from ogive.distributions import Normal
    >>> pit([0.0, 1.96], Normal()).round(3)
    array([0.5  , 0.975])
    """
    y = _observed_under(y, dist)
    top = dist.cdf(y)
    # A child stream, lest outcomes simulated from the same seed be tied to these draws.
    generator = np.random.default_rng(random_generator(random_state).integers(2**63, size=2))
    return np.maximum(top - generator.random(top.shape) * dist.mass(y), 0.0)


def check_levels(level: ArrayLike) -> Floats:
    """Convert one or more quantile levels to floats, and refuse any outside (0, 1)."""
    levels = probabilities(level, "level")
    if levels.ndim > 1 or not levels.size:
        raise ValueError(f"level must be a number or a list of them, got shape {levels.shape}.")
    require((levels > 0) & (levels < 1), levels, "level", "strictly between 0 and 1")
    return levels


def _observed(y: ArrayLike, shape: tuple[int, ...]) -> Floats:
    if isinstance(y, Distribution):
        raise TypeError("The observations come first, and the predictions second.")
    y = finite(y, "y")
    if y.shape == shape:
        return y
    if y.ndim == 2 and y.shape[1] == 1 and len(shape) == 1:
        y = y[:, 0]
    # Broadcasting is for one y against a row of rivals, never for rows against rows.
    matches = y.shape[:1] == shape[:1] and y.ndim == len(shape)
    if y.ndim and shape and not (matches and y.shape[1:] in (shape[1:], (1,) * (y.ndim - 1))):
        raise ValueError(f"y has shape {y.shape}, but the predictions have shape {shape}.")
    return y


def _observed_under(y: ArrayLike, dist: Distribution) -> Floats:
    y = _observed(y, dist.shape if isinstance(dist, Distribution) else ())
    require_distribution(dist, "dist")
    return y


def _intervals(
    y: ArrayLike, prediction: Distribution | ArrayLike, coverage: float
) -> tuple[Floats, Floats, Floats]:
    outside = (1 - chance(coverage, "coverage")) / 2
    if isinstance(prediction, Distribution):
        ends = prediction.quantiles([outside, 1 - outside])
    else:
        ends = finite(prediction, "The predicted intervals")
        if ends.shape[-1:] != (2,):
            raise ValueError(f"The predicted intervals must have shape (n, 2), got {ends.shape}.")
    low, high = ends[..., 0], ends[..., 1]
    require(low <= high, low, "An interval's lower end", "at most its upper end")
    return _observed(y, low.shape), low, high


def marginal_crps(y: Floats, weights: Floats) -> float:
    """The mean CRPS of the outcomes' own distribution: the integral of F (1 - F)."""
    order = np.argsort(y)
    below = np.cumsum(weights[order])[:-1] / weights.sum()
    return float(np.diff(y[order]) @ (below * (1 - below)))
