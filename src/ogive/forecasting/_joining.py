"""Joining later rows to a panel: new outcomes, or the covariates of the steps ahead."""

import numpy as np

from ogive._typing import Indices, Rows
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._panel import Panel


def with_new_rows(layout: SeriesLayout, panel: Panel, new: Panel) -> tuple[Panel, Indices, Indices]:
    """The panel with new rows and new series, and the series and ticks of the new outcomes."""
    owners = _owners(layout, panel, new, "new_rows")
    if len(unseen := np.flatnonzero(owners >= len(panel))):
        added = new.select(unseen)
        panel = Panel.joined([panel, added.spanning(added.first, added.first - 1)])
        owners = _owners(layout, panel, new, "new_rows")
    first, last = panel.first.copy(), panel.last
    first[owners] = np.minimum(first[owners], new.first)
    last[owners] = np.maximum(last[owners], new.last)
    merged = panel.spanning(first, last)
    series, ticks = new.cells()
    series, has_outcome = owners[series], ~np.isnan(new.y)
    places = merged.places(series, ticks)
    if (repeated := has_outcome & ~np.isnan(merged.y[places])).any():
        where = layout.describe(merged, series[repeated][0], ticks[repeated][0])
        raise ValueError(f"new_rows repeats {where}, whose outcome is known already.")
    merged.values[:, places] = np.where(np.isnan(new.values), merged.values[:, places], new.values)
    return layout.fill_fixed(merged), series[has_outcome], ticks[has_outcome]


def with_future(layout: SeriesLayout, panel: Panel, future: Rows | None, horizon: int) -> Panel:
    """The panel, carried on for `horizon` steps with the covariates that are known ahead."""
    if not (names := layout.named("ahead")):
        return panel
    if future is None:
        raise ValueError(
            f"future must give {', '.join(map(repr, names))} for the steps ahead. If a "
            "covariate is not known ahead, list it in past."
        )
    new = layout.read(future, "future", names, panel)
    owners = _owners(layout, panel, new, "future")
    sources = np.full(len(panel), -1)
    sources[owners[owners < len(panel)]] = np.flatnonzero(owners < len(panel))
    series = np.repeat(np.arange(len(panel)), horizon)
    ticks = (panel.last[:, None] + np.arange(1, horizon + 1)).ravel()
    sources = sources[series]
    absent = (sources < 0) | (ticks < new.first[sources]) | (ticks > new.last[sources])
    longer = panel.spanning(panel.first, panel.last + horizon)
    for row, covariate in enumerate(layout.covariates, start=1):
        if covariate.role == "ahead":
            values = new.at(row, np.maximum(sources, 0), ticks)
            lacking = absent | (np.isnan(values) & (not covariate.has_blanks))
            if lacking.any():
                where = layout.describe(panel, series[lacking][0], ticks[lacking][0])
                raise ValueError(
                    f"future lacks {covariate.name!r} for {where} ({lacking.sum():,} of the "
                    f"{len(lacking):,} steps ahead lack it)."
                )
            longer.values[row, longer.places(series, ticks)] = values
    return longer


def _owners(layout: SeriesLayout, panel: Panel, new: Panel, label: str) -> Indices:
    """The place in `panel` of each of the new series, or a greater number if it has none."""
    owners = layout.among(new.keys, new.labels, panel)
    known = np.flatnonzero(owners < len(panel))
    if (shared := np.bincount(owners[known]) > 1).any():
        raise ValueError(f"{label} spells series {panel.keys[shared.argmax()]!r} in two ways.")
    return owners
