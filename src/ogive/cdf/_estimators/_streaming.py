"""Fits from rows that are never all in memory: batch by batch, from sums, or on a Dask cluster."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ogive._checks import require
from ogive._estimator import partition_outcomes, training_partitions
from ogive._partitions import sum_over
from ogive._threads import within_n_jobs
from ogive._typing import Indices, Rows
from ogive.bases import Basis, is_same_basis
from ogive.cdf._estimators._contexts import checked_contexts, recorded_columns, restore_columns
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._selection._validation import Split, leave_each_group_out
from ogive.cdf._sums._components import Components
from ogive.cdf._sums._statistics import Statistics, Sums
from ogive.measures import Measure


class NotStreamableError(ValueError, AttributeError):
    """These options need all the rows at once. To `hasattr`, there is then no `partial_fit`."""


class Streaming:
    """The part of a CDF estimator that works on `Statistics`."""

    basis: Basis | None
    measure: Measure | None
    cv: Any
    n_jobs: int | None

    @property
    @abstractmethod
    def _validates(self) -> bool: ...

    @abstractmethod
    def _check_options(self) -> None: ...

    @abstractmethod
    def _given_basis(self) -> Basis: ...

    @abstractmethod
    def _fixed_measure(self) -> Measure | None: ...

    @abstractmethod
    def _finish(self, sums: Sums, splits: list[Split]) -> None: ...

    @within_n_jobs
    def statistics(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        first_row: int = 0,
        folds: ArrayLike | None = None,
    ) -> Statistics:
        """The sums of these rows. Add those of any batches with `+`, then call `fit_statistics`.

        Rows go to the `cv` folds in turn, counting from `first_row`, unless `folds` gives each
        row's fold, from 0 to `cv - 1`.
        """
        basis, measure, n_folds = self._stream_options()
        reader, is_fitted = copy.copy(self), hasattr(self, "n_features_in_")
        X = checked_contexts(reader, basis, X, reset=not is_fitted)
        y, weight = partition_outcomes(X, y, sample_weight)
        group = (first_row + np.arange(len(y))) % n_folds
        if folds is not None and n_folds > 1:
            group = _checked_folds(folds, len(y), n_folds)
        outcomes = GroupedOutcomes(y, weight, group, n_folds)
        sums = Statistics.of(Components(basis, X), outcomes, measure, self.n_jobs)
        return replace(sums, columns=recorded_columns(reader))

    @within_n_jobs
    def fit_statistics(self, statistics: Statistics) -> Self:
        """Fit from the sums of all the rows, which `statistics_` then holds."""
        basis, measure, n_folds = self._stream_options()
        if not isinstance(statistics, Statistics):
            raise TypeError(f"statistics must come from statistics(), got {statistics!r}.")
        if statistics.measure != measure:
            raise ValueError(f"The statistics are under {statistics.measure}, not {measure}.")
        if n_folds not in (1, statistics.weight.size):
            raise ValueError(
                f"These options need statistics in {n_folds} folds, got {statistics.weight.size}."
            )
        if not statistics.weight.any():
            raise ValueError("Every sample_weight is zero: at least one weight must be positive.")
        self.basis_, self.measure_ = basis, measure
        restore_columns(self, statistics.columns)
        self._finish(statistics, leave_each_group_out(statistics) if n_folds > 1 else [])
        self.statistics_: Statistics | None = statistics
        return self

    @property
    def partial_fit(self) -> Callable[..., Self]:
        """`partial_fit(X, y, sample_weight=None, *, folds=None)`: add rows and fit again.

        Given the same folds it equals one fit on every row so far, in constant memory.
        """
        self._stream_options(check=False)
        return self._partial_fit

    def _partial_fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        folds: ArrayLike | None = None,
    ) -> Self:
        if not hasattr(self, "weights_"):
            return self.fit_statistics(clone(self).statistics(X, y, sample_weight, folds=folds))
        if not is_same_basis(self.basis, self.basis_):
            raise ValueError("The basis has changed since the last batch. Start from a clone.")
        if (earlier := self.statistics_) is None:
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no statistics: its basis was "
                "wide or its folds unusual. Use partial_fit from the first batch on."
            )
        added = self.statistics(X, y, sample_weight, first_row=earlier.n_rows, folds=folds)
        return self.fit_statistics(earlier + added)

    def _fit_partitions(self, X: Rows, y: Any, sample_weight: Any, groups: Any) -> Self:
        self._stream_options()
        if groups is not None:
            raise ValueError("groups cannot be used with Dask. Use statistics(..., folds=).")
        parts = training_partitions(X, y, sample_weight)
        # Dask decides how many tasks share a worker's cores.
        worker: Any = clone(self).set_params(n_jobs=self.n_jobs or 1)
        statistics = sum_over(partial(_partition_statistics, worker), parts)
        return self.fit_statistics(statistics)

    def _stream_options(self, check: bool = True) -> tuple[Basis, Measure, int]:
        if self.basis is None or hasattr(self.basis, "cross_fit"):
            raise NotStreamableError(
                "Streaming needs a fixed basis, but this one is learnt from y. "
                "Fit it on a sample first, and pass a function that calls it."
            )
        if (measure := self._fixed_measure()) is None:
            raise NotStreamableError(
                "Streaming needs a measure that does not depend on y. "
                "Pass one, such as measure=ogive.measures.Uniform(low, high)."
            )
        if not check:
            return self.basis, measure, 0
        self._check_options()
        if self._validates and not (isinstance(self.cv, Integral) and int(self.cv) >= 2):
            raise ValueError(f"Streaming needs cv to be a number of folds, got {self.cv!r}.")
        return self._given_basis(), measure, int(self.cv) if self._validates else 1


def _partition_statistics(model: Streaming, start: int, X: Rows, y: Any, weight: Any) -> Statistics:
    return model.statistics(X, y, weight, first_row=start)


def _checked_folds(folds: ArrayLike, n_rows: int, n_folds: int) -> Indices:
    labels = np.asarray(folds)
    if labels.shape != (n_rows,) or labels.dtype.kind not in "iu":
        raise ValueError(f"folds must hold one integer for each of {n_rows} rows.")
    require((labels >= 0) & (labels < n_folds), labels, "folds", f"from 0 to {n_folds - 1}")
    return labels.astype(np.intp)
