"""Fit to Dask arrays and frames: the experts on a sample, and the weights on all the other rows."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ogive._estimator import (
    draw_sample,
    partition_outcomes,
    sample_stride,
    sampled_rows,
    training_partitions,
)
from ogive._partitions import sum_over
from ogive._threads import row_slices
from ogive._typing import Rows
from ogive.bases import Precomputed
from ogive.cdf import CDFMixture, Statistics
from ogive.columns import take_rows
from ogive.tabular._stages._outcome import resolve_bounds
from ogive.tabular._stages._race import Progress

SAMPLE_ROWS = 200_000
_ROWS_AT_ONCE = 8192


def fitted_on_partitions(
    model: Any, X: Rows, y: Any, sample_weight: Any, progress: Progress
) -> Any:
    """A fitted copy of `model`."""
    parts = training_partitions(X, y, sample_weight)
    stride = sample_stride(parts, SAMPLE_ROWS)
    sample = draw_sample(parts, stride)
    weights = None if sample_weight is None else sample.weights
    fitted = clone(model)
    if stride == 1 or not sample.weights.any():
        return fitted.fit(sample.X, sample.y, weights, progress=progress)

    # A bound that the sample suggests holds only if no other row breaks it.
    low, high = resolve_bounds(model.bounds, sample.y[sample.weights > 0])
    if isinstance(model.bounds, str):
        ends = sample.extremes
        fitted.bounds = low if low <= ends.min() else None, high if high >= ends.max() else None
    else:
        resolve_bounds(model.bounds, sample.extremes)
    fitted._learn(sample.X, sample.y, weights, None, progress, prune=False)

    progress("Weighing components", 0.95)
    fitted.n_jobs = model.n_jobs or 1  # Dask decides how many tasks share a worker's cores
    statistics = sum_over(partial(_statistics, fitted, stride), parts)
    mixture = fitted.model_
    if statistics.weight.any():
        engine = _engine().fit_statistics(statistics)
        mixture.weights, mixture.cv_curve = engine.weights_, engine.cv_curve_
    mixture.drop_unused()
    fitted._balance(fitted.columns_.read(sample.X), sample.X, sample.y, sample.weights)
    return fitted


def _engine() -> CDFMixture:
    return CDFMixture(Precomputed(), n_jobs=1)


def _statistics(model: Any, stride: int, start: int, X: Rows, y: Any, weights: Any) -> Statistics:
    y, weights = partition_outcomes(X, y, weights)
    mixture = model.model_
    # The experts have seen the sample, and the components describe outcomes that are no spike.
    weights = weights * ~np.isin(y, [spike.value for spike in mixture.spikes])
    weights[sampled_rows(start, y.size, stride)] = 0.0

    def chunk(rows: slice) -> Statistics:
        knots = np.concatenate(model._in_chunks(take_rows(X, rows), lambda knots, _: knots))
        knots = mixture.outcome_map.outcomes_at(knots) if mixture.outcome_map else knots
        batch, first_row = mixture.layout.distributions(knots), start + rows.start
        return _engine().statistics(batch, y[rows], weights[rows], first_row=first_row)

    first, *others = row_slices(y.size, _ROWS_AT_ONCE)
    return sum(map(chunk, others), chunk(first))
