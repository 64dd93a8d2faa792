"""Fit to Dask arrays and frames: the experts on a sample, and the weights on all the other rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ogive._estimator import (
    draw_sample,
    partition_outcomes,
    sample_stride,
    sampled_rows,
    training_partitions,
)
from ogive._partitions import sum_over
from ogive._threads import row_slices, within_n_jobs
from ogive._typing import Rows
from ogive.bases import Precomputed
from ogive.cdf import CDFMixture, Statistics
from ogive.columns import take_rows
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import TableModel
from ogive.tabular._stages._forward_check import learn_and_check
from ogive.tabular._stages._outcome import resolve_bounds
from ogive.tabular._stages._plain import balance_table
from ogive.tabular._stages._task import Task

SAMPLE_ROWS = 200_000
_ROWS_AT_ONCE = 8192


def learn_from_partitions(
    read: Callable[..., Task], X: Rows, y: Any, sample_weight: Any
) -> FittedTable:
    """`read(X, y, sample_weight)` gives the task for rows that are in memory."""
    parts = training_partitions(X, y, sample_weight)
    stride = sample_stride(parts, SAMPLE_ROWS)
    sample = draw_sample(parts, stride)
    task = read(sample.X, sample.y, None if sample_weight is None else sample.weights)
    if stride == 1:
        return learn_and_check(task)

    # A bound that the sample suggests holds only if no other row breaks it.
    (low, high), ends = task.bounds, sample.extremes
    if task.has_own_bounds:
        resolve_bounds(task.bounds, ends)
    task.bounds = low if low <= ends.min() else -np.inf, high if high >= ends.max() else np.inf
    table = learn_and_check(task, prune=False)

    task.progress("Weighing components", 0.95)
    table.n_jobs = task.n_jobs or 1  # Dask decides how many tasks share a worker's cores
    statistics = sum_over(partial(_statistics, table, stride), parts)
    mixture = table.model_
    assert isinstance(mixture, TableModel)
    if statistics.weight.any():
        engine = _engine().fit_statistics(statistics)
        mixture.weights, mixture.cv_curve = engine.weights_, engine.cv_curve_
    mixture.drop_unused()
    balance_table(table, task)
    return table


def _engine() -> CDFMixture:
    return CDFMixture(Precomputed(), n_jobs=1)


@within_n_jobs
def _statistics(table: Any, stride: int, start: int, X: Rows, y: Any, weights: Any) -> Statistics:
    y, weights = partition_outcomes(X, y, weights)
    mixture = table.model_
    # The experts have seen the sample, and the components describe outcomes that are no spike.
    weights = weights * ~np.isin(y, [spike.value for spike in mixture.spikes])
    weights[sampled_rows(start, y.size, stride)] = 0.0

    def chunk(rows: slice) -> Statistics:
        knots, _ = table._parameters(*table._columns(take_rows(X, rows)))
        knots = mixture.outcome_map.outcomes_at(knots) if mixture.outcome_map else knots
        batch, first_row = mixture.layout.distributions(knots), start + rows.start
        return _engine().statistics(batch, y[rows], weights[rows], first_row=first_row)

    first, *others = row_slices(y.size, _ROWS_AT_ONCE)
    return sum(map(chunk, others), chunk(first))
