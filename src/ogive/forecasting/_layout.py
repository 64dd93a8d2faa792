"""What the columns of the user's long tables are, and how their rows become a panel."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from ogive._checks import require
from ogive._typing import Floats, Indices, Rows
from ogive.columns import (
    Calendar,
    Labels,
    Stamps,
    Times,
    collected,
    column_kind,
    column_names,
    count_rows,
    factorize,
    find_names,
    is_table,
    label_text,
    learn_calendar,
    missing_rows,
    name_key,
    native_columns,
    read_labels,
    read_numbers,
    read_times,
)
from ogive.forecasting._panel import Panel, label_order
from ogive.forecasting._spellings import joined_spellings, spelling_matters
from ogive.storage import schema

DEFAULT_SERIES = "unique_id"


@schema(
    "forecasting.Covariate",
    name="str",
    role="'fixed' | 'ahead' | 'past'",
    kind="str",
    levels="list[str]",
    has_blanks="bool",
)
@dataclass(frozen=True)
class Covariate:
    """A column that is fixed for a series, known ahead, or known only for the past.

    A panel holds a category as its place among the `levels`, and a date as seconds.
    """

    name: str
    role: str
    kind: str
    levels: list[str]
    has_blanks: bool

    @property
    def is_category(self) -> bool:
        return self.kind in ("category", "text")

    def read(self, column: Any) -> Floats:
        """A column as numbers. A label that is no level comes just after the levels."""
        if self.is_category:
            places = read_labels(column, self.name).among(self.levels)
            count = len(self.levels)
            return np.where(places == count, np.nan, np.minimum(places, count))
        if self.kind == "date":
            return read_times(column, self.name).seconds
        return _numbers(column, self.name)


@schema(
    "forecasting.SeriesLayout",
    series="str | None",
    time="str",
    target="str",
    covariates="list[forecasting.Covariate]",
    calendar="columns.Calendar",
    library="str",
    time_unit="str",
)
@dataclass(frozen=True)
class SeriesLayout:
    """What each column of the history is. `library` and `time_unit` are for writing tables."""

    series: str | None
    time: str
    target: str
    covariates: list[Covariate]
    calendar: Calendar
    library: str
    time_unit: str

    @classmethod
    def learn(
        cls, table: Rows, series: str | None, time: str, target: str, past: Sequence[str]
    ) -> Self:
        """Find the columns and the calendar. Covariates not in `past` count as known ahead."""
        columns = _columns(table, "history")
        names = list(columns)
        if series == DEFAULT_SERIES and DEFAULT_SERIES not in map(name_key, names):
            series = None
        wanted = [time, target, *([series] if series else []), *past]
        found = [names[place] for place in find_names(wanted, names, "history")]
        if len(set(found)) < len(found):
            raise ValueError(f"series, time, target and past must name different columns: {found}.")
        time, target, series = found[0], found[1], found[2] if series else None
        covariates = []
        for name in (name for name in names if name not in (series, time, target)):
            kind = column_kind(columns[name], name)
            levels = read_labels(columns[name], name).names if kind in ("category", "text") else []
            role, blanks = "past" if name in found else "ahead", missing_rows(columns[name]).any()
            covariates.append(Covariate(name, role, kind, levels, bool(blanks)))
        labels = _series_labels(columns, series, time)
        is_numbered = column_kind(columns[time], time) == "number"
        stamps = _stamps(columns[time], time, is_numbered, None)
        if isinstance(stamps, np.ndarray) and _are_packed_dates(stamps):
            raise ValueError(
                f"Column {time!r} seems to hold dates as numbers, such as {stamps[0]}. Write them "
                "as dates, such as 2024-01 or 2024-01-31."
            )
        labels, _ = joined_spellings(labels, _elapsed(stamps))
        calendar = learn_calendar(
            labels.codes,
            stamps,
            lambda row: _describe(labels.names[labels.codes[row]], stamps, row),
        )
        return cls(series, time, target, covariates, calendar, *_container(table, columns[time]))

    def with_fixed_covariates(self, *panels: Panel) -> Self:
        """The layout in which covariates that never change within a series are fixed."""
        covariates = []
        for row, covariate in enumerate(self.covariates, start=1):
            varies = any(panel.varies(row) for panel in panels)
            covariates.append(covariate if varies else replace(covariate, role="fixed"))
        return replace(self, covariates=covariates)

    def fill_fixed(self, panel: Panel) -> Panel:
        """The same panel, in which fixed covariates now hold through gaps."""
        for row, covariate in enumerate(self.covariates, start=1):
            if covariate.role == "fixed":
                panel.carry_forward(row)
        return panel

    def named(self, *roles: str) -> list[str]:
        """The covariates that have these roles."""
        return [each.name for each in self.covariates if each.role in roles]

    def read(
        self,
        table: Rows,
        label: str,
        needed: Sequence[str] | None = None,
        known: Panel | None = None,
    ) -> Panel:
        """A table's series. It must have the `needed` columns: by default, all but fixed ones.

        `known` are the series that its rows are to join, whose dates they keep to.
        """
        needed = [self.target, *self.named("ahead", "past")] if needed is None else needed
        columns = _columns(table, label)
        keys = {name_key(name) for name in columns}
        optional = [name for name in self.named("fixed") if name_key(name) in keys]
        wanted = [self.time, *([self.series] if self.series else []), *needed, *optional]
        given = list(columns.values())
        places = find_names(wanted, list(columns), label)
        columns = {name: given[place] for name, place in zip(wanted, places, strict=True)}

        labels, calendar = _series_labels(columns, self.series, self.time), self.calendar
        stamps = _stamps(columns[self.time], self.time, calendar.unit == "number", calendar.zone)
        if spelling_matters(labels.names) and not (known and spelling_matters(known.keys)):
            labels, joined = joined_spellings(labels, _elapsed(stamps))
            if joined and not known:
                warnings.warn(
                    f"Spellings in column {self.series!r} of {label} that never share a time are "
                    f"taken as one series: {joined[0]!r} is {joined[1]!r}.",
                    stacklevel=4,
                )
        series, n_series = labels.codes, len(labels.names)
        typed = _as_typed(columns[self.series], labels) if self.series else [""]
        phases, offsets = calendar.anchors(stamps, series, lately=True)
        if known is not None:
            owners = self.among(labels.names, typed, known)
            old = owners < len(known)
            phases[old], offsets[old] = known.phases[owners[old]], known.offsets[owners[old]]
        ticks, strays, exists, _ = calendar.locate(stamps, series, phases, offsets)
        if strays.any():
            row = int(strays.argmax())
            where = _describe(labels.names[series[row]], stamps, row)
            advice = " If the calendar has changed, fit again with the new rows." if known else ""
            raise ValueError(f"{label} has {where}, which is off the steps of {calendar}.{advice}")
        first, last = np.full(n_series, ticks.max()), np.full(n_series, ticks.min() - 1)
        np.minimum.at(first, series, ticks)
        np.maximum.at(last, series, ticks - ~exists)

        bounds, empty = np.zeros(n_series + 1, np.intp), np.empty((1 + len(self.covariates), 0))
        panel = Panel(labels.names, typed, phases, offsets, first, bounds, empty)
        panel = panel.spanning(first, last)
        if self.target in columns and not exists.all():
            row = int(exists.argmin())
            warnings.warn(
                f"Left out {np.sum(~exists):,} of the {len(exists):,} rows of {label}, first "
                f"{_describe(labels.names[series[row]], stamps, row)}: the series have had few or "
                f"no rows at that time of the week, so their steps are {calendar}.",
                stacklevel=4,
            )
        cells = panel.places(series, ticks)[exists]
        if (repeated := np.bincount(cells)[cells] > 1).any():
            row = int(np.flatnonzero(exists)[repeated.argmax()])
            where = _describe(labels.names[series[row]], stamps, row)
            advice = "" if self.series else ", or name the column that tells the series apart"
            raise ValueError(
                f"{label} has several rows for {where}. "
                f"Keep one or add them up{advice}. If the clocks went back, give the times a zone."
            )
        if self.target in columns:
            panel.y[cells] = _numbers(columns[self.target], self.target)[exists]
        for row, covariate in enumerate(self.covariates, start=1):
            if covariate.name in columns:
                panel.values[row, cells] = covariate.read(columns[covariate.name])[exists]
        return panel.select(label_order(panel.keys, panel.labels))

    def among(self, keys: list[str], labels: list[Any], panel: Panel) -> Indices:
        """The place in `panel` of each of these series, or a greater number if it has none."""
        are_text = any(isinstance(each, str) for each in labels)
        return Labels(keys, np.arange(len(keys)), self.series or "", are_text).among(panel.keys)

    def stamps(self, panel: Panel, series: Indices, ticks: Indices) -> Stamps:
        """The times of these ticks of these series."""
        return self.calendar.stamps(ticks, panel.phases[series], panel.offsets[series])

    def describe(self, panel: Panel, series: int, tick: int) -> str:
        """One step of one series in words."""
        stamps = self.stamps(panel, np.array([series]), np.array([tick]))
        return _describe(panel.keys[series], stamps, 0)


def _columns(table: Rows, label: str) -> dict[str, Any]:
    if not is_table(table := collected(table)):
        raise TypeError(
            f"{label} must be a frame or a dict of columns, with a row for each time, "
            f"got {type(table).__name__}."
        )
    if not count_rows(table):
        raise ValueError(f"{label} has no rows.")
    return dict(zip(column_names(table) or [], native_columns(table), strict=True))


def _container(table: Rows, times: Any) -> tuple[str, str]:
    """The table's library, and the NumPy unit of its times."""
    frame = nw.from_native(collected(table), eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return "dict", "D" if getattr(times, "dtype", None) == "datetime64[D]" else "us"
    dtype = nw.from_native(times, series_only=True).dtype
    unit = "D" if dtype == nw.Date else getattr(dtype, "time_unit", "us")
    return str(frame.implementation.value), unit


def _series_labels(columns: dict[str, Any], series: str | None, time: str) -> Labels:
    if series is None:
        return Labels([""], np.zeros(len(columns[time]), np.intp))
    labels = read_labels(columns[series], series)
    _require_present(labels, series)
    return labels


def _as_typed(column: Any, labels: Labels) -> list[Any]:
    """Each series' name as most of its rows have it."""
    codes, values = factorize(column)
    owners, commonest = np.empty(len(values), np.intp), np.empty(len(labels.names), np.intp)
    owners[codes], sizes = labels.codes, np.bincount(codes)
    rising = np.argsort(sizes, kind="stable")[np.sum(sizes == 0) :]
    commonest[owners[rising]] = rising
    return [_plain(values[code]) for code in commonest]


def _elapsed(stamps: Stamps) -> Indices:
    return stamps.instant.view(np.int64) if isinstance(stamps, Times) else stamps


def _stamps(column: Any, name: str, is_numbered: bool, zone: str | None) -> Stamps:
    if not is_numbered:
        times = read_times(column, name, zone)
        _require_present(times, name)
        return times
    numbers = read_numbers(column, name)
    _require_present(numbers, name)
    whole = (numbers == np.round(numbers)) & (np.abs(numbers) < 2**62)
    require(whole, numbers, f"Column {name!r}", "dates or whole numbers")
    return numbers.astype(np.int64)


def _are_packed_dates(numbers: Indices) -> bool:
    """Whether these are all like 202401 or all like 20240131, and would be misread as steps."""
    months = numbers // 100 if numbers.min() > 10**7 else numbers
    valid = (months > 180000) & (months < 220000) & (months % 100 >= 1) & (months % 100 <= 12)
    return bool(valid.all() and np.ptp(numbers // 100) and (numbers % 100 <= 31).all())


def _require_present(values: Any, name: str) -> None:
    if (missing := missing_rows(values)).any():
        raise ValueError(
            f"Column {name!r} is blank in {missing.sum():,} of its {len(missing):,} rows, "
            f"first in row {missing.argmax() + 1:,}."
        )


def _numbers(column: Any, name: str) -> Floats:
    values = read_numbers(column, name)
    require(~np.isinf(values), values, f"Column {name!r}", "finite or missing")
    return values


def _plain(value: Any) -> Any:
    """A label as a number or as text, which any table and the model file can hold."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if isinstance(value, str | int | float) else label_text(value)


def _describe(key: str, stamps: Stamps, row: int) -> str:
    when = label_text(stamps.clock[row]) if isinstance(stamps, Times) else f"time {stamps[row]}"
    return f"{when} of series {key!r}" if key else when
