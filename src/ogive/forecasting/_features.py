"""Features for each series, origin and step ahead, made of what was known at the origin."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.columns import Times
from ogive.forecasting._layout import Covariate, SeriesLayout
from ogive.forecasting._local import MANY_ZEROS, MODELS, MOST_WEEKS, local_forecasts
from ogive.forecasting._month import month_effects
from ogive.forecasting._panel import Panel

_LEAST_WINDOW = 512
_LONGEST_SMOOTHED = 350  # steps in a season
# A series is intermittent if it has many zeros, or rare ones and is only a few errors above them.
_RARE_ZEROS, _NEAR = 0.05, 4.0
_SIZE_RATIO = 16.0  # between the units of intermittent series
# What differs between series, and hardly changes within one.
SLOW_FEATURES = (
    "(size)",
    "(level)",
    "(length)",
    "(smoothing)",
    "(seasonal strength)",
    "(trend)",
    "(autocorrelation)",
    "(relative error)",
    "(share of zeros)",
)
_UNSCALED_TRAITS = ("least", "most", "size", "period", "naive error", "spread", "error over spread")


@dataclass(frozen=True)
class Cases:
    """Forecasts to make or to learn from: of `series`, from `origins`, for `steps` ahead.

    `lengths` counts the outcomes that each could draw on, which run from `least` to `most`. `y` is
    its own, if known.

    The table model sees an outcome as `(y - shift) / unit`: as a standardised error of the local
    models or, if the series is `intermittent`, as the outcome itself. `local` has those models'
    forecasts, and `centre` and `scale` their mean and its typical error. `naive_scale` is seasonal
    naive's. `features` are ours, and `covariates` are the user's, untouched.
    """

    series: Indices
    origins: Indices
    steps: Indices
    lengths: Floats
    y: Floats
    intermittent: Mask
    shift: Floats
    unit: Floats
    local: Floats
    centre: Floats
    scale: Floats
    naive_scale: Floats
    least: Floats
    most: Floats
    features: dict[str, Floats]
    covariates: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.series)

    @property
    def has_history(self) -> Mask:
        """Whether any outcome was known at the origin."""
        return self.lengths > 0

    def __getitem__(self, rows: Indices | Mask | slice) -> Self:
        parts: dict[str, Any] = {
            name: {k: v[rows] for k, v in each.items()} if isinstance(each, dict) else each[rows]
            for name, each in vars(self).items()
        }
        return replace(self, **parts)


def window_length(layout: SeriesLayout) -> int:
    """How many steps back from its origin the local models and the lags look."""
    smoothed = _smoothed_seasons(layout)
    cycles = [(8 if season in smoothed else 2) * season + 8 for season in layout.calendar.seasons]
    return max([_LEAST_WINDOW, *cycles])


def history_length(layout: SeriesLayout, horizon: int) -> int:
    """The steps of history that forecasts need, those that `update` scores included."""
    return max(window_length(layout), MOST_WEEKS * yearly_week(layout, horizon)) + horizon


def yearly_week(layout: SeriesLayout, horizon: int) -> int:
    """The steps in a week if forecasts reach that far, and so follow a yearly curve, or else 0."""
    is_weekly = round(layout.calendar.steps_a_year) == 52
    week = 1 if is_weekly else _week(layout)
    return week if horizon >= week else 0


def _week(layout: SeriesLayout) -> int:
    """The steps in a week, or 0 if that is no season."""
    week = round(layout.calendar.steps_a_year * 7 / 365.2425)
    return week if week in layout.calendar.seasons else 0


def _smoothed_seasons(layout: SeriesLayout) -> list[int]:
    """The seasons that are short enough to have an index for each step."""
    longest = min(_week(layout) or _LONGEST_SMOOTHED, _LONGEST_SMOOTHED)
    return [season for season in layout.calendar.seasons if season <= longest]


def make_cases(
    layout: SeriesLayout,
    panel: Panel,
    series: Indices,
    origins: Indices,
    steps: Indices,
    horizon: int,
    size: float,
    named: bool,
    curved: bool,
) -> Cases:
    """The cases of n series and origins, each with a row of `steps`, in that order.

    `size` is the typical nonzero outcome. If `named`, the series' label is a covariate. If
    `curved`, series that are long enough follow a yearly curve.
    """
    seasons = layout.calendar.seasons
    series, origins = series[:, None], origins[:, None]
    view, targets = _View(panel, series, origins, steps), origins + steps
    clocked = view.by_the_clock(layout)
    smoothed, week = _smoothed_seasons(layout), yearly_week(layout, horizon)
    window = window_length(layout)
    local = local_forecasts(
        clocked.panel.y, *clocked.histories(), clocked.steps, window, smoothed, week, curved
    )
    if week > 1 and layout.calendar.seasons[0] == week <= 7 and len(steps):
        effects = month_effects(layout, panel, series, origins, targets, week)
        local.forecasts[..., 1:] += effects[..., None]  # seasonal naive stays a plain baseline
        local.centre[:] += effects
    traits = {name: values[:, None] for name, values in local.traits.items()}

    zeros, nonnegative = traits["share of zeros"], traits["least"] >= 0
    level = np.minimum(traits["size"], local.centre)
    zero_is_near = (zeros >= _RARE_ZEROS) & (level < _NEAR * local.scale)
    intermittent = nonnegative & ((zeros >= MANY_ZEROS) | zero_is_near)
    # Series of about one size share a unit, so that their counts and bounds stay alike.
    ratio = np.where(traits["size"] > 0, traits["size"] / size, 1.0)
    common = size * _SIZE_RATIO ** np.round(np.log(ratio) / np.log(_SIZE_RATIO))
    shift = np.where(intermittent, 0.0, local.centre)
    unit = np.where(intermittent | (local.scale == 0), common, local.scale)

    # Nothing but zeros so far is no proof that none but zeros will come.
    scale = np.where(traits["size"] > 0, local.scale, size / np.maximum(traits["length"], 1))

    def scaled(values: Floats) -> Floats:
        return np.arcsinh((np.where(np.isnan(values), local.centre, values) - shift) / unit)

    mean_of, latest, in_cycle = clocked.mean_of, clocked.latest, clocked.in_cycle
    features = {"step": np.log(steps), "centre": scaled(local.centre)}
    features |= {name: values for name, values in traits.items() if name not in _UNSCALED_TRAITS}
    features["length"] = np.log1p(traits["length"])
    features["size"] = np.log(ratio)
    features["level"] = np.arcsinh(10 * local.centre / size)
    features["relative error"] = np.log(local.scale / (np.abs(local.centre) + unit) + 1e-4)
    features |= {name: scaled(local.forecasts[..., k]) for k, name in enumerate(MODELS)}
    features |= {f"mean of {n}": scaled(mean_of(0, latest(n))) for n in (1, 3, 6, 12, 24)}
    for season in seasons:
        then = mean_of(0, in_cycle(season))
        change = mean_of(0, latest(3)) - mean_of(0, [each - season for each in latest(3)])
        features[f"lag {season}"] = scaled(then)
        features[f"lag {season}, carried on"] = scaled(then + change)
        features[f"lag {season}, mean of 3"] = scaled(mean_of(0, in_cycle(season, 3)))
    ticks, owners = (each.ravel() for each in np.broadcast_arrays(targets, series))
    cycles = layout.calendar.cycles(layout.stamps(panel, owners, ticks), ticks)
    features |= {name: values.reshape(steps.shape) for name, values in cycles.items()}

    covariates = {}
    if named and layout.series:
        covariates[layout.series] = np.array(panel.keys, dtype=object)[series]
    for row, covariate in enumerate(layout.covariates, start=1):
        covariates[covariate.name], changes = _covariate(view, row, covariate, smoothed, horizon)
        features |= changes

    naive_scale = traits["naive error"] * np.sqrt(np.ceil(steps / np.maximum(traits["period"], 1)))

    def flat(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, steps.shape).ravel()

    return Cases(
        series=flat(series),
        origins=flat(origins),
        steps=flat(steps),
        lengths=flat(traits["length"]),
        y=flat(panel.at(0, series, targets)),
        intermittent=flat(intermittent),
        shift=flat(shift),
        unit=flat(unit),
        local=local.forecasts.reshape(-1, len(MODELS)),
        centre=flat(local.centre),
        scale=flat(scale),
        naive_scale=flat(naive_scale),
        least=flat(traits["least"]),
        most=flat(traits["most"]),
        # The brackets keep our names apart from the user's.
        features={f"({k})": np.nan_to_num(flat(v).astype(float)) for k, v in features.items()},
        covariates={name: flat(values) for name, values in covariates.items()},
    )


class _View(NamedTuple):
    """A panel as seen from (n, 1) series and origins, for (n, k) steps ahead."""

    panel: Panel
    series: Indices
    origins: Indices
    steps: Indices

    def by_the_clock(self, layout: SeriesLayout) -> "_View":
        """The outcomes in steps of the local clock, so that seasons keep their hour all year.

        A skipped hour is a gap. Of a repeated one the first counts, as no origin comes before it.
        """
        calendar = layout.calendar
        if not (
            calendar.unit == "instant" and calendar.zone and calendar.seasons and len(self.steps)
        ):
            return self
        chosen, series = np.unique(self.series, return_inverse=True)
        panel, targets = self.panel.select(chosen), self.origins + self.steps
        first = min(panel.first.min(), self.origins.min())
        span = np.arange(first, max(panel.last.max(), targets.max()) + 1)
        times = layout.stamps(panel, 0 * span, span)
        assert isinstance(times, Times)
        offsets = times.clock.view(np.int64) - times.instant.view(np.int64)
        moves = np.round((offsets - offsets[0]) / calendar.step).astype(np.intp)
        if not moves.any():
            return self
        clock, (owners, ticks) = span + moves, panel.cells()
        outcomes = replace(panel, values=panel.values[:1])
        moved = outcomes.spanning(panel.first + moves.min(), panel.last + moves.max())
        places, earliest = np.unique(moved.places(owners, clock[ticks - first]), return_index=True)
        moved.y[:] = np.nan
        moved.y[places] = panel.y[earliest]
        origins = clock[self.origins - first]
        steps = np.maximum(clock[targets - first] - origins, 1)
        return _View(moved, series.reshape(-1, 1), origins, steps)

    def histories(self) -> tuple[Indices, Indices]:
        """Where in the panel's values each series starts, and where it stops at its origin."""
        series, bounds = self.series[:, 0], self.panel.bounds
        stops = self.panel.places(series, self.origins[:, 0]) + 1
        return bounds[series], np.clip(stops, bounds[series], bounds[series + 1])

    def latest(self, count: int) -> list[Indices]:
        """The last ticks up to the origin."""
        return [self.origins - back for back in range(count)]

    def in_cycle(self, season: int, count: int = 1) -> list[Indices]:
        """The last ticks up to the origin that are at the target's place in a season."""
        cycles = -(-self.steps // season)
        return [self.origins + self.steps - season * (cycles + back) for back in range(count)]

    def mean_of(self, row: int, ticks: list[Indices]) -> Floats:
        """The mean of the outcome (row 0) or a covariate at these ticks, or NaN if it has none."""
        values = np.array([self.panel.at(row, self.series, tick) for tick in ticks])
        count = np.count_nonzero(~np.isnan(values), axis=0)
        return np.where(count, np.nansum(values, axis=0) / np.maximum(count, 1), np.nan)


def _covariate(
    view: _View, row: int, covariate: Covariate, seasons: list[int], horizon: int
) -> tuple[np.ndarray, dict[str, Floats]]:
    """A covariate's latest known value, and how it differs at the steps that matter beside that."""
    origins, targets, is_ahead = view.origins, view.origins + view.steps, covariate.role == "ahead"
    latest = targets if is_ahead else origins
    now = view.mean_of(row, [latest])
    if covariate.role == "past" and not covariate.is_category:
        now = np.where(np.isnan(now), view.mean_of(row, view.latest(12)), now)

    nearby = {"at the origin": [origins]} if is_ahead else {"a horizon before": [targets - horizon]}
    nearby["a step before"] = [latest - 1]
    nearby |= {f"lag {season}": view.in_cycle(season) for season in seasons}
    # `future` ends with the horizon, so training may not look past it either.
    after = [np.minimum(targets + k, origins + horizon) for k in (1, 2, 3)]
    if is_ahead:
        nearby["a step after"] = after[:1]
    if not covariate.is_category:
        nearby["lately"] = view.latest(12)
        if is_ahead:
            nearby |= {"before": [targets - k for k in (1, 2, 3)], "after": after}
    others = {
        f"{covariate.name}, change {label}": view.mean_of(row, ticks)
        for label, ticks in nearby.items()
        if covariate.role != "fixed"
    }
    if not covariate.is_category:
        return now, {name: other - now for name, other in others.items()}
    codes = np.nan_to_num(now, nan=-1).astype(np.intp)
    changes = {name: 1.0 * (np.nan_to_num(each, nan=-1) != codes) for name, each in others.items()}
    return np.array([*covariate.levels, "(new)", None], dtype=object)[codes], changes
