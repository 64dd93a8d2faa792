"""The dictionary: each component turns what the experts say of a row into its quantiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from ogive._typing import Floats
from ogive.crossfit import Fold
from ogive.storage import storable
from ogive.tabular._outcome import WorkingScale
from ogive.tabular._stack import STACK, Reading

_TAIL = np.array([1e-4, 1e-3, 0.004, 0.01, 0.025, 0.05, 0.075])
LEVELS = np.r_[_TAIL, np.arange(2, 19) / 20, 1 - _TAIL[::-1]]
_WINDOW_ROWS = 120
_MOST_WINDOWS = 12


@storable("tabular.LocalQuantiles")
@dataclass
class LocalQuantiles:
    """A row of quantiles at `LEVELS` for each of the `anchors`, and straight lines between."""

    anchors: Floats
    table: Floats

    def at(self, centres: Floats) -> Floats:
        if len(self.anchors) == 1:
            return self.table
        place = np.interp(centres, self.anchors, np.arange(len(self.anchors)))
        below = np.minimum(place.astype(np.intp), len(self.anchors) - 2)
        steps = np.diff(self.table, axis=0)
        return self.table[below] + (place - below)[:, None] * steps[below]


@storable("tabular.Shaped")
@dataclass
class Shaped:
    """The centre of `source`, plus the spread times a standard shape.

    Past the `record` error or outcome, on the working scale, the tail goes on in a straight line.
    Undoing a logarithm out there would let values that no row supports dominate the mean.
    """

    source: str
    shape: LocalQuantiles
    record: tuple[float, float]

    def quantiles(self, reading: Reading, scale: WorkingScale) -> Floats:
        centres = reading.centres[self.source]
        working = centres[:, None] + reading.spread[:, None] * self.shape.at(centres)
        if scale.kind == "identity":
            return scale.backward(working)
        error, outcome = self.record
        turn = np.maximum(np.minimum(centres + reading.spread * error, outcome), centres)[:, None]
        slope = (scale.backward(turn + 1e-6) - scale.backward(turn)) / 1e-6
        return scale.backward(np.minimum(working, turn)) + slope * np.maximum(working - turn, 0)


@storable("tabular.Analogues")
@dataclass
class Analogues:
    """The outcomes that followed similar values of the stack. Ties among them stay exact."""

    source: str
    shape: LocalQuantiles
    seen: tuple[float, float]

    def quantiles(self, reading: Reading, scale: WorkingScale) -> Floats:
        centres = reading.centres[self.source]
        beyond = scale.backward(centres) - scale.backward(np.clip(centres, *self.seen))
        return self.shape.at(centres) + beyond[:, None]


@storable("tabular.Neighbours")
@dataclass
class Neighbours:
    """One training outcome from each tree of the forest."""

    source: str

    def quantiles(self, reading: Reading, scale: WorkingScale) -> Floats:
        assert reading.draws is not None
        count = reading.draws.shape[1]
        place = np.clip(LEVELS * (count + 1) - 1, 0, count - 1)
        below = np.minimum(place.astype(np.intp), count - 2)
        low, high = reading.draws[:, below], reading.draws[:, below + 1]
        return np.minimum(low + (place - below) * (high - low), high)


@storable("tabular.Supplied")
@dataclass
class Supplied:
    """The forecast of a user's probabilistic model."""

    source: str

    def quantiles(self, reading: Reading, scale: WorkingScale) -> Floats:
        return reading.quantiles[self.source]


def fixed_shapes(record: tuple[float, float]) -> dict[str, Shaped]:
    """Light and heavy shapes about the stack, in units of the mean absolute error."""
    normal = ndtri(LEVELS) * np.sqrt(np.pi / 2)
    shapes = {
        "narrow normal": 0.45 * normal,
        "normal": normal,
        "wide Student t": 1.4 * stdtrit(4, LEVELS),
    }
    return {
        f"{STACK}, {name}": Shaped(STACK, LocalQuantiles(np.zeros(1), shape[None]), record)
        for name, shape in shapes.items()
    }


def window_count(n_rows: int) -> int:
    """How many local shapes so many rows can tell apart."""
    return min(n_rows // _WINDOW_ROWS, _MOST_WINDOWS, round(n_rows ** (1 / 3)))


def local_quantiles(
    centres: Floats, values: Floats, weights: Floats, windows: int, folds: list[Fold]
) -> list[LocalQuantiles]:
    """Quantiles of `values` in overlapping windows of `centres`: of all rows, then of each fold."""
    order = np.argsort(values)
    ordered, ranked = values[order], np.sort(centres)
    # Windows crowd towards the ends, where the shape changes fastest.
    places = np.linspace(-1, 1, 2 * windows + 1)[1::2]
    places = (1 + places * (1.3 - 0.3 * places**2)) / 2
    anchors = np.unique(ranked[(places * len(ranked)).astype(int)])
    hats = np.array([np.interp(centres[order], anchors, hat) for hat in np.eye(len(anchors))])
    if len(anchors) > 1:
        anchors = hats @ centres[order] / hats.sum(axis=1)
    fits = []
    for test in (np.empty(0, dtype=np.intp), *(test for _, test in folds)):
        known = weights.copy()
        known[test] = 0
        known = known[order]
        table = [_quantiles(ordered, mass if mass.any() else known) for mass in hats * known]
        fits.append(LocalQuantiles(anchors, np.array(table)))
    return fits


def _quantiles(ordered: Floats, masses: Floats) -> Floats:
    """Weighted quantiles at `LEVELS`, with exponential tails where the rows run out."""
    present = masses > 0
    ordered, masses = ordered[present], masses[present] / masses.sum()
    positions = np.cumsum(masses) - masses / 2
    # A new value falls outside all n of these about 2 / (n + 1) of the time.
    rarest = 1 / (1 / (masses @ masses) + 1)
    positions = rarest / 2 + (1 - rarest) * positions
    edge = min(1.5 * rarest, 0.3)
    inner = min(6 * edge, 0.5)
    values = np.interp(np.clip(LEVELS, edge, 1 - edge), positions, ordered)
    low, high = np.interp([inner, 1 - inner], positions, ordered)
    slopes: Any = np.where(LEVELS < 0.5, values[0] - low, values[-1] - high) / np.log(inner / edge)
    return values + slopes * np.maximum(np.log(edge / np.minimum(LEVELS, 1 - LEVELS)), 0)
