"""The fitted model: from features to a mixture of a few components and spikes."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ogive._estimator import CVCurve, Summary, format_table
from ogive._jit import kernel
from ogive._typing import Floats, Indices, Rows
from ogive.distributions import Distribution, Mixture, Quantiles, unchecked
from ogive.storage import schema
from ogive.tabular._model._components import Component
from ogive.tabular._model._description import ColumnFindings, Scores, prose
from ogive.tabular._model._interface import OutcomeModel, Parameters
from ogive.tabular._model._recalibration import KnotAdjustment, OutcomeMap
from ogive.tabular._model._scale import ConstantScale, ScaleModel
from ogive.tabular._model._spikes import Spike
from ogive.tabular._model._stack import STACK, Member, Predictions, Stack
from ogive.tabular._predictors import Features, Interactions

_SCALES = {"sqrt": "square-root", "log": "log", "asinh": "inverse hyperbolic sine"}


@schema(
    "tabular.KnotLayout",
    levels="float[:]",
    far_levels="float[:]",
    far_reach="float[:]",
    limits="tuple[float, float]",
    stretch="float",
)
@dataclass
class KnotLayout:
    """How a component's quantiles become the knots of a piecewise-linear CDF, within `limits`.

    They are moved `stretch` times as far from the median, and placed at `levels`. So that a
    surprising outcome still has a density, each tail then goes on to `far_levels`, by `far_reach`
    times the outermost quantile's distance from the median.
    """

    levels: Floats
    far_levels: Floats
    far_reach: Floats
    limits: tuple[float, float]
    stretch: float = 1.0

    @property
    def n_knots(self) -> int:
        return len(self.levels) + 2 * len(self.far_levels)

    @cached_property
    def knot_levels(self) -> Floats:
        return np.r_[self.far_levels, self.levels, 1 - self.far_levels[::-1]]

    def knots(self, quantiles: list[Floats]) -> Floats:
        """(rows, components, knots) values, from each component's (rows, levels) quantiles."""
        knots = np.empty((len(quantiles[0]), len(quantiles), self.n_knots))
        low, high = map(float, self.limits)
        for place, values in enumerate(quantiles):
            if self.stretch != 1:
                median = values[:, [len(self.levels) // 2]]
                values = median + self.stretch * (values - median)
            _fill_knots(np.ascontiguousarray(values), self.far_reach, low, high, place, knots)
        return knots

    def distributions(self, knots: Floats, are_valid: bool = False) -> Distribution:
        """The distributions through these knots, which may be known to be finite and in order."""
        if are_valid:
            return unchecked(Quantiles, knots.shape[:-1], levels=self.knot_levels, values=knots)
        return Quantiles(self.knot_levels, knots)


@schema(
    "tabular.TableModel",
    stack="tabular.Stack",
    scale="tabular.Scale | tabular.ConstantScale",
    components="dict[str, tabular.Component]",
    weights="float[:]",
    layout="tabular.KnotLayout",
    bounds="tuple[float, float]",
    adjustment="tabular.KnotAdjustment | None",
    outcome_map="tabular.OutcomeMap | None",
    cv_curve="estimator.CVCurve | None",
    spikes="list[tabular.Spike]",
    least_rest="float | None",
    outliers="tuple[float, float, float] | None",
)
@dataclass
class TableModel(OutcomeModel):
    """A hurdle model: the chance of each of the `spikes`, and a mixture for the other outcomes.

    The mixture's knots go through the `adjustment`, and the mixture through the `outcome_map`. Each
    spike's chance is among the outcomes that are no earlier spike. If `least_rest` is given, each
    is among all outcomes instead, and they are scaled down to leave about that much.
    `outliers` is (chance, low, high): with that chance, any row's outcome is even on that range.
    """

    stack: Stack
    scale: ScaleModel | ConstantScale
    components: dict[str, Component]
    weights: Floats
    layout: KnotLayout
    bounds: tuple[float, float]
    adjustment: KnotAdjustment | None = None
    outcome_map: OutcomeMap | None = None
    cv_curve: CVCurve | None = None
    spikes: list[Spike] = field(default_factory=list)
    least_rest: float | None = None
    outliers: tuple[float, float, float] | None = None

    def shares(self) -> dict[str, float]:
        """The mean weight of each spike and component, heaviest first."""
        shares = {f"exactly {spike.value:.12g}": spike.share for spike in self.spikes}
        rest = self.weights * (1 - sum(shares.values()))
        shares |= dict(zip(self.components, rest.tolist(), strict=True))
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def drop_unused(self) -> None:
        """Forget the components that have no weight, and the members that only they need."""
        used = np.flatnonzero(self.weights)
        self.components = dict(list(self.components.items())[k] for k in used)
        self.weights = self.weights[used]
        self.stack.keep({component.source for component in self.components.values()})

    @property
    def needs_table(self) -> bool:
        return any(member.needs_table for member in self.stack.members.values())

    def parameters(self, features: Features, exposure: Floats | None, table: Rows) -> Parameters:
        """The knots and the spikes' chances, as if every row were familiar."""
        if not len(features):
            knots = np.empty((0, len(self.weights), self.layout.n_knots))
            return knots, np.empty((0, len(self.spikes)))
        predictions = self.predict(features, table)
        return self.knots(predictions), self.chances(features, predictions)

    def distribution(self, parameters: Parameters) -> Distribution:
        return self.mixture(*parameters)

    def predict(self, features: Features, table: Rows) -> Predictions:
        """The stack's predictions, with their scale."""
        predictions = self.stack.predict(features, table)
        predictions.scale = self.scale.predict(features, self.stack.signals(predictions))
        return predictions

    def knots(self, predictions: Predictions) -> Floats:
        """(rows, components, knots) values."""
        target = self.stack.target
        return self.layout.knots(
            [c.quantiles(predictions, target) for c in self.components.values()]
        )

    def chances(self, features: Features, predictions: Predictions) -> Floats:
        """(rows, spikes) probabilities."""
        chances = np.empty((len(features), len(self.spikes)))
        for place, spike in enumerate(self.spikes):
            chances[:, place] = spike.chance(features, predictions.locations[STACK])
        return self.overall(chances)

    def overall(self, chances: Floats) -> Floats:
        """Each spike's chance among all outcomes, from what its own stack predicts."""
        if self.least_rest is not None:
            return chances / np.maximum(chances.sum(axis=1, keepdims=True) + self.least_rest, 1)
        if chances.shape[1] < 2:
            return chances
        overall = chances.copy()
        overall[:, 1:] *= np.multiply.accumulate(1 - chances[:, :-1], axis=1)
        return overall

    def mixture(
        self, knots: Floats, chances: Floats | None = None, weights: Floats | None = None
    ) -> Distribution:
        """The rows' distributions. `weights` can give each row its own for the components."""
        weights = self.weights if weights is None else weights
        are_valid, line = False, self.outcome_map
        if self.adjustment is not None:
            knots = self.adjustment(knots, weights, self.layout.knot_levels)[0]
            are_valid = math.isfinite(np.add.reduce(knots, None))  # it leaves them in order
        if chances is not None and self.spikes:
            flat = np.empty((*chances.shape, knots.shape[2]))
            for place, spike in enumerate(self.spikes):
                flat[:, place] = line.point_of(spike.value) if line else spike.value
            rest = np.maximum(1 - np.add.reduce(chances, 1, keepdims=True), 0)
            knots = np.concatenate([knots, flat], axis=1)
            weights = np.concatenate([rest * weights, chances], axis=1)
        if self.outliers:
            chance, low, high = self.outliers
            even, own = np.empty_like(knots[:, :1]), np.empty((*weights.shape[:-1], 1))
            even[:], own[:] = low + (high - low) * self.layout.knot_levels, chance
            knots = np.concatenate([knots, even], axis=1)
            weights = np.concatenate([(1 - chance) * weights, own], axis=-1)
        if knots.shape[1] == 1:  # its quantiles are far cheaper to read than a mixture's
            mixture = self.layout.distributions(knots[:, 0], are_valid)
        else:
            mixture = Mixture(self.layout.distributions(knots, are_valid), weights)
        return line(mixture) if line else mixture

    def location_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        """Both in the outcome's units, with the spikes counted in."""
        predictions = self.predict(features, None)
        transformed = predictions.locations[STACK] + np.outer([-1, 0, 1], predictions.scale)
        below, middle, above = np.clip(self.stack.target.backward(transformed), *self.bounds)
        chances = self.chances(features, predictions)
        values, rest = np.array([spike.value for spike in self.spikes]), 1 - chances.sum(axis=1)
        location = rest * middle + chances @ values
        scale = rest * (np.abs(above - location) + np.abs(below - location)) / 2
        return location, scale + np.sum(chances * np.abs(values - location[:, None]), axis=1)

    def interactions(self) -> list[Indices]:
        """The pairs of features whose products the pairwise expert uses."""
        pairs: list[Indices] = []
        for member in self.stack.members.values():
            if isinstance(member, Member) and isinstance(member.predictor, Interactions):
                assert member.features is not None
                pairs.extend(member.features.columns[member.predictor.products.pairs.T])
        return pairs

    def describe(self, scores: Scores | None, findings: ColumnFindings) -> Summary:
        """How well the model does, what moves it, what it can predict, and how it is built."""
        shares = ((name, round(share, 3)) for name, share in self.shares().items())
        components = format_table(["component", "weight"], shares)
        if scores is None:
            reason = "The outcome is constant or has too few rows, so the columns are not used."
            parts = [prose(reason, *self._support()), components]
        else:
            blend = sorted(self.stack.weights.items(), key=lambda item: -item[1])
            parts = [
                prose(*scores.sentences(), *findings.forwards),
                findings.effects,
                prose(*findings.pairs, *self._support()),
                prose(self._construction()),
                format_table(["expert", "weight"], ((name, round(w, 3)) for name, w in blend)),
                components,
            ]
        return Summary("\n\n".join(filter(None, ["DistributionRegressor", *parts])))

    def _support(self) -> list[str]:
        low, high = self.bounds
        notes = [
            f"The chance of exactly {spike.value:.12g} has a model of its own."
            for spike in self.spikes
        ]
        if low == 0:
            notes.append("The outcome is never negative, so no quantile is negative.")
        elif np.isfinite(low):
            notes.append(f"No quantile is below {low:g}.")
        if np.isfinite(high):
            notes.append(f"No quantile is above {high:g}.")
        if self.outcome_map is not None:
            values = self.outcome_map.values
            if np.mean(np.diff(values) == 0) > 0.45 and len(values) > 4:
                notes.append(
                    "Outcomes repeat, so predictions put their weight on the values that they take."
                )
        return notes

    def _construction(self) -> str:
        scale = _SCALES.get(self.stack.target.kind)
        return (
            f"Each prediction is centred on a weighted average, the stack, of the experts below"
            f"{f', which work on the {scale} scale' if scale else ''}. Its shape is a mixture of "
            "the components below."
        )


@kernel
def _fill_knots(
    values: Floats, reach: Floats, least: float, most: float, place: int, knots: Floats
) -> None:
    far, count = len(reach), values.shape[1]
    for row in range(len(values)):
        low, median, high = values[row, 0], values[row, count // 2], values[row, count - 1]
        reached = least  # a running maximum, against rounding
        for k in range(count + 2 * far):
            if k < far:
                value = low + reach[k] * (low - median)
            elif k < far + count:
                value = values[row, k - far]
            else:
                value = high + reach[count + 2 * far - 1 - k] * (high - median)
            reached = max(reached, value)
            knots[row, place, k] = min(reached, most)
