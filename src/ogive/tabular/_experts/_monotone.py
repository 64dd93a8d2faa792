"""Experts whose predictors only rise or only fall with a feature, as `training.directions` says."""

from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtri

from ogive._typing import Floats, Indices, Mask
from ogive.crossfit import Expert, PoissonLoss, SquaredError, Training
from ogive.solvers import ConvergenceError
from ogive.tabular._experts._additive import AdditiveSplines, SplineDesign
from ogive.tabular._experts._boosting import _LEAF_PRIOR, GradientBoosting
from ogive.tabular._experts._early_stopping import Growth
from ogive.tabular._experts._pairwise import PairwiseSplines
from ogive.tabular._experts._penalised import PenalisedExpert, WeightedDesign, inverse_factor
from ogive.tabular._experts._rate_design import RateDesign
from ogive.tabular._predictors import (
    BoostedTrees,
    Interactions,
    KnotProducts,
    Splines,
)

_MOST_STEPS = 200
_STEPS_PER_HESSIAN = 4
_TOLERANCE = 1e-2  # of the deviance, where a standard error is worth 1
_MOST_CUTS = 20
_FEW_EVENTS = 100  # for each feature
_MOST_PAIRS = 12
_MOST_PAIRED = 100  # features
_FALSE_ALARM = 0.05  # the chance that any pair of pure noise is tried
_LEAF_EVENTS = 30.0  # of shrinkage in each leaf


class _MonotoneFit(PenalisedExpert):
    """A penalised regression on splines, whose coefficients keep each of `_rises` at 0 or more."""

    def fit(self, rows: Indices, generator: np.random.Generator) -> Any:
        """Newton's method, with each step ending at the nearest curves that are monotone."""
        data, matrix = self.training, self.design.matrix
        weights = np.zeros(len(data.y))
        weights[rows] = data.weights[rows]
        ridge = self.design.floored(self.penalties)
        factor = inverse_factor(self._curved.gram_of(rows) + np.diag(ridge))
        coef = self._nearest(self.coef, factor)
        scores = matrix @ coef
        for count in range(1, _MOST_STEPS):
            response, curvature = data.loss.newton(data.y, scores)
            if count % _STEPS_PER_HESSIAN == 0:
                gram = WeightedDesign(matrix, weights * curvature).gram
                factor = inverse_factor(gram + np.diag(ridge))
            gradient = weights * curvature * (response - scores) @ matrix - ridge * coef
            step = self._nearest(coef + factor @ gradient @ factor, factor) - coef
            tolerance = _TOLERANCE * max(data.size / 1e4, 1)
            if data.loss == SquaredError() or step @ gradient < tolerance:
                return self.predictor(coef + step)
            coef, scores = self._descend(weights, ridge, coef, scores, step)
        raise ConvergenceError(f"A monotone regression did not converge in {_MOST_STEPS} steps.")

    def fit_fold(self, fold: int) -> Any:
        """Settings from few events favour flukes, so there each fold chooses its own."""
        data = self.training
        rows = data.folds.pairs[fold][0]
        is_few = min(data.size, len(data.y)) < _FEW_EVENTS * data.features.shape[1]
        if not (data.loss == PoissonLoss() and is_few and data.y[rows].any()):
            return self.fit(rows, data.generator(fold))
        some = replace(
            data, features=data.features[rows], y=data.y[rows], weights=data.weights[rows]
        )
        expert: Expert = some.shared(type(self), by_target=True)
        if not expert.is_worth_fitting:
            expert = some.shared(MonotoneSplines, by_target=True)
        return expert.fit(some.live, data.generator(fold))

    def leave_one_out(self) -> None:
        return None

    def _rises(self, coef: Floats) -> Floats:
        """Linear forms of the coefficients: the least rise from each knot to the next."""
        raise NotImplementedError

    def _nearest(self, coef: Floats, factor: Floats) -> Floats:
        """The projection on monotone curves, in the metric whose inverse is `factor.T @ factor`.

        Where a rise is least depends on the answer, so constraints are added as they are broken.
        """
        nearest, normals = coef, np.empty((len(coef), 0))
        for _ in range(_MOST_CUTS):
            rises = self._rises(nearest)
            if not (broken := rises @ nearest < -1e-9).any():
                break
            added = factor @ rises[broken].T
            normals = np.hstack([normals, added / np.linalg.norm(added, axis=0)])
            pushes, _ = nnls(normals, -np.linalg.solve(factor.T, coef), maxiter=100 * len(coef))
            nearest = coef + normals @ pushes @ factor
        return nearest


