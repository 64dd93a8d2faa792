"""Pool many forecasters' distributions, and test the pool on the past."""

from ogive.pooling._backtest import backtest
from ogive.pooling._comparison import Score
from ogive.pooling._forecasts import Forecasts
from ogive.pooling._hub import read_hub
from ogive.pooling._inputs import Hub
from ogive.pooling._inputs import main_target as main_target
from ogive.pooling._inputs import one_round as one_round
from ogive.pooling._members import histogram
from ogive.pooling._pool import ForecastPool
from ogive.pooling._results import Backtest
from ogive.pooling._submission import write_forecasts
from ogive.pooling._truth import Truth

__all__ = [
    "Backtest",
    "ForecastPool",
    "Forecasts",
    "Hub",
    "Score",
    "Truth",
    "backtest",
    "histogram",
    "read_hub",
    "write_forecasts",
]
