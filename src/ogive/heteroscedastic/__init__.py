"""Sparse models of a mean and of the noise around it."""

from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._design._lags import lagged
from ogive.heteroscedastic._design._terms import Additive, Pairwise
from ogive.heteroscedastic._design._volatility import (
    BlockVolatility,
    HatVolatility,
    PeriodicVolatility,
)
from ogive.heteroscedastic._estimators._base import SparseGaussianModel as SparseGaussianModel
from ogive.heteroscedastic._estimators._constant import (
    DantzigSelector,
    ScaledDantzig,
    ScaledLasso,
    SqrtLasso,
    WeightedLasso,
)
from ogive.heteroscedastic._estimators._diffusion import DiffusionLasso
from ogive.heteroscedastic._estimators._joint import HeteroscedasticDantzig, HeteroscedasticLasso
from ogive.heteroscedastic._estimators._resampling import resampled_fits as resampled_fits
from ogive.heteroscedastic._fitting._arrays import fit_arrays
from ogive.heteroscedastic._fitting._penalties import RULES as RULES
from ogive.heteroscedastic._fitting._penalties import group_penalties as group_penalties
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
