"""Maximum likelihood on the selected groups, which removes the penalty's bias."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ogive._typing import Floats, Indices
from ogive.heteroscedastic._data import Data, Estimate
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
        self._whitener = _whitener(gram * np.outer(scales, scales)) * scales

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return len(self._whitener)

    def fit(self, target: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients of all the terms, those of `extra`, and the residual."""
        found, residual, count = np.zeros(self._whitener.shape[1]), target, self.index.size
        for _ in range(2):  # the second pass wins back the digits that the Gram matrix loses
            own = self.columns.correlate(residual * self.factor, self.index)
            products = np.concatenate([own, self.extra @ residual])
            step = (self._whitener @ products) @ self._whitener
            fitted = self.factor * self.columns.combine(self.index, step[:count])
            found, residual = found + step, residual - fitted - step[count:] @ self.extra
        coef = np.zeros(self.columns.count)
        coef[self.index] = found[:count]
        return coef, found[count:], residual

    def leverages(self) -> Floats:
        """The diagonal of the hat matrix."""
        parts = [np.square(self._whitener @ block).sum(axis=0) for block in self._blocks()]
        return np.concatenate(parts)

    def _blocks(self) -> Iterator[Floats]:
        for rows, block in self.columns.blocks(self.index):
            block *= self.factor[rows]
            yield np.concatenate([block, self.extra[:, rows]])


class LinearMean:
    """The weighted least-squares mean, for a given `inverse_scale` on each row."""

    def __init__(self, data: Data, groups: Indices, inverse_scale: Floats):
        self._data, self.groups = data, groups
        roots = np.sqrt(data.weights) * data.exposed(inverse_scale)
        columns, index = data.columns_for(inverse_scale), data.groups.columns(groups)
        self.system = WeightedLeastSquares(
            columns, index, roots, roots[None][: int(data.intercept)]
        )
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

    def corrected_residuals(self) -> Floats:
        """Absolute residuals, in units of the known factor, widened for their pull on the fit."""
        data = self._data
        sizes = data.exposed(np.abs(self.residuals))
        if 100 * self.system.rank < data.total:
            return sizes
        return sizes / np.sqrt(np.maximum(1 - self.system.leverages() / data.weights, 0.01))

    def estimate(self, basis: Floats, start: Floats | None = None) -> Estimate:
        """Add the most likely alpha, given these residuals."""
        data = self._data
        if data.known:
            return Estimate(self.coef, self.intercept, np.ones(1), self.groups)
        sizes = np.full(data.y.size, resolution(data.y)) if self.exact else self.residuals
        roots = np.sqrt(data.weights) * data.exposed(np.ones(1))
        typical = np.sqrt(data.weights @ sizes**2 / data.total)
        alpha = _inverse_scale(data, basis, basis.T * (roots * sizes), roots * typical, start)
        return Estimate(self.coef, self.intercept, alpha, self.groups)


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
            raise _collapse(alpha, growth > 1e3 * growth.min())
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
        raise _collapse(alpha, error.rows) from None
    begin = log_term.interior_point() if start is None else start[kept]
    alpha[kept] = fit_inverse_scale(curvature, log_term, begin)
    return alpha


def _collapse(direction: Floats, rows: np.ndarray) -> UnboundedError:
    return UnboundedError(
        "The refit has no maximum: the selected terms fit y exactly on some rows, whose noise then "
        "shrinks to zero. Raise the penalty, or use fewer volatility columns.",
        direction,
        rows,
    )


def _whitener(correlations: Floats) -> Floats:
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
