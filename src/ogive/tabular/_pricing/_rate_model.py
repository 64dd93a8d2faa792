"""The fitted model of a rate."""

from dataclasses import dataclass

import numpy as np

from ogive._estimator import Summary, format_table
from ogive._typing import Floats, Indices, Rows
from ogive.columns import Values
from ogive.distributions import Distribution, expected_excess
from ogive.storage import schema
from ogive.tabular._model import ColumnFindings, OutcomeModel, Parameters, Scores, prose
from ogive.tabular._predictors import FeaturePredictor, Features, Interactions
from ogive.tabular._pricing._families import AmountFamily, CountFamily
from ogive.tabular._pricing._monotone_model import promises


@schema(
    "tabular.RateModel",
    exposure="tuple[int, str]",
    monotone="dict[str, int]",
    experts="dict[str, tabular.Predictor]",
    weights="float[:]",
    factor="float",
    family="tabular.CountFamily | tabular.AmountFamily",
)
@dataclass
class RateModel(OutcomeModel):
    """The mean is `exposure * factor * exp(weights @ experts)`, and `family` spreads it.

    `exposure` is that column's place and name.
    """

    exposure: tuple[int, str]
    monotone: dict[str, int]
    experts: dict[str, FeaturePredictor]
    weights: Floats
    factor: float
    family: CountFamily | AmountFamily

    cv_curve = None

    def shares(self) -> dict[str, float]:
        """The one component."""
        return {self.family.name: 1.0}

    def rates(self, features: Features) -> Floats:
        """The mean for one unit of exposure."""
        pairs = zip(self.weights, self.experts.values(), strict=True)
        return self.factor * np.exp(sum(weight * each.predict(features) for weight, each in pairs))

    @property
    def exposure_column(self) -> int | None:
        return self.exposure[0]

    def exposures(self, columns: list[Values]) -> Floats:
        return read_exposure(columns, self.exposure)

    def parameters(self, features: Features, exposure: Floats, table: Rows) -> Parameters:
        """The rates and the exposures."""
        return self.rates(features) if len(features) else np.empty(0), exposure

    def distribution(self, parameters: Parameters) -> Distribution:
        return self.family(*parameters)

    def location_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        """The mean and the mean distance from it, for one unit of exposure."""
        dist = self.family(self.rates(features), np.ones(len(features)))
        return dist.mean(), 2 * expected_excess(dist, dist.mean(), True)

    def interactions(self) -> list[Indices]:
        paired = (each for each in self.experts.values() if isinstance(each, Interactions))
        return [pair for each in paired for pair in each.products.pairs.T]

    def describe(self, scores: Scores, findings: ColumnFindings) -> Summary:
        """How well it does, what it promises, what moves it, and how it is built."""
        proportion = f"The mean is proportional to {self.exposure[1]!r}. Effects are for one unit."
        kept = [proportion, *promises(self.monotone)]
        build = (
            f"It predicts {self.family.name}. The logarithm of their mean is a weighted "
            "average of these experts."
        )
        parts = [
            prose(*scores.sentences()),
            prose(*kept),
            findings.effects,
            prose(*findings.pairs),
            prose(build),
        ]
        experts = zip(self.experts, self.weights.round(3), strict=True)
        table = format_table(["expert", "weight"], experts)
        return Summary("\n\n".join(filter(None, ["DistributionRegressor", *parts, table])))


def read_exposure(columns: list[Values], exposure: tuple[int, str]) -> Floats:
    """The checked values of the column with this place and name."""
    values, name = columns[exposure[0]], exposure[1]
    if not isinstance(values, np.ndarray):
        raise ValueError(f"The exposure, column {name!r}, must hold numbers.")
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        raise ValueError(
            f"The exposure, column {name!r}, is missing, negative or infinite in {bad.sum():,} "
            f"of {len(bad):,} rows, such as {values[bad][0]:g}."
        )
    return values
