"""Forecasts of one series or many, from a long table."""

from ogive.forecasting._backtest import SeriesBacktest
from ogive.forecasting._forecaster import Forecaster

__all__ = ["Forecaster", "SeriesBacktest"]
