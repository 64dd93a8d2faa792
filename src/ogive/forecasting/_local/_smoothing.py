"""Exponential smoothing with a level, a damped trend and a season, on a grid of parameters."""

from itertools import product

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices


def parameter_grid(*axes: tuple[float, ...]) -> Floats:
    """Every combination of the values, with a row for each axis."""
    return np.ascontiguousarray(np.array(list(product(*axes)), dtype=float).T)


# Alpha; beta, as a share of alpha; phi; and gamma, as a share of 1 - alpha.
LEVEL = parameter_grid((0.005, 0.05, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0), (0,), (1,), (0,))
DAMPED = parameter_grid((0.1, 0.3, 0.6, 0.95), (0.03, 0.15, 0.5), (0.85, 0.96), (0,))
SEASONAL = parameter_grid((0.05, 0.2, 0.45, 0.9), (0.005, 0.08), (0.99,), (0.05, 0.2, 0.45))


@kernel
def smooth(
    x: Floats,
    weights: Floats,
    grid: Floats,
    slope: float,
    season: Floats,
    ahead: Indices,
    out: Floats,
) -> tuple[float, float]:
    """Exponential smoothing from an initial `slope` and `season`, at every point of the grid.

    It writes the averaged forecasts, and returns the least squared error and the mean alpha.
    """
    n, period, size = len(x), len(season), grid.shape[1]
    alpha, beta, phi = grid[0], grid[0] * grid[1], grid[2]
    gamma = grid[3] * (1 - alpha) * (period > 1)
    level, trend, errors = np.full(size, x[0] - season[0]), np.full(size, slope), np.zeros(size)
    seasons = np.empty((period, size))
    for phase in range(period):
        seasons[phase] = season[phase]
    for t in range(1, n):
        # At first the level is a running mean, so that it needs no initial value.
        now, least, known = seasons[t % period], 1 / (t + 1), 1.0 * (weights[t] > 0)
        value, weight = x[t], weights[t]
        for g in range(size):
            damped = phi[g] * trend[g]
            error = known * (value - level[g] - damped - now[g])
            errors[g] += weight * error * error
            level[g] += damped + max(alpha[g], least) * error
            trend[g] = damped + beta[g] * error
            now[g] += gamma[g] * error
    shares = ((errors.min() + 1e-300) / (errors + 1e-300)) ** (n / 2)
    shares /= shares.sum()
    for j, h in enumerate(ahead):
        now, total = seasons[(n - 1 + h) % period], 0.0
        for g in range(size):
            reach = h if phi[g] == 1 else phi[g] * (1 - phi[g] ** h) / (1 - phi[g])
            total += shares[g] * (level[g] + reach * trend[g] + now[g])
        out[j] = total
    return errors.min(), (shares * alpha).sum()
