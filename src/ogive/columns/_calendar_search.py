"""Finding the calendar of some times: of a few candidates, the one that tells them most briefly.

A candidate costs nats for its own description, and more for each row that it lacks, moves or cannot
place. If the cheapest cannot place a row, that is an error: a costlier one would only hide it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ogive._typing import Indices, Mask
from ogive.columns._calendar import DAY, MOVED, WEEK, Calendar, Located, Schedule, Stamps
from ogive.columns._month_days import (
    COSTS,
    ROLLS,
    RULES,
    best_rules,
    days_in,
    distinct,
    make_rule,
    months_of,
    rule_days,
)
from ogive.columns._times import MANY_ZONES, Times

_SPARSEST = 30  # steps between most rows, past which the times are not regular
_RAREST = 0.2  # of weeks, up to which a step of the week is a stray
_MOST_DAYS = 10  # of each month, such as the 1st and the 15th
_SAMPLED_SERIES = 100
_WEEKDAYS_REPEAT = 28 * 366  # days
_FISCAL_WEEKS = ([4, 4, 5] * 4, [4, 5, 4] * 4, [5, 4, 4] * 4, [13] * 4, [4] * 13)
_YEAR_ENDS = (-4, -1, -3, 1)  # days of a month, nearest which fiscal years end or begin
_MOVE_COST, _DAY_COST, _QUARTER_COST, _YEAR_COST = 6.0, np.log(31), 6.0, 10.0


class _Placement(NamedTuple):
    cost: float
    calendar: Calendar
    stray: int | None  # a row that it cannot place


_Proposal = Callable[["_Rows"], Iterator[_Placement]]


class _UnevenError(ValueError):
    """The times have no common step."""


def learn_calendar(series: Indices, stamps: Stamps, describe: Callable[[int], str]) -> Calendar:
    """The calendar of rows in any order. `describe(row)` names a row in an error."""
    elapsed = stamps.instant.view(np.int64) if isinstance(stamps, Times) else stamps
    order = np.lexsort((elapsed, series))
    follows = (np.diff(series[order]) == 0) & (np.diff(elapsed[order]) > 0)
    rows = _Rows(series, stamps, order[:-1][follows], order[1:][follows], describe)
    if not isinstance(stamps, Times):
        return Calendar("number", rows.common_step(stamps) if follows.any() else 1)
    if not follows.any():
        raise ValueError("No series has two different times, so the frequency is unknown.")
    # Schedules have a few steps a month, each on a day of its own.
    if rows.day_gaps.min() < 1 or rows.day_gaps.mean() < 2:
        return _even(rows)
    rows, found, error = rows.sample(), list[_Placement](), None
    # A row four days from its step is nearer another, so weeks are tried with each lean.
    weeks: list[_Proposal] = [partial(_weeks, lean=lean) for lean in (0, 1, -1)]
    for propose in (_months, *weeks, _even_steps, _days_of_months, _fiscal_periods):
        try:
            found += propose(rows)
        except _UnevenError as uneven:
            error = error or uneven
        if propose is _even_steps and any(each.cost <= _QUARTER_COST for each in found):
            break  # the rest cost more
    if not found:
        raise ValueError(str(error))
    _, calendar, stray = min(found, key=lambda each: each.cost)
    if stray is not None:
        cause = f"{describe(stray)} is out of step with the rest, whose steps are {calendar}"
        raise ValueError(str(_uneven(cause)))
    return calendar


def _uneven(cause: str) -> _UnevenError:
    return _UnevenError(
        f"The times are not evenly spaced: {cause}. Round the times, give them the zone whose "
        "clock they follow, or add up the rows of each period."
    )


@dataclass
class _Rows:
    """Times, of which each `later` row comes next in its series after an `earlier` one."""

    series: Indices
    stamps: Stamps
    earlier: Indices
    later: Indices
    describe: Callable[[int], str]

    @property
    def times(self) -> Times:
        assert isinstance(self.stamps, Times)
        return self.stamps

    @property
    def zone(self) -> str:
        return "UTC" if self.times.zone == MANY_ZONES else self.times.zone

    @cached_property
    def days(self) -> Indices:
        return self.times.clock.view(np.int64) // DAY

    @cached_property
    def dates(self) -> Indices:
        return distinct(self.days)[0]

    @property
    def weekday(self) -> int:
        return int(np.bincount(self.days % 7).argmax())

    @cached_property
    def day_gaps(self) -> Indices:
        return self.gaps(self.days)

    def gaps(self, counts: Indices) -> Indices:
        return counts[self.later] - counts[self.earlier]

    def sample(self) -> "_Rows":
        """Some evenly spaced series, and enough others to show every date and every gap."""
        chosen = np.zeros(self.series.max() + 1, dtype=bool)
        chosen[:: -(-len(chosen) // _SAMPLED_SERIES)] = True
        for values, owners in ((self.days, self.series), (self.day_gaps, self.series[self.later])):
            witnesses = np.full(np.ptp(values) + 1, -1)
            witnesses[values - values.min()] = owners
            chosen[witnesses[witnesses >= 0]] = True
        kept = np.flatnonzero(is_kept := chosen[self.series])
        pairs = is_kept[self.later]
        earlier, later = (np.searchsorted(kept, row[pairs]) for row in (self.earlier, self.later))
        series = distinct(self.series[kept])[1]
        return _Rows(series, self.stamps[kept], earlier, later, lambda k: self.describe(kept[k]))

    def common_step(self, counts: Indices) -> int:
        """The longest step that divides every gap, unless a few stray times make it that short."""
        gaps = self.gaps(counts)
        lengths, often = np.unique(gaps[gaps > 0], return_counts=True)
        step, usual = int(np.gcd.reduce(lengths)), lengths[often.argmax()]
        if usual > step:
            strays = gaps % usual > 0
            if strays.mean() < 0.1 or np.median(gaps) > _SPARSEST * step:
                where = self.describe(self.later[strays.argmax()])
                raise _uneven(f"{where} is out of step with the rest")
        return step

    def locate(self, calendar: Calendar) -> Located:
        anchors = calendar.anchors(self.stamps, self.series)
        return calendar.locate(self.stamps, self.series, *anchors)

    def judge(
        self, calendar: Calendar, places: Located, cost: float, step: int = 1
    ) -> Iterator[_Placement]:
        """The candidate with every `step`th of these ticks, if most rows are on their days."""
        ticks, strays, exists, moved = places
        gaps = self.gaps(ticks) // step
        if isinstance(calendar, Schedule):
            shared = gaps < 1
            one, other = self.earlier[shared], self.later[shared]
            strays[np.where(abs(moved[one]) > abs(moved[other]), one, other)] = True
            is_monthly = calendar.unit == "month" and len(calendar.slots) == 1
            if np.mean(strays | (abs(moved) > MOVED * is_monthly)) >= 0.5:
                return
            # A schedule has one time of day, so even steps that explain the others are better.
            cost += _MOVE_COST * self.gaps(self.times.clock.view(np.int64) % DAY).any()
        odd = np.sum(moved != 0) + np.sum(abs(moved) > MOVED) + 2 * np.sum(strays | ~exists)
        nats = 2 * np.log(gaps[gaps > 1]).sum() + _MOVE_COST * odd
        # Series that share their dates are one witness.
        cost += 2 * np.log(step) + nats * len(self.dates) / len(self.days)
        stray = int(strays.argmax()) if strays.any() else None
        yield _Placement(cost, replace(calendar, step=calendar.step * step), stray)


def _even(rows: _Rows) -> Calendar:
    clock = rows.times.clock.view(np.int64)
    gaps = rows.gaps(clock)
    in_days = gaps.min() > 0 and not (gaps % DAY).any()
    step = rows.common_step(clock if in_days else rows.times.instant.view(np.int64))
    if in_days and _never_close(gaps, step):
        raise _uneven(
            f"they are {gaps.min() // DAY} or more days apart, as at "
            f"{rows.describe(rows.later[gaps.argmin()])}, but keep neither to one step nor to the "
            "same days of the month"
        )
    if step <= DAY and not DAY % step:
        slots = _weekly_slots(np.unique(clock // step), WEEK // step)
        if len(slots):
            return Calendar("clock", step, rows.zone, slots)
    return Calendar("clock" if in_days else "instant", step, rows.zone)


def _never_close(gaps: Indices, step: int) -> bool:
    """Whether a day or a week divides the gaps, but is too short to be the series' step."""
    return bool(gaps.min() > {DAY: WEEK, WEEK: 3 * WEEK}.get(step, np.inf))


