"""Scores of probabilistic predictions, and scorers for scikit-learn's searches.

A score takes the observations first and returns one value for each row.
"""

from ogive.metrics._calibration import chance_band as chance_band
from ogive.metrics._calibration import pit_below as pit_below
from ogive.metrics._censoring import Lifetimes as Lifetimes
from ogive.metrics._censoring import is_censored as is_censored
from ogive.metrics._censoring import read_events as read_events
from ogive.metrics._group_survival import GroupSurvival as GroupSurvival
from ogive.metrics._scorers import (
    brier_scorer,
    crps_scorer,
    interval_scorer,
    log_scorer,
    pinball_scorer,
    predict_distribution,
)
from ogive.metrics._scorers import predicting_step as predicting_step
from ogive.metrics._scores import check_levels as check_levels
from ogive.metrics._scores import (
    coverage,
    crps,
    interval_score,
    log_score,
    pinball_loss,
    pit,
    weighted_interval_score,
)
from ogive.metrics._scores import marginal_crps as marginal_crps
from ogive.metrics._survival import brier_score, concordance, integrated_brier_score
from ogive.metrics._survival import even_times as even_times
from ogive.metrics._survival import integrated_brier as integrated_brier

__all__ = [
    "brier_score",
    "brier_scorer",
    "concordance",
    "coverage",
    "crps",
    "crps_scorer",
    "integrated_brier_score",
    "interval_score",
    "interval_scorer",
    "log_score",
    "log_scorer",
    "pinball_loss",
    "pinball_scorer",
    "pit",
    "predict_distribution",
    "weighted_interval_score",
]
