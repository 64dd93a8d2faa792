"""The fitted model of any outcome whose mean is monotone in some columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive._estimator import CVCurve, Summary
from ogive._typing import Floats, Indices, Rows
from ogive.distributions import Distribution, Merged, Pinned, Warped
from ogive.storage import schema
from ogive.tabular._model import (
    STACK,
    ColumnFindings,
    OutcomeModel,
    Parameters,
    Scores,
    TableModel,
)
from ogive.tabular._predictors import Features


@schema(
    "tabular.MonotoneModel",
    monotone="dict[str, int]",
    plain="tabular.TableModel",
    locations="float[:]",
    offsets="float[:]",
    limits="tuple[float, float]",
)
@dataclass
class MonotoneModel(OutcomeModel):
    """A `plain` model of monotone experts, with each distribution moved to a monotone mean.

    Its own mean depends on the scale too, and so is not monotone. The mean here rises with the
    stack's location alone: at the `locations` it lies `offsets` above it, on the stack's scale.
    """

    monotone: dict[str, int]
    plain: TableModel
    locations: Floats
    offsets: Floats
    limits: tuple[float, float]

    @property
    def cv_curve(self) -> CVCurve | None:  # type: ignore[override]
        return self.plain.cv_curve

    def means(self, locations: Floats) -> Floats:
        """The mean at each location of the stack."""
        moved = locations + np.interp(locations, self.locations, self.offsets)
        return np.clip(self.plain.stack.target.backward(moved), *self.limits)

    def parameters(self, features: Features, exposure: Floats, table: Rows) -> Parameters:
        """Those of the plain model, and the means."""
        if not len(features):
            return *self.plain.parameters(features, exposure, table), np.empty(0)
        predictions = self.plain.predict(features, table)
        means = self.means(predictions.locations[STACK])
        return self.plain.knots(predictions), np.empty((len(features), 0)), means

    def distribution(self, parameters: Parameters) -> Distribution:
        knots, chances, means = parameters
        if not len(means):
            return self.plain.mixture(knots, chances)
        model, target = replace(self.plain, adjustment=None), self.plain.stack.target
        assert self.plain.adjustment is not None
        knots = self.plain.adjustment(knots, model.weights, model.layout.knot_levels)[0]
        if target.kind in ("log", "sqrt"):
            # A skewed outcome is scaled first, since a shift would push it into its floor.
            heights = np.array([means, model.mixture(knots).mean()]) - target.origin
            ratios = np.divide(*heights, out=np.ones(len(means)), where=(heights > 0).all(axis=0))
            knots = target.origin + ratios[:, None, None] * (knots - target.origin)
        shifts = _shifts(model.mixture(knots), means)
        return Pinned(model.mixture(knots + shifts[:, None, None]), means)

    def location_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        locations = self.plain.stack.predict(features, None).locations[STACK]
        return self.means(locations), self.plain.location_and_scale(features)[1]

    def shares(self) -> dict[str, float]:
        return self.plain.shares()

    def interactions(self) -> list[Indices]:
        return self.plain.interactions()

    def describe(self, scores: Scores, findings: ColumnFindings) -> Summary:
        pairs = [*promises(self.monotone), *findings.pairs]
        return self.plain.describe(scores, findings._replace(pairs=pairs))


def _shifts(dist: Any, means: Floats) -> Floats:
    """How far to move the latent variable of each `Warped` distribution to give it these means."""
    from scipy.optimize.elementwise import bracket_root, find_root

    points, levels = np.broadcast_arrays(*dist.latent.polyline())
    spreads = np.sum(np.diff(points) * (levels * (1 - levels))[:, 1:], axis=1)

    def gaps(steps: Floats, rows: Indices) -> Floats:
        moved = Merged(points[rows] + (steps * spreads[rows])[:, None], levels[rows])
        own = Warped(moved, dist.points, dist.values, dist.slopes).mean()
        return (own - means[rows]) / spreads[rows]

    rows = (np.arange(len(means)),)
    bracket = bracket_root(gaps, -0.5, 0.5, args=rows).bracket
    return find_root(gaps, bracket, args=rows, tolerances={"fatol": 1e-9}).x * spreads


def promises(monotone: dict[str, int]) -> list[str]:
    """The monotone columns, in sentences."""
    return [
        f"The mean never {'falls' if sign > 0 else 'rises'} as {name!r} rises."
        for name, sign in monotone.items()
    ]
