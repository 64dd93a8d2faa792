"""One figure for each group of rows, against the range that chance would give."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ogive._typing import Floats, Mask
from ogive.plots._style import ACCENT, INK, MAIN, MUTED, legend_above, literal, prepared


def against_chance(
    labels: Sequence[str], values: Floats, ideal: float, band: Floats, marked: Mask, ax: Axes
) -> Axes:
    """A dot for each group on a bar from `band[0]` to `band[1]`. `marked` dots stand out."""
    places = np.arange(len(labels))
    ax = prepared(ax)
    low, high = np.nan_to_num(band, nan=ideal, posinf=ideal, neginf=ideal)
    ax.barh(places, high - low, 0.6, low, color=MUTED, alpha=0.3, label="95% by chance")
    ax.use_sticky_edges = False
    ax.axvline(ideal, color=INK, linestyle="--", linewidth=1)
    ax.plot(values[~marked], places[~marked], "o", color=MAIN)
    if marked.any():
        ax.plot(values[marked], places[marked], "D", color=ACCENT, label="beyond chance")
    ax.set_yticks(places, [literal(label, 26) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
    legend_above(ax)
    return ax
