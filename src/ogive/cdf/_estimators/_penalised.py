"""The lasso, elastic net, Dantzig selector and ridge over a basis of conditional CDFs.

They share a penalty, the rules that choose it, and the way back to a valid mixture.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ogive._checks import chance, finite_floats, nonnegative_number, one_of
from ogive._estimator import CVCurve, Path
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Indices, Rows
from ogive.bases import Basis, component_names
from ogive.cdf._estimators._base import CDFRegressor
from ogive.cdf._selection._pruning import simplex_weights
from ogive.cdf._selection._screening import Condition, Screening, on_simplex, widen
from ogive.cdf._selection._validation import Candidate, Split, falling_grid, validate
from ogive.cdf._sums._lazy import LazyStatistics
from ogive.cdf._sums._statistics import Statistics, Sums
from ogive.cdf._sums._wide import WideBasis
from ogive.measures import Measure
from ogive.solvers import (
    Quadratic,
    Solution,
    dantzig_path,
    largest,
    lasso_path,
    project_to_simplex,
    ridge_path,
)
from ogive.storage import base_schema, fitted, options, schema

_PER_DECADE = 8
_L2_GRID = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_RIVALS_PER_FOLD, _OPPOSED_PER_FOLD = 80, 32
# A screened fold starts from a support that was chosen on all rows. Negative coefficients let it
# lean on that, which flatters the held-out loss. Past so many it must take in more components.
_MOST_NEGATIVE = 2
# It does so only while a step down the grid gains this share of the loss, and anew every few steps.
_LEAST_FALL, _STEPS_PER_WIDENING = 1e-3, 4
_MOST_UNSEEN, _MOST_VALIDATIONS = 0.2, 3
_SAMPLED, _FINALISTS = 256, 32


def noise_level(n: float, d: int, delta: float) -> float:
    """tau = sqrt((2 / n) log(2 d / delta)), which bounds the gradient at the true weights.

    >>> round(noise_level(10_000, 10, 0.001), 4)
    0.0445
    """
    return math.sqrt(2 / n * math.log(2 * d / chance(delta, "delta")))


class _FoldLosses(NamedTuple):
    """Each fold's loss on its training rows and on its test rows, and what the rules need besides.

    `steepest` is the largest |b|, and `usual_loss` the median of the components' own losses.
    A screened fold holds its own `members`. They stand for all d components only down to
    `least_penalty`, and up to `most_negative` coefficients.
    """

    losses: list[tuple[Quadratic, Quadratic]]
    splits: list[Split]
    n_rows: float
    width: int
    steepest: float
    usual_loss: float
    members: Sequence[Indices] = ()
    most_negative: float = np.inf
    least_penalty: float = 0.0

    @classmethod
    def of(cls, sums: Sums, splits: list[Split], form: str) -> "_FoldLosses":
        shares = sums.shares(None)
        steepest = float(np.abs(np.add(*sums.offsets(form, shares))).max())
        sizes = float(sums.weight.sum()), sums.width, steepest, np.median(shares @ sums.singles[0])
        return cls([split.losses(form) for split in splits], splits, *sizes)


@base_schema(
    **options("penalty", "form", "weights", "delta"),
    coef_=fitted("float[:]"),
    penalty_=fitted("float"),
    objective_=fitted("float"),
    dual_gap_=fitted("float"),
)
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
        if isinstance(sums, WideBasis):
            is_needed = penalties is None or bool(splits)
            rules = model._wide_folds(sums, is_needed)
            if model._has_other_penalties:
                rules = model._with_rivals(rules, splits, model._first_search(sums, splits))[0]
        else:
            rules = _FoldLosses.of(sums, splits, self.form)
        model._choose_other_penalties(rules)
        grid = self._grid(rules.steepest)[: 4 * _PER_DECADE + 1] if penalties is None else penalties
        grid = np.atleast_1d(finite_floats(grid, "penalties"))
        model._names = component_names(model.basis_, sums.width)
        names = [model._name(place) for place in range(sums.width)]
        return Path(grid, np.array(list(model._path_coefs(sums, grid))), names)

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

    def _solve(self, sums: Sums | WideBasis, splits: list[Split]) -> tuple[Floats, float]:
        if isinstance(sums, WideBasis):
            screening = self._screen(sums, splits).certify(type(self).__name__)
            solution, self.coef_ = screening.solution, screening.coef
        else:
            self._choose_penalties(_FoldLosses.of(sums, splits, self.form))
            solution = self._solution(sums.quadratic(self.form), self.penalty_, None)
            self.coef_ = solution.certified(type(self).__name__).coef
        self.objective_, self.dual_gap_ = solution.objective, solution.gap

        projects = self.weights == "project"
        weights = project_to_simplex(self.coef_) if projects else np.zeros(sums.width)
        kept = np.flatnonzero(weights if projects else self.coef_)
        if isinstance(sums, Sums):
            kept = kept if kept.size else sums.quadratic().diagonal.argmin(axis=0, keepdims=True)
            centred = sums.quadratic().restricted(kept)
        elif projects:
            return weights, sums.loss(weights)
        else:
            kept = kept if kept.size else _best_alone(sums)
            centred = screening.exact(kept).quadratic()
        if not projects:
            weights[kept] = simplex_weights(centred)
        return weights, centred.loss(weights[kept])

    def _solution(self, quadratic: Quadratic, penalty: float, start: Floats | None) -> Solution:
        """The solution at one penalty. `start` is a guess."""
        if start is not None:
            return next(self._solutions(quadratic, [penalty], start))
        # Coming down the path keeps the working set small.
        grid = self._grid(float(np.abs(quadratic.linear).max()))
        *_, solution = self._solutions(quadratic, [*grid[grid > penalty][::4], penalty])
        return solution

    def _problem(
        self, penalty: float, sums: Statistics, start: Floats | None
    ) -> tuple[Solution, list[Condition]]:
        """The solution among a few components, and what it asks of all the others."""
        quadratic = sums.quadratic(self.form)
        solution = self._solution(quadratic, penalty, start)
        limit = penalty / self._emptying_multiple
        conditions = [Condition.within(limit, quadratic, self.form, solution.coef, 1)]
        if solution.dual is not None:
            conditions.append(Condition.within(1, quadratic, self.form, solution.dual, 0))
        return solution, conditions

    def _select_nothing(
        self, sums: Statistics, _: Floats | None
    ) -> tuple[Solution, list[Condition]]:
        """A problem solved by zeros, whose worst violators have the largest |b|."""
        quadratic, zeros = sums.quadratic(self.form), np.zeros(sums.width)
        solution = Solution(zeros, "optimal", 0, quadratic.constant, 0.0, 0.0)
        return solution, [Condition.within(0, quadratic, self.form, zeros, 1)]

    def _screen(self, basis: WideBasis, splits: list[Split]) -> Screening:
        """Choose the penalties, and search for the solution there.

        The folds see only likely components. If they missed much of the solution, they try again.
        """
        rules = self._wide_folds(basis, self.penalty == "cv")
        screening = self._first_search(basis, splits)
        for _ in range(_MOST_VALIDATIONS):
            folds, seen = self._with_rivals(rules, splits, screening)
            self._choose_penalties(folds)
            screening = Screening(basis, partial(self._problem, self.penalty_), screening).search()
            unseen = np.count_nonzero(np.delete(screening.coef, seen))
            if not splits or unseen <= _MOST_UNSEEN * np.count_nonzero(screening.coef):
                break
        assert screening is not None
        if folds.most_negative < np.inf and self._is_still_falling:
            self._descend(folds)
            screening = Screening(basis, partial(self._problem, self.penalty_), screening).search()
        return screening

    @property
    def _is_still_falling(self) -> bool:
        """Whether the held-out loss was cut short on its way down."""
        if (curve := self.cv_curve_) is None or curve.chosen != curve.values[-1]:
            return False
        return bool(curve.loss[-2:][0] > curve.loss[-1] * (1 + _LEAST_FALL))

    def _descend(self, folds: _FoldLosses) -> None:
        """Go on to smaller penalties, as each fold takes in what its own training rows call for."""
        grid = self._grid(folds.steepest)
        while self._is_still_falling and (below := grid[grid < self.penalty_]).size:
            widened = []
            for split, own, (train, _) in zip(
                folds.splits, folds.members, folds.losses, strict=True
            ):
                coef = self._solution(train, self.penalty_, None).coef
                widened.append(widen(split, own, Condition.within(0, train, self.form, coef, 1)))
            folds = folds._replace(
                losses=[split.losses(self.form) for _, split in widened],
                members=[members for members, _ in widened],
                most_negative=np.inf,
                least_penalty=below[:_STEPS_PER_WIDENING][-1],
            )
            self._choose_penalties(folds)

    def _first_search(self, basis: WideBasis, splits: list[Split]) -> Screening | None:
        """The best mixture, which tells the folds what is likely and needs no penalty."""
        return Screening(basis, on_simplex).search() if splits else None

    def _wide_folds(self, basis: WideBasis, needs_grid: bool) -> _FoldLosses:
        """What the rules need of all d components, with no folds yet."""
        steepest = usual_loss = np.nan
        if needs_grid:
            found = Screening(basis, self._select_nothing).search()
            steepest = float(np.abs(found.refine().sums.quadratic(self.form).linear).max())
        if self._has_other_penalties:
            sample = np.arange(0, basis.width, max(basis.width // _SAMPLED, 1))
            usual_loss = float(np.median(basis.select(sample).pooled().rough_losses()))
        return _FoldLosses([], [], float(basis.weight.sum()), basis.width, steepest, usual_loss)

    def _with_rivals(
        self, rules: _FoldLosses, splits: list[Split], screening: Screening | None
    ) -> tuple[_FoldLosses, Indices]:
        """Give each fold the components that its own training rows favour, and list them all."""
        if screening is None or not splits:
            return rules, np.empty(0, np.intp)
        rivals = screening.rivals(splits, _RIVALS_PER_FOLD, _OPPOSED_PER_FOLD)
        seen = np.unique(np.concatenate(rivals))
        losses: list[tuple[Quadratic, Quadratic]] = []
        for split, own in zip(screening.narrow(splits, seen)[1], rivals, strict=True):
            train, test = split.losses(self.form)
            places = np.searchsorted(seen, own)
            losses.append((train.restricted(places), test.restricted(places)))
        limit = _MOST_NEGATIVE if min(map(len, rivals)) < rules.width else np.inf
        return rules._replace(
            losses=losses, splits=splits, members=rivals, most_negative=limit
        ), seen

    def _path_coefs(self, sums: Sums | WideBasis, penalties: Floats) -> Iterator[Floats]:
        if isinstance(sums, Sums):
            yield from self._coefs(sums.quadratic(self.form), penalties)
        elif sums.is_quick:  # then whole columns cost less than a screening for each penalty
            lazy = LazyStatistics.of(
                sums.components, sums.pooled().outcomes, sums.measure, sums.n_jobs
            )
            yield from self._coefs(lazy.quadratic(self.form), penalties)
        else:
            screening = None
            for penalty in penalties:
                screening = Screening(sums, partial(self._problem, penalty), screening).search()
                yield screening.certify(type(self).__name__).coef

    @property
    def _has_other_penalties(self) -> bool:
        """Whether `_choose_other_penalties` needs the folds."""
        return False

    def _choose_penalties(self, folds: _FoldLosses) -> None:
        self._choose_other_penalties(folds)
        self.penalty_, self.cv_curve_ = self._choose_penalty(folds)

    def _choose_other_penalties(self, folds: _FoldLosses) -> None:
        """Set whatever else `_solutions` reads."""

    def _choose_penalty(self, folds: _FoldLosses) -> tuple[float, CVCurve | None]:
        if not isinstance(self.penalty, str):
            return float(self.penalty), None
        if self.penalty == "theory":
            return self._theory_multiple * self._tau(folds), None
        grid = self._grid(folds.steepest)
        if not folds.losses:  # a single row cannot be split
            return float(grid[2 * _PER_DECADE]), None
        curve = self._validate(grid, folds)
        return curve.chosen, curve

    def _validate(self, grid: Floats, folds: _FoldLosses, patience: int = 4) -> CVCurve:
        grid = grid[grid >= folds.least_penalty]

        def steps() -> Iterator[Candidate]:
            paths = (self._coefs(train, grid) for train, _ in folds.losses)
            for penalty, *coefs in zip(grid, *paths, strict=True):
                pairs = zip(folds.losses, coefs, strict=True)
                losses = [test.loss(coef) for (_, test), coef in pairs]
                yield Candidate(penalty, losses, self._can_overfit(coefs))
                if max(np.count_nonzero(coef < 0) for coef in coefs) > folds.most_negative:
                    return

        return validate("penalty", steps(), folds.splits, patience)

    def _can_overfit(self, coefs: list[Floats]) -> bool:
        """Whether a rise in these estimates' held-out loss is a sign of too small a penalty."""
        return True

    def _coefs(self, quadratic: Quadratic, penalties: Iterable[float]) -> Iterator[Floats]:
        for solution in self._solutions(quadratic, penalties):
            yield solution.certified(type(self).__name__).coef

    def _grid(self, steepest: float) -> Floats:
        return falling_grid(self._emptying_multiple * steepest or 1.0, self._decades, _PER_DECADE)

    def _tau(self, folds: _FoldLosses) -> float:
        return noise_level(folds.n_rows, folds.width, self.delta)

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


