"""Straight lines in the features as they are, which extrapolate and bear any number of columns."""

import numpy as np

from ogive._typing import Floats, Indices
from ogive._weighting import as_counts
from ogive.crossfit import Expert, Training
from ogive.heteroscedastic import Data, fit_arrays
from ogive.solvers.grouped import Groups
from ogive.tabular._experts._additive import extended
from ogive.tabular._experts._penalised import PenalisedExpert, WeightedDesign, solve_ridge
from ogive.tabular._pooling import pooled
from ogive.tabular._predictors import FeaturePredictor, Linear, SingleIndex

_MAX_CELLS = 20_000_000
_LEAST_ROWS = 2_000
_TREND_KNOTS = 64
_TREND_PENALTY = 10.0


class RidgeRegression(PenalisedExpert):
    """One penalty for every feature, for signal that is spread thinly over many."""

    def __init__(self, training: Training) -> None:
        training = training.capped(max(_MAX_CELLS // training.features.shape[1], _LEAST_ROWS))
        features = training.features.astype(np.float64)
        self.means, self.basis = features.mean(axis=0), None
        features -= self.means
        if features.shape[1] > len(training.live):  # the rows span all that can be learnt
            live = features[training.live]
            values, vectors = np.linalg.eigh(live @ live.T)
            kept = values > 1e-10 * values[-1]
            self.basis = live.T @ (vectors[:, kept] / np.sqrt(values[kept]))
            features = features @ self.basis
        design = WeightedDesign(
            np.column_stack([np.ones(len(features)), features]), training.weights
        )
        super().__init__(training, design, np.minimum(np.arange(features.shape[1] + 1), 1))

    def predictor(self, coef: Floats) -> Linear:
        slopes = coef[1:] if self.basis is None else self.basis @ coef[1:]
        return Linear(float(coef[0] - self.means @ slopes), slopes)


class Trend(Expert):
    """A straight line in the outcome's own units, carried over to the scale of `y`."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        order = training.live[np.argsort(training.outcomes[training.live])]
        live = training.outcomes[order]
        plain = (training.outcomes - live.mean()) / live.std()
        y = training.y[order]
        heights = np.linspace(pooled(y)[0], pooled(y)[-1], _TREND_KNOTS)
        knots = np.interp(heights, y, plain[order])
        self.link = extended(knots, heights) if np.diff(knots).min() > 0 else (knots, heights)
        self.design = WeightedDesign(
            np.column_stack([np.ones(len(plain)), training.features]), training.weights
        )
        self.plain = plain

    def fit(self, rows: Indices, generator: np.random.Generator) -> SingleIndex:
        moment = (self.training.weights * self.plain)[rows] @ self.design.rows(rows)
        penalties = self.design.floored(np.full(len(moment), _TREND_PENALTY))
        coef = solve_ridge(self.design.gram_of(rows), penalties, moment)
        return SingleIndex(Linear(float(coef[0]), coef[1:]), *self.link)


class SparseLine(PenalisedExpert):
    """Weighted least squares on the few features that ScHeL selects while it learns the noise."""

    def __init__(self, training: Training) -> None:
        self.training = training = training.capped(_LEAST_ROWS)
        self.features = training.features.astype(np.float64)
        _, self.support, precisions = self._select(training.live)
        weights = training.weights * precisions**2
        matrix = np.column_stack([np.ones(len(weights)), self.features[:, self.support]])
        design = WeightedDesign(matrix, weights / weights.mean())
        super().__init__(training, design, penalties=np.zeros(matrix.shape[1]))

    def fit(self, rows: Indices, generator: np.random.Generator) -> FeaturePredictor:
        """Rows that are not independent fool the selection, so each of their folds repeats it."""
        if len(rows) < len(self.training.live) and not self.training.folds.exchangeable:
            return self._select(rows)[0]
        return super().fit(rows, generator)

    def predictor(self, coef: Floats) -> Linear:
        line = Linear(float(coef[0]), np.zeros(self.features.shape[1]))
        line.coef[self.support] = coef[1:]
        return line

    def _select(self, rows: Indices) -> tuple[Linear, Indices, Floats]:
        """ScHeL's line and support from these rows, and every row's inverse noise scale."""
        rows, data = rows[:: -(-len(rows) // _LEAST_ROWS)], self.training
        X, counts = (
            np.asfortranarray(self.features[rows]),
            as_counts(data.weights[rows], "relative"),
        )
        found = fit_arrays(Data(X, data.y[rows], counts, Groups.singletons(X.shape[1]), X))
        line = Linear(float(found.estimate.intercept[0]), found.estimate.coef)
        assert found.noise is not None
        precisions = found.noise.basis(self.features, line.predict(self.features))[:, 0]
        return line, found.estimate.groups, precisions
