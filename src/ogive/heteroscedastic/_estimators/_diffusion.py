"""A sparse drift for a process in continuous time, from its sampled paths."""

from dataclasses import replace
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import chance, check_sample_weight, finite_floats, require
from ogive._estimator import Path, check_target, match_columns
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Rows
from ogive.columns import column_kind, count_rows, is_table, read_numbers, read_times
from ogive.crossfit import Fold, forward_folds, make_folds
from ogive.distributions import Normal
from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._design._encoding import SECONDS_IN_A_DAY
from ogive.heteroscedastic._design._volatility import GivenNoise, call_volatility
from ogive.heteroscedastic._estimators._base import SparseGaussianModel
from ogive.heteroscedastic._estimators._joint import read_solver
from ogive.heteroscedastic._estimators._observations import Observations, in_memory
from ogive.heteroscedastic._fitting._fit import Settings
from ogive.storage import fitted, options, schema


@schema(
    "heteroscedastic.DiffusionLasso",
    **options("groups", "volatility", "solver", "dictionary", "delta"),
    coef_=fitted("float[:]"),
    is_known_=fitted("bool"),
    dt_=fitted("float"),
)
class DiffusionLasso(SparseGaussianModel):
    """A sparse drift b for `dy = b(x) dt + s(x) dW`, from paths of x and y sampled at `times`.

    Integrals are Ito sums, with x and s at the left end of each step. For a known s it minimises

        sum((dy - b dt)^2 / (2 s^2 dt)) + sum(penalty_k * sqrt(sum(b_k^2 dt / s^2)))

    where b_k is group k's part of the drift, less its weighted mean if there is an intercept. If s
    is to be estimated, this is `HeteroscedasticLasso` on the same steps.

    `volatility` is a number or a function giving s for each row of X, if s is known. Anything else
    that `HeteroscedasticLasso` takes says how to estimate it, as does a function that gives several
    columns. `refit=False` needs a known or constant s. A count for `cv` makes time-ordered folds.
    The other options and the attributes are those of `HeteroscedasticLasso`.

    >>> rng = np.random.default_rng(0)
    >>> times, x = np.arange(5001) / 10, np.zeros(5001)
    >>> for i in range(5000):
    ...     x[i + 1] = x[i] - x[i] / 10 + rng.standard_normal() / 10**0.5
    >>> model = DiffusionLasso().fit(x[:, None], x, times=times)
    >>> model.coef_.round(), model.predict_distribution([[0.0]], dt=4.0).std().round()
    (array([-1.]), array([2.]))
    """

    def __init__(
        self,
        penalty: Any = "chi2",
        *,
        groups: Any = None,
        volatility: Any = "auto",
        fit_intercept: bool = True,
        refit: bool = True,
        solver: str = "auto",
        dictionary: Any = "linear",
        delta: float = 0.05,
        weighting: str = "relative",
        cv: Any = 5,
        n_jobs: int | None = None,
    ):
        self.penalty = penalty
        self.groups = groups
        self.volatility = volatility
        self.fit_intercept = fit_intercept
        self.refit = refit
        self.solver = solver
        self.dictionary = dictionary
        self.delta = delta
        self.weighting = weighting
        self.cv = cv
        self.n_jobs = n_jobs

    @within_n_jobs
    def fit(self, X: Rows, y: Any, times: Any = None, sample_weight: Any = None) -> Self:
        """Fit to paths X, (n, p), and y, (n,), at increasing `times`: by default 0, 1, ....

        Dates are read in days. A row's weight belongs to the step that starts there, so the last
        row's may be left out. A weight of 0 marks a break, as between separate paths, and there the
        time may start again.
        """
        with self._fitting():
            self._fit_rows(path_steps(X, y, times, sample_weight, self.weighting))
        return self

    def path(
        self,
        X: Rows,
        y: Any,
        times: Any = None,
        sample_weight: Any = None,
        *,
        penalties: Any = None,
    ) -> Path:
        """The drift's coefficients, with no refit, along falling penalties."""
        return self._path(path_steps(X, y, times, sample_weight, self.weighting), penalties)

    @within_n_jobs
    def predict(self, X: Rows) -> Floats:
        """The drift, of shape (n,)."""
        return self._moments(X)[0]

    @within_n_jobs
    def predict_distribution(self, X: Rows, dt: ArrayLike | None = None) -> Normal:
        """The change in y over the next `dt`: by default `dt_`, the median step in training.

        A duration is read in days, as dates are.
        """
        drift, volatility, error = self._moments(X)
        if self.is_known_:
            volatility = self._known_volatility(X)[:, 0]
        steps = _in_days(self.dt_ if dt is None else dt, "dt")
        if steps.shape not in ((), drift.shape):
            raise ValueError(f"dt must be a number or have shape {drift.shape}, got {steps.shape}.")
        require(steps >= 0, steps, "dt", "non-negative")
        return Normal(drift * steps, np.hypot(volatility * np.sqrt(steps), error * steps))

    def predict_quantiles(self, X: Rows, levels: ArrayLike, dt: ArrayLike | None = None) -> Floats:
        """Quantiles of the change in y over the next `dt`, of shape (n, len(levels))."""
        if dt is None:
            return super().predict_quantiles(X, levels)
        return self.predict_distribution(X, dt).quantiles(levels)

    def predict_interval(
        self, X: Rows, coverage: float = 0.9, dt: ArrayLike | None = None
    ) -> Floats:
        """The central interval of the change in y over the next `dt`, of shape (n, 2)."""
        tail = (1 - chance(coverage, "coverage")) / 2
        return self.predict_quantiles(X, [tail, 1 - tail], dt)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # it predicts y's drift, and not y
        return tags

    def _learn_design(self, rows: Observations) -> Data:
        assert rows.steps is not None
        self.is_known_ = isinstance(self.volatility, Real)
        data, steps, exposure = super()._learn_design(rows), rows.steps, np.sqrt(rows.steps)
        self.dt_ = float(np.quantile(steps, 0.5, weights=data.weights, method="inverted_cdf"))
        is_function = callable(self.volatility) and not hasattr(self.volatility, "transform")
        if is_function and data.volatility.shape[1] == 1:  # type: ignore[union-attr]
            self.is_known_ = True
        if self.is_known_:
            known: Any = (
                data.volatility
                if is_function
                else np.full((steps.size, 1), self.volatility, np.float64)
            )
            require((known > 0) & np.isfinite(known), known, "A known volatility", "positive")
            data = replace(data, volatility=np.ones_like(known), known=True)
            exposure, self.noise_ = exposure / known[:, 0], GivenNoise()
        if not self.refit and (data.volatility is None or data.volatility.shape[1] > 1):
            raise ValueError("refit=False needs a volatility that is known or 'constant'.")
        return replace(data, exposure=exposure)

    def _apply_design(self, rows: Observations, training: Data) -> Data:
        assert rows.steps is not None
        known = self._known_volatility(rows.X)[:, 0] if self.is_known_ else 1.0
        return replace(super()._apply_design(rows, training), exposure=np.sqrt(rows.steps) / known)

    def _volatility(self) -> Any:
        return "constant" if self.is_known_ else self.volatility

    def _known_volatility(self, X: Rows) -> Floats:
        if not callable(self.volatility):
            return np.full((1, 1), float(self.volatility))
        rows = match_columns(self, X) if is_table(X) else self.encoding_.encode(self, X)
        known = call_volatility(self.volatility, rows, count_rows(rows))
        require(known >= 0, known, "A known volatility", "non-negative")
        return known

    def _settings(self) -> Settings:
        return Settings(refit=bool(self.refit), method=read_solver(self.solver))

    def _folds(self, y: Floats) -> list[Fold]:
        if isinstance(self.cv, Integral) and int(self.cv) >= 2:
            return forward_folds(y.size, int(self.cv))
        return make_folds(self.cv, y)


