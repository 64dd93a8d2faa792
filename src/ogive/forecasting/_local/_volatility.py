"""How large a window's errors are at each step ahead, given how large they have lately been."""

from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices, Mask
from ogive.forecasting._local._smoothing import parameter_grid

_MOST_ERRORS = 256  # origins within a window at which errors several steps ahead are measured
# How far a shock moves the volatility, how long that lasts, and how much its sign matters.
_GARCH = parameter_grid((0.04, 0.07, 0.11), (0.93, 0.97, 0.99), (-1.2, -0.6, 0, 0.6, 1.2))
_CALMEST = 0.1  # of the usual volatility


@kernel
def error_profile(
    x: Floats, seen: Mask, alpha: float, slope: float, ahead: Indices, scale: Floats, traits: Any
) -> None:
    """Write smoothing's mean absolute error at each step to `scale`, and fill in `traits`."""
    n = len(x)
    levels, errors = x.copy(), np.zeros(n)
    total, mass, decay = 0.0, 1e-300, 1 - 2 / (n + 8)
    for t in range(1, n):
        errors[t] = (x[t] - levels[t - 1] - slope) * seen[t]
        levels[t] = levels[t - 1] + slope + max(alpha, 1 / (t + 1)) * errors[t]
        total, mass = decay * total + abs(errors[t]), decay * mass + seen[t]
    usual = total / mass
    if usual < 1e-12:
        return
    errors = errors[1:][seen[1:]] / usual
    volatility, persistence = _volatility(errors)
    fast = slow = 1.0
    bias = slow_bias = 0.0
    for error in errors:
        fast, slow = fast + 0.25 * (abs(error) - fast), slow + 0.04 * (abs(error) - slow)
        bias, slow_bias = bias + 0.25 * (error - bias), slow_bias + 0.08 * (error - slow_bias)
    traits["trend"], traits["last error"] = slope / usual, errors[-1]
    traits["fast volatility"], traits["slow volatility"] = fast, slow
    traits["volatility"], traits["recent bias"], traits["bias"] = volatility, bias, slow_bias
    for j, h in enumerate(ahead):
        # The model's own growth of errors counts for a few independent measured ones.
        total, mass = 0.0, 0.0
        weight, stride = 1.0, n // _MOST_ERRORS + 1 | 1
        fading = decay**stride
        for t in range(n - 1, h - 1, -stride):
            total += weight * seen[t] * abs(x[t] - levels[t - h] - slope * h)
            mass += weight * seen[t]
            weight *= fading
        prior = 2 * h / stride
        expected = usual * np.sqrt(1 + (h - 1) * (alpha**2 + h / n**2 + 1 / n))
        lasting = (1 - persistence**h) / (h * (1 - persistence))
        scale[j] = (total + prior * expected) / (mass + prior) * (1 + (volatility - 1) * lasting)


@kernel
def _volatility(errors: Floats) -> tuple[float, float]:
    """Threshold GARCH for errors of mean size 1: the next one's size, and how long that lasts."""
    reaction, persistence, leverage = _GARCH[0], _GARCH[1], _GARCH[2]
    size = len(reaction)
    scales, losses, products = np.ones(size), np.zeros(size), np.ones(size)
    for t, error in enumerate(errors):
        for g in range(size):
            # Laplace's likelihood, with one logarithm for many steps.
            losses[g] += abs(error) / scales[g]
            products[g] *= scales[g]
            shock = abs(error) + leverage[g] * error - scales[g]
            scales[g] = max(1 + persistence[g] * (scales[g] - 1) + reaction[g] * shock, _CALMEST)
        if t % 32 == 31 or t == len(errors) - 1:
            losses += np.log(products)
            products[:] = 1
    shares = np.exp((losses.min() - losses) / 2)  # tempered, as no point of the grid is true
    shares /= shares.sum()
    return (shares * scales).sum(), (shares * persistence).sum()
