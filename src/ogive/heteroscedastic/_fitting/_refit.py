"""Maximum likelihood on the selected groups, which removes the penalty's bias."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ogive._typing import Floats, Indices, Mask
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._noise._predictive import MeanError
from ogive.solvers import ConvergenceError
from ogive.solvers.grouped import (
    RANK_TOLERANCE,
    Columns,
    LogTerm,
    UnboundedError,
    fit_inverse_scale,
    independent_rows,
    weighted_mean,
)

# Residuals below this share of y are rounding, and no scale is smaller.
_EXACT = 1e-13
_MOST_ALTERNATIONS = 500


class WeightedLeastSquares:
    """Weighted least squares on the columns `index` and on `extra`, of shape (q, T).

    Column j enters as `X_j * factor`. Collinear columns share their effect.
    """

    def __init__(self, columns: Columns, index: Indices, factor: Floats, extra: Floats):
        self.columns, self.index = columns, index
        self.factor, self.extra = factor, extra
        gram = np.zeros((self.index.size + len(extra),) * 2)
        for block in self._blocks():
            gram += block @ block.T
        norms = np.sqrt(gram.diagonal())
        scales = 1 / np.where(norms > 0, norms, np.inf)
        self.whitener = whitener(gram * np.outer(scales, scales)) * scales
        self._gram, self._scales = gram, scales

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return len(self.whitener)

    def fit(self, target: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients of all the terms, those of `extra`, and the residual."""
        found, residual, count = np.zeros(self.whitener.shape[1]), target, self.index.size
        for _ in range(2):  # the second pass wins back the digits that the Gram matrix loses
            own = self.columns.correlate(residual * self.factor, self.index)
            products = np.concatenate([own, self.extra @ residual])
            step = (self.whitener @ products) @ self.whitener
            fitted = self.factor * self.columns.combine(self.index, step[:count])
            found, residual = found + step, residual - fitted - step[count:] @ self.extra
        coef = np.zeros(self.columns.count)
        coef[self.index] = found[:count]
        return coef, found[count:], residual

    def leverages(self) -> Floats:
        """The diagonal of the hat matrix."""
        parts = [np.square(self.whitener @ block).sum(axis=0) for block in self._blocks()]
        return np.concatenate(parts)

    def basis(self, some: slice) -> Floats:
        """Some of `rank` orthonormal rows that span the columns."""
        return np.hstack([self.whitener[some] @ block for block in self._blocks()])

    def influences(self, contrasts: Floats) -> Floats:
        """For some combinations of the coefficients, what each row of the target adds to them."""
        factor = contrasts @ self.whitener.T @ self.whitener
        return np.hstack([factor @ block for block in self._blocks()])

    def determines(self, contrasts: Floats) -> Mask:
        """Which combinations of the coefficients the data decide, if terms are collinear."""
        missed = contrasts @ self.whitener.T @ (self.whitener @ self._gram) - contrasts
        sizes = np.linalg.norm(contrasts * self._scales, axis=1)
        return np.linalg.norm(missed * self._scales, axis=1) < 1e-3 * sizes

    def _blocks(self) -> Iterator[Floats]:
        for rows, block in self.columns.blocks(self.index):
            block *= self.factor[rows]
            yield np.concatenate([block, self.extra[:, rows]])