def _even_steps(rows: _Rows) -> Iterator[_Placement]:
    calendar = _even(rows)
    cost = 2 * np.log(max(calendar.step / DAY, 1)) + _DAY_COST * bool(len(calendar.slots))
    yield from rows.judge(calendar, rows.locate(calendar), cost)


def _months(rows: _Rows) -> Iterator[_Placement]:
    """Every so many months, by a rule for each series."""
    if np.mean(rows.day_gaps >= 28 - MOVED) > 1 / 2:
        rules = best_rules(rows.days, 0 * rows.series)
        schedule = Schedule("month", 1, rows.zone, 0 * rules, rules=rules)
        if rows.gaps((places := rows.locate(schedule)).ticks).any():
            yield from rows.judge(schedule, places, COSTS[rules[0]], rows.common_step(places.ticks))


def _weeks(rows: _Rows, lean: int) -> Iterator[_Placement]:
    """Every so many weeks, on a weekday for each series."""
    if np.mean(rows.day_gaps % 7 == 0) < 1 / 3:
        return
    rules = np.array([rows.weekday])
    schedule = Schedule("week", 1, rows.zone, 0 * rules, rules=rules, lean=lean)
    step = rows.common_step((places := rows.locate(schedule)).ticks)
    if not _never_close(WEEK * rows.gaps(places.ticks), WEEK * step):
        yield from rows.judge(schedule, places, 0.0, step)


