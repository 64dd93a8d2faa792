"""Which features each kind of expert gets, and how their long tails are drawn in."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.special import ndtri

from ogive._threads import map_threads
from ogive._typing import Indices
from ogive.crossfit import N_FOLDS, CrossFit, Training
from ogive.tabular._experts import SMALL_TABLE
from ogive.tabular._experts._boosting import GradientBoosting
from ogive.tabular._experts._screening import marginal_evidence, select_features
from ogive.tabular._model import FeatureTransform
from ogive.tabular._pooling import pooled
from ogive.tabular._predictors import Features

_UNSCREENED = 12  # up to this many features, every expert gets them all
_MOST_SMOOTH = 120
_PILOT_ROWS = 10_000
_CLEAR_GAIN = 0.97  # the selection saw the pilot's test rows, so it must win by this much
_LEVELS = np.r_[0, 0.01, 0.025:1:0.05, 0.99, 1]
_SCORES = ndtri(np.clip(_LEVELS, 0.002, 0.998))
_WORTHWHILE = (
    0.04  # the gain in correlation with normal scores that compressing a feature must bring
)


def choose_features(training: Training, n_jobs: int | None) -> tuple[Indices, Indices]:
    """The features for smooth experts, and those for trees."""
    n_rows, n_features = training.features.shape
    everything = np.arange(n_features)
    if n_features <= _UNSCREENED:
        return everything, everything
    evidence = marginal_evidence(training.features, training.y, training.weights)
    ranked = np.argsort(-evidence, kind="stable")
    selected = ranked[np.isin(ranked, _selected(training))]
    affordable = n_features <= min(_MOST_SMOOTH, n_rows / 8)
    if not len(selected):
        # The best of many useless features would flatter every expert, so one is taken blind.
        blind = everything[:1]
        smooth = everything if affordable else blind
        return smooth, everything if n_features <= n_rows else blind
    chosen = np.sort(selected[:_MOST_SMOOTH])
    if n_features > n_rows or len(chosen) == n_features:
        return chosen, chosen
    pilot = training.capped(_PILOT_ROWS)
    if not pilot.folds.pairs:
        return chosen, chosen
    narrow = replace(pilot, features=pilot.features.take(chosen, axis=1))
    few, every = map_threads(_pilot_error, [narrow, pilot], n_jobs)
    if few < every * _CLEAR_GAIN:
        return chosen, chosen
    return everything if affordable else chosen, everything


def _selected(training: Training) -> Indices:
    """Rows that are not independent fool the tests, so there every large fold must agree."""
    whole = [np.arange(len(training.y))]
    large = [train for train, _ in training.folds.pairs if 2 * len(train) >= len(training.y)]
    samples = whole if training.folds.exchangeable else large[:N_FOLDS] or whole
    found = (
        select_features(training.features[r], training.y[r], training.weights[r]) for r in samples
    )
    return reduce(np.intersect1d, found)


def _pilot_error(training: Training) -> float:
    pilot = CrossFit(GradientBoosting(training, depth=4, rate=0.25))
    for fold in pilot.pending[: None if len(training.y) <= SMALL_TABLE else 1]:
        pilot.fit_fold(fold)
    predictions = pilot.settle().out_of_fold()
    rows = training.folds.tested[: len(predictions)]
    return float(training.weights[rows] @ (predictions - training.y[rows]) ** 2)


def as_they_are(columns: Indices) -> FeatureTransform:
    """Keep `columns`, and compress none."""
    return FeatureTransform(columns, columns[:0], *np.empty((4, 0), np.float32))


def learn_feature_transform(features: Features, columns: Indices) -> FeatureTransform:
    """Keep `columns`, and compress each that is far from normal: like a logarithm if skewed."""
    sample = np.sort(features[:: len(features) // 20_000 + 1].take(columns, axis=1), axis=0)
    summary = sample[np.round(_LEVELS * (len(sample) - 1)).astype(int)].astype(np.float64)
    least, median = np.array([pooled(column)[[0, len(column) // 2]] for column in sample.T]).T
    origins = np.array([median, median, least, least, least])
    units = np.array([1e6, 1, 1, 0.25, 0.06])
    images = np.arcsinh((summary[:, None] - origins) / units[:, None])
    images -= images.mean(axis=0)
    fits = np.tensordot(_SCORES, images, 1) / (np.linalg.norm(images, axis=0) + 1e-300)
    fits[0] += _WORTHWHILE * np.linalg.norm(_SCORES)
    best = fits.argmax(axis=0)
    compressed = np.flatnonzero(best)
    origin, unit = origins[best[compressed], compressed], units[best[compressed]]
    image = np.arcsinh((sample[:, compressed] - origin) / unit)
    gains = 1 / image.std(axis=0)
    numbers = (origin, unit, gains, gains * image.mean(axis=0))
    return FeatureTransform(columns, compressed, *(array.astype(np.float32) for array in numbers))
