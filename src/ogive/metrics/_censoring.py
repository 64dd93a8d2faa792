"""Right-censored times: how they are read, their Kaplan-Meier curves, and weights that undo it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive._checks import check_sample_weight, finite_floats, require
from ogive._typing import Floats, Indices, Mask
from ogive.columns import collected, read_labels

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def is_censored(y: Any, event: Any = None) -> bool:
    """Whether events are given, beside `y` or inside it as scikit-survival has them."""
    return event is not None or bool(isinstance(y, np.ndarray) and y.dtype.names)


def read_events(column: Any, name: str) -> Mask:
    """True where the event was seen, from booleans, 1 and 0, or yes and no."""
    if isinstance(column, str):
        raise ValueError(
            f"{name} takes each row's value, not the name {column!r}. Pass that column itself, "
            "and leave it out of X."
        )
    if np.ndim(column) != 1:
        raise ValueError(f"{name} must have one value for each row, got shape {np.shape(column)}.")
    labels = read_labels(column, name)
    if missing := np.count_nonzero(labels.codes < 0):
        raise ValueError(f"{name} has no value in {missing:,} of its {len(labels):,} rows.")
    flags = [_FLAGS.get(text.lower().removesuffix(".0")) for text in labels.names]
    if None in flags:
        raise ValueError(
            f"{name} must be 1, true or yes where the event was seen, and 0, false or no where "
            f"the row was censored, got {labels.names[flags.index(None)]!r}."
        )
    return np.array(flags, dtype=bool)[labels.codes]


@dataclass(frozen=True)
class StepCurve:
    """A curve that starts at 1, and is `heights[k]` from `times[k]` on."""

    times: Floats
    heights: Floats

    def at(self, times: Any) -> Floats:
        """The height at each time, after any drop there."""
        return np.r_[1.0, self.heights][np.searchsorted(self.times, times, side="right")]

    def before(self, times: Any) -> Floats:
        """The height just before each time."""
        return np.r_[1.0, self.heights][np.searchsorted(self.times, times)]


@dataclass(frozen=True)
class Lifetimes:
    """Each row's `time`, whether its `event` was seen then or it was censored, and its weight.

    Where an event and a censoring tie, the event came first.
    """

    time: Floats
    event: Mask
    weights: Floats

    @classmethod
    def read(cls, y: Any, event: Any = None, sample_weight: Any = None) -> Self:
        """From times and events, or from a structured array of (event, time) in `y` alone."""
        names = [_called(y, "y"), _called(event, "event")]
        if isinstance(y, np.ndarray) and (fields := y.dtype.names):
            flags = [name for name in fields if y.dtype[name].kind == "b"]
            if len(fields) != 2 or len(flags) != 1 or event is not None:
                raise ValueError(
                    "A structured y must hold one boolean field of events and one of times, with "
                    f"no event= beside it, got the fields {fields}."
                )
            other = fields[1 - fields.index(flags[0])]
            y, event, names = y[other], y[flags[0]], [f"Field {other!r} of y", flags[0]]
        elif event is None:
            raise ValueError("Say which rows had the event: pass event=, or a structured y.")
        time, seen = finite_floats(collected(y), names[0]), read_events(event, names[1])
        time = time[:, 0] if time.shape[1:] == (1,) else time
        if time.shape != seen.shape or not time.size:
            raise ValueError(
                "y and event must each have one value for every row, got shapes "
                f"{time.shape} and {seen.shape}."
            )
        require(time >= 0, time, names[0], "a time of zero or more")
        return cls(time, seen, check_sample_weight(sample_weight, len(time)))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | Indices | Mask) -> Self:
        return type(self)(self.time[rows], self.event[rows], self.weights[rows])

    @property
    def follow_up(self) -> float:
        """The last time at which a row of positive weight was observed."""
        return float(self.time[self.weights > 0].max())

    @property
    def horizon(self) -> float:
        """Where scores stop by default: the time by which four rows in five have left.

        If every row that is left is censored then, it is just before that.
        """
        rows = self[(self.time > 0) & (self.weights > 0)]
        if not len(rows):
            raise ValueError("Every time is zero, so there is no span of time to score.")
        end = float(np.quantile(rows.time, 0.8, weights=rows.weights, method="inverted_cdf"))
        return end if self.censoring.at(end) > 0 else float(np.nextafter(end, 0))

    @cached_property
    def survival(self) -> StepCurve:
        """The Kaplan-Meier estimate of the chance that the event comes after each time."""
        times, events, censored, later = self._table
        return StepCurve(times, np.cumprod(1 - events / (later + censored + events), dtype=float))

    @cached_property
    def censoring(self) -> StepCurve:
        """The Kaplan-Meier estimate of the chance of still being followed after each time."""
        times, _, censored, later = self._table
        stays = np.divide(later, later + censored, out=np.ones(len(times)), where=censored > 0)
        return StepCurve(times, np.cumprod(stays, dtype=float))

    def survival_error(self, time: float) -> float:
        """Greenwood's standard error of `survival` at a time, if the weights count rows."""
        times, events, censored, later = self._table
        left = later + censored
        used = (times <= time) & (left > 0)
        terms = events[used] / (left[used] * (left[used] + events[used]))
        return float(self.survival.at(time) * np.sqrt(terms.sum()))

    def inverse_weights(self, times: Floats, censoring: StepCurve) -> Floats:
        """(rows, times): 0 once a row is censored, else 1 over the chance that it is not."""
        followed, own = censoring.at(times), censoring.before(self.time)
        if not followed.all():
            raise ValueError(
                f"No row was followed past {censoring.times[-1]:g}, so predictions cannot be "
                f"scored at {times.max():g}. Choose an earlier time."
            )
        ended = np.divide(self.event, own, out=np.zeros(len(own)), where=own > 0)
        return np.where(self.time[:, None] > times, 1 / followed, ended[:, None])

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The distinct times, and the weight of events, of censorings, and of later rows."""
        rows = self[self.weights > 0]
        times, places = np.unique(rows.time, return_inverse=True)
        events = np.bincount(places, rows.weights * rows.event).astype(float)
        censored = np.bincount(places, rows.weights * ~rows.event).astype(float)
        return times, events, censored, np.r_[np.cumsum((events + censored)[:0:-1])[::-1], 0.0]


def _called(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return f"Column {name!r}" if name and isinstance(name, str) else default
