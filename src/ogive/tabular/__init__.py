"""A table in, a distribution for each row out."""

from ogive.tabular._effects import Effect
from ogive.tabular._explain import Explanation
from ogive.tabular._pricing import RatingTable
from ogive.tabular._regressor import DistributionRegressor
from ogive.tabular._unfamiliar import UnfamiliarRowsWarning

__all__ = ["DistributionRegressor", "Effect", "Explanation", "RatingTable", "UnfamiliarRowsWarning"]
