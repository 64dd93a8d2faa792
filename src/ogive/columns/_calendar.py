"""The steps on which series are observed: even ones, or those of a schedule.

A time becomes a *tick*, which counts steps. Each series has a *phase* and an *offset*, which say
where in their steps its times fall, so weekly series may be dated on different weekdays.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.columns._month_days import best_rules, days_in, describe_rules, months_of
from ogive.columns._times import NO_ZONE, Times, read_times
from ogive.storage import schema

# Dates, or the whole numbers that stand in for them.
Stamps = Times | np.ndarray

_SECOND = 1_000_000
DAY = 86_400 * _SECOND
WEEK = 7 * DAY
_YEAR = 365.2425 * DAY
_UNITS = {"week": WEEK, "day": DAY, "hour": 3600 * _SECOND, "minute": 60 * _SECOND}
_LONGEST_SEASON = 2_100
MOVED = 4  # days by which a holiday may move a row, as from Good Friday to the Tuesday after
_RECENT_DAYS = 320  # eleven months, of which six outvote the rest
_LATELY = 3  # steps in a row, which is more than holidays move


class Located(NamedTuple):
    """For each row, its tick and how it fits."""

    ticks: Indices
    strays: Mask  # it is out of step with its series
    exists: Mask  # the calendar has such a step of the week
    moved: Indices  # days after its step's usual date


@schema(
    "columns.Calendar",
    unit="'number' | 'clock' | 'instant' | 'week' | 'month'",
    step="int",
    zone="str",
    slots="int[:]",
)
@dataclass(frozen=True)
class Calendar:
    """Even steps of `step` units: numbers, or microseconds of the clock or of elapsed time.

    `slots` lists the steps of the week that exist, such as business days or opening hours. It is
    empty if all do.
    """

    unit: str
    step: int
    zone: str = NO_ZONE
    slots: Indices = field(default_factory=lambda: np.empty(0, np.int64))

    def anchors(
        self, stamps: Stamps, series: Indices, *, lately: bool = False
    ) -> tuple[Indices, Indices]:
        """The phase and the offset of each series. All that are numbered must have rows.

        They suit most of its rows, or with `lately` most of the last few, as when a pay day moves.
        """
        phases = self._counts(stamps)[_first_rows(series)] % self.step
        return phases, np.zeros_like(phases)

    def locate(self, stamps: Stamps, series: Indices, phases: Indices, offsets: Indices) -> Located:
        """The ticks of rows whose series have these phases and offsets."""
        ticks, within = np.divmod(self._counts(stamps), self.step)
        exists = np.ones(len(stamps), dtype=bool)
        if len(self.slots):
            weeks, slots = np.divmod(ticks, WEEK // self.step)
            ticks = weeks * len(self.slots) + np.searchsorted(self.slots, slots)
            exists = np.isin(slots, self.slots)
        return Located(ticks, within != phases[series], exists, np.zeros(len(ticks), np.int64))

    def _counts(self, stamps: Stamps) -> Indices:
        if not isinstance(stamps, Times):
            return stamps
        return (stamps.instant if self.unit == "instant" else stamps.clock).view(np.int64)

    def stamps(self, ticks: Indices, phases: Indices, offsets: Indices) -> Stamps:
        """The times of ticks that each have a phase and an offset: the inverse of `locate`."""
        if len(self.slots):
            weeks, places = np.divmod(ticks, len(self.slots))
            ticks = weeks * (WEEK // self.step) + self.slots[places]
        counts = ticks * self.step + phases
        if self.unit == "number":
            return counts
        moments = counts.astype("datetime64[us]")
        if self.unit == "instant" and self.zone:
            import pyarrow as pa

            moments = pa.array(moments, pa.timestamp("us", "UTC"))
        return read_times(moments, "time", self.zone)

    @property
    def steps_a_year(self) -> float:
        """How many steps make a year, or 0 if the times are numbers."""
        return (self.unit != "number") * _YEAR / WEEK * (len(self.slots) or WEEK / self.step)

    @property
    def seasons(self) -> list[int]:
        """The steps in a day, a week, a month, a quarter and a year, where those are cycles."""
        return sorted({round(n) for n in self._cycle_lengths() if 2 <= n <= _LONGEST_SEASON})

    def _cycle_lengths(self) -> list[float]:
        if self.unit == "number" or WEEK % self.step:
            return [self.steps_a_year]
        week = len(self.slots) or WEEK // self.step
        return [week / (len(np.unique(self.slots * self.step // DAY)) or 7), week, 52 * week]

    def cycles(self, stamps: Stamps, ticks: Indices) -> dict[str, Floats]:
        """Where the times fall in the day, week, month and year, if a step is shorter."""
        if not isinstance(stamps, Times) or self.steps_a_year <= 1:
            return {}
        clock = stamps.clock.view(np.int64)
        angle = 2 * np.pi * (clock % _YEAR) / _YEAR
        cycles = {"year sine": np.sin(angle), "year cosine": np.cos(angle)}
        return cycles | self._short_cycles(clock, ticks)

    def _short_cycles(self, clock: Indices, ticks: Indices) -> dict[str, Floats]:
        cycles: dict[str, Any] = {"weekday": (clock // DAY + 3) % 7.0} if self.step < WEEK else {}
        return cycles | ({"hour": clock % DAY / _UNITS["hour"]} if self.step < DAY else {})

    def __str__(self) -> str:
        if self.unit == "number":
            return str(self.step)
        name = next((name for name, size in _UNITS.items() if not self.step % size), "second")
        some = f", {len(self.slots)} a week" if len(self.slots) else ""
        return _counted(self.step / _UNITS.get(name, _SECOND), name) + some


@schema("columns.Schedule", rules="int[:]", phase="int", lean="int")
@dataclass(frozen=True, kw_only=True)
class Schedule(Calendar):
    """Cycles of `step` weeks or months, with steps `slots` days after the days that `rules` name.

    A rule is a weekday, or one of `_month_days`. With one step in a cycle, each series has its own
    rule and phase, and `rules` holds the usual one. With several, all share `rules` and `phase`.
    An offset is a series' rule, as so many days, plus its time of day. A row that a holiday moved
    belongs to the step nearest to `lean` days after it.
    """

    rules: Indices
    phase: int = 0
    lean: int = 0

    def anchors(
        self, stamps: Stamps, series: Indices, *, lately: bool = False
    ) -> tuple[Indices, Indices]:
        days, times = np.divmod(self._counts(stamps), DAY)
        first = _first_rows(series)
        earliest = times[first]
        np.minimum.at(earliest, series, times)
        if len(self.slots) > 1:
            return np.full(len(first), self.phase), earliest
        if self.unit == "month":
            last = days[first]
            np.maximum.at(last, series, days)
            is_recent = lately & (last[series] - days < _RECENT_DAYS * self.step)
            rules = best_rules(days, series, self.rules[0], 1 + len(days) * is_recent)
        else:
            votes = np.bincount(7 * series + days % 7, minlength=7 * len(first)).reshape(-1, 7)
            rules = (2 * votes + (np.arange(7) == self.rules[0])).argmax(axis=1)
        return self._periods(days[first], rules) % self.step, rules * DAY + earliest

    def locate(self, stamps: Stamps, series: Indices, phases: Indices, offsets: Indices) -> Located:
        days, rules = self._counts(stamps) // DAY, (offsets // DAY)[series]
        if len(self.slots) > 1:
            span = self.span(days)
            usual = np.maximum.accumulate(self.days(span))
            ticks = span[np.searchsorted(usual[:-1] + usual[1:], 2 * days)]
            moved = days - self.days(ticks)
            strays = abs(moved) > MOVED
        else:
            ticks, within = np.divmod(periods := self._periods(days, rules), self.step)
            moved, strays = days - self._named(rules, periods), within != phases[series]
        # Months may be dated loosely, but only holidays move weeks, and those to business days.
        is_far = abs(moved) > (MOVED if self.unit == "month" else 0)
        if is_far.any():
            last = np.full(len(phases), ticks.min())
            np.maximum.at(last, series, ticks)
            lately = is_far & (ticks > last[series] - _LATELY)
            strays |= lately & (np.bincount(series, lately)[series] >= _LATELY)
            strays |= is_far & (self.unit == "week") & ~np.is_busday(days.astype("datetime64[D]"))
        return Located(ticks, strays, np.ones(len(days), dtype=bool), moved)

    def _periods(self, days: Indices, rules: Indices) -> Indices:
        """The weeks or months that these days belong to."""
        if self.unit == "month":
            return months_of(days, rules)
        return (days - rules + self.lean + 3) // 7

    def _named(self, rules: Indices, periods: Indices) -> Indices:
        return days_in(rules, periods) if self.unit == "month" else 7 * periods + rules

    def span(self, days: Indices) -> Indices:
        """Ticks that reach past both ends of these days."""
        ends = np.array([days.min(), days.max()]) * DAY / _YEAR * self.steps_a_year
        return np.arange(int(ends[0]) - 3 * len(self.slots), int(ends[1]) + 3 * len(self.slots))

    def days(self, ticks: Indices) -> Indices:
        """The days of these ticks, where all series share them."""
        cycles, places = np.divmod(ticks, len(self.slots))
        return self._named(self.rules[places], cycles * self.step + self.phase) + self.slots[places]

    def stamps(self, ticks: Indices, phases: Indices, offsets: Indices) -> Stamps:
        rules, times = np.divmod(offsets, DAY)
        is_shared = len(self.slots) > 1
        days = self.days(ticks) if is_shared else self._named(rules, ticks * self.step + phases)
        return read_times((days * DAY + times).astype("datetime64[us]"), "time", self.zone)

    @property
    def steps_a_year(self) -> float:
        return (12 if self.unit == "month" else _YEAR / WEEK) * len(self.slots) / self.step

    def _cycle_lengths(self) -> list[float]:
        """A fiscal year of twelve periods repeats each quarter."""
        is_fiscal = len(self.slots) == self.step == 12
        return [3 if is_fiscal else len(self.slots), self.steps_a_year]

    def _short_cycles(self, clock: Indices, ticks: Indices) -> dict[str, Floats]:
        if len(self.slots) == 1:
            return {}
        return {"step of the cycle": (ticks % self.seasons[0]).astype(float)}

    def __str__(self) -> str:
        if self.slots.any():
            return f"fiscal periods, {self.seasons[-1]} a year"
        if len(self.slots) > 1:
            return f"1/{len(self.slots)} month, on {describe_rules(self.rules)}"
        units = {"year": 12, "quarter": 3, "month": 1} if self.unit == "month" else {"week": 1}
        name = next(name for name, size in units.items() if not self.step % size)
        return _counted(self.step / units[name], name)


def _first_rows(series: Indices) -> Indices:
    first = np.empty(series.max() + 1, np.intp)
    first[series[::-1]] = np.arange(len(series))[::-1]
    return first


def _counted(count: float, unit: str) -> str:
    return f"{count:g} {unit}{'s' * (count != 1)}"
