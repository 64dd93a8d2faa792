"""Dates and times, each as an instant and as the reading of a clock in the training zone.

A zone is a name such as "Europe/Vienna", a fixed offset such as "+01:00", or one of the constants.
"""

import datetime
import re
import zoneinfo
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ogive._typing import Floats
from ogive.columns._cells import Cells, Coded, Zoned, cells_of, zone_name
from ogive.columns._numbers import is_missing_text

NO_ZONE = ""  # the times have none
MANY_ZONES = "many"  # each time has its own offset, and no one zone explains them all
ZONE_IGNORED = "ignored"  # a time is whatever its own clock shows

ISO_TIME = re.compile(r"\d{4}-(0\d|1[0-2])-[0-3]\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?")

_ISO_MONTH = re.compile(r"\d{4}-\d\d")
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min
_SECOND, _DAY = np.timedelta64(10**6, "us"), np.timedelta64(1, "D")
_ZERO = np.datetime64(0, "us")
# Python's own times end here, and placeholders such as 9999-12-31 are common.
_FIRST, _LAST = np.datetime64("0001-01-03", "us"), np.datetime64("9999-12-29", "us")


@dataclass(slots=True)
class Times:
    """Each row's `instant` in UTC, and what the `clock` of the `zone` showed then.

    Both are `datetime64[us]`, with NaT where missing. Without a zone they are the same.
    """

    instant: np.ndarray
    clock: np.ndarray
    zone: str = NO_ZONE

    def __len__(self) -> int:
        return len(self.instant)

    def __getitem__(self, rows: Any) -> "Times":
        instant = self.instant[rows]
        clock = instant if self.clock is self.instant else self.clock[rows]
        return Times(instant, clock, self.zone)

    @property
    def seconds(self) -> Floats:
        """The instants in seconds since 1970, for a trend. NaN where missing."""
        return (self.instant - _ZERO) / _SECOND

    @property
    def clock_seconds(self) -> Floats:
        """The clock's readings in seconds since 1970, for the time of day and the day of week."""
        return (self.clock - _ZERO) / _SECOND


class _Written(NamedTuple):
    """Times as they came: own clocks, offsets from UTC (NaT if there is none), and zones' names."""

    clock: np.ndarray
    offset: np.ndarray
    zones: set[str | None]


def read_times(column: Any, name: str, zone: str | None = None) -> Times:
    """Times, dates or ISO text on the clock of `zone`, which is by default their own.

    A time with no zone is taken to be on that clock. One with a zone is refused under `NO_ZONE`.

    >>> str(read_times(["2024-07-01T12:00Z"], "at", "Europe/Vienna").clock[0])
    '2024-07-01T14:00:00.000000'
    """
    cells = cells_of(column)
    if isinstance(cells, Zoned) and zone not in (NO_ZONE, MANY_ZONES, ZONE_IGNORED):
        instant, zone = cells.instants, zone or cells.zone
        return Times(instant, instant + _offsets(instant, _tzinfo(zone)), zone)
    try:
        written = _written(cells)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold a date in each row: {error}") from None
    times = _in_zone(written, _own_zone(written) if zone is None else zone, name)
    return times[cells.codes] if isinstance(cells, Coded) else times


def _written(cells: Cells) -> _Written:
    if isinstance(cells, Zoned):
        offset = _offsets(cells.instants, _tzinfo(cells.zone))
        return _Written(cells.instants + offset, offset, {cells.zone})
    if isinstance(cells, Coded):
        return _from_values(cells.values)
    if cells.dtype.kind != "M":
        if not np.ma.filled(cells != cells, True).all():
            raise TypeError("got durations." if cells.dtype.kind == "m" else "got numbers.")
        cells = np.full(len(cells), "NaT", "datetime64[us]")
    offset = np.full(len(cells), _NOT_A_TIME).view("timedelta64[us]")
    return _Written(cells.astype("datetime64[us]", copy=False), offset, set())


