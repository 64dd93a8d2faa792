"""Stepwise selection by likelihood ratio tests, starting from the lasso's groups.

The penalty shrinks what it selects, and the part left unexplained both hides weak groups and
draws in groups that only correlate with strong ones. So each group is tested again, with no
shrinkage: it stays, or enters, if its likelihood ratio exceeds the square of its penalty.
"""

import numpy as np

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices, Mask
from ogive.solvers.grouped._columns import spans
from ogive.solvers.grouped._problem import GroupedProblem, GroupedSolution
from ogive.solvers.grouped._schel import solve_schel
from ogive.solvers.grouped._working_groups import strongest

_RIDGE = 1e-12
# Of the sum of squares: below this share, what remains is too small for a Gram matrix to resolve.
_UNRESOLVED = 1e-10
# Up to this many terms all are candidates. Beyond, this many groups join in each pass.
_FEW_TERMS, _BATCH = 64, 16
# Shares of the penalty, at which the lasso gives a larger model to start from.
_DEEPER = (0.6, 0.36)


def refine(
    search: "StepwiseSearch", solution: GroupedSolution, known: Indices | None
) -> tuple[Indices, bool]:
    """Return the groups that pass, and whether their fit is too close for weaker ones to show.

    R must have one column. The search starts from the solution's groups and the `known` ones. If
    there are none yet it also starts from larger models: where many groups matter about equally,
    each is hidden by the others.
    """
    best = search.run(solution.groups if known is None else np.union1d(solution.groups, known))
    if known is None:
        for start in search.larger_models(solution):
            if np.setdiff1d(start, best[0]).size:
                best = search.better(best, search.run(start))
    groups, remaining = best
    return np.union1d(groups, search.problem.unpenalised), remaining < 100 * _UNRESOLVED


class StepwiseSearch:
    """Adds and drops groups, one at a time, by their likelihood ratios.

    The search is `complete` if the terms are so few that all are candidates at every step. If not,
    a run leaves each group's score statistic in `statistics`.
    """

    statistics: Floats

    def __init__(self, problem: GroupedProblem, penalties: Floats):
        self.problem, self.penalties = problem, penalties
        self.ranks = problem.design.ranks.copy()
        self.ranks[problem.unpenalised] = 0
        self.rows = problem.total - len(problem.design.free)
        everything = self.ranks.sum()
        self.most = everything if everything <= self.rows - 3 else int(self.rows / 2)
        self.complete = everything <= _FEW_TERMS
        if self.complete:
            self._add(np.flatnonzero(self.ranks))

    def larger_models(self, solution: GroupedSolution) -> list[Indices]:
        """A second start, if one may help: all the groups, or the lasso's at a lower penalty."""
        if self.complete and self.most == self.ranks.sum():
            return [np.flatnonzero(self.ranks)]
        models = []
        for share in _DEEPER:
            # With rows to spare, no group hides another for long.
            if self.rows > 50 * max(20, self.ranks[solution.groups].sum()):
                break
            solution = solve_schel(self.problem, share * self.penalties, start=solution)
            if self.ranks[solution.groups].sum() > self.most:
                break
            models.append(solution.groups)
        return models[-1:]

    def better(
        self, one: tuple[Indices, float], other: tuple[Indices, float]
    ) -> tuple[Indices, float]:
        """Of the results of two runs, the one with the greater penalised likelihood."""
        freedom = self.rows - max(self.ranks[one[0]].sum(), self.ranks[other[0]].sum())
        cost = np.square(self.penalties[other[0]]).sum() - np.square(self.penalties[one[0]]).sum()
        return other if freedom * np.log(one[1] / other[1]) > cost + 1e-6 else one

    def run(self, start: Indices, bars: Floats | None = None) -> tuple[Indices, float]:
        """The local optimum from `start`, and the share of the sum of squares that it leaves."""
        problem, working = self.problem, self.problem.working
        self._add(start[self.ranks[start] > 0])
        previous, bars = None, self.penalties**2 if bars is None else bars
        while True:
            size = len(working.gram)
            table = np.empty((size + 1, size + 1))
            table[:size, :size], table[size, size] = working.gram, 1.0 + _UNRESOLVED
            table[size, :size] = table[:size, size] = working.cross[:, 0] / self._norm
            table[np.arange(size), np.arange(size)] += _RIDGE
            inside, members = np.isin(working.groups, start), working.groups
            ranks = self.ranks[members]
            scratch = np.empty((np.diff(working.starts).max(initial=1) + 1,) * 2)
            limits = bars[members], self.rows, self.most
            _stepwise(table, working.starts, ranks, *limits, inside, scratch)
            start, remaining = np.sort(members[inside]), max(table[size, size], _UNRESOLVED)
            if self.complete or (previous is not None and np.array_equal(start, previous)):
                return start, remaining
            w, index = np.zeros(size), spans(working.starts, np.flatnonzero(inside))
            w[index] = table[size, index]
            norms = problem.score_norms(problem.residual(w, np.array([1 / self._norm])))
            self.statistics = norms**2 * (max(self.rows - self.ranks[start].sum(), 0) / remaining)
            pressure = np.sqrt(self.statistics / np.where(bars > 0, bars, np.inf))
            pressure[members] = 0.0
            close = np.flatnonzero(pressure > 0.7)
            if close.size == 0:
                return start, remaining
            working.add(close[strongest(pressure[close], max(_BATCH, start.size))])
            previous = start

    @property
    def _norm(self) -> float:
        return float(np.sqrt(self.problem.curvature[0, 0]))

    def _add(self, groups: Indices) -> None:
        self.problem.working.add(np.setdiff1d(groups, self.problem.working.groups))


