"""Cheap local models, each fitted to the window of one series that ends at a forecast's origin.

A kernel is handed that window alone, so nothing later can reach it. Positive series have
multiplicative seasons and errors. Parameters are not optimised: the forecasts of a grid of them
are averaged by their likelihood.
"""

from ogive.forecasting._local._cleaning import MANY_ZEROS
from ogive.forecasting._local._models import MODELS, local_forecasts
from ogive.forecasting._local._seasons import LEAST_WEEKS, MOST_WEEKS

__all__ = ["LEAST_WEEKS", "MANY_ZEROS", "MODELS", "MOST_WEEKS", "local_forecasts"]
