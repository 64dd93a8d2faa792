"""Means that add up to the outcomes, which those of the calibrated distributions cannot do.

The guarantee puts a chance of 2 / (n + 1) at or past the largest of n scores, twice its share. For
a skewed outcome that raises the mean, so the estimator's own means are balanced instead.
"""

from dataclasses import dataclass

import numpy as np

from ogive._typing import Floats, Indices
from ogive.storage import schema

_MOST_STEPS = 50


@schema("conformal.Balance", share="float", shift="float")
@dataclass(frozen=True)
class Balance:
    """Moves each mean by a `share` of its size, and by a `shift`."""

    share: float
    shift: float

    @classmethod
    def learn(cls, means: Floats, limits: Floats, y: Floats, weights: Floats) -> "Balance":
        """By the `_usual` move, unless the other leaves under half of its squared error."""

        def errors(balance: Balance) -> Floats:
            return y - balance.moved(means, limits)

        def closed(unit: Balance) -> Balance:
            # One step is enough unless some means meet their limits, and none overshoots.
            amount, slope = 0.0, float(weights @ unit.moves(means))
            for _ in range(_MOST_STEPS if slope else 0):
                gap = float(weights @ errors(unit.times(amount)))
                if abs(gap) <= 1e-12 * (weights @ abs(y)):
                    break
                amount += gap / slope
            return unit.times(amount)

        unit = _usual(means, y)
        usual, other = closed(unit), closed(cls(unit.shift, unit.share))
        return other if 2 * weights @ errors(other) ** 2 < weights @ errors(usual) ** 2 else usual

    def times(self, amount: float) -> "Balance":
        return Balance(amount * self.share, amount * self.shift)

    def moves(self, means: Floats) -> Floats:
        return self.share * abs(means) + self.shift

    def moved(self, means: Floats, limits: Floats) -> Floats:
        """The balanced means, within each row's two `limits`."""
        return np.clip(means + self.moves(means), *limits.T)


def group_balances(
    means: Floats, y: Floats, weights: Floats, groups: list[Indices]
) -> list[Balance]:
    """Move each group towards its own outcomes, as far as they are credible, and keep the total.

    That is Bühlmann's credibility, with DerSimonian and Laird's variance between the groups.
    """
    unit, errors = _usual(means, y), weights * (y - means)
    sizes = weights * unit.moves(means)
    terms = np.stack([sizes, errors, errors**2, weights * sizes])
    size, gap, own, expected = np.array([terms[:, rows].sum(axis=1) for rows in groups]).T
    # A group's own errors overlook a claim that has not come yet, and the pooled ones one that has.
    noise = np.maximum(own, expected * (errors @ errors) / (weights @ sizes))
    precision = np.divide(size**2, noise, out=np.zeros(len(groups)), where=noise > 0)
    gap = np.divide(gap, size, out=np.zeros(len(groups)), where=size > 0)
    between, count = 0.0, np.count_nonzero(precision)
    if count > 1:
        excess = precision @ (gap - np.average(gap, weights=precision)) ** 2 - (count - 1)
        between = max(excess, 0.0) / (precision @ (1 - precision / precision.sum()))
    doubt = 1 / (1 + between * precision)
    amounts = gap + doubt * (np.average(gap, weights=size * doubt) - gap)
    return [unit.times(amount) for amount in amounts.tolist()]


def _usual(means: Floats, y: Floats) -> Balance:
    """A share for amounts, which keeps them positive and in proportion to exposure, or a shift."""
    are_amounts = min(y.min(), means.min()) >= 0 and means.any()
    return Balance(1.0, 0.0) if are_amounts else Balance(0.0, 1.0)
