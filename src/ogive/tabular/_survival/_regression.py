"""Experts that give every node a threshold and every row a location, as Cox's model does.

Their `training.y` is what `TimeGrid.outcomes` gives.
"""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.special import logit, ndtri

from ogive._typing import Floats, Indices
from ogive.crossfit import Expert, Training
from ogive.tabular._pooling import pooled
from ogive.tabular._predictors import Features, Splines
from ogive.tabular._survival._curves import Link, LinkedCurves, OneCurve, product_limit
from ogive.tabular._survival._likelihood import IntervalLikelihood, newton_step

_MOST_FEATURES = 100
_KNOT_LEVELS = np.array([0.002, 0.1, 0.3, 0.5, 0.7, 0.9, 0.998])
_THRESHOLD_PENALTY = 1e-3
_FIRST_VARIANCES = np.array([0.1, 0.02, 0.005])  # of slopes, bends, and slopes of the log scale
_POOLING = 2.0  # how many coefficients a family's variance counts for in each of its features'
_TUNING_STEPS = 7
_MOST_STEPS = 50
_TOLERANCE = 0.04  # of the deviance, before a last step that takes most of that
_LINKS: dict[Link, Any] = {
    "cloglog": lambda p: np.log(-np.log1p(-p)),
    "logit": logit,
    "probit": ndtri,
}


def cells_of(y: Floats) -> Indices:
    """Each outcome as `2 * node + event`, with a censoring moved to the nearest node."""
    return (2 * np.round(y[:, 0]) + y[:, 1]).astype(np.intp)


def kaplan_meier(y: Floats, weights: Floats, n_nodes: int) -> Floats:
    """The survival of all these rows together, at each node."""
    counts = np.bincount(cells_of(y), weights, 2 * n_nodes + 2).astype(float)
    return product_limit(counts.reshape(-1, 2), 0.5)


class KaplanMeier(Expert):
    """One curve for all rows."""

    def __init__(self, training: Training, n_nodes: int) -> None:
        super().__init__(training)
        self.n_nodes = n_nodes

    def fit(self, rows: Indices, generator: np.random.Generator) -> OneCurve:
        data = self.training
        return OneCurve(kaplan_meier(data.y[rows], data.weights[rows], self.n_nodes))


class _SplineTerms:
    """For each feature that varies, a line and, if `curved`, a ramp between each two knots.

    Every term is a feature clipped to two of its `knots`, centred and scaled.
    """

    def __init__(self, columns: Indices, knots: list[Floats], sample: Features, curved: bool):
        knots = knots if curved else [each[[0, -1]] for each in knots]
        self.columns, self.knots = columns, knots
        terms = []
        for column, each in zip(columns.tolist(), knots, strict=True):
            terms.append((column, each[0], each[-1], 0))
            terms += [(column, *ends, 1) for ends in pairwise(each) if len(each) > 2]
        owners, self.low, self.high, is_ramp = np.reshape(terms, (-1, 4)).T
        self.owners, self.is_ramp = owners.astype(np.intp), is_ramp.astype(np.intp)
        self.units = np.where(is_ramp, self.high - self.low, 1)
        self.means = sample[:, self.owners].clip(self.low, self.high).mean(axis=0)
        sizes = [len(each) for each in knots]
        self._spans = list(pairwise([0, *accumulate(sizes)]))
        is_own = np.repeat(columns, sizes)[:, None] == self.owners
        self._heights = is_own * self._terms(np.concatenate([np.empty(0), *knots])[:, None])

    def design(self, features: Features) -> Floats:
        """(rows, terms)."""
        return self._terms(features.take(self.owners, axis=1))

    def splines(self, coef: Floats) -> Splines:
        heights = self._heights @ coef
        return Splines(0.0, self.columns, self.knots, [heights[a:b] for a, b in self._spans])

    def _terms(self, values: Any) -> Floats:
        return (values.clip(self.low, self.high) - self.means) / self.units


