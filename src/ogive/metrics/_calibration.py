"""What checks of calibration share: atoms that count in part, and the reach of chance."""

import numpy as np
from numpy.typing import ArrayLike

from ogive._typing import Floats
from ogive.distributions import Distribution


def pit_below(y: Floats, dist: Distribution, levels: Floats) -> Floats:
    """The chance that each row's randomised PIT is below each level: (len(levels), n).

    That is 0 or 1, unless the outcome is on an atom which straddles the level.
    """
    top, jump = dist.cdf(y), dist.mass(y)
    return np.clip((levels[:, None] - (top - jump)) / np.maximum(jump, 1e-300), 0, 1)


def chance_band(probability: ArrayLike, effective_rows: ArrayLike) -> Floats:
    """The two ends between which 95% of observed shares lie, on a new first axis."""
    from scipy.stats import binom  # slow to import, and seldom needed

    n_rows = np.maximum(np.asarray(effective_rows).round(), 1)
    return np.array(binom.interval(0.95, n_rows, probability)) / n_rows
