"""Experts that give every node a threshold and every row a location, as Cox's model does.

Their `training.y` is what `TimeGrid.outcomes` gives.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, logit, ndtri

from ogive._typing import Floats, Indices
from ogive.crossfit import Expert, Training
from ogive.tabular._pooling import pooled
from ogive.tabular._predictors import Features, Splines
from ogive.tabular._survival._curves import (
    Link,
    LinkedCurves,
    OneCurve,
    cumulative_hazard,
    product_limit,
)

_MOST_FEATURES = 100
_KNOT_LEVELS = np.array([0.002, 0.1, 0.3, 0.5, 0.7, 0.9, 0.998])
_BARRIER = 0.1  # events added to each interval, which keep the thresholds in order
_THRESHOLD_PENALTY = 1e-3
_FIRST_VARIANCES = np.array([0.1, 0.02, 0.005])  # of slopes, bends, and slopes of the log scale
_POOLING = 2.0  # how many coefficients a family's variance counts for in each of its features'
_TUNING_STEPS = 7
_MOST_STEPS = 50
_TOLERANCE = 0.02  # of the log likelihood, before a last step that squares it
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


@dataclass
class _SplineTerms:
    """For each of `columns`, a centred line and any ramps, by their `heights` at its `knots`."""

    columns: Indices
    knots: list[Floats]
    heights: list[Floats]

    @classmethod
    def of(cls, features: Features, columns: Indices, curved: bool) -> "_SplineTerms":
        terms, kept = cls(columns, [], []), []
        sample = features[:: len(features) // 5_000 + 1, columns]
        for column, values in zip(columns, np.sort(sample.T), strict=True):
            knots = np.unique(pooled(values)[(_KNOT_LEVELS * len(values)).astype(int)])
            knots = knots if curved else np.unique(knots[[0, -1]])
            if len(knots) > 1:
                ramps = np.tri(len(knots)).T[1 if len(knots) > 2 else 2 :]
                heights = np.vstack([knots, ramps])
                means = [np.interp(values, knots, each).mean() for each in heights]
                kept.append(column)
                terms.knots.append(knots)
                terms.heights.append(heights - np.array(means)[:, None])
        terms.columns = np.array(kept, dtype=np.intp)
        return terms

    @property
    def sizes(self) -> list[int]:
        return [len(each) for each in self.heights]

    def design(self, features: Features) -> Floats:
        """(terms, rows)."""
        parts = zip(self.columns, self.knots, self.heights, strict=True)
        terms = [np.interp(features[:, k], knots, each) for k, knots, own in parts for each in own]
        return np.reshape(terms, (len(terms), len(features)))

    def splines(self, coef: Floats) -> Splines:
        parts = zip(np.split(coef, np.cumsum(self.sizes, dtype=int)), self.heights, strict=False)
        return Splines(0.0, self.columns, self.knots, [own @ heights for own, heights in parts])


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
            problem = problem.of_rows(rows)
            for _ in range(_MOST_STEPS):
                coef, gain, _ = problem.newton_step(coef, penalties)
                if gain < _TOLERANCE:
                    break
            thresholds, *parts = problem.split(coef)
            location, log_scale = (t.splines(c) for t, c in zip(terms, parts, strict=True))
            self._fitted[key] = LinkedCurves(self.link, thresholds, location, log_scale)
        return self._fitted[key]

    def _tuned(
        self, rows: Indices
    ) -> tuple["_IntervalLikelihood", list[_SplineTerms], Floats, Floats]:
        """The problem of all rows, with terms, a start and penalties that suit these rows."""
        data, count = self.training, self.n_nodes
        survival = kaplan_meier(data.y[rows], data.weights[rows], count)
        features, columns = data.features[rows], screened(data, rows, survival)
        terms = [
            _SplineTerms.of(features, columns, self.curved),
            _SplineTerms.of(features, columns if self.scaled else columns[:0], False),
        ]
        designs = [each.design(data.features) for each in terms]
        problem = _IntervalLikelihood(self.link, count, data.y, data.weights, *designs)
        kinds = [min(k, 1) for size in terms[0].sizes for k in range(size)] + [2] * len(designs[1])
        owners = np.concatenate([np.repeat(each.columns, each.sizes) for each in terms])
        families = np.array(kinds, dtype=np.intp)
        groups = np.unique(3 * owners + families, return_inverse=True)[1]
        failed = np.clip(1 - survival, 1e-9, 1 - 1e-9)
        coef = np.r_[_LINKS[self.link](failed) + 1e-3 * np.arange(count), np.zeros(len(groups))]
        penalties = np.r_[np.full(count, _THRESHOLD_PENALTY), 1 / _FIRST_VARIANCES[families]]
        own = problem.of_rows(rows)
        for _ in range(_TUNING_STEPS):
            coef, _, factor = own.newton_step(coef, penalties)
            known = 1 - penalties * np.diag(cho_solve(factor, np.eye(len(coef))))
            penalties[count:] = 1 / _variances(coef[count:], known[count:], families, groups)
        return problem, terms, coef, penalties


def _variances(coef: Floats, known: Floats, families: Indices, groups: Indices) -> Floats:
    """MacKay's update of each group's prior variance, drawn towards that of its family.

    `known` is the share of each coefficient that the data decide.
    """

    def sums(labels: Indices) -> tuple[Any, Any]:
        return np.bincount(labels, coef**2)[labels], np.bincount(labels, known.clip(0))[labels]

    (squares, count), (own_squares, own_count) = sums(families), sums(groups)
    shared = (squares + 1e-8) / (count + 1e-3)
    return (own_squares + _POOLING * shared) / (own_count + _POOLING)


def screened(data: Training, rows: Indices, survival: Floats) -> Indices:
    """The features, or of many those that go most with these rows' martingale residuals."""
    if data.features.shape[1] <= _MOST_FEATURES:
        return np.arange(data.features.shape[1])
    y, weights, features = data.y[rows], data.weights[rows], data.features[rows]
    expected = np.interp(y[:, 0], np.arange(len(survival) + 1), -np.log(np.r_[1.0, survival]))
    residuals = y[:, 1] - expected
    residuals = weights * (residuals - np.average(residuals, weights=weights))
    strengths = np.abs(residuals @ features) / (features.std(axis=0) + 1e-3)
    return np.sort(np.argsort(-strengths)[: int(np.clip(y[:, 1].sum() / 5, 1, _MOST_FEATURES))])


