"""When outcomes become known. Where the input leaves that open, a replay is refused."""

from numbers import Real
from typing import Any

import numpy as np

from ogive._messages import listed
from ogive._typing import Floats, Indices
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._truth import MatchedTruth, Truth, date_column_of
from ogive.pooling._tables._coded import CodedColumn
from ogive.pooling._tables._long import AS_OF

_LEAD_WORDS = {"horizon", "h", "lead", "leadtime", "step", "steps", "ahead"}


class Timeline:
    """What each round could know: the earlier rounds' outcomes that were out by its deadline.

    `rows` are the places of these forecasts among the tasks of `outcomes`. `lag`, the days from
    each deadline to its round's date, replaces the hub's.
    """

    def __init__(
        self, forecasts: Forecasts, outcomes: MatchedTruth, rows: Indices, lag: Any = None
    ) -> None:
        if lag is not None and (not isinstance(lag, Real) or not np.isfinite(float(lag))):
            raise ValueError(f"lag must be a number of days, got {lag!r}.")
        self._forecasts, self._outcomes, self._rows, self._lag = forecasts, outcomes, rows, lag
        self._made = forecasts.round_times()
        times, rounds = np.unique(self._made, return_inverse=True)
        self._due = np.array([time - (self._lag_at(time) or 0.0) for time in times])[rounds]

    def known(self, now: float) -> Floats:
        """Each task's outcome as the round at this time could know it, or NaN."""
        lag = self._lag_at(now)
        earlier = (self._made < now) & (self._due <= now - (lag or 0.0))
        return np.where(earlier, self._outcomes.known(self._rows, self._made, now, lag), np.nan)

    def _lag_at(self, time: float) -> float | None:
        return self._forecasts.rules_at(time).lag if self._lag is None else float(self._lag)


def timing_notes(forecasts: Forecasts, truth: Any, lag: float | None) -> list[str]:
    """Notes on when outcomes are taken to be known. Raises if the input leaves that open."""
    if isinstance(truth, Truth) and AS_OF in truth.labels:
        _require_same_clock(forecasts, truth.labels[AS_OF], f"The truth's {AS_OF!r}")
        if lag is not None and lag < min(forecasts.last_rules().lag or 0.0, 0.0):
            return [f"With a lag of {lag:g}, each round saw what was published after its date."]
        return []
    if (dates := forecasts.target_dates()) is not None:
        _require_same_clock(forecasts, dates, f"Column {forecasts.date_column or 'horizon'!r}")
        return []
    for name in forecasts.tasks:
        if name != forecasts.round_column and _LEAD_WORDS.intersection(name.split("_")):
            raise ValueError(
                f"The forecasts have horizons, in {name!r}, but no dates, so it is not clear when "
                "each outcome became known. Give them a column 'target_end_date', or the truth a "
                "column 'as_of'."
            )
    return [
        "The forecasts have no column 'target_end_date', so each outcome was taken as known from "
        "the date of its own round."
    ]


def _require_same_clock(forecasts: Forecasts, times: CodedColumn, what: str) -> None:
    dated = forecasts.round_labels.is_dates
    given = [name for name in times.used() if name]
    unreadable = np.isnan(CodedColumn(np.arange(len(given)), given).times()).any()
    if given and (unreadable or times.is_dates != dated):
        raise ValueError(
            f"{what} must hold {'dates such as 2025-01-18' if dated else 'numbers'}, as "
            f"{forecasts.round_column!r} does, to tell what each round could know. It holds "
            f"{listed(given, 3)}."
        )


def missing_date_notes(forecasts: Forecasts, truth: Truth) -> list[str]:
    """The forecasts' dates that the truth skips. Raises if the two never meet."""
    ours, name = forecasts.target_dates(), date_column_of(truth, forecasts)
    if ours is None or name is None or not any(ours.names) or not any(truth.labels[name].names):
        return []
    theirs = truth.labels[name].in_zone(ours.zone)
    unknown, span = ours.places_in(theirs.used()) < 0, theirs.times()
    skipped = (
        unknown & (ours.times() > np.fmin.reduce(span)) & (ours.times() < np.fmax.reduce(span))
    )
    dates = ours[skipped].used()
    if unknown.all() and (len(dates) > 1 or ours.is_dates != theirs.is_dates):
        raise ValueError(
            f"The forecasts and the truth share no date: the forecasts are about "
            f"{listed(ours.used(), 3)}, and the truth has {listed(theirs.used(), 3)}."
        )
    return [f"The truth skips the dates {listed(dates, 3)}."] if dates else []
