"""The times at which survival is modelled, and the distribution through its values there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ogive._typing import Floats
from ogive.distributions import Distribution, Merged
from ogive.metrics import Lifetimes
from ogive.storage import schema
from ogive.tabular._pooling import CROWD, pooled

_INTERVALS = 32
_MOST_ATOMS = 200
# The cumulative hazard past the last follow-up, at each knot of the tail.
_TAIL = np.array([0.1, 0.25, 0.45, 0.7, 1.0, 1.4, 1.9, 2.5, 3.2, 4.0, 5.0, 6.5, 9.0, 14.0])


@schema("tabular.TimeGrid", nodes="float[:]", times="float[:]", places="float[:]")
@dataclass
class TimeGrid:
    """Rising `nodes`, of which the last is the end of follow-up. Node k has the place k + 1.

    Between nodes, every curve is linear in the place, which is the broken line through `times` and
    `places`. That follows the Kaplan-Meier curve, with a jump where many events tie.
    """

    nodes: Floats
    times: Floats
    places: Floats

    @classmethod
    def learn(cls, rows: Lifetimes) -> Self:
        """Nodes at quantiles of the events' times, closer together in both tails."""
        events = np.sort(rows.time[rows.event])
        # Follow-up ends among the last few times, so that none of them is stored.
        end = -pooled(np.sort(-rows.time[rows.time > 0]))[0]
        values, counts = np.unique(events, return_counts=True)
        atoms = values[counts >= max(CROWD, len(events) / _MOST_ATOMS)]
        atoms = atoms[atoms <= end]
        levels = (1 - np.cos(np.linspace(0, np.pi, 2 * _INTERVALS + 1))) / 2
        crowd = pooled(events if len(events) >= CROWD else np.sort(rows.time))
        knots = crowd[(levels * (len(crowd) - 1)).astype(int) if len(events) else []].clip(max=end)
        nodes = np.union1d(knots[::2], end)
        times = np.sort(np.r_[0.0, atoms, np.union1d(np.r_[knots, atoms], end)])
        is_foot = np.diff(times, append=np.inf) == 0
        survival = np.where(is_foot, rows.survival.before(times), rows.survival.at(times))
        return cls(nodes, times, np.r_[0.0, _places(rows, nodes, times, survival)[1:]])

    @property
    def follow_up(self) -> float:
        return float(self.nodes[-1])

    def outcomes(self, rows: Lifetimes) -> Floats:
        """(rows, 2): the place of the node after the event, or of the censoring; and the event."""
        event = rows.event & (rows.time <= self.follow_up)
        after = np.searchsorted(self.nodes, rows.time) + 1
        # Not by the broken line: it would take rows out of the risk set of events they outlasted.
        reached = _places(rows, self.nodes, rows.time, rows.survival.at(rows.time))
        return np.column_stack([np.where(event, after, reached), event])

    def distribution(self, survival: Floats) -> Distribution:
        """The distributions with this (rows, nodes) survival.

        Past the follow-up, each keeps the mean hazard that it had over about the second half.
        """
        survival = np.minimum.accumulate(np.clip(survival, 1e-300, 1), axis=1)
        start, last = self._half_way, survival[:, -1:]
        height, time = (survival[:, [start - 1]], self.nodes[start - 1]) if start else (1.0, 0.0)
        hazard = np.maximum(np.log(height / last), 1e-9) / (self.follow_up - time)
        x = np.hstack([np.tile(self.times, (len(last), 1)), self.follow_up + _TAIL / hazard])
        p = 1 - np.hstack([at_places(survival, self.places), last * np.exp(-_TAIL[:-1]), 0 * last])
        return Merged(x, np.maximum.accumulate(p, axis=1))

    def at(self, survival: Floats, times: Floats) -> Floats:
        """Each row's survival at (k,) or (rows, k) times within the follow-up."""
        return at_places(survival, np.interp(times, self.times, self.places))

    def area(self, survival: Floats) -> Floats:
        """The area under each row's curve, which is its restricted mean."""
        return np.asarray(np.trapezoid(at_places(survival, self.places), self.times))

    @cached_property
    def _half_way(self) -> int:
        middle = (self.nodes[0] + self.nodes[-1]) / 2
        return min(int(np.searchsorted(self.nodes, middle, side="right")), len(self.nodes) - 1)


def _places(rows: Lifetimes, nodes: Floats, times: Floats, survival: Floats) -> Floats:
    """How far through the nodes the rows' Kaplan-Meier curve is at `times`, with `survival`."""

    def passed(at: Floats, heights: Floats) -> Floats:
        return 1 - heights + at / nodes[-1] / len(rows)  # rising even where there is no event

    marks = np.r_[0.0, passed(nodes, rows.survival.at(nodes))]
    return np.interp(passed(times, survival), marks, np.arange(len(marks)))


def at_places(survival: Floats, places: Floats) -> Floats:
    """Each row's (rows, nodes) survival at (k,) or (rows, k) places."""
    curves = np.column_stack([np.ones(len(survival)), survival])
    below = np.minimum(places.astype(np.intp), survival.shape[1] - 1)
    rows = np.arange(len(curves))[:, None] if places.ndim > 1 else slice(None)
    left, right = curves[rows, below], curves[rows, below + 1]
    return left + (places - below) * (right - left)
