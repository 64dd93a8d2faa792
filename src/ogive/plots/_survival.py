"""Predicted times to an event: survival curves, and their calibration under censoring."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from ogive._checks import count, nonnegative_number
from ogive.distributions import Distribution, require_distribution
from ogive.metrics import GroupSurvival, Lifetimes
from ogive.plots._style import INK, MAIN, MUTED, legend_above, literal, prepared

_MOST_CURVES = 50


def survival_curves(
    dist: Distribution,
    follow_up: float,
    *,
    until: float | None = None,
    labels: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The chance of outlasting each time, for up to 50 distributions.

    The curves end at the model's `follow_up`, or go on `until` a later time, dashed over a shaded
    ground, since that part is an extrapolation.

    >>> from matplotlib.figure import Figure
    >>> from ogive.distributions import Gamma
    >>> ax = survival_curves(Gamma(2.0, [1.0, 3.0]), 5, until=8, ax=Figure().subplots())
    >>> ax.get_legend_handles_labels()[1]
    ['extrapolated']
    """
    require_distribution(dist, "dist")
    dist = dist if dist.ndim else dist[None]
    if dist.ndim != 1 or not 0 < len(dist) <= _MOST_CURVES:
        raise ValueError(f"dist must hold 1 to {_MOST_CURVES} distributions, got {dist.shape}.")
    if labels is not None and len(labels) != len(dist):
        raise ValueError(f"labels must name each of {len(dist)} curves, got {len(labels)}.")
    known = nonnegative_number(follow_up, "follow_up")
    end = known if until is None else nonnegative_number(until, "until")
    ax = prepared(ax, "time", "chance of no event yet")
    times = np.linspace(0, min(known, end), 400)
    lines = ax.plot(times, dist.sf(times[:, None]))
    for line, label in zip(lines, () if labels is None else labels, strict=False):
        line.set_label(literal(label))
    if end > known:
        times = np.linspace(known, end, 100)
        for line, heights in zip(lines, dist[:, None].sf(times), strict=True):
            ax.plot(times, heights, "--", color=line.get_color())
        ax.axvspan(known, end, color=MUTED, alpha=0.15, linewidth=0, label="extrapolated")
    ax.set(xlim=(0, end or 1), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if labels is not None or end > known:
        legend_above(ax, ncols=3)
    return ax


def survival_calibration(
    y: ArrayLike,
    dist: Distribution,
    time: float,
    *,
    event: ArrayLike | None = None,
    bins: int = 5,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Kaplan-Meier survival to `time` against predicted, in `bins` groups by the prediction.

    Right predictions lie on the diagonal, within about 95% of the bars. A group that was not
    followed until `time` is left out.

    >>> from matplotlib.figure import Figure
    >>> from ogive.distributions import Gamma
    >>> dist = Gamma(2.0, [1.0, 2.0, 3.0])
    >>> ax = survival_calibration([1, 5, 4], dist, 3, event=[1, 0, 1], ax=Figure().subplots())
    >>> ax.get_xlabel()
    'predicted survival to 3'
    """
    rows, time = Lifetimes.read(y, event, sample_weight), nonnegative_number(time, "time")
    require_distribution(dist, "dist")
    if dist.shape != (len(rows),):
        raise ValueError(f"y has {len(rows)} rows, but the predictions have shape {dist.shape}.")
    survival, rows = dist.sf(time)[rows.weights > 0], rows[rows.weights > 0]
    levels = np.linspace(0, 1, count(bins, "bins") + 1)[1:]
    edges = np.quantile(survival, levels, weights=rows.weights, method="inverted_cdf")
    groups = GroupSurvival.of(rows, survival, time, np.searchsorted(edges, survival), "relative")
    return draw_group_survival(groups, time, ax)


def draw_group_survival(groups: GroupSurvival, time: float, ax: Axes | None) -> Axes:
    """Each group's observed survival to `time`, with its interval, against the predicted."""
    ax = prepared(ax, f"predicted survival to {time:.4g}", "observed (Kaplan-Meier)")
    ax.plot([0, 1], [0, 1], "--", color=INK, linewidth=1)
    ax.vlines(groups.predicted, groups.low, groups.high, color=MAIN, alpha=0.5)
    ax.plot(groups.predicted, groups.observed, "o", color=MAIN)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return ax
