"""Learn how a dated table goes on, by forecasting its later rows from its earlier ones."""

from functools import cache

import numpy as np
from sklearn.isotonic import isotonic_regression

from ogive._typing import Floats, Indices, Mask, Rows
from ogive.columns import Times, Values, take_rows
from ogive.crossfit import Folds, Training
from ogive.distributions import Distribution
from ogive.tabular._model import Forecast, Outlook, Reshaper, Scores, TableEncoder, TableModel
from ogive.tabular._model._encoders import DAY, DateEncoder
from ogive.tabular._model._familiar import as_numbers, column_features
from ogive.tabular._model._outlook import Season, at_times, location_and_scale

_FEWEST_TIMES = 10
_RECENT = np.array([0.78, 0.85, 0.92, 0.99])  # quantiles of the times
_YEAR = 365.2425 * DAY
_MOST_YEARS = 3
_MOST_ROWS = 3_000
_MOST_PERIODS = 200
_ORIGINS = 24
_HORIZONS = 8
_HALF_LIVES = np.array([0.1, 1, 3, 10, 30, np.inf])  # in periods, of a level's memory
_EARLIER = 0.75  # of the rows, from which the others are forecast
_STRETCH_STEP, _MOST_STRETCH = 1.2, 3.5


def find_clock(columns: list[Values], rows: Indices) -> int | None:
    """The date column that says when a row was made: the latest, as births precede sales."""
    medians = {}
    for column, values in enumerate(columns):
        if isinstance(values, Times):
            seconds = values.seconds[rows]
            if len(np.unique(known := seconds[~np.isnan(seconds)])) >= _FEWEST_TIMES:
                medians[column] = np.median(known)
    return max(medians, key=medians.__getitem__, default=None)


def runs_forwards(folds: Folds, seconds: Floats) -> bool:
    """Whether no fold trains on a row that is later than one that it tests."""
    return all(seconds[train].max() <= seconds[test].min() for train, test in folds.pairs)


