"""Fits along a falling penalty, and the choice among them by cross-validation."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ogive._threads import map_threads
from ogive._typing import Floats
from ogive.crossfit import Fold
from ogive.distributions import Normal
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._fitting._arrays import estimate_from, exact_fit, fit_arrays
from ogive.heteroscedastic._fitting._fit import MAX_WIDENING, Fit, Settings, moments
from ogive.heteroscedastic._fitting._gram import compressed
from ogive.heteroscedastic._fitting._tall_folds import TallFolds
from ogive.solvers.grouped import GroupedSolution, UnboundedError, solve_schel

_LEVELS = 24
# In units of the noise. Below it, nearly every group is in and little is shrunk.
_LOWEST = 0.1
# A fold stops after this many penalties that are all this much worse than its best.
_PATIENCE, _WORSE = 3, 1.1
# From this many rows for each term, the Gram matrix of all terms costs less than a path's passes.
_TALL = 5
# Of terms, for folds to share one Gram matrix. Beyond, working sets cost less.
_MOST_SHARED = 1_000
# The entries of X for which folds run side by side. Smaller fits only queue for Python's lock,
# and larger ones thread their own passes, with one fold's copy in memory at a time.
_THREADED = (1_000_000, 30_000_000)


class PenaltyPath:
    """The convex program on some rows, ready for any level of the penalty.

    A level is the penalty of the groups of least rank; the others' follow the chi-square rule. A
    pilot fit with the default rule first finds the noise, which then stays fixed: for a linear mean
    as the one column of R, and for a ratio as R's columns. With `compress`, a tall table is
    replaced by a few rows with the same Gram matrix.
    """

    def __init__(self, data: Data, settings: Settings, *, compress: bool = False):
        self.data, self.settings, self._pilot = data, settings, None
        if data.volatility is None or (data.linear and data.volatility.shape[1] > 1):
            self._pilot = fit_arrays(data, settings.pilot())
        self._floor = 0.0 if self._pilot is None else self._pilot.floor(data)
        self._basis = self._basis_on(data)
        self._rows, self._row_basis = data, self._basis
        if compress and data.linear and data.y.size > _TALL * data.terms.shape[1]:
            self._rows = compressed(data, self._basis)
            self._row_basis = self._rows.volatility  # type: ignore[assignment]
        self._problem = self._rows.problem(self._row_basis)
        shape = settings.pilot().penalties(self._problem)
        self.shape = shape / shape[shape > 0].min(initial=shape.max() or 1.0)

    def highest_level(self) -> float:
        """The least level at which nothing is selected."""
        scores = self._problem.null_scores / np.where(self.shape > 0, self.shape, np.inf)
        return float(scores.max()) * (1 + 1e-6)

    def solutions(self, levels: Iterable[float]) -> Iterator[GroupedSolution]:
        """Yield the certified solution at each level."""
        solution = None
        for level in levels:
            solution = self.settings.select(self._problem, level * self.shape, solution)
            yield solution

    def is_saturated(self, solution: GroupedSolution) -> bool:
        """Whether the model is too near to fitting every row for its noise to mean anything."""
        return self._problem.design.ranks[solution.groups].sum() > 0.75 * (self.data.total - 1)

    def estimate(self, solution: GroupedSolution, refit: bool) -> Estimate:
        """The solution as coefficients of the data's terms, refitted or as it is."""
        return estimate_from(self._rows, solution, self._row_basis, refit)

    def fit(self, level: float) -> Fit:
        """The model at one level, with a linear mean's noise refitted too."""
        (solution,) = self.solutions([level])
        data, pilot = self.data, self._pilot
        estimate = self.estimate(solution, self.settings.refit)
        if pilot is None:
            return Fit(estimate, level * self.shape, solution)
        if not data.linear:
            return Fit(estimate, level * self.shape, solution, pilot.noise)
        fit = replace(pilot, penalties=level * self.shape, solution=solution)
        return fit.refitted_on(data, solution.groups)

    def scores(self, levels: Floats, test: Data) -> Floats:
        """The mean CRPS on `test`, at each level until the path is stopped."""
        basis, sums, groups = self._basis_on(test), list[float](), np.empty(0, np.intp)
        for solution in self.solutions(levels):
            if sums and self.is_saturated(solution):
                break
            if sums and self.settings.refit and np.array_equal(solution.groups, groups):
                sums.append(sums[-1])
                continue
            try:
                estimate, groups = self.estimate(solution, self.settings.refit), solution.groups
            except UnboundedError:
                if not sums:
                    raise
                break
            floor = float((self._basis @ estimate.alpha).min()) / MAX_WIDENING
            mean, sd = moments(estimate, test.terms, lambda _: basis, floor, test.linear)
            sums.append(float(test.weights @ Normal(mean, 1 / test.exposed(1 / sd)).crps(test.y)))
            # Only past the usual penalty can a run of bad fits be put down to fitting noise.
            if levels[len(sums) - 1] < 1.5 and min(sums[-_PATIENCE:]) > _WORSE * min(sums):
                break
        return np.array(sums) / test.total

    def tall_folds(self, folds: list[Fold]) -> TallFolds | None:
        """The quick way to score these folds, if it applies: each must have rows to spare."""
        data, settings, count = self.data, self.settings, self.data.terms.shape[1]
        is_usual = settings.solve is solve_schel and settings.method != "interior-point"
        if not (is_usual and data.linear and settings.refit) or data.columns.is_sparse:
            return None
        fewest = min(data.weights[train].sum() for train, _ in folds)
        if count > min(fewest / 2, data.y.size, _MOST_SHARED):
            return None
        return TallFolds(data, self._problem, self._basis[:, 0])

    def _basis_on(self, data: Data) -> Floats:
        if self._pilot is None:
            return data.volatility  # type: ignore[return-value]
        basis = self._pilot.basis(data)
        if not data.linear:
            return basis
        inverse_scale = np.maximum(basis @ self._pilot.estimate.alpha, self._floor)
        return inverse_scale[:, None] ** self._pilot.power


