"""What the training rows had in each column, and which new rows depart from it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ogive._typing import Floats, Indices, Mask
from ogive.columns import Labels, Times, Values
from ogive.storage import schema
from ogive.tabular._model._encoders import LevelEncoder, TableEncoder
from ogive.tabular._model._outlook import Outlook
from ogive.tabular._predictors import Features

BLANK = "is blank, which it never was in training"
NEW = "has a label that is new, or was too rare to learn from"
BELOW, ABOVE = "is below its range in training", "is above its range in training"
EARLIER, LATER = "is earlier than the training rows", "is later than the training rows"
_LABEL_OR_BLANK = np.array([0.0, np.nan])
_NO_SUCH_LABEL = Labels(["\0"], np.zeros(1, dtype=np.intp))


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

    def departures(
        self, columns: list[Values], features: Features, encoder: TableEncoder
    ) -> Departures:
        """How these rows, whose `features` are given too, differ from the training rows."""
        found = Departures(len(features))
        numbers = np.array([as_numbers(values) for values in columns])
        below, above = numbers < self.ranges[:, :1], numbers > self.ranges[:, 1:]
        blank = np.isnan(numbers) & self.complete[:, None]
        if self.outlook:
            above[self.outlook.column] = self.outlook.ahead(features) > 0
        odd = blank | below | above
        for column in np.flatnonzero(odd.any(axis=1)).tolist() if np.count_nonzero(odd) else ():
            reasons = (EARLIER, LATER) if isinstance(columns[column], Times) else (BELOW, ABOVE)
            for reason, mask in zip((BLANK, *reasons), (blank, below, above), strict=True):
                found.add(column, reason, mask[column])
        for column in self.closed.tolist():
            labels, levels = columns[column], encoder.encoders[column]
            assert isinstance(labels, Labels)
            assert isinstance(levels, LevelEncoder)
            if column not in self._new_features:
                self._new_features[column] = column_features(encoder, column, _NO_SUCH_LABEL)
            # Looking the labels up again is dear, and the features rule out most rows.
            block = features[:, encoder.starts[column] : encoder.starts[column + 1]]
            if np.count_nonzero((block == self._new_features[column]).all(axis=1)):
                found.add(column, NEW, levels.places(labels) > levels.n_levels)
        return found

    @cached_property
    def _new_features(self) -> dict[int, Features]:
        return {}

    def impute(self, rows: Features, unknown: Mask, background: Features, count: int) -> Features:
        """(rows, count, features): values that the `unknown` features could have, given the rest.

        Linked features follow the copula. The others are those of the `background` rows.
        """
        filled = np.where(unknown[:, None], background[:count], rows[:, None])
        quantiles = np.sort(background[:, self.linked], axis=0)
        scores = normal_scores(rows[:, self.linked], quantiles)
        # One stratified draw for each feature, so that a row's answer depends on that row alone.
        ranks = np.argsort(np.argsort(background[:count, self.linked], axis=0, kind="stable"), 0)
        noise, steps = score_steps(count)[ranks], score_steps(len(background))
        patterns, owners = np.unique(unknown[:, self.linked], axis=0, return_inverse=True)
        for number, absent in enumerate(patterns):
            if not absent.any():
                continue
            places, precision = np.flatnonzero(owners == number), self.precision[absent]
            covariance = np.linalg.inv(precision[:, absent].astype(float))
            means = -scores[places][:, ~absent] @ precision[:, ~absent].T @ covariance
            draws = means[:, None] + noise[:, absent] @ np.linalg.cholesky(covariance).T
            for k, place in enumerate(np.flatnonzero(absent)):
                values = np.interp(draws[:, :, k], steps, quantiles[:, place])
                filled[places, :, self.linked[place]] = values
        return filled


def as_numbers(values: Values) -> Floats:
    """Numbers as they are, times in seconds, and 0 for any label. A blank is NaN."""
    if isinstance(values, Labels):
        return _LABEL_OR_BLANK[np.minimum(values.codes, 0)]
    return values.seconds if isinstance(values, Times) else values


def column_features(encoder: TableEncoder, column: int, values: Values) -> Features:
    """(rows, the column's features)."""
    block = np.array(encoder.encoders[column].encode(values), dtype=np.float32)
    return block.reshape(len(block), len(values)).T


def score_steps(count: int) -> Floats:
    """The normal quantiles at the middles of `count` equal shares."""
    return ndtri((np.arange(count) + 0.5) / count)


def normal_scores(features: Features, quantiles: Features) -> Floats:
    """Each feature's place among its column of `quantiles`, as a normal quantile."""
    steps, scores = score_steps(len(quantiles)), np.empty(features.shape)
    for k, (values, knots) in enumerate(zip(features.T, quantiles.T, strict=True)):
        # Read from both ends, so that a tie gets its middle.
        rising, falling = np.interp(values, knots, steps), np.interp(-values, -knots[::-1], steps)
        scores[:, k] = (rising - falling) / 2
    return scores