def _hazards(link: Link, z: Floats) -> tuple[Floats, Floats, Floats]:
    """The link's cumulative hazard, and its first two derivatives."""
    total = cumulative_hazard(link, z)
    if link == "cloglog":
        return total, total, total
    if link == "logit":
        hazard = expit(z)
        return total, hazard, hazard * (1 - hazard)
    hazard = np.exp(total - z * z / 2) / np.sqrt(2 * np.pi)
    return total, hazard, hazard * (hazard - z)


class _IntervalLikelihood:
    """Minus the log likelihood of the interval that holds each event, or of outlasting a censoring.

    Arrays of shape (2, rows) are for the nodes before and after each row's time. The coefficients
    are the thresholds, then those of the `location` design, then those of the `scale` design.
    """

    def __init__(
        self, link: Link, n_nodes: int, y: Floats, weights: Floats, *designs: Floats
    ) -> None:
        self.link, self.n_nodes, self.y, self.weights = link, n_nodes, y, weights
        self.location, self.scale = designs
        self.event = y[:, 1] > 0
        before = np.minimum(y[:, 0] - self.event, n_nodes - 1).astype(np.intp)
        self.share, self.begun = y[:, 0] - before, before > 0
        self.nodes = np.array([np.maximum(before - 1, 0), before])
        self._last: tuple[Floats, Any] | None = None

    def of_rows(self, rows: Indices) -> "_IntervalLikelihood":
        designs = self.location.take(rows, axis=1), self.scale.take(rows, axis=1)
        return _IntervalLikelihood(
            self.link, self.n_nodes, self.y[rows], self.weights[rows], *designs
        )

    def split(self, coef: Floats) -> tuple[Floats, Floats, Floats]:
        stop = self.n_nodes + len(self.location)
        return coef[: self.n_nodes], coef[self.n_nodes : stop], coef[stop:]

    def newton_step(self, coef: Floats, penalties: Floats) -> tuple[Floats, float, Any]:
        """Better coefficients, the gain that was expected, and the Hessian's Cholesky factor."""
        loss, state = self._last[1] if self._last and self._last[0] is coef else self._loss(coef)
        gradient, hessian = self._derivatives(coef, *state)
        gradient += penalties * coef
        factor = cho_factor(hessian + np.diag(penalties + 1e-10 * np.diag(hessian)))
        step, before = cho_solve(factor, gradient), loss + penalties @ coef**2 / 2
        for length in 0.5 ** np.arange(30):
            trial = coef - length * step
            found = self._loss(trial)
            if found[0] + penalties @ trial**2 / 2 <= before:
                self._last = trial, found
                return trial, float(gradient @ step) / 2, factor
        return coef, 0.0, factor  # no step helps, so this is the least but for rounding

    @np.errstate(all="ignore")  # a step too far gives NaN or infinity, and is then halved
    def _loss(self, coef: Floats) -> tuple[float, Any]:
        thresholds, slopes, scale_slopes = self.split(coef)
        rate = np.exp(-scale_slopes @ self.scale)
        z = (thresholds[self.nodes] - slopes @ self.location) * rate
        parts = np.array(_hazards(self.link, z))
        parts[:, 0] *= self.begun
        total, hazard, bend = parts
        drop = np.expm1(total[0] - total[1])
        mass = np.where(self.event, -drop, 1 + self.share * drop)
        odds = np.where(self.event, 1.0, -self.share) * (1 + drop) / mass
        barrier = _BARRIER * np.log(np.diff(thresholds)).sum()
        return self.weights @ (total[0] - np.log(mass)) - barrier, (z, rate, hazard, bend, odds)

    def _derivatives(
        self, coef: Floats, z: Floats, rate: Floats, hazard: Floats, bend: Floats, odds: Floats
    ) -> tuple[Floats, Floats]:
        """The gradient, and the Hessian less the terms that could make it indefinite."""
        count, rows = self.n_nodes, np.arange(len(rate))
        signed = self.weights * np.array([1 + odds, -odds])
        both = self.weights * np.maximum(odds * (1 + odds), 0)
        slope, own = signed * hazard, signed * bend + both * hazard**2
        shared = -both * hazard[0] * hazard[1]

        def by_node(values: Floats) -> Floats:
            spread = np.zeros((count, len(rows)))
            spread[self.nodes[0], rows] = values[0] * rate
            spread[self.nodes[1], rows] += values[1] * rate
            return spread

        def node_sums(values: Floats) -> Floats:
            return np.bincount(self.nodes.ravel(), values.ravel(), count).astype(float)

        gaps, differences = np.diff(coef[:count]), np.diff(np.eye(count), axis=0)
        gradient, hessian = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
        gradient[:count] = node_sums(slope * rate) - _BARRIER / gaps @ differences
        neighbours = np.bincount(self.nodes[1], shared * rate**2, count)[1:]
        hessian[:count, :count] = (
            np.diag(node_sums(own * rate**2))
            + np.diag(neighbours, 1)
            + differences.T * (_BARRIER / gaps**2) @ differences
        )
        stop = count + len(self.location)
        blocks = [(slice(count, stop), self.location, -rate), (slice(stop, None), self.scale, -z)]
        for k, (places, design, moves) in enumerate(blocks[: 1 + bool(len(self.scale))]):
            pulls = own * moves + shared * np.broadcast_to(moves, z.shape)[::-1]
            gradient[places] = design @ (slope * moves).sum(axis=0)
            hessian[:count, places] = by_node(pulls) @ design.T
            rooted = design * np.sqrt((pulls * moves).sum(axis=0).clip(0))
            hessian[places, places] = rooted @ rooted.T
            if k:
                hessian[count:stop, places] = self.location @ (design * -rate * pulls.sum(0)).T
        return gradient, hessian  # only the upper triangle is whole, and only that is read
