"""The times at which survival is modelled, and the distribution through its values there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ogive._typing import Floats
from ogive.distributions import Distribution, Merged
from ogive.metrics import Lifetimes
from ogive.storage import schema
from ogive.tabular._experts._pooling import CROWD, pooled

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

        def passed(at: Floats, survival: Floats) -> Floats:
            return 1 - survival + at / end / len(rows)  # rising even where there is no event

        survival = np.where(is_foot, rows.survival.before(times), rows.survival.at(times))
        marks = np.r_[0.0, passed(nodes, rows.survival.at(nodes))]
        places = np.interp(passed(times, survival), marks, np.arange(len(marks)))
        return cls(nodes, times, np.r_[0.0, places[1:]])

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
        places = np.where(event, after, np.interp(rows.time, self.times, self.places))
        return np.column_stack([places, event])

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


def at_places(survival: Floats, places: Floats) -> Floats:
    """Each row's (rows, nodes) survival at its (rows, k) places."""
    curves = np.column_stack([np.ones(len(survival)), survival])
    below = np.minimum(places.astype(np.intp), survival.shape[1] - 1)
    left, right = (np.take_along_axis(curves, below + step, axis=1) for step in (0, 1))
    return left + (places - below) * (right - left)
