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
_NEAR = 32  # steps
_SOON = 32  # one part in so many of a window, in which a random walk crosses little of its spread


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

    # The fit one step ahead says little about the far future, as quick shocks die away. So from
    # `_NEAR` on, errors grow from those that were found at half the distance or more.
    rungs, corrections = [_NEAR], [1.0]
    while rungs[-1] < ahead.max():
        h = rungs[-1]
        expected = usual * _growth(h, n, alpha)
        found = _error_at(h, x, seen, levels, slope, corrections[-1] * expected)
        rungs.append(2 * h)
        corrections.append(found / expected)
    for j, h in enumerate(ahead):
        rung = 0
        while rungs[rung] < h:
            rung += 1
        expected = corrections[rung] * usual * _growth(h, n, alpha)
        lasting = (1 - persistence**h) / (h * (1 - persistence))
        scale[j] = _error_at(h, x, seen, levels, slope, expected) * (1 + (volatility - 1) * lasting)

    spread = np.abs(x[seen] - x.mean()).mean()
    soon = _error_at(n // _SOON + 1, x, seen, levels, slope, usual)
    traits["spread"], traits["error over spread"] = spread, soon / (spread + 1e-300)


@kernel
def _growth(h: int, n: int, alpha: float) -> float:
    """Smoothing's error `h` steps ahead over that one step ahead, if its model is true."""
    return np.sqrt(1 + (h - 1) * (alpha**2 + h / n**2 + 1 / n))


@kernel
def _error_at(
    h: int, x: Floats, seen: Mask, levels: Floats, slope: float, expected: float
) -> float:
    """The mean absolute error `h` steps ahead. The `expected` counts as two independent ones."""
    n, total, mass = len(x), 0.0, 0.0
    weight, stride = 1.0, n // _MOST_ERRORS + 1 | 1
    fading = (1 - 2 / (n + 8)) ** stride
    for t in range(n - 1, h - 1, -stride):
        total += weight * seen[t] * abs(x[t] - levels[t - h] - slope * h)
        mass += weight * seen[t]
        weight *= fading
    prior = 2 * h / stride
    return (total + prior * expected) / (mass + prior)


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
