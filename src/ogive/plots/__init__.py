"""Plots of predictions and of fitted models.

Each draws on `ax`, or on a new pyplot figure if that is None, and returns the axes.
"""

from ogive.plots._explanation import explanation
from ogive.plots._forecasts import forecast_chart, scores_by_step
from ogive.plots._groups import against_chance as against_chance
from ogive.plots._models import cv_curve, effects, regularization_path, weights
from ogive.plots._models import effects_height as effects_height
from ogive.plots._models import weights_height as weights_height
from ogive.plots._pooling import pooled_fan_chart, quantile_calibration, skill_by, weights_over_time
from ogive.plots._predictions import coverage, fan_chart, pit_histogram
from ogive.plots._style import literal as literal
from ogive.plots._survival import draw_group_survival as draw_group_survival
from ogive.plots._survival import survival_calibration, survival_curves

__all__ = [
    "coverage",
    "cv_curve",
    "effects",
    "explanation",
    "fan_chart",
    "forecast_chart",
    "pit_histogram",
    "pooled_fan_chart",
    "quantile_calibration",
    "regularization_path",
    "scores_by_step",
    "skill_by",
    "survival_calibration",
    "survival_curves",
    "weights",
    "weights_over_time",
]
