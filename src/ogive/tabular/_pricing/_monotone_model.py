"""The fitted model of any outcome whose mean is monotone in some columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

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
    Widening,
)
from ogive.tabular._predictors import Features

_MOST_SCORE = 0.5
_FAR_SCORE = 1.645  # of the end of a 90% interval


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
        own = self.plain.mixture(knots, chances)
        return _moved(own, means) if len(means) else own

    def location_and_scale(self, features: Features) -> tuple[Floats, Floats]:
        locations = self.plain.stack.predict(features, None).locations[STACK]
        return self.means(locations), self.plain.location_and_scale(features)[1]

    def widening(self, encoder: Any, familiar: Any, background: Features) -> Widening:
        return Widening(self.plain, encoder, familiar, background)

    def shares(self) -> dict[str, float]:
        return self.plain.shares()

    def interactions(self) -> list[Indices]:
        return self.plain.interactions()

    def describe(self, scores: Scores, findings: ColumnFindings) -> Summary:
        pairs = [*promises(self.monotone), *findings.pairs]
        return self.plain.describe(scores, findings._replace(pairs=pairs))


def _moved(dist: Any, means: Floats) -> Distribution:
    """`Warped` distributions with their latent variables moved until they have these means.

    First the normal scores of the levels move (Wang's transform), which shifts a normal and scales
    a lognormal. Where that is not enough, the far side stays and the rest is stretched from it.
    """
    from scipy.optimize.elementwise import bracket_root, find_root

    points, levels = np.broadcast_arrays(*dist.latent.polyline())
    scores, signs = scipy.special.ndtri(levels), np.where(means < dist.mean(), -1.0, 1.0)[:, None]
    spreads = np.sum(np.diff(points) * (levels * (1 - levels))[:, 1:], axis=1)
    anchors = dist.latent.ppf(scipy.special.ndtr(signs[:, 0] * (_MOST_SCORE - _FAR_SCORE)))
    reaches = np.maximum(signs * (points - anchors[:, None]), 0) + 0.01 * spreads[:, None]

    def at(steps: Floats, rows: Any) -> Warped:
        first = np.clip(steps, -_MOST_SCORE, _MOST_SCORE)[:, None]
        stretched = (
            points[rows] + signs[rows] * np.maximum(steps[:, None] - first, 0) * reaches[rows]
        )
        latent = Merged(stretched, scipy.special.ndtr(scores[rows] - signs[rows] * first))
        return Warped(latent, dist.points, dist.values, dist.slopes)

    def gaps(steps: Floats, rows: Indices) -> Floats:
        return (at(steps, rows).mean() - means[rows]) / spreads[rows]

    rows = (np.arange(len(means)),)
    bracket = bracket_root(gaps, -0.1, _MOST_SCORE, xmin=-0.1, args=rows).bracket
    found = find_root(gaps, bracket, args=rows, tolerances={"fatol": 1e-9})
    moved = at(np.where(found.success, found.x, 0.0), slice(None))
    # A row with no root is let pass only if rounding alone parts it from its mean.
    missed = ~found.success
    if missed.any() and not np.allclose(moved.mean()[missed], means[missed], rtol=1e-6, atol=0):
        raise ValueError("A row lies too far from the training rows to be given a monotone mean.")
    return Pinned(moved, means)


def promises(monotone: dict[str, int]) -> list[str]:
    """The monotone columns, in sentences."""
    return [
        f"The mean never {'falls' if sign > 0 else 'rises'} as {name!r} rises."
        for name, sign in monotone.items()
    ]
