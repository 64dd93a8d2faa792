"""What the CDF estimators share: from rows to statistics, and from weights to predictions."""

import copy
from abc import abstractmethod
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from ogive._checks import check_sample_weight, finite_floats
from ogive._estimator import CVCurve, DistributionalRegressor, Summary, check_target, format_table
from ogive._partitions import is_partitioned
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Rows
from ogive.bases import Basis, CrossFitted, Precomputed, component_names, evaluate
from ogive.cdf._estimators._contexts import checked_contexts, recorded_columns
from ogive.cdf._estimators._streaming import Streaming
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._selection._validation import Split, group_rows, usable_splits
from ogive.cdf._sums._components import Components
from ogive.cdf._sums._lazy import LazyStatistics, is_cheaper_whole
from ogive.cdf._sums._statistics import Statistics, Sums, check_dense_size
from ogive.columns import count_rows
from ogive.crossfit import Fold, make_folds
from ogive.distributions import Distribution, Mixture
from ogive.measures import Lebesgue, Measure, Uniform

_MOST_LISTED = 30
_MOST_KEPT_ENTRIES = 1 << 17


class CDFRegressor(Streaming, DistributionalRegressor):
    """An estimator that weighs the components of a basis."""

    cv_curve_: CVCurve | None
    random_state: Any

    @property
    @abstractmethod
    def _columns_read(self) -> float:
        """About how many Gram columns a fit reads: infinite if it needs them all."""

    @abstractmethod
    def _solve(self, sums: Sums, splits: list[Split]) -> Floats:
        """The mixture's weights. It sets the attributes that are the estimator's own."""

    @abstractmethod
    def _describe_choice(self) -> str: ...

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
        if isinstance(sums, Statistics) and sums.pairs.size <= _MOST_KEPT_ENTRIES:
            has_usual_folds = isinstance(self.cv, Integral) and self.cv == sums.weight.size
            if hasattr(self, "partial_fit") and (has_usual_folds or not self._validates):
                self.statistics_ = replace(sums, columns=recorded_columns(self))
        return self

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
        draws = np.atleast_2d(finite_floats(counts, "counts"))
        model = clone(self).set_params(measure=getattr(self, "measure_", self.measure))
        components, outcome, usable, folds = model._prepare(X, y, sample_weight, groups)
        weights = np.empty((len(draws), components.width))
        for place, draw in enumerate(draws):
            weight = (usable > 0) * check_sample_weight(draw, len(outcome))
            weights[place] = model._solve(*model._gather(components, outcome, weight, folds))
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

    def _name(self, place: int) -> str:
        return f"component {place}" if self._names is None else self._names[place]

    def _prepare(
        self, X: Rows, y: Any, sample_weight: ArrayLike | None, groups: Any
    ) -> tuple[Components, Floats, Floats, list[Fold]]:
        """Check the input, and set `basis_` and `measure_`."""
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
            batch, is_held_out = basis.cross_fit(X, y, weight, folds)
            components, weight = Components(Precomputed(), batch), weight * is_held_out
        else:
            components = Components(basis, X)
        return components, y, weight, folds if self._validates else []

    def _gather(
        self, components: Components, y: Floats, weight: Floats, folds: list[Fold]
    ) -> tuple[Sums, list[Split]]:
        groupings = group_rows(folds, len(y))
        n_groups = sum(grouping.n_groups for grouping in groupings)
        if whole := is_cheaper_whole(components, self.measure_, self._columns_read, n_groups):
            check_dense_size(n_groups, components.width)
        add_up = Statistics.of if whole else LazyStatistics.of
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

    def _finish(self, sums: Sums, splits: list[Split]) -> None:
        self._names = component_names(self.basis_, sums.width)
        weights = self._solve(sums, splits)
        self.support_ = np.flatnonzero(weights)
        self.loss_ = max(sums.quadratic().loss(weights), 0.0)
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


def _wide_uniform(y: Floats) -> Uniform:
    """Three times as wide as the outcomes, so that the components' tails count too."""
    low, high = float(y.min()), float(y.max())
    span = high - low or abs(high) or 1.0
    return Uniform(low - span, high + span)
