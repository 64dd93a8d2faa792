# What type checkers and editors see of the names that load on first use.

from ogive import bases as bases
from ogive import datasets as datasets
from ogive import distributions as distributions
from ogive import measures as measures
from ogive import metrics as metrics
from ogive import plots as plots
from ogive import theory as theory
from ogive.cdf import CDFDantzig as CDFDantzig
from ogive.cdf import CDFElasticNet as CDFElasticNet
from ogive.cdf import CDFLasso as CDFLasso
from ogive.cdf import CDFMixture as CDFMixture
from ogive.cdf import CDFRidge as CDFRidge
from ogive.conformal import ConformalRegressor as ConformalRegressor
from ogive.forecasting import Forecaster as Forecaster
from ogive.heteroscedastic import DantzigSelector as DantzigSelector
from ogive.heteroscedastic import DiffusionLasso as DiffusionLasso
from ogive.heteroscedastic import HeteroscedasticDantzig as HeteroscedasticDantzig
from ogive.heteroscedastic import HeteroscedasticLasso as HeteroscedasticLasso
from ogive.heteroscedastic import ScaledDantzig as ScaledDantzig
from ogive.heteroscedastic import ScaledLasso as ScaledLasso
from ogive.heteroscedastic import SqrtLasso as SqrtLasso
from ogive.heteroscedastic import WeightedLasso as WeightedLasso
from ogive.pooling import ForecastPool as ForecastPool
from ogive.pooling import backtest as backtest
from ogive.pooling import read_hub as read_hub
from ogive.solvers import ConvergenceError as ConvergenceError
from ogive.storage import load as load
from ogive.tabular import DistributionRegressor as DistributionRegressor
from ogive.tabular import UnfamiliarRowsWarning as UnfamiliarRowsWarning

__version__: str
