"""Forecasts of one series or many, from a long table."""

from ogive.forecasting._backtest import Backtest
from ogive.forecasting._forecaster import Forecaster

__all__ = ["Backtest", "Forecaster"]