@kernel
def _stepwise(
    table: Floats,
    starts: Indices,
    ranks: Indices,
    bars: Floats,
    rows: float,
    most: int,
    inside: Mask,
    scratch: Floats,
) -> None:
    """Drop the weakest group that fails, or else add the strongest that passes, until none does.

    `table` is the Gram matrix with the response last. It ends swept on the groups `inside`.
    """
    last, used = table.shape[0] - 1, 0
    for k in range(ranks.size):
        if inside[k]:
            used += ranks[k]
            _pivot(table, starts[k], starts[k + 1], 1.0)
    for _ in range(10 * ranks.size):
        remaining = max(table[last, last], _UNRESOLVED)
        drop, add, lowest, highest = -1, -1, 0.0, 0.0
        for k in range(ranks.size):
            change = _explained(table, starts[k], starts[k + 1], scratch)
            # The margins give ties, as between copies of a column, to the earlier group.
            if inside[k]:
                excess = max(rows - used, 0.0) * np.log1p(change / remaining) - bars[k]
                if excess < 0 and excess < lowest + 1e-3:
                    drop, lowest = k, excess
            elif used + ranks[k] <= most:
                after = max(remaining - change, _UNRESOLVED)
                excess = (rows - used - ranks[k]) * np.log(remaining / after) - bars[k]
                if excess > highest + 1e-3:
                    add, highest = k, excess
        k = drop if drop >= 0 else add
        if k < 0:
            return
        _pivot(table, starts[k], starts[k + 1], -1.0 if inside[k] else 1.0)
        used += -ranks[k] if inside[k] else ranks[k]
        inside[k] = not inside[k]


@kernel
def _pivot(table: Floats, first: int, end: int, sign: float) -> None:
    """The sweep operator on some coordinates, or its inverse if `sign` is -1."""
    for k in range(first, end):
        pivot, source = sign * max(sign * table[k, k], _RIDGE), table[k]
        for i in range(table.shape[0]):
            ratio, row = source[i] / pivot, table[i]
            if i != k and ratio != 0.0:
                for j in range(row.size):
                    row[j] -= ratio * source[j]
        for i in range(table.shape[0]):
            source[i] *= sign / pivot
            table[i, k] = source[i]
        table[k, k] = -1 / pivot


@inline
def _explained(table: Floats, first: int, end: int, scratch: Floats) -> float:
    """By how much the sum of squares moves if these coordinates are swept in or out."""
    size, total = end - first, 0.0
    for i in range(size):
        scratch[i, size] = table[table.shape[0] - 1, first + i]
        for j in range(i, size):
            scratch[i, j] = table[first + i, first + j]
    for i in range(size):
        if abs(scratch[i, i]) > 20 * _RIDGE:
            total += scratch[i, size] ** 2 / abs(scratch[i, i])
            for k in range(i + 1, size):
                ratio = scratch[i, k] / scratch[i, i]
                for j in range(k, size + 1):
                    scratch[k, j] -= ratio * scratch[i, j]
    return total
