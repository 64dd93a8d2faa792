"""The estimator."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from ogive import storage
from ogive._checks import count
from ogive._estimator import Summary, format_table
from ogive._partitions import is_partitioned
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Indices, Rows
from ogive.columns import Times, read_labels, suggestion
from ogive.distributions import Distribution, concatenate, random_generator
from ogive.forecasting._backtest import SeriesBacktest, rolling_origins, score_sums
from ogive.forecasting._calibration import track_widths, widened
from ogive.forecasting._dask import map_series, read_partitions
from ogive.forecasting._features import Cases, window_length
from ogive.forecasting._layout import DEFAULT_SERIES, SeriesLayout
from ogive.forecasting._learning import Progress, learn_model
from ogive.forecasting._model import COMPONENTS, LEVELS
from ogive.forecasting._panel import Panel
from ogive.forecasting._paths import Copula, persistence
from ogive.metrics import check_levels
from ogive.storage import fitted, options, schema

MOST_STEPS = 5_000
_MOST_DRAWS = 1_000_000_000
_DEFAULT_LEVELS = (0.1, 0.5, 0.9)


class SeriesOutlook(NamedTuple):
    """A series' label as text, its outcomes `y` at `times`, and its `forecast` at times `ahead`."""

    label: str
    times: np.ndarray
    y: Floats
    ahead: np.ndarray
    forecast: Distribution


