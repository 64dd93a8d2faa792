"""ScHeL on a working set: sweeps of block descent, and Newton steps on what they leave nonzero.

The key to the symbols is in `_newton`.
"""

from collections.abc import Iterator

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.solvers._solution import ConvergenceError
from ogive.solvers.grouped._columns import run_norms
from ogive.solvers.grouped._likelihood import LogTerm
from ogive.solvers.grouped._newton import Restricted, newton_step

TIGHT = 1e-11
_MOST_ROUNDS = 2000
_PATIENCE = 8
# For a path: the tolerance, and the sweeps after which Newton steps take over.
_ROUGH, _FEW_SWEEPS = 1e-2, 30


def descend(
    problem: Restricted, w: Floats, alpha: Floats, tolerance: float = TIGHT
) -> tuple[Floats, Floats, int]:
    """Minimise from (w, alpha), to `tolerance` or to rounding. Also returns the sweeps made."""
    w, sweeps, idle, least = w.copy(), 0, 0, np.inf
    total = problem.log_term.total if problem.log_term else 0.0
    # Enough sweeps to cost about as much as the Newton step that follows them.
    budget = 25 + w.size // 16
    # Sweeps only stretch alpha, so with several entries their one job is to find the support.
    limits = (budget, budget if alpha.size == 1 else 2, tolerance / 10, np.empty(w.size))
    for _ in range(_MOST_ROUNDS):
        g, pull = problem.residual_products(w, alpha)
        square = max(float(alpha @ pull - w @ g), 0.0)
        stretch, made = _sweep(
            problem.gram, problem.starts, problem.penalties, total, square, w, g, *limits
        )
        alpha, sweeps = alpha * stretch, sweeps + made
        g, pull = problem.residual_products(w, alpha)
        error = violation(w, g, problem.starts, problem.penalties)
        push, hessian = pull, problem.curvature
        if problem.log_term:
            push, hessian = problem.log_term.derivatives(alpha)
            error = max(error, np.abs((push - pull) / np.sqrt(total * hessian.diagonal())).max())
        if error <= tolerance:
            break
        w, alpha, gain = newton_step(problem, w, alpha, g, pull, push, hessian)
        idle = 0 if error < 0.9 * least or gain > 1e-13 * (total + square) else idle + 1
        least = min(least, error)
        if idle > (1 if least < 1e-9 else _PATIENCE):
            break
    return w, alpha, sweeps


def schel_on_gram(
    gram: Floats, starts: Indices, path: Floats, total: float | None
) -> Iterator[Floats]:
    """Yield w for each row of penalties in `path`, accurately enough to tell the nonzero groups.

    `gram` is that of the groups, each no longer than an orthonormal one, and last of the response.
    The noise is constant over `total` rows, or is known if that is None.
    """
    inner, cross, curvature = gram[:-1, :-1].copy(), gram[:-1, -1:].copy(), gram[-1:, -1:].copy()
    log_term = None if total is None else LogTerm(np.ones((1, 1)), np.array([total]))
    w, alpha = np.zeros(len(inner)), np.sqrt(total / curvature[0]) if total else np.ones(1)
    for penalties in path:
        problem = Restricted(inner, cross, curvature, starts, penalties, log_term)
        g, pull = problem.residual_products(w, alpha)
        square = max(float(alpha @ pull - w @ g), 0.0)
        limits = (_FEW_SWEEPS, _FEW_SWEEPS, _ROUGH / 10, np.empty(w.size))
        stretch, made = _sweep(inner, starts, penalties, total or 0.0, square, w, g, *limits)
        alpha = alpha * stretch
        if made == _FEW_SWEEPS:
            w, alpha, _ = descend(problem, w, alpha, _ROUGH)
            g = problem.residual_products(w, alpha)[0]
            if not violation(w, g, starts, penalties) <= 10 * _ROUGH:
                raise ConvergenceError(
                    f"The selection at a penalty of {penalties.max():.3g} stalled."
                )
        yield w


def fit_inverse_scale(curvature: Floats, log_term: LogTerm, start: Floats) -> Floats:
    """The alpha that minimises `log_term + alpha' curvature alpha / 2`."""
    if start.size == 1:
        return np.copysign(np.sqrt(log_term.total / curvature[0]), start)
    nothing, starts = np.empty(0), np.zeros(1, np.intp)
    cross = np.empty((0, start.size))
    problem = Restricted(np.empty((0, 0)), cross, curvature, starts, nothing, log_term)
    return descend(problem, nothing, start)[1]


def violation(w: Floats, g: Floats, starts: Indices, penalties: Floats) -> float:
    """The largest distance from `g_k / penalty_k` to the subdifferential of the norm at w_k."""
    norms, sizes = run_norms(w, starts), np.diff(starts)
    pulls = np.repeat(penalties / np.where(norms > 0, norms, np.inf), sizes)
    distances = run_norms(g - pulls * w, starts) / penalties - (norms == 0)
    return float(distances.max(initial=0.0))


@kernel
def _sweep(
    gram: Floats,
    starts: Indices,
    penalties: Floats,
    total: float,
    square: float,
    w: Floats,
    g: Floats,
    budget: int,
    calm: int,
    tolerance: float,
    proposal: Floats,
) -> tuple[float, int]:
    """Update w and g in place. `square` is |z|^2, and `total` is T, or 0 if the noise is known.

    Each sweep ends with the best common stretch of w and alpha, the direction in which they are
    most tightly coupled. Stops after `budget` sweeps, or `calm` that leave the support as it is.
    Returns the product of the stretches and the number of sweeps. `proposal` is room for a w.
    """
    overall, made, last_change = 1.0, 0, 0
    while made < min(budget, last_change + calm):
        made += 1
        moved, penalty = 0.0, 0.0
        for k in range(penalties.size):
            trace, norm = 0.0, 0.0
            for i in range(starts[k], starts[k + 1]):
                trace += gram[i, i]
            step = 1 / min(1.0, max(trace, 1e-12))
            for i in range(starts[k], starts[k + 1]):
                proposal[i] = w[i] + step * g[i]
                norm += proposal[i] ** 2
            norm, threshold = np.sqrt(norm), step * penalties[k]
            # The margin keeps rounding from admitting a copy of a group that is already in.
            shrink = 1 - threshold / norm if norm > threshold * (1 + 1e-12) else 0.0
            penalty += penalties[k] * shrink * norm
            for i in range(starts[k], starts[k + 1]):
                change = shrink * proposal[i] - w[i]
                if change != 0.0:
                    row = gram[i]
                    square -= change * (2 * g[i] - change * row[i])
                    if w[i] == 0.0 or shrink == 0.0:
                        last_change = made
                    w[i] = proposal[i] * shrink
                    moved = max(moved, abs(change) / threshold)
                    for j in range(g.size):
                        g[j] -= change * row[j]
        if total > 0 and (square > 0 or penalty > 0):
            stretch = 2 * total / (penalty + np.sqrt(penalty**2 + 4 * max(square, 0.0) * total))
            for j in range(g.size):
                w[j] *= stretch
                g[j] *= stretch
            square *= stretch**2
            overall *= stretch
            moved = max(moved, abs(stretch - 1))
        if moved < tolerance:
            break
    return overall, made
