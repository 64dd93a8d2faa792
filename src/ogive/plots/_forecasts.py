"""Forecasts of series, and their backtests."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ogive._checks import one_of
from ogive._typing import Rows
from ogive.distributions import Samples, concatenate
from ogive.plots._predictions import fan_chart
from ogive.plots._style import ACCENT, INK, MAIN, MUTED, legend_above, literal, prepared

if TYPE_CHECKING:
    from ogive.forecasting import Forecaster, SeriesBacktest

_LEAST_SHOWN = 48


def forecast_chart(
    model: "Forecaster", series: Any = None, future: Rows | None = None, *, ax: Axes | None = None
) -> Axes:
    """The recent outcomes of one series, by default the first, and the fan of its forecast.

    >>> from matplotlib.figure import Figure
    >>> from ogive import Forecaster
    >>> model = Forecaster(horizon=2).fit({"ds": [1, 2, 3, 4], "y": [5.0, 7.0, 6.0, 8.5]})
    >>> forecast_chart(model, ax=Figure().subplots()).get_ylabel()
    'y'
    """
    _, times, y, ahead, forecast = model.outlook(series, future)
    # The fan opens from the last outcome, so that even one step has a width.
    last = np.flatnonzero(~np.isnan(y))[-1:]
    fan = concatenate([Samples(y[last, None]), forecast])
    ax = fan_chart(None, fan, x=np.append(times[last], ahead), ax=ax)
    shown = slice(-max(4 * len(ahead), _LEAST_SHOWN), None)
    ax.plot(times[shown], y[shown], ".-", color=INK, linewidth=1, markersize=2, label="observed")
    ax.set(ylabel=literal(model.layout_.target))
    legend_above(ax)
    return ax


def scores_by_step(
    result: "SeriesBacktest", measure: str = "wql", *, ax: Axes | None = None
) -> Axes:
    """At each step ahead, the "wql" beside that of the local models, or the "coverage".

    >>> from matplotlib.figure import Figure
    >>> from ogive import Forecaster
    >>> result = Forecaster(horizon=2).backtest({"ds": np.arange(9), "y": np.sqrt(np.arange(9))})
    >>> scores_by_step(result, "coverage", ax=Figure().subplots()).get_legend_handles_labels()[1]
    ['80% interval', '90% interval']
    """
    is_loss = one_of(measure, ("wql", "coverage"), "measure") == "wql"
    steps = np.unique(result.steps)
    values = np.array([result.measures(step, step) for step in steps])
    ax = prepared(ax, "steps ahead", "weighted quantile loss" if is_loss else "outcomes inside")
    style = ".-" if len(steps) < 50 else "-"
    if is_loss:
        best = 2 + int(result.measures()[2:, 0].argmin())
        for method, colour in ((0, MAIN), (best, ACCENT), (1, MUTED)):
            ax.plot(steps, values[:, method, 0], style, color=colour, label=result.methods[method])
        ax.set_ylim(bottom=0)
    else:
        for k, (share, colour) in enumerate(zip(result.coverages, (MAIN, ACCENT), strict=True)):
            ax.plot(steps, values[:, 0, 2 + k], style, color=colour, label=f"{share:.0%} interval")
            ax.axhline(share, color=colour, linewidth=0.8, linestyle=":")
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_above(ax)
    return ax
