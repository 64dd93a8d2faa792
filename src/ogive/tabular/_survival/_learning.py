"""The stages of a fit to censored times, from columns to a fitted table."""

from dataclasses import replace

import numpy as np

from ogive._typing import Mask
from ogive.crossfit import PoissonLoss, Training
from ogive.metrics import Lifetimes
from ogive.tabular._experts._rate_design import within_reach
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model._encoders import TargetEncoder
from ogive.tabular._pooling import CROWD
from ogive.tabular._stages._credibility import adjust_levels
from ogive.tabular._stages._task import Task
from ogive.tabular._survival._fitting import expected_events, fit_survival, risk_scores

_MOST_ADJUSTED = 100  # features, past which one more regression on them all costs too much


def learn_censored(task: Task, event: Mask) -> FittedTable:
    """The task's outcomes are times, which are censored where `event` is false."""
    task.refuse_own_experts_and_bounds("censored times")
    if not Lifetimes(task.y, event, task.weights).follow_up:
        raise ValueError("Every time in y is zero, so there is no follow-up to learn from.")
    task.bounds = (0.0, np.inf)
    signed = np.where(event, task.y, -1 - task.y)  # copies agree in both
    plan = task.plan_rows(signed, task.weights)
    lives = Lifetimes(task.y[plan.table_rows], event[plan.table_rows], plan.weights)
    encoder, features = task.learn_encoders(task.columns, plan, risk_scores(lives))
    training = Training(features, lives.time, plan.weights, plan.folds, lives.time, task.seed)
    has_levels = any(isinstance(each, TargetEncoder) for each in encoder.encoders)
    if has_levels and lives.event.sum() >= CROWD and features.shape[1] <= _MOST_ADJUSTED:
        # Proportional hazards are a Poisson regression, with the hazard as the exposure.
        expected = np.maximum(expected_events(lives), 1e-12)
        events = replace(training, y=lives.event / expected, weights=plan.weights * expected)
        events = replace(events, features=within_reach(training), loss=PoissonLoss())
        adjust_levels(encoder, features, events, task, plan)
    model, scores = fit_survival(training, lives, task.flexible, task.n_jobs, task.progress)
    return task.fitted_table(model, scores, plan, encoder, features, model.selected())
