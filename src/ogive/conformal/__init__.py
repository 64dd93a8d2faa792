"""Conformal prediction: distributions whose intervals have a finite-sample guarantee."""

from ogive.conformal._regressor import ConformalRegressor

__all__ = ["ConformalRegressor"]
