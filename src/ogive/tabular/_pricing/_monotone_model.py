"""The fitted model of any outcome whose mean is monotone in some columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy

from ogive._estimator import CVCurve, Summary
from ogive._typing import Floats, Indices, Rows
from ogive.distributions import Distribution, Merged, Pinned, Warped, compact, unchecked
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

_TOLERANCE = 1e-9  # of a row's spread
_MOST_STEPS = 200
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

    def means_of(self, parameters: Parameters) -> Floats:
        return parameters[-1]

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
    points, levels = np.broadcast_arrays(*dist.latent.polyline())
    own = dist.mean()
    # Rows often share their levels, whose scores are then worked out once.
    scores = np.broadcast_to(scipy.special.ndtri(compact(levels)), levels.shape)
    signs = np.where(means < own, -1.0, 1.0)[:, None]
    spreads = np.sum(np.diff(points) * (levels * (1 - levels))[:, 1:], axis=1)

    @cache
    def reaches() -> Floats:
        anchors = dist.latent.ppf(scipy.special.ndtr(signs[:, 0] * (_MOST_SCORE - _FAR_SCORE)))
        return signs * (
            np.maximum(signs * (points - anchors[:, None]), 0) + 0.01 * spreads[:, None]
        )

    def at(steps: Floats, rows: Any) -> Warped:
        first, stretched = np.minimum(steps, _MOST_SCORE)[:, None], points[rows]
        if np.any(steps > _MOST_SCORE):
            stretched = stretched + (steps[:, None] - first) * reaches()[rows]
        latent = Merged(stretched, scipy.special.ndtr(scores[rows] - signs[rows] * first))
        return unchecked(Warped, latent.shape, latent=latent, **line)

    def gaps(steps: Floats, rows: Indices) -> Floats:
        return signs[rows, 0] * (at(steps, rows).mean() - means[rows]) / spreads[rows]

    line = {"points": dist.points, "values": dist.values, "slopes": dist.slopes}
    with np.errstate(all="ignore"):
        steps = _roots(gaps, -abs(own - means) / spreads)
    missed = np.isnan(steps)
    moved = at(np.where(missed, 0.0, steps), slice(None))
    # A row with no root is let pass only if rounding alone parts it from its mean.
    if missed.any() and not np.allclose(moved.mean()[missed], means[missed], rtol=1e-6, atol=0):
        raise ValueError("A row lies too far from the training rows to be given a monotone mean.")
    return Pinned(moved, means)


def _roots(gaps: Callable[[Floats, Indices], Floats], at_zero: Floats) -> Floats:
    """Where each row's rising `gaps(steps, rows)` reaches zero from below, or NaN if it never does.

    Secant steps, kept within a bracket. SciPy's `find_root` needs a bracket first, and so twice the
    evaluations, and takes milliseconds over one row.
    """
    roots = np.where(at_zero >= -_TOLERANCE, 0.0, np.nan)
    rows = np.flatnonzero(at_zero < -_TOLERANCE)
    before, low, high = np.zeros(len(rows)), np.zeros(len(rows)), np.full(len(rows), np.inf)
    last = at_zero[rows]
    steps = -last / np.sqrt(np.pi)  # the root for a normal distribution
    for turn in range(_MOST_STEPS):
        if not len(rows):
            break
        now = gaps(steps, rows)
        low, high = np.where(now < 0, steps, low), np.where(now < 0, high, steps)
        found = (abs(now) <= _TOLERANCE) | (low >= high * (1 - 1e-15))
        roots[rows[found]] = steps[found]
        secant = steps - now * (steps - before) / (now - last)
        safe = np.where(high < np.inf, (low + high) / 2, 4 * low + _MOST_SCORE)
        # Late on, every other step halves the bracket, so that no row can crawl.
        trusted = (
            (low < secant) & (secant < np.minimum(high, 4 * safe)) & (turn < 8 or turn % 2 > 0)
        )
        state = rows, low, high, steps, now, np.where(trusted, secant, safe)
        left = ~found & ~np.isnan(now)
        rows, low, high, before, last, steps = (each[left] for each in state)
    return roots


def promises(monotone: dict[str, int]) -> list[str]:
    """The monotone columns, in sentences."""
    return [
        f"The mean never {'falls' if sign > 0 else 'rises'} as {name!r} rises."
        for name, sign in monotone.items()
    ]
