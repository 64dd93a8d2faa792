"""The options under which rows can be summed batch by batch, never all in memory at once."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ogive._typing import Floats, Rows
from ogive.bases import Basis
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._selection._validation import Split, leave_each_group_out
from ogive.cdf._sums._components import Components
from ogive.cdf._sums._statistics import Statistics
from ogive.crossfit import dealt_folds
from ogive.measures import Measure


class NotStreamableError(ValueError, AttributeError):
    """These options need all the rows at once. To `hasattr`, there is then no `partial_fit`."""


def require_streamable(basis: Basis | None, measure: Measure | None) -> Measure:
    """Refuse a basis or a measure that is learnt from y, and return the measure."""
    if basis is None or hasattr(basis, "cross_fit"):
        raise NotStreamableError(
            "Streaming needs a fixed basis, but this one is learnt from y. "
            "Fit it on a sample first, and pass a function that calls it."
        )
    if measure is None:
        raise NotStreamableError(
            "Streaming needs a measure that does not depend on y. "
            "Pass one, such as measure=ogive.measures.Uniform(low, high)."
        )
    return measure


@dataclass(frozen=True)
class Stream:
    """What every batch of one fit shares. `n_folds` is 1 if nothing is cross-validated."""

    basis: Basis
    measure: Measure
    n_folds: int
    n_jobs: int | None

    def add_up(
        self, X: Rows, y: Floats, weight: Floats, first_row: int, folds: ArrayLike | None
    ) -> Statistics:
        """The sums of one batch of checked rows, fold by fold."""
        fold = dealt_folds(len(y), self.n_folds, first_row, folds)
        outcomes = GroupedOutcomes(y, weight, fold, self.n_folds)
        return Statistics.of(Components(self.basis, X), outcomes, self.measure, self.n_jobs)

    def splits(self, statistics: Any) -> list[Split]:
        """The folds to cross-validate on. Sums that were made under other options are refused."""
        if not isinstance(statistics, Statistics):
            raise TypeError(f"statistics must come from statistics(), got {statistics!r}.")
        if statistics.measure != self.measure:
            raise ValueError(f"The statistics are under {statistics.measure}, not {self.measure}.")
        found = statistics.weight.size
        if self.n_folds not in (1, found):
            raise ValueError(f"These options need statistics in {self.n_folds} folds, got {found}.")
        if not statistics.weight.any():
            raise ValueError("Every sample_weight is zero: at least one weight must be positive.")
        return leave_each_group_out(statistics) if self.n_folds > 1 else []
