"""The predictions that follow from a predicted distribution."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from ogive import storage
from ogive._checks import chance
from ogive._estimator._summary import Summary
from ogive._partitions import is_partitioned, map_rows
from ogive._threads import row_slices, within_n_jobs
from ogive._typing import Floats, Rows
from ogive.columns import collected, count_rows, take_rows
from ogive.distributions import Distribution

# Distributions can be far larger than what is read from them, so only this many exist at once.
_ROWS_AT_ONCE = 50_000


class DistributionalRegressor(RegressorMixin, BaseEstimator, ABC):
    """A scikit-learn regressor that predicts a distribution for each row."""

    @abstractmethod
    def predict_distribution(self, X: Rows) -> Distribution:
        """One distribution for each row, as a batch of shape (n,)."""

    @abstractmethod
    def summary(self) -> Summary:
        """The fitted model in words and tables."""

    def predict(self, X: Rows) -> Floats:
        """The predicted means, of shape (n,)."""
        return self._read(X, lambda dist: dist.mean())

    def predict_quantiles(self, X: Rows, levels: ArrayLike) -> Floats:
        """The predicted quantiles, of shape (n, len(levels)), in the order asked."""
        return self._read(X, lambda dist: dist.quantiles(levels))

    def predict_interval(self, X: Rows, coverage: float = 0.9) -> Floats:
        """The ends of the central interval that holds this share, of shape (n, 2)."""
        tail = (1 - chance(coverage, "coverage")) / 2
        return self.predict_quantiles(X, [tail, 1 - tail])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, as data alone, to a file that `ogive.load` opens."""
        storage.save(self, path)

    @within_n_jobs
    def _read(self, X: Rows, reading: Callable[[Distribution], Floats]) -> Floats:
        if is_partitioned(X):
            model = copy.copy(self)  # the result is lazy, and must outlast a new fit
            return map_rows(lambda rows: model._read(rows, reading), X)
        X = collected(X)
        n_rows = count_rows(X)
        if n_rows <= _ROWS_AT_ONCE:
            return reading(self.predict_distribution(X))
        X = X.tocsr() if hasattr(X, "tocsr") else X
        chunks = (take_rows(X, rows) for rows in row_slices(n_rows, _ROWS_AT_ONCE))
        return np.concatenate([reading(self.predict_distribution(chunk)) for chunk in chunks])
