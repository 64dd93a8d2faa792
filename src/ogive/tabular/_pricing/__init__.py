"""A mean that is proportional to an exposure and monotone in some columns, and its distribution."""

from ogive.tabular._pricing._fitting import RateOptions, fit_rates, without_rare_labels
from ogive.tabular._pricing._model import RateModel, read_exposure
from ogive.tabular._pricing._rating import RatingTable, rating_table

__all__ = [
    "RateModel",
    "RateOptions",
    "RatingTable",
    "fit_rates",
    "rating_table",
    "read_exposure",
    "without_rare_labels",
]
