"""What the CDF estimators share: from rows to statistics, and from weights to predictions."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from ogive._checks import check_sample_weight, finite_floats
from ogive._estimator import (
    CVCurve,
    DistributionalRegressor,
    Summary,
    check_target,
    format_table,
    partition_outcomes,
    training_partitions,
)
from ogive._partitions import is_partitioned, sum_over
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Mask, Rows
from ogive.bases import Basis, CrossFitted, Precomputed, component_names, evaluate, is_same_basis
from ogive.cdf._estimators._contexts import checked_contexts, restore_columns, with_columns
from ogive.cdf._estimators._streaming import Stream, require_streamable
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._selection._validation import Split, group_rows, usable_splits
from ogive.cdf._sums._censored import censored_statistics
from ogive.cdf._sums._components import Components
from ogive.cdf._sums._lazy import LazyStatistics, is_cheaper_lazy
from ogive.cdf._sums._statistics import Statistics, Sums, check_dense_size
from ogive.cdf._sums._wide import MOST_KEPT_ENTRIES, WideBasis, is_cheaper_whole
from ogive.columns import count_rows
from ogive.crossfit import Fold, make_folds
from ogive.distributions import Distribution, Mixture
from ogive.measures import Lebesgue, Measure, Uniform
from ogive.storage import base_schema, fitted, optional, options

_MOST_LISTED = 30


@base_schema(
    **options("basis", "measure", "cv", "random_state", "n_jobs"),
    basis_=fitted("any"),
    measure_=fitted("measures.Measure"),
    weights_=fitted("float[:]"),
    support_=fitted("int[:]"),
    loss_=fitted("float"),
    names=fitted("list[str] | None", "_names"),
    zones=fitted("dict[str, str]", "_zones"),
    cv_curve_=fitted("estimator.CVCurve | None"),
    statistics_=fitted("cdf.Statistics | None"),
    follow_up_=optional("float"),
    n_features_in_=optional("int"),
    feature_names_in_=optional("str[:]"),
)
class CDFRegressor(DistributionalRegressor):
    """An estimator that weighs the components of a basis."""

    basis: Basis | None
    measure: Measure | None
    cv: Any
    random_state: Any
    n_jobs: int | None
    basis_: Basis
    measure_: Measure
    cv_curve_: CVCurve | None
    statistics_: Statistics | None
    _on_simplex = False

    @property
    @abstractmethod
    def _validates(self) -> bool:
        """Whether some option is left to cross-validation."""

    @property
    @abstractmethod
    def _columns_read(self) -> float:
        """About how many Gram columns a fit reads: infinite if it needs them all."""

    @abstractmethod
    def _check_options(self) -> None:
        """Refuse options that are out of range."""

    @abstractmethod
    def _solve(self, sums: Sums | WideBasis, splits: list[Split]) -> tuple[Floats, float]:
        """The mixture's weights, and their loss.

        It sets the attributes that are the estimator's own.
        """

    @abstractmethod
    def _describe_choice(self) -> str:
        """The summary's last line, on how the components were chosen."""

    @within_n_jobs
    def fit(
        self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None, *, groups: Any = None
    ) -> Self:
        """Fit the weights. Sample weights count as repeats; `groups` stay whole in each fold."""
        if is_partitioned(X):
            return self._fit_partitions(X, y, sample_weight, groups)
        components, y, weight, folds = self._prepare(X, y, sample_weight, groups)
        sums, splits = self._gather(components, y, weight, folds)
        self._finish(sums, splits)
        # Small sums stay, so that partial_fit can go on from them.
        self.statistics_ = None
        if isinstance(sums, Statistics) and sums.pairs.size <= MOST_KEPT_ENTRIES:
            has_usual_folds = isinstance(self.cv, Integral) and self.cv == sums.weight.size
            if hasattr(self, "partial_fit") and (has_usual_folds or not self._validates):
                self.statistics_ = with_columns(sums, self)
        return self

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
        stream = self._stream()
        reader, is_fitted = copy.copy(self), hasattr(self, "n_features_in_")
        X = checked_contexts(reader, stream.basis, X, reset=not is_fitted)
        sums = stream.add_up(X, *partition_outcomes(X, y, sample_weight), first_row, folds)
        return with_columns(sums, reader)

    @within_n_jobs
    def fit_statistics(self, statistics: Statistics) -> Self:
        """Fit from the sums of all the rows, which `statistics_` then holds."""
        stream = self._stream()
        splits = stream.splits(statistics)
        self.basis_, self.measure_ = stream.basis, stream.measure
        restore_columns(self, statistics)
        self._finish(statistics, splits)
        self.statistics_ = statistics
        return self

    @property
    def partial_fit(self) -> Callable[..., Self]:
        """`partial_fit(X, y, sample_weight=None, *, folds=None)`: add rows and fit again.

        Given the same folds it equals one fit on every row so far, in constant memory.
        """
        require_streamable(self.basis, self._fixed_measure())
        return self._partial_fit

    @within_n_jobs
    def predict_distribution(self, X: Rows) -> Distribution:
        """The mixture of the chosen components, for each row."""
        check_is_fitted(self)
        X = checked_contexts(self, self.basis_, X, reset=False)
        return Mixture(evaluate(self.basis_, X, self.support_), self.weights_[self.support_])

    @within_n_jobs
    def resampled_weights(
        self,
        X: Rows,
        y: ArrayLike,
        counts: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
    ) -> Floats:
        """The weights of a new fit for each row of `counts`: how often each row of X is drawn.

        The basis is evaluated once. Every choice, cross-validated ones too, is made anew.
        `sample_weight` and `groups` are those of the fit, which set the folds and a learnt basis.
        """
        self._require_uncensored()
        draws = np.atleast_2d(finite_floats(counts, "counts"))
        if self.__sklearn_is_fitted__():
            X = checked_contexts(self, self.basis_, X, reset=False)
        model = clone(self).set_params(measure=getattr(self, "measure_", self.measure))
        components, outcome, usable, folds = model._prepare(X, y, sample_weight, groups)
        weights = np.empty((len(draws), components.width))
        for place, draw in enumerate(draws):
            weight = (usable > 0) * check_sample_weight(draw, len(outcome))
            sums, splits = model._gather(components, outcome, weight, folds)
            weights[place] = model._solve(sums, splits)[0]
        return weights

    @property
    def component_names_(self) -> list[str]:
        """The basis's names for its components, or their positions."""
        return [self._name(place) for place in range(self.weights_.size)]

    def summary(self) -> Summary:
        """The chosen components with their weights, and the loss."""
        check_is_fitted(self)
        order = self.support_[np.argsort(-self.weights_[self.support_], kind="stable")]
        rows = [[self._name(place), self.weights_[place]] for place in order[:_MOST_LISTED]]
        if order.size > _MOST_LISTED:
            rest = order[_MOST_LISTED:]
            rows.append([f"{rest.size:,} more", self.weights_[rest].sum()])
        loss = "CRPS" if self.measure_ == Lebesgue() else f"loss under {self.measure_}"
        if hasattr(self, "follow_up_"):
            loss = f"censoring-weighted {loss} up to the last follow-up, at {self.follow_up_:g},"
        lines = [
            f"{type(self).__name__}: {order.size:,} of {self.weights_.size:,} components",
            "",
            format_table(["component", "weight"], rows),
            "",
            f"Mean {loss} on the training rows: {self.loss_:.4g}",
        ]
        if (curve := self.cv_curve_) is not None:
            place = np.flatnonzero(curve.values == curve.chosen)[0]
            lines.append(f"Held out: {curve.loss[place]:.4g} +/- {curve.error[place]:.2g}")
        return Summary("\n".join([*lines, self._describe_choice()]).rstrip())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _require_uncensored(self) -> None:
        if hasattr(self, "follow_up_"):
            raise ValueError("Bounds and the bootstrap do not cover a fit to censored times.")

    def _name(self, place: int) -> str:
        return f"component {place}" if self._names is None else self._names[place]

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
        self._stream()  # refuses unsuitable options before any partition is read
        if groups is not None:
            raise ValueError("groups cannot be used with Dask. Use statistics(..., folds=).")
        parts = training_partitions(X, y, sample_weight)
        # Dask decides how many tasks share a worker's cores.
        worker: Any = clone(self).set_params(n_jobs=self.n_jobs or 1)
        statistics = sum_over(partial(_partition_statistics, worker), parts)
        return self.fit_statistics(statistics)

    def _stream(self) -> Stream:
        measure = require_streamable(self.basis, self._fixed_measure())
        self._check_options()
        if self._validates and not (isinstance(self.cv, Integral) and int(self.cv) >= 2):
            raise ValueError(f"Streaming needs cv to be a number of folds, got {self.cv!r}.")
        n_folds = int(self.cv) if self._validates else 1
        return Stream(self._given_basis(), measure, n_folds, self.n_jobs)

    def _prepare(
        self, X: Rows, y: Any, sample_weight: ArrayLike | None, groups: Any, **event: Mask
    ) -> tuple[Components, Floats, Floats, list[Fold]]:
        """Check the input, and set `basis_` and `measure_`. A learnt basis is given any `event`."""
        self._check_options()
        self.__dict__.pop("weights_", None)  # a failed fit must not leave half of an earlier one
        basis: Any = self._given_basis()
        X = checked_contexts(self, basis, X, reset=True)
        y = check_target(y, count_rows(X))
        weight = check_sample_weight(sample_weight, len(y))
        self.measure_ = self._fixed_measure() or _wide_uniform(y[weight > 0])
        learns = hasattr(basis, "cross_fit")
        folds = (
            make_folds(self.cv, y, groups, self.random_state) if learns or self._validates else []
        )
        self.basis_ = basis = clone(basis) if learns else basis
        if learns:
            batch, is_held_out = basis.cross_fit(X, y, weight, folds, **event)
            components, weight = Components(Precomputed(), batch), weight * is_held_out
        else:
            components = Components(basis, X)
        return components, y, weight, folds if self._validates else []

    def _gather(
        self,
        components: Components,
        y: Floats,
        weight: Floats,
        folds: list[Fold],
        event: Mask | None = None,
    ) -> tuple[Sums | WideBasis, list[Split]]:
        """Sum the rows, with the whole Gram matrix if that is cheaper, and form the folds."""
        groupings = group_rows(folds, len(y))
        n_groups = sum(grouping.n_groups for grouping in groupings)
        if whole := is_cheaper_whole(components, self.measure_, self._columns_read, n_groups):
            check_dense_size(n_groups, components.width)
        add_up: Callable[..., Sums | WideBasis] = Statistics.of
        if not whole:
            is_lazy = is_cheaper_lazy(components, self.measure_, self._on_simplex)
            add_up = LazyStatistics.of if is_lazy else WideBasis.of
        if event is not None:
            add_up = partial(censored_statistics, event=event)
        every, splits = [], []
        for grouping in groupings:
            outcomes = GroupedOutcomes(y, weight, grouping.group, grouping.n_groups)
            every.append(add_up(components, outcomes, self.measure_, self.n_jobs))
            splits += usable_splits(every[-1], grouping.counts)
        if self._validates and not splits and np.count_nonzero(weight) > 1:
            raise ValueError(
                "Cross-validation needs a fold with weighted rows to train on and to test, but cv "
                "and groups leave none. With a learnt basis, only rows that some fold tests count."
            )
        return every[0], splits

    def _finish(self, sums: Sums | WideBasis, splits: list[Split]) -> None:
        """Solve, and set the attributes that every fit has."""
        self.__dict__.pop("follow_up_", None)
        self._names = component_names(self.basis_, sums.width)
        weights, loss = self._solve(sums, splits)
        self.support_ = np.flatnonzero(weights)
        self.loss_ = max(loss, 0.0)
        self.weights_ = weights

    def _given_basis(self) -> Basis:
        basis = CrossFitted() if self.basis is None else self.basis
        if not callable(basis):
            raise TypeError(
                "basis must be a function from rows to an (n, d) batch of distributions, got "
                f"{type(basis).__name__}. For a batch that exists already, use "
                "basis=ogive.bases.Precomputed() and pass the batch as X."
            )
        # A copy, so that a later set_params cannot change the fitted model.
        return copy.copy(basis) if isinstance(basis, BaseEstimator) else basis

    def _fixed_measure(self) -> Measure | None:
        if self.measure is not None and not isinstance(self.measure, Measure):
            raise TypeError(f"measure must be one of ogive.measures, got {self.measure!r}.")
        return self.measure


def _partition_statistics(
    model: CDFRegressor, start: int, X: Rows, y: Any, weight: Any
) -> Statistics:
    return model.statistics(X, y, weight, first_row=start)


def _wide_uniform(y: Floats) -> Uniform:
    """Three times as wide as the outcomes, so that the components' tails count too."""
    low, high = float(y.min()), float(y.max())
    span = high - low or abs(high) or 1.0
    return Uniform(low - span, high + span)