class MonotoneSplines(_MonotoneFit, AdditiveSplines):
    """An additive model. Under the Poisson loss its curves end flat, as a tariff's do."""

    losses = (SquaredError, PoissonLoss)

    def __init__(self, training: Training) -> None:
        super().__init__(training, extrapolate=training.loss != PoissonLoss())

    def _design(self, training: Training, n_knots: int | None) -> SplineDesign:
        return training.shared(RateDesign if training.loss == PoissonLoss() else SplineDesign)

    def predictor(self, coef: Floats) -> Splines:
        return _raised(super().predictor(coef), self.training.directions, {})

    def _rises(self, coef: Floats) -> Floats:
        return np.vstack([np.empty((0, len(coef))), *_own_rises(self, self.design).values()])


class MonotonePairs(_MonotoneFit, PairwiseSplines):
    """The same with a few pairs. A curve must outweigh whatever its pairs can take from it."""

    losses = (SquaredError, PoissonLoss)
    products: KnotProducts

    def choose(self, training: Training) -> tuple[AdditiveSplines, KnotProducts]:
        additive = training.shared(MonotoneSplines, by_target=True)
        self.extrapolate = additive.extrapolate
        return additive, KnotProducts(_telling_pairs(additive), knots=additive.design.knots)

    def predictor(self, coef: Floats) -> Interactions:
        split = len(self.additive.groups)
        splines = self.additive.splines(coef[:split], self.extrapolate)
        rises = _own_rises(self, self.additive)
        helps = {k: self._pair_rises(k, coef) @ coef for k in rises}
        helps = {k: np.pad(each, int(self.extrapolate)) for k, each in helps.items()}
        splines = _raised(splines, self.training.directions, helps)
        return Interactions(splines, self.products, coef[split:])

    def _rises(self, coef: Floats) -> Floats:
        own = _own_rises(self, self.additive).items()
        return np.vstack(
            [np.empty((0, len(coef))), *(r + self._pair_rises(k, coef) for k, r in own)]
        )

    def _pair_rises(self, feature: int, coef: Floats) -> Floats:
        """What the pairs add to each rise, with each partner at the knot where that is least."""
        assert self.training.directions is not None
        steps = self.training.directions[feature] * np.diff(self.products.table(feature), axis=0)
        rises = np.zeros((len(steps), len(coef)))
        for side, pair in np.argwhere(self.products.pairs == feature):
            partner = self.products.table(self.products.pairs[1 - side, pair])
            forms = np.einsum("ia,kb->ikba" if side else "ia,kb->ikab", steps, partner)
            forms = forms.reshape(len(steps), len(partner), -1)
            own = len(self.additive.groups) + forms.shape[2] * pair + np.arange(forms.shape[2])
            rises[:, own] = forms[np.arange(len(steps)), np.argmin(forms @ coef[own], axis=1)]
        return rises


def _own_rises(expert: PenalisedExpert, design: SplineDesign) -> dict[int, Floats]:
    """For each monotone feature, its curve's steps in its direction, as linear forms."""
    directions, rises = expert.training.directions, {}
    assert directions is not None
    for feature, (start, stop) in enumerate(pairwise(design.ends)):
        if directions[feature]:
            steps = directions[feature] * np.diff(design.terms[feature], axis=0)
            rises[feature] = np.pad(steps, [(0, 0), (start, len(expert.coef) - stop)])
    return rises


def _raised(splines: Splines, directions: Any, helps: dict[int, Floats]) -> Splines:
    """Make good what a projection left: each step, with what the pairs `help`, is 0 or more."""
    for feature in np.flatnonzero(directions).tolist():
        sign, heights = directions[feature], splines.heights[feature]
        steps = sign * np.maximum(sign * np.diff(heights), -helps.get(feature, 0.0))
        splines.heights[feature] = heights[1] + np.r_[-steps[0], 0, np.cumsum(steps[1:])]
    return splines


