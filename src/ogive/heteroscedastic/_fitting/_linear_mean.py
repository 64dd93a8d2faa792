"""Select the groups of a linear mean, in turn with the fit of its noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._fitting._fit import Fit, Settings, final_estimate
from ogive.heteroscedastic._fitting._refit import FittedMean, LinearMean, refit_linear
from ogive.heteroscedastic._noise._curves import LearntNoise, NoiseLearner, earned_share
from ogive.solvers.grouped import (
    StepwiseSearch,
    UnboundedError,
    refine,
)

_MOST_ROUNDS = 6
# Rows are weighted by 1 / variance, or failing that by 1 / sd, or not at all.
POWERS = (1.0, 0.5, 0.0)
# Under so few rows, a second start takes a driver that falls this short of its test. It must then
# win by this deviance.
_FEW_ROWS, _SLACK, _EVIDENCE = 1000, 10.0, 20.0


class _Selection:
    """The `groups` of a linear mean, from the program on the products `X_j * R_l`."""

    def __init__(self, data: Data, settings: Settings, basis: Floats, known: Indices | None = None):
        problem = data.problem(basis)
        self.penalties = settings.penalties(problem)
        self.solution = settings.select(problem, self.penalties)
        self.groups = self.solution.groups
        if settings.is_test and basis.shape[1] == 1:
            search = StepwiseSearch(problem, self.penalties)
            self.groups, exact = refine(search, self.solution, known)
            # Next to an overwhelming effect the others are rounding, so look again without it.
            if exact and not LinearMean(data, self.groups, basis[:, 0]).exact:
                try:
                    problem = data.problem(basis, unpenalised=self.groups)
                except UnboundedError:  # most rows are fitted exactly, so no more can show
                    return
                search = StepwiseSearch(problem, self.penalties)
                rest = settings.pilot().select(problem, self.penalties)
                self.groups, _ = refine(search, rest, None)


def linear_with_given_noise(data: Data, settings: Settings, basis: Floats) -> Fit:
    """Select and refit a linear mean whose 1 / sd is a combination of the columns of `basis`."""
    try:
        first = _Selection(data, settings, basis)
        start = first.solution.inverse_scale
    except UnboundedError as error:
        if basis.shape[1] == 1 or not error.rows.all():
            raise
        # The program's intercept alone fits all of y. The refit's is a constant, which may not.
        first = _Selection(data, settings, np.ones((data.y.size, 1)))
        start = LinearMean(data, first.groups, np.ones(data.y.size)).estimate(basis).alpha

    def refit(groups: Indices, alpha: Floats) -> Estimate:
        return refit_linear(data, groups, basis, alpha)

    def scaled(alpha: Floats) -> tuple[Data, Floats]:
        return data, (basis @ alpha)[:, None]

    estimate = refit(first.groups, start)
    if basis.shape[1] > 1:
        estimate = select_and_refit(estimate, settings, scaled, refit)
    return Fit(estimate, first.penalties, first.solution)


def select_and_refit(
    estimate: Estimate,
    settings: Settings,
    scaled: Callable[[Floats], tuple[Data, Floats]],
    refit: Callable[[Indices, Floats], Estimate],
) -> Estimate:
    """From a first estimate, select under its noise and refit, until the groups stay the same.

    The first program's intercept spans R, so it can absorb a column that also drives the noise.
    With `R alpha` as the only column of R, it cannot. `scaled(alpha)` gives the rows to select on
    and that column, and `refit(groups, alpha)` the most likely model on some groups.
    """
    for _ in range(_MOST_ROUNDS if settings.is_test else 1):
        rows, basis = scaled(estimate.alpha)
        chosen = _Selection(rows, settings, basis)
        groups = chosen.groups if settings.is_test else np.union1d(estimate.groups, chosen.groups)
        if np.array_equal(groups, estimate.groups):
            break
        estimate = refit(groups, estimate.alpha)
    return estimate


def linear_with_learnt_noise(data: Data, settings: Settings) -> Fit:
    """Select and refit a linear mean, and learn the noise from its residuals."""
    if not settings.is_test:
        pilot = linear_with_learnt_noise(data, settings.pilot())
        chosen = _Selection(data, settings, pilot.basis(data) ** pilot.power)
        fit = replace(pilot, penalties=chosen.penalties, solution=chosen.solution)
        return fit.refitted_on(data, chosen.groups)
    fit, ones = _select_and_learn_noise(data, settings), np.ones((data.y.size, 1))
    if fit.noise is not None and not fit.noise.drivers and _may_hide_a_driver(data):
        other = _select_and_learn_noise(data, settings, _SLACK)
        is_better = _criterion(data, other) < _criterion(data, fit) - _EVIDENCE
        fit = other if is_better and _shows_without_weights(data, other) else fit
    for lower in POWERS[1:]:
        if fit.noise is None or not fit.noise.drivers:
            break
        mean = LinearMean(data, fit.estimate.groups, fit.row_scales(data))
        if not earned_share(data, fit.noise, mean.corrected_residuals(), mean.fitted):
            return replace(linear_with_given_noise(data, settings, ones), noise=LearntNoise())
        if not weights_do_harm(data, mean, LinearMean(data, mean.groups, ones[:, 0])):
            break
        chosen = _Selection(data, settings, fit.basis(data) ** lower, mean.groups)
        fit = replace(fit, penalties=chosen.penalties, solution=chosen.solution, power=lower)
        fit = fit.refitted_on(data, chosen.groups)
    return fit


def weights_do_harm(data: Data, weighted: FittedMean, plain: FittedMean) -> bool:
    """Whether the leave-one-out squared error is above the plain fit's by a standard error.

    If the mean is not linear, rows that it misses look noisy, lose weight and are missed by more.
    """
    losses = data.exposed(weighted.held_out) ** 2 - data.exposed(plain.held_out) ** 2
    return bool(data.weights @ losses > np.sqrt(data.weights @ losses**2))


def _may_hide_a_driver(data: Data) -> bool:
    """With few rows, uneven noise can hide the mean's columns, which then hide the noise."""
    return 20 <= data.total < _FEW_ROWS and data.terms.shape[1] > data.total / 10


