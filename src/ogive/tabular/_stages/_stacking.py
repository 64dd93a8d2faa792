"""Stacking: the convex blend of the experts that best predicts held-out rows."""

from dataclasses import replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive._weighting import as_counts
from ogive.crossfit import SquaredError, Training
from ogive.solvers import DenseQuadratic, solve_simplex
from ogive.tabular._model import STACK, Predictions, Stack
from ogive.tabular._predictors import Features

_LEAST_WEIGHT = 0.04
_DRAW_LEVELS = (np.arange(12) + 0.5) / 12
_JITTER = 0.1  # of the median error
_EXACT = 1e-5  # a mean error this small is rounding
_SHRINKAGE = 3.0  # rows' worth of belief in equal weights


class Stacking:
    """Sets the weights of `stack`, and adds its out-of-fold location to `predictions`.

    `training` and `predictions` describe the same rows. `lines` names the straight lines.
    """

    def __init__(
        self, stack: Stack, predictions: Predictions, training: Training, lines: list[str]
    ) -> None:
        self.stack, self.predictions, self.training = stack, predictions, training
        y, locations = (
            stack.target.forward(training.outcomes),
            dict(sorted(predictions.locations.items())),
        )
        robust = isinstance(training.loss, SquaredError)

        # An error counts in the outcome's units, so partly by how far the transform shrinks it.
        middle = np.median(list(locations.values()), axis=0)
        slopes = np.abs(stack.target.backward(middle + 1e-3) - stack.target.backward(middle))
        emphasis = as_counts(training.weights * np.sqrt(slopes + 1e-300), "relative")

        def weights_from(rows: Indices) -> dict[str, float]:
            some = {name: values[rows] for name, values in locations.items()}
            return blend_weights(some, y[rows], emphasis[rows], lines, robust)

        def weights_of(fold: int) -> list[float]:
            weights = weights_from(training.folds.train(fold))
            return [weights.get(name, 0.0) for name in locations]

        stack.weights = weights_from(training.live)
        self._names = list(locations)
        self._row_weights = training.folds.out_of_fold(
            lambda fold, rows: np.tile(weights_of(fold), (len(rows), 1))
        ).T
        predictions.locations[STACK] = self._out_of_fold().blend(predictions)
        errors = np.abs(y - predictions.locations[STACK])[training.live]
        stack.least_disagreement = _JITTER * float(np.median(errors))
        if errors.mean() < _EXACT and set(stack.weights) <= set(lines):
            predictions.draws.clear()  # as exact, but wrong between the values seen
        stack.draw_levels = {
            name: _DRAW_LEVELS for name in stack.weights if name in predictions.draws
        }

    def jittered(self) -> tuple[Predictions, Features]:
        """The predictions with a little noise, and their signals, to learn fine detail from.

        Among equal rows, the mean of the others falls as a row's own outcome rises. That slope is
        tiny but exact, and a flexible model would read each outcome from it.
        """
        noise = self.training.generator().standard_normal((len(self._names), len(self.training.y)))
        locations = {
            name: self.predictions.locations[name] + self.stack.least_disagreement * values
            for name, values in zip(self._names, noise, strict=True)
        }
        jittered, stack = replace(self.predictions, locations=locations), self._out_of_fold()
        locations[STACK] = stack.blend(jittered)
        return jittered, stack.signals(jittered)

    def _out_of_fold(self) -> Stack:
        """The stack in which each row has the weights that were learnt without its fold."""
        return replace(self.stack, weights=dict(zip(self._names, self._row_weights, strict=True)))


def blend_weights(
    locations: dict[str, Floats], y: Floats, weights: Floats, lines: list[str], robust: bool
) -> dict[str, float]:
    """Weights on the simplex for squared error, or if `robust` a loss nearer to absolute error.

    Small weights are dropped. A straight line that is exact takes all the weight: trees can be
    exact too, but only on the values that they have seen.
    """
    names, errors = list(locations), np.array(list(locations.values())) - y
    mean_errors = np.abs(errors) @ weights / weights.sum()
    for name in reversed(lines):
        if name in names and mean_errors[names.index(name)] < _EXACT:
            return {name: 1.0}
    blend, kept = np.eye(len(names))[np.argmin(mean_errors)], np.arange(len(names))
    for step in range(0 if robust else 2, 4):
        size = np.abs(blend @ errors)
        emphasis = weights / (size + weights @ size / weights.sum() + 1e-30 if robust else 1.0)
        emphasis /= emphasis @ size**2 + 1e-60
        gram = (errors[kept] * emphasis) @ errors[kept].T
        gram += _SHRINKAGE / weights.sum() * np.eye(len(kept))
        blend = np.zeros(len(names))
        blend[kept] = solve_simplex(DenseQuadratic(gram)).certified("The experts' stack").coef
        if step == 2:
            kept = np.flatnonzero(blend >= min(_LEAST_WEIGHT, blend.max()))
    return {name: float(weight) for name, weight in zip(names, blend, strict=True) if weight > 0}