def split_in_time(seconds: Floats, weights: Floats) -> tuple[Indices, Indices]:
    """The earlier rows and the later ones that have a date and a weight: samples, if many."""
    rows = np.flatnonzero((weights > 0) & ~np.isnan(seconds))
    times = np.unique(seconds[rows])
    cut = np.clip(np.quantile(seconds[rows], _EARLIER), times[len(times) // 2], times[-2])
    later = rows[seconds[rows] > cut]
    return _thinned(rows[seconds[rows] <= cut], max(_MOST_ROWS, len(rows) // 3)), _thinned(later)


def learn_outlook(
    model: TableModel,
    encoder: TableEncoder,
    training: Training,
    table: Rows,
    column: int,
    dates: Values,
) -> Outlook | None:
    """Forecast, from many rolling origins, what the model leaves over when the time is held still.

    `table` has the user's own rows for `training`, if any member of the stack needs them.
    """
    seconds, (first, stop) = as_numbers(dates), encoder.starts[column : column + 2]
    dated = np.flatnonzero(~np.isnan(seconds))
    dated = dated[np.argsort(seconds[dated], kind="stable")]
    is_spike = np.isin(training.outcomes[dated], [spike.value for spike in model.spikes])
    rows, every = _thinned(dated[~is_spike]), training.features[:, first].astype(float)
    if first == stop or len(np.unique(every[rows])) < _FEWEST_TIMES:
        return None
    times, years = np.unique(every[dated]), np.ptp(seconds[dated]) / _YEAR
    step, year = np.diff(times[-5:]).mean(), np.ptp(times) / years
    edge = times[-1] + step / 4

    # The day of the year is held too: with the year it names a row, which experts learn by heart.
    date_encoder = encoder.encoders[column]
    assert isinstance(date_encoder, DateEncoder)
    is_seasonal = "year" in date_encoder.cycles and date_encoder.cycles["year"].unit > 0
    held = np.array([first, stop - 1] if is_seasonal else [first])
    instants = np.quantile(np.unique(seconds[dated]), _RECENT).astype("datetime64[s]")
    recent = column_features(encoder, column, Times(instants, instants))[:, held - first]
    features, time, weights = training.features[rows], every[rows], training.weights[rows]
    table = None if table is None else take_rows(table, rows)
    location, scale = location_and_scale(at_times(model, features, table, held, recent))
    errors = model.stack.target.forward(training.outcomes[rows]) - location

    season, fair = None, np.ones(len(rows), dtype=bool)
    if is_seasonal and len(np.unique(time[time >= time[0] + year])) >= _FEWEST_TIMES:
        season, fair = _yearly_levels(time, errors, weights, year, edge), time >= time[0] + year
        days = season.same_days(time)
        then, _ = location_and_scale(at_times(model, features, table, held[:1], days[:, :, None]))
        swings = then - season.level(days) - location
        wanted, weighted = errors - season.level(time[None]), weights * fair * swings
        season.share = float(np.clip(weighted @ wanted / (weighted @ swings + 1e-300), 0, 1))
        errors -= season.share * swings
    course = _course(time - edge, errors, scale, weights, fair)
    return Outlook(column, held, recent, season, float(edge), float(step / 2), *course)


def _yearly_levels(
    times: Floats, errors: Floats, weights: Floats, year: float, edge: float
) -> Season:
    """The errors' moving average over a year, which goes on straight for the half at each end."""
    masses, sums = (np.r_[0, np.cumsum(each)] for each in (weights, weights * errors))
    starts = np.linspace(times[0], times[-1] - year, _MOST_PERIODS // 2)
    first, stop = np.searchsorted(times, [starts, starts + year])
    filled = stop > first
    means = (sums[stop] - sums[first])[filled] / (masses[stop] - masses[first])[filled]
    middles = starts[filled] + year / 2
    ends = np.array([times[0], edge])
    inward = np.interp(2 * middles[[0, -1]] - ends, middles, means)
    low, high = 2 * means[[0, -1]] - inward
    n_years = min(int(np.ptp(times) / year), _MOST_YEARS)
    anchors = np.r_[ends[0], middles, ends[1]]
    return Season(float(year), n_years, anchors, np.r_[low, means, high], 0.0)


def _course(
    times: Floats, errors: Floats, scale: Floats, weights: Floats, fair: Mask
) -> tuple[Floats, Floats, Floats, float]:
    """An outlook's horizons, lines, drift and span, from forecasts of the later, `fair` rows.

    Each horizon blends the lines that did best at it.
    """
    distinct, periods = np.unique(times, return_inverse=True)
    periods = periods * min(_MOST_PERIODS, len(distinct)) // len(distinct)
    masses = np.bincount(periods, weights).astype(float)
    noise = np.sqrt(np.bincount(periods, (weights * scale) ** 2)) / masses
    when, means = (np.bincount(periods, weights * each) / masses for each in (times, errors))
    last = len(masses) - 1
    earliest = min(max(last // 3, periods[fair][0]), last - 2)
    origins = np.unique(np.linspace(earliest, last - 1, _ORIGINS).astype(np.intp))
    lines = np.array([_lines(when[:k], means[:k], masses[:k]) for k in origins + 1])
    forecasts = np.vander(when, 2, increasing=True) @ lines

    reach = min(last // 3, last - earliest)
    ends = np.unique(np.geomspace(1, reach, _HORIZONS).round())
    steps = np.arange(last + 1) - origins[:, None]
    classes = np.where(steps > 0, np.searchsorted(ends, steps), -1)
    blends, figures, counts = [], [], []
    for k in range(len(ends)):
        origin, period = np.nonzero(classes == k)
        missed = np.abs(means[period, None] - forecasts[origin, period])
        losses = np.average(missed, axis=0, weights=masses[period]) ** 2 + 1e-100
        # Lines are judged by the part of their error that is not the periods' own noise.
        losses -= min(np.average(noise[period], weights=masses[period]) ** 2, 0.98 * losses.min())
        shares = (losses.min() / losses) ** 2
        blends.append(shares / shares.sum())
        origin, row = np.nonzero(classes[:, periods] == k)
        misses = np.abs(errors[row] - (forecasts @ blends[-1])[origin, periods[row]])
        each = [times[row] - when[origins[origin]], misses, scale[row]]
        figures.append(np.average(each, axis=1, weights=weights[row]))
        counts.append(len(np.unique(row)))
    horizons, misses, own = np.transpose(figures)
    final = blends @ _lines(when, means, masses).T
    excess = isotonic_regression(misses**2 - own**2, sample_weight=counts, y_min=0)
    drift = np.sqrt(np.pi / 2 * excess)  # from a mean absolute error to a standard deviation
    return np.maximum.accumulate(horizons), final, drift, float(when[-1] - when[earliest])


def judge_forwards(
    model: TableModel, forecast: Forecast, y: Floats, weights: Floats, earlier: Distribution
) -> tuple[Scores, float]:
    """The forecast's scores, and the widening that gives its 90% intervals the least loss.

    The baseline is the distribution of the `earlier` outcomes.
    """
    levels, shape = np.array([0.05, 0.95]), Reshaper(model)
    distribution = model.mixture(forecast.knots, forecast.chances)
    low, high = distribution.quantiles(levels).T
    crps, coverage = np.average([distribution.crps(y), (low <= y) & (y <= high)], 1, weights)

    @cache
    def loss(factor: float) -> float:
        knots = shape.stretched(forecast.knots, np.full(len(y), factor))
        misses = y[:, None] - model.mixture(knots, forecast.chances).quantiles(levels)
        return weights @ (misses * (levels - (misses < 0))).sum(axis=1)

    factor = 1.0
    while factor < _MOST_STRETCH and loss(_STRETCH_STEP * factor) < loss(factor):
        factor *= _STRETCH_STEP
    baseline = float(np.average(earlier.crps(y), weights=weights))
    return Scores(len(y), float(crps), baseline, float(coverage)), factor


def _thinned(rows: Indices, most: int = _MOST_ROWS) -> Indices:
    """A sample in the same order. It is random, since even steps could fall in with a cycle."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]


def _lines(times: Floats, values: Floats, weights: Floats) -> Floats:
    """(2, lines) heights at time 0 and slopes: through each memory's level, with three slopes.

    Those are none, that of the whole series, and that of its later half.
    """
    parts = slice(None), slice(len(times) // 2, None)
    slopes = np.array([0, *(_slope(times[part], values[part], weights[part]) for part in parts)])
    memory = weights * 0.5 ** (np.arange(len(times))[::-1] / _HALF_LIVES[:, None])
    heights = memory @ (values[:, None] - times[:, None] * slopes) / memory.sum(axis=1)[:, None]
    return np.array([heights.ravel(), np.tile(slopes, len(_HALF_LIVES))])


def _slope(times: Floats, values: Floats, weights: Floats) -> float:
    offsets = times - weights @ times / weights.sum()
    return (weights * offsets) @ values / (weights @ offsets**2)
