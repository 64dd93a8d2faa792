"""Means that add up to the outcomes, which those of the calibrated distributions cannot do.

The guarantee puts a chance of 2 / (n + 1) at or past the largest of n scores, twice its share. For
a skewed outcome that raises the mean, so the estimator's own means are balanced instead.
"""

from dataclasses import dataclass

import numpy as np

from ogive._typing import Floats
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
        """By a share alone or a shift alone, whichever leaves the smaller squared error."""

        def errors(balance: Balance) -> Floats:
            return y - balance.moved(means, limits)

        def closed(share: float, shift: float) -> Balance:
            # One step is enough unless some means meet their limits, and none overshoots.
            amount, slope = 0.0, float(weights @ (share * abs(means) + shift))
            for _ in range(_MOST_STEPS if slope else 0):
                gap = float(weights @ errors(cls(amount * share, amount * shift)))
                if abs(gap) <= 1e-12 * (weights @ abs(y)):
                    break
                amount += gap / slope
            return cls(amount * share, amount * shift)

        return min(closed(0, 1), closed(1, 0), key=lambda each: weights @ errors(each) ** 2)

    def moved(self, means: Floats, limits: Floats) -> Floats:
        """The balanced means, within each row's two `limits`."""
        return np.clip(means + self.share * abs(means) + self.shift, *limits.T)
