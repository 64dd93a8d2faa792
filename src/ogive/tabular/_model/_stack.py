"""The location of a prediction: a stack, or convex blend, of the experts' predictors."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ogive._checks import finite_floats
from ogive._jit import kernel
from ogive._typing import Floats, Indices, Rows
from ogive.storage import schema
from ogive.tabular._model._transforms import FeatureTransform, TargetTransform, within
from ogive.tabular._predictors import FeaturePredictor, Features, Forest, added

if TYPE_CHECKING:  # it needs scikit-learn, as the user's own models do
    from ogive.crossfit import FittedModel

STACK = "stack"


@dataclass
class Predictions:
    """What the members of a stack predict for some rows, by the member's name.

    `locations` holds every member and the `STACK` itself, on the stack's transformed scale.
    `draws` holds outcomes of similar training rows, and `quantiles` the forecasts of users'
    models, both in the outcome's units. `scale` is the expected absolute error of the stack.
    """

    locations: dict[str, Floats] = field(default_factory=dict)
    draws: dict[str, Floats] = field(default_factory=dict)
    quantiles: dict[str, Floats] = field(default_factory=dict)
    scale: Floats = field(default_factory=lambda: np.empty(0))

    def __getitem__(self, rows: Any) -> "Predictions":
        locations, draws, quantiles = (
            {name: values[rows] for name, values in part.items()}
            for part in (self.locations, self.draws, self.quantiles)
        )
        return Predictions(
            locations, draws, quantiles, self.scale[rows] if self.scale.size else self.scale
        )


@schema(
    "tabular.Member",
    predictor="tabular.Predictor",
    features="tabular.FeatureTransform | None",
    target="tabular.TargetTransform",
)
@dataclass
class Member:
    """A predictor, with the transforms of the features and of the outcome that it learnt on."""

    needs_table: ClassVar[bool] = False

    predictor: FeaturePredictor
    features: FeatureTransform | None
    target: TargetTransform

    def predict(self, name: str, inputs: Features, table: Rows, into: Predictions) -> Floats:
        """The location on the scale of `target`, from `features`. A forest adds draws to `into`."""
        if type(self.predictor) is not Forest:
            return self.predictor.predict(inputs)
        location, into.draws[name] = self.predictor.predict_with_draws(inputs)
        return location


@schema("tabular.UserMember", model="crossfit.FittedModel", levels="float[:]")
@dataclass
class UserMember:
    """A fitted model of the user's, which gets the table as it was given."""

    needs_table: ClassVar[bool] = True
    features: ClassVar[None] = None
    target: ClassVar[TargetTransform] = TargetTransform("identity")

    model: "FittedModel"
    levels: Floats

    def predict(self, name: str, inputs: Features, table: Rows, into: Predictions) -> Floats:
        """The location. A probabilistic model also adds its quantiles at `levels` to `into`."""
        location, quantiles = self.forecast(table)
        if quantiles is not None:
            into.quantiles[name] = quantiles
        return location

    def forecast(self, table: Rows) -> tuple[Floats, Floats | None]:
        """The prediction and None, or from a probabilistic model the median and the quantiles."""
        if (distribution := self.model.distribution(table)) is None:
            return self.model.predict(table), None
        quantiles = finite_floats(
            distribution.quantiles(self.levels), f"The predictions of {self.model.name}"
        )
        return quantiles[:, len(self.levels) // 2], quantiles


@schema(
    "tabular.Stack",
    target="tabular.TargetTransform",
    limits="tuple[float, float]",
    members="dict[str, tabular.Member | tabular.UserMember]",
    weights="dict[str, float]",
    least_disagreement="float",
    draw_levels="dict[str, float[:]]",
)
@dataclass
class Stack:
    """Members by name, and the weights of those in the blend.

    Locations are on the scale of `target`, and within `limits`. The other fields shape `signals`.
    """

    target: TargetTransform
    limits: tuple[float, float]
    members: dict[str, Member | UserMember] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    least_disagreement: float = 0.0
    draw_levels: dict[str, Floats] = field(default_factory=dict)

    def predict(self, features: Features, table: Rows) -> Predictions:
        """Ask every member about these rows. With no table, users' models are held at the mean."""
        predictions, inputs = Predictions(), {id(None): features}  # members share transforms
        locations = np.zeros((len(self.members), len(features)))
        for place, (name, member) in enumerate(self.members.items()):
            if (key := id(member.features)) not in inputs and member.features:
                inputs[key] = member.features(features)
            if table is not None or not member.needs_table:
                location = member.predict(name, inputs[key], table, predictions)
                locations[place] = self._rescaled(location, member.target)
        locations = within(locations, *self.limits)
        # Iterating over an array ends in an exception, whose message is slow to make.
        predictions.locations = {name: locations[k] for k, name in enumerate(self.members)}
        predictions.locations[STACK] = self.blend(predictions)
        return predictions

    def on_own_scale(self, location: Floats, target: TargetTransform) -> Floats:
        """A location that is on the scale of `target`, moved to the stack's."""
        return within(self._rescaled(location, target), *self.limits)

    def _rescaled(self, location: Floats, target: TargetTransform) -> Floats:
        if target is self.target or target == self.target:
            return location
        return self.target.forward(target.backward(location))

    def blend(self, predictions: Predictions) -> Floats:
        """The weighted mean of the members' locations."""
        locations = predictions.locations
        return added([weight * locations[name] for name, weight in self.weights.items()])

    def _blended(self, predictions: Predictions) -> tuple[Floats, Floats]:
        """(members, rows) locations, and a column of weights. In a fit each row may have one."""
        locations = np.array([predictions.locations[name] for name in self.weights])
        return locations, np.array([*self.weights.values()], float).reshape(len(locations), -1)

    def signals(self, predictions: Predictions) -> Features:
        """Hints of how wrong the stack may be.

        They are its location, how far its members are from there, and how far a forest's draws are.
        """
        location = np.ascontiguousarray(predictions.locations[STACK])
        signals = np.empty((len(location), 2 + len(self.draw_levels)), dtype=np.float32)
        signals[:, 0], least = location, float(self.least_disagreement)
        _mean_distance(*self._blended(predictions), location, least, signals, 1)
        for place, (name, levels) in enumerate(self.draw_levels.items(), 2):
            draws = predictions.draws[name]
            key = name, draws.shape[1]
            if key not in self._picks:
                even = np.full((len(levels), 1), 1 / len(levels))
                self._picks[key] = (levels * draws.shape[1]).astype(np.intp), even
            ranks, even = self._picks[key]
            picked = self.target.forward(np.ascontiguousarray(draws.take(ranks, 1).T))
            _mean_distance(picked, even, location, 0.0, signals, place)
        return signals

    @cached_property
    def _picks(self) -> dict[tuple[str, int], tuple[Indices, Floats]]:
        """For a forest and its number of draws, those at its `draw_levels`, and equal weights."""
        return {}

    def keep(self, names: set[str]) -> None:
        """Drop every member that is neither in the blend nor named."""
        needed = {*self.weights, *names} - {STACK}
        self.members = {name: self.members[name] for name in sorted(needed)}


@kernel
def _mean_distance(
    values: Floats, weights: Floats, centres: Floats, least: float, out: Features, place: int
) -> None:
    """Fill a column of `out`. `weights` has a column for each of `values`, or one for them all."""
    for row in range(len(out)):
        total, own = 0.0, row if weights.shape[1] > 1 else 0
        for k in range(len(values)):
            total += weights[k, own] * abs(values[k, row] - centres[row])
        out[row, place] = least if total < least else total
