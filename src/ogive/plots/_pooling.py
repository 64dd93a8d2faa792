"""Plots of a backtest of pooled forecasts."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator
from matplotlib.ticker import PercentFormatter

from ogive._messages import counted
from ogive.distributions import Quantiles
from ogive.plots._predictions import fan_chart
from ogive.plots._style import (
    ACCENT,
    INK,
    MAIN,
    MUTED,
    legend_above,
    literal,
    prepared,
    shorten_dates,
)

if TYPE_CHECKING:
    from ogive.pooling import Backtest

# In the order of a backtest's methods. Markers tell them apart without colour.
_STYLES = ((MAIN, "o"), (ACCENT, "s"), ("#3d8f5f", "^"), (MUTED, "D"), (INK, "x"))
# Of the palette "tab20": its dark colours and then light ones, but no grey, which means "others".
_SHADES = (0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11, 13)
_MOST_GROUPS, _MOST_ROUNDS = 80, 200


def weights_over_time(result: "Backtest", *, most: int = 12, ax: Axes | None = None) -> Axes:
    """Each round's weights, stacked. The `most` heaviest members are named.

    Of more than 200 rounds, evenly spaced ones are shown.

    >>> from matplotlib.figure import Figure
    >>> from ogive.distributions import Normal
    >>> from ogive.pooling import Forecasts, backtest
    >>> batch, rounds = Normal(np.zeros((4, 2)) + [0, 3]), {"round": [1, 2, 3, 4]}
    >>> result = backtest(Forecasts.from_batch(batch, ["near", "far"], tasks=rounds), np.zeros(4))
    >>> weights_over_time(result, ax=Figure().subplots()).get_legend_handles_labels()[1]
    ['near', 'far']
    """
    shown = slice(None, None, -(-len(result.rounds) // _MOST_ROUNDS))
    weights = np.nan_to_num(result.weights[shown])
    order = np.argsort(-weights.sum(axis=0), kind="stable")
    layers = list(weights[:, order[:most]].T)
    names = [literal(result.forecasts.models[column], 32) for column in order[:most]]
    colors: list[Any] = [colormaps["tab20"](_SHADES[i % len(_SHADES)]) for i in range(len(layers))]
    if len(order) > most:
        layers.append(weights[:, order[most:]].sum(axis=1))
        names.append(counted(len(order) - most, "other"))
        colors.append("#dddddd")
    ax = prepared(ax, "round", "weight")
    starts = _on_axis(result.rounds[shown])
    step = np.median(np.diff(starts)) if len(starts) > 1 else 1
    # A round ends at the next one, unless a break such as the summer lies between.
    gaps = np.r_[np.diff(starts), [step]]
    ends = starts + np.where(gaps > 3 * step, step, gaps)
    x = np.column_stack([starts, ends, ends]).ravel()
    heights = (np.array(layers)[:, :, None] * [1, 1, np.nan]).reshape(len(layers), -1)
    drawn = np.column_stack([np.ones((len(starts), 2), bool), ends < starts + gaps]).ravel()
    areas = ax.stackplot(x[drawn], heights[:, drawn], labels=names, colors=colors, linewidth=0)
    ax.set(ylim=(0, 1), xlim=(x[0], x[-1]))
    ax.legend(
        areas[::-1],
        names[::-1],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize="small",
    )
    shorten_dates(ax)
    return ax


def skill_by(result: "Backtest", column: str, *, ax: Axes | None = None) -> Axes:
    """Each method's relative WIS at each value of a task column. Lower is better.

    Horizons, rounds and dates are in order, in at most 80 groups. Other values are ranked by the
    trained pool's skill, and of more than 80 an evenly spaced 80 are shown.
    """
    labels, skill = result.relative_by(column)
    tasks = result.forecasts.tasks[column]
    ordered = tasks.is_dates or column in ("horizon", result.forecasts.round_column)
    if ordered:
        labels, skill = result.relative_by(column, _MOST_GROUPS)
    order = np.arange(len(labels)) if ordered else np.argsort(next(iter(skill.values())))
    ax = prepared(ax, literal(column), "relative WIS")
    if tasks.is_dates:
        x = _on_axis(np.array([label or "NaT" for label in labels]))
        # A repeated date with no value lifts the pen.
        breaks = _breaks(x)
        x, order = np.insert(x, breaks, x[breaks]), np.insert(order, breaks, -1)
    else:
        order = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_GROUPS)).astype(int)]
        x = np.arange(len(order))
        ticks = x[:: -(-len(x) // 12)] if ordered else x
        many = len(ticks) > 12
        names = [literal(labels[i] or "none", 16) for i in order[ticks]]
        ax.set_xticks(ticks, names, rotation=90 * many, fontsize="small" if many else None)
    ax.axhline(1.0, color=INK, linewidth=0.8)
    style: dict[str, Any] = {"linestyle": "-" if ordered else "", "markersize": 4, "linewidth": 1}
    for (name, values), (color, marker) in zip(skill.items(), _STYLES, strict=False):
        if name != result.baseline:
            heights = np.r_[values, np.nan][order]
            ax.plot(x, heights, color=color, marker=marker, label=literal(name), **style)
    shorten_dates(ax)
    _legend(ax)
    return ax


def quantile_calibration(result: "Backtest", *, ax: Axes | None = None) -> Axes:
    """How often outcomes fell below each method's quantiles, less the level. Zero is right.

    A quantile that ties with outcomes is right if its level is between the shares below and at it.
    """
    ax = prepared(ax, "quantile level", "share below, less the level")
    y = result.y[result.scored, None]
    ax.axhline(0.0, color=INK, linewidth=0.8)
    for (name, values), (color, marker) in zip(result.quantiles.items(), _STYLES, strict=False):
        below, at_most = (
            (test(y, values[result.scored])).mean(axis=0) for test in (np.less, np.less_equal)
        )
        error = np.clip(result.grid, below, at_most) - result.grid
        ax.plot(result.grid, error, color=color, marker=marker, ms=3, lw=1, label=literal(name, 24))
    ax.xaxis.set_major_formatter(PercentFormatter(1.0, 0))
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    _legend(ax)
    return ax


def pooled_fan_chart(result: "Backtest", *, ax: Axes | None = None, **where: Any) -> Axes:
    """The trained pool's last 200 rounds, for one series, as in `location="06", horizon=1`.

    Forecasts with no column of horizons are shown as each date was last forecast.
    """
    rows = result.forecasts.rows_where(**where)
    dates, made = result.forecasts.target_dates(), result.forecasts.round_times()
    rounds = result.forecasts.round_labels[rows]
    repeated = len(rounds.used()) < len(rows)
    if repeated and dates is not None and "horizon" not in result.forecasts.tasks:
        repeated = len(np.unique(np.c_[made[rows], dates.codes[rows]], axis=0)) < len(rows)
        rows = rows[np.argsort(-made[rows], kind="stable")]
        rows = rows[np.unique(dates.codes[rows], return_index=True)[1]]
        rounds = result.forecasts.round_labels[rows]
    if repeated:
        raise ValueError(
            f"A round has several tasks with {where}. Choose one series by the task columns, "
            f"{list(result.forecasts.tasks)}."
        )
    x = _on_axis((dates[rows] if dates is not None and all(dates[rows].used()) else rounds).array())
    values, y = next(iter(result.quantiles.values()))[rows], result.y[rows]
    ax = prepared(ax)
    # Each unbroken run is drawn apart, so that no band bridges a break between seasons.
    order = np.argsort(x)[-_MOST_ROUNDS:]
    for run in np.split(order, _breaks(x[order])):
        fan_chart(
            y[run], Quantiles(result.grid, values[run]), x=x[run], coverages=(0.5, 0.95), ax=ax
        )
    if x.dtype.kind == "M":
        ax.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=8))
        shorten_dates(ax)
    handles, labels = ax.get_legend_handles_labels()
    legend_above(ax, handles[:4], labels[:4], ncols=4, height=1.06)  # Above a scale such as 1e-7.
    return ax


def _breaks(x: np.ndarray) -> np.ndarray:
    """Where ordered times resume after a long gap, such as the summer."""
    gaps = np.diff(x)
    return np.flatnonzero(gaps > 3 * np.median(gaps)) + 1 if len(gaps) else np.empty(0, int)


def _on_axis(values: np.ndarray) -> np.ndarray:
    """Dates or numbers, from a column that may hold them as text."""
    if values.dtype.kind in "iuf" or (values.dtype.kind != "M" and "-" not in str(values[-1])[1:]):
        return values.astype(float)
    return values.astype("datetime64[s]")


def _legend(ax: Axes) -> None:
    legend_above(ax, ncols=5 if ax.get_window_extent().width > 6 * ax.figure.dpi else 3)
