"""What the summaries of all kinds of model share: scores, and findings about the columns."""

import textwrap
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ogive._typing import Floats
from ogive.distributions import Distribution
from ogive.storage import schema

_WIDTH = 100


@schema("tabular.Scores", rows="int", crps="float", baseline_crps="float", coverage="float")
@dataclass
class Scores:
    """How the model did on held-out rows, and the CRPS of ignoring every column."""

    rows: int
    crps: float
    baseline_crps: float
    coverage: float

    @classmethod
    def of(cls, forecast: Distribution, baseline: Distribution, y: Floats, weights: Floats) -> Self:
        """The scores of a forecast for each of the outcomes `y`, beside a `baseline`."""
        low, high = forecast.quantiles([0.05, 0.95]).T
        each = forecast.crps(y), baseline.crps(y), (low <= y) & (y <= high)
        return cls(len(y), *(float(np.average(values, weights=weights)) for values in each))

    def sentences(self) -> list[str]:
        """The scores in words."""
        gain = 1 - self.crps / self.baseline_crps if self.baseline_crps else 0.0
        verdict = f"{gain:.0%} less than" if gain >= 0.005 else "no less than"
        return [
            f"Tested on {self.rows:,} rows that it was not fitted to, its average error (CRPS) is "
            f"{self.crps:.4g}, {verdict} the {self.baseline_crps:.4g} of ignoring every column.",
            f"Its 90% intervals held {self.coverage:.1%} of their outcomes.",
        ]


class ColumnFindings(NamedTuple):
    """The table of the columns' `effects`, and sentences on `pairs` and the check `forwards`."""

    effects: str
    pairs: list[str]
    forwards: list[str]


def prose(*sentences: str) -> str:
    """A paragraph in which each sentence starts a line."""
    return "\n".join(textwrap.fill(sentence, _WIDTH) for sentence in sentences)
