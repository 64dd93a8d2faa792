"""Learn how a dated table goes on past its last date."""

import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive.columns import Times, Values, take_rows
from ogive.crossfit import Training
from ogive.tabular._model import Outlook, TableEncoder, TableModel
from ogive.tabular._model._encoders import DAY
from ogive.tabular._model._familiar import as_numbers
from ogive.tabular._model._outlook import (
    N_RECENT,
    Drift,
    Season,
    at_times,
    location_and_scale,
    mean_chances,
    past_changes,
)
from ogive.tabular._stages._level import forecast_level

_FEWEST_TIMES = 10
_YEARS = 1700, 2100  # numbers that all lie between these are taken for years
_ANCHORS = 1 - np.array([0, 0.02, 0.05, 0.12, 0.25, 0.5])  # quantiles of the times
_YEAR = 365.2425 * DAY
_MOST_YEARS = 3
_MOST_ROWS, _LATEST_ROWS = 3_000, 500
_MOST_PERIODS = 150
_HORIZONS, _FARTHEST = 64, 1_000  # the last is in spans of the training rows
_EVEN_HORIZONS = 150  # more in the first span, to trace a cycle until it has faded
_SHARPEST = 0.3  # of the median scale, below which a row counts no more


def find_clock(columns: list[Values], rows: Indices) -> int | None:
    """The column that says when a row was made: the latest, as births precede sales.

    It holds dates or, if none does, years.
    """
    ranks = {}
    for column, values in enumerate(columns):
        is_date = isinstance(values, Times)
        if is_date or (isinstance(values, np.ndarray) and _are_years(values, rows)):
            times = as_numbers(values)[rows]
            if len(np.unique(known := times[~np.isnan(times)])) >= _FEWEST_TIMES:
                ranks[column] = is_date, np.median(known)
    return max(ranks, key=ranks.__getitem__, default=None)


def _are_years(values: Floats, rows: Indices) -> bool:
    def fit(some: Floats) -> bool:
        return not np.any((some < _YEARS[0]) | (some > _YEARS[1]))

    return fit(values[rows[:8]]) and fit(values[rows])


def learn_outlook(
    model: TableModel,
    encoder: TableEncoder,
    training: Training,
    table: Rows,
    column: int,
    dates: Values,
) -> Outlook | None:
    """Learn the course of what the model leaves over when the time is held still.

    `table` has the user's own rows for `training`, if any member of the stack needs them.
    """
    seconds, (first, stop) = as_numbers(dates), encoder.starts[column : column + 2]
    dated = np.flatnonzero(~np.isnan(seconds))
    dated = dated[np.argsort(seconds[dated], kind="stable")]
    is_spike = np.isin(training.outcomes[dated], [spike.value for spike in model.spikes])
    rows, every = dated[~is_spike], training.features[:, first].astype(float)
    rows = np.r_[thinned(rows[:-_LATEST_ROWS], _MOST_ROWS - _LATEST_ROWS), rows[-_LATEST_ROWS:]]
    if first == stop or len(np.unique(every[rows])) < _FEWEST_TIMES:
        return None
    times, firsts = np.unique(every[dated], return_index=True)
    step = np.diff(times[-5:]).mean()
    edge = times[-1] + step / 4

    # The day of the year is held too: with the year it names a row, which experts learn by heart.
    cycles = getattr(encoder.encoders[column], "cycles", {})
    is_seasonal = "year" in cycles and cycles["year"].unit > 0
    held = np.array([first, stop - 1] if is_seasonal else [first])
    anchors = training.features[dated[np.quantile(firsts, _ANCHORS, method="nearest")]][:, held]
    features, time = training.features[rows], every[rows]
    own = None if table is None else take_rows(table, rows)
    answers = at_times(model, features, own, held, anchors)
    location, scale = location_and_scale(answers[:N_RECENT])
    errors = model.stack.target.forward(training.outcomes[rows]) - location
    weights = training.weights[rows] / np.maximum(scale / np.median(scale), _SHARPEST) ** 2

    changes = past_changes(answers, location)
    common = np.average(changes, axis=1, weights=weights)
    variogram = np.average((changes - common[:, None]) ** 2, axis=1, weights=weights)

    season, fair = None, np.ones(len(rows), dtype=bool)
    year = np.ptp(times) * _YEAR / np.ptp(seconds[dated])
    if is_seasonal and len(np.unique(time[time >= time[0] + year])) >= _FEWEST_TIMES:
        season, fair = _yearly_levels(time, errors, weights, year, edge), time >= time[0] + year
        days = season.same_days(time)
        then, _ = location_and_scale(at_times(model, features, own, held[:1], days[:, :, None]))
        swings = then - season.level(days) - location
        season.share = _share(swings, errors - season.level(time[None]), weights * fair)
        errors -= season.share * swings
    horizons = np.geomspace(step / 4, _FARTHEST * np.ptp(times), _HORIZONS)
    horizons = np.union1d(horizons, np.linspace(step / 4, np.ptp(times), _EVEN_HORIZONS))
    level = _shared_level(time[fair] - edge, errors[fair], scale[fair], weights[fair], horizons)
    lags = edge - anchors[:, 0].astype(float)
    drift = Drift(horizons, *level, lags, common, np.maximum.accumulate(variogram) + 1e-12)
    outlook = Outlook(column, held, anchors, season, drift, float(edge), float(step / 2))
    if season and model.spikes:
        # Only the last year, so that a chance which has changed for good is not taken for seasonal.
        rows = thinned(dated[every[dated] >= max(edge - year, time[0] + year)], _MOST_ROWS)
        own = None if table is None else take_rows(table, rows)
        features, days = training.features[rows], season.same_days(every[rows])
        recent = mean_chances(model, at_times(model, features, own, held, anchors[:N_RECENT]))
        then = mean_chances(model, at_times(model, features, own, held[:1], days[:, :, None]))
        hits = training.outcomes[rows, None] == [spike.value for spike in model.spikes]
        season.chance_share = _share(then - recent, hits - recent, training.weights[rows, None])
    return outlook


