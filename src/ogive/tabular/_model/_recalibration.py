"""What calibration does to a row's mixture: its width, its mean, and the map to the outcomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats
from ogive.distributions import Distribution, Quantiles, Warped, unchecked
from ogive.storage import schema
from ogive.tabular._model._transforms import neighbours

_MOST_SKEW = 0.9  # at 1, one side of a distribution would collapse onto its median


@schema(
    "tabular.KnotAdjustment",
    places="float[:]",
    stretches="float[:]",
    anchors="float[:]",
    shifts="float[:]",
    jitter="float",
    unit="float",
    floor="float",
    support="tuple[float, float]",
)
@dataclass
class KnotAdjustment:
    """Moves the knots of each component.

    Its inner knots are read again at the fractional `places` among them, but end at least
    `stretches` times as far from the median, which sets the width. Each then rises by a share of
    its distance from the median, so that the mean moves and the median stays. That share is
    `shifts`, interpolated over the `anchors` at the row's mean. No knot falls by more than that
    share of its height above the `floor`. Ties are parted by up to `jitter * (|knot| + unit)`, and
    the outermost knots reach the `support`.
    """

    places: Floats
    stretches: Floats
    anchors: Floats
    shifts: Floats
    jitter: float
    unit: float
    floor: float
    support: tuple[float, float]

    def __call__(
        self, knots: Floats, weights: Floats, levels: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The new knots, and each row's mean and mean absolute deviation before it is shifted."""
        moved, means, deviations = np.empty(knots.shape), np.empty(len(knots)), np.empty(len(knots))
        knots, weights = np.ascontiguousarray(knots), np.array(weights, dtype=float, ndmin=2)
        _reread(knots, weights, self.places, self.stretches, levels, moved, means, deviations)
        sizes = map(float, (self.jitter, self.unit, self.floor, *self.support))
        _skew(moved, means, np.ascontiguousarray(self.anchors), self.shifts, levels, *sizes)
        return moved, means, deviations


@schema("tabular.OutcomeMap", points="float[:]", values="float[:]", slopes="float[:]")
@dataclass
class OutcomeMap:
    """The rising broken line from the mixture's `points` to outcomes, with `slopes` past its ends.

    Its flat parts make atoms, such as whole numbers, and its ends keep to the bounds.
    """

    points: Floats
    values: Floats
    slopes: Floats

    def __call__(self, latent: Distribution) -> Distribution:
        return unchecked(Warped, latent.shape, latent=latent, **self._line)

    @cached_property
    def _line(self) -> dict[str, Floats]:
        """The fields, as `Warped` keeps them once it has checked them."""
        checked = Warped(Quantiles([0.5], [0.0]), self.points, self.values, self.slopes)
        return {"points": checked.points, "values": checked.values, "slopes": checked.slopes}

    def outcomes_at(self, points: Floats) -> Floats:
        """The outcome for each point."""
        below, above = (
            np.minimum(points - self.points[0], 0),
            np.maximum(points - self.points[-1], 0),
        )
        return (
            np.interp(points, self.points, self.values)
            + self.slopes[0] * below
            + self.slopes[1] * above
        )

    def point_of(self, atom: float) -> float:
        """For an outcome at which the line is flat, a point that is mapped to it."""
        first, last = self.values.searchsorted(atom), self.values.searchsorted(atom, "right") - 1
        return (self.points.item(first) + self.points.item(last)) / 2


@kernel
def _reread(
    knots: Floats,
    weights: Floats,
    places: Floats,
    stretches: Floats,
    levels: Floats,
    out: Floats,
    means: Floats,
    deviations: Floats,
) -> None:
    """The far knots keep their distances from the outermost inner ones.

    `weights` has a row for each row of the knots, or one for them all.
    """
    count, far = knots.shape[2], (knots.shape[2] - len(places)) // 2
    last = count - far - 1
    for row in range(knots.shape[0]):
        means[row], deviations[row] = 0.0, 0.0
        for component in range(knots.shape[1]):
            old, new = knots[row, component], out[row, component]
            for k in range(len(places)):
                below = far + min(max(int(places[k]), 0), len(places) - 2)
                rise = old[below + 1] - old[below]
                new[far + k] = old[below] + (far + places[k] - below) * rise
                offset = stretches[k] * (old[far + k] - old[count // 2])
                if abs(offset) > abs(new[far + k] - old[count // 2]):
                    new[far + k] = old[count // 2] + offset
            for k in range(far):
                new[k] = new[far] + (old[k] - old[far])
                new[count - 1 - k] = new[last] + (old[count - 1 - k] - old[last])
            median, excess, deviation = new[count // 2], 0.0, 0.0
            for k in range(count):
                mass = (levels[k + 1] if k + 1 < count else 1.0) - (levels[k - 1] if k else 0.0)
                excess += mass / 2 * (new[k] - median)
                deviation += mass / 2 * abs(new[k] - median)
            weight = weights[min(row, len(weights) - 1), component]
            means[row] += weight * (median + excess)
            deviations[row] += weight * deviation


@kernel
def _skew(
    knots: Floats,
    means: Floats,
    anchors: Floats,
    shifts: Floats,
    levels: Floats,
    jitter: float,
    unit: float,
    floor: float,
    low: float,
    high: float,
) -> None:
    for row in range(knots.shape[0]):
        below, above, share = neighbours(anchors, means[row])
        shift = shifts[below] + share * (shifts[above] - shifts[below])
        shift = min(max(shift, -_MOST_SKEW), _MOST_SKEW)
        for component in range(knots.shape[1]):
            values, reached = knots[row, component], -np.inf  # a running maximum, against rounding
            median = values[len(values) // 2]
            for k in range(len(values)):
                value = values[k] + jitter * (levels[k] - 0.5) * (abs(values[k]) + unit)
                # A rise is all made above the median, so that it never narrows the lower side.
                distance = abs(values[k] - median) + (values[k] - median if shift > 0 else 0.0)
                distance = min(distance, max(values[k] - floor, 0.0)) if shift < 0 else distance
                reached = max(reached, value + shift * distance)
                values[k] = reached
            values[0], values[-1] = min(values[0], low), max(values[-1], high)