class FittedMean(ABC):
    """A mean that is linear in y, so that each row's leave-one-out error has a formula.

    `size` is its degrees of freedom, and `exact` says whether its residuals are only rounding.
    Leave-one-out errors miss the selection: their squares are too small by the share `optimism`.
    """

    groups: Indices
    coef: Floats
    intercept: Floats
    fitted: Floats
    residuals: Floats
    size: float
    exact: bool
    optimism = 0.0
    _data: Data
    _roots: Floats

    @property
    @abstractmethod
    def kept(self) -> Floats:
        """One less each row's leverage: the share of its leave-one-out error in its residual."""

    @property
    def held_out(self) -> Floats:
        """Each row's error under the fit to the other rows."""
        return self.residuals / self.kept

    @abstractmethod
    def error(self) -> MeanError:
        """The variance of this mean on any row."""

    def held_out_variance(self) -> Floats:
        """The variance of each row's mean under the fit to the other rows."""
        data, kept = self._data, self.kept
        noise = self._roots**2 @ (self.held_out**2 * kept) / data.total
        return noise * (1 / kept - 1) * self._data.copies / self._roots**2

    @property
    def centre(self) -> Floats:
        """The mean as a driver of the noise, which must owe little to its own row's outcome."""
        return self.fitted

    def noise_residuals(self) -> Floats:
        """The residuals to which the noise's level is fitted."""
        return self.residuals

    def corrected_residuals(self) -> Floats:
        """Absolute residuals, in units of the known factor, widened for their pull on the fit."""
        if 100 * self.size < self._data.total:
            return self._data.exposed(np.abs(self.residuals))
        return self._data.exposed(np.abs(self.held_out) * np.sqrt(self.kept))

    def estimate(self, basis: Floats, start: Floats | None = None) -> Estimate:
        """Add the most likely alpha, given these residuals."""
        data = self._data
        if data.known:
            return Estimate(self.coef, self.intercept, np.ones(1), self.groups)
        sizes = np.full(data.y.size, resolution(data.y)) if self.exact else self.noise_residuals()
        roots = np.sqrt(data.weights) * data.exposed(np.ones(1))
        typical = np.sqrt(data.weights @ sizes**2 / data.total)
        alpha = _inverse_scale(data, basis, basis.T * (roots * sizes), roots * typical, start)
        return Estimate(self.coef, self.intercept, alpha, self.groups)

    def _kept(self, leverages: Floats) -> Floats:
        # A row that alone decides a coefficient has a residual of mere rounding.
        return np.maximum(1 - leverages / self._data.copies, 1e-6)


class LinearMean(FittedMean):
    """The weighted least-squares mean, for a given `inverse_scale` on each row."""

    def __init__(self, data: Data, groups: Indices, inverse_scale: Floats):
        self._data, self.groups = data, groups
        self._roots = roots = np.sqrt(data.weights) * data.exposed(inverse_scale)
        columns, index = data.columns_for(inverse_scale), data.groups.columns(groups)
        self.system = WeightedLeastSquares(
            columns, index, roots, roots[None][: int(data.intercept)]
        )
        self.size = self.system.rank
        shift = weighted_mean(data.y, data.weights) if data.intercept else 0.0
        self.coef, constant, residual = self.system.fit(roots * (data.y - shift))
        self.intercept = np.array([shift + constant.sum() - columns.offsets @ self.coef])
        self.residuals = residual / roots
        # Not y less the residuals, whose rounding would carry y into a mean that is constant.
        self.fitted = shift + constant.sum() + columns.combine(index, self.coef[index])
        self.exact = bool(np.abs(self.residuals).max() <= resolution(data.y))
        if self.exact and not data.known and groups.size and self.system.rank >= data.total:
            raise UnboundedError(
                f"The {self.system.index.size} selected terms fit all {data.y.size} rows exactly, "
                "so the noise cannot be estimated. Raise the penalty."
            )

    @cached_property
    def kept(self) -> Floats:
        return self._kept(self.system.leverages())

    def error(self) -> MeanError:
        data, system, squares = self._data, self.system, self._roots**2
        index, columns = system.index, system.columns
        noise = squares @ self.residuals**2 / max(data.total - self.size, 1.0)
        means = columns.correlate(squares, index) / squares.sum() * data.intercept
        axes = np.ascontiguousarray(system.whitener[:, : index.size])
        constant = data.intercept * noise / squares.sum()
        centre, ones = columns.offsets[index] + means, np.ones(index.size)
        return MeanError(index, centre, ones, axes, np.full(len(axes), noise), 0.0, float(constant))


def refit_linear(data: Data, groups: Indices, basis: Floats, alpha: Floats) -> Estimate:
    """The most likely linear mean on these groups, and its alpha, starting from `alpha`."""

    def step(alpha: Floats, scales: Floats) -> tuple[Estimate, bool]:
        mean = LinearMean(data, groups, scales)
        return mean.estimate(basis, alpha), mean.exact

    return alternate(step, basis, alpha)


