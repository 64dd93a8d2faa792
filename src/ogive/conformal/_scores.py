"""The conformity score: where an outcome lies in its row's forecast, in normal deviates.

A row's forecast is kept as its quantiles at the normal `DEVIATES`. Straight lines join them, and go
on past both ends, so every outcome has a finite score however wrong the forecast is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.distributions import Distribution

_STEP = 0.125
DEVIATES: Floats = np.arange(-32, 33, dtype=np.float64) * _STEP
_LAST = len(DEVIATES) - 1
# An outcome that ties with an interval's end must not fall outside it by rounding.
_ROUNDING = 2.0**-44


@dataclass(frozen=True)
class QuantileGrid:
    """Each row's (n, len(DEVIATES)) quantiles, and the (n, 2) ends of its support.

    Past the last quantiles, the outcome changes by `slope` for each unit of score. If each row had
    its own, a sure forecast that failed would score in the thousands and widen every unsure one.
    A shared slope does not change the scores' order, so it may be learnt from the calibration rows.
    """

    knots: Floats
    support: Floats
    slope: float

    @classmethod
    def of(cls, dist: Distribution, floor: float, slope: float) -> Self:
        """From a batch of shape (n,), whose mass below the `floor` is moved onto it."""
        values = dist.quantiles(np.r_[0, ndtr(DEVIATES), 1])
        if not np.isfinite(values[:, 1:-1]).all():
            raise ValueError("The estimator predicted quantiles that are not finite.")
        values = np.maximum(values, floor)
        return cls(np.maximum.accumulate(values[:, 1:-1], axis=1), values[:, [0, -1]], slope)

    def __getitem__(self, rows: Indices) -> "QuantileGrid":
        return QuantileGrid(self.knots[rows], self.support[rows], self.slope)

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
        values, knots = np.empty((len(self.knots), len(scores))), np.ascontiguousarray(self.knots)
        _fill_outcomes(knots, self.slope, place, share, beyond, _ROUNDING * outwards, values)
        return values

    def _position(self, y: Floats, after: bool) -> Floats:
        """The least score whose outcome is y or, if `after`, the greatest."""
        knots, rows = self.knots, np.arange(len(y))
        passed = np.count_nonzero(knots <= y[:, None] if after else knots < y[:, None], axis=1)
        place = np.maximum(passed - 1, 0)
        start, end = knots[rows, place], knots[rows, np.minimum(passed, _LAST)]
        slope = np.where(end > start, (end - start) / _STEP, self.slope)
        return DEVIATES[place] + (y - start) / slope


@kernel
def _fill_outcomes(
    knots: Floats,
    slope: float,
    places: Indices,
    shares: Floats,
    beyond: Floats,
    margins: Floats,
    out: Floats,
) -> None:
    """Score k lies `shares[k]` of the way on from knot `places[k]`, and then `beyond[k]` more."""
    for row in range(len(knots)):
        reached = -np.inf  # a running maximum, against rounding
        for k in range(len(places)):
            place = places[k]
            value = start = knots[row, place]
            before, end = knots[row, max(place - 1, 0)], knots[row, min(place + 1, _LAST)]
            on_atom = beyond[k] == 0 and (start == end or (shares[k] == 0 and before == start))
            if not on_atom:
                value = start + shares[k] * (end - start) + beyond[k] * slope
                value += margins[k] * (abs(value) + abs(start) + abs(end))
            out[row, k] = reached = max(reached, value)
