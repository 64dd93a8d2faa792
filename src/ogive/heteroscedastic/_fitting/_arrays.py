"""The whole fit on arrays: find the noise, select groups by a convex program, and refit."""

from dataclasses import replace

import numpy as np

from ogive._splines import hat_count, quantile_knots
from ogive._typing import Floats
from ogive.heteroscedastic._data import Data, Estimate, column_of
from ogive.heteroscedastic._fitting._fit import Fit, Settings
from ogive.heteroscedastic._fitting._linear_mean import (
    linear_with_given_noise,
    linear_with_learnt_noise,
)
from ogive.heteroscedastic._fitting._penalties import group_penalties
from ogive.heteroscedastic._fitting._refit import LinearMean, refit_linear, refit_ratio
from ogive.heteroscedastic._noise._curves import MOST_DRIVERS, LearntNoise, flagged_drivers
from ogive.solvers import ConvergenceError
from ogive.solvers.grouped import (
    GroupedSolution,
    UnboundedError,
    independent_rows,
)


def fit_arrays(data: Data, settings: Settings | None = None) -> Fit:
    """Fit the model that `data` describes."""
    settings = settings or Settings()
    exact = exact_fit(data, settings)
    if exact is not None:
        return exact
    if data.linear:
        if data.volatility is None:
            return linear_with_learnt_noise(data, settings)
        if settings.refit:
            return linear_with_given_noise(data, settings, data.volatility)
    elif data.volatility is None:
        return _ratio_with_learnt_noise(data, settings)
    return _solve_and_refit(data, settings, data.volatility)


def estimate_from(data: Data, solution: GroupedSolution, basis: Floats, refit: bool) -> Estimate:
    """The solution refitted, or as it is. For a linear mean, that needs R to have one column."""
    alpha, groups = solution.inverse_scale, solution.groups
    if not data.linear:
        if refit:
            return refit_ratio(data, groups, basis, alpha)
        return Estimate(solution.coef, solution.intercept, alpha, groups)
    if refit:
        return refit_linear(data, groups, basis, alpha)
    return Estimate(solution.coef[:, 0] / alpha, solution.intercept / alpha, alpha, groups)


def exact_fit(data: Data, settings: Settings) -> Fit | None:
    """A fit with no noise, if the intercept and the unpenalised groups leave nothing to explain."""
    y, groups, ones = data.y, data.unpenalised, np.ones((data.y.size, 1))
    if groups.size == 0 and np.ptp(y) > 1e-12 * np.abs(y).max():
        return None
    mean = LinearMean(data, groups, ones[:, 0])
    if not mean.exact:
        return None
    basis = ones if data.volatility is None else data.volatility
    estimate = mean.estimate(basis) if data.linear else refit_ratio(data, groups, basis)
    sizes = np.diff(data.groups.starts)
    penalties = group_penalties(settings.penalty, settings.delta, sizes, sizes)
    return Fit(estimate, penalties, None, LearntNoise() if data.volatility is None else None)


def _solve_and_refit(data: Data, settings: Settings, basis: Floats) -> Fit:
    problem = data.problem(basis)
    penalties = settings.penalties(problem)
    solution = settings.select(problem, penalties)
    return Fit(estimate_from(data, solution, basis, settings.refit), penalties, solution)


def _ratio_with_learnt_noise(data: Data, settings: Settings) -> Fit:
    """Add the hats of one driver at a time to R, for as long as the test flags one."""
    noise, pilot = LearntNoise(curves=None), settings.pilot()
    basis, candidates = noise.basis(data.inputs, None), np.arange(data.inputs.shape[1])
    estimate = _solve_and_refit(data, pilot, basis).estimate
    for _ in range(MOST_DRIVERS):
        scales = basis @ estimate.alpha
        residuals = data.y - estimate.ratio_mean(data.terms, basis, scales)
        if np.abs(residuals).max() <= 1e-12 * np.abs(data.y).max():
            break
        flagged = flagged_drivers(data, np.abs(residuals * data.exposed(scales)), candidates)
        if flagged.size == 0:
            break
        driver, candidates = int(flagged[0]), candidates[candidates != flagged[0]]
        knots = quantile_knots(column_of(data.inputs, driver), data.weights, hat_count(data.total))
        wider = replace(noise, drivers=(*noise.drivers, driver), knots=(*noise.knots, knots))
        wider_basis = wider.basis(data.inputs, None)
        gram = wider_basis.T @ wider_basis
        if independent_rows(gram, 1e-6).sum() < independent_rows(gram).sum():
            continue  # its hats nearly repeat the others, and alpha could not be resolved
        try:
            estimate = _solve_and_refit(data, pilot, wider_basis).estimate
        except (UnboundedError, ConvergenceError):
            continue  # its hats would single out rows that are fitted exactly, or nearly so
        noise, basis = wider, wider_basis
    return replace(_solve_and_refit(data, settings, basis), noise=noise)
