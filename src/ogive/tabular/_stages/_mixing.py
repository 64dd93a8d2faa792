"""From the experts' out-of-fold predictions to a mixture: stack, scale, dictionary and weights."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ogive._typing import Floats, Indices
from ogive.bases import Precomputed
from ogive.cdf import CDFMixture, component_distances, mixture_weights
from ogive.crossfit import Training
from ogive.distributions import Distribution, nearest
from ogive.solvers import DenseQuadratic
from ogive.tabular._model import (
    STACK,
    TableModel,
)
from ogive.tabular._stages._calibration import Recalibration
from ogive.tabular._stages._dictionary import Dictionary, knot_layout
from ogive.tabular._stages._matching import CELL_ERRORS, Support
from ogive.tabular._stages._race import Race
from ogive.tabular._stages._scale import fit_scale
from ogive.tabular._stages._stacking import Stacking

_WEIGHING_ROWS = 3_000


@dataclass
class FoldForecast:
    """Some `rows`, with the `knots` and the `model` that were learnt without their fold."""

    rows: Indices
    knots: Floats
    model: TableModel


def sample_of(rows: Indices, generator: np.random.Generator) -> Indices:
    """Enough of these rows to weigh and score components by, in order."""
    return np.sort(generator.permutation(rows)[:_WEIGHING_ROWS])


def fit_mixture(
    training: Training, race: Race, support: Support, scored: Indices, prune: bool
) -> tuple[TableModel, list[FoldForecast]]:
    """Mix the experts of a finished race, which may have seen winsorised outcomes, and calibrate.

    Also returns the forecasts for those of the `scored` rows that every stage tests.
    """
    stack, predictions, layout = race.stack, race.predictions, knot_layout()
    later = training.next_stage()
    stacked = replace(later, outcomes=race.training.outcomes[training.folds.tested])
    jittered, signals = Stacking(stack, predictions, stacked, race.lines).jittered()
    errors = np.abs(stack.target.forward(later.outcomes) - predictions.locations[STACK])
    scale, predictions.scale = fit_scale(later, errors, signals)
    dictionary = Dictionary(later, stack, predictions, jittered)

    fit_once = cache(lambda fold: list(dictionary.fit(later.folds.train(fold)).values()))

    def knots_of(wanted: Indices, chosen: Any = slice(None)) -> Floats:
        def predict(fold: int, rows: Indices) -> Floats:
            some, components = predictions[rows], np.array(fit_once(fold))[chosen]
            return layout.knots([each.quantiles(some, stack.target) for each in components])

        return later.folds.out_of_fold(predict, wanted)

    rows = sample_of(later.live, later.generator())
    y, weights, knots = later.outcomes[rows], later.weights[rows], knots_of(rows)
    misses = np.abs(y - stack.target.backward(predictions.locations[STACK][rows]))
    batch = layout.distributions(_on_support(knots, support, float(misses.max())))
    components, folds = dictionary.fit(later.live), later.folds.of_rows(rows).pairs
    engine = CDFMixture(Precomputed(list(components)), cv=folds or 2, n_jobs=race.n_jobs)
    engine.fit(batch, y, sample_weight=weights)

    model = TableModel(stack, scale, components, engine.weights_, layout, support.bounds)
    model.cv_curve, chosen = engine.cv_curve_, engine.support_
    shares = _weights_out_of_fold(later, rows, batch[:, chosen])
    knots = (
        knots[:, chosen] if len(rows) == len(later.y) else knots_of(np.arange(len(later.y)), chosen)
    )
    final, *by_fold = _calibrated(
        replace(model, weights=model.weights[chosen]), knots, shares, later, support
    )
    forecasts = []
    for fold, (_, test) in zip(by_fold, later.folds.pairs, strict=True):
        own = test[np.isin(training.folds.tested[test], scored, kind="table")]
        fold.weights = shares[test[0]]
        forecasts.append(FoldForecast(training.folds.tested[own], knots[own], fold))
    model.adjustment, model.outcome_map = final.adjustment, final.outcome_map
    if prune:
        model.drop_unused()
    return model, forecasts


def _calibrated(
    model: TableModel, knots: Floats, shares: Floats, training: Training, support: Support
) -> list[TableModel]:
    """The model calibrated on every row, and then on each fold's training rows."""
    live, pairs = training.live, training.folds.pairs
    used = [np.isin(live, rows, kind="table") for rows in (live, *(train for train, _ in pairs))]
    weights, y = training.weights[live] * used, np.clip(training.outcomes[live], *support.extremes)
    calibration = Recalibration(model, knots[live], shares[live], y, weights, support)
    return [calibration.fit(which) for which in range(len(used))]


def _on_support(knots: Floats, support: Support, worst: float) -> Floats:
    """Roughly what calibration will make of the knots, so that the weights suit the result."""
    knots, lattice = np.clip(knots, *support.bounds), support.lattice
    if len(lattice) < 2 or 2 * CELL_ERRORS * worst < np.median(np.diff(lattice)):
        return knots
    return np.where((lattice[0] <= knots) & (knots <= lattice[-1]), nearest(lattice, knots), knots)


def _weights_out_of_fold(training: Training, rows: Indices, batch: Distribution) -> Floats:
    """For every row, the weights learnt without its fold. `batch` has the components of `rows`."""
    width = batch.shape[1]
    if width == 1:
        return np.ones((len(training.y), 1))
    # On the simplex, a row's CRPS is the quadratic form of its matrix.
    scores = batch.crps(training.outcomes[rows, None])
    matrices = (scores[:, :, None] + scores[:, None, :] - component_distances(batch)) / 2

    def weights_from(fold: int, served: Indices) -> Floats:
        weights = training.weights[rows] * np.isin(rows, training.folds.train(fold), kind="table")
        matrix = np.tensordot(weights, matrices, 1) if weights.any() else np.eye(width)
        return np.tile(mixture_weights(DenseQuadratic(matrix)), (len(served), 1))

    return training.folds.out_of_fold(weights_from)
