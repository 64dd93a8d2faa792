"""Experts for the logarithm of a rate. `directions` has 1, -1 or 0 (free) for each feature."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ogive._typing import Floats, Indices
from ogive.crossfit import PoissonLoss, Training
from ogive.solvers import ConvergenceError
from ogive.tabular._experts._additive import AdditiveSplines
from ogive.tabular._experts._boosting import GradientBoosting
from ogive.tabular._experts._early_stopping import Growth
from ogive.tabular._experts._penalised import WeightedDesign, inverse_factor
from ogive.tabular._predictors import BoostedTrees, Splines

_MOST_KNOTS = 16
_FEW_EVENTS = 100  # for each feature
_MOST_STEPS = 200
_STEPS_PER_HESSIAN = 4
_TOLERANCE = 1e-2  # of the deviance, where a standard error is worth 1


class RateSplines(AdditiveSplines):
    """A Poisson additive model, whose curves keep to their directions and end flat."""

    losses = (PoissonLoss,)

    def __init__(self, training: Training, directions: Indices) -> None:
        super().__init__(training, _MOST_KNOTS, extrapolate=False)
        self.directions, design = directions, self.design
        rises = [np.empty((0, len(self.coef)))]
        for feature in np.flatnonzero(directions):
            steps = directions[feature] * np.diff(design.terms[feature], axis=0)
            before, after = design.ends[feature], len(self.coef) - design.ends[feature + 1]
            rises.append(np.pad(steps, [(0, 0), (before, after)]))
        self._rises = np.vstack(rises)

    def fit(self, rows: Indices, generator: np.random.Generator) -> Splines:
        """Newton's method, with each step ending at the nearest curves that are monotone."""
        data, matrix, curved = self.training, self.design.matrix, self._curved
        weights = np.zeros(len(data.y))
        weights[rows] = data.weights[rows]
        ridge = self.design.floored(self.penalties)
        factor = inverse_factor(curved.gram_of(rows) + np.diag(ridge))
        coef = self._nearest(self.coef, factor)
        scores = matrix @ coef
        for count in range(1, _MOST_STEPS):
            response, curvature = data.loss.newton(data.y, scores)
            if count % _STEPS_PER_HESSIAN == 0:
                gram = WeightedDesign(matrix, weights * curvature).gram
                factor = inverse_factor(gram + np.diag(ridge))
            gradient = weights * curvature * (response - scores) @ matrix - ridge * coef
            step = self._nearest(coef + factor @ gradient @ factor, factor) - coef
            if step @ gradient < _TOLERANCE * max(data.size / 1e4, 1):
                return self.predictor(coef + step)
            coef, scores = self._descend(weights, ridge, coef, scores, step)
        raise ConvergenceError(f"A Poisson regression did not converge in {_MOST_STEPS} steps.")

    def fit_fold(self, fold: int) -> Splines:
        """Penalties from few events favour flukes, so there each fold has its own."""
        data, expert = self.training, self
        rows = data.folds.pairs[fold][0]
        if (
            min(data.size, len(data.y)) < _FEW_EVENTS * data.features.shape[1]
            and data.y[rows].any()
        ):
            some = replace(
                data, features=data.features[rows], y=data.y[rows], weights=data.weights[rows]
            )
            expert, rows = RateSplines(some, self.directions), np.arange(len(rows))
        return expert.fit(rows, data.generator(fold))

    def predictor(self, coef: Floats) -> Splines:
        splines = super().predictor(coef)
        for feature in np.flatnonzero(self.directions):  # against rounding
            sign = self.directions[feature]
            splines.heights[feature] = sign * np.maximum.accumulate(sign * splines.heights[feature])
        return splines

    def _nearest(self, coef: Floats, factor: Floats) -> Floats:
        """The projection on monotone curves, in the metric whose inverse is `factor.T @ factor`."""
        if (self._rises @ coef >= 0).all():
            return coef
        normals = factor @ self._rises.T
        normals /= np.linalg.norm(normals, axis=0)
        pushes, _ = nnls(normals, -np.linalg.solve(factor.T, coef), maxiter=100 * len(coef))
        return coef + normals @ pushes @ factor


class RateBoosting(GradientBoosting):
    """Monotone trees, in stages that are shortened where Newton's step goes too far."""

    losses = (PoissonLoss,)
    least_progress = 1e-4  # nearly all the deviance of rare events is noise
    largest_block = 16_000

    def __init__(self, training: Training, directions: Indices) -> None:
        depth = int(np.clip(np.log2(len(training.live)) - 10, 4, 6))
        super().__init__(training, depth, 0.1 * 2 ** (2 - depth / 2))
        self.directions = directions

    def _start(self, rows: Indices, generator: np.random.Generator) -> Growth:
        growth, data = super()._start(rows, generator), self.training
        events, exposure = data.weights[rows] @ data.y[rows], data.weights[rows].sum()
        growth.scores[:] = growth.start.offset = float(np.log((events + 0.5) / (exposure + 0.5)))
        return growth

    def _advance(self, growth: Growth) -> BoostedTrees:
        data, before = self.training, growth.scores.copy()
        y, weights = data.y[growth.rows], data.weights[growth.rows]
        super()._advance(growth)
        change, length = growth.scores - before, 1.0

        def loss(length: float) -> float:
            return float(weights @ data.loss.deviance(y, before + length * change))

        while length > 1e-6 and loss(length / 2) < loss(length):
            length /= 2
        growth.scores, trees = before + length * change, growth.stages.pop()
        growth.stages.append(replace(trees, units=trees.units * np.float32(length)))
        return growth.stages[-1]
