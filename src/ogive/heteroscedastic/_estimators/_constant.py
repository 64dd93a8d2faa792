"""The family with constant noise. Throughout, `e = y - X beta` and `N = sum(|X_j| |beta_j|)`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ogive._checks import nonnegative_number, positive_number
from ogive._typing import Indices
from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._estimators._base import IndependentRowsModel
from ogive.heteroscedastic._estimators._observations import Observations
from ogive.heteroscedastic._fitting._arrays import fit_arrays
from ogive.heteroscedastic._fitting._fit import Fit, Settings
from ogive.solvers.grouped import (
    GroupedSolution,
    solve_dantzig_selector,
    solve_scaled_dantzig,
    solve_schel,
    solve_square_root_lasso,
)
from ogive.storage import base_schema, fitted, options, schema


@base_schema(coef_=fitted("float[:]"))
class _ConstantNoise(IndependentRowsModel):
    _program: ClassVar[Callable[..., GroupedSolution]]

    def __init__(
        self,
        penalty: Any = "practice",
        *,
        fit_intercept: bool = True,
        refit: bool | str = "auto",
        weighting: str = "relative",
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ):
        self.penalty = penalty
        self.fit_intercept = fit_intercept
        self.refit = refit
        self.weighting = weighting
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def sigma_(self) -> float:
        """The standard deviation of the noise."""
        return self.scale_range_[1]

    def _settings(self) -> Settings:
        if not isinstance(self.penalty, str):
            nonnegative_number(self.penalty, "penalty")
        if self.refit not in (True, False, "auto"):
            raise ValueError(f"refit must be True, False or 'auto', got {self.refit!r}.")
        refit = isinstance(self.penalty, str) if self.refit == "auto" else bool(self.refit)
        return Settings(refit=refit, solve=type(self)._program)

    def _group_terms(self) -> tuple[Indices, list[Any]]:
        count = self.terms_.owners().size
        return np.arange(count), list(range(count))


@base_schema(**options("sigma"))
class _KnownNoise(_ConstantNoise):
    def __init__(
        self,
        penalty: Any = "practice",
        *,
        sigma: float | None = None,
        fit_intercept: bool = True,
        refit: bool | str = "auto",
        weighting: str = "relative",
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ):
        options = {"weighting": weighting, "cv": cv, "random_state": random_state, "n_jobs": n_jobs}
        super().__init__(penalty, fit_intercept=fit_intercept, refit=refit, **options)
        self.sigma = sigma

    def _learn_design(self, rows: Observations) -> Data:
        data = super()._learn_design(rows)
        if self.sigma is None:
            pilot = fit_arrays(replace(data, unpenalised=np.empty(0, np.intp)))
            # Where y is fitted exactly, a penalty as small as its rounding could not be certified.
            sigma = max(1 / pilot.estimate.alpha[0], 1e-5 * np.ptp(data.y))
        else:
            sigma = positive_number(self.sigma, "sigma")
        return replace(data, exposure=np.full(data.y.size, 1 / sigma), known=True)

    def _apply_design(self, rows: Observations, training: Data) -> Data:
        exposure = np.full(rows.y.size, 1 / _sigma(training))
        return replace(super()._apply_design(rows, training), exposure=exposure)

    def _keep(self, data: Data, fit: Fit) -> None:
        super()._keep(data, fit)
        self.scale_range_ = (_sigma(data), _sigma(data))
        self.inverse_scale_coef_ = np.array([1 / _sigma(data)])


def _sigma(data: Data) -> float:
    return 1 / float(data.exposure[0])  # type: ignore[index]


@schema("heteroscedastic.WeightedLasso")
class WeightedLasso(_KnownNoise):
    """Minimise `|e|^2 / (2 sigma^2) + penalty * N`, where `N = sum(|X_j| |beta_j|)`.

    The usual penalty, "practice", is `sqrt(2 log p) / sigma`. If `sigma` is None it is estimated
    first, by `HeteroscedasticLasso(volatility="constant")`. Other options are `ScaledLasso`'s.

    >>> X = np.array([[1.0, 0.0], [0.0, 1.0]])
    >>> WeightedLasso(1.0, sigma=1.0, fit_intercept=False).fit(X, [3.0, 0.5]).coef_
    array([2., 0.])
    """

    _program = solve_schel

    def _unit(self, data: Data) -> float:
        return 1 / _sigma(data)


@schema("heteroscedastic.DantzigSelector")
class DantzigSelector(_KnownNoise):
    """Minimise `sum(|X_j| |beta_j|)` subject to `|X_j'e| / |X_j| <= penalty` for every column.

    The usual penalty, "practice", is `sqrt(2 log p) * sigma`. The options are `WeightedLasso`'s.

    >>> X = np.array([[1.0, 0.0], [0.0, 1.0]])
    >>> DantzigSelector(1.0, sigma=1.0, fit_intercept=False).fit(X, [3.0, 0.5]).coef_
    array([2., 0.])
    """

    _program = solve_dantzig_selector

    def _unit(self, data: Data) -> float:
        return _sigma(data)

    def _keep(self, data: Data, fit: Fit) -> None:
        super()._keep(data, fit)
        self.objective_ = max(self.objective_, 0.0) * self.sigma_
        self.dual_gap_ *= self.sigma_


@schema("heteroscedastic.ScaledLasso")
class ScaledLasso(_ConstantNoise):
    """Minimise `T log(sigma) + |e|^2 / (2 sigma^2) + penalty * sum(|X_j| |beta_j|) / sigma`.

    `penalty` is a number, "practice" for `sqrt(2 log p)`, "cv", or another of the rules of
    `HeteroscedasticLasso`. With an intercept, the columns are centred. `refit` replaces the
    solution by least squares on its support, with `sigma^2 = |e|^2 / T`. "auto" does so after a
    rule, and leaves a number's solution as it is. `weighting` is as in `HeteroscedasticLasso`.
    Results are in `coef_`, `intercept_` and `sigma_`.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> model = ScaledLasso().fit(X, 2 * X[:, 7] + 0.5 * rng.standard_normal(200))
    >>> model.support_, round(model.sigma_, 1)
    (array([7]), 0.5)
    """

    _program = solve_schel


@schema("heteroscedastic.SqrtLasso")
class SqrtLasso(_ConstantNoise):
    """Minimise `|e| + penalty * sum(|X_j| |beta_j|)`, and take `sigma^2 = |e|^2 / T`.

    The usual penalty, "practice", is `sqrt(2 log(p) / T)`; from 1 on, nothing is selected. The
    options are `ScaledLasso`'s.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> SqrtLasso(0.3).fit(X, 2 * X[:, 7] + 0.5 * rng.standard_normal(200)).support_
    array([7])
    """

    _program = solve_square_root_lasso

    def _unit(self, data: Data) -> float:
        return 1 / float(np.sqrt(data.total))


@schema("heteroscedastic.ScaledDantzig")
class ScaledDantzig(_ConstantNoise):
    """Minimise `sum(|X_j| |beta_j|)` if `|X_j'e| / |X_j| <= penalty * sigma`, `T sigma^2 <= y'e`.

    The usual penalty, "practice", is `sqrt(2 log p)`. The options are `ScaledLasso`'s.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 500))
    >>> ScaledDantzig().fit(X, 2 * X[:, 7] + 0.5 * rng.standard_normal(200)).support_
    array([7])
    """

    _program = solve_scaled_dantzig

    def _keep(self, data: Data, fit: Fit) -> None:
        super()._keep(data, fit)
        penalty = float(fit.penalties.max()) or 1.0  # the solver's objective is `penalty * N`
        self.objective_ = max(self.objective_, 0.0) / penalty
        self.dual_gap_ /= penalty
