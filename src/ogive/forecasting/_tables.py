"""Results, as tables of the same kind as the user's history."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive.columns import Times
from ogive.distributions import Distribution
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._panel import Panel


def readings(dist: Distribution, levels: list[float]) -> dict[str, Floats]:
    """The columns `mean`, `q0.1` and so on."""
    quantiles = zip(levels, dist.quantiles(levels).T, strict=True)
    return {"mean": dist.mean()} | {f"q{level:.12g}": values for level, values in quantiles}


def long_table(layout: SeriesLayout, panel: Panel, series: Indices, *parts: dict[str, Any]) -> Rows:
    """A table like the history, of the series' labels and then the parts' arrays or times."""
    names = [layout.series, *(name for part in parts for name in part)]
    if clash := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Rename the column {clash[0]!r}: the result has its own of that name.")
    columns = {name: column for part in parts for name, column in part.items()}
    if layout.series:
        kinds = set(map(type, panel.labels))
        labels = np.array(panel.labels if len(kinds) == 1 else panel.keys, dtype=object)
        labels = np.array(panel.labels) if kinds <= {int, float, bool} else labels
        columns = {layout.series: labels[series], **columns}
    return as_table(layout, columns)


def as_table(layout: SeriesLayout, columns: dict[str, Any]) -> Rows:
    """Arrays and times as a table of the history's kind."""
    zone = layout.calendar.zone
    times = [name for name, column in columns.items() if isinstance(column, Times)]
    for name in times:
        columns[name] = columns[name].instant.astype(f"datetime64[{layout.time_unit}]")
    if layout.library == "dict" and not (zone and times):
        return columns
    import pyarrow as pa

    arrays = {name: pa.array(column) for name, column in columns.items()}
    for name in times if zone else ():
        arrays[name] = arrays[name].cast(pa.timestamp(layout.time_unit, zone))
    if layout.library == "dict":
        return columns | {name: np.array(arrays[name].to_pylist(), object) for name in times}
    return nw.from_arrow(pa.table(arrays), backend=layout.library).to_native()  # type: ignore[arg-type]
