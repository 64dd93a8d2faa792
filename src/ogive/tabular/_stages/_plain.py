"""Learn the model of plain outcomes, which have no exposure and are not censored."""

from dataclasses import replace

import numpy as np

from ogive._threads import map_threads, single_threaded_blas
from ogive._typing import Indices
from ogive.columns import take_rows
from ogive.crossfit import N_FOLDS, Training
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import Parameters, TableModel
from ogive.tabular._stages._balance import balance, balancing_sample
from ogive.tabular._stages._forward import find_clock, learn_outlook
from ogive.tabular._stages._marginal import marginal_model
from ogive.tabular._stages._outcome import candidate_transforms
from ogive.tabular._stages._pipeline import Stages
from ogive.tabular._stages._rows import RowPlan
from ogive.tabular._stages._task import Task
from ogive.tabular._stages._user_models import UserModels


def learn_plain(task: Task, prune: bool = True) -> tuple[FittedTable, RowPlan]:
    """Unless told to `prune`, keep the components that have no weight."""
    plan = task.plan_rows(task.y, task.weights)
    rows, outcomes = plan.table_rows, task.y[plan.table_rows]
    transformed = candidate_transforms(outcomes)[-1].forward(outcomes)
    encoder, features = task.learn_encoders(task.columns, plan, transformed)
    training = Training(features, outcomes, plan.weights, plan.folds, outcomes, task.seed)
    if task.monotone:
        training = replace(training, directions=task.directions(encoder))
    if round(plan.weights.sum()) < N_FOLDS or np.ptp(outcomes) == 0:
        model = marginal_model(outcomes, plan.weights, task.bounds)
        scores, selected = None, np.empty(0, dtype=np.intp)
    else:
        if (tested := len(plan.folds.tested)) < 2:
            raise ValueError(f"cv must test at least 2 rows of positive weight, got {tested}.")
        users = UserModels(task.models, task.X, task.y, plan)
        stages = Stages(task.bounds, task.flexible, users, task.n_jobs, task.progress, prune)
        (model, scores), selected = stages.run(training), stages.columns
    table = task.fitted_table(model, scores, plan, encoder, features, selected)
    if scores and table.familiar_ and (clock := find_clock(task.columns, rows)) is not None:
        own = take_rows(task.X, rows) if model.needs_table else None
        dates = task.columns[clock][rows]
        table.familiar_.outlook = learn_outlook(model, encoder, training, own, clock, dates)
    balance_table(table, task)
    return table, plan


def balance_table(table: FittedTable, task: Task) -> None:
    """Make the means add up on the task's rows, forecast just as they would be at prediction."""
    model = table.model_
    assert isinstance(model, TableModel)
    rows, stand_for = balancing_sample(task.y, task.weights)

    def forecast(some: Indices) -> Parameters:
        own = take_rows(task.X, some) if model.needs_table else None
        return table._parameters(own, [values[some] for values in task.columns])

    with single_threaded_blas():
        # Users' models may not be safe to call from several threads.
        halves = np.array_split(rows, 1 if model.needs_table else min(len(rows), 2))
        knots, chances = map(np.concatenate, zip(*map_threads(forecast, halves), strict=True))
        balance(model, knots, chances, stand_for, task.y, task.weights)
