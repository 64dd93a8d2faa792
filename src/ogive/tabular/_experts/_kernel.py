"""A Gaussian process with a learnt width for each feature."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.crossfit import Expert, Training
from ogive.tabular._experts._penalised import (
    PenalisedExpert,
    WeightedDesign,
    inverse_factor,
    solve_ridge,
    times_transpose,
)
from ogive.tabular._pooling import CROWD
from ogive.tabular._predictors import Features, KernelMachine, kernel_matrix

_CENTRES = 400
_AMPLE_CENTRES = 500  # a smaller table can afford two for each row
_SPREAD = 0.7  # of blends, over that of the rows blended
_NOISY = 0.05  # the variance of the noise, over that of the kernel
_LEAST_RIDGE = 0.01
_NEGLIGIBLE = 0.05  # of the held-out squared error
_MAX_ROWS = 20_000
_BLOCK_ROWS = 160
_BLOCKS = 8
_EVALUATIONS = 20
_LOG_NOISE = (-20.0, 5.0)
_LOG_PRECISION = (-9.0, 4.0)


class ExactProcess(Expert):
    """Every training row is a centre. Adding 1 to the kernel frees the offset.

    The fit on all rows, which is the one that is stored, moves to centres that blend several rows,
    so that a model file holds no training row.
    """

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self.precisions, self.noise = _learn_widths(training.only_live())
        self.points = training.features * self.precisions

    def fit(self, rows: Indices, generator: np.random.Generator) -> KernelMachine:
        machine = self._machine(
            rows, solve_ridge(self._covariance(rows), 0.0, self.training.y[rows])
        )
        return self._on_blends(machine) if len(rows) == len(self.training.live) else machine

    def leave_one_out(self) -> tuple[KernelMachine, Floats]:
        data, live = self.training, self.training.live
        factor = inverse_factor(self._covariance(live))
        machine = self._machine(live, factor @ data.y[live] @ factor)
        predictions = np.empty(len(data.y))
        predictions[live] = data.y[live] - machine.coef / np.einsum("ij,ij->j", factor, factor)
        if len(others := np.flatnonzero(data.weights == 0)):
            predictions[others] = machine.predict(data.features[others])
        # The held-out predictions must answer for whatever the stored machine gets wrong.
        stored, errors = self._on_blends(machine), data.y[live] - predictions[live]
        fitted = data.y[live] - self._nuggets(live) * machine.coef
        drift = stored.predict(data.features[live]) - fitted
        if self.noise < _LEAST_RIDGE:
            # It was fitted to agree at the rows, and with little noise the gap between them counts.
            probes = _midpoints(data.features[live], self.precisions)
            apart = stored.predict(probes) - machine.predict(probes)
            drift = np.where(np.abs(apart) > np.abs(drift), apart, drift)
        # The median too: the scale may tell rows with tiny errors from those that set the mean.
        if any(size(drift**2) > _NEGLIGIBLE * size(errors**2) for size in (np.mean, np.median)):
            predictions[live] += drift
        return stored, predictions[data.folds.tested]

    def _covariance(self, rows: Indices) -> Floats:
        matrix = _kernel_among(self.points[rows])
        matrix += 1
        matrix.flat[:: len(rows) + 1] += self._nuggets(rows)
        return matrix

    def _machine(self, rows: Indices, coef: Floats) -> KernelMachine:
        return KernelMachine(self.precisions, self.points[rows], coef, float(coef.sum()))

    def _on_blends(self, exact: KernelMachine) -> KernelMachine:
        """The machine on blends of the rows that is closest to the exact one.

        It is first made to agree at the blends, and then corrected at the rows by ridge
        regression, which alone would blur a fit that has no noise.
        """
        points, data = exact.centres, self.training
        # A noisy fit is smooth, and needs no centre for each row.
        least = 0 if self.noise > _NOISY else len(points)
        count = max(least, min(2 * len(points), _AMPLE_CENTRES))
        centres = _blends(
            data.generator().permutation(points) if count < len(points) else points, count, data
        )
        among, across = _kernel_among(centres), kernel_matrix(centres, points)
        coef = solve_ridge(among, 0.0, across @ exact.coef)
        roots = np.sqrt(data.weights[data.live])
        fitted = data.y[data.live] - self._nuggets(data.live) * exact.coef
        misses = roots * (fitted - exact.offset - coef @ across)
        across *= roots
        gram = across @ across.T + max(self.noise, _LEAST_RIDGE) * among
        coef += solve_ridge(gram, 1e-13 * gram.trace(), across @ misses)
        return replace(exact, centres=centres, coef=coef)

    def _nuggets(self, rows: Indices) -> Floats:
        return np.maximum(self.noise / self.training.weights[rows], 1e-9)


class InducedProcess(PenalisedExpert):
    """Ridge regression on the kernel at a few hundred inducing points."""

    def __init__(self, training: Training) -> None:
        training = training.capped(_MAX_ROWS)
        self.precisions, noise = _learn_widths(training.only_live())
        points = training.features * self.precisions
        chosen = training.generator().permutation(training.live)[: CROWD * _CENTRES]
        self.centres = centres = _blends(points[chosen], _CENTRES, training)
        self.whiten = inverse_factor(_kernel_among(centres))
        matrix = np.ones((len(points), len(centres) + 1))
        matrix[:, 1:] = times_transpose(kernel_matrix(points, centres), self.whiten)
        penalties = np.append(0, np.full(len(centres), noise))
        super().__init__(training, WeightedDesign(matrix, training.weights), penalties=penalties)

    def predictor(self, coef: Floats) -> KernelMachine:
        return KernelMachine(self.precisions, self.centres, coef[1:] @ self.whiten, float(coef[0]))


def _kernel_among(points: Floats) -> Floats:
    """The kernel among the points, with enough on its diagonal to stay positive definite.

    Rounding errors in the distances grow with the points' squared lengths.
    """
    matrix, lengths = kernel_matrix(points, points), np.einsum("ij,ij->i", points, points)
    matrix.flat[:: len(points) + 1] += 1e-10 + 2e-15 * len(points) * lengths
    return matrix


def _midpoints(features: Features, precisions: Floats) -> Features:
    """For each row, the point halfway to one of its nearest neighbours."""
    points = features * precisions
    closeness = points @ points.T - np.einsum("ij,ij->i", points, points) / 2
    rank = min(CROWD, len(points))
    return (features + features[np.argpartition(closeness, -rank, axis=1)[:, -rank]]) / 2


def _blends(points: Floats, count: int, training: Training) -> Floats:
    """Up to `count` sorted random blends, each of one of the points in turn and its neighbours.

    Weights may be negative, so that blends spread as widely as the points. The order of the
    outcomes seeds them, since whoever has the file has `random_state`, and could undo them.
    """
    secret = zlib.crc32(np.argsort(training.y[training.live], kind="stable").tobytes())
    size, anchors = min(CROWD, len(points)), points[:count]
    closeness = anchors @ points.T - np.einsum("ij,ij->i", points, points) / 2
    nearest = np.argpartition(closeness, -size, axis=1)[:, -size:]
    nearest = np.sort(nearest, axis=1)[np.arange(count) % len(anchors)]
    weights = _SPREAD * training.generator(secret).standard_normal((count, size)) / np.sqrt(size)
    weights += 1 / size - weights.mean(axis=1, keepdims=True)
    return np.unique(np.einsum("ik,ikj->ij", weights, points[nearest]), axis=0)


def _learn_widths(training: Training) -> tuple[Floats, float]:
    """Maximise the evidence, taking blocks of neighbouring rows to be independent."""
    generator = training.generator()
    rows = generator.permutation(len(training.y))[: _BLOCKS * _BLOCK_ROWS]
    # Copies of a row would pass for proof that there is no noise.
    cases = np.column_stack([training.features[rows], training.y[rows]])
    rows = rows[np.sort(np.unique(cases, axis=0, return_index=True)[1])]
    blocks = [
        (training.features[block].astype(np.float64), training.y[block], training.weights[block])
        for block in _neighbourhoods(training.features, rows, generator)
    ]
    n_features = training.features.shape[1]
    start = np.append(np.full(n_features, -0.5 * np.log(8 * n_features)), -3.0)
    found = minimize(
        _evidence,
        start,
        args=(blocks, start),
        jac=True,
        method="L-BFGS-B",
        bounds=[_LOG_PRECISION] * n_features + [_LOG_NOISE],
        options={"maxfun": _EVALUATIONS, "ftol": 1e-3},
    ).x
    return np.exp(found[:-1]), float(np.exp(found[-1]))


def _neighbourhoods(features: Features, rows: Indices, generator: Any) -> list[Indices]:
    # A small table can afford larger blocks.
    if len(rows) <= _BLOCK_ROWS * (2 if len(features) <= 4 * _BLOCK_ROWS else 1):
        return [rows]
    along = features[rows] @ generator.standard_normal(features.shape[1])
    halves = np.array_split(rows[np.argsort(along, kind="stable")], 2)
    return [block for half in halves for block in _neighbourhoods(features, half, generator)]


def _evidence(logs: Floats, blocks: list[Any], start: Floats) -> tuple[float, Floats]:
    """Minus the log evidence for each row, with the amplitude at its best, and its gradient."""
    precisions, noise = np.exp(logs[:-1]), np.exp(logs[-1])
    solved, fit, log_det, n_rows = [], 1e-12, 0.0, 0
    for features, y, weights in blocks:
        points, nugget = features * precisions, noise / weights
        similarity = _kernel_among(points)
        matrix = similarity + 1
        matrix.flat[:: len(y) + 1] += nugget
        factor = inverse_factor(matrix)
        inverse = factor.T @ factor
        coef = inverse @ y
        fit, n_rows = fit + coef @ y, n_rows + len(y)
        log_det -= 2 * np.log(factor.diagonal()).sum()
        solved.append((points, nugget, similarity, inverse, coef))
    gradient = np.zeros(len(logs))
    for points, nugget, similarity, inverse, coef in solved:
        gradient[-1] += nugget @ (inverse.diagonal() - coef**2 * n_rows / fit)
        _weigh_pairs(inverse, similarity, coef * np.sqrt(n_rows / fit))
        spreads = inverse.sum(axis=1) @ points**2 - np.einsum("ij,ij->j", points, inverse @ points)
        gradient[:-1] -= 8 * spreads
    # A weak prior keeps a few rows from choosing extreme widths.
    pull = np.append(np.full(len(logs) - 1, 0.25), 0.01) * (logs - start)
    value = n_rows * np.log(fit / n_rows) + log_det + pull @ (logs - start)
    return 5 * value / n_rows, 5 * (gradient + 2 * pull) / n_rows


@kernel
def _weigh_pairs(inverse: Any, similarity: Any, coef: Any) -> None:
    """In place, the derivative of the loss in each squared distance, over -2."""
    for i in range(len(coef)):
        for j in range(len(coef)):
            k = similarity[i, j]
            inverse[i, j] = (inverse[i, j] - coef[i] * coef[j]) * k * np.sqrt(k)
