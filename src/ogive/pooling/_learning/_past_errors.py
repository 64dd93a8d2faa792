"""Turn point forecasts into distributions, from the errors that the members have made so far.

On a power scale that evens out errors across small and large forecasts,

    outcome = forecast + size(step ahead) * size(series) * (bias + width * z)

where each member has its own bias and width, and z is symmetric, shaped as past errors are.
"""

from dataclasses import dataclass, replace

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.columns import label_key
from ogive.pooling._learning._consensus import median
from ogive.storage import schema

LEVELS = np.r_[0.002, 0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99, 0.998]

FEWEST_ERRORS = 5
_LEAST_POWER = 0.2
# The variance of the log of one error's size, doubled because neighbouring errors are alike.
_NOISE = 2.0
# After this many rounds, half is believed of a bias as large as the errors' spread.
_ROUNDS_TO_BELIEVE = 20
# After this many tasks, the errors' own shape counts as much as the Laplace distribution's.
_TASKS_TO_SHAPE = 30
_MOST_SHAPED = 20_000
# Five 95% intervals, at which a pool screens a forecast out, are about this many mean errors.
_FAR = 25.0


@dataclass(frozen=True)
class PointTasks:
    """Tasks with the members' `points`, (n, d), NaN where there is none.

    `steps` counts how far ahead each looks, from 0, and `series` indexes `series_names`.
    """

    models: list[str]
    points: Floats
    steps: Indices
    series: Indices
    series_names: list[str]

    def __getitem__(self, rows: Indices | Mask) -> "PointTasks":
        return PointTasks(
            self.models, self.points[rows], self.steps[rows], self.series[rows], self.series_names
        )


@schema(
    "pooling.PastErrors",
    power="float",
    is_signed="bool",
    size="float",
    by_step="float[:]",
    by_series="dict[str, float]",
    by_member="dict[str, tuple[float, float]]",
    levels="float[:]",
    shape="float[:]",
)
@dataclass(frozen=True)
class PastErrors:
    """The model above. `by_member` holds biases and widths, and `shape` z's quantiles."""

    power: float
    is_signed: bool
    size: float
    by_step: Floats
    by_series: dict[str, float]
    by_member: dict[str, tuple[float, float]]
    levels: Floats
    shape: Floats

    def quantiles(self, tasks: PointTasks) -> Floats:
        """Each point forecast's quantiles at `levels`, of shape (n, d, k)."""
        by_step = self.by_step[np.minimum(tasks.steps, len(self.by_step) - 1)]
        by_series = np.array([self.by_series.get(name, 1.0) for name in tasks.series_names])
        size = self.size * _growth(tasks.steps) * by_step * by_series[tasks.series]
        known = [self.by_member.get(label_key(name), (0.0, 1.0)) for name in tasks.models]
        bias, width = np.array(known).T[..., None]
        errors = size[:, None, None] * (bias + width * self.shape)
        values = _powered(_powered(tasks.points, self.power)[..., None] + errors, 1 / self.power)
        floor = np.where(self.is_signed | (median(tasks.points) < 0), -np.inf, 0.0)
        return np.maximum(values, floor[:, None, None])


