"""Sparse regression of a conditional CDF on a basis of CDFs."""

from ogive.cdf._estimators._base import CDFRegressor as CDFRegressor
from ogive.cdf._estimators._contexts import checked_contexts as checked_contexts
from ogive.cdf._estimators._mixture import CDFMixture
from ogive.cdf._estimators._penalised import (
    CDFDantzig,
    CDFElasticNet,
    CDFLasso,
    CDFRidge,
    noise_level,
)
from ogive.cdf._integrals._outcomes import GroupedOutcomes as GroupedOutcomes
from ogive.cdf._integrals._routing import component_distances
from ogive.cdf._selection._pruning import mixture_weights
from ogive.cdf._selection._pruning import simplex_weights as simplex_weights
from ogive.cdf._sums._components import Components as Components
from ogive.cdf._sums._lazy import LazyStatistics as LazyStatistics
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
