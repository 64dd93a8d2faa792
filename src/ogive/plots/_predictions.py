"""Predicted distributions against what happened. As in the metrics, observations come first."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from ogive._checks import as_floats, chance, check_sample_weight, count, finite_floats
from ogive._typing import Floats
from ogive._weighting import as_counts
from ogive.distributions import Distribution
from ogive.metrics import chance_band, pit_below
from ogive.plots._style import ACCENT, INK, MAIN, MUTED, legend_above, prepared, shorten_dates

_MOST_RANKED_ROWS = 400
_COVERAGES = np.r_[np.arange(0.05, 0.96, 0.05), 0.99]


def fan_chart(
    y: ArrayLike | None,
    dist: Distribution,
    *,
    x: ArrayLike | None = None,
    coverages: Sequence[float] = (0.5, 0.8, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """The median and central intervals of n distributions, with the outcomes `y` as points.

    `y` is None, or NaN in places, where the outcome is unknown. Rows lie along `x`, which may be
    dates. Without it they are ranked by their median, and at most 400 evenly spaced ones shown.

    >>> from matplotlib.figure import Figure
    >>> from ogive.distributions import Normal
    >>> dist = Normal([1.0, 2.0, 3.0], [0.1, 0.2, 0.4])
    >>> ax = fan_chart([1.1, 1.7, np.nan], dist, x=[2024, 2025, 2026], ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['95%', '80%', '50%', 'median', 'observed']
    """
    n_rows = _count_rows(dist)
    widest_first = sorted((chance(each, "coverage") for each in coverages), reverse=True)
    outcomes = None if y is None else _one_each(as_floats(y, "y"), n_rows, "y")
    median = dist.ppf(0.5)
    if x is None:
        ranks = np.linspace(0, n_rows - 1, min(n_rows, _MOST_RANKED_ROWS)).round().astype(int)
        # Medians often tie, as at zero claims, and the upper tail then gives the order.
        rows, places = np.lexsort([dist.ppf(0.95), median])[ranks], ranks + 1
    else:
        places = _one_each(np.asarray(x), n_rows, "x")
        rows = np.argsort(places, kind="stable")
        places = places[rows]
    ax = prepared(ax, "rows, ranked by their predicted median" if x is None else "", "outcome")
    shown, step = dist[rows], "mid" if x is None else None
    for rank, share in enumerate(widest_first, start=1):
        low, high = shown.quantiles([(1 - share) / 2, (1 + share) / 2]).T
        tint = 1 - (1 - np.array(to_rgb(MAIN))) * 0.55 * rank / len(widest_first)
        label = f"{100 * share:g}%"
        ax.fill_between(places, low, high, step=step, color=tint, linewidth=0, label=label)  # type: ignore[arg-type]
    ax.plot(places, median[rows], color=MAIN, label="median")
    if outcomes is not None:
        ax.plot(places, outcomes[rows], ".", color=INK, markersize=3.5, label="observed")
    shorten_dates(ax)
    legend_above(ax)
    return ax


def pit_histogram(
    y: ArrayLike,
    dist: Distribution,
    *,
    bins: int = 10,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The histogram of `dist.cdf(y)`, which is flat if the predictions are calibrated.

    A U shape shows predictions that are too narrow, a hump too wide, and a slope a bias. An
    outcome on an atom is spread evenly over the jump. The band holds 95% of calibrated bars.
    """
    bins = count(bins, "bins")
    outcomes, weights = _observations(y, dist, sample_weight)
    edges = np.linspace(0, 1, bins + 1)
    below = np.r_[0, _share_below(outcomes, dist, weights, edges[1:-1]), 1]
    ax = prepared(ax, "predicted probability of a lower outcome", "density")
    heights = np.diff(below) * bins
    ax.bar(edges[:-1], heights, 1 / bins, align="edge", color=MAIN, edgecolor="white", zorder=2)
    low, high = bins * _chance_band(1 / bins, weights)
    ax.axhline(1, color=INK, linestyle="--", linewidth=1, zorder=4, label="calibrated")
    ax.axhspan(low, high, color=MUTED, alpha=0.3, linewidth=0, zorder=3, label="95% by chance")
    ax.set_xlim(0, 1)
    legend_above(ax)
    return ax


def coverage(
    y: ArrayLike,
    dist: Distribution,
    *,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often central intervals hold the outcome, against how often they should.

    An outcome on an interval's end counts as inside, so predictions with atoms lie above the
    diagonal. For those a second line shares each atom between the inside and the outside.
    """
    outcomes, weights = _observations(y, dist, sample_weight)
    levels = np.r_[(1 - _COVERAGES) / 2, (1 + _COVERAGES) / 2]
    low, high = np.split(dist.quantiles(levels), 2, axis=1)
    held = weights @ ((low <= outcomes[:, None]) & (outcomes[:, None] <= high)) / weights.sum()
    shared = np.diff(np.split(_share_below(outcomes, dist, weights, levels), 2), axis=0)[0]
    ax = prepared(ax, "interval's stated coverage", "share of outcomes inside")
    ax.plot(_COVERAGES, held, "o-", color=MAIN, markersize=4, zorder=3, label="observed")
    if np.abs(held - shared).max() > 0.01:
        ax.plot(_COVERAGES, shared, color=ACCENT, zorder=3, label="ties shared")
    ax.plot([0, 1], [0, 1], "--", color=INK, linewidth=1, label="calibrated")
    band = _chance_band(_COVERAGES, weights)
    ax.fill_between(_COVERAGES, *band, color=MUTED, alpha=0.3, linewidth=0, label="95% by chance")
    ax.set(xlim=(0, 1.01), ylim=(0, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="best", frameon=False, fontsize="small")
    return ax


def _count_rows(dist: Distribution) -> int:
    if not isinstance(dist, Distribution):
        raise TypeError(f"Pass the outcomes and then a Distribution, got {type(dist).__name__}.")
    if dist.ndim != 1 or not dist.shape[0]:
        raise ValueError(f"dist must hold one distribution for each row, got shape {dist.shape}.")
    return dist.shape[0]


def _one_each(values: np.ndarray, n_rows: int, name: str) -> np.ndarray:
    if values.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), as dist has, got {values.shape}.")
    return values


def _observations(
    y: ArrayLike, dist: Distribution, sample_weight: ArrayLike | None
) -> tuple[Floats, Floats]:
    n_rows = _count_rows(dist)
    return _one_each(finite_floats(y, "y"), n_rows, "y"), check_sample_weight(sample_weight, n_rows)


def _share_below(y: Floats, dist: Distribution, weights: Floats, levels: Floats) -> Floats:
    """The weighted CDF of the PIT at `levels`, with each atom spread over its jump."""
    return pit_below(y, dist, levels) @ weights / weights.sum()


def _chance_band(probability: ArrayLike, weights: Floats) -> Floats:
    """Where 95% of observed shares lie, given the effective number of rows."""
    return chance_band(probability, as_counts(weights, "relative").sum())
