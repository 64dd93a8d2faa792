"""A fitted model of censored times: a mixture of experts' survival curves, and its description."""

from dataclasses import dataclass

import numpy as np

from ogive._estimator import Summary, format_table
from ogive._typing import Floats, Indices, Rows
from ogive.distributions import Distribution
from ogive.storage import schema
from ogive.tabular._model import (
    ColumnFindings,
    Familiar,
    OutcomeModel,
    Parameters,
    TableEncoder,
    prose,
)
from ogive.tabular._predictors import Features
from ogive.tabular._survival._curves import SurvivalPredictor
from ogive.tabular._survival._grid import TimeGrid
from ogive.tabular._survival._widening import CurveWidening


@schema(
    "tabular.SurvivalScores",
    rows="int",
    horizon="float",
    brier="float",
    baseline_brier="float",
    concordance="float",
)
@dataclass
class SurvivalScores:
    """Out of fold: the integrated Brier score to `horizon`, Kaplan-Meier's, and Harrell's C."""

    rows: int
    horizon: float
    brier: float
    baseline_brier: float
    concordance: float


@schema(
    "tabular.SurvivalModel",
    grid="tabular.TimeGrid",
    experts="dict[str, tabular.SurvivalPredictor]",
    weights="float[:]",
    event_share="float",
    outlasting="float",
)
@dataclass
class SurvivalModel(OutcomeModel):
    """The weighted mean of the experts' curves.

    `event_share` of the training rows had the event, and by Kaplan and Meier's estimate the share
    `outlasting` has it after the last follow-up.
    """

    cv_curve = None

    grid: TimeGrid
    experts: dict[str, SurvivalPredictor]
    weights: Floats
    event_share: float
    outlasting: float

    @property
    def follow_up(self) -> float:
        return self.grid.follow_up

    def shares(self) -> dict[str, float]:
        """Each expert's weight, heaviest first."""
        pairs = zip(self.experts, self.weights.tolist(), strict=True)
        return dict(sorted(pairs, key=lambda pair: -pair[1]))

    def selected(self) -> Indices:
        """The features that the experts chose: in a narrow table, all that vary."""
        chosen = [expert.selected() for expert in self.experts.values()]
        return np.unique(np.concatenate(chosen))

    def survival(self, features: Features) -> Floats:
        """(rows, nodes) chances of outlasting each node of the grid."""
        curves = [expert.predict(features) for expert in self.experts.values()]
        return np.tensordot(self.weights, curves, 1)

    def parameters(self, features: Features, exposure: Floats, table: Rows) -> Parameters:
        """The survival at each node."""
        return (self.survival(features) if len(features) else np.empty((0, len(self.grid.nodes))),)

    def distribution(self, parameters: Parameters) -> Distribution:
        return self.grid.distribution(*parameters)

    def widening(
        self, encoder: TableEncoder, familiar: Familiar, background: Features
    ) -> CurveWidening:
        return CurveWidening(self.survival, encoder, familiar, background)

    def location_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        """The mean of the time cut off at the last follow-up, and its mean distance from that."""
        dist = self.grid.distribution(self.survival(features))
        mean = dist.restricted_mean(self.grid.follow_up)
        return mean, 2 * (mean - dist.restricted_mean(mean))

    def describe(self, scores: SurvivalScores | None, findings: ColumnFindings) -> Summary:
        """How well it does, where extrapolation starts, and its parts."""
        end = f"{self.grid.follow_up:.6g}"
        skill = "There are too few events to learn from the columns, so they are not used."
        if scores:
            skill = (
                f"Tested on {scores.rows:,} rows that it was not fitted to, its integrated Brier "
                f"score up to time {scores.horizon:.4g} is {scores.brier:.4g}, against "
                f"{scores.baseline_brier:.4g} for ignoring every column. Its concordance is "
                f"{scores.concordance:.3f}."
            )
        limit = (
            f"The event was seen in {self.event_share:.1%} of the rows. Follow-up ends at {end}, "
            f"which an estimated {self.outlasting:.1%} outlast. Later times are an extrapolation, "
            f"and the mean depends on them. The mean restricted to {end} does not."
        )
        shares = [(name, round(weight, 3)) for name, weight in self.shares().items()]
        parts = ["DistributionRegressor of censored times"]
        parts += [prose(text) for text in (skill, limit)]
        if scores:
            parts.append(f"The prediction below is that restricted mean.\n{findings.effects}")
        return Summary("\n\n".join([*parts, format_table(["expert", "weight"], shares)]))
