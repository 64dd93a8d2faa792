"""The Dantzig selector, by row and column generation.

The lasso at twice the penalty is a vertex of the same linear program, and often the best one. If
it is not, its columns keep a small program feasible while violated rows and columns are added.
"""

from collections.abc import Iterable, Iterator
from itertools import tee
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import nonnegative_number
from ogive._typing import Floats, Indices
from ogive.solvers._active_set import TOLERANCE
from ogive.solvers._lasso import coordinate_scales, lasso_path
from ogive.solvers._quadratic import Quadratic
from ogive.solvers._restricted_program import RestrictedProgram, Vertex
from ogive.solvers._solution import Solution, Status

_TARGET = 1e-10
_SAME = 1e-14


def solve_dantzig(quadratic: Quadratic, penalty: float) -> Solution:
    """Minimise `|x|_1` subject to `|b - Ux|_inf <= penalty`.

    `objective` is that norm, `gap` the duality gap and `residual` the worst broken constraint.

    >>> from ogive.solvers import DenseQuadratic
    >>> solve_dantzig(DenseQuadratic([[1.0, 0.0], [0.0, 1.0]], [2.0, 0.25]), 0.5).coef
    array([1.5, 0. ])
    """
    return next(dantzig_path(quadratic, [penalty]))


def dantzig_path(
    quadratic: Quadratic, penalties: Iterable[float], *, start: ArrayLike | None = None
) -> Iterator[Solution]:
    """Yield `solve_dantzig` at each penalty, each from the last one's rows, columns and basis.

    `start` is a guess at the first solution.

    >>> from ogive.solvers import DenseQuadratic
    >>> quadratic = DenseQuadratic([[1.0, 0.0], [0.0, 1.0]], [2.0, 0.25])
    >>> [solution.objective for solution in dantzig_path(quadratic, [2.0, 1.0, 0.0])]
    [0.0, 1.0, 2.25]
    """
    selector = _Selector(quadratic)
    own, shared = tee(nonnegative_number(penalty, "penalty") for penalty in penalties)
    lassos = lasso_path(quadratic, (2 * penalty for penalty in shared), start=start)
    for penalty, lasso in zip(own, lassos, strict=True):
        yield selector.solve(penalty, lasso)


class _Appraisal(NamedTuple):
    """A vertex judged over all d. Scores are relative violations; `error` sums up the vertex."""

    coef: Floats
    gap: float
    residual: float
    error: float
    row_scores: Floats
    prices: Floats
    dual: Floats


class _Selector:
    def __init__(self, quadratic: Quadratic):
        self._quadratic = quadratic
        self._roots, self._level = coordinate_scales(quadratic.diagonal, quadratic.linear)
        self._program: RestrictedProgram | None = None

    def solve(self, penalty: float, lasso: Solution) -> Solution:
        support = lasso.support
        signs = np.sign(lasso.coef[support])
        vertex = Vertex(support, signs, support, signs)
        best, steps = self._appraise(vertex, penalty), 0
        if best.error > _TARGET and support.size:
            best, steps = self._generate(vertex, best, penalty)
        status: Status = "optimal" if best.error <= TOLERANCE else "stalled"
        norm = float(np.abs(best.coef).sum())
        steps += lasso.iterations
        return Solution(best.coef, status, steps, norm, best.gap, best.residual, dual=best.dual)

    def _generate(self, first: Vertex, best: _Appraisal, penalty: float) -> tuple[_Appraisal, int]:
        """Grow the program until its optimum is that of the whole, or nothing new is violated."""
        program, latest, count = self._program, best, 10 + first.rows.size // 5
        if program is None:
            program = RestrictedProgram(self._quadratic, self._roots, self._level, first, penalty)
            program.extend(latest.row_scores, latest.prices, count, _TARGET)
            self._program, earlier = program, 0
        else:
            earlier = program.pivots
            program.move_to(penalty, first)
        restarted = False
        while True:
            vertex = program.solve()
            vertex = vertex._replace(columns=self._first_copies(vertex.columns))
            latest = self._appraise(vertex, penalty)
            if latest.error < best.error:
                best = latest
            if best.error <= _TARGET:
                break
            if not program.extend(latest.row_scores, latest.prices, count, _TARGET):
                if best.error <= TOLERANCE or restarted:
                    break
                program.forget_basis()  # a nearly singular one spoils the pivots that follow it
                restarted = True
        return best, program.pivots - earlier

    def _first_copies(self, columns: Indices) -> Indices:
        """Swap each column for the first that is identical to it. HiGHS may pick any of them."""
        linear, diagonal = self._quadratic.linear, self._quadratic.diagonal
        firsts = columns.copy()
        for position, j in enumerate(columns):
            twins = (np.abs(linear[:j] - linear[j]) <= _SAME * abs(linear[j])).nonzero()[0]
            if twins.size:
                cross = self._quadratic.block(columns[position : position + 1], twins)[0]
                apart = np.abs(cross - diagonal[j]) + np.abs(cross - diagonal[twins])
                firsts[position] = twins[apart <= _SAME * diagonal[j]].min(initial=j)
        return firsts

    def _appraise(self, vertex: Vertex, penalty: float) -> _Appraisal:
        quadratic, roots = self._quadratic, self._roots
        coef, dual = self._polish(vertex, penalty)
        excess = np.abs(quadratic.gradient(coef)) - penalty
        prices = quadratic.product(dual)
        row_scores = excess / (roots * self._level)
        norm = float(np.abs(coef).sum())
        bound = float(quadratic.linear @ dual - penalty * np.abs(dual).sum())
        gap = max(norm - bound / float(np.abs(prices).max(initial=1.0)), 0.0)
        unit = self._level / roots[vertex.columns].max() if vertex.columns.size else 1.0
        error = max(float(row_scores.max(initial=0.0)), gap / (norm + unit))
        residual = float(excess.max(initial=0.0))
        return _Appraisal(coef, gap, residual, error, row_scores, prices, dual)

    def _polish(self, vertex: Vertex, penalty: float) -> tuple[Floats, Floats]:
        """The vertex's primal and dual points, solved from U itself to full precision."""
        rows, row_signs, columns, column_signs = vertex
        coef, dual = np.zeros(self._quadratic.size), np.zeros(self._quadratic.size)
        if rows.size == 0:
            return coef, dual
        row_roots, column_roots = self._roots[rows], self._roots[columns]
        basis = self._quadratic.block(rows, columns) / row_roots[:, None] / column_roots
        targets = (self._quadratic.linear[rows] - penalty * row_signs) / row_roots
        try:
            coef[columns] = np.linalg.solve(basis, targets) / column_roots
            dual[rows] = np.linalg.solve(basis.T, column_signs / column_roots) / row_roots
        except np.linalg.LinAlgError:
            pass  # zeros stand in, and fail their certificate
        return coef, dual
