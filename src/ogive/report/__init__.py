"""Scores on held-out rows, and self-contained HTML pages."""

from ogive.report._backtest import write_backtest_report
from ogive.report._breakdown import Breakdown
from ogive.report._evaluation import Evaluation, evaluate
from ogive.report._forecast import write_forecast_report
from ogive.report._page import Chart, Section, Table, chart, write_page
from ogive.report._survival import SurvivalEvaluation

__all__ = [
    "Breakdown",
    "Chart",
    "Evaluation",
    "Section",
    "SurvivalEvaluation",
    "Table",
    "chart",
    "evaluate",
    "write_backtest_report",
    "write_forecast_report",
    "write_page",
]