def _best_alone(basis: WideBasis) -> Indices:
    """The component of least loss: exactly so among those that rough integrals favour."""
    finalists = np.sort(largest(-basis.pooled().rough_losses(), _FINALISTS))
    losses = basis.select(finalists).exact().quadratic().diagonal
    return finalists[losses.argmin(axis=0, keepdims=True)]


@schema("cdf.CDFLasso")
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


@schema("cdf.CDFElasticNet", **options("l2_penalty"), l2_penalty_=fitted("float"))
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

    @property
    def _has_other_penalties(self) -> bool:
        return self._l2_rule == "cv"

    def _choose_other_penalties(self, folds: _FoldLosses) -> None:
        if self._l2_rule != "cv":
            rule = self._l2_rule
            self.l2_penalty_ = 3 * self._tau(folds) if rule == "theory" else float(rule)
            return
        # A component's own loss is of the size of the differences between components.
        values = folds.usual_loss * 10 * np.array(_L2_GRID)
        if self.penalty == "cv":
            grid = self._grid(folds.steepest)[::2]
        else:
            grid = np.array([self._choose_penalty(folds)[0]])
        held_out = np.zeros(values.size)
        for place, value in enumerate(values if folds.losses else []):
            self.l2_penalty_ = float(value)
            held_out[place] = self._validate(grid, folds, patience=3).loss.min()
        self.l2_penalty_ = float(values[np.argmax(held_out <= held_out.min() * (1 + 1e-12))])

    def _solutions(
        self, quadratic: Quadratic, penalties: Iterable[float], start: Floats | None = None
    ) -> Iterator[Solution]:
        return lasso_path(quadratic, penalties, start=start, l2_penalty=self.l2_penalty_)

    def _describe_choice(self) -> str:
        return f"{super()._describe_choice()} l2 penalty: {self.l2_penalty_:.4g}."


@schema("cdf.CDFDantzig")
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

    def _can_overfit(self, coefs: list[Floats]) -> bool:
        # While the norm creeps up to a mixture's, even the training loss can rise for a decade.
        return any(np.abs(coef).sum() >= 1 for coef in coefs)


@schema("cdf.CDFRidge")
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
