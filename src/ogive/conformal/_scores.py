"""The conformity score: where an outcome lies in its row's forecast, in normal deviates.

A row's forecast is kept as its quantiles at the normal `DEVIATES`. Straight lines join them, and go
on past both ends, so every outcome has a finite score however wrong the forecast is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ogive._typing import Floats, Indices
from ogive.distributions import Distribution

_STEP = 0.125
DEVIATES: Floats = np.arange(-32, 33, dtype=np.float64) * _STEP
_LAST = len(DEVIATES) - 1
# An outcome that ties with an interval's end must not fall outside it by rounding.
_ROUNDING = 2.0**-44


@dataclass(frozen=True)
class QuantileGrid:
    """Each row's quantiles, (n, len(DEVIATES)), and the two ends of its support, (n, 2)."""

    knots: Floats
    support: Floats

    @classmethod
    def of(cls, dist: Distribution) -> Self:
        """From a batch of shape (n,)."""
        values = dist.quantiles(np.r_[0, ndtr(DEVIATES), 1])
        if not np.isfinite(values[:, 1:-1]).all():
            raise ValueError("The estimator predicted quantiles that are not finite.")
        return cls(np.maximum.accumulate(values[:, 1:-1], axis=1), values[:, [0, -1]])

    def __getitem__(self, rows: Indices) -> "QuantileGrid":
        return QuantileGrid(self.knots[rows], self.support[rows])

    def scores(self, y: Floats, draws: Floats, whole: bool) -> Floats:
        """Each outcome's score. Uniform `draws` place an outcome within the atom that it is on.

        If outcomes are `whole` numbers, each stands for all the values that round to it.
        """
        half = 0.5 * whole
        first, last = self._position(y - half, after=False), self._position(y + half, after=True)
        low, high = ndtr(np.clip([first, last], DEVIATES[0], DEVIATES[-1]))
        within = np.clip(ndtri(low + draws * (high - low)), first, last)
        return np.where(high > low, within, (first + last) / 2)

    def outcomes(self, scores: Floats, outwards: Floats) -> Floats:
        """Every row's outcome at each of the rising `scores`, rounded down (-1) or up (1)."""
        inside = np.clip(scores, DEVIATES[0], DEVIATES[-1])
        place = np.searchsorted(DEVIATES, inside, side="right") - 1
        share, beyond = (inside - DEVIATES[place]) / _STEP, scores - inside
        before, start, end = (self.knots[:, np.clip(place + k, 0, _LAST)] for k in (-1, 0, 1))
        slope = self._outer_slope()[:, None]
        values = start + share * (end - start) + beyond * slope
        on_atom = (beyond == 0) & ((start == end) | ((share == 0) & (before == start)))
        margin = _ROUNDING * (abs(values) + abs(start) + abs(end))
        return np.maximum.accumulate(np.where(on_atom, start, values + outwards * margin), axis=1)

    def _position(self, y: Floats, after: bool) -> Floats:
        """The least score whose outcome is y or, if `after`, the greatest."""
        knots, rows = self.knots, np.arange(len(y))
        passed = np.count_nonzero(knots <= y[:, None] if after else knots < y[:, None], axis=1)
        place = np.maximum(passed - 1, 0)
        start, end = knots[rows, place], knots[rows, np.minimum(passed, _LAST)]
        slope = np.where(end > start, (end - start) / _STEP, self._outer_slope())
        return DEVIATES[place] + (y - start) / slope

    def _outer_slope(self) -> Floats:
        """The outcome's change for each unit of score past the ends. It is never zero."""
        first, last = self.knots[:, 0], self.knots[:, -1]
        of_a_point = np.where(first == 0, 1.0, abs(first))
        return np.where(last > first, (last - first) / np.ptp(DEVIATES), of_a_point)