def _from_values(values: Any) -> _Written:
    clocks, offsets, tzinfos = [], [], {}
    for value in values:
        offset = None
        value = getattr(value, "start_time", value)  # of a pandas period
        if isinstance(value, str):
            text = value.strip()
            text += "-01" * bool(_ISO_MONTH.fullmatch(text))
            value = None if is_missing_text(text) else datetime.datetime.fromisoformat(text)
        if isinstance(value, datetime.datetime):
            if (offset := value.utcoffset()) is not None:
                tzinfos[_identity(value.tzinfo)] = value.tzinfo
            clock = (datetime.datetime.combine(value, value.time()) - _EPOCH) // _MICROSECOND
        elif value is None or isinstance(value, datetime.date | np.datetime64):
            clock = int(np.array(value, "datetime64[us]").view(np.int64))
        else:
            raise TypeError(f"got {value!r}.")
        clocks.append(clock)
        offsets.append(_NOT_A_TIME if offset is None else offset // _MICROSECOND)
    return _Written(
        np.array(clocks, np.int64).view("datetime64[us]"),
        np.array(offsets, np.int64).view("timedelta64[us]"),
        set(map(zone_name, tzinfos.values())),
    )


def _identity(tzinfo: Any) -> Any:
    """Parsed text has a new object for each row's offset, and some zones cannot be hashed."""
    return tzinfo if type(tzinfo) is datetime.timezone else id(tzinfo)


def _in_zone(written: _Written, zone: str, name: str) -> Times:
    clock, offset, _ = written
    is_zoned = ~np.isnat(offset)
    if zone in (NO_ZONE, ZONE_IGNORED):
        if zone == NO_ZONE and np.count_nonzero(is_zoned):
            raise ValueError(
                f"Column {name!r} has a time zone, but the training times had none. Convert it to "
                "the zone that they were in and drop the zone, or fit on times that have one."
            )
        return Times(clock, clock, zone)
    instant, is_naive = clock - offset, ~is_zoned & ~np.isnat(clock)
    if zone == MANY_ZONES:
        if is_naive.any():
            raise ValueError(
                f"Column {name!r} has times from several zones, so each needs its offset, but "
                f"{clock[is_naive][0].astype('datetime64[s]')} has none."
            )
        return Times(instant, clock, zone)
    tzinfo = _tzinfo(zone)
    if is_naive.any():
        instant[is_naive] = _instants(clock[is_naive], tzinfo)
    return Times(instant, instant + _offsets(instant, tzinfo), zone)


def _own_zone(written: _Written) -> str:
    is_zoned = ~np.isnat(written.offset)
    if not is_zoned.any():
        return NO_ZONE
    if len(written.zones) == 1 and (named := next(iter(written.zones))):
        return named
    offset = written.offset[is_zoned]
    if (offset == offset[0]).all():
        return str(zone_name(datetime.timezone(offset[0].item())))
    return _zone_with(written.clock[is_zoned] - offset, offset)


def _zone_with(instants: np.ndarray, offsets: np.ndarray) -> str:
    """A zone that has these offsets at these instants, as text keeps only a zone's offsets.

    Of several, it is one that does what most of them do in the year that follows.
    """
    order = np.argsort(instants)
    changes = np.flatnonzero(np.diff(offsets[order]))[:8]
    probes = order[np.append(changes, changes + 1)]
    later = instants.max() + np.arange(53) * 7 * _DAY
    futures = {}
    for zone in sorted(zoneinfo.available_timezones() - {"localtime"}):
        tzinfo = zoneinfo.ZoneInfo(zone)
        if (_each_offset(instants[probes], tzinfo) == offsets[probes]).all():
            futures[zone] = _each_offset(later, tzinfo).tobytes()
    votes = Counter(futures.values())
    ranked = sorted(futures, key=lambda zone: -votes[futures[zone]])
    fitting = (zone for zone in ranked if (_offsets(instants, _tzinfo(zone)) == offsets).all())
    return next(fitting, MANY_ZONES)


def _tzinfo(zone: str) -> Any:
    if zone == "UTC":
        return datetime.UTC
    if zone[0] in "+-":
        return datetime.time.fromisoformat(f"00:00{zone}").tzinfo
    try:
        return zoneinfo.ZoneInfo(zone)
    except zoneinfo.ZoneInfoNotFoundError:
        raise ValueError(f"The time zone {zone!r} is not known here. Update tzdata.") from None


def _instants(clock: np.ndarray, tzinfo: Any) -> np.ndarray:
    """When a zone's clock showed these times: the first time, if it showed one twice."""
    before, after = _offsets(clock - _DAY, tzinfo), _offsets(clock + _DAY, tzinfo)
    early, late = clock - before, clock - after
    is_late = (_offsets(early, tzinfo) != before) & (_offsets(late, tzinfo) == after)
    return np.where(is_late, late, early)


def _offsets(instants: np.ndarray, tzinfo: Any) -> np.ndarray:
    """How far a zone's clock is ahead of UTC at each instant."""
    if (is_gap := np.isnat(instants)).any():
        offsets = np.full(len(instants), _NOT_A_TIME).view("timedelta64[us]")
        offsets[~is_gap] = _offsets(instants[~is_gap], tzinfo)
        return offsets
    days = instants.view(np.int64) // 86_400_000_000
    if len(days) < 3 or (last := days.max()) - (first := days.min()) >= len(days):
        return _each_offset(instants, tzinfo)
    # One look-up serves a whole day, unless the clocks change on it.
    midnights = _each_offset(np.arange(first, last + 2).astype("datetime64[D]"), tzinfo)
    days -= first
    offsets, changing = midnights[days], (midnights[1:] != midnights[:-1])[days]
    offsets[changing] = _each_offset(instants[changing], tzinfo)
    return offsets


def _each_offset(instants: np.ndarray, tzinfo: Any) -> np.ndarray:
    moments = np.minimum(np.maximum(instants, _FIRST), _LAST).tolist()
    offsets = (tzinfo.fromutc(moment.replace(tzinfo=tzinfo)).utcoffset() for moment in moments)
    return np.array([each // _MICROSECOND for each in offsets], np.int64).view("timedelta64[us]")
