"""What every predictor offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ogive._typing import Floats
from ogive.storage import base_schema, schema

# One standardised row for each row of the table. Single precision halves the memory, and hides the
# rounding by which a change of units could otherwise move a tree's split.
Features: TypeAlias = NDArray[np.float32]


@base_schema("tabular.Predictor")
class FeaturePredictor(ABC):
    """A function from features to one number for each row, held wholly in its fields."""

    @abstractmethod
    def predict(self, features: Features) -> Floats:
        """Shape (n,), for features of shape (n, p)."""


@schema("tabular.Average", members="list[tabular.Predictor]")
@dataclass
class Average(FeaturePredictor):
    """The mean of several predictors."""

    members: list[FeaturePredictor]

    def predict(self, features: Features) -> Floats:
        return added([member.predict(features) for member in self.members]) / len(self.members)


@schema("tabular.Sum", offset="float", terms="list[tabular.Predictor]")
@dataclass
class Sum(FeaturePredictor):
    """`offset` plus the sum of any number of predictors."""

    offset: float
    terms: list[FeaturePredictor]

    def predict(self, features: Features) -> Floats:
        if not self.terms:
            return np.zeros(len(features)) + self.offset
        return added([term.predict(features) for term in self.terms]) + self.offset


def added(arrays: list[Floats]) -> Floats:
    """The sum of one or more arrays."""
    return sum(arrays[1:], arrays[0])
