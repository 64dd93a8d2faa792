"""What every predictor offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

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

    @classmethod
    def joined(cls, members: list[Any]) -> list["FeaturePredictor"]:
        """Predictors with the same sum as these, of this class. Fewer are quicker on a few rows."""
        return members


@schema("tabular.Average", members="list[tabular.Predictor]")
@dataclass
class Average(FeaturePredictor):
    """The mean of several predictors."""

    members: list[FeaturePredictor]

    def predict(self, features: Features) -> Floats:
        return added([term.predict(features) for term in self._terms]) / len(self.members)

    @cached_property
    def _terms(self) -> list[FeaturePredictor]:
        return _joined(self.members)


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

    @classmethod
    def joined(cls, members: list["Sum"]) -> list[FeaturePredictor]:
        terms = _joined([term for member in members for term in member.terms])
        return [cls(sum(member.offset for member in members), terms)]


def _joined(predictors: list[FeaturePredictor]) -> list[FeaturePredictor]:
    kinds = dict.fromkeys(type(each) for each in predictors)
    groups = (kind.joined([each for each in predictors if type(each) is kind]) for kind in kinds)
    return [each for group in groups for each in group]


def added(arrays: list[Floats]) -> Floats:
    """The sum of one or more arrays."""
    return sum(arrays[1:], arrays[0])
