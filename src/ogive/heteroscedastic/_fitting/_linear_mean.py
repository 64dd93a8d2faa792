"""Select the groups of a linear mean, in turn with the fit of its noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from ogive._typing import Floats, Indices
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._fitting._fit import Fit, Settings, final_estimate
from ogive.heteroscedastic._fitting._refit import LinearMean, refit_linear
from ogive.heteroscedastic._fitting._stepwise import StepwiseSearch, refine
from ogive.heteroscedastic._fitting._weak_effects import with_weak_effects
from ogive.heteroscedastic._noise._curves import LearntNoise, NoiseLearner
from ogive.solvers.grouped import (
    UnboundedError,
)

_MOST_ROUNDS = 6
# Weights of 1 / sd, and not of 1 / variance, are those under which a line has the least CRPS.
_TEMPERED = 0.5
# A second start takes a driver that falls this short of its test, and must win by this deviance.
_FEW_ROWS, _SLACK, _EVIDENCE = 1000, 10.0, 20.0
# The two fits' distance is at most a chi-square of unequal terms, for which a floor allows.
_FALSE_ALARM, _LEAST_EXCESS = 1e-4, 4.0


class _Selection:
    """The `groups` of a linear mean, from the program on the products `X_j * R_l`."""

    def __init__(self, data: Data, settings: Settings, basis: Floats, known: Indices | None = None):
        problem, self._delta, self._search = data.problem(basis), settings.delta, None
        self.penalties = settings.penalties(problem)
        self.solution = settings.select(problem, self.penalties)
        self.groups = self.solution.groups
        if settings.is_test and basis.shape[1] == 1:
            self._search = StepwiseSearch(problem, self.penalties)
            self.groups, exact = refine(self._search, self.solution, known)
            # Next to an overwhelming effect the others are rounding, so look again without it.
            if exact and not LinearMean(data, self.groups, basis[:, 0]).exact:
                problem = data.problem(basis, unpenalised=self.groups)
                self._search = StepwiseSearch(problem, self.penalties)
                rest = settings.pilot().select(problem, self.penalties)
                self.groups, exact = refine(self._search, rest, None)
            self._search = None if exact else self._search

    def widened(self) -> Indices | None:
        """The groups with any weak effects that only show together, or None if there are none."""
        if self._search is None:
            return None
        groups = with_weak_effects(self._search, self.groups, self._delta)
        return None if groups is self.groups else groups

    def finished(self, data: Data, estimate: Estimate, noise: LearntNoise, power: float) -> Fit:
        """The fit under learnt noise, with any weak effects."""
        fit, wider = Fit(estimate, self.penalties, self.solution, noise, power), self.widened()
        return fit if wider is None else fit.moved_to(data, wider)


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
    elif (wider := first.widened()) is not None:
        estimate = refit(wider, estimate.alpha)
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
    wider = chosen.widened()
    return estimate if wider is None else refit(wider, estimate.alpha)


def linear_with_learnt_noise(data: Data, settings: Settings) -> Fit:
    """Select and refit a linear mean, and learn the noise from its residuals."""
    if not settings.is_test:
        pilot = linear_with_learnt_noise(data, settings.pilot())
        chosen = _Selection(data, settings, pilot.basis(data) ** pilot.power)
        fit = replace(pilot, penalties=chosen.penalties, solution=chosen.solution)
        return fit.moved_to(data, chosen.groups)
    fit = _select_and_learn_noise(data, settings, 1.0)
    if fit.noise is not None and not fit.noise.drivers and _may_hide_a_driver(data):
        other = _select_and_learn_noise(data, settings, 1.0, _SLACK)
        is_better = _criterion(data, other) < _criterion(data, fit) - _EVIDENCE
        fit = other if is_better and _shows_without_weights(data, other) else fit
    return (
        _select_and_learn_noise(data, settings, _TEMPERED)
        if _fails_hausman_test(data, fit)
        else fit
    )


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


def _fails_hausman_test(data: Data, fit: Fit) -> bool:
    """Hausman's test: if the mean is linear, weighted and plain least squares agree.

    If it is not, rows that the line misses look noisy, lose their weight and are missed by more.
    """
    if fit.noise is None or not fit.noise.drivers:
        return False
    plain = LinearMean(data, fit.estimate.groups, np.ones(data.y.size))
    apart = data.exposed(plain.fitted - fit.estimate.linear_mean(data.terms))
    rank = max(plain.system.rank, 1)
    allowed = max(_LEAST_EXCESS, chdtri(rank, _FALSE_ALARM) / rank)
    variance = plain.system.leverages() @ data.exposed(plain.residuals) ** 2
    return bool(data.weights @ apart**2 > allowed * variance)


def _select_and_learn_noise(
    data: Data, settings: Settings, power: float, slack: float = 0.0
) -> Fit:
    """Take the two in turn until neither changes. Rows are scaled by 1 / sd to this `power`."""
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
        basis = learner.noise.basis(data.inputs, fitted) ** power
    if previous is None:  # the noise is constant, and `mean` is already its least-squares fit
        return chosen.finished(data, mean.estimate(basis), learner.noise, power)
    return chosen.finished(data, *final_estimate(data, learner.noise, mean, power), power)
