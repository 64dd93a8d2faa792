"""Where the knots of a rate's splines lie, and on what scale their curves are smooth."""

import numpy as np

from ogive._typing import Floats
from ogive.crossfit import Training
from ogive.tabular._experts._additive import SplineDesign
from ogive.tabular._pooling import CROWD, is_banded, pooled
from ogive.tabular._predictors import Features

_KNOTS = 16


class RateDesign(SplineDesign):
    """Knots that reach into the tails, since a rate is flat past them.

    A skewed column, such as a sum insured, is smoothed as its logarithm would be.
    """

    def __init__(self, training: Training):
        self._are_cells = training.are_cells
        super().__init__(training, _KNOTS)

    def _place(self, ordered: Floats, count: int) -> tuple[Floats, Floats]:
        if self._are_cells and is_banded(ordered):
            values = np.unique(ordered)
        else:
            low, high = _reach(ordered)
            values = np.unique(pooled(ordered))
            values = np.unique(np.r_[low, values[1:-1], high].clip(low, high))
        if len(values) <= 2:
            values = values[0] + np.array([0, np.ptp(values) or 1])
            return values, values
        positions = _unskewed(values)
        if len(values) <= count:
            return values, positions
        # Half by rank, which follows the rows, and half by position, which follows the tails.
        along = np.linspace(0, 1, len(values)) + (positions - positions[0]) / np.ptp(positions)
        places = np.interp(np.linspace(0, 2, count), along, np.arange(len(values)))
        chosen = np.unique(places.round().astype(int))
        return values[chosen], positions[chosen]


def within_reach(training: Training) -> Features:
    """The features, with wild values drawn in to where the curves will end."""
    ordered = np.sort(training.features, axis=0)
    is_whole = [training.are_cells and is_banded(values) for values in ordered.T]
    return np.clip(training.features, *np.where(is_whole, ordered[[0, -1]], _reach(ordered)))


def _reach(ordered: Floats) -> Floats:
    """About the least and greatest of values sorted along axis 0, but no wild one, nor a row's own.

    From the fifth value at each end, it goes as far out as the ninth lies in, if the last five do.
    """
    ends = []
    for sign, values in ((-1, ordered), (1, ordered[::-1])):
        fifth, ninth = np.minimum([CROWD - 1, 2 * CROWD - 2], len(values) // 2)
        inner = sign * (values[fifth] - values[ninth])
        outer = 2 * sign * np.mean(values[: fifth + 1] - values[fifth], axis=0)
        ends.append(values[fifth] + sign * np.minimum(inner, outer))
    return np.sort(ends, axis=0)


def _unskewed(values: Floats) -> Floats:
    """The shifted logarithm that puts the median midway between the ends, in standard units."""
    centred = values - np.median(values)
    bend = -(1 / centred[0] + 1 / centred[-1])
    if abs(bend) * np.ptp(values) < 1e-6:
        return values
    logs = np.log(np.maximum(1 + bend * centred, 1e-12)) / bend
    return logs * values.std() / logs.std()
