"""A mean that is proportional to an exposure and monotone in some columns, and its distribution.

Only what is fitted is imported here, since prediction loads no learner. `_learning` has the fit.
"""

from ogive.tabular._pricing._monotone_model import MonotoneModel
from ogive.tabular._pricing._rate_model import RateModel
from ogive.tabular._pricing._rating import RatingTable, rating_table

__all__ = ["MonotoneModel", "RateModel", "RatingTable", "rating_table"]
