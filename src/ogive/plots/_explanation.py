"""How one row's prediction comes about."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ogive.plots._style import ACCENT, INK, MAIN, MUTED, literal, prepared, with_others

_MOST_BARS = 12


def explanation(parts: Any, row: int = 0, *, ax: Axes | None = None) -> Axes:
    """A waterfall from the baseline to one row's prediction, from what `explain` returned.

    The largest shares come first. Beyond 12, the smallest share one bar.
    """
    values = parts.values[row]
    order = np.argsort(-np.abs(values), kind="stable")
    bars = [(literal(parts.columns[k]), values[k]) for k in order if values[k]]
    bars = with_others(bars, _MOST_BARS)
    shares = np.array([share for _, share in bars])
    ends, places = parts.baseline + np.r_[0, np.cumsum(shares)], np.arange(len(bars) + 2)
    ax = prepared(ax, "prediction")
    ax.use_sticky_edges = False
    drawn = ax.barh(places[1:-1], shares, 0.7, ends[:-1], color=np.where(shares > 0, ACCENT, MAIN))
    ax.bar_label(drawn, [f"{share:+.3g}" for share in shares], padding=3, fontsize="small")
    ax.vlines(ends, places[:-1], places[1:], color=MUTED, linewidth=0.8, zorder=0)
    ax.plot(ends[[0, -1]], places[[0, -1]], "o", color=INK)
    names = [f"baseline {ends[0]:.4g}", *(name for name, _ in bars), f"prediction {ends[-1]:.4g}"]
    ax.set_yticks(places, names)
    ax.margins(x=0.2)
    ax.set_ylim(len(bars) + 1.6, -0.6)
    return ax