def alternate(
    step: Callable[[Floats, Floats], tuple[Estimate, bool]], basis: Floats, alpha: Floats
) -> Estimate:
    """Repeat `step(alpha, R alpha)` until `R alpha` stops moving on the rows of R in `basis`.

    A step fits the mean by least squares and then alpha, and says whether the mean is exact.
    """
    first = scales = basis @ alpha
    for _ in range(_MOST_ALTERNATIONS):
        estimate, exact = step(alpha, scales)
        alpha, previous, scales = estimate.alpha, scales, basis @ estimate.alpha
        if exact or alpha.size == 1 or np.abs(scales / previous - 1).max() < 1e-9:
            return estimate
        growth = scales / first
        if growth.max() > 1e6 * growth.min():
            raise _unbounded_refit(alpha, growth > 1e3 * growth.min())
    if np.abs(scales / previous - 1).max() < 1e-5:
        return estimate
    raise ConvergenceError("The refit did not settle. Use fewer volatility columns.")


def refit_ratio(
    data: Data, groups: Indices, basis: Floats, start: Floats | None = None
) -> Estimate:
    """ScHeL with no penalty on these groups, which is convex."""
    factor = np.sqrt(data.weights) * data.exposed(np.ones(1))
    weighted = basis.T * factor
    extra = weighted if data.intercept else weighted[:0]
    system = WeightedLeastSquares(data.columns, data.groups.columns(groups), factor, extra)
    shift = weighted_mean(data.y, data.weights) if data.intercept else 0.0
    fits = [system.fit(row * (data.y - shift)) for row in weighted]
    coefs, constants, residuals = (np.array(part) for part in zip(*fits, strict=True))
    floor = resolution(data.y) * weighted
    exact = np.linalg.norm(residuals, axis=1) <= np.linalg.norm(floor, axis=1)
    if exact.all() and (system.rank < data.total or groups.size == 0):
        residuals = floor
    spread = np.sqrt(data.weights @ (data.y - shift) ** 2 / data.total)
    typical = factor * (resolution(data.y) if exact.all() else spread)
    alpha = _inverse_scale(data, basis, residuals, typical, start)
    intercept = alpha @ constants + shift * alpha if data.intercept else np.zeros_like(alpha)
    return Estimate(alpha @ coefs, intercept, alpha, groups)


def resolution(y: Floats) -> float:
    """The size of a residual that is only rounding."""
    return _EXACT * (float(np.abs(y).max()) or 1.0)


def _inverse_scale(
    data: Data, basis: Floats, residuals: Floats, typical: Floats, start: Floats | None
) -> Floats:
    """Minimise `-sum(log(R alpha)) + |alpha @ residuals|^2 / 2`."""
    kept = independent_rows(basis.T @ basis)
    rows, residuals = basis.T[kept], residuals[kept]
    log_term, curvature = LogTerm(rows, data.weights), residuals @ residuals.T
    alpha = np.zeros(kept.size)
    try:
        log_term.require_bounded(curvature, np.square(rows * typical).sum(axis=1))
    except UnboundedError as error:
        alpha[kept] = error.direction
        raise _unbounded_refit(alpha, error.rows) from None
    begin = log_term.interior_point() if start is None else start[kept]
    alpha[kept] = fit_inverse_scale(curvature, log_term, begin)
    return alpha


def _unbounded_refit(direction: Floats, rows: np.ndarray) -> UnboundedError:
    return UnboundedError(
        "The refit has no maximum: the selected terms fit y exactly on some rows, whose noise then "
        "shrinks to zero. Raise the penalty, or use fewer volatility columns.",
        direction,
        rows,
    )


def whitener(correlations: Floats) -> Floats:
    """The W, with a row for each independent direction, for which W'W is the pseudo-inverse."""
    if correlations.size == 0:
        return correlations
    factor, failed = dpotrf(correlations, lower=1)
    if not failed:
        inverse = dtrtri(factor, lower=1)[0]
        if np.square(inverse).sum() < 0.1 / RANK_TOLERANCE:
            return inverse
    values, vectors = np.linalg.eigh(correlations)
    kept = values > RANK_TOLERANCE
    return vectors.T[kept] / np.sqrt(values[kept, None])
