"""The stages of a fit with an exposure or monotone columns, from columns to a fitted table."""

from dataclasses import replace
from typing import Any

import numpy as np

from ogive.crossfit import Training
from ogive.tabular._fitted import FittedTable
from ogive.tabular._pricing._fitting import RateOptions, fit_rates, without_rare_labels
from ogive.tabular._stages._task import Task


def learn_rates(task: Task, exposure_option: Any, monotone_option: Any) -> FittedTable:
    """The options are the estimator's, as the user gave them."""
    task.refuse_own_experts_and_bounds("exposure or monotone")
    names, kinds = list(task.schema.column_kinds), task.schema.kinds
    terms = RateOptions.read(exposure_option, monotone_option, names, task.columns)
    exposure = terms.exposures(task.columns, task.y, task.weights)
    plan = task.plan_rows(task.y, task.weights * (exposure > 0))
    task.columns, task.bounds = terms.rating_columns(task.columns), (0.0, np.inf)
    rows = plan.table_rows
    y, exposure = task.y[rows], exposure[rows]
    common = [without_rare_labels(*each, rows) for each in zip(task.columns, kinds, strict=True)]
    by_exposure = replace(plan, weights=plan.weights * exposure / exposure.mean())
    relative = y / exposure * (exposure.sum() / y.sum())
    encoder, features = task.learn_encoders(common, by_exposure, relative)
    training = Training(features, y, plan.weights, plan.folds, y, task.seed)
    encoded = encoder.encode([values[rows] for values in task.columns])
    model, scores = fit_rates(
        training, exposure, terms, encoder, encoded, task.flexible, task.n_jobs, task.progress
    )
    return task.fitted_table(model, scores, plan, encoder, features, np.arange(features.shape[1]))
