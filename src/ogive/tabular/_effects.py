"""Partial dependence: how the prediction moves with each column."""

from dataclasses import dataclass

import numpy as np

from ogive._typing import Floats
from ogive.columns import Labels, Times, Values
from ogive.tabular._model import OutcomeModel, TableEncoder
from ogive.tabular._predictors import Features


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
    model: OutcomeModel,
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
    answers = model.location_and_scale(rows.reshape(-1, rows.shape[2]))
    centre, spread = np.reshape(answers, (2, len(values), -1)).mean(axis=2)
    if isinstance(values, Times):
        return Effect(values.clock.astype("datetime64[s]"), centre, spread)
    return Effect(
        np.array(values.names, dtype=object) if isinstance(values, Labels) else values,
        centre,
        spread,
    )
