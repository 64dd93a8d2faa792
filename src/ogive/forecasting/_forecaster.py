"""`Forecaster`: fit, predict, update and backtest, on a long table of series."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ogive import storage
from ogive._checks import count
from ogive._estimator import Summary
from ogive._partitions import is_partitioned
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Rows
from ogive.columns import Times, read_labels, suggestion
from ogive.distributions import Distribution, random_generator
from ogive.forecasting._backtest import SeriesBacktest
from ogive.forecasting._calibration import UNWIDENED, track_widths, widened
from ogive.forecasting._dask import map_series, read_partitions
from ogive.forecasting._features import Cases, history_length, window_length
from ogive.forecasting._joining import with_future, with_new_rows
from ogive.forecasting._layout import DEFAULT_SERIES, SeriesLayout
from ogive.forecasting._learning import Progress, learn
from ogive.forecasting._model import LEVELS, Model
from ogive.forecasting._panel import Panel
from ogive.forecasting._paths import Copula, persistence
from ogive.forecasting._replay import rolling_origins, run_backtest
from ogive.forecasting._summary import summarise
from ogive.forecasting._tables import long_table, readings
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
    widths_=fitted("float[:, :]"),
    partitions_=fitted("int"),
)
class Forecaster(BaseEstimator):
    """Forecast the distribution of one series or many, with no tuning.

    Local models, such as theta and exponential smoothing, are fitted to each series. One
    `DistributionRegressor` learns their errors across series and steps, from lags, dates and
    covariates. Its quantiles are averaged with theirs, and with those of a linear model.

    Parameters
    ----------
    horizon : the number of steps to forecast, after the last row of each series.
    series, time, target : the columns of labels, of dates or whole numbers, and of outcomes.
        A table with no `unique_id` is one series. Every other column is a covariate.
    past : the covariates that are not known ahead. `future` must give the others, unless they
        never change within a series.
    max_rows : how many past forecasts to learn from. None grows with the outcomes and covariates.
    random_state : int, Generator or None
    n_jobs : the number of threads, which does not change the result. None is every core.

    Attributes
    ----------
    frequency_, seasons_ : the step in words, and the lengths of its cycles.
    covariates_ : for each covariate, "fixed", "ahead" or "past".
    widths_ : (2, 2) factors by which `update` has widened the lower and the upper side: as far as
        the ends of the 90% interval, and then beyond them.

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
            kept = partial(history_length, horizon=horizon)
            layout, sample, panel = read_partitions(history, self.series, self._learn_layout, kept)
        else:
            layout = self._learn_layout(history)
            sample = panel = layout.read(history, "history")
        _require_outcomes(panel, layout)
        progress, generator = progress or _quiet, random_generator(self.random_state)
        layout, model = learn(layout, sample, panel, horizon, self._max_rows(), generator, progress)
        self.copula_ = Copula.learn(model, layout, sample, generator)
        self.layout_, self.model_, self.widths_ = layout, model, UNWIDENED.copy()
        self.history_ = panel.recent(history_length(layout, horizon))
        self.partitions_ = getattr(history, "npartitions", 0)
        progress("Done", 1.0)
        return self

    def _learn_layout(self, history: Rows) -> SeriesLayout:
        past = [self.past] if isinstance(self.past, str) else list(self.past or ())
        return SeriesLayout.learn(history, self.series, self.time, self.target, past)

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
        new = layout.read(_in_memory(new_rows), "new_rows", known=self.history_)
        panel, series, ticks = with_new_rows(layout, self.history_, new)
        _require_outcomes(panel, layout)
        widths = track_widths(model, layout, panel, series, ticks, self.widths_)[1][-1]
        model.admit(new.y)
        self.model_, self.widths_ = model, widths
        self.history_ = panel.recent(history_length(layout, model.horizon))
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
        progress, levels = progress or _quiet, _distinct(levels)
        horizon = count(self.horizon, "horizon", most=MOST_STEPS)
        step = horizon if step is None else count(step, "step")
        windows = None if windows is None else count(windows, "windows")
        layout = self._learn_layout(history := _in_memory(history))
        panel = layout.read(history, "history")
        if np.isnan(panel.y).all():
            raise ValueError(f"Column {layout.target!r} has no values.")
        origins = rolling_origins(panel, horizon, windows, step)

        def refitted(known: Panel, progress: Progress) -> tuple[SeriesLayout, Model]:
            generator = random_generator(copy.deepcopy(self.random_state))
            return learn(layout, known, known, horizon, self._max_rows(), generator, progress)

        return run_backtest(refitted, layout, panel, origins, refit, levels, progress)

    def _max_rows(self) -> int | None:
        return None if self.max_rows is None else count(self.max_rows, "max_rows")

    def _with_future(self, future: Rows | None) -> Panel:
        check_is_fitted(self)
        return with_future(self.layout_, self.history_, _in_memory(future), self.model_.horizon)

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
                readings(self.model_.distribution(knots), levels),
            )
            for cases, knots in self._forecasts(panel)
        ]
        series, ticks = (np.concatenate([part[k] for part in parts]) for k in (0, 1))
        columns = {name: np.concatenate([part[2][name] for part in parts]) for name in parts[0][2]}
        times = {self.layout_.time: self.layout_.stamps(panel, series, ticks)}
        return long_table(self.layout_, panel, series, times, columns)

    def summary(self) -> Summary:
        """The calendar, the covariates, and the components of the mixture with their weights."""
        check_is_fitted(self)
        return summarise(self.layout_, self.model_, len(self.history_), self.widths_)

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


def _quiet(stage: str, fraction: float) -> None:
    """Show no progress."""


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
