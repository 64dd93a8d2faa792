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
def _ranked(x: Floats, rank: int) -> float:
    """`sorted(x)[rank]`, by Hoare's selection, which reorders `x`. Numba's sort compiles slowly."""
    first, last = 0, len(x) - 1
    while first < last:
        pivot, up, down = x[(first + last) // 2], first, last
        while up <= down:
            while x[up] < pivot:
                up += 1
            while x[down] > pivot:
                down -= 1
            if up <= down:
                x[up], x[down], up, down = x[down], x[up], up + 1, down - 1
        first, last = up if down < rank else first, down if rank < up else last
    return x[rank]


@kernel
def draw_in_outliers(w: Floats, seen: Mask, periods: Indices) -> None:
    """Move lone wild values to a fence, so that one mistyped row does not rule the window.

    A value is lone unless one beside it, or a season away, is past that fence too. The latest is
    left, as it may start a new level.
    """
    values, count = np.empty(len(w)), 0
    for t in range(len(w)):
        values[count] = w[t]
        count += int(seen[t])
    if count < 12:
        return
    tail = count // 20 + 1
    low, high = _ranked(values[:count], tail), _ranked(values[:count], count - 1 - tail)
    if low == high:
        return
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
