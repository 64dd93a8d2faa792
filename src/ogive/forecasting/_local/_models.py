"""The eight local models, and their weighted mean."""

from typing import Any, NamedTuple

import numpy as np

from ogive._jit import kernel
from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Indices
from ogive.forecasting._local._cleaning import MANY_ZEROS, draw_in_outliers, interpolated, start_of
from ogive.forecasting._local._seasons import along_curve, seasonal_indices, yearly_curves
from ogive.forecasting._local._smoothing import DAMPED, LEVEL, SEASONAL, smooth
from ogive.forecasting._local._volatility import error_profile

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
_NAIVE, _DRIFT, _SMOOTHING, _THETA, _DAMPED, _WINTERS, _ADDITIVE, _REVERSION = range(len(MODELS))
# What is measured of each window. Volatilities and errors are relative to the usual error.
_TRAITS = (
    "length",
    "steps since an outcome",
    "least",
    "most",
    "share of zeros",
    "steps since a nonzero",
    "size",
    "smoothing",
    "seasonal strength",
    "trend",
    "autocorrelation",
    "fast volatility",
    "volatility",
    "slow volatility",
    "last error",
    "recent bias",
    "bias",
    "period",
    "naive error",
    "spread",
    "error over spread",
)
_ORIGINS_AT_ONCE = 256
_NAIVE_SHARE = 0.15  # in the mean of the models, if the seasons are strong
_REVERSIONS = (20, 60)  # times over that a window forgets its level: too few to trust, and enough
# Smoothing's error over that of the window's mean: too low to say that it reverts, and enough.
_FORGETFUL = (0.95, 1.15)


class Local(NamedTuple):
    """For n origins and k steps of each: `forecasts` (n, k, models), their weighted mean `centre`
    and its typical error `scale` (n, k), and the windows' `traits` (n,) by name."""

    forecasts: Floats
    centre: Floats
    scale: Floats
    traits: dict[str, Floats]


def local_forecasts(
    y: Floats,
    firsts: Indices,
    stops: Indices,
    steps: Indices,
    window: int,
    seasons: list[int],
    week: int,
    curved: bool,
) -> Local:
    """Forecast `steps[i]` past each history `y[firsts[i]:stops[i]]`, in which NaN is missing.

    The models see its last `window` steps, and take the longest of the `seasons` that fits. If
    `week` is not 0, it is the steps in a week, which forecasts reach. Then, if `curved`, a yearly
    curve is taken out first.
    """
    count, starts = len(steps), np.maximum(stops - window, firsts)
    forecasts, scale = np.zeros((*steps.shape, len(MODELS))), np.zeros(steps.shape)
    errors = np.ones((count, len(MODELS)))
    records = np.zeros(count, [(name, float) for name in _TRAITS])
    periods, steps = np.array([1, *seasons]), np.ascontiguousarray(steps)
    has_curve, curve_week = np.zeros(count, dtype=bool), week * curved

    def run(at: slice) -> None:
        curves = yearly_curves(y, firsts[at], stops[at], curve_week)
        has_curve[at] = curves.any(axis=(1, 2)) & (week > 1)  # weekly naive knows the year
        outputs = forecasts[at], errors[at], scale[at], records[at]
        _each_window(y, starts[at], stops[at], steps[at], periods, curves, curve_week, *outputs)

    list(map_threads(run, row_slices(count, _ORIGINS_AT_ONCE)))
    traits = {name: records[name] for name in _TRAITS}
    centre = (forecasts * _shares(errors, traits, has_curve)[:, None]).sum(axis=2)
    if week:
        trust = _forgetfulness(traits)
        centre, scale = _reverted(centre, scale, forecasts[..., _REVERSION], steps, trust, traits)
        # The share of a shock that stays, which sets how the steps of a path move together.
        traits["smoothing"] += trust * ((traits["length"] + 1) ** -0.5 - traits["smoothing"])
    # The errors of a positive series are relative, but do not vanish if its trend runs to zero.
    level = np.maximum(centre, forecasts[..., _SMOOTHING] / 2)
    scale *= np.where(traits["least"][:, None] > 0, level, traits["size"][:, None])
    return Local(forecasts, centre, scale, traits)


def _forgetfulness(traits: dict[str, Floats]) -> Floats:
    """From 0 to 1, how sure it is that each window soon forgets its level, as the weather does."""
    mean_is_better = np.interp(traits["error over spread"], _FORGETFUL, (0, 1))
    return mean_is_better * np.interp(_reversions(traits), _REVERSIONS, (0, 1))


