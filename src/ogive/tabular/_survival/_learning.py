"""The stages of a fit to censored times, from columns to a fitted table."""

import numpy as np

from ogive._typing import Mask
from ogive.crossfit import Training
from ogive.metrics import Lifetimes
from ogive.tabular._fitted import FittedTable
from ogive.tabular._stages._task import Task
from ogive.tabular._survival._fitting import fit_survival, risk_scores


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
    model, scores = fit_survival(training, lives, task.flexible, task.n_jobs, task.progress)
    return task.fitted_table(model, scores, plan, encoder, features, model.selected())
