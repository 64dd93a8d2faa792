"""What the training rows had in each column, and which new rows depart from it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices, Mask
from ogive.columns import Labels, Times, Values
from ogive.storage import schema
from ogive.tabular._model._encoders import DateEncoder, LevelEncoder, TableEncoder, TextEncoder
from ogive.tabular._model._outlook import Outlook
from ogive.tabular._predictors import Features

BLANK = "is blank, which it never was in training"
NEW = "has a label that is new, or was too rare to learn from"
BELOW, ABOVE = "is below its range in training", "is above its range in training"
EARLIER, LATER = "is earlier than the training rows", "is later than the training rows"


@dataclass
class Departures:
    """For each (column, reason) that some row has, a mask of those rows."""

    n_rows: int
    masks: dict[tuple[int, str], Mask] = field(default_factory=dict)

    def add(self, column: int, reason: str, mask: Mask) -> None:
        if mask.any():
            self.masks[column, reason] = mask

    def columns(self, *reasons: str) -> dict[int, Mask]:
        """For each column, the rows that have any of these reasons."""
        found: dict[int, Mask] = {}
        for (column, reason), mask in self.masks.items():
            if reason in reasons:
                found[column] = found.get(column, False) | mask
        return found

    def of_rows(self, rows: Indices) -> "Departures":
        some = Departures(len(rows))
        for (column, reason), mask in self.masks.items():
            some.add(column, reason, mask[rows])
        return some

    @property
    def rows(self) -> Indices:
        """Those that depart in any way."""
        return np.flatnonzero(np.any([np.zeros(self.n_rows), *self.masks.values()], axis=0))


@schema(
    "tabular.Familiar",
    ranges="float[:, :]",
    complete="bool[:]",
    closed="int[:]",
    linked="int[:]",
    precision="float32[:, :]",
    outlook="tabular.Outlook | None",
)
@dataclass
class Familiar:
    """Each column's (low, high) in `ranges`, and whether it was `complete`. Times are in seconds.

    In the `closed` columns a new label is unexpected. `precision` is the inverse covariance of the
    normal scores of the `linked` features, a Gaussian copula. A dated table has an `outlook`.
    """

    ranges: Floats
    complete: Mask
    closed: Indices
    linked: Indices
    precision: Features
    outlook: Outlook | None = None

    def departures(self, inputs: Floats, features: Features, encoder: TableEncoder) -> Departures:
        """How rows with these `inputs` and `features` of the encoder's differ from training's."""
        if not self._limits:
            self._limits.append(self._limits_of_inputs(encoder))
        found = Departures(len(features))
        marks = np.zeros((3, len(self.ranges), len(features)), dtype=bool)
        count = _mark_departures(inputs, encoder.first_inputs, self._limits[0], marks)
        if self.outlook:
            marks[2, self.outlook.column] = later = self.outlook.ahead(features) > 0
            count += int(np.count_nonzero(later))
        for column in np.flatnonzero(marks.any(axis=(0, 2))).tolist() if count else ():
            blank, below, above = marks[:, column]
            own = encoder.encoders[column]
            less, more = (EARLIER, LATER) if isinstance(own, DateEncoder) else (BELOW, ABOVE)
            found.add(column, BLANK, blank)
            found.add(column, less, below)
            found.add(column, NEW if isinstance(own, LevelEncoder) else more, above)
        return found

    @cached_property
    def _limits(self) -> list[np.ndarray]:
        """Filled on first use, since that needs the encoder."""
        return []

    def _limits_of_inputs(self, encoder: TableEncoder) -> Floats:
        """The least, greatest and blank value of each column's first input, and `complete`."""
        low, high = self.ranges.T.copy()
        blanks = np.array([own.blank for own in encoder.encoders], dtype=float)
        labelled = [isinstance(own, LevelEncoder | TextEncoder) for own in encoder.encoders]
        low[labelled], high[labelled] = -np.inf, np.inf
        high[self.closed] = blanks[self.closed]  # only a new label's place is past a blank's
        return np.array([low, high, blanks, self.complete])


@kernel
def _mark_departures(inputs: Floats, firsts: Indices, limits: Floats, marks: Mask) -> int:
    """Mark, and count, the cells that are unexpectedly blank, too low and too high."""
    count = 0
    for k in range(len(firsts)):
        for row in range(inputs.shape[1]):
            x = inputs[firsts[k], row]
            blank = ((x != x) | (x == limits[2, k])) & (limits[3, k] > 0)
            below, above = x < limits[0, k], x > limits[1, k]
            if blank | below | above:
                marks[0, k, row], marks[1, k, row], marks[2, k, row] = blank, below, above
                count += 1
    return count


def as_numbers(values: Values) -> Floats:
    """Numbers as they are, times in seconds, and 0 for any label. A blank is NaN."""
    if isinstance(values, Labels):
        return np.where(values.codes < 0, np.nan, 0.0)
    return values.seconds if isinstance(values, Times) else values


def column_features(encoder: TableEncoder, column: int, values: Values) -> Features:
    """(rows, the column's features)."""
    block = np.array(encoder.encoders[column].encode(values), dtype=np.float32)
    return block.reshape(len(block), len(values)).T
