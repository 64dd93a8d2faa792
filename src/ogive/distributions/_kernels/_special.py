"""Formulas that several families share."""

import numpy as np
from scipy import special

from ogive._typing import Floats

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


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
    plain = special.xlogy(count, rate) - rate - special.gammaln(count + 1)
    if np.max(count, initial=0) < 1000:
        return plain
    stirling = (1 / 12 - 1 / (360 * count**2)) / count + LOG_ROOT_TWO_PI + 0.5 * np.log(count)
    deviance = count * np.log1p((count - rate) / rate) - (count - rate)
    return np.where((count < 1000) | (rate > 2 * count), plain, -stirling - deviance)
