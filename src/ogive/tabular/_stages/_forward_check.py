"""Check a dated table forwards in time: fit again to its earlier rows, and forecast the later."""

from dataclasses import replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive.columns import Times
from ogive.crossfit import Folds, group_codes
from ogive.distributions import Samples
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import Scores
from ogive.tabular._model._familiar import as_numbers
from ogive.tabular._stages._forward import find_clock, thinned
from ogive.tabular._stages._plain import learn_plain
from ogive.tabular._stages._task import Task

_EARLIER = 0.75  # of the rows, from which the others are forecast
_ENOUGH_ROWS = 2_000


def learn_and_check(task: Task, prune: bool = True) -> FittedTable:
    """The model of plain outcomes. If the table is dated, it has scores forwards in time too."""
    clock = find_clock(task.columns, np.flatnonzero(task.weights))
    is_dated = clock is not None and isinstance(task.columns[clock], Times)
    share = 0.6 if is_dated else 1.0
    first = replace(task, progress=lambda stage, done: task.progress(stage, share * done))
    table, plan = learn_plain(first, prune)
    if is_dated and table.familiar_ and (outlook := table.familiar_.outlook):
        seconds = as_numbers(task.columns[outlook.column])
        if _runs_forwards(plan.folds, seconds[plan.table_rows]):
            table.forward_scores_ = table.scores_
        else:
            task.progress("Checking forwards in time", share)
            table.forward_scores_ = _forward_scores(task, seconds)
    return table


def _runs_forwards(folds: Folds, seconds: Floats) -> bool:
    """Whether no fold trains on a row that is later than one that it tests."""
    return all(seconds[train].max() <= seconds[test].min() for train, test in folds.pairs)


def _split_in_time(seconds: Floats, weights: Floats) -> tuple[Indices, Indices]:
    """The earlier rows and the later ones that have a date and a weight: samples, if many."""
    rows = np.flatnonzero((weights > 0) & ~np.isnan(seconds))
    times = np.unique(seconds[rows])
    cut = np.clip(np.quantile(seconds[rows], _EARLIER), times[len(times) // 2], times[-2])
    earlier, later = rows[seconds[rows] <= cut], rows[seconds[rows] > cut]
    return thinned(earlier, max(_ENOUGH_ROWS, len(rows) // 5)), thinned(later, _ENOUGH_ROWS)


def _forward_scores(task: Task, seconds: Floats) -> Scores:
    """How a fit to the earlier rows forecasts the later ones."""
    rows, later = _split_in_time(seconds, task.weights)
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
    parameters = table._parameters(None, [values[later] for values in task.columns])
    forecast, y = table.model_.distribution(parameters), task.y[later]
    return Scores.of(forecast, Samples(earlier.y, earlier.weights), y, task.weights[later])
