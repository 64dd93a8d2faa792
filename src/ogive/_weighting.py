"""What sample weights mean: the relative importance of rows, or how often each row occurs."""

from ogive._checks import one_of
from ogive._typing import Floats

WEIGHTINGS = ("relative", "frequency")


def as_counts(weights: Floats, weighting: str) -> Floats:
    """How many rows each row counts for.

    Frequencies count as they are. Relative weights are scaled to add up to Kish's effective sample
    size, `sum(w)^2 / sum(w^2)`, so that only their ratios matter.

    >>> import numpy as np
    >>> as_counts(np.array([500.0, 500.0, 0.0]), "relative")
    array([1., 1., 0.])
    """
    if one_of(weighting, WEIGHTINGS, "weighting") == "frequency":
        return weights
    ratios = weights / weights.max()  # so that the squares cannot overflow
    return ratios * count_per_weight(ratios.sum(), ratios @ ratios)


def count_per_weight(total: float, squares: float) -> float:
    """What a relative weight of 1 counts for, from the sum of all weights and of their squares."""
    return total / squares
