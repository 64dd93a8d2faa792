"""Readying a window for the models: its start, its outliers and its gaps."""

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices, Mask

MANY_ZEROS = 0.25  # the share of them from which a series is intermittent
_FENCE = 2.0  # how far an outlier lies outside the middle 90% of a window, in widths of it
_LAUNCHED = 6  # outcomes in a row, none of them zero, that show earlier zeros to be before a launch


@kernel
def start_of(x: Floats) -> int:
    """The place of the first outcome or, if the series was launched later, of the first nonzero."""
    first = 0
    while first < len(x) and np.isnan(x[first]):
        first += 1
    launch = first
    while launch < len(x) and (x[launch] == 0 or np.isnan(x[launch])):
        launch += 1
    count = 0
    for value in x[launch:]:
        if value == 0:
            return first
        count += not np.isnan(value)
    return launch if count >= _LAUNCHED else first


@kernel
def draw_in_outliers(w: Floats, seen: Mask, periods: Indices) -> None:
    """Move lone wild values to a fence, so that one mistyped row does not rule the window.

    A value is lone unless one beside it, or a season away, is past that fence too. The latest is
    left, as it may start a new level.
    """
    ranked = np.sort(w[seen])
    tail = len(ranked) // 20 + 1
    if len(ranked) < 12 or ranked[tail] == ranked[-1 - tail]:
        return
    low, high = ranked[tail], ranked[-1 - tail]
    low, high = low - _FENCE * (high - low), high + _FENCE * (high - low)
    for t in range(len(w) - 1):
        if w[t] < low or w[t] > high:
            fence, lone = min(max(w[t], low), high), True
            for period in periods:
                for other in (t - period, t + period):
                    if 0 <= other < len(w) and (w[other] - fence) * (w[t] - fence) > 0:
                        lone = False
            if lone:
                w[t] = fence


@kernel
def interpolated(x: Floats, seen: Mask) -> Floats:
    """Straight lines across the gaps. The first and last values are there."""
    filled, last = x.copy(), 0
    for t in range(1, len(x)):
        if seen[t]:
            for gap in range(last + 1, t):
                filled[gap] = x[last] + (x[t] - x[last]) * (gap - last) / (t - last)
            last = t
    return filled
