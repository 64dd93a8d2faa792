"""A distribution round the predictions of a model that gives only points."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive._typing import Floats
from ogive.distributions import Distribution, Normal
from ogive.storage import schema

_ROWS_PER_BIN = 50
_MOST_BINS = 10


@schema("conformal.Shrinkage", centre="float", share="float", reach="float")
@dataclass(frozen=True)
class Shrinkage:
    """Moves each prediction a `share` of the way to the `centre`, but no farther than `reach`.

    An overfitted model's low predictions are too low. Their errors are many times their small
    scales, and as scores they would pass to the rows with large scales and swell those rows' tails.
    """

    centre: float = 0.0
    share: float = 0.0
    reach: float = 0.0

    @classmethod
    def learn(cls, predictions: Floats, y: Floats, weights: Floats, reach: float) -> Self:
        """From the slope of y on the `predictions` of a fit to the other half of the rows."""
        if not np.ptp(predictions):
            return cls()
        centre = float(np.average(predictions, weights=weights))
        apart, gains = predictions - centre, y - np.average(y, weights=weights)
        slope = float(np.clip(weights @ (apart * gains) / (weights @ apart**2), 0, 1))
        # The slope is signal / (signal + noise), and the fit to all rows has half the noise.
        return cls(centre, (1 - slope) / (1 + slope), reach)

    def moved(self, predictions: Floats) -> Floats:
        moves = self.share * (self.centre - predictions)
        return predictions + np.clip(moves, -self.reach, self.reach)


@schema(
    "conformal.Spread", predictions="float[:]", scales="float[:]", shrinkage="conformal.Shrinkage"
)
@dataclass(frozen=True)
class Spread:
    """Normal errors, whose scale is interpolated between `scales` at the rising `predictions`."""

    predictions: Floats
    scales: Floats
    shrinkage: Shrinkage

    @classmethod
    def constant(cls, predictions: Floats, y: Floats) -> Self:
        """One scale for all rows. It only sets the unit of the scores."""
        return cls(np.zeros(1), abs(y - predictions).mean(keepdims=True), Shrinkage())

    @classmethod
    def learn(cls, predictions: Floats, y: Floats, shrinkage: Shrinkage) -> Self:
        """The mean absolute error within bins of out-of-fold `predictions`, once shrunk."""
        predictions = shrinkage.moved(predictions)
        overall = cls.constant(predictions, y)
        n_bins = int(np.clip(len(y) // _ROWS_PER_BIN, 1, _MOST_BINS))
        edges = np.quantile(predictions, np.arange(1, n_bins) / n_bins)
        _, bins, sizes = np.unique(
            np.searchsorted(edges, predictions), return_inverse=True, return_counts=True
        )
        # One row of the overall error in each bin keeps a lucky bin from having no spread.
        scales = (np.bincount(bins, abs(y - predictions)) + overall.scales) / (sizes + 1)
        return cls(np.bincount(bins, predictions) / sizes, scales, shrinkage)

    def around(self, predictions: Floats) -> Distribution:
        """One distribution for each prediction."""
        centres = self.shrinkage.moved(predictions)
        return Normal(centres, np.interp(centres, self.predictions, self.scales))
