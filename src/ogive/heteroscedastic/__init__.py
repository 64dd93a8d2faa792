"""Sparse models of a mean and of the noise around it."""

from ogive.heteroscedastic._base import SparseGaussianModel as SparseGaussianModel
from ogive.heteroscedastic._constant import (
    DantzigSelector,
    ScaledDantzig,
    ScaledLasso,
    SqrtLasso,
    WeightedLasso,
)
from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._diffusion import DiffusionLasso
from ogive.heteroscedastic._estimators import HeteroscedasticDantzig, HeteroscedasticLasso
from ogive.heteroscedastic._lags import lagged
from ogive.heteroscedastic._rules import RULES as RULES
from ogive.heteroscedastic._rules import group_penalties as group_penalties
from ogive.heteroscedastic._selection import fit_arrays
from ogive.heteroscedastic._terms import Additive, Pairwise
from ogive.heteroscedastic._volatility import BlockVolatility, HatVolatility, PeriodicVolatility
from ogive.solvers.grouped import UnboundedError

__all__ = [
    "Additive",
    "BlockVolatility",
    "DantzigSelector",
    "Data",
    "DiffusionLasso",
    "HatVolatility",
    "HeteroscedasticDantzig",
    "HeteroscedasticLasso",
    "Pairwise",
    "PeriodicVolatility",
    "ScaledDantzig",
    "ScaledLasso",
    "SqrtLasso",
    "UnboundedError",
    "WeightedLasso",
    "fit_arrays",
    "lagged",
]