def _share(steps: Floats, wanted: Floats, weights: Floats) -> float:
    """How much of the `steps`, from 0 to 1, comes nearest to those `wanted`, by least squares."""
    slope = np.sum(weights * steps * wanted) / (np.sum(weights * steps**2) + 1e-300)
    return float(np.clip(slope, 0, 1))


def _shared_level(
    times: Floats, errors: Floats, scale: Floats, weights: Floats, horizons: Floats
) -> tuple[Floats, Floats]:
    """The mean of the errors at these horizons past time 0, and its variance."""
    distinct, periods = np.unique(times, return_inverse=True)
    # The latest times stay apart, and earlier ones are pooled into ever longer periods.
    ages = np.sqrt(np.arange(len(distinct))[::-1] / len(distinct))
    periods = np.unique(-np.ceil(ages * _MOST_PERIODS), return_inverse=True)[1][periods]
    masses = np.bincount(periods, weights)
    when, means = (np.bincount(periods, weights * each) / masses for each in (times, errors))
    noise = np.pi / 2 * np.bincount(periods, (weights * scale) ** 2) / masses**2
    latest = np.median(noise[-5:])
    level = forecast_level(when, means, noise / latest, horizons - when[-1])
    # Noise beyond what the rows' own scales explain is a shock to all the rows of a date.
    return level.mean, level.variance + max(level.noise - latest, 0)


def _yearly_levels(
    times: Floats, errors: Floats, weights: Floats, year: float, edge: float
) -> Season:
    """The errors' moving average over a year, which goes on straight for the half at each end."""
    masses, sums = (np.r_[0, np.cumsum(each)] for each in (weights, weights * errors))
    starts = np.linspace(times[0], times[-1] - year, _MOST_PERIODS)
    first, stop = np.searchsorted(times, [starts, starts + year])
    filled = stop > first
    means = (sums[stop] - sums[first])[filled] / (masses[stop] - masses[first])[filled]
    middles = starts[filled] + year / 2
    ends = np.array([times[0], edge])
    inward = np.interp(2 * middles[[0, -1]] - ends, middles, means)
    low, high = 2 * means[[0, -1]] - inward
    n_years = min(int(np.ptp(times) / year), _MOST_YEARS)
    anchors = np.r_[ends[0], middles, ends[1]]
    return Season(float(year), n_years, anchors, np.r_[low, means, high])


def thinned(rows: Indices, most: int) -> Indices:
    """A sample in the same order. It is random, since even steps could fall in with a cycle."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]
