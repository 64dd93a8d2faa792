"""Pooled quantiles as a hub wants them: its levels, its bounds and its columns."""

import os
from collections.abc import Mapping
from datetime import timezone
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import finite_floats, require
from ogive._typing import Floats
from ogive.columns import is_table, read_times
from ogive.frames import write_table
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._tables._coded import CodedColumn

# The 23 levels that epidemic hubs ask for.
HUB_LEVELS = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]


def choose_levels(forecasts: Forecasts, levels: ArrayLike | None) -> Floats:
    """The quantile levels to write: those given, the hub's, the members' or else `HUB_LEVELS`."""
    if levels is None:
        usual = forecasts.members.usual_levels()
        usual = None if usual is None or len(usual) == 1 else usual
        found = next(
            each for each in (forecasts.last_rules().levels, usual, HUB_LEVELS) if each is not None
        )
        # A parametric member has no finite minimum and maximum to give.
        bounded = all(block._is_polyline for block in forecasts.members.blocks)
        return found if bounded else found[(found > 0) & (found < 1)]
    chosen = np.unique(finite_floats(levels, "levels"))
    require((chosen > 0) & (chosen < 1), chosen, "levels", "between 0 and 1")
    if not chosen.size:
        raise ValueError("levels must hold at least one level.")
    return chosen


def as_submitted(values: Floats, forecasts: Forecasts) -> Floats:
    """The (n, k) values within each round's bounds, and rounded where it asks for counts."""
    values = values.copy()
    for time, rows in forecasts.rounds() if forecasts.rules.by_round else [(np.nan, slice(None))]:
        rules = forecasts.rules_at(time)
        own = np.round(values[rows]) if rules.integer else values[rows]
        values[rows] = np.clip(own, rules.minimum, rules.maximum)
    return values


def long_table(forecasts: Forecasts, levels: Floats, values: Floats) -> dict[str, np.ndarray]:
    """The (n, k) quantiles of the tasks, with one row each."""
    columns = {
        forecasts.rules.spellings.get(name, name): _as_written(each).repeat(len(levels))
        for name, each in forecasts.tasks.items()
    }
    whole = forecasts.last_rules().integer and np.all(values == np.round(values))
    return columns | {
        "output_type": np.full(values.size, "quantile", dtype=object),
        "output_type_id": np.tile(levels, len(values)),
        "value": values.ravel().astype(np.int64 if whole else np.float64),
    }


def _as_written(column: CodedColumn) -> np.ndarray:
    """The column as an array. NumPy's dates have no zone, so zoned times are ISO text."""
    if not column.zone:
        return column.array()
    times = read_times(column.names, "", column.zone)
    texts = [
        clock and clock.replace(tzinfo=timezone(clock - instant)).isoformat()
        for clock, instant in zip(times.clock.tolist(), times.instant.tolist(), strict=True)
    ]
    return np.array(texts, dtype=object)[column.codes]


def frame_like(example: Any, columns: dict[str, np.ndarray], forecasts: Forecasts) -> Any:
    """A long table as a frame of the same library as `example`, if that is a frame.

    Its times get the zones that they have in `forecasts`.
    """
    if isinstance(example, Mapping) or not is_table(example):
        return columns
    zones = {name: column.zone for name, column in forecasts.tasks.items() if column.zone}
    columns = columns | {name: read_times(columns[name], name, "UTC").instant for name in zones}
    plain = {
        name: each.tolist() if each.dtype == object else each for name, each in columns.items()
    }
    frame = nw.from_dict(plain, backend=nw.get_native_namespace(example))
    for name, zone in zones.items():
        instants = nw.col(name).dt.replace_time_zone("UTC")
        # A bare offset is no zone to every library.
        frame = frame.with_columns(instants.dt.convert_time_zone(zone) if "/" in zone else instants)
    return frame.to_native()


def write_forecasts(columns: Mapping[str, np.ndarray], path: str | os.PathLike[str]) -> None:
    """Write a long table to a file with the hubverse's types: dates, and 32-bit horizons.

    >>> import pathlib, tempfile
    >>> table = {"reference_date": np.array(["2025-01-04"], "datetime64[D]"), "value": [1.5]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_forecasts(table, path := pathlib.Path(folder, "pooled.csv"))
    ...     path.read_text().split()
    ['reference_date,value', '2025-01-04,1.5']
    """
    write_table({name: _hub_type(name, np.asarray(each)) for name, each in columns.items()}, path)


def _hub_type(name: str, column: np.ndarray) -> np.ndarray:
    """Whole numbers as 32-bit integers, unless they are values that came as floats."""
    if column.dtype.kind != "i" and (column.dtype.kind != "f" or name == "value"):
        return column
    missing = np.isnan(column)
    known = np.where(missing, 0, column)
    whole = np.all((known == np.round(known)) & (abs(known) < 2**31))
    return np.ma.array(known.astype(np.int32), mask=missing) if whole else column
