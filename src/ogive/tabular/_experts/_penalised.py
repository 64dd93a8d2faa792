"""Ridge regression on a fixed design, under any loss, with penalties from the evidence."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, cholesky, lapack

from ogive._typing import Floats, Indices
from ogive.crossfit import Expert, LogLoss, SquaredError, Training
from ogive.solvers import ConvergenceError
from ogive.tabular._predictors import FeaturePredictor

_EVIDENCE_STEPS = 8
_SMALLEST_PENALTY = 1e-10  # relative to the diagonal, so that every matrix can be factorised
_TOLERANCE = 1e-3  # of the deviance for each 100 rows, where a standard error is worth 1
_STEPS_PER_HESSIAN = 8
_MOST_STEPS = 200
_FEW_ROWS = 1_000


def inverse_factor(matrix: Floats) -> Floats:
    """The lower triangular R with R'R the inverse of a positive definite matrix."""
    factor = cholesky(matrix.T, check_finite=False).T
    _invert_lower(factor)
    return factor


def _invert_lower(factor: Floats) -> None:
    """In place, by halves: SciPy's routine holds the GIL, and products do not."""
    if (half := len(factor) // 2) < 50:
        factor[:] = lapack.dtrtri(factor.T)[0].T
        return
    first, second, corner = factor[:half, :half], factor[half:, half:], factor[half:, :half]
    _invert_lower(first)
    _invert_lower(second)
    product = blas.dtrmm(1.0, first.T, corner.T)
    corner.T[:] = blas.dtrmm(-1.0, second.T, product, side=1, overwrite_b=1)


def times_transpose(rows: Floats, factor: Floats) -> Floats:
    """`rows @ factor.T` for a lower triangular factor, in the memory of `rows`."""
    if np.isfortran(rows):
        return blas.dtrmm(1.0, factor.T, rows, side=1, overwrite_b=1)
    return blas.dtrmm(1.0, factor.T, rows.T, trans_a=1, overwrite_b=1).T


class WeightedDesign:
    """A matrix whose first column is the intercept, with a weight for each row."""

    def __init__(self, matrix: Floats, weights: Floats) -> None:
        self.matrix, self.weights = matrix, weights

    @cached_property
    def gram(self) -> Floats:
        return self._gram_of(self.matrix, self.weights)

    def gram_of(self, rows: Indices) -> Floats:
        """The Gram matrix of some rows: by subtraction, if the others are fewer."""
        others = np.flatnonzero(
            (self.weights > 0) & (np.bincount(rows, minlength=len(self.weights)) == 0)
        )
        if len(others) >= len(rows):
            return self._gram_of(self.rows(rows), self.weights[rows])
        return self.gram - self._gram_of(self.rows(others), self.weights[others])

    def rows(self, rows: Indices) -> Floats:
        """A copy of some rows, in the matrix's own memory order."""
        return (
            self.matrix.T.take(rows, axis=1).T if np.isfortran(self.matrix) else self.matrix[rows]
        )

    def floored(self, penalties: Floats) -> Floats:
        """The penalties, with none so small that a solve could fail."""
        return np.maximum(penalties, self._floor)

    @cached_property
    def _floor(self) -> Floats:
        return _SMALLEST_PENALTY * (self.gram.diagonal() + 1)

    @staticmethod
    def _gram_of(matrix: Floats, weights: Floats) -> Floats:
        scaled = matrix if (weights == 1).all() else matrix * np.sqrt(weights)[:, None]
        return scaled.T @ scaled


class PenalisedExpert(Expert):
    """Minimises `sum(weights * deviance(y, design @ coef)) + sum(penalties * coef^2)`.

    Unless `penalties` are given, the columns with one number in `groups` share a learnt penalty.
    """

    def __init__(
        self,
        training: Training,
        design: WeightedDesign,
        groups: Indices | None = None,
        penalties: Floats | None = None,
    ) -> None:
        super().__init__(training)
        self.design = self._curved = design
        self.groups = groups
        self.coef = np.zeros(design.matrix.shape[1])
        if groups is not None:
            penalties = self._learn_penalties(groups)
        assert penalties is not None
        self.penalties = penalties

    @abstractmethod
    def predictor(self, coef: Floats) -> FeaturePredictor:
        """The function of the features that these coefficients describe."""

    def fit(self, rows: Indices, generator: np.random.Generator) -> FeaturePredictor:
        """Newton's method from the fit on every row, keeping each Hessian for several steps."""
        data, matrix, curved = self.training, self.design.matrix, self._curved
        weights = np.zeros(len(data.y))
        weights[rows] = self.design.weights[rows]
        ridge, coef = self.design.floored(self.penalties), self.coef
        if isinstance(data.loss, SquaredError):
            return self.predictor(
                solve_ridge(curved.gram_of(rows), ridge, weights * data.y @ matrix)
            )
        scores = matrix @ coef
        for count in range(_MOST_STEPS):
            response, curvature = data.loss.newton(data.y, scores)
            if count % _STEPS_PER_HESSIAN == 0 or count > _MOST_STEPS // 4:
                if count:
                    observed = data.loss.observed_curvature(data.y, scores)
                    curved = WeightedDesign(matrix, weights * observed)
                factor = inverse_factor(_penalised(curved.gram_of(rows), ridge))
            gradient = weights * curvature * (response - scores) @ matrix - ridge * coef
            step = factor @ gradient @ factor
            if step @ gradient < _TOLERANCE * max(data.size / 100, 1):
                return self.predictor(coef + step)
            coef, scores = self._descend(weights, ridge, coef, scores, step)
        raise ConvergenceError(f"A penalised regression did not converge in {_MOST_STEPS} steps.")

    def fit_fold(self, fold: int) -> FeaturePredictor:
        """Penalties from a few yeses and noes favour flukes, so there each fold has its own."""
        data = self.training
        if self.groups is None or data.loss != LogLoss() or len(data.live) > _FEW_ROWS:
            return self.fit(data.folds.pairs[fold][0], data.generator(fold))
        rows, alone = data.folds.pairs[fold][0], copy(self)
        alone.training = replace(data, y=data.y[rows], weights=data.weights[rows])
        alone.design = alone._curved = WeightedDesign(self.design.rows(rows), data.weights[rows])
        alone._learn_penalties(self.groups)
        return self.predictor(alone.coef)

    def leave_one_out(self) -> tuple[FeaturePredictor, Floats] | None:
        data, design, tested = self.training, self.design, self.training.folds.tested
        if not isinstance(data.loss, SquaredError):
            return None
        factor = inverse_factor(_penalised(design.gram, design.floored(self.penalties)))
        coef, rows = (
            factor @ (design.weights * data.y @ design.matrix) @ factor,
            design.rows(tested),
        )
        errors, whitened = data.y[tested] - rows @ coef, times_transpose(rows, factor)
        leverage = design.weights[tested] * np.einsum("ij,ij->i", whitened, whitened)
        return self.predictor(coef), data.y[tested] - errors / np.maximum(1 - leverage, 1e-12)

    def degrees_of_freedom(self) -> float:
        """The effective number of coefficients, which their penalties reduce."""
        ridge = self.design.floored(self.penalties)
        factor = inverse_factor(_penalised(self._curved.gram, ridge))
        return len(ridge) - float(np.sum(ridge * factor**2))

    def _learn_penalties(self, groups: Indices) -> Floats:
        """Alternate Newton steps with updates of the evidence for the working response."""
        data, matrix, loss = self.training, self.design.matrix, self.training.loss
        weights, penalties = self.design.weights, None
        # Even the first step is searched: one large claim on a tiny exposure makes it overshoot.
        self.coef, scores = np.zeros(len(groups)), np.zeros(len(weights))
        response, curvature = loss.first_guess(data.y, weights)
        for _ in range(loss.rounds):
            if (curvature != 1).any():
                self._curved = WeightedDesign(matrix, weights * curvature)
            penalties, coef = _evidence_penalties(self._curved, response, groups, data, penalties)
            ridge, step = self.design.floored(penalties), coef - self.coef
            self.coef, scores = self._descend(weights, ridge, self.coef, scores, step)
            response, curvature = loss.newton(data.y, scores)
        assert penalties is not None
        return penalties

    def _descend(
        self, weights: Floats, ridge: Floats, coef: Floats, scores: Floats, step: Floats
    ) -> tuple[Floats, Floats]:
        """The coefficients and scores after the step, halved until it lowers the objective."""
        data, change = self.training, self.design.matrix @ step

        def objective(length: float) -> float:
            moved, deviance = (
                coef + length * step,
                data.loss.deviance(data.y, scores + length * change),
            )
            return float(weights @ deviance + ridge @ moved**2)

        before = objective(0.0)
        length = next((size for size in 0.5 ** np.arange(30) if objective(size) < before), 0.0)
        return coef + length * step, scores + length * change


def _penalised(gram: Floats, penalties: Floats | float) -> Floats:
    matrix = gram.copy()
    matrix.flat[:: len(matrix) + 1] += penalties
    return matrix


def solve_ridge(gram: Floats, penalties: Floats | float, vector: Floats) -> Floats:
    """`(gram + diag(penalties))^-1 vector`."""
    factor = cho_factor(_penalised(gram, penalties).T, True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, vector, check_finite=False)


def _evidence_penalties(
    design: WeightedDesign, y: Floats, groups: Indices, data: Training, earlier: Floats | None
) -> tuple[Floats, Floats]:
    """Each column's penalty by MacKay's updates, from the `earlier` ones, and the coefficients.

    A group that explains nothing is shrunk to nothing. The intercept stays free.
    """
    mean = float(np.average(y, weights=design.weights))
    weighted = design.weights * (y - mean)
    moment, energy = weighted @ design.matrix, float(weighted @ (y - mean))
    typical = np.bincount(groups, design.gram.diagonal() + 1) / np.maximum(np.bincount(groups), 1)
    penalties = np.append(0, 10 * typical[groups[1:]] / data.size) if earlier is None else earlier
    for _ in range(_EVIDENCE_STEPS if earlier is None else _EVIDENCE_STEPS // 2):
        each = design.floored(penalties)
        factor = inverse_factor(_penalised(design.gram, each))
        coef = factor @ moment @ factor
        freedom = np.maximum(1 - each * np.einsum("ij,ij->j", factor, factor), 1e-12)
        error = max(energy - float(coef @ moment + each @ coef**2), 1e-14 * energy, 1e-30)
        variance = data.loss.dispersion or error / max(data.size - freedom.sum(), 1)
        by_group = variance * np.bincount(groups, freedom) / (np.bincount(groups, coef**2) + 1e-30)
        penalties = np.append(0, np.minimum(by_group, 1e4 * typical)[groups[1:]])
        if earlier is not None and data.loss.dispersion:  # or separable rows run them down to zero
            penalties = np.maximum(penalties, earlier / 10)
    coef = solve_ridge(design.gram, design.floored(penalties), moment)
    coef[0] += mean
    return penalties, coef
