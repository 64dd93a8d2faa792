"""Forecast the level of one series, by Bayesian averaging over structural time series models.

In each model the level is a random walk, plus the sum of a slope that wanders and reverts to zero,
plus a swing that fades and may turn, as a damped cycle. The state is the level, the slope, the
swing, and the swing a quarter turn on. Time is in units of the series' span, and variances are in
units of the last values' noise, whose size is integrated out.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from scipy.stats import qmc

from ogive._typing import Floats

_N_MODELS, _N_LIKELY = 1024, 64
_ABSENT = 0.3  # the prior chance that a part is missing, or that a slope never changes
_NO_CYCLE = 0.5
_SEEN = np.array([1.0, 0.0, 1.0, 0.0])  # a value is the level plus the swing
_ORIGINS, _STEPS = 16, 12
_WILDEST = 6.0  # standard deviations: one wild value does not set the width
_PRIOR_TRIALS = 3  # for how many independent forecasts the models' own variance counts


class Level(NamedTuple):
    """Its `mean` and `variance` at each horizon, and the variance of the last values' `noise`."""

    mean: Floats
    variance: Floats
    noise: float


def forecast_level(times: Floats, values: Floats, noise: Floats, horizons: Floats) -> Level:
    """From ten or more `values`, whose noise has variances in proportion to `noise`.

    The variance is scaled by how forecasts from earlier origins did at about the same horizon.
    """
    span, count = np.ptp(times), len(times)
    times, horizons = times / span, horizons / span
    origins = np.unique(np.linspace(max(count // 3, 4), count - 2, _ORIGINS).astype(int))
    filters, trials = _Filters(values[0], noise[0]), []
    for now in range(1, count):
        filters.update(times[now] - times[now - 1], values[now], noise[now])
        if now in origins:
            later = now + np.unique(np.geomspace(1, count - 1 - now, _STEPS).astype(int))
            level = filters.forecast(gaps := times[later] - times[now])
            sd = np.sqrt(level.variance + level.noise * noise[later])
            trials.append([gaps, np.minimum(np.abs(values[later] - level.mean) / sd, _WILDEST)])
    gaps, misses = np.hstack(trials)
    nearness = softmax(-0.5 * np.log(np.minimum(horizons, gaps.max())[:, None] / gaps) ** 2, axis=1)
    # Forecasts that overlap in time tell little more than one does.
    independent = np.clip((times[-1] - times[origins[0]]) / horizons, 1, len(origins))
    factor = (_PRIOR_TRIALS + independent * (nearness @ misses**2)) / (_PRIOR_TRIALS + independent)
    level = filters.forecast(horizons)
    return level._replace(variance=factor * level.variance)


class _Filters:
    """A Kalman filter for each model, with the log likelihood of its forecasts so far.

    Models lie along the last axis, where small matrices multiply fastest.
    """

    def __init__(self, value: float, noise: float) -> None:
        _, slope, _, swing, *_ = self.models = _prior_models()
        self.state = np.tile([[value], [0.0], [0.0], [0.0]], _N_MODELS)
        self.covariance = np.eye(4)[:, :, None] * [noise + swing, slope, swing, swing]
        self.covariance[0, 2] = self.covariance[2, 0] = -swing
        self.squares, self.log_variances = np.full(_N_MODELS, 1e-24), np.zeros(_N_MODELS)
        self.count = 0

    def update(self, gap: float, value: float, noise: float) -> None:
        transition, disturbance = _motion(self.models, gap)
        self.state = np.einsum("ijm,jm->im", transition, self.state)
        moved = np.einsum("ijm,jkm->ikm", transition, self.covariance)
        self.covariance = np.einsum("ijm,kjm->ikm", moved, transition) + disturbance
        shared = _SEEN @ self.covariance
        variance, error = _SEEN @ shared + noise, value - _SEEN @ self.state
        gain = shared / variance
        self.state += gain * error
        self.covariance -= gain[:, None] * shared
        self.squares += error**2 / variance
        self.log_variances += np.log(variance)
        self.count += 1

    def forecast(self, gaps: Floats) -> Level:
        """The moments of the mixture of the models, so their disagreement adds to the variance."""
        evidence = -(self.count * np.log(self.squares) + self.log_variances) / 2
        likely = np.argsort(-evidence, kind="stable")[:_N_LIKELY]
        weights, units = softmax(evidence[likely]), self.squares[likely] / (self.count - 2)
        transition, disturbance = _motion(self.models[:, likely], gaps[:, None])
        seen, gained = (
            np.tensordot(_SEEN, transition, 1),
            np.tensordot(np.outer(_SEEN, _SEEN), disturbance),
        )
        means = np.einsum("ihm,im->hm", seen, self.state[:, likely])
        unsure = np.einsum("ihm,ijm,jhm->hm", seen, self.covariance[:, :, likely], seen)
        variances = units * np.maximum(unsure + gained, 0)
        mean = means @ weights
        return Level(mean, (variances + (means - mean[:, None]) ** 2) @ weights, units @ weights)


@cache
def _prior_models() -> Floats:
    """(6, models): the variances of walk and slope, the slope's decay, and the swing's three.

    Those are its variance and its rates of fading and of turning. All are spread evenly over the
    powers of ten, from too small to see to far above the noise.
    """
    draws = qmc.Sobol(6, scramble=False).random(_N_MODELS) + 0.5 / _N_MODELS
    absent = np.array([_ABSENT] * 4 + [0, _NO_CYCLE])
    low, high = np.transpose([(-2, 5), (-2, 7), (-0.5, 1.5), (-2, 3), (0.5, 2.5), (1.2, 2.2)])
    powers = low + (high - low) * (draws - absent) / (1 - absent)
    powers[draws[:, 5] >= _NO_CYCLE, 4] /= 2  # a cycle must outlast a turn or so to be one
    return np.where(draws < absent, 0, 10**powers).T


def _motion(models: Floats, gap: Floats | float) -> tuple[Floats, Floats]:
    """The state's transition matrices over a gap of time, and the covariances that it gains."""
    walk, slope, damping, swing, fading, turning = models
    decay = np.maximum(damping * gap, 1e-12)
    lost, faded = -np.expm1(-decay), np.exp(-fading * gap)
    transition, disturbance = np.zeros((2, 4, 4, *decay.shape))
    transition[0, 0], transition[0, 1] = 1, gap * lost / decay
    transition[1, 1] = 1 - lost
    transition[2, 2] = transition[3, 3] = faded * np.cos(turning * gap)
    transition[2, 3] = faded * np.sin(turning * gap)
    transition[3, 2] = -transition[2, 3]
    bend = np.where(decay < 1e-3, 2 * decay / 3, (2 * (decay - lost) - lost**2) / decay**2)
    disturbance[0, 0] = walk * gap + slope * gap**2 * bend
    disturbance[0, 1] = disturbance[1, 0] = slope * gap * lost**2 / decay
    disturbance[1, 1] = slope * lost * (2 - lost)
    disturbance[2, 2] = disturbance[3, 3] = swing * (1 - faded**2)
    return transition, disturbance