def _terms(features: Features, columns: Indices) -> list[_SplineTerms]:
    """No terms, lines, and splines, for these `columns`."""
    sample = features[:: len(features) // 5_000 + 1]
    places = (_KNOT_LEVELS * len(sample)).astype(int)
    found = (sorted(set(pooled(values)[places])) for values in np.sort(sample[:, columns].T))
    varying = {k: np.array(each) for k, each in zip(columns, found, strict=True) if len(each) > 1}
    kept, knots = np.array(list(varying), dtype=np.intp), list(varying.values())
    forms: Any = (kept[:0], [], False), (kept, knots, False), (kept, knots, True)
    return [_SplineTerms(own, at, sample, curved) for own, at, curved in forms]


def _all_terms(training: Training) -> list[_SplineTerms]:
    return _terms(training.features[training.live], np.arange(training.features.shape[1]))


class LinkedRegression(Expert):
    """`LinkedCurves` by penalised likelihood, with penalties that maximise the evidence.

    The location is linear in each feature or, if `curved`, a spline. The logarithm of the scale is
    linear if it is `scaled`, and else zero.
    """

    def __init__(
        self, training: Training, n_nodes: int, link: Link, curved: bool, scaled: bool
    ) -> None:
        super().__init__(training)
        self.n_nodes, self.link, self.curved, self.scaled = n_nodes, link, curved, scaled
        self._fitted: dict[bytes, LinkedCurves] = {}
        # Screening reads the outcomes, so the folds of a wide table each start afresh.
        is_wide = training.features.shape[1] > _MOST_FEATURES
        self._whole = None if is_wide else self._tuned(training.live)

    def fit(self, rows: Indices, generator: np.random.Generator) -> LinkedCurves:
        if (key := rows.tobytes()) not in self._fitted:
            problem, terms, coef, penalties = self._whole or self._tuned(rows)
            loss, gradient, parts = problem.at(coef, penalties, rows)
            factor, gain = problem.factor(parts, penalties), np.inf
            for _ in range(_MOST_STEPS):
                step = newton_step(factor, gradient)
                if gradient @ step > gain / 5:  # an old Hessian serves while progress is fast
                    factor = problem.factor(parts, penalties)
                    step = newton_step(factor, gradient)
                if (gain := float(gradient @ step)) < _TOLERANCE:
                    break
                coef, (loss, gradient, parts) = problem.descend(coef, step, loss, penalties, rows)
            count, stop = self.n_nodes, self.n_nodes + problem.n_location
            last = coef - step
            coef = last if (last[1:count] > last[: count - 1]).all() else coef
            location, log_scale = terms[0].splines(coef[count:stop]), terms[1].splines(coef[stop:])
            self._fitted[key] = LinkedCurves(self.link, coef[:count], location, log_scale)
        return self._fitted[key]

    def _tuned(
        self, rows: Indices
    ) -> tuple[IntervalLikelihood, list[_SplineTerms], Floats, Floats]:
        """The problem of all rows, with terms, a start and penalties that suit these rows."""
        data, count = self.training, self.n_nodes
        survival = kaplan_meier(data.y[rows], data.weights[rows], count)
        if data.features.shape[1] > _MOST_FEATURES:
            forms = _terms(data.features[rows], _screened(data, rows, survival))
        else:
            forms = data.shared(_all_terms)
        location, scale = terms = [forms[1 + self.curved], forms[self.scaled]]
        design = np.hstack([each.design(data.features) for each in terms])
        n_location = len(location.owners)
        problem = IntervalLikelihood(self.link, count, data.y, data.weights, design, n_location)
        families = np.concatenate([location.is_ramp, scale.is_ramp + 2])
        groups = 3 * np.concatenate([location.owners, scale.owners]) + families
        failed = np.clip(1 - survival, 1e-9, 1 - 1e-9)
        thresholds = _LINKS[self.link](failed) + 1e-3 * np.arange(count)
        coef = np.concatenate([thresholds, np.zeros(len(groups))])
        penalties = np.append(np.full(count, _THRESHOLD_PENALTY), 1 / _FIRST_VARIANCES[families])
        loss, gradient, parts = problem.at(coef, penalties, rows)
        for _ in range(_TUNING_STEPS if len(groups) else 0):
            factor = problem.factor(parts, penalties)
            step = newton_step(factor, gradient)
            coef, (loss, gradient, parts) = problem.descend(coef, step, loss, penalties, rows)
            inverse, slopes = dtrtri(factor[count:, count:])[0], coef[count:]
            known = 1 - penalties[count:] * np.einsum("ij,ij->i", inverse, inverse)
            change = 1 / _variances(slopes, known, families, groups) - penalties[count:]
            penalties[count:] += change
            gradient[count:] += change * slopes
            loss += change @ slopes**2 / 2
        return problem, terms, coef, penalties


class MeanCurve(Expert):
    """One curve for all rows: the mean of a regression's.

    Unlike Kaplan and Meier's, it is unbiased when censoring depends on the columns.
    """

    def __init__(self, regression: LinkedRegression) -> None:
        super().__init__(regression.training)
        self.regression = regression

    def fit(self, rows: Indices, generator: np.random.Generator) -> OneCurve:
        curves = self.regression.fit(rows, generator).predict(self.training.features[rows])
        weights = self.training.weights[rows]
        return OneCurve(weights @ curves / weights.sum())


def _variances(coef: Floats, known: Floats, families: Indices, groups: Indices) -> Floats:
    """MacKay's update of each group's prior variance, drawn towards that of its family.

    `known` is the share of each coefficient that the data decide.
    """

    def sums(labels: Indices) -> tuple[Any, Any]:
        return np.bincount(labels, coef**2)[labels], np.bincount(labels, np.maximum(known, 0))[
            labels
        ]

    (squares, count), (own_squares, own_count) = sums(families), sums(groups)
    shared = (squares + 1e-8) / (count + 1e-3)
    return (own_squares + _POOLING * shared) / (own_count + _POOLING)


def _screened(data: Training, rows: Indices, survival: Floats) -> Indices:
    """The features that go most with these rows' martingale residuals."""
    y, weights, features = data.y[rows], data.weights[rows], data.features[rows]
    expected = np.interp(y[:, 0], np.arange(len(survival) + 1), -np.log(np.r_[1.0, survival]))
    residuals = y[:, 1] - expected
    residuals = weights * (residuals - np.average(residuals, weights=weights))
    strengths = np.abs(residuals @ features) / (features.std(axis=0) + 1e-3)
    return np.sort(np.argsort(-strengths)[: int(np.clip(y[:, 1].sum() / 5, 1, _MOST_FEATURES))])
