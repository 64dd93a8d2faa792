"""Dask frames whose partitions each hold whole series."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ogive._typing import Rows
from ogive.columns import Labels, column_names, find_names, name_key
from ogive.forecasting._layout import DEFAULT_SERIES, SeriesLayout
from ogive.forecasting._panel import Panel
from ogive.forecasting._spellings import joined_spellings

_SAMPLED_SERIES = 6_000


def read_partitions(
    frame: Any,
    series: str | None,
    learn: Callable[[Rows], SeriesLayout],
    kept: Callable[[SeriesLayout], int],
) -> tuple[SeriesLayout, Panel, Panel]:
    """The layout, a sample of whole series to learn from, and the `kept` last steps of them all."""
    import dask

    names = column_names(frame._meta) or []
    if series is None or (series == DEFAULT_SERIES and series not in map(name_key, names)):
        layout = learn(table := frame.compute())
        panel = layout.read(table, "history")
        return layout, panel, panel
    [place] = find_names([series], names, "history")
    pieces, count = frame.to_delayed(), -(-_SAMPLED_SERIES // frame.npartitions)
    samples = dask.compute(*(dask.delayed(_sample)(piece, place, count) for piece in pieces))
    layout = learn(sample := nw.concat(map(nw.from_native, samples)).to_native())
    parts = dask.compute(*(dask.delayed(_read)(piece, layout, kept(layout)) for piece in pieces))
    recent = Panel.joined([part for part in parts if part is not None])
    [(key, times)] = Counter(recent.keys).most_common(1)
    if times > 1:
        raise ValueError(
            f"Series {key!r} is spread over {times} partitions, but each must hold whole series. "
            f"Pass history.shuffle(on={series!r})."
        )
    owners, ticks = recent.cells()
    seen = ~np.isnan(recent.y)
    if joined := joined_spellings(Labels(recent.keys, owners[seen], series), ticks[seen])[1]:
        raise ValueError(
            f"{joined[0]!r} and {joined[1]!r} seem to be one series, but lie in different "
            f"partitions. Spell them alike, and then pass history.shuffle(on={series!r})."
        )
    return layout, layout.read(sample, "history"), recent


def _sample(piece: Any, place: int, count: int) -> Any:
    """The rows of up to `count` of a partition's series, evenly spaced."""
    labels = piece.iloc[:, place]
    distinct = labels.drop_duplicates().sort_values()
    return piece[labels.isin(distinct.iloc[:: max(-(-len(distinct) // count), 1)])]


def _read(piece: Any, layout: SeriesLayout, kept: int) -> Panel | None:
    return layout.read(piece, "history").recent(kept) if len(piece) else None


def map_series(function: Callable[[Panel], Rows], panel: Panel, count: int) -> Any:
    """A lazy frame of `function`'s tables, for `count` partitions of whole series."""
    import dask
    import dask.dataframe

    groups = np.array_split(np.arange(len(panel)), min(count, len(panel)))
    task = dask.delayed(function, pure=False)
    pieces = [task(dask.delayed(panel.select(group), traverse=False)) for group in groups]
    meta = function(panel.select(groups[0][:1])).iloc[:0]
    return dask.dataframe.from_delayed(pieces, meta=meta, verify_meta=False)
