"""The estimator to use: least squares on the simplex, pruned and refitted."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import nonnegative_number
from ogive._estimator import CVCurve
from ogive._partitions import is_partitioned
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Rows
from ogive.bases import Basis
from ogive.cdf._estimators._base import CDFRegressor
from ogive.cdf._selection._pruning import Pruner, shrunk, simplex_weights, sizes_to_try
from ogive.cdf._selection._screening import narrow, solve_wide
from ogive.cdf._selection._validation import Split, validate
from ogive.cdf._sums._lazy import LazyStatistics
from ogive.cdf._sums._statistics import Sums
from ogive.measures import Lebesgue, Measure
from ogive.metrics import Lifetimes, is_censored
from ogive.solvers import Quadratic
from ogive.storage import options, schema

_PATIENCE = 4
_MOST_GAIN_GIVEN_UP = 0.03


@schema("cdf.CDFMixture", **options("max_components", "shrinkage"))
class CDFMixture(CDFRegressor):
    """A mixture of a few of the basis's components, with the least mean CRPS.

    It minimises `L(w)`, the mean over rows of the integral of `(sum_i w_i F_i(t) - 1{t >= y})^2`,
    over weights that are non-negative and sum to one. It then drops components, the least missed
    first, exchanges those left for better ones where it can, and refits.

    Parameters
    ----------
    basis : a function from n rows to an (n, d) batch of distributions, or one of `ogive.bases`.
        None is `CrossFitted()`: normals of several widths around a linear fit.
    measure : what the integral is taken against. None is `Lebesgue()`, which makes L the CRPS.
    max_components : how many components to keep at most: a number, None for no pruning, or "cv".
        Then the folds shortlist the sizes that keep 97% of the best held-out gain over a single
        component, and the least `L * (1 + size * log(d) / n)` on all the rows decides among them.
    shrinkage : minimise `L(w) / L(equal) + shrinkage * |w - equal|^2` instead.
    cv, random_state : the folds, as a count, a splitter or a list; and the seed of their shuffle.
    n_jobs : the number of threads. None is every core.

    Attributes
    ----------
    weights_ : (d,) the mixture's weights. `support_` holds the sorted indices of the nonzero ones.
    loss_ : L on the training rows.
    cv_curve_ : the held-out loss at each size, or None without cross-validation.
    follow_up_ : after a fit to censored times, the last of them. Past it is extrapolation.

    >>> from ogive.distributions import Normal
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = rng.normal(X[:, 0] * rng.choice([-2, 3], 2000), 0.5)
    >>> model = CDFMixture(lambda X: Normal(X * np.arange(-5, 6), 0.5)).fit(X, y)
    >>> model.support_, model.weights_[model.support_].round(1)
    (array([3, 8]), array([0.5, 0.5]))
    """

    def __init__(
        self,
        basis: Basis | None = None,
        measure: Measure | None = None,
        max_components: int | str | None = "cv",
        shrinkage: float = 0.0,
        *,
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.basis = basis
        self.measure = measure
        self.max_components = max_components
        self.shrinkage = shrinkage
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    @within_n_jobs
    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        event: ArrayLike | None = None,
    ) -> Self:
        """Fit the weights. Sample weights count as repeats; `groups` stay whole in each fold.

        With `event`, y is a time, censored where `event` is false. The integral then stops at the
        last time, and weights each row by the inverse of its chance of being followed so long.
        """
        if not is_censored(y, event):
            return super().fit(X, y, sample_weight, groups=groups)
        if is_partitioned(X):
            raise ValueError("Censored times need their rows in memory, not in Dask.")
        rows = Lifetimes.read(y, event, sample_weight)
        prepared = self._prepare(X, rows.time, rows.weights, groups, event=rows.event)
        self._finish(*self._gather(*prepared, rows.event))
        self.statistics_, self.follow_up_ = None, rows.follow_up
        return self

    @property
    def _validates(self) -> bool:
        return self.max_components == "cv"

    @property
    def _columns_read(self) -> float:
        return np.inf if self.shrinkage else 64

    def _check_options(self) -> None:
        nonnegative_number(self.shrinkage, "shrinkage")
        size = self.max_components
        is_count = isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 1
        if not (is_count or size is None or (isinstance(size, str) and size == "cv")):
            raise ValueError(
                f"max_components must be a positive integer, 'cv' or None, got {size!r}."
            )

    def _fixed_measure(self) -> Measure:
        return super()._fixed_measure() or Lebesgue()

    def _solve(self, sums: Sums, centred: Quadratic, splits: list[Split]) -> Floats:
        self.cv_curve_ = None
        width, kept = sums.width, np.arange(sums.width)
        if isinstance(sums, LazyStatistics):
            screened = solve_wide(sums)
            if self.max_components is None:
                return screened.weights
            # Folds and swaps need only the components that come near to winning.
            kept, sums, splits = narrow(sums, splits, screened)
            quadratic, weights = sums.quadratic(), screened.weights[kept]
        else:
            quadratic = shrunk(centred, self.shrinkage)
            weights = simplex_weights(quadratic)

        if splits:
            curve = validate("max_components", self._sizes(splits, weights), splits, _PATIENCE)
            size, weights = _choose_size(curve, quadratic, weights, width, sums.weight.sum())
            self.cv_curve_ = replace(curve, chosen=float(size))
        elif isinstance(self.max_components, Integral):
            weights = Pruner(quadratic, weights).weights(int(self.max_components))
        everywhere = np.zeros(width)
        everywhere[kept] = weights
        return everywhere

    def _sizes(self, splits: list[Split], start: Floats) -> Iterator[tuple[float, list[float]]]:
        """Each size, with every fold's held-out loss when pruned to it."""
        folds = []
        for split in splits:
            quadratic = shrunk(split.sums.quadratic(groups=split.train), self.shrinkage)
            pruner = Pruner(quadratic, simplex_weights(quadratic, start))
            folds.append((pruner, split.sums.quadratic(groups=split.test)))
        largest = max(np.flatnonzero(start).size, *(pruner.full_size for pruner, _ in folds))
        for size in sizes_to_try():
            yield min(size, largest), [test.loss(pruner.weights(size)) for pruner, test in folds]
            if size >= largest:
                return

    def _describe_choice(self) -> str:
        if self.cv_curve_ is not None:
            return "The number of components was chosen by cross-validation."
        return ""


def _choose_size(
    curve: CVCurve, quadratic: Quadratic, unpruned: Floats, width: int, n: float
) -> tuple[int, Floats]:
    """A size and its weights.

    Near its least the curve is mostly noise, so the fit on all the rows decides there. The best of
    d useless components lowers the loss by up to a share log(d) / n, which each must beat.
    """
    excess = curve.loss - curve.loss.min()
    allowed = _MOST_GAIN_GIVEN_UP * excess[0] + 1e-12 * abs(curve.loss[0])
    sizes, pruner = curve.values[excess <= allowed].astype(int), Pruner(quadratic, unpruned)
    fits = [pruner.weights(size) for size in sizes]
    losses = np.array([quadratic.loss(fit) for fit in fits])
    best = int(np.argmin(losses * (1 + sizes * np.log(width) / n)))
    return int(sizes[best]), fits[best]
