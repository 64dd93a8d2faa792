"""Lower the bar where the groups left out are, together, too strong to be noise.

A test that keeps out every group of pure noise also keeps out many small effects, which can add up
to most of the signal. So the j-th further group is held to the level `_RATE * j / K`, as in the
control of a false discovery rate. The larger model must clear the sum of those bars by a margin.
"""

import numpy as np
from scipy.special import chdtri

from ogive._typing import Floats, Indices
from ogive.heteroscedastic._fitting._stepwise import StepwiseSearch

_RATE = 0.5
# Each step changes the residual and so gives every group a partly fresh chance. After T / 30 steps
# that is worth as much as the first one, and the bar stops falling.
_RENEWAL = 30.0
# In units of `log(1 / delta)`. Pure noise then clears it with a chance of delta or less.
_MARGIN = 2.0


def with_weak_effects(search: StepwiseSearch, groups: Indices, delta: float) -> Indices:
    """`groups`, which pass the strict test, or a larger model if the data call for one."""
    outside = np.setdiff1d(np.flatnonzero(search.ranks), groups, assume_unique=True)
    if outside.size < 2 or search.rows < 4:
        return groups
    bars, margin = _Bars(search, outside.size), _MARGIN * np.log(1 / delta)
    strict, remaining = search.run(groups)
    if not search.complete and _possible_gain(search, outside, bars) < margin / 2:
        return groups
    best, highest, model, count = groups, margin, strict, 2
    while count < 2 * outside.size:
        model, left = search.run(model, bars.at(count))
        extra, used = model.size - strict.size, search.ranks[model].sum()
        if extra > 0:
            costs = bars.average(extra)
            freedom = search.rows - (used + search.ranks[strict].sum()) / 2
            gain = freedom * np.log(remaining / left) - costs[model].sum() + costs[strict].sum()
            if gain > highest:
                best, highest = np.union1d(model, search.problem.unpenalised), gain
        if count > 8 * max(extra, 1):
            break
        count *= 2
    return best


class _Bars:
    """For every group, the likelihood ratio that it needs as the j-th of `count` to enter."""

    def __init__(self, search: StepwiseSearch, count: int):
        self._rows, self._count, self._strict = search.rows, count, search.penalties**2
        self._ranks, self.kinds = np.unique(np.maximum(search.ranks, 1), return_inverse=True)

    def table(self, places: np.ndarray) -> Floats:
        """A row for each distinct rank. Below twice its rank, a group adds more error than fit."""
        levels = _RATE * places / (1 + _RENEWAL * places / self._rows) / self._count
        ranks = self._ranks[:, None]
        return np.maximum(chdtri(ranks, np.minimum(levels, 1.0)), 2 * ranks)

    def at(self, place: int) -> Floats:
        return np.minimum(self.table(np.array([place]))[self.kinds, 0], self._strict)

    def average(self, count: int) -> Floats:
        means = self.table(np.arange(1, count + 1)).mean(axis=1)
        return np.minimum(means[self.kinds], self._strict)


def _possible_gain(search: StepwiseSearch, outside: Indices, bars: _Bars) -> float:
    """By how much the strongest outsiders would clear their bars, were they uncorrelated."""
    excess = (search.statistics - bars.at(1))[outside]
    leaders = outside[np.argsort(-excess)[:32]]
    places = np.arange(leaders.size)
    needed = bars.table(places + 1)[bars.kinds[leaders], places]
    return float(np.cumsum(search.statistics[leaders] - needed).max())
