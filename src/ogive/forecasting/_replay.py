"""Running a backtest: what `fit`, `update` and `predict` would have given at past origins."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ogive._typing import Indices
from ogive.distributions import Distribution, concatenate
from ogive.forecasting._backtest import SeriesBacktest, score_sums
from ogive.forecasting._calibration import UNWIDENED, track_widths, widened
from ogive.forecasting._features import Cases
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._learning import Progress
from ogive.forecasting._model import Model
from ogive.forecasting._panel import Panel
from ogive.forecasting._tables import long_table, readings


def rolling_origins(panel: Panel, horizon: int, windows: int | None, step: int) -> Indices:
    """Ticks that all series share, of which the last is a horizon before the last outcome."""
    ticks = panel.cells()[1][~np.isnan(panel.y)]
    first, last = int(ticks.min()), int(ticks.max()) - horizon
    if windows is None:  # three, if that leaves half of the history to learn from
        windows = int(np.clip(((last - first) - (last + horizon - first) // 2) // step + 1, 1, 3))
    if last - (windows - 1) * step <= first:
        raise ValueError(
            f"history spans {last + horizon - first + 1:,} steps, but {windows} windows of "
            f"{horizon} steps need at least {(windows - 1) * step + horizon + 2:,}."
        )
    return last - step * np.arange(windows)[::-1]


def run_backtest(
    fit: Callable[[Panel, Progress], tuple[SeriesLayout, Model]],
    layout: SeriesLayout,
    panel: Panel,
    origins: Indices,
    refit: bool,
    levels: list[float],
    progress: Progress,
) -> SeriesBacktest:
    """`fit` to what was known at the first origin, or with `refit` at each, and score the rest."""
    runs, rows, dists, sums = np.split(origins, len(origins) if refit else 1), [], [], []
    for k, run in enumerate(runs):

        def show(stage: str, fraction: float, k: int = k) -> None:
            progress(stage, (k + 0.8 * fraction) / len(runs))

        known = panel.spanning(panel.first, np.minimum(panel.last, run[0]))
        learnt, model = fit(known.select(np.flatnonzero(known.observed())), show)
        show("Backtesting", 1.0)
        for cases, dist in _replay(learnt, model, panel, run):
            rows.append((cases.series, cases.origins, cases.steps, cases.y))
            dists.append(dist)
            sums.append(score_sums(cases, dist, model))
    if not rows:
        raise ValueError("No series has outcomes both before and after an origin.")
    series, origins, steps, y = map(np.concatenate, zip(*rows, strict=True))
    order = np.lexsort((steps, origins, series))
    series, origins, steps, y = series[order], origins[order], steps[order], y[order]
    dist = concatenate(dists)[order]
    forecasts = long_table(
        layout,
        panel,
        series,
        {layout.time: layout.stamps(panel, series, origins + steps), layout.target: y},
        {"origin": layout.stamps(panel, series, origins), "step": steps},
        readings(dist, levels),
    )
    scope = len(np.unique(series)), len(np.unique(origins))
    progress("Done", 1.0)
    return SeriesBacktest(forecasts, dist, y, steps, *scope, layout, np.sum(sums, axis=0))


def _replay(
    layout: SeriesLayout, model: Model, panel: Panel, origins: Indices
) -> Iterator[tuple[Cases, Distribution]]:
    """Batches of forecasts by a model that was fitted at the first origin and updated since."""
    panel = layout.fill_fixed(replace(panel, values=panel.values.copy()))
    series, ticks = panel.cells()
    later = (ticks > origins[0]) & (ticks <= origins[-1]) & ~np.isnan(panel.y)
    scored, widths = track_widths(model, layout, panel, series[later], ticks[later], UNWIDENED)
    series, places = np.nonzero((panel.first[:, None] <= origins) & (origins < panel.last[:, None]))
    for cases in model.batches(layout, panel, series, origins[places]):
        if len(cases := cases[~np.isnan(cases.y) & cases.has_history]):
            then = widths[np.searchsorted(scored, cases.origins, side="right")]
            knots = model.bounded(widened(model.knots(cases), then), cases)
            yield cases, model.distribution(knots)