@schema(
    "forecasting.Forecaster",
    **options("horizon", "series", "time", "target", "past", "max_rows", "random_state", "n_jobs"),
    layout_=fitted("forecasting.SeriesLayout"),
    model_=fitted("forecasting.Model"),
    copula_=fitted("forecasting.Copula"),
    history_=fitted("forecasting.Panel"),
    widths_=fitted("float[:]"),
    partitions_=fitted("int"),
)
class Forecaster(BaseEstimator):
    """Forecast the distribution of one series or many, with no tuning.

    Local models, such as theta and exponential smoothing, are fitted to each series. One
    `DistributionRegressor` learns their errors across series and steps, from lags, dates and
    covariates, and is mixed with them.

    Parameters
    ----------
    horizon : the number of steps to forecast, after the last row of each series.
    series, time, target : the columns of labels, of dates or whole numbers, and of outcomes.
        A table with no `unique_id` is one series. Every other column is a covariate.
    past : the covariates that are not known ahead. `future` must give the others, unless they
        never change within a series.
    max_rows : how many past forecasts to learn from. None grows with the number of covariates.
    random_state : int, Generator or None
    n_jobs : the number of threads, which does not change the result. None is every core.

    Attributes
    ----------
    frequency_, seasons_ : the step in words, and the lengths of its cycles.
    covariates_ : for each covariate, "fixed", "ahead" or "past".
    widths_ : the factors by which `update` has widened the lower and the upper side.

    >>> months = np.arange("2020-01", "2024-01", dtype="datetime64[M]").astype("datetime64[D]")
    >>> sales = 100 + np.arange(48) + 20 * (np.arange(48) % 12 == 0)
    >>> forecast = Forecaster(horizon=2).fit({"ds": months, "y": sales}).predict()
    >>> forecast["ds"].astype(str).tolist(), forecast["q0.5"].round(-1).tolist()
    (['2024-01-01', '2024-02-01'], [170.0, 150.0])
    """

    def __init__(
        self,
        horizon: int = 1,
        *,
        series: str | None = DEFAULT_SERIES,
        time: str = "ds",
        target: str = "y",
        past: str | Sequence[str] = (),
        max_rows: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.horizon = horizon
        self.series = series
        self.time = time
        self.target = target
        self.past = past
        self.max_rows = max_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    @within_n_jobs
    def fit(self, history: Rows, *, progress: Progress | None = None) -> Self:
        """Learn from a long table: a frame or a dict of columns, in memory or in Dask.

        Rows may come in any order, and outcomes may be missing. `progress(stage, fraction)` is
        called as the fit goes on.
        """
        horizon = count(self.horizon, "horizon", most=MOST_STEPS)
        if is_partitioned(history):
            layout, sample, panel = read_partitions(
                history, self.series, self._learn_layout, lambda found: _kept(found, horizon)
            )
        else:
            layout = self._learn_layout(history)
            sample = panel = layout.read(history, "history")
        _require_outcomes(panel, layout)
        self._learn(layout, sample, panel, progress)
        self.partitions_ = getattr(history, "npartitions", 0)
        return self

    def _learn_layout(self, history: Rows) -> SeriesLayout:
        past = [self.past] if isinstance(self.past, str) else list(self.past or ())
        return SeriesLayout.learn(history, self.series, self.time, self.target, past)

    def _learn(
        self, layout: SeriesLayout, sample: Panel, panel: Panel, progress: Progress | None
    ) -> None:
        """Learn from the series in `sample`, to forecast those in `panel`."""
        progress = progress or (lambda stage, fraction: None)
        horizon, generator = int(self.horizon), random_generator(self.random_state)
        rows = None if self.max_rows is None else count(self.max_rows, "max_rows")
        layout = layout.with_fixed_covariates(sample, panel)
        sample, panel = layout.fill_fixed(sample), layout.fill_fixed(panel)
        model = learn_model(layout, sample, horizon, rows, generator, progress)
        model.admit(panel.y)
        self.copula_ = Copula.learn(model, layout, sample, generator)
        self.layout_, self.model_, self.widths_ = layout, model, np.ones(2)
        self.history_ = panel.recent(_kept(layout, horizon))
        progress("Done", 1.0)

    @property
    def frequency_(self) -> str:
        return str(self.layout_.calendar)

    @property
    def seasons_(self) -> list[int]:
        return self.layout_.calendar.seasons

    @property
    def covariates_(self) -> dict[str, str]:
        return {each.name: each.role for each in self.layout_.covariates}

    @within_n_jobs
    def predict(self, future: Rows | None = None, levels: ArrayLike = _DEFAULT_LEVELS) -> Rows:
        """A table like the history, with the series, the time, `mean`, and `q0.1` and so on.

        It is sorted by series and then by time. `future` is a long table of the covariates that
        are known ahead, and may hold other rows too.
        """
        panel, levels = self._with_future(future), _distinct(levels)
        if not self.partitions_:
            return self._table(panel, levels)
        fitted = copy.copy(self)  # the result is lazy, and must outlast an update
        del fitted.history_
        return map_series(lambda part: fitted._table(part, levels), panel, self.partitions_)

    @within_n_jobs
    def predict_distribution(self, future: Rows | None = None) -> Distribution:
        """The distributions of `predict`'s rows, as a batch of shape (series * horizon,)."""
        parts = [knots for _, knots in self._forecasts(self._with_future(future))]
        return self.model_.distribution(np.concatenate(parts))

    @within_n_jobs
    def sample_paths(self, size: int, future: Rows | None = None, random_state: Any = 0) -> Floats:
        """Draws of shape (size, series, horizon), in which a series' steps move together.

        Different series are drawn independently.
        """
        panel, horizon = self._with_future(future), self.model_.horizon
        size = count(size, "size", most=max(_MOST_DRAWS // (len(panel) * horizon), 1))
        generator, paths = random_generator(random_state), np.empty((size, len(panel), horizon))
        for cases, knots in self._forecasts(panel):
            levels = self.copula_.levels(persistence(cases, horizon), size, generator)
            dist = self.model_.distribution(knots.reshape(-1, horizon, len(LEVELS)))
            paths[:, cases.series[::horizon]] = dist.ppf(levels)
        return paths

    @within_n_jobs
    def update(self, new_rows: Rows) -> Self:
        """Add later rows, or new series, without a refit, and adapt the width to recent misses.

        A row may also fill a gap. The result is the same whether rows come together or in turn.
        """
        check_is_fitted(self)
        layout, model = self.layout_, replace(self.model_)
        new = layout.read(_in_memory(new_rows), "new_rows")
        panel, series, ticks = layout.merge(self.history_, new)
        _require_outcomes(panel, layout)
        widths = track_widths(model, layout, panel, series, ticks, self.widths_)[1][-1]
        model.admit(new.y)
        self.model_, self.widths_ = model, widths
        self.history_ = panel.recent(_kept(layout, model.horizon))
        return self

    @within_n_jobs
    def backtest(
        self,
        history: Rows,
        windows: int | None = None,
        step: int | None = None,
        *,
        refit: bool = False,
        levels: ArrayLike = _DEFAULT_LEVELS,
        progress: Progress | None = None,
    ) -> SeriesBacktest:
        """Forecast from `windows` past origins, `step` apart, and score against what followed.

        By default there are up to three, a horizon apart. All series share them. A copy of this
        forecaster is fitted at the first, and is updated, or with `refit` fitted anew, at the rest.
        """
        progress, levels = progress or (lambda stage, fraction: None), _distinct(levels)
        horizon = count(self.horizon, "horizon", most=MOST_STEPS)
        step = horizon if step is None else count(step, "step")
        windows = None if windows is None else count(windows, "windows")
        layout = self._learn_layout(history := _in_memory(history))
        panel = layout.read(history, "history")
        if np.isnan(panel.y).all():
            raise ValueError(f"Column {layout.target!r} has no values.")
        origins = rolling_origins(panel, horizon, windows, step)
        runs, parts = np.split(origins, len(origins) if refit else 1), []
        for k, run in enumerate(runs):

            def show(stage: str, fraction: float, k: int = k) -> None:
                progress(
                    "Backtesting" if fraction == 1 else stage, (k + 0.8 * fraction) / len(runs)
                )

            parts += clone(self)._replay(layout, panel, run, show)
        if not parts:
            raise ValueError("No series has outcomes both before and after an origin.")
        *columns, sums, dists = zip(*parts, strict=True)
        series, origins, steps, y = map(np.concatenate, columns)
        order = np.lexsort((steps, origins, series))
        series, origins, steps, y = series[order], origins[order], steps[order], y[order]
        dist = concatenate(dists)[order]
        forecasts = layout.table(
            panel,
            series,
            {layout.time: layout.stamps(panel, series, origins + steps), layout.target: y},
            {"origin": layout.stamps(panel, series, origins), "step": steps},
            _readings(dist, levels),
        )
        scope = len(np.unique(series)), len(np.unique(origins))
        progress("Done", 1.0)
        return SeriesBacktest(forecasts, dist, y, steps, *scope, layout, np.sum(sums, axis=0))

    def _replay(
        self, layout: SeriesLayout, panel: Panel, origins: Indices, progress: Progress
    ) -> Iterator[tuple[Any, ...]]:
        """Fit at the first origin, and yield what would have been forecast at each, in batches."""
        known = panel.spanning(panel.first, np.minimum(panel.last, origins[0]))
        known = known.select(np.flatnonzero(known.observed()))
        self._learn(layout, known, known, progress)
        layout, model = self.layout_, self.model_
        panel = layout.fill_fixed(replace(panel, values=panel.values.copy()))
        series, ticks = panel.cells()
        later = (ticks > origins[0]) & (ticks <= origins[-1]) & ~np.isnan(panel.y)
        scored, widths = track_widths(
            model, layout, panel, series[later], ticks[later], self.widths_
        )
        series, places = np.nonzero(
            (panel.first[:, None] <= origins) & (origins < panel.last[:, None])
        )
        for cases in model.batches(layout, panel, series, origins[places]):
            if len(cases := cases[~np.isnan(cases.y) & cases.has_history]):
                then = widths[np.searchsorted(scored, cases.origins, side="right")]
                dist = model.distribution(model.bounded(widened(model.knots(cases), then), cases))
                sums = score_sums(cases, dist, model)
                yield cases.series, cases.origins, cases.steps, cases.y, sums, dist

    def _with_future(self, future: Rows | None) -> Panel:
        check_is_fitted(self)
        return self.layout_.with_future(self.history_, _in_memory(future), self.model_.horizon)

    def _forecasts(self, panel: Panel) -> Iterator[tuple[Cases, Floats]]:
        """Batches of cases and their knots, for a panel that `_with_future` made."""
        model, layout = self.model_, self.layout_
        origins = panel.last - model.horizon * bool(layout.named("ahead"))
        for cases in model.batches(layout, panel, np.arange(len(panel)), origins):
            yield cases, model.bounded(widened(model.knots(cases), self.widths_), cases)

    def _table(self, panel: Panel, levels: list[float]) -> Rows:
        parts = [
            (
                cases.series,
                cases.origins + cases.steps,
                _readings(self.model_.distribution(knots), levels),
            )
            for cases, knots in self._forecasts(panel)
        ]
        series, ticks = (np.concatenate([part[k] for part in parts]) for k in (0, 1))
        readings = {name: np.concatenate([part[2][name] for part in parts]) for name in parts[0][2]}
        times = {self.layout_.time: self.layout_.stamps(panel, series, ticks)}
        return self.layout_.table(panel, series, times, readings)

    def summary(self) -> Summary:
        """The calendar, the covariates, and the components of the mixture with their weights."""
        check_is_fitted(self)
        seasons = ", ".join(map(str, self.seasons_)) or "none"
        parts = [
            f"{len(self.history_):,} series in steps of {self.frequency_}. "
            f"Horizon: {self.model_.horizon}. Seasons: {seasons}."
        ]
        if self.covariates_:
            roles = {"fixed": "fixed for a series", "ahead": "ahead", "past": "for the past only"}
            rows = [[name, roles[role]] for name, role in self.covariates_.items()]
            parts.append(format_table(["covariate", "known"], rows))
        for kind, regime in zip(("Ordinary", "Intermittent"), self.model_.regimes, strict=True):
            if regime.rows:
                shares = {"table model": regime.share}
                for (name, _), weight in zip(COMPONENTS, regime.weights, strict=True):
                    shares[name] = shares.get(name, 0.0) + weight * (1 - regime.share)
                ranked = sorted(shares.items(), key=lambda item: -item[1])
                kept = [(name, round(share, 3)) for name, share in ranked if share >= 5e-4]
                title = f"{kind} series, learnt from {regime.rows:,} past forecasts:"
                parts.append(f"{title}\n{format_table(['component', 'weight'], kept)}")
        if (self.widths_ != 1).any():
            low, high = self.widths_
            parts.append(
                f"Updates have widened the lower side {low:.2f} times, the upper {high:.2f}."
            )
        return Summary("\n\n".join(parts))

    def outlook(self, series: Any = None, future: Rows | None = None) -> SeriesOutlook:
        """One series' recent outcomes and its forecast. None is the first series."""
        panel, place = self._with_future(future), np.zeros(1, np.intp)
        if series is not None:
            place = read_labels([series], "series").among(panel.keys)
            if place[0] >= len(panel):
                raise ValueError(
                    f"There is no series {series!r}.{suggestion(str(series), panel.keys)}"
                )
        [(cases, knots)], past = self._forecasts(panel.select(place)), self.history_.select(place)
        ticks = np.append(past.cells()[1], cases.origins + cases.steps)
        stamps = self.layout_.stamps(past, 0 * ticks, ticks)
        times = stamps.clock if isinstance(stamps, Times) else stamps
        dist = self.model_.distribution(knots)
        return SeriesOutlook(past.keys[0], times[: len(past.y)], past.y, times[len(past.y) :], dist)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and each series' recent history to a file that `ogive.load` opens."""
        storage.save(self, path)


def _kept(layout: SeriesLayout, horizon: int) -> int:
    """The steps of history that forecasts need, those that `update` scores included."""
    return window_length(layout) + horizon


def _in_memory(table: Rows) -> Rows:
    return table.compute() if is_partitioned(table) else table


def _require_outcomes(panel: Panel, layout: SeriesLayout) -> None:
    window = window_length(layout)
    if (empty := ~panel.recent(window).observed()).any():
        first = int(empty.argmax())
        which = f" for series {panel.keys[first]!r}" if layout.series else ""
        when = f" in its last {window:,} steps" if panel.lengths[first] > window else ""
        raise ValueError(f"Column {layout.target!r} has no values{which}{when}.")


def _distinct(levels: ArrayLike) -> list[float]:
    return list(dict.fromkeys(np.ravel(check_levels(levels)).tolist()))


def _readings(dist: Distribution, levels: list[float]) -> dict[str, Floats]:
    quantiles = zip(levels, dist.quantiles(levels).T, strict=True)
    return {"mean": dist.mean()} | {f"q{level:.12g}": values for level, values in quantiles}
