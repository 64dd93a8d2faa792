"""The fitted model of a rate."""

import textwrap
from dataclasses import dataclass

import numpy as np

from ogive._estimator import Summary, format_table
from ogive._typing import Floats
from ogive.columns import Values
from ogive.distributions import Distribution, expected_excess
from ogive.storage import schema
from ogive.tabular._predictors import FeaturePredictor, Features
from ogive.tabular._pricing._families import AmountFamily, ChanceFamily, CountFamily


@schema(
    "tabular.RateModel",
    exposure="tuple[int, str] | None",
    monotone="dict[str, int]",
    experts="dict[str, tabular.Predictor]",
    weights="float[:]",
    factor="float",
    family="tabular.CountFamily | tabular.AmountFamily | tabular.ChanceFamily",
)
@dataclass
class RateModel:
    """The mean is `exposure * factor * exp(weights @ experts)`, and `family` spreads it.

    `exposure` is that column's place and name.
    """

    exposure: tuple[int, str] | None
    monotone: dict[str, int]
    experts: dict[str, FeaturePredictor]
    weights: Floats
    factor: float
    family: CountFamily | AmountFamily | ChanceFamily

    cv_curve = None

    def shares(self) -> dict[str, float]:
        """The one component."""
        return {self.family.name: 1.0}

    def rates(self, features: Features) -> Floats:
        """The mean for one unit of exposure."""
        pairs = zip(self.weights, self.experts.values(), strict=True)
        return self.factor * np.exp(sum(weight * each.predict(features) for weight, each in pairs))

    def distribution(self, features: Features, exposure: Floats) -> Distribution:
        """The rows' distributions."""
        return self.family(self.rates(features), exposure)

    def location_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        """The mean and the mean distance from it, for one unit of exposure."""
        dist = self.distribution(features, np.ones(len(features)))
        return dist.mean(), 2 * expected_excess(dist, dist.mean(), True)

    def describe(self, skill: list[str], effects: str) -> Summary:
        """The model in words, round the sentences on its `skill` and the table of `effects`."""
        promises = [
            f"The mean never {'falls' if sign > 0 else 'rises'} as {name!r} rises."
            for name, sign in self.monotone.items()
        ]
        if self.exposure:
            name = self.exposure[1]
            promises.insert(0, f"The mean is proportional to {name!r}. Effects are for one unit.")
        build = (
            f"It predicts {self.family.name}. The logarithm of their mean is a weighted "
            "average of these experts."
        )
        first, second, third = (
            "\n".join(textwrap.fill(line, 100) for line in lines)
            for lines in (skill, promises, [build])
        )
        experts = zip(self.experts, self.weights.round(3), strict=True)
        table = format_table(["expert", "weight"], experts)
        return Summary("\n\n".join(["DistributionRegressor", first, second, effects, third, table]))


def read_exposure(columns: list[Values], exposure: tuple[int, str] | None) -> Floats:
    """The checked values of the column with this place and name, or ones if there is none."""
    if exposure is None:
        return np.ones(len(columns[0]))
    values, name = columns[exposure[0]], exposure[1]
    if not isinstance(values, np.ndarray):
        raise ValueError(f"The exposure, column {name!r}, must hold numbers.")
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        raise ValueError(
            f"The exposure, column {name!r}, is missing, negative or infinite in {bad.sum():,} "
            f"of {len(bad):,} rows, such as {values[bad][0]:g}."
        )
    return values
