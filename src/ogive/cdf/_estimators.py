"""The lasso, elastic net, Dantzig selector and ridge over a basis of conditional CDFs."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ogive._checks import nonnegative_number, one_of
from ogive._typing import Floats
from ogive.bases import Basis
from ogive.cdf._penalised import PenalisedCDF
from ogive.cdf._splits import Split
from ogive.cdf._statistics import Sums
from ogive.measures import Measure
from ogive.solvers import Quadratic, Solution, dantzig_path, lasso_path, ridge_path
from ogive.storage import storable

_L2_GRID = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


@storable("CDFLasso")
class CDFLasso(PenalisedCDF):
    """Minimise `L(theta) + penalty * |theta|_1`.

    L is the mean over rows of the integral of `(sum_i theta_i F_i(t) - 1{t >= y})^2 dm(t)`.

    Parameters
    ----------
    basis, cv, random_state, n_jobs : as for `CDFMixture`.
    measure : the probability measure m. None is uniform on three times the range of y.
    penalty : a number; "cv"; or "theory", which is `4 * sqrt((2 / n) * log(2 d / delta))`.
    form : "cdf", or "survival" to regress `1{t < y}` on `1 - F_i(t)`.
    weights : how `coef_` becomes a mixture. "refit" is least squares on the simplex over its
        nonzeros (or the best single component if it has none); "project" is the nearest point.

    Attributes
    ----------
    coef_ : (d,) the raw estimate, which need not give a valid CDF.
    weights_ : (d,) the mixture that predicts. `support_` holds the indices of its nonzeros.
    penalty_, cv_curve_ : the penalty used, and the held-out loss of those tried (or None).
    objective_, dual_gap_ : the value reached, and a bound on its distance from the optimum.

    >>> from ogive.distributions import Bernoulli
    >>> from ogive.measures import Uniform
    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((20_000, 4))
    >>> y = rng.random(20_000) < X @ [0.7, 0, 0.3, 0]
    >>> model = CDFLasso(Bernoulli, Uniform(0, 1), penalty=0.02).fit(X, y)
    >>> model.support_, model.weights_.round(1)
    (array([0, 2]), array([0.7, 0. , 0.3, 0. ]))
    """

    def _solutions(
        self, quadratic: Quadratic, penalties: Iterable[float], start: Floats | None = None
    ) -> Iterator[Solution]:
        return lasso_path(quadratic, penalties, start=start)


@storable("CDFElasticNet")
class CDFElasticNet(PenalisedCDF):
    """Minimise `L(theta) + penalty * |theta|_1 + l2_penalty * |theta|^2`.

    It shares weight among components that are nearly alike. `l2_penalty` is a number, "cv",
    "theory" (three quarters of the theory's `penalty`), or "auto": "theory" if `penalty` is, and
    otherwise "cv". `l2_penalty_` is the value used. The rest is as for `CDFLasso`.

    >>> from ogive.distributions import Normal
    >>> X, y = np.zeros((50, 1)), np.linspace(-1, 1, 50)
    >>> twins = CDFElasticNet(lambda X: Normal(X + [0, 0]), penalty=0.01, l2_penalty=0.01)
    >>> bool(np.isclose(*twins.fit(X, y).coef_))
    True
    """

    def __init__(
        self,
        basis: Basis | None = None,
        measure: Measure | None = None,
        penalty: float | str = "cv",
        form: str = "cdf",
        weights: str = "refit",
        *,
        l2_penalty: float | str = "auto",
        delta: float = 0.001,
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        shared = {"delta": delta, "cv": cv, "random_state": random_state, "n_jobs": n_jobs}
        super().__init__(basis, measure, penalty, form, weights, **shared)
        self.l2_penalty = l2_penalty

    @property
    def _l2_rule(self) -> float | str:
        if self.l2_penalty != "auto":
            return self.l2_penalty
        return "theory" if self.penalty == "theory" else "cv"

    @property
    def _validates(self) -> bool:
        return "cv" in (self.penalty, self._l2_rule)

    def _check_options(self) -> None:
        super()._check_options()
        if isinstance(self.l2_penalty, str):
            one_of(self.l2_penalty, ("auto", "cv", "theory"), "l2_penalty, unless it is a number,")
        else:
            nonnegative_number(self.l2_penalty, "l2_penalty")

    def _tune_the_rest(self, sums: Sums, splits: list[Split]) -> None:
        if self._l2_rule != "cv":
            rule = self._l2_rule
            self.l2_penalty_ = 3 * self._tau(sums) if rule == "theory" else float(rule)
            return
        # The centred diagonal is the size of the differences between components.
        values = np.median(sums.quadratic().diagonal) * 10 * np.array(_L2_GRID)
        if self.penalty == "cv":
            grid = self._grid(sums.quadratic(self.form))[::2]
        else:
            grid = np.array([self._choose_penalty(sums, [])[0]])
        losses = np.zeros(values.size)
        for place, value in enumerate(values if splits else []):
            self.l2_penalty_ = float(value)
            losses[place] = self._validate(grid, splits, patience=3).loss.min()
        self.l2_penalty_ = float(values[np.argmax(losses <= losses.min() * (1 + 1e-12))])

    def _solutions(
        self, quadratic: Quadratic, penalties: Iterable[float], start: Floats | None = None
    ) -> Iterator[Solution]:
        return lasso_path(quadratic, penalties, start=start, l2_penalty=self.l2_penalty_)

    def _describe_choice(self) -> str:
        return f"{super()._describe_choice()} l2 penalty: {self.l2_penalty_:.4g}."


@storable("CDFDantzig")
class CDFDantzig(PenalisedCDF):
    """Minimise `|theta|_1` while every entry of half L's gradient is at most `penalty` in size.

    `penalty="theory"` is `sqrt((2 / n) * log(2 d / delta))`. The rest is as for `CDFLasso`.

    >>> from ogive.distributions import Normal
    >>> X, y = np.zeros((50, 1)), np.linspace(-1, 1, 50)
    >>> CDFDantzig(lambda X: Normal(X + [-2, 0, 2], 0.6)).fit(X, y).weights_.round(1)
    array([0., 1., 0.])
    """

    _theory_multiple = 1.0
    _emptying_multiple = 1.0
    _decades = 5

    def _solutions(
        self, quadratic: Quadratic, penalties: Iterable[float], start: Floats | None = None
    ) -> Iterator[Solution]:
        return dantzig_path(quadratic, penalties, start=start)


@storable("CDFRidge")
class CDFRidge(PenalisedCDF):
    """Minimise `L(theta) + penalty * |theta|^2`: the dense baseline of the sparse estimators.

    No theory sets its penalty, so "theory" is the lasso's. The rest is as for `CDFLasso`.

    >>> from ogive.distributions import Normal
    >>> X, y = np.zeros((50, 1)), np.linspace(-1, 1, 50)
    >>> CDFRidge(lambda X: Normal(X + [-2, 0, 2], 0.6)).fit(X, y).weights_.round(1)
    array([0., 1., 0.])
    """

    _decades = 7

    @property
    def _columns_read(self) -> float:
        return np.inf

    def _solutions(
        self, quadratic: Quadratic, penalties: Iterable[float], start: Floats | None = None
    ) -> Iterator[Solution]:
        return ridge_path(quadratic, penalties)
