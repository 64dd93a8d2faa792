"""The score to predict at each level, from the scores of the calibration rows.

Of n + 1 exchangeable scores, the last is at most the k-th smallest of the other n with probability
k / (n + 1) or more. So an upper quantile is valid at level p if it reaches the score of rank
ceil(p (n + 1)). The curve here is continuous and never under that staircase. The lower half is its
mirror image, and the two are joined across the median.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ogive._typing import Floats, Mask
from ogive.storage import schema

# The halves lean away from each other, so a distribution without a gap needs room to join them.
_HALF = 0.49
# Knots are this share of their distance from the end apart, so that tails keep every rank.
_SPACING = 1 / 12
# The extrapolated knots, as shares of the probability beyond the most extreme score.
_BEYOND = np.array([1e-7, 1e-4, 1 / 256, 1 / 16, 1 / 4, 1 / 2])
# The share of its probability that a step of the staircase leaves in the gap to the next score out.
# A half is a straight line, which across the wide outer gaps would widen intervals and raise means.
_IN_GAP = np.arange(1, 8) ** 2 / 128


@schema("conformal.Calibration", rows="int", levels="float[:]", scores="float[:]")
@dataclass(frozen=True)
class Calibration:
    """A rising polyline from `levels`, which run from 0 to 1, to `scores`, learnt from `rows`."""

    rows: int
    levels: Floats
    scores: Floats

    @classmethod
    def of(cls, scores: Floats) -> Self:
        """From two or more scores, in any order."""
        ordered = np.sort(scores)
        (low, below), (high, above) = _lower_half(ordered), _lower_half(-ordered[::-1])
        return cls(len(scores), np.r_[low, 1 - high[::-1]], np.r_[below, -above[::-1]])

    def widened_to(self, other: "Calibration") -> "Calibration":
        """At each level, whichever of the two scores lies farther out."""
        levels = np.union1d(self.levels, other.levels)
        both = [np.interp(levels, each.levels, each.scores) for each in (self, other)]
        scores = np.where(levels < 0.5, np.minimum(*both), np.maximum(*both))
        return Calibration(self.rows, levels, scores)

    def with_knots_at(self, scores: Floats) -> tuple[Floats, Floats]:
        """The levels and scores of the same polyline, with a knot wherever it passes `scores`."""
        extra = scores[(scores > self.scores[0]) & (scores < self.scores[-1])]
        levels = np.r_[self.levels, np.interp(extra, self.scores, self.levels)]
        levels, first = np.unique(levels, return_index=True)
        return levels, np.maximum.accumulate(np.r_[self.scores, extra][first])


def is_guaranteed(rows: np.ndarray, levels: Floats) -> Mask:
    """Whether so many calibration rows support the quantile at each level. The two broadcast."""
    tails = np.minimum(levels, 1 - levels)
    return (tails * (rows + 1) >= 1 - 1e-9) & (tails <= _HALF + 1e-12)


def _lower_half(ordered: Floats) -> tuple[Floats, Floats]:
    """Knots from level 0 to `_HALF`. The score of rank k is reached only at (k + 1) / (n + 1)."""
    n = len(ordered)
    ranked = np.arange(2, n + 2) / (n + 1)
    # The tail starts from the level at which the lowest score is expected, not the cautious one.
    tail = _BEYOND / (n + 1)
    extrapolated = ordered[0] + _tail_slope(ordered) * (ndtri(tail) - ndtri(1 / (n + 1)))
    levels, scores = np.r_[0, tail[1:], ranked], np.r_[extrapolated, ordered]
    steps, shares = len(_BEYOND) + np.arange(min(n, len(_IN_GAP))), _IN_GAP[:n]
    bends = scores[steps] - shares * (scores[steps] - scores[steps - 1])
    levels = np.insert(levels, steps, levels[steps] - (1 - shares) / (n + 1))
    scores = np.insert(scores, steps, bends)
    inside = levels < _HALF - 1e-9
    middle = np.interp(_HALF, levels, scores)
    return _thinned(np.r_[levels[inside], _HALF], np.r_[scores[inside], middle])


def _tail_slope(ordered: Floats) -> float:
    """The steeper of two slopes on a normal quantile plot: of the lowest sqrt(n) scores, or all."""
    n = len(ordered)
    ranks = np.array([int(np.sqrt(n)), n - 1])
    run = ndtri((ranks + 1) / (n + 1)) - ndtri(1 / (n + 1))
    return float(np.max((ordered[ranks] - ordered[0]) / run))


def _thinned(levels: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """A polyline of O(log n) knots that is nowhere above the given one."""
    kept, last, unranked = [0], len(levels) - 1, len(_BEYOND) + len(_IN_GAP)
    while kept[-1] < last:
        kept.append(min(kept[-1] + max(int((kept[-1] - unranked) * _SPACING), 1), last))
    excess = np.interp(levels, levels[kept], scores[kept]) - scores
    excess, rises = np.maximum.reduceat(excess, kept[:-1]), np.diff(scores[kept])
    # A segment sinks by its excess. At a leap in the scores it is cheaper to lay it flat.
    flat = excess > np.r_[0, rises[:-1]]
    at_start, at_end = np.where(flat, 0, excess), np.where(flat, rises, excess)
    lowered = scores[kept] - np.maximum(np.r_[at_start, 0], np.r_[0, at_end])
    return levels[kept], np.minimum.accumulate(lowered[::-1])[::-1]
