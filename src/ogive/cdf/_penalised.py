"""What the paper's estimators share: a penalty, its rules, and the way back to a valid mixture."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ogive._checks import chance, finite_floats, nonnegative_number, one_of
from ogive._estimator import CVCurve, Path
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Rows
from ogive.bases import Basis, component_names
from ogive.cdf._base import CDFRegressor
from ogive.cdf._pruning import simplex_weights
from ogive.cdf._screening import is_wide, narrow, solve_wide
from ogive.cdf._splits import Split
from ogive.cdf._statistics import Sums
from ogive.cdf._validation import falling_grid, held_out_losses, validate
from ogive.measures import Measure
from ogive.solvers import Quadratic, Solution, project_to_simplex

PER_DECADE = 8


def noise_level(n: float, d: int, delta: float) -> float:
    """tau = sqrt((2 / n) log(2 d / delta)), which bounds the gradient at the true weights.

    >>> round(noise_level(10_000, 10, 0.001), 4)
    0.0445
    """
    return math.sqrt(2 / n * math.log(2 * d / chance(delta, "delta")))


class PenalisedCDF(CDFRegressor):
    """An estimator over all of R^d, whose raw estimate `coef_` is then made a valid mixture."""

    # The theory's penalty over tau, and the least penalty that selects nothing over max |b|.
    _theory_multiple = 4.0
    _emptying_multiple = 2.0
    _decades = 6

    def __init__(
        self,
        basis: Basis | None = None,
        measure: Measure | None = None,
        penalty: float | str = "cv",
        form: str = "cdf",
        weights: str = "refit",
        *,
        delta: float = 0.001,
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.basis = basis
        self.measure = measure
        self.penalty = penalty
        self.form = form
        self.weights = weights
        self.delta = delta
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    @abstractmethod
    def _solutions(
        self, quadratic: Quadratic, penalties: Iterable[float], start: Floats | None = None
    ) -> Iterator[Solution]:
        """The solver's path."""

    @within_n_jobs
    def path(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        penalties: ArrayLike | None = None,
    ) -> Path:
        """The raw estimate at each penalty. The default grid falls over four decades."""
        model = clone(self)
        components, y, weight, folds = model._prepare(X, y, sample_weight, None)
        sums, splits = model._gather(components, y, weight, folds)
        model._tune_the_rest(sums, splits)
        quadratic = sums.quadratic(self.form)
        grid = self._grid(quadratic)[: 4 * PER_DECADE + 1] if penalties is None else penalties
        grid = np.atleast_1d(finite_floats(grid, "penalties"))
        model._names = component_names(model.basis_, sums.width)
        names = [model._name(place) for place in range(sums.width)]
        return Path(grid, np.array(list(model._coefs(quadratic, grid))), names)

    @property
    def _validates(self) -> bool:
        return self.penalty == "cv"

    @property
    def _columns_read(self) -> float:
        return 400 if self._validates else 64

    def _check_options(self) -> None:
        if isinstance(self.penalty, str):
            one_of(self.penalty, ("cv", "theory"), "penalty, unless it is a number,")
        else:
            nonnegative_number(self.penalty, "penalty")
        one_of(self.form, ("cdf", "survival"), "form")
        one_of(self.weights, ("refit", "project"), "weights")
        chance(self.delta, "delta")
        if (measure := self._fixed_measure()) is not None and not measure.is_probability:
            raise ValueError(
                f"{type(self).__name__} needs a probability measure, such as Uniform(low, high): "
                f"under {measure} its loss is infinite. CDFMixture takes any measure."
            )

    def _solve(self, sums: Sums, splits: list[Split]) -> Floats:
        likely = None
        if splits and is_wide(sums):
            # The folds see the likely components alone. The fit itself is certified among all.
            places, likely, splits = narrow(sums, splits, solve_wide(sums), signed=True)
            sums = sums.pooled()
        self._tune_the_rest(sums, splits)
        quadratic = sums.quadratic(self.form)
        self.penalty_, self.cv_curve_ = self._choose_penalty(sums, splits)
        start = None
        if likely is not None:
            start = np.zeros(sums.width)
            start[places] = self._solution(likely.quadratic(self.form), None).coef
        solution = self._solution(quadratic, start)
        self.coef_ = solution.certified(type(self).__name__).coef
        self.objective_, self.dual_gap_ = solution.objective, solution.gap
        if self.weights == "project":
            return project_to_simplex(self.coef_)
        centred, kept = sums.quadratic(), solution.support
        if not kept.size:
            kept = np.array([centred.diagonal.argmin()])
        weights = np.zeros(sums.width)
        weights[kept] = simplex_weights(centred.restricted(kept))
        return weights

    def _solution(self, quadratic: Quadratic, start: Floats | None) -> Solution:
        """The solution at `penalty_`. `start` is a guess."""
        if start is not None:
            return next(self._solutions(quadratic, [self.penalty_], start))
        # Coming down the path keeps the working set, and so the columns computed, small.
        grid = self._grid(quadratic)
        *_, solution = self._solutions(quadratic, [*grid[grid > self.penalty_][::4], self.penalty_])
        return solution

    def _tune_the_rest(self, sums: Sums, splits: list[Split]) -> None:
        """Settle any option besides the penalty that `_solutions` reads."""

    def _choose_penalty(self, sums: Sums, splits: list[Split]) -> tuple[float, CVCurve | None]:
        if not isinstance(self.penalty, str):
            return float(self.penalty), None
        if self.penalty == "theory":
            return self._theory_multiple * self._tau(sums), None
        grid = self._grid(sums.quadratic(self.form))
        if not splits:  # a single row cannot be split
            return float(grid[2 * PER_DECADE]), None
        curve = self._validate(grid, splits)
        return curve.chosen, curve

    def _validate(self, grid: Floats, splits: list[Split], patience: int = 4) -> CVCurve:
        trained = [self._coefs(s.sums.quadratic(self.form, s.train), grid) for s in splits]
        losses = [held_out_losses(s, self.form, c) for s, c in zip(splits, trained, strict=True)]
        steps = zip(grid, map(list, zip(*losses, strict=True)), strict=True)
        return validate("penalty", steps, splits, patience)

    def _coefs(self, quadratic: Quadratic, penalties: Iterable[float]) -> Iterator[Floats]:
        for solution in self._solutions(quadratic, penalties):
            yield solution.certified(type(self).__name__).coef

    def _grid(self, quadratic: Quadratic) -> Floats:
        start = self._emptying_multiple * float(np.abs(quadratic.linear).max())
        return falling_grid(start or 1.0, self._decades, PER_DECADE)

    def _tau(self, sums: Sums) -> float:
        return noise_level(float(sums.weight.sum()), sums.width, self.delta)

    def _describe_choice(self) -> str:
        validated = "by cross-validation" if self.cv_curve_ else "a guess, for want of folds"
        source = {"cv": f", {validated}", "theory": f", from theory at delta = {self.delta}"}
        count = np.count_nonzero(self.coef_)
        if self.weights == "project":
            made = "its projection onto the simplex"
        else:
            made = "a refit on those" if count else "all on the best single component"
        return (
            f"Penalty: {self.penalty_:.4g}{source.get(str(self.penalty), '')}. The raw estimate "
            f"has {count:,} nonzeros and sums to {self.coef_.sum():.4g}; the weights are {made}."
        )
