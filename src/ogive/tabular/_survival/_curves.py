"""Fitted survival curves, as data. Each predictor gives P(T > t) at the nodes of a `TimeGrid`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.storage import base_schema, schema
from ogive.tabular._model import STACK, Stack
from ogive.tabular._predictors import Features, Splines, TreeSum

Link: TypeAlias = Literal["cloglog", "logit", "probit"]

_BLOCK = 256


def cumulative_hazard(link: Link, z: Floats) -> Floats:
    """Minus the logarithm of the chance that the link's standard distribution exceeds z."""
    if link == "cloglog":
        return np.exp(np.minimum(z, 100))
    return np.logaddexp(0, z) if link == "logit" else -log_ndtr(-z)


def product_limit(counts: Floats, prior: float) -> Floats:
    """Kaplan-Meier curves from (..., nodes + 1, 2) counts of censorings and events at each node.

    Events of total weight `prior` are spread over the nodes, so that none is ruled out.
    """
    censored, events = counts[..., 1:, 0], counts[..., 1:, 1]
    at_risk = np.cumsum((censored + events)[..., ::-1], axis=-1)[..., ::-1]
    events = events + prior / at_risk.shape[-1]
    return np.cumprod(1 - events / (at_risk + 2 * prior), axis=-1)


@base_schema("tabular.SurvivalPredictor")
class SurvivalPredictor(ABC):
    """A function from features to a survival curve for each row."""

    @abstractmethod
    def predict(self, features: Features) -> Floats:
        """Shape (rows, nodes)."""

    def selected(self) -> Indices:
        """The features of its regression, if it has one."""
        return np.empty(0, dtype=np.intp)


@schema("tabular.OneCurve", survival="float[:]")
@dataclass
class OneCurve(SurvivalPredictor):
    """The same curve for every row."""

    survival: Floats

    def predict(self, features: Features) -> Floats:
        return np.tile(self.survival, (len(features), 1))


@schema("tabular.MeanCurves", members="list[tabular.SurvivalPredictor]")
@dataclass
class MeanCurves(SurvivalPredictor):
    """The mean of several predictors' curves."""

    members: list[SurvivalPredictor]

    def predict(self, features: Features) -> Floats:
        return np.mean([member.predict(features) for member in self.members], axis=0)


@schema(
    "tabular.LinkedCurves",
    link="'cloglog' | 'logit' | 'probit'",
    thresholds="float[:]",
    location="tabular.Splines",
    log_scale="tabular.Splines",
)
@dataclass
class LinkedCurves(SurvivalPredictor):
    """`link(P(T <= node)) = (threshold - location) / scale`. Cox's model has the cloglog link."""

    link: Link
    thresholds: Floats
    location: Splines
    log_scale: Splines

    def cumulative_hazards(self, features: Features) -> Floats:
        """Minus the logarithm of `predict`."""
        gaps = self.thresholds - self.location.predict(features)[:, None]
        log_scales = np.maximum(self.log_scale.predict(features), -100)  # for a wild row
        return cumulative_hazard(self.link, gaps * np.exp(-log_scales)[:, None])

    def predict(self, features: Features) -> Floats:
        return np.exp(-self.cumulative_hazards(features))

    def selected(self) -> Indices:
        return self.location.columns


@schema(
    "tabular.BoostedCurves",
    start="tabular.LinkedCurves",
    trees="tabular.TreeSum",
    steps="float32[:, :]",
    periods="int[:]",
)
@dataclass
class BoostedCurves(SurvivalPredictor):
    """The hazards of `start`, with `steps[leaf, period]` added to their logarithms by each tree.

    `periods` has the period of the interval that ends at each node.
    """

    start: LinkedCurves
    trees: TreeSum
    steps: NDArray[np.float32]
    periods: Indices

    def predict(self, features: Features) -> Floats:
        hazards = np.diff(self.start.cumulative_hazards(features), axis=1, prepend=0)
        shifts = np.zeros((len(features), self.steps.shape[1]))
        _add_steps(_leaves(self.trees, self.start.location, features), self.steps, shifts)
        return np.exp(-np.cumsum(hazards * np.exp(shifts)[:, self.periods], axis=1))


@schema(
    "tabular.ForestCurves",
    index="tabular.Splines",
    trees="tabular.TreeSum",
    starts="int[:]",
    cells="int[:]",
    n_nodes="int",
    prior="float",
)
@dataclass
class ForestCurves(SurvivalPredictor):
    """The Kaplan-Meier curve of the outcomes in a row's leaves, where each leaf counts equally.

    A leaf's outcomes are `cells[starts[leaf]:starts[leaf + 1]]`, each as `2 * node + event`.
    """

    index: Splines
    trees: TreeSum
    starts: NDArray[np.integer]
    cells: NDArray[np.integer]
    n_nodes: int
    prior: float

    def predict(self, features: Features) -> Floats:
        counts = np.zeros((len(features), 2 * self.n_nodes + 2))
        _count_cells(_leaves(self.trees, self.index, features), self.starts, self.cells, counts)
        return product_limit(counts.reshape(len(features), self.n_nodes + 1, 2), self.prior)


@schema("tabular.StackedCurves", stack="tabular.Stack", curves="tabular.SurvivalPredictor")
@dataclass
class StackedCurves(SurvivalPredictor):
    """`curves` of the features, with the location of a table model's `stack` put before them."""

    stack: Stack
    curves: SurvivalPredictor

    def predict(self, features: Features) -> Floats:
        location = self.stack.predict(features, None).locations[STACK]
        return self.curves.predict(with_first(location, features))


def with_first(column: Floats, features: Features) -> Features:
    """The features, after one more."""
    return np.column_stack([column.astype(np.float32), features])


def _leaves(trees: TreeSum, index: Splines, features: Features) -> NDArray[np.int32]:
    """(trees, rows) leaves. The first feature is the `index`, so that cuts can be oblique."""
    return trees.leaves(with_first(index.predict(features), features))


@kernel
def _count_cells(leaves: Any, starts: Any, cells: Any, counts: Any) -> None:
    # A block of rows goes through one tree at a time, so that both stay in the cache.
    for first in range(0, len(counts), _BLOCK):
        for tree in range(len(leaves)):
            for row in range(first, min(first + _BLOCK, len(counts))):
                start, stop = starts[leaves[tree, row]], starts[leaves[tree, row] + 1]
                share = 1 / (len(leaves) * (stop - start))
                for k in range(np.uint64(start), np.uint64(stop)):
                    counts[np.uint64(row), cells[k]] += share


@kernel
def _add_steps(leaves: Any, steps: Any, shifts: Any) -> None:
    for tree in range(len(leaves)):
        for row in range(len(shifts)):
            leaf = np.uint64(leaves[tree, row])
            for period in range(steps.shape[1]):
                shifts[row, period] += steps[leaf, period]