def _telling_pairs(additive: AdditiveSplines) -> Indices:
    """(2, pairs) by a score test on every row, since a sample would hold too few rare events."""
    data, design = additive.training, additive.design
    scores = design.matrix @ additive.coef
    response, curvature = data.loss.newton(data.y, scores)
    weights = data.weights * curvature
    sizes = [
        design.gram.diagonal()[a:b] @ additive.coef[a:b] ** 2 for a, b in pairwise(design.ends)
    ]
    features = np.sort(np.argsort(sizes)[-_MOST_PAIRED:])
    products = KnotProducts(np.empty((2, 0), np.intp), knots=design.knots)
    terms, errors = products.terms(data.features, features), weights * (response - scores)
    chi_squares, curved = _score_tests(terms, errors, weights)
    first, second = np.triu_indices(len(features), 1)
    freedom = (1 + curved[first]) * (1 + curved[second])
    excess = chi_squares[first, second] / chdtri(freedom, _FALSE_ALARM / max(len(first), 1))
    best = np.argsort(-excess, kind="stable")[: min(np.sum(excess > 1), _MOST_PAIRS)]
    return features[np.array([first[best], second[best]])]


def _score_tests(terms: Floats, errors: Floats, weights: Floats) -> tuple[Floats, Mask]:
    """The chi-square of each two features' products, and which features have a square.

    `terms` is (features, 2, rows). `errors` are the loss's slopes, and `weights` its curvatures.
    """
    terms -= np.average(terms, axis=2, weights=weights, keepdims=True)
    lines, squares = terms[:, 0], terms[:, 1]
    before = squares**2 @ weights
    squares -= lines * ((lines * squares) @ weights / (lines**2 @ weights + 1e-30))[:, None]
    curved = squares**2 @ weights > 1e-9 * before  # a feature of two values has no square
    squares[~curved] = 0
    terms = terms.reshape(-1, len(weights))
    sums, variances = (terms * errors) @ terms.T, (terms * errors) ** 2 @ (terms**2).T
    # Cells with no event have small errors, and look surer than the loss would make them.
    expected = (terms**2 * weights) @ (terms**2).T
    variances = np.maximum(variances, expected * (errors @ errors) / weights.sum())
    ratios = (sums**2 / (variances + 1e-30)).reshape(len(curved), 2, -1, 2)
    return ratios.sum(axis=(1, 3)), curved


class MonotoneBoosting(GradientBoosting):
    """Boosted trees, each of which keeps to the directions."""

    def __init__(self, training: Training, *settings: Any) -> None:
        super().__init__(training, *settings)
        assert training.directions is not None
        self.directions = training.directions


class RateBoosting(MonotoneBoosting):
    """The same for rare events, in stages that are shortened where Newton's step goes too far."""

    losses = (PoissonLoss,)
    least_progress = 1e-4  # nearly all the deviance of rare events is noise
    largest_block = 8_000

    def __init__(self, training: Training) -> None:
        depth = int(np.clip(np.log2(len(training.live)) - 10, 4, 6))
        super().__init__(training, depth, 0.1 * 2 ** (2 - depth / 2))

    def _start(self, rows: Indices, generator: np.random.Generator) -> Growth:
        growth, data = super()._start(rows, generator), self.training
        events, exposure = data.weights[rows] @ data.y[rows], data.weights[rows].sum()
        growth.scores[:] = growth.start.offset = float(np.log((events + 0.5) / (exposure + 0.5)))
        return growth

    def next_stage(self, growth: Growth) -> BoostedTrees:
        growth.weights *= np.float32(_LEAF_PRIOR / _LEAF_EVENTS)
        return super().next_stage(growth)

    def _advance(self, growth: Growth) -> BoostedTrees:
        data, before = self.training, growth.scores.copy()
        y, weights = data.y[growth.rows], data.weights[growth.rows]
        super()._advance(growth)
        change, length = growth.scores - before, 1.0

        @cache
        def loss(length: float) -> float:
            return float(weights @ data.loss.deviance(y, before + length * change))

        while length > 1e-6 and loss(length / 2) < loss(length):
            length /= 2
        growth.scores, trees = before + length * change, growth.stages.pop()
        growth.stages.append(replace(trees, units=trees.units * np.float32(length)))
        return growth.stages[-1]
