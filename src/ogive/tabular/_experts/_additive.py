"""An additive model: one penalised linear spline for each feature."""

from typing import ClassVar

import numpy as np

from ogive._splines import hat_functions
from ogive._typing import Floats
from ogive.crossfit import GammaLoss, LogLoss, Loss, SquaredError, Training
from ogive.tabular._experts._penalised import PenalisedExpert, WeightedDesign
from ogive.tabular._pooling import pooled
from ogive.tabular._predictors import Splines

_MAX_TERMS = 500


class SplineDesign(WeightedDesign):
    """An intercept, then for each feature a slope and a change of slope at each inner knot."""

    def __init__(self, training: Training, n_knots: int | None = None):
        features = training.features
        n_knots = max(2, min(n_knots or knot_count(training.size), _MAX_TERMS // features.shape[1]))
        by_feature = np.ascontiguousarray(features.T, dtype=np.float64)
        placed = [self._place(np.sort(values[training.live]), n_knots) for values in by_feature]
        self.knots = [knots for knots, _ in placed]
        self.terms = [_terms_at(positions) for _, positions in placed]
        self.ends = np.cumsum([1, *(terms.shape[1] for terms in self.terms)])
        by_term = np.ones((self.ends[-1], len(features)))
        groups = [0]
        for k, (values, knots, terms) in enumerate(
            zip(by_feature, self.knots, self.terms, strict=True)
        ):
            rows = by_term[self.ends[k] : self.ends[k + 1]]
            np.matmul(terms.T, _hats(values, knots).T, out=rows)
            means = rows.mean(axis=1)
            rows -= means[:, None]
            terms -= means
            # Two-valued features, such as a category's levels, are shrunk together.
            groups += [1] if len(knots) <= 2 else [2 * k + 2] + [2 * k + 3] * (len(knots) - 2)
        super().__init__(by_term.T, training.weights)
        self.groups = np.array(groups)

    def _place(self, ordered: Floats, count: int) -> tuple[Floats, Floats]:
        """A feature's knots, and their positions on the scale in which its curve is smooth."""
        knots = _knots(pooled(ordered), count)
        return knots, knots

    def splines(self, coef: Floats, extrapolate: bool = True) -> Splines:
        """The lines that these coefficients draw."""
        parts = np.split(coef, self.ends[:-1])[1:]
        knots, heights = self.knots, [t @ p for t, p in zip(self.terms, parts, strict=True)]
        if extrapolate:
            knots, heights = map(list, zip(*map(extended, knots, heights), strict=True))
        return Splines(float(coef[0]), np.arange(len(knots)), knots, heights)


class AdditiveSplines(PenalisedExpert):
    """Each spline is as smooth as the evidence asks. Past the data it goes on, or stays flat."""

    losses: ClassVar[tuple[type[Loss], ...]] = (SquaredError, LogLoss, GammaLoss)
    design: SplineDesign

    def __init__(self, training: Training, n_knots: int | None = None, extrapolate: bool = True):
        design = self._design(training, n_knots)
        super().__init__(training, design, design.groups)
        self.extrapolate = extrapolate

    def _design(self, training: Training, n_knots: int | None) -> SplineDesign:
        return training.shared(SplineDesign) if n_knots is None else SplineDesign(training, n_knots)

    def predictor(self, coef: Floats) -> Splines:
        return self.design.splines(coef, self.extrapolate)


def knot_count(n_rows: float) -> int:
    """Enough knots that the penalty, and not their number, sets the smoothness."""
    return int(np.clip(2.8 * n_rows**0.25, 3, 24))


def _knots(ordered: Floats, count: int) -> Floats:
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(distinct) <= count:
        return distinct if len(distinct) > 1 else distinct + np.array([0, 1])
    # Even in rank among the distinct values, so that a heap of ties does not take every knot.
    return distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]


def _hats(values: Floats, knots: Floats) -> Floats:
    """Hat functions that go straight on, for the few rows that lie past the pooled end knots."""
    hats = hat_functions(values, knots)
    for end, inner in ((0, 1), (-1, -2)):
        past = np.maximum((values - knots[end]) / (knots[end] - knots[inner]), 0)
        hats[:, end] += past
        hats[:, inner] -= past
    return hats


def _terms_at(knots: Floats) -> Floats:
    """(knots, terms): the straight line, then kinks whose plain ridge penalises curvature."""
    line = knots - knots.mean()
    kinks = np.abs(knots[:, None] - knots[1:-1]) * np.sqrt(knots[2:] - knots[:-2])
    kinks -= np.outer(line, line @ kinks / (line @ line))
    return np.column_stack([line, kinks])


def extended(knots: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """Carry a line far past the data, no more steeply than both its end and its whole trend."""
    slopes = np.diff(heights) / np.diff(knots)
    trend = (heights[-1] - heights[0]) / (knots[-1] - knots[0])
    first, last = np.clip(slopes[[0, -1]], min(trend, 0), max(trend, 0))
    far = 1e4
    return (
        np.concatenate([[knots[0] - far], knots, [knots[-1] + far]]),
        np.concatenate([[heights[0] - far * first], heights, [heights[-1] + far * last]]),
    )
