"""The monthly cycle of daily series, such as pay days, which is no whole number of steps."""

import numpy as np

from ogive._typing import Floats, Indices
from ogive.columns import Times
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._panel import Panel

_LEAST_MONTHS, _MONTHS = 4, 12
_WEEKS = np.array([-3, -2, -1, 1, 2, 3])  # away from a day, to those that it is compared with
_LAST_DAYS = 2  # which count from the month's end, so that its last is always the same day
_EVIDENCE = 3.0  # standard errors, within which an effect is dropped


def month_effects(
    layout: SeriesLayout,
    panel: Panel,
    series: Indices,
    origins: Indices,
    targets: Indices,
    week: int,
) -> Floats:
    """How far each target's day of the month has lately stood above the same weekdays around it.

    `series` and `origins` are (n, 1), and `targets` is (n, k). A `week` has so many days.
    """
    span = np.arange(origins.min() - 31 * (_MONTHS + 3), targets.max() + 32)
    times = layout.stamps(panel, 0 * span, span)
    assert isinstance(times, Times)
    months = times.clock.astype("datetime64[M]")
    starts = np.append(span[np.unique(months, return_index=True)[1]], span[-1] + 1)
    month = np.searchsorted(starts, targets, side="right") - 1
    is_late = starts[month + 1] - targets <= _LAST_DAYS
    day = targets - starts[month + is_late]

    known = origins - _WEEKS.max() * week  # the last day whose later weeks have passed
    latest = np.searchsorted(starts, known - day, side="right") - 1
    excess = np.empty((_MONTHS, *targets.shape))
    for back in range(_MONTHS):
        ticks = starts[latest - back] + day
        around = panel.at(0, series, ticks + week * _WEEKS[:, None, None])
        excess[back] = panel.at(0, series, ticks) - np.median(around, axis=0)

    count = np.count_nonzero(~np.isnan(excess), axis=0)
    mean = np.nansum(excess, axis=0) / np.maximum(count, 1)
    variance = np.nansum((excess - mean) ** 2, axis=0) / np.maximum(count * (count - 1), 1)
    noise = _EVIDENCE**2 * variance
    return (count >= _LEAST_MONTHS) * mean * (1 - noise / np.maximum(mean**2, noise + 1e-300))
