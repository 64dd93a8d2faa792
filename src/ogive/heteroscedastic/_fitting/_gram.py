"""The fit from sums over rows: one Gram matrix, and the derivatives of `-sum(log(R alpha))`.

A square root of a Gram matrix serves as a few rows with the same sums of squares as all of them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._fitting._arrays import fit_arrays
from ogive.heteroscedastic._fitting._fit import Fit, Settings
from ogive.heteroscedastic._fitting._linear_mean import select_and_refit
from ogive.heteroscedastic._fitting._refit import LinearMean, alternate
from ogive.solvers.grouped import (
    Columns,
    GroupedProblem,
    Groups,
    LogTerm,
    fit_inverse_scale,
    solve_schel,
)


def centre_of(data: Data) -> Floats:
    """Typical values of y and the terms, where taking them off only reparametrises the model."""
    return np.r_[np.median(data.y) * data.intercept, data.columns.offsets]


def chunk_rows(width: int) -> int:
    """How many rows of this width to multiply at once."""
    return max(1024, 2**19 // width)


def product_gram(
    terms: Any, y: Floats, weights: Floats, basis: Floats, centre: Floats, *, linear: bool
) -> Floats:
    """The weighted Gram matrix of `(1, (y, terms) - centre)`, each times every column of R.

    For a ratio the terms are not multiplied.
    """
    roots, block = np.sqrt(weights)[:, None], np.empty((y.size, centre.size + 1))
    block[:, 0], block[:, 1], basis = 1.0, y - centre[0], basis * roots
    np.subtract(terms.toarray() if sparse.issparse(terms) else terms, centre[1:], out=block[:, 2:])
    if not linear:
        block = np.hstack([basis, basis * block[:, 1:2], block[:, 2:] * roots])
    elif basis.shape[1] == 1:
        block *= basis
    else:
        block = (block[:, :, None] * basis[:, None]).reshape(y.size, -1)
    return block.T @ block


def compressed(data: Data, basis: Floats) -> Data:
    """The `pseudo_rows` of data in memory with a linear mean, whose R is the column `basis`."""
    centre, scales = centre_of(data), data.exposed(basis[:, 0])[:, None]
    gram = np.zeros((centre.size + 1,) * 2)
    for rows in row_slices(data.y.size, chunk_rows(centre.size)):
        chunk = data.terms[rows], data.y[rows], data.weights[rows], scales[rows]
        gram += product_gram(*chunk, centre, linear=True)
    return pseudo_rows(replace(data, exposure=None), gram, centre, data.total)


def pseudo_rows(data: Data, gram: Floats, centre: Floats, total: float) -> Data:
    """A few rows of constant noise that have the sums of squares in `gram`.

    That is the `product_gram` for an R of one column, of rows whose weights add up to `total`.
    """
    mean = gram[0, 1:] / gram[0, 0]
    spread = _root(gram[1:, 1:] / gram[0, 0] - np.outer(mean, mean))
    rows = centre + mean + np.sqrt(len(spread)) * np.vstack([spread, -spread])
    return replace(
        data,
        terms=rows[:, 1:],
        inputs=rows[:, 1:],
        y=rows[:, 0],
        weights=np.full(len(rows), total / len(rows)),
        volatility=np.full((len(rows), 1), np.sqrt(gram[0, 0] / total)),
        exposure=None if data.exposure is None else np.full(len(rows), data.exposure[0]),
        repeats=True,
    )


class ReducedSchel:
    """ScHeL from the `product_gram` for an R of full rank. `data` is a sample, for its options."""

    def __init__(self, data: Data, gram: Floats, centre: Floats, log_term: LogTerm):
        self._data, self._gram, self._centre, self._log_term = data, gram, centre, log_term
        self._count, self._rows = len(log_term.basis), _root(gram)

    def fit(self, settings: Settings) -> Fit:
        """What `fit_arrays` gives on all the rows."""
        if self._data.linear and (exact := self._exact_fit(settings)):
            return exact
        problem = self._problem(self._data.unpenalised)
        penalties = settings.penalties(problem)
        found = solution = settings.select(problem, penalties)
        if self._data.linear:
            first = self._refit(found.groups, found.inverse_scale)
            estimate = select_and_refit(first, settings, self.scaled_by, self._refit)
            return Fit(estimate, penalties, solution)
        if settings.refit:
            # From sqrt(T) on, a penalty keeps its group out.
            barred = 2 * np.sqrt(problem.total)
            found = solve_schel(self._problem(solution.groups), barred).certified("The refit")
        intercept = found.intercept + self._centre[0] * found.inverse_scale
        estimate = Estimate(found.coef, intercept, found.inverse_scale, solution.groups)
        return Fit(estimate, penalties, solution)

    def _exact_fit(self, settings: Settings) -> Fit | None:
        alpha = self._log_term.interior_point()
        scaled, _ = self.scaled_by(alpha)
        fit = fit_arrays(scaled, settings.pilot())
        if not LinearMean(scaled, fit.estimate.groups, np.ones(scaled.y.size)).exact:
            return None
        return replace(fit, estimate=replace(fit.estimate, alpha=alpha * fit.estimate.alpha))

    def _problem(self, unpenalised: Indices) -> GroupedProblem:
        data, count, rows = self._data, self._count, self._rows
        width = count if data.linear else 1
        order = (data.groups.order[:, None] * width + np.arange(width)).ravel()
        return GroupedProblem.from_rows(
            Columns(rows[:, 2 * count :]),
            Groups(order, data.groups.starts * width),
            rows[:, count : 2 * count].T,
            rows[:, : count * data.intercept].T,
            self._log_term,
            standardise=data.linear,
            unpenalised=unpenalised,
        )

    def scaled_by(self, alpha: Floats) -> tuple[Data, Floats]:
        """Pseudo-rows for the data scaled by `R alpha`, and their own R, which is constant."""
        combined = self._gram.reshape(-1, self._count) @ alpha
        gram = alpha @ combined.reshape(-1, self._count, len(self._gram) // self._count)
        rows = pseudo_rows(self._data, gram, self._centre, self._log_term.total)
        assert rows.volatility is not None
        return rows, rows.volatility

    def _refit(self, groups: Indices, alpha: Floats) -> Estimate:
        products = self._rows.reshape(len(self._rows), -1, self._count)

        def step(alpha: Floats, scales: Floats) -> tuple[Estimate, bool]:
            scaled, _ = self.scaled_by(alpha)
            mean = LinearMean(scaled, groups, np.ones(scaled.y.size))
            level = self._centre[0] - mean.intercept[0] - self._centre[1:] @ mean.coef
            residuals = np.r_[level, 1.0, -mean.coef] @ products
            alpha = fit_inverse_scale(residuals.T @ residuals, self._log_term, alpha)
            return Estimate(mean.coef, mean.intercept, alpha, groups), mean.exact

        return alternate(step, self._log_term.basis.T, alpha)


def _root(gram: Floats) -> Floats:
    """The square M with `M'M = gram`, less the directions that hold only rounding."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0.0))
    scales = 1 / np.where(norms > 0, norms, np.inf)
    values, vectors = np.linalg.eigh(gram * np.outer(scales, scales))
    values[values < 1e-14 * values[-1]] = 0.0
    return (vectors * np.sqrt(values)).T * norms