def _shows_without_weights(data: Data, fit: Fit) -> bool:
    """Weights make their own rows fit closely, so a driver must also show in a plain fit."""
    plain = LinearMean(data, fit.estimate.groups, np.ones(data.y.size))
    return not plain.exact and NoiseLearner(data).update(plain.corrected_residuals(), plain.fitted)


def _criterion(data: Data, fit: Fit) -> float:
    """Laplace's deviance, which heavy tails do not mislead, plus each group's and driver's bar."""
    assert fit.noise is not None
    scales = data.exposed(fit.basis(data) @ fit.estimate.alpha)
    sizes = np.abs(data.y - fit.estimate.linear_mean(data.terms)) * scales
    deviance = 2 * data.weights @ np.log((data.weights @ sizes + 1e-300) / scales)
    drivers = len(fit.noise.drivers) * 2 * np.log(50 * data.inputs.shape[1])
    groups = np.square(fit.penalties[fit.estimate.groups]).sum()
    return float(deviance + groups + drivers)


def _select_and_learn_noise(data: Data, settings: Settings, slack: float = 0.0) -> Fit:
    """Take the two in turn until neither changes."""
    learner, basis, groups = NoiseLearner(data), np.ones((data.y.size, 1)), None
    for _ in range(_MOST_ROUNDS):
        chosen = _Selection(data, settings, basis, groups)
        previous, groups = groups, chosen.groups
        mean = LinearMean(data, groups, basis[:, 0])
        if mean.exact:
            estimate = mean.estimate(np.ones_like(basis))
            return Fit(estimate, chosen.penalties, chosen.solution, LearntNoise())
        fitted = mean.fitted
        changed = learner.update(mean.corrected_residuals(), fitted, slack * (previous is None))
        if not changed and (previous is None or np.array_equal(groups, previous)):
            break
        basis = learner.noise.basis(data.inputs, fitted)
    if previous is None:  # the noise is constant, and `mean` is already its least-squares fit
        return Fit(mean.estimate(basis), chosen.penalties, chosen.solution, learner.noise)
    estimate, noise = final_estimate(data, learner.noise, mean, 1.0)
    return Fit(estimate, chosen.penalties, chosen.solution, noise)
