"""ScHeDs, the scaled heteroscedastic Dantzig selector, and the scaled Dantzig selector."""

from dataclasses import replace

import numpy as np

from ogive._typing import Floats
from ogive.solvers.grouped._dantzig_point import Certificate, PrimalDualPoint, certify
from ogive.solvers.grouped._halpern import scheds_first_order
from ogive.solvers.grouped._interior import scheds_interior_point
from ogive.solvers.grouped._newton import Restricted
from ogive.solvers.grouped._problem import GroupedProblem, GroupedSolution
from ogive.solvers.grouped._schel import Method, solve_schel

# The relative gap and violation: while the working set grows, the aim, and the most accepted.
_LOOSE, _TIGHT, _ACCEPTED = 1e-3, 1e-9, 1e-6
_MOST_ITERATIONS = 400_000
_LARGEST_FOR_INTERIOR = 1500


def solve_scheds(
    problem: GroupedProblem,
    penalties: Floats | float,
    *,
    method: Method = "auto",
    start: GroupedSolution | None = None,
) -> GroupedSolution:
    """Minimise `sum(penalties_k * |X_k phi_k|)` if `|Q_k'z| <= penalties_k`, `R'(1/r) <= A'z`.

    R must be non-negative. Both methods start from ScHeL's solution, which is feasible, and work
    on a growing set of groups. "auto" is the first-order method, which hands over to the interior
    point once it has taken as long as that would. If nothing is selected the program leaves alpha
    open, and it is that of ScHeL with no groups.

    >>> from ogive.solvers.grouped import Columns
    >>> t = np.arange(1.0, 13.0)
    >>> X = np.column_stack([np.sin(t), np.cos(3 * t)])
    >>> problem = GroupedProblem(Columns(X), 2 * np.sin(t) + np.sin(t**2))
    >>> solve_scheds(problem, 1.5).certified("ScHeDs").support
    array([0])
    """
    return _solve(problem, penalties, method, start, per_inverse_scale=False)


def solve_scaled_dantzig(
    problem: GroupedProblem,
    penalties: Floats | float,
    *,
    method: Method = "auto",
    start: GroupedSolution | None = None,
) -> GroupedSolution:
    """Minimise ScHeDs' objective divided by alpha, over the same set. R is a column of ones.

    With `beta = phi / alpha` that is the weighted l1 norm of beta. Dinkelbach's method solves the
    ratio as a few programs of ScHeDs' form.
    """
    return _solve(problem, penalties, method, start, per_inverse_scale=True)


def _solve(
    problem: GroupedProblem,
    penalties: Floats | float,
    method: Method,
    start: GroupedSolution | None,
    *,
    per_inverse_scale: bool,
) -> GroupedSolution:
    if problem.log_term is None or (problem.log_term.basis < 0).any():
        raise ValueError("The Dantzig form needs volatility columns with no negative entry.")
    lasso = solve_schel(problem, penalties, start=start)
    if not lasso.coordinates.any():
        return replace(lasso, objective=0.0, gap=0.0)
    penalties = problem.checked_penalties(penalties)
    w, alpha = lasso.coordinates, lasso.inverse_scale[problem.independent]
    point = PrimalDualPoint(w, alpha, np.zeros_like(w), np.zeros_like(alpha))
    reward = np.zeros_like(alpha)
    penalty = certify(problem.restricted(penalties), point, reward).penalty
    iterations, excess = 0, 0.0
    for _ in range(30 if per_inverse_scale else 1):
        if per_inverse_scale:
            reward = penalty / point.alpha
        point, certificate, norms, steps = _grow_and_solve(
            problem, penalties, point, reward, method
        )
        penalty, iterations = certificate.penalty, iterations + steps
        excess = abs(float(reward @ point.alpha) - penalty) if per_inverse_scale else 0.0
        if excess <= 10 * max(_TIGHT, certificate.error) * penalty or penalty == 0:
            break
    solved = certificate.error <= _ACCEPTED and (excess <= 10 * _ACCEPTED * penalty or penalty == 0)
    unit = float(point.alpha[0]) if per_inverse_scale else 1.0
    return problem.solution(
        point.w,
        point.alpha if point.w.any() else problem.null_inverse_scale,
        score_norms=norms,
        status="optimal" if solved else "iteration limit",
        iterations=iterations,
        objective=penalty / unit,
        gap=(certificate.gap + excess) / unit,
        residual=certificate.residual,
    )


def _grow_and_solve(
    problem: GroupedProblem,
    penalties: Floats,
    point: PrimalDualPoint,
    reward: Floats,
    method: Method,
) -> tuple[PrimalDualPoint, Certificate, Floats, int]:
    """A group joins the working set if it breaks the primal's constraint or the dual's."""
    working, tolerance, iterations = problem.working, _LOOSE, 0
    while True:
        restricted = problem.restricted(penalties)
        point = replace(point, w=working.padded(point.w), m=working.padded(point.m))
        point, steps = _solve_restricted(restricted, point, reward, tolerance, method)
        iterations += steps
        norms = problem.score_norms(problem.residual(point.w, point.alpha))
        primal = norms / penalties
        dual = problem.score_norms(problem.residual(point.m, point.eta)) / penalties
        if working.admit(np.maximum(primal, dual)):
            continue
        certificate = certify(restricted, point, reward, (primal.max(), dual.max()))
        if tolerance == _TIGHT or method == "interior-point" or certificate.error <= _TIGHT:
            return point, certificate, norms, iterations
        tolerance = _TIGHT


def _solve_restricted(
    problem: Restricted, point: PrimalDualPoint, reward: Floats, tolerance: float, method: Method
) -> tuple[PrimalDualPoint, int]:
    if method == "interior-point":
        point, steps = scheds_interior_point(problem, point, reward)
        # At tiny penalties Clarabel's absolute tolerances can leave the certificate unmet.
        point, more = scheds_first_order(problem, point, reward, _ACCEPTED / 2, _MOST_ITERATIONS)
        return point, steps + more
    size = point.w.size
    if method == "first-order" or size > _LARGEST_FOR_INTERIOR:
        return scheds_first_order(problem, point, reward, tolerance, _MOST_ITERATIONS)
    assert problem.log_term is not None
    # The interior point's cost, counted in first-order iterations.
    budget = 4000 + 100 * size + 400_000 * problem.log_term.weights.size // (2000 + size**2)
    point, steps = scheds_first_order(problem, point, reward, tolerance, budget)
    error = certify(problem, point, reward).error
    if error <= max(tolerance, _ACCEPTED / 10):
        return point, steps
    other, more = scheds_interior_point(problem, point, reward)
    point = other if certify(problem, other, reward).error < error else point
    point, last = scheds_first_order(problem, point, reward, _ACCEPTED / 10, _MOST_ITERATIONS)
    return point, steps + more + last
