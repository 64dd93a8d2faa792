"""The regular steps on which series are observed, found from their times.

A time becomes a *tick*, which counts steps, and a *phase*, which says where in its step it falls.
Each series has one phase, so weekly series may be dated on different weekdays.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.columns._times import MANY_ZONES, NO_ZONE, Times, read_times
from ogive.storage import schema

# Dates, or the whole numbers that stand in for them.
Stamps = Times | np.ndarray

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_WEEK = 7 * _DAY
_YEAR = 365.2425 * _DAY
_UNITS = {"week": _WEEK, "day": _DAY, "hour": 3600 * _SECOND, "minute": 60 * _SECOND}
_MONTH_END = 30  # a day of the month, counted from 0, that stands for the last one
_SPARSEST = 30  # steps between most rows, past which the times are not regular
_LONGEST_SEASON = 2_100
_RAREST = 0.2  # of weeks, up to which a step of the week is a stray
_MOST_DAYS = 4  # of each month, such as the 1st and the 15th
_MOVED = 3  # days by which a weekend or a holiday may move one of those


@schema(
    "columns.Calendar",
    unit="'number' | 'month' | 'clock' | 'instant'",
    step="int",
    zone="str",
    slots="int[:]",
)
@dataclass(frozen=True)
class Calendar:
    """Steps of `step` units: numbers, months, or microseconds of the clock or of elapsed time.

    `slots` lists the steps of the week that exist, such as business days or opening hours. It is
    empty if all do. With months, it lists the days of the month, from 0, if there are several.
    """

    unit: str
    step: int
    zone: str = NO_ZONE
    slots: Indices = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def learn(cls, series: Indices, stamps: Stamps, describe: Callable[[int], str]) -> Self:
        """The calendar of rows in any order. `describe(row)` names a row in an error."""
        elapsed = stamps.instant.view(np.int64) if isinstance(stamps, Times) else stamps
        order = np.lexsort((elapsed, series))
        follows = (np.diff(series[order]) == 0) & (np.diff(elapsed[order]) > 0)
        earlier, later = order[:-1][follows], order[1:][follows]

        def step_of(counts: Indices) -> int:
            return _common_step(counts[later] - counts[earlier], lambda k: describe(later[k]))

        if not isinstance(stamps, Times):
            return cls("number", step_of(stamps) if len(later) else 1)
        if not len(later):
            raise ValueError("No series has two different times, so the frequency is unknown.")
        clock = stamps.clock.view(np.int64)
        gaps = clock[later] - clock[earlier]
        zone = "UTC" if stamps.zone == MANY_ZONES else stamps.zone
        if gaps.min() >= 25 * _DAY:
            months, days = _months_and_days(stamps.clock)
            same_day = (days[later] == days[earlier]).all()
            in_weeks = not (gaps % _WEEK).any() and np.median(gaps) == gaps.min()
            if (months[later] > months[earlier]).all() and (same_day or not in_weeks):
                return cls("month", step_of(months), zone)
        in_days = gaps.min() > 0 and not (gaps % _DAY).any()
        if in_days and gaps.min() > _DAY and np.ptp(gaps) and (gaps % _WEEK).any():
            by_days = cls("month", 1, zone, _monthly_slots(stamps.clock))
            if len(by_days.slots):
                ticks, phases, _ = by_days.locate(stamps)
                steps = ticks[later] - ticks[earlier]
                if not phases.any() and steps.min() == np.median(steps) == 1:
                    return by_days
        step = step_of(clock if in_days else elapsed)
        if in_days and step == _DAY and gaps.min() > _WEEK:
            raise ValueError(
                f"The times are not evenly spaced: they are {gaps.min() // _DAY} or more days "
                f"apart, as at {describe(later[gaps.argmin()])}, but keep neither to one step nor "
                "to the same days of the month. Round the times, or add up the rows of each period."
            )
        if step <= _DAY and not _DAY % step:
            slots = _weekly_slots(np.unique(clock // step), _WEEK // step)
            if len(slots):
                return cls("clock", step, zone, slots)
        return cls("clock" if in_days else "instant", step, zone)

    def locate(self, stamps: Stamps) -> tuple[Indices, Indices, Mask]:
        """Each time's tick and phase, and whether the calendar has such a step at all."""
        exists = np.ones(len(stamps), dtype=bool)
        if not isinstance(stamps, Times):
            return *np.divmod(stamps, self.step), exists
        if self.unit == "month" and len(self.slots):
            return *self._nearest_slots(stamps.clock), exists
        if self.unit == "month":
            months = stamps.clock.astype("datetime64[M]").view(np.int64)
            return *np.divmod(months, self.step), exists
        moments = stamps.instant if self.unit == "instant" else stamps.clock
        ticks, phases = np.divmod(moments.view(np.int64), self.step)
        if len(self.slots):
            weeks, slots = np.divmod(ticks, _WEEK // self.step)
            ticks = weeks * len(self.slots) + np.searchsorted(self.slots, slots)
            exists = np.isin(slots, self.slots)
        return ticks, phases, exists

    def _nearest_slots(self, clock: np.ndarray) -> tuple[Indices, Indices]:
        """The ticks of the nearest days of the month, and as phases the days off them if many."""
        days, count = clock.astype("datetime64[D]").view(np.int64), len(self.slots)
        months = clock.astype("datetime64[M]").view(np.int64)
        near = months[:, None] * count + np.arange(-1, count + 1)
        off = days[:, None] - _day_in(near // count, self.slots[near % count])
        nearest = np.arange(len(days)), abs(off).argmin(axis=1)
        return near[nearest], np.where(abs(off[nearest]) > _MOVED, off[nearest], 0)

    def offsets(self, stamps: Stamps, series: Indices, n_series: int) -> Indices:
        """For each series, how long after the start of a month its rows are dated.

        With several days in a month, it is how long after the start of the day.
        """
        if self.unit != "month" or not isinstance(stamps, Times):
            return np.zeros(n_series, np.int64)
        days = _months_and_days(stamps.clock)[1] * (not len(self.slots))
        within = days * _DAY + stamps.clock.view(np.int64) % _DAY
        least, most = np.full(n_series, 32 * _DAY), np.zeros(n_series, np.int64)
        np.minimum.at(least, series, within)
        np.maximum.at(most, series, within)
        # Last business days become month ends. The 30th stays, though it ends some months.
        late = (least >= 24 * _DAY) & (most - least >= _DAY)
        is_30th = np.ones(n_series, dtype=bool)
        is_30th[series[days < 29]] = False
        plain_days = (stamps.clock - stamps.clock.astype("datetime64[M]")).view(np.int64) // _DAY
        is_30th[series[plain_days == 30]] = False
        return np.where(late & ~is_30th, most, least)

    def stamps(self, ticks: Indices, phases: Indices, offsets: Indices) -> Stamps:
        """The times of these ticks: the inverse of `locate`."""
        if len(self.slots):
            cycles, places = np.divmod(ticks, len(self.slots))
            if self.unit == "month":
                counts = (_day_in(cycles, self.slots[places]) + phases) * _DAY + offsets
                return read_times(counts.astype("datetime64[us]"), "time", self.zone)
            ticks = cycles * (_WEEK // self.step) + self.slots[places]
        counts = ticks * self.step + phases
        if self.unit == "number":
            return counts
        if self.unit == "month":
            counts = _day_in(counts, offsets // _DAY) * _DAY + offsets % _DAY
        moments = counts.astype("datetime64[us]")
        if self.unit == "instant" and self.zone:
            import pyarrow as pa

            moments = pa.array(moments, pa.timestamp("us", "UTC"))
        return read_times(moments, "time", self.zone)

    @property
    def steps_a_year(self) -> float:
        """How many steps make a year, or 0 if the times are numbers."""
        if self.unit in ("number", "month"):
            return 12 * (len(self.slots) or 1) / self.step if self.unit == "month" else 0.0
        return _YEAR / _WEEK * (len(self.slots) or _WEEK / self.step)

    @property
    def seasons(self) -> list[int]:
        """The steps in a day, a week, a month and a year, where those are useful cycles."""
        lengths = [self.steps_a_year, len(self.slots)]
        if self.unit in ("clock", "instant") and not _WEEK % self.step:
            week = len(self.slots) or _WEEK // self.step
            days = len(np.unique(self.slots * self.step // _DAY)) or 7
            lengths = [week / days, week, 52 * week]
        return sorted({round(n) for n in lengths if 2 <= n <= _LONGEST_SEASON})

    def cycles(self, stamps: Stamps) -> dict[str, Floats]:
        """Where the times fall in the day, week, month and year, if a step is shorter."""
        if not isinstance(stamps, Times) or self.steps_a_year <= 1:
            return {}
        clock = stamps.clock.view(np.int64)
        angle = 2 * np.pi * (clock % _YEAR) / _YEAR
        cycles = {"year sine": np.sin(angle), "year cosine": np.cos(angle)}
        if self.unit == "month" and len(self.slots):
            cycles["step of the month"] = self.locate(stamps)[0] % len(self.slots) * 1.0
        if self.unit != "month" and self.step < _WEEK:
            cycles["weekday"] = (clock // _DAY + 3) % 7.0
        if self.unit != "month" and self.step < _DAY:
            cycles["hour"] = clock % _DAY / _UNITS["hour"]
        return cycles

    def __str__(self) -> str:
        if self.unit == "number":
            return str(self.step)
        if self.unit == "month" and len(self.slots):
            *days, last = ("the last" if day == _MONTH_END else str(day + 1) for day in self.slots)
            return f"1/{len(self.slots)} month, on days {', '.join(days)} and {last}"
        units = {"year": 12, "quarter": 3, "month": 1} if self.unit == "month" else _UNITS
        name = next((name for name, size in units.items() if not self.step % size), "second")
        count = self.step / units.get(name, _SECOND)
        some = f", {len(self.slots)} a week" if len(self.slots) else ""
        return f"{count:g} {name}{'s' * (count != 1)}{some}"


def _weekly_slots(ticks: Indices, week: int) -> Indices:
    """The steps of a `week` on which the distinct, sorted `ticks` fall, or none if they use all.

    A step that is rare among steps that are nearly always there, such as one Saturday among
    business days, is left out, unless it has lately become regular.
    """
    slots, counts = np.unique(ticks % week, return_counts=True)
    weeks = np.ptp(ticks) // week + 1
    lately = np.bincount(ticks[ticks > ticks[-1] - 4 * week] % week, minlength=week)[slots]
    regular = (counts > _RAREST * counts.max()) | (lately >= 3)
    if counts[regular].mean() >= 0.75 * weeks:
        slots, counts = slots[regular], counts[regular]
    # Chance would hardly leave a slot empty in every week, if the others are full.
    return slots if len(slots) < week and counts.mean() >= max(2, weeks / 2) else slots[:0]


def _monthly_slots(clock: np.ndarray) -> Indices:
    """The days of the month, from 0, that most months have, if they are a few and well apart."""
    dates = np.unique(clock.astype("datetime64[D]"))
    months = dates.astype("datetime64[M]").view(np.int64)
    days = np.arange(_MONTH_END + 1)
    counts = np.sum(_day_in(months[:, None], days) == dates.view(np.int64)[:, None], axis=0)
    slots = days[counts > max(len(np.unique(months)) / 2, 1)]
    # A short month's last day counts for each later day too. Only the commonest of those is meant.
    late = slots[slots >= 27][::-1]
    slots = np.append(slots[slots < 27], late[np.argsort(-counts[late], kind="stable")[:1]])
    is_few = 2 <= len(slots) <= _MOST_DAYS
    return (
        slots if is_few and np.diff(slots, append=slots[0] + 31).min() > 2 * _MOVED else slots[:0]
    )


def _day_in(months: Indices, days: Indices) -> Indices:
    """Days since 1970 of these days, from 0, of these months, or of the last if they lack it."""
    start, end = (
        (months + k).astype("datetime64[M]").astype("datetime64[D]").view(np.int64) for k in (0, 1)
    )
    return np.minimum(start + days, end - 1)


def _months_and_days(clock: np.ndarray) -> tuple[Indices, Indices]:
    """Months since 1970, and days of the month from 0, with every last day alike."""
    days, months = clock.astype("datetime64[D]"), clock.astype("datetime64[M]")
    is_last = (days + 1).astype("datetime64[M]") > months
    return months.view(np.int64), np.where(is_last, _MONTH_END, (days - months).view(np.int64))


def _common_step(gaps: Indices, describe: Callable[[int], str]) -> int:
    """The longest step that divides every gap, unless a few stray times make it that short."""
    lengths, counts = np.unique(gaps, return_counts=True)
    step, usual = int(np.gcd.reduce(lengths)), lengths[counts.argmax()]
    if usual > step:
        strays = gaps % usual > 0
        if strays.mean() < 0.1 or np.median(gaps) > _SPARSEST * step:
            raise ValueError(
                f"The times are not evenly spaced: {describe(int(strays.argmax()))} is out of step "
                "with the rest. Round the times, or add up the rows of each period."
            )
    return step
