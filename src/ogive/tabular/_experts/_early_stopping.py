"""What boosting shares, whatever the shape of its trees: bins, a start, and early stopping."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ogive._threads import map_threads
from ogive._typing import Floats, Indices
from ogive.crossfit import Expert, LogLoss, Loss, SquaredError, Training
from ogive.tabular._experts._linear import Trend
from ogive.tabular._predictors import Average, FeaturePredictor, Features, Sum

STAGE = 20  # trees between looks at the test rows
_PATIENCE = 3  # stages without progress


@dataclass
class Growth:
    """A fit in progress, on shuffled `rows`. `codes` is (features, rows): the bin of each value.

    The trees of a stage fit the `residuals` by least squares under `weights`.
    """

    start: Sum
    rows: Indices
    scores: Floats
    codes: NDArray[np.uint8]
    generator: np.random.Generator
    stages: list[Any] = field(default_factory=list)
    residuals: NDArray[np.float32] = field(init=False)
    weights: NDArray[np.float32] = field(init=False)


class Boosting(Expert):
    """A Newton step for each stage of trees, stopped where that is best over all the folds.

    `stages` is that place, once the folds have chosen it. Trees are flat where rows are few, so
    with `from_line` they start from a straight line, whose slope then goes on there.
    """

    losses: ClassVar[tuple[type[Loss], ...]] = (SquaredError, LogLoss)
    least_progress = 1e-3  # of the loss

    def __init__(self, training: Training, n_bins: int, most_trees: int, from_line: bool) -> None:
        super().__init__(training)
        self.trend = Trend(training) if from_line and training.loss == SquaredError() else None
        self.edges = _bin_edges(training.features, n_bins)
        self.n_bins = np.isfinite(self.edges).sum(axis=1) + 1
        self.codes = binned(training.features, self.edges)
        self.stages = self.most_stages = most_trees // STAGE
        self._watched: dict[int, tuple[Growth, Floats]] = {}

    @abstractmethod
    def next_stage(self, growth: Growth) -> FeaturePredictor:
        """Grow `STAGE` trees, and take them off the residuals."""

    @abstractmethod
    def joined(self, stages: list[Any]) -> FeaturePredictor:
        """The sum of one or more stages."""

    def fit(self, rows: Indices, generator: np.random.Generator) -> Sum:
        return self._finished(self._start(rows, generator), self.stages)

    def fit_fold(self, fold: int) -> Sum:
        data = self.training
        train, test = data.folds.pairs[fold]
        growth, probes = self._start(train, data.generator(fold)), data.features[test]
        scores, y, weights = growth.start.predict(probes), data.y[test], data.weights[test]
        losses = [float(weights @ data.loss.deviance(y, scores))]
        while len(losses) <= self.most_stages and not _stalled(losses, self.least_progress):
            scores += self._advance(growth).predict(probes)
            losses.append(float(weights @ data.loss.deviance(y, scores)))
        curve = np.pad(losses, (0, self.most_stages + 1 - len(losses)), "edge")
        self._watched[fold] = growth, curve
        return self._finished(growth, len(losses) - 1)

    def settled(self, predictors: dict[int, Any]) -> dict[int, Any]:
        """Each fold stops where the other folds did best, so that its own test has no say."""
        curves = {fold: self._watched[fold][1] for fold in sorted(predictors)}
        total = np.sum(list(curves.values()), axis=0)
        self.stages = int(np.argmin(total))
        # Forwards in time the others include later folds, and one fold alone has no others.
        alone = len(curves) == 1 or self.training.folds.kind == "time"

        def stopped(fold: int) -> Sum:
            count = int(np.argmin(total - (0 if alone else curves[fold])))
            return self._finished(self._watched[fold][0], count)

        return dict(zip(curves, map_threads(stopped, curves), strict=True))

    def merged(self, predictors: list[Any]) -> Average:
        growths = (self._watched[fold][0] for fold in sorted(self._watched))
        return Average([self._finished(growth, self.stages) for growth in growths])

    def _start(self, rows: Indices, generator: np.random.Generator) -> Growth:
        data, rows = self.training, generator.permutation(rows)
        weights, start = data.weights[rows], Sum(0.0, [])
        if self.trend:
            start.terms.append(self.trend.fit(rows, generator))
        scores = start.predict(data.features[rows])
        response, curvature = data.loss.first_guess(data.y[rows], weights)
        start.offset = float(np.average(response - scores, weights=weights * curvature))
        return Growth(start, rows, scores + start.offset, self.codes.take(rows, axis=1), generator)

    def _advance(self, growth: Growth) -> FeaturePredictor:
        data = self.training
        response, curvature = data.loss.newton(data.y[growth.rows], growth.scores)
        growth.weights = (data.weights[growth.rows] * curvature).astype(np.float32)
        before = (response - growth.scores).astype(np.float32)
        growth.residuals = before.copy()
        growth.stages.append(self.next_stage(growth))
        growth.scores += before - growth.residuals
        return growth.stages[-1]

    def _finished(self, growth: Growth, stages: int) -> Sum:
        while len(growth.stages) < stages:
            self._advance(growth)
        trees = [self.joined(growth.stages[:stages])] if stages else []
        return Sum(growth.start.offset, [*growth.start.terms, *trees])


def _stalled(losses: list[float], progress: float) -> bool:
    earlier = losses[:-_PATIENCE]
    return bool(earlier) and min(losses[-_PATIENCE:]) >= (1 - progress) * min(earlier)


def binned(features: Features, edges: Features, dtype: type = np.uint8) -> NDArray[Any]:
    """(features, rows): how many of its feature's `edges` each value exceeds."""
    codes: NDArray[Any] = np.empty(features.shape[::-1], dtype=dtype)
    for row, cuts, column in zip(codes, edges, features.T, strict=True):
        row[:] = np.searchsorted(cuts, column)
    return codes


def _bin_edges(features: Features, n_bins: int) -> NDArray[np.float32]:
    """(features, n_bins) upper edges, halfway between values and padded with infinity."""
    ordered = np.sort(features[:: len(features) // 50_000 + 1], axis=0)
    edges = np.full((ordered.shape[1], n_bins), np.inf, dtype=np.float32)
    for row, column in zip(edges, ordered.T, strict=True):
        steps = np.flatnonzero(column[1:] > column[:-1])
        if len(steps) >= n_bins:
            wanted = np.arange(1, n_bins) * len(column) // n_bins
            steps = np.unique(steps[np.minimum(np.searchsorted(steps, wanted), len(steps) - 1)])
        row[: len(steps)] = (column[steps] + column[steps + 1]) / 2
    return edges