def _reverted(
    centre: Floats,
    scale: Floats,
    reversion: Floats,
    steps: Indices,
    trust: Floats,
    traits: dict[str, Floats],
) -> tuple[Floats, Floats]:
    """The centre and the scale, moved to those of mean reversion as far as that has our `trust`.

    The models are weighed one step ahead, where a warm day is a good guide. Weeks ahead it is none,
    and both the forecast and its error are those of the window's mean.
    """
    share = trust[:, None] * (1 - np.abs(traits["autocorrelation"])[:, None] ** steps)
    # The mean may itself move, too slowly for the window to show.
    spread = traits["spread"][:, None] * np.sqrt(1 + steps / (traits["length"][:, None] + 1))
    return centre + share * (reversion - centre), scale + share * (spread - scale)


def _reversions(traits: dict[str, Floats]) -> Floats:
    """How many times over each window forgets its level."""
    return traits["length"] * (1 - traits["autocorrelation"])


def _shares(errors: Floats, traits: dict[str, Floats], has_curve: np.ndarray) -> Floats:
    """(origins, models) weights, which lean gently to the least squared one-step `errors`."""
    length, errors = traits["length"], errors + 1e-300
    shares = (errors.min(axis=1, keepdims=True) / errors) ** (np.sqrt(length)[:, None] / 4)
    # One step ahead, reverting fits any series. Further on it suits only one that often has.
    shares[:, _REVERSION] *= np.interp(_reversions(traits), _REVERSIONS, (1e-9, 1))
    shares[:, _NAIVE] = _NAIVE_SHARE * traits["seasonal strength"] * ~has_curve * shares.sum(axis=1)
    return shares / shares.sum(axis=1, keepdims=True)


@kernel
def _each_window(
    y: Floats,
    starts: Indices,
    stops: Indices,
    steps: Indices,
    periods: Indices,
    curves: Floats,
    week: int,
    forecasts: Floats,
    errors: Floats,
    scale: Floats,
    traits: Any,
) -> None:
    for i in range(len(starts)):
        first, stop = starts[i], stops[i]
        while stop > first and np.isnan(y[stop - 1]):
            stop -= 1
        first += start_of(y[first:stop])
        if first < stop:
            x, ahead = y[first:stop], steps[i] + (stops[i] - stop)
            traits[i]["steps since an outcome"] = stops[i] - stop
            _describe(x, traits[i])
            curve = curves[i, 1 if traits[i]["least"] > 0 else 0]
            before = along_curve(curve, np.arange(first, stop) - (stops[i] - 1), week)
            after = along_curve(curve, steps[i], week)
            _forecast(
                x, ahead, periods, before, after, forecasts[i], errors[i], scale[i], traits[i]
            )


@kernel
def _describe(x: Floats, traits: Any) -> None:
    count, zeros, since, total, least, most = 0, 0, 0, 0.0, np.inf, -np.inf
    for value in x:
        if not np.isnan(value):
            count, zeros, total = count + 1, zeros + (value == 0), total + abs(value)
            since, least, most = since + 1 if value == 0 else 0, min(least, value), max(most, value)
    traits["length"], traits["least"], traits["most"] = count, least, most
    traits["share of zeros"], traits["steps since a nonzero"] = zeros / count, since
    traits["size"] = total / max(count - zeros, 1)


