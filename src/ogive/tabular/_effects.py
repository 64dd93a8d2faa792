"""Partial dependence: how the prediction moves with each column."""

from dataclasses import dataclass

import numpy as np

from ogive._typing import Floats, Indices
from ogive.columns import Labels, Times, Values
from ogive.tabular._model import STACK, Member, TableEncoder, TableModel
from ogive.tabular._predictors import Features, Interactions
from ogive.tabular._pricing import RateModel
from ogive.tabular._survival import SurvivalModel


@dataclass(frozen=True)
class Effect:
    """The prediction with one column set to each of `values`, averaged over typical rows.

    `centre` is where the prediction lies, and `spread` how far from there the outcome falls on
    average. Both are in the outcome's units.
    """

    values: np.ndarray
    centre: Floats
    spread: Floats


def partial_dependence(
    model: TableModel | SurvivalModel | RateModel,
    encoder: TableEncoder,
    background: Features,
    column: int,
    values: Values,
) -> Effect:
    """The mean prediction over the `background` rows, with one column at each of `values`."""
    rows = np.tile(background, (len(values), 1, 1))
    for place, feature in enumerate(
        encoder.encoders[column].encode(values), encoder.starts[column]
    ):
        rows[:, :, place] = feature[:, None]
    answers = _location_and_scale(model, rows.reshape(-1, rows.shape[2]))
    centre, spread = np.reshape(answers, (2, len(values), -1)).mean(axis=2)
    if isinstance(values, Times):
        return Effect(values.clock.astype("datetime64[s]"), centre, spread)
    return Effect(
        np.array(values.names, dtype=object) if isinstance(values, Labels) else values,
        centre,
        spread,
    )


def interacting_columns(model: TableModel, encoder: TableEncoder) -> list[Indices]:
    """The pairs of columns whose products the pairwise expert uses."""
    pairs = {}
    for member in model.stack.members.values():
        if isinstance(member, Member) and isinstance(member.predictor, Interactions):
            assert member.features is not None
            for features in member.features.columns[member.predictor.products.pairs.T]:
                columns = encoder.columns_of(features)
                pairs[tuple(columns)] = columns
    return [columns for columns in pairs.values() if len(columns) == 2]


def _location_and_scale(
    model: TableModel | SurvivalModel | RateModel, features: Features
) -> tuple[Floats, Floats]:
    """Both in the outcome's units, with the spikes counted in."""
    if isinstance(model, SurvivalModel | RateModel):
        return model.location_and_scale(features)
    predictions = model.predict(features, None)
    transformed = predictions.locations[STACK] + np.outer([-1, 0, 1], predictions.scale)
    below, middle, above = np.clip(model.stack.target.backward(transformed), *model.bounds)
    chances = model.chances(features, predictions)
    values, rest = np.array([spike.value for spike in model.spikes]), 1 - chances.sum(axis=1)
    location = rest * middle + chances @ values
    scale = rest * (np.abs(above - location) + np.abs(below - location)) / 2
    return location, scale + np.sum(chances * np.abs(values - location[:, None]), axis=1)
