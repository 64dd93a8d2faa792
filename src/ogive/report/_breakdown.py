"""Actual against expected, and coverage, within groups of rows, beside what chance would give."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, ndtr, ndtri

from ogive._typing import Floats, Indices
from ogive.report._groups import RowGroups

STATED = 0.9
Z95 = float(ndtri(0.975))


@dataclass(frozen=True)
class Breakdown:
    """One entry for each group of rows, in the order of `labels`.

    `actual` and `expected` are weighted means of the outcomes and of the predicted means, and
    `error` is the standard error of their difference. `coverage` is that of the 90% interval, with
    ties shared. `effective_rows` is how many rows of equal weight would be as informative.
    """

    labels: list[str]
    rows: Indices
    weight: Floats
    effective_rows: Floats
    actual: Floats
    expected: Floats
    error: Floats
    coverage: Floats

    @property
    def balance_p_values(self) -> Floats:
        """The chance of actual and expected lying so far apart, if the model is right."""
        with np.errstate(all="ignore"):
            rounding = 1e-9 * abs(self.actual)
            deviates = abs(self.actual - self.expected) / np.maximum(self.error, rounding)
        return 2 * ndtr(-np.nan_to_num(deviates))

    @property
    def coverage_p_values(self) -> Floats:
        """The binomial chance of a coverage so far from 90%, if the model is right."""
        inside = self.effective_rows * self.coverage
        outside = self.effective_rows - inside
        as_few = betainc(np.maximum(outside, 1e-12), inside + 1, 1 - STATED)
        as_many = betainc(np.maximum(inside, 1e-12), outside + 1, STATED)
        return np.minimum(2 * np.minimum(as_few, as_many), 1)

    @property
    def least_p_value(self) -> float:
        """Of every group's two."""
        return float(min(self.balance_p_values.min(), self.coverage_p_values.min()))


@dataclass(frozen=True)
class ScoredRows:
    """Each row's outcome, predicted mean and variance, and share inside the 90% interval.

    A row's variance counts by `noise_weights`: the squares of relative weights, or frequencies.
    """

    y: Floats
    mean: Floats
    variance: Floats
    inside: Floats
    weights: Floats
    noise_weights: Floats

    def by(self, grouping: RowGroups) -> Breakdown:
        """The groups that have any rows."""
        sizes = np.bincount(grouping.codes)
        kept = np.flatnonzero(sizes)

        def total(values: Floats) -> Floats:
            return np.bincount(grouping.codes, values)[kept].astype(float)

        weight = total(self.weights)
        actual, expected, coverage = (
            total(self.weights * values) / weight for values in (self.y, self.mean, self.inside)
        )
        # Either alone raises false alarms: the model's variance at one large claim, and the
        # squared errors in a group that happens to have had no claim.
        claimed = total(self.noise_weights * np.where(np.isfinite(self.variance), self.variance, 0))
        seen = total(self.noise_weights * (self.y - self.mean) ** 2)
        return Breakdown(
            labels=[grouping.labels[k] for k in kept],
            rows=sizes[kept],
            weight=weight,
            effective_rows=weight**2 / total(self.noise_weights),
            actual=actual,
            expected=expected,
            error=np.sqrt(np.maximum(claimed, seen)) / weight,
            coverage=np.clip(coverage, 0, 1),
        )
