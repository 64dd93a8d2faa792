"""Cheap local models, each fitted to the window of one series that ends at a forecast's origin.

A kernel is handed that window alone, so nothing later can reach it. Positive series have
multiplicative seasons and errors. Smoothing parameters are not optimised: the forecasts of a grid
of them are averaged by their likelihood.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ogive._jit import kernel
from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Indices, Mask

MODELS = (
    "seasonal naive",
    "drift",
    "exponential smoothing",
    "theta",
    "damped trend",
    "Holt-Winters",
    "additive Holt-Winters",
    "mean reversion",
)
# What is measured of each window. Volatilities and errors are relative to the usual error.
TRAITS = (
    "length",
    "steps since an outcome",
    "least",
    "share of zeros",
    "steps since a nonzero",
    "size",
    "smoothing",
    "seasonal strength",
    "trend",
    "autocorrelation",
    "usual error",
    "fast volatility",
    "volatility",
    "slow volatility",
    "last error",
    "recent bias",
    "bias",
    "period",
    "naive error",
)
_N_MODELS, _N_TRAITS = len(MODELS), len(TRAITS)
MANY_ZEROS = 0.25  # the share of them from which a series is intermittent
_ORIGINS_AT_ONCE = 256
_MOST_ERRORS = 256  # origins within a window at which errors several steps ahead are measured
_MEMORY = 0.72  # the weight of a season's cycle, relative to the next one
_NAIVE_SHARE = 0.15  # in the mean of the models, if the seasons are strong
_FENCE = 2.0  # how far an outlier lies outside the middle 90% of a window, in widths of it
_LAUNCHED = 6  # outcomes in a row, none of them zero, that show earlier zeros to be before a launch


def _grid(*axes: tuple[float, ...]) -> Floats:
    """Every combination of the values, with a row for each axis."""
    return np.ascontiguousarray(np.array(list(product(*axes)), dtype=float).T)


# Alpha; beta, as a share of alpha; phi; and gamma, as a share of 1 - alpha.
_LEVEL = _grid((0.005, 0.05, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0), (0,), (1,), (0,))
_DAMPED = _grid((0.1, 0.3, 0.6, 0.95), (0.03, 0.15, 0.5), (0.85, 0.96), (0,))
_SEASONAL = _grid((0.05, 0.2, 0.45, 0.9), (0.005, 0.08), (0.99,), (0.05, 0.2, 0.45))
# How far a shock moves the volatility, how long that lasts, and how much its sign matters.
_GARCH = _grid((0.01, 0.04, 0.08, 0.15), (0.93, 0.985), (-0.9, 0, 0.9))


class Local(NamedTuple):
    """For n origins and k steps of each: `forecasts` (n, k, models), their weighted mean `centre`
    and its typical error `scale` (n, k), and each of the `TRAITS` (n,)."""

    forecasts: Floats
    centre: Floats
    scale: Floats
    traits: dict[str, Floats]


def local_forecasts(
    y: Floats, starts: Indices, stops: Indices, steps: Indices, seasons: list[int]
) -> Local:
    """Forecast `steps[i]` past each window `y[starts[i]:stops[i]]`, in which NaN is missing."""
    forecasts, traits = np.zeros((*steps.shape, _N_MODELS)), np.zeros((len(steps), _N_TRAITS))
    centre, scale = np.zeros(steps.shape), np.zeros(steps.shape)
    periods, steps = np.array([1, *seasons]), np.ascontiguousarray(steps)

    def run(at: slice) -> None:
        outputs = forecasts[at], centre[at], scale[at], traits[at]
        _each_window(y, starts[at], stops[at], steps[at], periods, *outputs)

    list(map_threads(run, row_slices(len(steps), _ORIGINS_AT_ONCE)))
    return Local(forecasts, centre, scale, dict(zip(TRAITS, traits.T, strict=True)))


@kernel
def _each_window(
    y: Floats,
    starts: Indices,
    stops: Indices,
    steps: Indices,
    periods: Indices,
    forecasts: Floats,
    centre: Floats,
    scale: Floats,
    traits: Floats,
) -> None:
    for i in range(len(starts)):
        first, stop = starts[i], stops[i]
        while stop > first and np.isnan(y[stop - 1]):
            stop -= 1
        first += _start(y[first:stop])
        if first < stop:
            traits[i, 1] = stops[i] - stop
            ahead = steps[i] + (stops[i] - stop)
            _describe(y[first:stop], traits[i])
            _forecast(y[first:stop], ahead, periods, forecasts[i], centre[i], scale[i], traits[i])


@kernel
def _start(x: Floats) -> int:
    """The place of the first outcome or, if the series was launched later, of the first nonzero."""
    first = 0
    while first < len(x) and np.isnan(x[first]):
        first += 1
    launch = first
    while launch < len(x) and (x[launch] == 0 or np.isnan(x[launch])):
        launch += 1
    count = 0
    for value in x[launch:]:
        if value == 0:
            return first
        count += not np.isnan(value)
    return launch if count >= _LAUNCHED else first


@kernel
def _draw_in_outliers(w: Floats, seen: Mask, periods: Indices) -> None:
    """Move lone wild values to a fence, so that one mistyped row does not rule the window.

    A value is lone unless one beside it, or a season away, is past that fence too. The latest is
    left, as it may start a new level.
    """
    ranked = np.sort(w[seen])
    tail = len(ranked) // 20 + 1
    if len(ranked) < 12 or ranked[tail] == ranked[-1 - tail]:
        return
    low, high = ranked[tail], ranked[-1 - tail]
    low, high = low - _FENCE * (high - low), high + _FENCE * (high - low)
    for t in range(len(w) - 1):
        if w[t] < low or w[t] > high:
            fence, lone = min(max(w[t], low), high), True
            for period in periods:
                for other in (t - period, t + period):
                    if 0 <= other < len(w) and (w[other] - fence) * (w[t] - fence) > 0:
                        lone = False
            if lone:
                w[t] = fence


@kernel
def _describe(x: Floats, traits: Floats) -> None:
    count, zeros, since, total, least = 0, 0, 0, 0.0, np.inf
    for value in x:
        if not np.isnan(value):
            count, zeros, total = count + 1, zeros + (value == 0), total + abs(value)
            since, least = since + 1 if value == 0 else 0, min(least, value)
    traits[0], traits[2], traits[3], traits[4] = count, least, zeros / count, since
    traits[5] = total / max(count - zeros, 1)


@kernel
def _forecast(
    x: Floats,
    ahead: Indices,
    periods: Indices,
    out: Floats,
    centre: Floats,
    scale: Floats,
    traits: Floats,
) -> None:
    """`w` is the series or its logarithm, `adjusted` has no seasons, and `plain` is unlogged."""
    n, seen, logged, unit = len(x), ~np.isnan(x), traits[2] > 0, traits[5] or 1.0
    x = x / unit
    w = np.log(x) if logged else x
    if traits[3] < MANY_ZEROS:
        _draw_in_outliers(w, seen, periods)
        x = np.exp(w) if logged else w
    period = 1
    for candidate in periods:
        if n >= 2 * candidate + (period > 1) * candidate:
            period = candidate
    season, traits[7] = _seasonal_indices(_filled(w, seen), seen, period)
    adjusted = w.copy()
    for t in range(n):
        adjusted[t] -= season[t % period]
    adjusted = _filled(adjusted, seen)
    plain = np.exp(adjusted) if logged else adjusted
    # As in the theta method, only half of a fitted line's slope is trusted to go on.
    slope, log_slope, none = _slope(plain) / 2, _slope(adjusted) / 2, np.zeros(1)
    # Every model's one-step errors are weighed alike: as relative ones if the series is positive.
    ones = seen * 1.0
    weights = ones / (plain + 0.5 * plain.mean()) ** 2 if logged else ones
    log_weights = weights * plain**2 if logged else ones

    errors = np.full(_N_MODELS, np.inf)
    drift = (plain[-1] - plain[0]) / max(n - 1, 1)
    errors[1] = 0.0
    for t in range(1, n):
        errors[1] += weights[t] * (plain[t] - plain[t - 1] - drift) ** 2
    errors[2], _ = _smooth(plain, weights, _LEVEL, 0.0, none, ahead, out[:, 2])
    errors[3], alpha = _smooth(plain, weights, _LEVEL, slope, none, ahead, out[:, 3])
    errors[4], _ = _smooth(plain, weights, _DAMPED, slope, none, ahead, out[:, 4])
    errors[5], _ = _smooth(
        adjusted, log_weights, _SEASONAL, log_slope, 0 * season, ahead, out[:, 5]
    )
    swing = (np.exp(season) - 1) * plain[: 2 * period].mean() if logged else season
    filled = plain.copy()
    for t in range(n):
        filled[t] = x[t] if seen[t] else plain[t] + swing[t % period]
    errors[6], _ = _smooth(filled, weights, _SEASONAL, slope, swing, ahead, out[:, 6])
    traits[17], traits[18] = (
        period,
        unit * np.abs(filled[period:] - filled[:-period]).sum() / max(n - period, 1),
    )
    mean, rho = plain.mean(), _autocorrelation(plain)
    for j, h in enumerate(ahead):
        back = n - 1 + h - period * ((h + period - 1) // period)
        while back >= period and not seen[back]:
            back -= period
        out[j, 0], out[j, 1] = filled[back], plain[-1] + drift * h
        out[j, 7] = mean + rho**h * (plain[-1] - mean)
        if logged:  # growth may not compound without limit
            out[j, 5] = np.exp(min(out[j, 5], adjusted.max() + 2))
        index = season[(n - 1 + h) % period]
        for model in (1, 2, 3, 4, 5, 7):
            out[j, model] = out[j, model] * np.exp(index) if logged else out[j, model] + index
        for model in range(_N_MODELS):
            out[j, model] = unit * (max(out[j, model], 0.0) if traits[2] >= 0 else out[j, model])

    shares = ((errors[1:7].min() + 1e-300) / (errors + 1e-300)) ** (np.sqrt(n) / 4)
    shares[0] = _NAIVE_SHARE * traits[7] * shares.sum()
    shares /= shares.sum()
    _error_profile(adjusted, seen, alpha, log_slope, ahead, scale, traits)
    traits[6], traits[9] = alpha, rho
    traits[8] = log_slope / traits[10] if traits[10] else 0.0
    # Seasonal indices were fitted to the errors that are measured here.
    optimism = 1 + traits[7] * period / n + 2 / n
    for j in range(len(ahead)):
        centre[j] = (shares * out[j]).sum()
        if scale[j] < 1e-12:  # a lone value, or a constant
            scale[j] = 0.1 * np.sqrt(ahead[j]) / traits[0] ** 2 * (traits[5] > 0)
        typical = unit * plain[-min(n, 4) :].mean() * np.exp(season[(n - 1 + ahead[j]) % period])
        scale[j] *= optimism * (max(centre[j], typical / 2) if logged else unit)


@kernel
def _filled(x: Floats, seen: Mask) -> Floats:
    """Straight lines across the gaps. The first and last values are there."""
    filled, last = x.copy(), 0
    for t in range(1, len(x)):
        if seen[t]:
            for gap in range(last + 1, t):
                filled[gap] = x[last] + (x[t] - x[last]) * (gap - last) / (t - last)
            last = t
    return filled


@kernel
def _slope(x: Floats) -> float:
    """The least-squares slope."""
    n, total = len(x), 0.0
    for t in range(n):
        total += (t - (n - 1) / 2) * (x[t] - x[0])
    return 12 * total / (n * (n * n - 1.0)) if n > 1 else 0.0


@kernel
def _autocorrelation(x: Floats) -> float:
    centred = x - x.mean()
    return (centred[1:] * centred[:-1]).sum() / ((centred**2).sum() + 1e-20)


@kernel
def _seasonal_indices(w: Floats, seen: Mask, period: int) -> tuple[Floats, float]:
    """Classical decomposition, shrunk by the share of the indices' variance that is not noise."""
    index = np.zeros(period)
    if period == 1:
        return index, 0.0
    n, half, sums = len(w), period // 2, np.cumsum(w)
    mass, square_mass, squares = np.full(period, 1e-12), np.zeros(period), 0.0
    weight, decay = 1.0, _MEMORY ** (1 / period)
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


@kernel
def _smooth(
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


@kernel
def _error_profile(
    x: Floats, seen: Mask, alpha: float, slope: float, ahead: Indices, scale: Floats, traits: Floats
) -> None:
    """The mean absolute error of simple smoothing at each step ahead, and its recent changes."""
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
    traits[10], traits[11], traits[12], traits[13] = usual, fast, volatility, slow
    traits[14], traits[15], traits[16] = errors[-1], bias, slow_bias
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
            scales[g] = 1 + persistence[g] * (scales[g] - 1) + reaction[g] * shock
        if t % 32 == 31 or t == len(errors) - 1:
            losses += np.log(products)
            products[:] = 1
    shares = np.exp(losses.min() - losses)
    shares /= shares.sum()
    return (shares * scales).sum(), (shares * persistence).sum()
