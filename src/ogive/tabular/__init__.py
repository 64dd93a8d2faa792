"""A table in, a distribution for each row out.

The estimator loads on first use, with scikit-learn and the learners. A fitted table needs neither.
"""

from typing import TYPE_CHECKING, Any

from ogive.tabular import _survival as _survival  # declares its stored kinds
from ogive.tabular._effects import Effect
from ogive.tabular._explain import Explanation
from ogive.tabular._fitted import FittedTable as FittedTable
from ogive.tabular._pricing import RatingTable
from ogive.tabular._pricing import rating_table as rating_table
from ogive.tabular._unfamiliar import UnfamiliarRowsWarning

if TYPE_CHECKING:
    from ogive.tabular._regressor import DistributionRegressor

__all__ = ["DistributionRegressor", "Effect", "Explanation", "RatingTable", "UnfamiliarRowsWarning"]


def __getattr__(name: str) -> Any:
    if name != "DistributionRegressor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ogive.tabular._regressor import DistributionRegressor

    return DistributionRegressor


def __dir__() -> list[str]:
    return __all__
