"""Seasons: an index for each step of a short cycle, and a smooth curve through the year."""

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices, Mask

_MEMORY = 0.72  # the weight of a season's cycle, relative to the next one
_SHORTEST = 6  # but memory spans one part in so many of the window, or short cycles would be noise
LEAST_WEEKS, MOST_WEEKS = 70, 209  # of outcomes, for a yearly curve
_WEEKS_A_YEAR = 365.2425 / 7
_HARMONICS = 10
_ANGLES = 2 * np.pi * np.arange(1, _HARMONICS + 1) / _WEEKS_A_YEAR  # of each harmonic, in a week
_KNOTS = 104
_EVIDENCE = 2.0  # a harmonic is dropped unless its power is so many times that of the noise


@kernel
def seasonal_indices(w: Floats, seen: Mask, period: int) -> tuple[Floats, float]:
    """Classical decomposition, shrunk by the share of the indices' variance that is not noise."""
    index = np.zeros(period)
    if period == 1:
        return index, 0.0
    n, half, sums = len(w), period // 2, np.cumsum(w)
    mass, square_mass, squares = np.full(period, 1e-12), np.zeros(period), 0.0
    weight, decay = 1.0, max(_MEMORY ** (1 / period), 1 - _SHORTEST / n)
    for t in range(n - half - 1, half - 1, -1):
        total = sums[t + half] - sums[t - half] + w[t - half]
        if period % 2 == 0:
            total -= (w[t - half] + w[t + half]) / 2
        weight *= decay
        if seen[t]:
            rest, phase = w[t] - total / period, t % period
            index[phase] += weight * rest
            mass[phase] += weight
            square_mass[phase] += weight**2
            squares += weight * rest**2
    index /= mass
    freedom = (mass - square_mass / mass).sum()
    within = max(squares - (mass * index**2).sum(), 0.0)
    index -= index.mean()
    signal = (index**2).sum() / (period - 1)
    if freedom < 0.5 or signal < 1e-20:
        return 0.7 * index, 0.7 * (signal >= 1e-20)
    # The noise is itself underestimated, as the trend was fitted to it.
    strength = max(1 - 1.3 * within / freedom * (square_mass / mass**2).mean() / signal, 0.0)
    return strength * index, strength


def yearly_curves(y: Floats, firsts: Indices, stops: Indices, week: int) -> Floats:
    """The yearly season of each history `y[firsts[i]:stops[i]]`, in which a `week` has many steps.

    The result is (histories, 2, knots): a curve for the outcome and one for its logarithm, through
    the year that starts at the origin. It is zero if the history is too short to tell.
    """
    if not week:
        return np.zeros((len(stops), 2, 1))
    means = _weekly_means(y, firsts, stops, week)
    logs = np.log(np.where(means > 0, means, np.nan))
    middles = 0.5 / week - 0.5 - np.arange(MOST_WEEKS, dtype=np.float64)
    waves = _waves(np.linspace(0, _WEEKS_A_YEAR, _KNOTS + 1))
    return np.stack([_harmonics(each, middles) @ waves.T for each in (means, logs)], axis=1)


@kernel
def along_curve(curve: Floats, steps: Indices, week: int) -> Floats:
    """A yearly curve's values at these steps from the origin, which may be negative."""
    values = np.zeros(len(steps))
    for j in range(len(steps) if week else 0):
        place = steps[j] / (week * _WEEKS_A_YEAR) % 1 * _KNOTS
        knot = min(int(place), _KNOTS - 1)
        values[j] = curve[knot] + (place - knot) * (curve[knot + 1] - curve[knot])
    return values


@kernel
def _weekly_means(y: Floats, firsts: Indices, stops: Indices, week: int) -> Floats:
    """The mean outcome of each whole week, from the latest back, or NaN if it is mostly missing."""
    means = np.full((len(stops), MOST_WEEKS), np.nan)
    for i, stop in enumerate(stops):
        for back in range(min(MOST_WEEKS, (stop - firsts[i]) // week)):
            total, count = 0.0, 0
            for value in y[stop - (back + 1) * week : stop - back * week]:
                if not np.isnan(value):
                    total, count = total + value, count + 1
            if 2 * count > week:
                means[i, back] = total / count
    return means


def _waves(weeks: Floats) -> Floats:
    angles = np.outer(weeks, _ANGLES)
    return np.hstack([np.sin(angles), np.cos(angles)])


def _harmonics(means: Floats, weeks: Floats) -> Floats:
    """The coefficients of `_waves` for each row of weekly `means`, fitted beside a trend.

    Each harmonic is shrunk by the power that AR(1) noise has at its frequency, so that the swings
    of a random walk do not pass for a season.
    """
    result = np.zeros((len(means), 2 * _HARMONICS))
    enough = (~np.isnan(means)).sum(axis=1) >= LEAST_WEEKS
    seen, values = 1.0 * ~np.isnan(means[enough]), np.nan_to_num(means[enough])
    count = seen.sum(axis=1, keepdims=True)
    values = seen * (values - values.sum(axis=1, keepdims=True) / count)
    design = np.column_stack([_waves(weeks), np.ones(len(weeks)), weeks / _WEEKS_A_YEAR])
    size = design.shape[1]
    # The ridge keeps the curve tame in a part of the year that is always missing.
    grams = design.T @ (seen[..., None] * design) + 0.1 * np.eye(size)
    fitted = np.linalg.solve(grams, (values @ design)[..., None])[..., 0]
    rest = seen * (values - fitted @ design.T)
    squares = (rest**2).sum(axis=1, keepdims=True) + 1e-300
    rho = (rest[:, 1:] * rest[:, :-1]).sum(axis=1, keepdims=True) / squares
    shocks = (1 - rho**2) * squares / (count - size)
    rho = np.minimum(rho + size * (1 + rho) / count, 1)  # the fit took up the slowest noise
    noise = 4 * shocks / (1 - 2 * rho * np.cos(_ANGLES) + rho**2) / count
    power = fitted[:, :_HARMONICS] ** 2 + fitted[:, _HARMONICS:-2] ** 2
    kept = 1 - _EVIDENCE * noise / np.maximum(power, _EVIDENCE * noise + 1e-300)
    result[enough] = np.tile(kept, 2) * fitted[:, :-2]
    return result
