"""Pool many forecasters' distributions, and test the pool on the past."""

from ogive.pooling._backtest._replay import backtest
from ogive.pooling._backtest._results import Backtest, MemberScore, Score
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._members import histogram
from ogive.pooling._data._subsets import main_target as main_target
from ogive.pooling._data._truth import Truth
from ogive.pooling._hub._folder import Hub, read_hub
from ogive.pooling._hub._quantile_table import write_forecasts
from ogive.pooling._inputs import read_forecasts
from ogive.pooling._pool import ForecastPool
from ogive.pooling._submit import Submission, write_submission

__all__ = [
    "Backtest",
    "ForecastPool",
    "Forecasts",
    "Hub",
    "MemberScore",
    "Score",
    "Submission",
    "Truth",
    "backtest",
    "histogram",
    "read_forecasts",
    "read_hub",
    "write_forecasts",
    "write_submission",
]
