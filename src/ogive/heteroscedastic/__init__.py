"""Sparse models of a mean and of the noise around it.

`_estimators` take the user's table, `_design` turns it into the arrays of `_data`, and `_fitting`
selects and refits on those arrays, with `_noise` to learn what drives the spread.

Key: T is the number of rows, counting weights. R is a matrix with a row for each of them and a few
columns, and `R alpha` is each row's 1 / sd. A term is a column of the mean's design matrix, and
terms are selected in groups. ScHeL is the scaled heteroscedastic lasso, and ScHeDs its Dantzig
form.
"""

from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._design._lags import lagged
from ogive.heteroscedastic._design._terms import Additive, Pairwise
from ogive.heteroscedastic._design._volatility import (
    BlockVolatility,
    HatVolatility,
    PeriodicVolatility,
)
from ogive.heteroscedastic._estimators._base import SparseGaussianModel as SparseGaussianModel
from ogive.heteroscedastic._estimators._coef_table import CoefTable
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
    "CoefTable",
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
