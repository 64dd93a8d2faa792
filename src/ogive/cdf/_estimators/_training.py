"""The data of a fit, read again as the fit read them, for diagnostics of a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ogive._typing import Floats, Indices, Rows
from ogive.cdf._estimators._base import CDFRegressor
from ogive.cdf._estimators._contexts import checked_contexts
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._sums._components import Components
from ogive.cdf._sums._lazy import LazyStatistics
from ogive.cdf._sums._statistics import Statistics, Sums
from ogive.measures import Measure


@dataclass(frozen=True)
class TrainingRows:
    """The components as a fit sees them, out of fold if the basis is learnt, with the outcomes.

    `name` gives a component's name from its position.
    """

    components: Components
    y: Floats
    weight: Floats
    name: Callable[[int], str]
    n_jobs: int | None

    @classmethod
    def of(
        cls, model: Any, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None, groups: Any
    ) -> "TrainingRows":
        """Read the rows in memory that a CDF estimator was fitted to."""
        if not isinstance(model, CDFRegressor):
            raise TypeError(f"model must be a CDF estimator, got {type(model).__name__}.")
        check_is_fitted(model)
        model._require_uncensored()
        X = checked_contexts(model, model.basis_, X, reset=False)
        components, outcomes, weight, _ = clone(model)._prepare(X, y, sample_weight, groups)
        if components.width != model.weights_.size:
            raise ValueError(
                f"X gives {components.width} components, but the model has {model.weights_.size}."
            )
        return cls(components, outcomes, weight, model._name, model.n_jobs)

    def sums(self, measure: Measure, widest_whole: int) -> Sums:
        """The sums behind the loss. Past `widest_whole` components, Gram columns come on demand."""
        kind = Statistics if self.components.width <= widest_whole else LazyStatistics
        outcomes = GroupedOutcomes.ungrouped(self.y, self.weight)
        return kind.of(self.components, outcomes, measure, self.n_jobs)

    def batch_products(
        self, measure: Measure, chosen: Indices, coef: Floats, weight: Floats, batch: Indices
    ) -> tuple[Floats, Floats]:
        """For each batch of rows: its total `weight`, and its centred Gram matrix times `coef`.

        `batch` numbers each row's batch from 0. The matrix is that of the `chosen` components.
        """
        outcomes = GroupedOutcomes(self.y, weight, batch, int(batch.max()) + 1)
        sums = LazyStatistics.of(self.components.select(chosen), outcomes, measure, self.n_jobs)
        return sums.weight, sums.products(coef)
