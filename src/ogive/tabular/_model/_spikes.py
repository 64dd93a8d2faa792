"""The chance of a value that many rows share exactly, such as a claim of zero."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ogive._typing import Floats
from ogive.storage import schema
from ogive.tabular._model._stack import STACK, Stack
from ogive.tabular._predictors import Features, Splines


@schema("tabular.ChanceLink", splines="tabular.Splines", surest="float")
@dataclass
class ChanceLink:
    """Log odds, within `surest`, from a spike's stack and the location of the other outcomes."""

    splines: Splines
    surest: float

    def __call__(self, stacked: Floats, location: Floats) -> Floats:
        inputs = np.column_stack([stacked, np.arcsinh(location)]).astype(np.float32)
        return expit(np.clip(self.splines.predict(inputs), -self.surest, self.surest))


@schema(
    "tabular.Spike",
    value="float",
    share="float",
    stack="tabular.Stack",
    shift="float",
    link="tabular.ChanceLink | None",
)
@dataclass
class Spike:
    """The chance of exactly `value`, which is `share` on average.

    `stack` predicts the chance itself, whose log odds then move by `shift`, unless there is a
    `link` to turn its location into one.
    """

    value: float
    share: float
    stack: Stack
    shift: float = 0.0
    link: ChanceLink | None = None

    def chance(self, features: Features, location: Floats) -> Floats:
        """For each row, given the `location` of its other outcomes."""
        stacked = self.stack.predict(features, None).locations[STACK]
        if self.link is not None:
            return self.link(stacked, location)
        return expit(logit(self.stack.target.backward(stacked)) + self.shift)
