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
        events, end = np.sort(rows.time[rows.event]), rows.follow_up
        values, counts = np.unique(events, return_counts=True)
        atoms = values[counts >= max(CROWD, len(events) / _MOST_ATOMS)]
        levels = (1 - np.cos(np.linspace(0, np.pi, 2 * _INTERVALS + 1))) / 2
        knots = (
            pooled(events)[(levels * (len(events) - 1)).astype(int)] if len(events) else events
        ).clip(max=end)
        nodes = np.union1d(knots[::2], end)
        times = np.sort(np.r_[0.0, atoms, np.union1d(np.r_[knots, atoms], end)])
        is_foot = np.diff(times, append=np.inf) == 0
        survival = np.where(is_foot, rows.survival.before(times), rows.survival.at(times))
        return cls(nodes, times, np.r_[0.0, _places(rows, nodes, times, survival)[1:]])

    @property
    def follow_up(self) -> float:
        return float(self.nodes[-1])

    def outcomes(self, rows: Lifetimes) -> Floats:
        """(rows, 2): the place of the node after the event, or of the censoring; and the event.

        A lone last event counts as outlasting the follow-up, as a new row may well do.
        """
        is_last = rows.time == self.follow_up
        event = rows.event & ~(is_last & (np.count_nonzero(is_last) == 1))
        after = np.searchsorted(self.nodes, rows.time) + 1
        # Not by the broken line: it would take rows out of the risk set of events they outlasted.
        reached = _places(rows, self.nodes, rows.time, rows.survival.at(rows.time))
        return np.column_stack([np.where(event, after, reached), event])

    def distribution(self, survival: Floats) -> Distribution:
        """The distributions with this (rows, nodes) survival.

        Past the follow-up, each keeps the mean hazard that it had over about the second half.
        """
        survival = np.minimum.accumulate(np.clip(survival, 1e-300, 1), axis=1)
        survival = np.column_stack([np.ones(len(survival)), survival])
        start, last = self._half_way, survival[:, -1:]
        span = self.follow_up - np.r_[0.0, self.nodes][start]
        hazard = np.maximum(np.log(survival[:, [start]] / last), 1e-9) / span
        below = np.minimum(self.places.astype(np.intp), len(self.nodes) - 1)
        inside = survival[:, below] + (self.places - below) * np.diff(survival)[:, below]
        x = np.hstack([np.tile(self.times, (len(last), 1)), self.follow_up + _TAIL / hazard])
        p = 1 - np.hstack([inside, last * np.exp(-_TAIL[:-1]), 0 * last])
        return Merged(x, np.maximum.accumulate(p, axis=1))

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
    """Each row's (rows, nodes) survival at its (rows, k) places."""
    curves = np.column_stack([np.ones(len(survival)), survival])
    below = np.minimum(places.astype(np.intp), survival.shape[1] - 1)
    left, right = (np.take_along_axis(curves, below + step, axis=1) for step in (0, 1))
    return left + (places - below) * (right - left)
