"""How a fit on arrays is set up, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ogive._typing import Floats, Indices
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._fitting._penalties import group_penalties
from ogive.heteroscedastic._fitting._refit import FittedMean, LinearMean, refit_linear
from ogive.heteroscedastic._noise._curves import LearntNoise, NoiseLearner, log_limits
from ogive.heteroscedastic._noise._predictive import MeanError, NoiseShape
from ogive.solvers.grouped import (
    GroupedProblem,
    GroupedSolution,
    Method,
    solve_schel,
)

# No new row's sd is more than this many times the largest in training, however far out it lies.
MAX_WIDENING = 10.0


@dataclass(frozen=True)
class Settings:
    """Which convex program selects the groups, at what penalty, and whether they are refitted.

    `penalty` is a rule's name, a number, or a number for each group. `delta` is the rules' chance
    of letting in pure noise. `dense` is the estimators' option, which `fit_arrays` leaves to them.
    """

    penalty: str | float | Floats = "chi2"
    delta: float = 0.05
    refit: bool = True
    solve: Callable[..., GroupedSolution] = solve_schel
    method: Method = "auto"
    dense: bool | str = False

    @property
    def is_test(self) -> bool:
        """Whether the penalty stands for a test, to which a linear mean's refit is also held."""
        penalty = self.penalty
        return penalty == "chi2" if isinstance(penalty, str) else bool(np.isnan(penalty).any())

    def pilot(self) -> "Settings":
        """The default settings, with which a first fit finds the noise under any other penalty."""
        return Settings(delta=self.delta)

    def penalties(self, problem: GroupedProblem) -> Floats:
        """The penalty of each group of this problem."""
        design = problem.design
        values = group_penalties(self.penalty, self.delta, design.ranks, design.sizes)
        values[problem.unpenalised] = 0.0
        return values

    def select(
        self, problem: GroupedProblem, penalties: Floats, start: GroupedSolution | None = None
    ) -> GroupedSolution:
        """The certified solution of the convex program."""
        solution = self.solve(problem, penalties, method=self.method, start=start)
        return solution.certified(f"The selection at a penalty of {penalties.max():.3g}")


@dataclass(frozen=True)
class Fit:
    """An estimate, the convex step that selected its groups, and R if that was learnt.

    `solution` is None if there was no such step, because y is fitted exactly without one. Under
    learnt noise, a linear mean is the least-squares fit to rows scaled by R to this `power`.
    `error` and `tails` complete the predictions. `sought_dense` says if a dense part was sought.
    """

    estimate: Estimate
    penalties: Floats
    solution: GroupedSolution | None
    noise: LearntNoise | None = None
    power: float = 1.0
    error: MeanError | None = None
    tails: NoiseShape = field(default_factory=NoiseShape)
    sought_dense: bool = False

    def basis(self, data: Data, mean: Floats | None = None) -> Floats:
        """R on the rows of `data`, where a linear `mean` is the estimate's unless given."""
        if self.noise is None:
            return data.volatility  # type: ignore[return-value]
        if mean is None and data.linear:
            mean = self.estimate.linear_mean(data.terms)
        return self.noise.basis(data.inputs, mean)

    def row_scales(self, data: Data) -> Floats:
        """What each row of a linear mean's least squares is multiplied by, beside its weight."""
        return (self.basis(data) @ self.estimate.alpha) ** self.power

    def floor(self, data: Data) -> float:
        """The least `R alpha` to allow on new rows, given the training data."""
        return float((self.basis(data) @ self.estimate.alpha).min()) / MAX_WIDENING

    def refitted_on(self, data: Data, groups: Indices) -> Self:
        """A linear mean refitted on other groups, and its noise with it."""
        basis = self.basis(data)
        if self.noise is None:
            return replace(self, estimate=refit_linear(data, groups, basis, self.estimate.alpha))
        mean, learner = LinearMean(data, groups, basis[:, 0] ** self.power), NoiseLearner(data)
        if not mean.exact:
            learner.update(mean.corrected_residuals(), mean.fitted)
        estimate, noise = final_estimate(data, learner.noise, mean, self.power)
        return replace(self, estimate=estimate, noise=noise)


def moments(
    estimate: Estimate, terms: Any, basis: Callable[[Any], Floats], floor: float, linear: bool
) -> tuple[Floats, Floats]:
    """The mean and the standard deviation. `basis` gives R, from the mean if that is linear."""
    mean = estimate.linear_mean(terms) if linear else None
    volatility = basis(mean)
    if volatility.shape[1] != estimate.alpha.size:
        counts = f"{volatility.shape[1]} columns, but {estimate.alpha.size} in fit"
        raise ValueError(f"volatility(X) has {counts}.")
    inverse_scale = np.maximum(volatility @ estimate.alpha, floor)
    if mean is None:
        mean = estimate.ratio_mean(terms, volatility, inverse_scale)
    return mean, 1 / inverse_scale


def final_estimate(
    data: Data, noise: LearntNoise, mean: LinearMean, power: float
) -> tuple[Estimate, LearntNoise]:
    """Refit the mean under the learnt noise, and then fit that noise's bounds and level."""
    scales = noise.basis(data.inputs, mean.fitted)[:, 0]
    mean = LinearMean(data, mean.groups, scales**power)
    noise = bounded_noise(data, noise, mean)
    return mean.estimate(noise.basis(data.inputs, mean.fitted)), noise


def bounded_noise(data: Data, noise: LearntNoise, mean: FittedMean) -> LearntNoise:
    """The noise with the floor and the cap that this mean's residuals call for."""
    if not noise.drivers or mean.exact:
        return noise
    logs = -np.log(noise.basis(data.inputs, mean.centre)[:, 0])
    sizes = data.exposed(mean.noise_residuals())
    return replace(noise, limits=log_limits(logs, sizes, data.weights))