@kernel
def _forecast(
    x: Floats,
    ahead: Indices,
    periods: Indices,
    year_before: Floats,
    year_after: Floats,
    out: Floats,
    errors: Floats,
    scale: Floats,
    traits: Any,
) -> None:
    """Write each model's forecasts to `out` and its squared one-step errors to `errors`.

    `w` is the window or, if that is positive, its logarithm. `adjusted` is `w` without its seasons,
    and `plain` is that unlogged. The yearly curve is given over the window and at the steps ahead.
    """
    n, seen, logged, unit = len(x), ~np.isnan(x), traits["least"] > 0, traits["size"] or 1.0
    w = np.log(x / unit) - year_before if logged else (x - year_before) / unit
    if traits["share of zeros"] < MANY_ZEROS:
        draw_in_outliers(w, seen, periods)
    period = 1
    for candidate in periods:
        if n >= 2 * candidate + (period > 1) * candidate:
            period = candidate
    season, strength = seasonal_indices(interpolated(w, seen), seen, period)
    adjusted = w.copy()
    for t in range(n):
        adjusted[t] -= season[t % period]
    adjusted = interpolated(adjusted, seen)
    plain = np.exp(adjusted) if logged else adjusted
    swing = (np.exp(season) - 1) * plain[: 2 * period].mean() if logged else season
    filled = np.exp(w) if logged else w
    for t in range(n):
        if not seen[t]:
            filled[t] = plain[t] + swing[t % period]
    # As in the theta method, only half of a fitted line's slope is trusted to go on.
    slope, log_slope, none = _slope(plain) / 2, _slope(adjusted) / 2, np.zeros(1)
    # Every model's one-step errors are weighed alike: as relative ones if the series is positive.
    ones = seen * 1.0
    weights = ones / (plain + 0.5 * plain.mean()) ** 2 if logged else ones
    log_weights = weights * plain**2 if logged else ones

    drift = (plain[-1] - plain[0]) / max(n - 1, 1)
    errors[_NAIVE], errors[_DRIFT] = np.inf, 0.0
    for t in range(1, n):
        errors[_DRIFT] += weights[t] * (plain[t] - plain[t - 1] - drift) ** 2
    errors[_SMOOTHING], _ = smooth(plain, weights, LEVEL, 0.0, none, ahead, out[:, _SMOOTHING])
    errors[_THETA], alpha = smooth(plain, weights, LEVEL, slope, none, ahead, out[:, _THETA])
    errors[_DAMPED], _ = smooth(plain, weights, DAMPED, slope, none, ahead, out[:, _DAMPED])
    errors[_WINTERS], _ = smooth(
        adjusted, log_weights, SEASONAL, log_slope, 0 * season, ahead, out[:, _WINTERS]
    )
    errors[_ADDITIVE], _ = smooth(filled, weights, SEASONAL, slope, swing, ahead, out[:, _ADDITIVE])
    errors[_REVERSION], rho = _revert(adjusted, log_weights, ahead, out[:, _REVERSION])

    ceiling = adjusted.max() + 2  # growth may not compound without limit
    for j, h in enumerate(ahead):
        back = n - 1 + h - period * ((h + period - 1) // period)
        while back >= period and not seen[back]:
            back -= period
        out[j, _NAIVE], out[j, _DRIFT] = filled[back], plain[-1] + drift * h
        for model in range(len(errors)):
            value, effect = out[j, model], year_before[back] if model == _NAIVE else year_after[j]
            effect = effect if logged else effect / unit
            if model not in (_NAIVE, _ADDITIVE):
                effect += season[(n - 1 + h) % period]
            if logged and model in (_WINTERS, _REVERSION):
                value = np.exp(min(value, ceiling))
            value = unit * (value * np.exp(effect) if logged else value + effect)
            out[j, model] = max(value, 0.0) if traits["least"] >= 0 else value

    traits["smoothing"], traits["autocorrelation"] = alpha, rho
    traits["period"], traits["seasonal strength"] = period, strength
    changes = np.abs(filled[period:] - filled[:-period])
    traits["naive error"] = unit * changes.sum() / max(n - period, 1)
    error_profile(adjusted, seen, alpha, log_slope, ahead, scale, traits)
    for j, h in enumerate(ahead):
        if scale[j] < 1e-12:  # a lone value, or a constant
            scale[j] = 0.1 * np.sqrt(h) / traits["length"] ** 2
        # The seasonal indices and the slope were fitted to the errors that were measured.
        scale[j] *= 1 + strength * period / n + 2 / n


@kernel
def _slope(x: Floats) -> float:
    """The least-squares slope."""
    n, total = len(x), 0.0
    for t in range(n):
        total += (t - (n - 1) / 2) * (x[t] - x[0])
    return 12 * total / (n * (n * n - 1.0)) if n > 1 else 0.0


@kernel
def _revert(x: Floats, weights: Floats, ahead: Indices, out: Floats) -> tuple[float, float]:
    """An AR(2) about the mean, which can also follow a cycle, by the Yule-Walker equations.

    It writes the forecasts, and returns the squared error and the first autocorrelation.
    """
    n, mean = len(x), x.mean()
    z, squares, once, twice, error = x - mean, 1e-20, 0.0, 0.0, 0.0
    for t in range(n):
        squares += z[t] ** 2
        once += z[t] * z[t - 1] if t > 0 else 0.0
        twice += z[t] * z[t - 2] if t > 1 else 0.0
    rho = once / squares
    second = (twice / squares - rho**2) / (1 - rho**2)
    first = rho * (1 - second)
    for t in range(1, n):
        error += weights[t] * (z[t] - first * z[t - 1] - second * z[max(t - 2, 0)]) ** 2
    path = np.full(ahead.max() + 2, z[-1])
    path[0] = z[max(n - 2, 0)]
    for t in range(2, len(path)):
        path[t] = first * path[t - 1] + second * path[t - 2]
    for j, h in enumerate(ahead):
        out[j] = mean + path[h + 1]
    return error, rho
