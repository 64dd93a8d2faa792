"""Formulas that several families share."""

import math

import numpy as np
import scipy

from ogive._typing import Floats
from ogive.distributions._checks import greatest

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# From here on, SciPy's incomplete gamma function cuts its series short far below the mean.
_LARGE_SHAPE = 1e5


def pearson_tail_moment(
    order: int,
    upper: bool,
    *,
    offset: Floats,
    tail: Floats,
    pull: Floats,
    lever: Floats,
    variance: Floats | float,
) -> Floats:
    """E max(X - x, 0)^order or its mirror image, in the form that many families share.

    `offset` is x - mean, `tail` the probability beyond x, `pull` is E[X - mean; X > x], and
    E[(X - mean)^2; X > x] = variance * P(X > x) + lever * pull.
    """
    sign = 1.0 if upper else -1.0
    if order == 1:
        return np.maximum(pull - sign * offset * tail, 0.0)
    return np.maximum((variance + offset**2) * tail + sign * pull * (lever - 2 * offset), 0.0)


def log_poisson(count: Floats, rate: Floats) -> Floats:
    """log(rate^count exp(-rate) / count!) for real `count`, with no cancellation when large."""
    plain = scipy.special.xlogy(count, rate) - rate - scipy.special.gammaln(count + 1)
    if greatest(count) < 1000:
        return plain
    stirling = (1 / 12 - 1 / (360 * count**2)) / count + LOG_ROOT_TWO_PI + 0.5 * np.log(count)
    return np.where((count < 1000) | (rate > 2 * count), plain, -stirling - _deviance(count, rate))


def gamma_tail(shape: Floats, x: Floats, upper: bool) -> Floats:
    """P(X > x) if `upper`, else P(X <= x), for a gamma distribution of scale 1."""
    tail = (scipy.special.gammaincc if upper else scipy.special.gammainc)(shape, x)
    if greatest(shape) < _LARGE_SHAPE:
        return tail
    # The first term of Temme's expansion.
    offset = (x - shape) / shape
    z = -np.sqrt(2 * _deviance(shape, x))
    density = np.exp(-0.5 * z * z - LOG_ROOT_TWO_PI)
    lower = scipy.special.ndtr(z) + density * (1 / z - 1 / (offset * np.sqrt(shape)))
    is_far_below = (shape >= _LARGE_SHAPE) & (x < shape) & (z < -4)
    return np.where(is_far_below, 1 - lower if upper else lower, tail)


def gamma_quantile(shape: Floats, level: Floats, upper: bool) -> Floats:
    """The inverse of `gamma_tail`."""
    found = (scipy.special.gammainccinv if upper else scipy.special.gammaincinv)(shape, level)
    if greatest(shape) < _LARGE_SHAPE:
        return found
    # Wilson and Hilferty's cube is nearly right, and is moved by its miss in normal scores.
    z = scipy.special.ndtri(1 - level if upper else level)
    x = shape * (1 - 1 / (9 * shape) + z / (3 * np.sqrt(shape))) ** 3
    for _ in range(5):
        x = x + (z - scipy.special.ndtri(gamma_tail(shape, x, False))) * np.sqrt(x)
    return np.where((shape >= _LARGE_SHAPE) & (z < -4) & np.isfinite(x), x, found)


def _deviance(count: Floats, rate: Floats) -> Floats:
    """count log(count / rate) - (count - rate), by a series where the two terms cancel."""
    v = (count - rate) / (count + rate)
    series = (count - rate) * v + 2 * count * v**3 * (1 / 3 + v * v * (1 / 5 + v * v / 7))
    return np.where(abs(v) < 0.01, series, count * np.log(count / rate) - (count - rate))
