"""Check a dated table forwards in time: fit again to its earlier rows, and forecast the later."""

from dataclasses import replace

import numpy as np

from ogive._typing import Floats
from ogive.crossfit import group_codes
from ogive.distributions import Samples
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import Forecast, Scores, TableModel
from ogive.tabular._model._familiar import as_numbers
from ogive.tabular._stages._forward import find_clock, judge_forwards, runs_forwards, split_in_time
from ogive.tabular._stages._plain import learn_plain
from ogive.tabular._stages._task import Task


def learn_and_check(task: Task, prune: bool = True) -> FittedTable:
    """The model of plain outcomes. If the table is dated, it has scores forwards in time too."""
    share = 1.0 if find_clock(task.columns, np.flatnonzero(task.weights)) is None else 0.6
    first = replace(task, progress=lambda stage, done: task.progress(stage, share * done))
    table, plan = learn_plain(first, prune)
    if table.familiar_ and (outlook := table.familiar_.outlook):
        seconds = as_numbers(task.columns[outlook.column])
        if runs_forwards(plan.folds, seconds[plan.table_rows]):
            table.forward_scores_ = table.scores_
        else:
            task.progress("Checking forwards in time", share)
            table.forward_scores_, outlook.stretch = _check_forwards(task, seconds)
    return table


def _check_forwards(task: Task, seconds: Floats) -> tuple[Scores, float]:
    """Forecast the later rows from the earlier ones: the scores, and the widening needed."""
    rows, later = split_in_time(seconds, task.weights)
    codes = np.zeros(1) if task.groups is None else group_codes(task.groups)[rows]
    earlier = replace(
        task,
        X=None,
        columns=[values[rows] for values in task.columns],
        y=task.y[rows],
        weights=task.weights[rows],
        groups=codes if np.ptp(codes) else None,
        cv=None,
        models={},  # the user's own may refuse a label that only the later rows have
        progress=lambda stage, done: None,
    )
    table, _ = learn_plain(earlier)
    assert isinstance(table.model_, TableModel)
    forecast = Forecast(*table._parameters(None, [values[later] for values in task.columns]))
    baseline = Samples(earlier.y, earlier.weights)
    return judge_forwards(table.model_, forecast, task.y[later], task.weights[later], baseline)
