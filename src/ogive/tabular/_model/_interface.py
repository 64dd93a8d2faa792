"""What every kind of fitted model answers, whether it is of plain outcomes, rates or times."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ogive._estimator import CVCurve, Summary
from ogive._typing import Floats, Indices, Rows
from ogive.columns import Values
from ogive.distributions import Distribution
from ogive.storage import base_schema
from ogive.tabular._model._description import ColumnFindings
from ogive.tabular._predictors import Features

# Arrays with a row for each case, so that those of several chunks can be joined.
Parameters = tuple[Floats, ...]


@base_schema("tabular.OutcomeModel")
class OutcomeModel(ABC):
    """The way from a row's features to the distribution of its outcome."""

    cv_curve: CVCurve | None

    @abstractmethod
    def parameters(self, features: Features, exposure: Floats, table: Rows) -> Parameters:
        """What sets each row's distribution. There may be no rows.

        `table` has the rows as the user gave them if the model `needs_table`, and is else None.
        """

    @abstractmethod
    def distribution(self, parameters: Parameters) -> Distribution:
        """The rows' distributions."""

    @abstractmethod
    def location_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        """Where each row's outcome lies, and how far from there it falls on average."""

    @abstractmethod
    def shares(self) -> dict[str, float]:
        """The weight of each component, heaviest first."""

    @abstractmethod
    def describe(self, scores: Any, findings: ColumnFindings) -> Summary:
        """The model in words, with the out-of-fold `scores` of its fit."""

    def means_of(self, parameters: Parameters) -> Floats:
        """The rows' means, which a model may know without building their distributions."""
        return self.distribution(parameters).mean()

    @property
    def needs_table(self) -> bool:
        """Whether it holds models of the user's, which take the rows as they were given."""
        return False

    @property
    def exposure_column(self) -> int | None:
        """The place of the column to which the mean is proportional, if there is one."""
        return None

    def exposures(self, columns: list[Values]) -> Floats:
        """Each row's exposure, checked. It is 1 if no column gives it."""
        return np.ones(len(columns[0]))

    def widening(self, encoder: Any, familiar: Any, background: Features) -> Any:
        """What widens its forecasts for unfamiliar rows, as a `Widening` does, or None."""
        return None

    def interactions(self) -> list[Indices]:
        """The pairs of features that the model names as acting together."""
        return []
