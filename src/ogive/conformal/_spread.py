"""A distribution round the predictions of a model that gives only points."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive._typing import Floats
from ogive.distributions import Distribution, Normal
from ogive.storage import schema

_ROWS_PER_BIN = 50
_MOST_BINS = 10


@schema("conformal.Spread", predictions="float[:]", scales="float[:]")
@dataclass(frozen=True)
class Spread:
    """Normal errors, whose scale is interpolated between `scales` at the rising `predictions`."""

    predictions: Floats
    scales: Floats

    @classmethod
    def constant(cls, predictions: Floats, y: Floats) -> Self:
        """One scale for all rows. It only sets the unit of the scores."""
        return cls(np.zeros(1), abs(y - predictions).mean(keepdims=True))

    @classmethod
    def learn(cls, predictions: Floats, y: Floats) -> Self:
        """The mean absolute error within bins of out-of-fold `predictions`."""
        overall = cls.constant(predictions, y)
        n_bins = int(np.clip(len(y) // _ROWS_PER_BIN, 1, _MOST_BINS))
        edges = np.quantile(predictions, np.arange(1, n_bins) / n_bins)
        _, bins, sizes = np.unique(
            np.searchsorted(edges, predictions), return_inverse=True, return_counts=True
        )
        # One row of the overall error in each bin keeps a lucky bin from having no spread.
        scales = (np.bincount(bins, abs(y - predictions)) + overall.scales) / (sizes + 1)
        return cls(np.bincount(bins, predictions) / sizes, scales)

    def around(self, predictions: Floats) -> Distribution:
        """One distribution for each prediction."""
        return Normal(predictions, np.interp(predictions, self.predictions, self.scales))