def learn_errors(tasks: PointTasks, y: Floats, weight: Floats, n_rounds: float) -> PastErrors:
    """Fit the model to tasks that each have an outcome, a point forecast and a positive weight.

    `weight` is at most 1 for a task that counts in full.
    """
    tasks = replace(tasks, points=np.where(_slips(tasks, y, weight), np.nan, tasks.points))
    is_signed = bool(np.any(y < 0))
    power = 1.0 if is_signed else _evening_power(median(tasks.points), y)
    errors = _powered(y, power)[:, None] - _powered(tasks.points, power)
    growth = _growth(tasks.steps)
    usual = median(abs(errors)) / growth
    size = float(np.average(usual, weights=weight) or np.nanmean(abs(errors)))
    usual = usual / (size or 1.0)
    by_step, _ = _relative_sizes(usual, weight, tasks.steps, tasks.steps.max() + 1)
    usual = usual / by_step[tasks.steps]
    by_series, held_out = _relative_sizes(usual, weight, tasks.series, len(tasks.series_names))
    errors /= ((size or 1.0) * growth * by_step[tasks.steps] * held_out)[:, None]

    present = ~np.isnan(errors)
    errors, weights = np.nan_to_num(errors), present * weight[:, None]
    mass = weights.sum(axis=0)
    shares = weights / np.where(mass > 0, mass, 1.0)
    bias = np.sum(shares * errors, axis=0)
    noise = np.sum(shares * (errors - bias) ** 2, axis=0) + bias**2 / (mass + 1)
    evidence = bias**2 * n_rounds * mass / weight.sum()
    bias *= evidence / np.maximum(evidence + _ROUNDS_TO_BELIEVE * noise, np.finfo(float).tiny)
    errors = abs(errors - bias)
    sizes = np.sum(shares * errors, axis=0)
    width, is_exact = _shrunk(sizes, mass)[0], (sizes == 0) & (mass > 0)
    standard = (errors / width)[present & ~is_exact] if sizes.any() else np.ones(1)
    shape = _symmetric_shape(standard[:: -(-len(standard) // _MOST_SHAPED)], len(y))
    width[is_exact] = 0.0
    pairs = zip(bias.tolist(), width.tolist(), strict=True)
    return PastErrors(
        power,
        is_signed,
        size,
        by_step,
        dict(zip(tasks.series_names, by_series.tolist(), strict=True)),
        dict(zip(map(label_key, tasks.models), pairs, strict=True)),
        LEVELS,
        shape,
    )


def _slips(tasks: PointTasks, y: Floats, weight: Floats) -> Mask:
    """Points that miss by far more than the others, and than their member's usually do.

    One file in the wrong unit would distort the width and shape of all later forecasts. An outcome
    that surprises every member is no slip.
    """
    sizes = abs(y[:, None] - tasks.points)
    # The lower median, so that of two members the better one judges.
    middle = (np.sum(~np.isnan(sizes), axis=1, keepdims=True) - 1) // 2
    usual = np.take_along_axis(np.sort(sizes), middle, axis=1)[:, 0]
    if not (size := np.average(usual, weights=weight)):
        return np.zeros(sizes.shape, bool)
    by_series, _ = _relative_sizes(usual / size, weight, tasks.series, len(tasks.series_names))
    excess = sizes / np.maximum(usual, size * by_series[tasks.series])[:, None]
    return excess > _FAR * np.fmax(median(excess.T), 1.0)


def _powered(values: Floats, power: float) -> Floats:
    return values if power == 1 else np.sign(values) * abs(values) ** power


def _growth(steps: Indices) -> Floats:
    """Until the record says otherwise, errors grow as a random walk's do."""
    return np.sqrt(steps + 1.0)


def _evening_power(levels: Floats, y: Floats) -> float:
    """Tukey's rule: one less the slope of log spread on log level, here over five groups."""
    order = np.argsort(levels)
    groups = np.array_split(order[levels[order] > 0], 5)
    if len(groups[-1]) < 2:
        return 1.0
    level, spread = np.array([[levels[g].mean(), abs(y - levels)[g].mean()] for g in groups]).T
    if not (spread > 0).all() or level[0] == level[-1]:
        return 1.0
    x = np.log(level) - np.log(level).mean()
    # Levels that hardly differ tell little, so the slope is pulled to 0 by its own noise.
    slope = x @ np.log(spread) / (x @ x + _NOISE / len(groups[-1]))
    return float(np.clip(1 - slope, _LEAST_POWER, 1.0))


def _shrunk(ratios: Floats, mass: Floats) -> tuple[Floats, float]:
    """Ratios pulled towards 1 as far as chance could explain them, and their logs' variance."""
    seen = (ratios > 0) & (mass > 0)
    logs = np.log(np.where(seen, ratios, 1.0))
    excess = np.sum(mass[seen] * logs[seen] ** 2 - _NOISE)
    variance = max(float(excess / mass[seen].sum()), 0.0) if seen.any() else 0.0
    return np.exp(logs * mass * variance / (mass * variance + _NOISE)), variance


def _relative_sizes(
    sizes: Floats, weight: Floats, groups: Indices, n_groups: int
) -> tuple[Floats, Floats]:
    """Each group's usual size, and for each task that of its group without the task itself."""
    sums, mass = (
        np.bincount(groups, each, n_groups).astype(float) for each in (weight * sizes, weight)
    )
    factors, variance = _shrunk(sums / np.where(mass > 0, mass, 1.0), mass)
    rest, rest_mass = sums[groups] - weight * sizes, mass[groups] - weight
    seen = (rest > 1e-9 * sums[groups]) & (rest_mass > 0)
    ratios = np.divide(rest, rest_mass, out=np.ones(len(rest)), where=seen)
    return factors, ratios ** (rest_mass * variance / (rest_mass * variance + _NOISE))


def _symmetric_shape(sizes: Floats, n_tasks: int) -> Floats:
    """The quantiles of an error whose size is as these were."""
    inside = abs(2 * LEVELS - 1)
    # What follows n Laplace errors of unknown scale, whose sizes average 1.
    laplace = n_tasks * ((1 - inside) ** (-1 / n_tasks) - 1) * sizes.mean()
    own = n_tasks / (n_tasks + _TASKS_TO_SHAPE)
    return np.sign(LEVELS - 0.5) * (own * np.quantile(sizes, inside) + (1 - own) * laplace)
