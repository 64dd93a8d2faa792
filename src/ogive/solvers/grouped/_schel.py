"""ScHeL, the scaled heteroscedastic lasso, which is the group lasso if the noise is known."""

from typing import Literal

import numpy as np

from ogive._typing import Floats
from ogive.solvers.grouped._columns import run_norms, spans
from ogive.solvers.grouped._descent import TIGHT, descend, violation
from ogive.solvers.grouped._interior import schel_interior_point
from ogive.solvers.grouped._problem import GroupedProblem, GroupedSolution

Method = Literal["auto", "first-order", "interior-point"]

# Of the gap, as a share of T, or of the objective if the noise is known: usual and most.
_TOLERANCES = (1e-8, 1e-5)
_STAGE_RATIO = 0.12
_LOOSE = 1e-2


def solve_schel(
    problem: GroupedProblem,
    penalties: Floats | float,
    *,
    method: Method = "auto",
    start: GroupedSolution | None = None,
) -> GroupedSolution:
    """Minimise `-sum(log(R alpha)) + |z|^2 / 2 + sum(penalties_k * |X_k phi_k|)`.

    `start` is an earlier solution of the same problem. Both methods work on a growing set of
    groups, and the gap is that of the whole problem. The first-order one is always the faster.

    >>> from ogive.solvers.grouped import Columns
    >>> t = np.arange(1.0, 13.0)
    >>> X = np.column_stack([np.sin(t), np.cos(3 * t)])
    >>> problem = GroupedProblem(Columns(X), 2 * np.sin(t) + np.sin(t**2))
    >>> solve_schel(problem, 1.5).certified("ScHeL").support
    array([0])
    """
    penalties, working = problem.checked_penalties(penalties), problem.working
    w, alpha, iterations = np.empty(0), problem.null_inverse_scale, 0
    norms = problem.null_scores
    if start is not None:
        w, alpha = start.coordinates, start.inverse_scale[problem.independent]
        norms = start.score_norms
    # Far below the start, the penalty is lowered in stages, which keeps the working set small.
    stage = max(1.0, float((norms / penalties).max(initial=0.0)) * _STAGE_RATIO)
    working.admit(norms / (stage * penalties))
    while True:
        restricted, w = problem.restricted(stage * penalties), working.padded(w)
        if method == "interior-point" and stage == 1 and w.size:
            w, alpha, steps = schel_interior_point(restricted, w, alpha)
            iterations += steps
        # After the interior point, this is the crossover that gives exact zeros.
        w, alpha, sweeps = descend(restricted, w, alpha, TIGHT if stage == 1 else _LOOSE)
        iterations += sweeps
        z = problem.residual(w, alpha)
        scores = problem.design.scores(z)
        norms = run_norms(scores, problem.design.starts)
        pressure = norms / (stage * penalties)
        if stage > 1 and pressure.max() < 1.5:
            stage = max(1.0, stage * _STAGE_RATIO)
            working.admit(norms / (stage * penalties))
        elif not working.admit(pressure):
            if stage == 1:
                break
            stage = 1.0

    penalty = float(restricted.penalties @ run_norms(w, working.starts))
    objective, gap = _objective_and_gap(problem, alpha, z, penalty, pressure.max(initial=1.0))
    inside = scores[spans(problem.design.starts, working.groups)]
    # A tiny penalty is below the rounding in z, which is a sum of large vectors that cancel.
    rounding = 1e-14 * np.sqrt(abs(alpha @ problem.curvature @ alpha) + w @ w) / penalties.min()
    tolerance = float(np.clip(rounding, *_TOLERANCES))
    solved = gap <= tolerance * (problem.total if problem.log_term else objective)
    return problem.solution(
        w,
        alpha,
        score_norms=norms,
        status="optimal" if solved else "stalled",
        iterations=iterations,
        objective=objective,
        gap=gap,
        residual=violation(w, inside, working.starts, restricted.penalties),
    )


def _objective_and_gap(
    problem: GroupedProblem, alpha: Floats, z: Floats, penalty: float, pressure: float
) -> tuple[float, float]:
    """The dual point is `u = z / pressure`, with the v nearest to 1 / r for which `R'v = A'u`."""
    square, pull, log_term = float(z @ z), problem.response @ z, problem.log_term
    primal = square / 2 + penalty
    if log_term is None:
        return primal, max(primal - float(pull[0] - square / pressure / 2) / pressure, 0.0)
    push, hessian = log_term.derivatives(alpha)
    objective = log_term.value(alpha) + primal
    logs = log_term.fall(alpha, np.asarray(np.linalg.solve(hessian, pull - push), np.float64))
    logs -= problem.total * np.log(pressure)
    return objective, max(float(primal - problem.total - logs + square / pressure**2 / 2), 0.0)
