"""Learn the scale: a gamma regression of the stack's out-of-fold absolute errors."""

from dataclasses import replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive.crossfit import CrossFit, GammaLoss, Training
from ogive.tabular._experts._additive import AdditiveSplines, knot_count
from ogive.tabular._experts._screening import marginal_evidence
from ogive.tabular._model import ScaleModel
from ogive.tabular._predictors import Features
from ogive.tabular._stages._selection import learn_feature_transform

_MOST_FEATURES = 24


def fit_scale(training: Training, errors: Floats, signals: Features) -> tuple[ScaleModel, Floats]:
    """An additive model, and each row's out-of-fold scale."""
    live = training.live
    median, large = np.quantile(np.maximum(errors[live], 1e-9), [0.5, 0.95])
    loss = GammaLoss(floor=0.05 * max(median, 0.003 * large))
    sizes = np.maximum(errors, 0.1 * loss.floor)
    columns = _telling_features(training, loss.first_guess(sizes, training.weights)[0])
    if training.directions is not None:  # or the scale could bring back a mean that they forbid
        columns = columns[training.directions[columns] == 0]
    middles = np.median(signals[live], axis=0)
    units = np.maximum(np.abs(signals[live] - middles).mean(axis=0), np.float32(1e-9))
    inputs = np.hstack([(signals - middles) / units, training.features.take(columns, axis=1)])
    transform = learn_feature_transform(inputs[live], np.arange(inputs.shape[1]))
    training = replace(training, features=transform(inputs), y=sizes, loss=loss)

    knots = max(knot_count(training.size) // 2, 2)
    fit = CrossFit(AdditiveSplines(training, knots, extrapolate=False)).run()
    logs = fit.for_every_row()
    limits = (
        float(np.quantile(logs[live], 0.002)),
        float(min(logs[live].max(), np.log(sizes[live].max()))),
    )
    scale = ScaleModel(middles, units, columns, transform, [fit.final()], limits)
    return scale, np.exp(np.clip(logs, *limits))


def _telling_features(training: Training, logs: Floats) -> Indices:
    live = training.live
    evidence = marginal_evidence(training.features[live], logs[live], training.weights[live])
    # With many features, only those that beat the best of as many random ones.
    bar = np.log(len(evidence)) if len(evidence) > _MOST_FEATURES / 2 else 0.0
    count = min(np.sum(evidence >= bar), _MOST_FEATURES)
    return np.sort(np.argsort(-evidence, kind="stable")[:count])
