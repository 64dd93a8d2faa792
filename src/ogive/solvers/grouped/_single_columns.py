"""The square-root lasso and the Dantzig selector, for a `GroupedProblem` of single columns.

Both take the penalty in units of the noise, as ScHeL does, and one value for all columns.
"""

from collections.abc import Iterator

import numpy as np

from ogive._typing import Floats, Indices
from ogive.solvers._dantzig import solve_dantzig
from ogive.solvers._lasso import lasso_path
from ogive.solvers._quadratic import DenseQuadratic, Quadratic
from ogive.solvers.grouped._problem import GroupedProblem, GroupedSolution
from ogive.solvers.grouped._schel import Method, solve_schel

# Of sigma with no columns. A small penalty fits exactly, and sigma would be zero.
_LEAST_SIGMA = 1e-6
_TOLERANCE = 1e-8


def solve_square_root_lasso(
    problem: GroupedProblem,
    penalties: Floats | float,
    *,
    method: Method = "auto",
    start: GroupedSolution | None = None,
) -> GroupedSolution:
    """Minimise `|e| + penalty / sqrt(T) * sum(|X_j| |beta_j|)`, where `e = y - X beta`.

    The solution has `alpha = sqrt(T) / |e|` and `phi = alpha * beta`. It is the lasso whose
    threshold is `penalty / alpha`, found by secant steps. There is one method.
    """
    penalty = float(np.max(penalties) or 1.0) / np.sqrt(problem.total)
    working, one, size = problem.working, np.ones(1), float(np.sqrt(problem.curvature[0, 0]))
    floor, threshold, w, iterations = _LEAST_SIGMA * penalty * size, penalty * size, np.empty(0), 0
    working.admit(problem.null_scores / problem.null_inverse_scale[0] / threshold)
    if start is not None:
        threshold = max(floor, penalty * np.sqrt(problem.total) / start.inverse_scale[0])
    while True:
        if working.groups.size:
            w, threshold, steps = _fixed_threshold(problem, penalty, threshold, floor)
            iterations += steps
        residual = problem.residual(w, one)
        norms = problem.score_norms(residual)
        if not working.admit(norms / threshold):
            break

    length = float(np.linalg.norm(residual))
    objective = length + penalty * float(np.abs(w).sum())
    gap = objective - float(problem.response[0] @ residual) / max(length, norms.max() / penalty)
    allowed = _TOLERANCE + 2 * _LEAST_SIGMA * (threshold <= floor)
    alpha = np.sqrt(problem.total) / max(length, _LEAST_SIGMA * size)
    return problem.solution(
        alpha * w,
        alpha * one,
        score_norms=alpha * norms,
        status="optimal" if gap <= allowed * size else "stalled",
        iterations=iterations,
        objective=objective,
        gap=max(gap, 0.0),
        residual=max(float(norms.max()) / threshold - 1, 0.0),
    )


def _fixed_threshold(
    problem: GroupedProblem, penalty: float, threshold: float, floor: float
) -> tuple[Floats, float, int]:
    """Find the h with `h = penalty * |e(h)|`. While the support holds, |e|^2 is linear in h^2."""

    def thresholds() -> Iterator[float]:
        while True:
            yield 2 * threshold

    working, total = problem.working, float(problem.curvature[0, 0])
    quadratic = DenseQuadratic(working.gram, working.cross[:, 0], total)
    path, steps = lasso_path(quadratic, thresholds()), 0
    low, high, last = 0.0, np.inf, None
    for _ in range(200):
        solution, square = next(path), threshold**2
        steps += solution.iterations
        loss, rounding = solution.objective - 2 * threshold * np.abs(solution.coef).sum(), total
        if _TOLERANCE * loss < 1e-13 * total:  # too little is left for the Gram matrix to measure
            residual = problem.residual(solution.coef, np.ones(1))
            loss = float(residual @ residual)
            rounding = np.sqrt(loss * total)
        excess, noise = penalty**2 * loss - square, 1e-15 * penalty**2 * rounding
        if abs(excess) <= 1e-12 * square + noise or (excess < 0 and threshold <= floor):
            break
        low, high = (square, high) if excess > 0 else (low, square)
        proposal = square + excess
        if last is not None and (excess - last[1]) * (square - last[0]) < 0:
            proposal = square - excess * (square - last[0]) / (excess - last[1])
        elif last is not None:
            proposal = square * 4 if excess > 0 else square / 4
        proposal = max(proposal, square / 100, floor**2)
        last = square, excess
        threshold = max(floor, np.sqrt(proposal if low < proposal < high else (low + high) / 2))
        if high - low <= 1e-14 * square:
            break
    return solution.coef, float(np.sqrt(square)), steps


def solve_dantzig_selector(
    problem: GroupedProblem,
    penalties: Floats | float,
    *,
    method: Method = "auto",
    start: GroupedSolution | None = None,
) -> GroupedSolution:
    """Minimise `|w|_1` subject to `|Q'z| <= penalty`, where the noise is known.

    This is a linear program, with one method. An intercept needs `products`.
    """
    if not np.max(penalties):
        return solve_schel(problem, penalties)
    found = solve_dantzig(_DesignQuadratic(problem), float(np.max(penalties)))
    working = problem.working
    working.add(np.setdiff1d(found.support, working.groups))
    w = found.coef[working.groups]
    return problem.solution(
        w,
        np.ones(1),
        score_norms=problem.score_norms(problem.residual(w, np.ones(1))),
        status=found.status,
        iterations=found.iterations,
        objective=found.objective,
        gap=found.gap,
        residual=found.residual,
    )


class _DesignQuadratic(Quadratic):
    """`|y - Q w|^2`, computed from X as it is asked for."""

    def __init__(self, problem: GroupedProblem):
        self._design = design = problem.design
        self.linear = design.scores(problem.response[0])
        self.constant = float(problem.curvature[0, 0])
        self._overlaps = np.array([design.scores(row) for row in design.free], ndmin=2).T
        self._overlaps = self._overlaps.reshape(self.size, len(design.free))
        self.diagonal = (design.ranks > 0).astype(np.float64)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        gram = -self._overlaps[rows] @ self._overlaps[columns].T
        for _, block in self._design.blocks(np.concatenate([rows, columns])):
            gram += block[: rows.size] @ block[rows.size :].T
        return gram

    def product(self, coef: Floats) -> Floats:
        support = np.flatnonzero(coef)
        design = self._design
        return design.scores(design.project(design.fitted(support, coef[support])))
