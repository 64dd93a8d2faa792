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
from ogive.cdf._selection._columns import narrow, solve_by_columns
from ogive.cdf._selection._pruning import Pruner, shrunk, simplex_weights, sizes_to_try
from ogive.cdf._selection._screening import Screening, on_simplex
from ogive.cdf._selection._validation import Candidate, Split, validate
from ogive.cdf._sums._lazy import LazyStatistics
from ogive.cdf._sums._statistics import Sums
from ogive.cdf._sums._wide import WideBasis
from ogive.measures import Lebesgue, Measure
from ogive.metrics import Lifetimes, is_censored
from ogive.solvers import Quadratic
from ogive.storage import options, schema

_PATIENCE = 4
# Among many components, folds and swaps see only so many beside the support.
_RIVALS, _RIVALS_PER_FOLD = 96, 24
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

    _on_simplex = True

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

    def _solve(self, sums: Sums | WideBasis, splits: list[Split]) -> tuple[Floats, float]:
        self.cv_curve_ = None
        if isinstance(sums, WideBasis):
            return self._solve_wide(sums, splits)
        centred = sums.quadratic()
        if isinstance(sums, LazyStatistics):
            solved = solve_by_columns(sums)
            weights = solved.weights
            if self.max_components is not None:
                kept, few, splits = narrow(sums, splits, solved, (_RIVALS, _RIVALS_PER_FOLD))
                weights[kept] = self._prune(few.quadratic(), weights[kept], splits, sums)
                return weights, few.quadratic().loss(weights[kept])
        else:
            quadratic = shrunk(centred, self.shrinkage)
            weights = self._prune(quadratic, simplex_weights(quadratic), splits, sums)
        return weights, centred.loss(weights)

    def _solve_wide(self, basis: WideBasis, splits: list[Split]) -> tuple[Floats, float]:
        screening = Screening(basis, on_simplex).search().certify("Least squares on the simplex")
        if self.max_components is None:
            return screening.coef, screening.solution.objective
        # Rough sums serve to choose the components, whose weights are then made exact.
        rivals = [screening.nearest(_RIVALS), *screening.rivals(splits, _RIVALS_PER_FOLD)]
        kept = np.unique(np.concatenate(rivals))
        sums, splits = screening.narrow(splits, kept)
        unpruned = simplex_weights(sums.quadratic(), screening.coef[kept])
        pruned = self._prune(sums.quadratic(), unpruned, splits, basis)
        if pruned is unpruned and np.count_nonzero(screening.coef) <= np.count_nonzero(pruned):
            return screening.coef, screening.solution.objective
        chosen, weights = kept[pruned > 0], np.zeros(basis.width)
        exact = screening.exact(chosen).quadratic()
        weights[chosen] = simplex_weights(exact, pruned[pruned > 0])
        return weights, exact.loss(weights[chosen])

    def _prune(
        self,
        quadratic: Quadratic,
        unpruned: Floats,
        splits: list[Split],
        whole: Sums | WideBasis,
    ) -> Floats:
        """Cut the weights down to the size that is wanted. `whole` has all the components."""
        if splits:
            curve = validate("max_components", self._sizes(splits, unpruned), splits, _PATIENCE)
            size, weights = _choose_size(
                curve, quadratic, unpruned, whole.width, whole.weight.sum()
            )
            self.cv_curve_ = replace(curve, chosen=float(size))
            return weights
        if isinstance(self.max_components, Integral):
            return Pruner(quadratic, unpruned).weights(int(self.max_components))
        return unpruned

    def _sizes(self, splits: list[Split], start: Floats) -> Iterator[Candidate]:
        """Each size, with every fold's held-out loss when pruned to it."""
        folds = []
        for split in splits:
            train, test = split.losses()
            quadratic = shrunk(train, self.shrinkage)
            folds.append((Pruner(quadratic, simplex_weights(quadratic, start)), test))
        most = max(np.flatnonzero(start).size, *(pruner.full_size for pruner, _ in folds))
        for size in sizes_to_try():
            losses = [test.loss(pruner.weights(size)) for pruner, test in folds]
            yield Candidate(min(size, most), losses)
            if size >= most:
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