def _days_of_months(rows: _Rows) -> Iterator[_Placement]:
    """Several days of each month, which share a roll or else each have their own."""
    dates = rows.dates
    months = np.unique(months_of(dates))
    if rows.day_gaps.min() > 15 + MOVED or len(dates) > _MOST_DAYS * (len(months) + 1):
        return
    named = rule_days(dates)
    hits = np.isin(named, dates)
    is_due = (named >= dates[0]) & (named <= dates[-1]) & np.isin(months_of(named), months)
    for group in [*(roll == ROLLS for roll in dict.fromkeys(ROLLS)), ROLLS >= 0]:
        chosen = np.flatnonzero(group)[_covering(named[group], hits[group], is_due[group])]
        if 2 <= len(chosen) <= min(_MOST_DAYS, len(dates) - 2):
            rules = RULES[chosen[named[chosen].sum(axis=1).argsort()]]
            # Each roll is told once, and so is an even distance between the days.
            cost = sum(cost for _, cost in {(rule // 100, COSTS[rule]) for rule in rules})
            cost += _DAY_COST * (len(rules) if np.diff(rules, 2).any() else 2)
            yield from _shared(rows, Schedule("month", 1, rows.zone, 0 * rules, rules=rules), cost)


def _covering(named: Indices, hits: Mask, is_due: Mask) -> list[int]:
    """Rules picked in turn, while one is right about new dates again and again, or always."""
    picks: list[int] = []
    chances = np.maximum(is_due.sum(axis=1), 1)
    while len(picks) <= _MOST_DAYS:
        right = hits.sum(axis=1)
        if not (is_apt := (right > np.maximum(chances / 3, 1)) | (right >= chances)).any():
            break
        picks.append(int(np.where(is_apt, 2 * right - chances, -np.inf).argmax()))
        hits = hits & ~np.isin(named, named[picks[-1]])
    return picks


def _fiscal_periods(rows: _Rows) -> Iterator[_Placement]:
    """Quarters of 4, 4 and 5 weeks, and years in which one period may have a 53rd week."""
    if np.mean((rows.day_gaps >= 28) & (rows.day_gaps % 7 == 0)) <= 1 / 2:
        return
    weekday, slots = rows.weekday, np.array([0, 28, 56])
    within = (rows.dates - weekday - 7 * np.arange(13)[:, None]) % 91
    phase = int(np.isin(within, slots).sum(axis=1).argmax())
    quarter = Schedule("week", 13, rows.zone, slots, rules=np.full(3, weekday), phase=phase)
    yield from _shared(rows, quarter, _QUARTER_COST)

    rules = np.array([make_rule(day, weekday) for day in _YEAR_ENDS])
    years = np.unique(np.unique(months_of(rows.dates) // 12)[:, None] + np.arange(-2, 3))
    ends = days_in(rules[:, None, None], 12 * years + np.arange(12)[:, None])
    for weeks in _FISCAL_WEEKS:
        # Periods before the long one count from the year's start, and the rest from its end.
        starts, places = 7 * (np.cumsum(weeks) - weeks), np.arange(len(weeks))
        options = starts - 364 * (places > np.roll(places, 1)[:, None])
        hits = np.isin(ends[..., None, None] + options, rows.dates).sum(axis=(2, 4))
        option, rule, month = np.unravel_index(
            hits.transpose(2, 0, 1).argmax(), (len(weeks), len(rules), 12)
        )
        slots, same = np.sort(options[option]), np.full(len(weeks), rules[rule])
        year = Schedule("month", 12, rows.zone, slots, rules=same, phase=int(month))
        yield from _shared(rows, year, _YEAR_COST)


def _shared(rows: _Rows, schedule: Schedule, cost: float) -> Iterator[_Placement]:
    """The candidate, unless its steps can meet, or are those of series that each have their own."""
    if np.diff(schedule.days(schedule.span(np.array([0, _WEEKDAYS_REPEAT])))).min() < 1:
        return
    places, count = rows.locate(schedule), len(schedule.slots)
    used = np.bincount(distinct(rows.series * count + places.ticks % count)[0] // count)
    sizes = np.bincount(rows.series)
    if np.average(4 * used > 3 * np.minimum(sizes / 2, count), weights=sizes) > 1 / 2:
        yield from rows.judge(schedule, places, cost)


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