def coefficient_path(
    data: Data, settings: Settings, levels: Floats | None
) -> tuple[Floats, Floats]:
    """The levels, and the program's coefficients at each. By default they stop once saturated."""
    if exact_fit(data, settings.pilot()):
        levels = np.ones(1) if levels is None else levels
        return levels, np.zeros((levels.size, data.terms.shape[1]))
    path, coefs = PenaltyPath(data, settings), []
    tried = _levels_from(path.highest_level()) if levels is None else levels
    for solution in path.solutions(tried):
        coefs.append(path.estimate(solution, refit=False).coef)
        if levels is None and path.is_saturated(solution):
            break
    return tried[: len(coefs)], np.reshape(coefs, (-1, data.terms.shape[1]))


def cross_validate(
    data: Data,
    settings: Settings,
    folds: list[Fold],
    relearn: Callable[[Fold], tuple[Data, Data]] | None = None,
) -> tuple[Fit, Floats, Floats, Floats]:
    """Return the fit at the best level, the levels, and each fold's mean CRPS and weight.

    Each fold finds the noise anew, unless they are `TallFolds`. Levels that one missed are cut.
    Folds in time order need `relearn`, which gives a fold's training and test rows under a design
    that has seen no later row. The levels then come from the earliest training rows.
    """
    exact = exact_fit(data, settings.pilot())
    if exact is not None:
        return exact, exact.penalties.min(keepdims=True), np.zeros((1, 1)), np.ones(1)
    whole = PenaltyPath(data, settings)

    def prepared(place: int) -> _FoldPath:
        fold = folds[place]
        train, test = relearn(fold) if relearn else (data.take(fold[0]), data.take(fold[1]))
        return _FoldPath(train, test, settings)

    ready: dict[int, _FoldPath] = {}
    if relearn is None:
        levels = _levels_from(whole.highest_level())
    else:
        first = int(np.argmin([train.max() for train, _ in folds]))
        ready[first] = prepared(first)
        levels = _levels_from(ready[first].highest_level_on(data.y.size))

    shared = None if relearn else whole.tall_folds(folds)

    def score(place: int) -> Floats:
        quick = shared.scores(folds[place], np.outer(levels, whole.shape)) if shared else None
        if quick is not None:
            return quick
        return (ready.pop(place, None) or prepared(place)).scores(levels)

    together = _THREADED[0] <= data.y.size * data.terms.shape[1] < _THREADED[1]
    curves = list(map_threads(score, range(len(folds)), None if together else 1))
    count = min(map(len, curves))
    scores = np.array([curve[:count] for curve in curves])
    weights = np.array([data.weights[test].sum() for _, test in folds])
    totals = weights @ scores
    # Refits are the same along a stretch of the path. Its middle is the safest from either end.
    ties = np.flatnonzero(totals <= totals.min() * (1 + 1e-9))
    for best in range(ties[(ties.size - 1) // 2], 0, -1):
        try:
            return whole.fit(levels[best]), levels[:count], scores, weights
        except UnboundedError:
            continue  # on all the rows, this level lets in a group that fits a block exactly
    return whole.fit(levels[0]), levels[:count], scores, weights


def _levels_from(highest: float) -> Floats:
    return np.geomspace(max(highest, 10 * _LOWEST), _LOWEST, _LEVELS)


class _FoldPath:
    """The path on a fold's training rows, or the fit with no noise if there is one."""

    def __init__(self, train: Data, test: Data, settings: Settings):
        self._train, self._test = train, test
        exact = exact_fit(train, settings.pilot())
        self._fit = exact or PenaltyPath(train, settings, compress=True)

    def highest_level_on(self, n_rows: int) -> float:
        """The level that should select nothing, were there `n_rows` rows like the training ones.

        An effect's score grows as the root of the number of rows. One that explains all of y
        scores the root of their count, which serves where the fold has no path.
        """
        fit, train = self._fit, self._train
        level = np.sqrt(train.total) if isinstance(fit, Fit) else fit.highest_level()
        return float(level * np.sqrt(n_rows / train.y.size))

    def scores(self, levels: Floats) -> Floats:
        """The mean CRPS on the test rows, at each level until the path is stopped."""
        fit, test = self._fit, self._test
        if isinstance(fit, PenaltyPath):
            return fit.scores(levels, test)
        mean, _ = moments(fit.estimate, test.terms, lambda _: fit.basis(test), 0.0, test.linear)
        return np.full(levels.size, test.weights @ np.abs(test.y - mean) / test.total)
