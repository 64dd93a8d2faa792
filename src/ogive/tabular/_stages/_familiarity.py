"""Learn what is familiar in each column, from statistics that give away no training row."""

import numpy as np

from ogive._typing import Floats, Indices
from ogive.columns import Labels, Times, Values
from ogive.crossfit import Folds
from ogive.tabular._model import TableEncoder
from ogive.tabular._model._encoders import LevelEncoder
from ogive.tabular._model._familiar import Familiar, as_numbers, column_features
from ogive.tabular._model._imputation import normal_scores
from ogive.tabular._pooling import CROWD, pooled
from ogive.tabular._predictors import Features

_BACKGROUND_ROWS = 32
_SAMPLE_ROWS = 2_000
_MOST_LINKED = 100
_OPEN = 0.1  # the share of held-out rows with new labels from which those are ordinary


def learn_background(
    columns: list[Values], rows: Indices, encoder: TableEncoder, generator: np.random.Generator
) -> Features:
    """The features of made-up rows: each column's quantiles, in an order of its own.

    Each half of the rows spans every column's whole range.
    """
    rows = generator.permutation(rows)[:_SAMPLE_ROWS]
    places = ((np.arange(_BACKGROUND_ROWS) + 0.5) / _BACKGROUND_ROWS * len(rows)).astype(np.intp)
    halves = np.tile(places.reshape(-1, 2).T, (len(columns), 1, 1))
    orders = generator.permuted(halves, axis=2).reshape(len(columns), -1)
    typical: list[Values] = []
    for column, (values, order) in enumerate(zip(columns, orders, strict=True)):
        values = values[rows]
        if isinstance(values, Labels):
            ranked = np.lexsort([values.codes, *column_features(encoder, column, values).T[::-1]])
            typical.append(values[ranked[order]])
        elif isinstance(values, Times):
            typical.append(_pooled_times(values)[order])
        else:
            typical.append(pooled(np.sort(values))[order])
    return encoder.encode(typical)


def learn_familiar(
    columns: list[Values],
    rows: Indices,
    folds: Folds,
    encoder: TableEncoder,
    features: Features,
    background: Features,
    selected: Indices,
) -> Familiar:
    """From these `rows` of the columns. In a wide table only `selected` features are linked."""
    ranges, complete = np.zeros((len(columns), 2)), np.zeros(len(columns), dtype=bool)
    closed = []
    for column, values in enumerate(columns):
        values = values[rows]
        numbers = as_numbers(values)
        known = numbers[~np.isnan(numbers)]
        complete[column] = len(known) == len(rows)
        ranges[column] = _range(known)
        has_levels = isinstance(encoder.encoders[column], LevelEncoder)
        if has_levels and isinstance(values, Labels) and _share_of_new(values, folds) < _OPEN:
            closed.append(column)

    linked = np.arange(features.shape[1]) if features.shape[1] <= _MOST_LINKED else selected
    linked = linked[np.ptp(background[:, linked], axis=0) > 0][:_MOST_LINKED]
    sample = features[:: -(-len(features) // _SAMPLE_ROWS), linked]
    scores = normal_scores(sample, np.sort(background[:, linked], axis=0))
    # Shrunk, so that few rows cannot make one column seem to tell another.
    prior = len(linked) + 1
    covariance = (scores.T @ scores + prior * np.eye(len(linked))) / (len(scores) + prior)
    precision = np.linalg.inv(covariance).astype(np.float32)
    return Familiar(ranges, complete, np.array(closed, dtype=np.intp), linked, precision)


def _range(known: Floats) -> tuple[float, float]:
    """The extremes, moved out by the spread of the outermost values: more rows may lie there."""
    if not len(known):
        return -np.inf, np.inf
    inner = min(CROWD - 1, len(known) // 4)
    ordered = np.partition(known, [0, inner, -1 - inner, -1])
    return 2 * ordered[0] - ordered[inner], 2 * ordered[-1] - ordered[-1 - inner]


def _share_of_new(labels: Labels, folds: Folds) -> float:
    """The share of held-out labels that the training rows of their fold lack."""
    new = present = 0
    for train, test in folds.pairs:
        seen = np.bincount(labels.codes[train] + 1, minlength=len(labels.names) + 1)[1:]
        codes = labels.codes[test][labels.codes[test] >= 0]
        new, present = new + int(np.sum(seen[codes] == 0)), present + len(codes)
    return new / present if present else 1.0


def _pooled_times(times: Times) -> Times:
    times = times[np.argsort(times.instant)]
    instants = pooled(times.seconds).astype("datetime64[s]")
    return Times(instants, instants + (times.clock - times.instant))
