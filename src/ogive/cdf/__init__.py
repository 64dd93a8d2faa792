"""Sparse regression of a conditional CDF on a basis of CDFs."""

from ogive.cdf._base import CDFRegressor as CDFRegressor
from ogive.cdf._components import Components as Components
from ogive.cdf._contexts import checked_contexts as checked_contexts
from ogive.cdf._estimators import CDFDantzig, CDFElasticNet, CDFLasso, CDFRidge
from ogive.cdf._integrals import component_distances
from ogive.cdf._lazy import LazyStatistics as LazyStatistics
from ogive.cdf._mixture import CDFMixture
from ogive.cdf._outcomes import Outcomes as Outcomes
from ogive.cdf._penalised import noise_level
from ogive.cdf._pruning import mixture_weights
from ogive.cdf._pruning import simplex_weights as simplex_weights
from ogive.cdf._quadratic import quadratic
from ogive.cdf._statistics import Statistics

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
