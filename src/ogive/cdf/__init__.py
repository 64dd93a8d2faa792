"""Sparse regression of a conditional CDF on a basis of CDFs."""

from ogive.cdf._estimators._mixture import CDFMixture
from ogive.cdf._estimators._penalised import (
    CDFDantzig,
    CDFElasticNet,
    CDFLasso,
    CDFRidge,
    noise_level,
)
from ogive.cdf._estimators._training import TrainingRows as TrainingRows
from ogive.cdf._integrals._routing import component_distances
from ogive.cdf._selection._pruning import mixture_weights
from ogive.cdf._sums._quadratic import quadratic
from ogive.cdf._sums._statistics import Statistics

__all__ = [
    "CDFDantzig",
    "CDFElasticNet",
    "CDFLasso",
    "CDFMixture",
    "CDFRidge",
    "Statistics",
    "component_distances",
    "mixture_weights",
    "noise_level",
    "quadratic",
]