def path_steps(X: Rows, y: Any, times: Any, sample_weight: Any, weighting: str) -> Observations:
    """The steps of a path: X at the start of each, and the rate at which y changes over it."""
    X = in_memory(X)
    y = check_target(y, count_rows(X))
    if y.size < 2:
        raise ValueError("A path needs at least two rows, got 1 sample.")
    short = sample_weight is not None and np.asarray(sample_weight).shape == (y.size - 1,)
    weights = check_sample_weight(sample_weight, y.size - short)[: y.size - 1]
    steps = np.where(weights > 0, _steps(times, y.size), 1.0)
    require(steps > 0, steps, "The step from each of the times to the next", "positive")

    # The last row starts no step.
    rows = Observations.read(X, np.append(np.diff(y) / steps, 0), np.append(weights, 0), weighting)
    kept = rows.kept[:-1]
    return replace(rows, kept=kept, steps=steps[kept])


def _in_days(values: Any, name: str) -> Floats:
    """Durations as numbers of days. Numbers stay as they are."""
    cells = np.asanyarray(values)
    if cells.size and isinstance(cells.flat[0], timedelta | np.timedelta64):
        values = read_numbers(cells.ravel(), name).reshape(cells.shape) / SECONDS_IN_A_DAY
    return finite_floats(values, name)


def _steps(times: Any, n_rows: int) -> Floats:
    if times is None:
        return np.ones(n_rows - 1)
    if np.shape(times) != (n_rows,):
        raise ValueError(f"times must have shape ({n_rows},), got {np.shape(times)}.")
    if column_kind(times, "times") == "date":
        # By instants, since a clock that is put back or forward changes no step's length.
        instants = read_times(times, "times").instant
        times = instants - instants[0]
    return np.diff(_in_days(times, "times"))
