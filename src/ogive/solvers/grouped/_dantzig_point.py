"""A primal-dual point of ScHeDs and its certificate. The key is in `_newton`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._typing import Floats
from ogive.solvers.grouped._columns import run_norms
from ogive.solvers.grouped._likelihood import LogTerm
from ogive.solvers.grouped._newton import Restricted


@dataclass(frozen=True)
class PrimalDualPoint:
    """`m` is the multiplier of `|Q_k'z| <= penalty_k`, and `eta` that of `push <= pull`.

    The dual's residual is `e = Q m - A eta`, and it needs `|Q_k'e| <= penalty_k`.
    """

    w: Floats
    alpha: Floats
    m: Floats
    eta: Floats


@dataclass(frozen=True)
class Certificate:
    """`residual` is the largest relative violation of a constraint."""

    penalty: float
    gap: float
    residual: float
    error: float  # the larger of the residual and the relative gap


def certify(
    problem: Restricted,
    point: PrimalDualPoint,
    reward: Floats,
    outside: tuple[float, float] = (1.0, 1.0),
) -> Certificate:
    """Judge a point for the objective `penalty - reward'alpha`.

    `outside` holds the largest `|Q_k'z|` and `|Q_k'e|`, over the penalty, off the working set.
    """
    assert problem.log_term is not None
    starts, penalties = problem.starts, problem.penalties
    g, pull = problem.residual_products(point.w, point.alpha)
    dual_g, dual_pull = problem.residual_products(-point.m, -point.eta)
    push, hessian = problem.log_term.derivatives(point.alpha)
    pressure = (run_norms(g, starts) / penalties).max(initial=max(1.0, outside[0]))
    residual = max(float(pressure) - 1, float((1 - pull / push).max()))

    shrink = 1 / (run_norms(dual_g, starts) / penalties).max(initial=max(1.0, outside[1]))
    imbalance = shrink * (dual_pull - hessian @ point.eta) - reward
    lower = _row_terms(problem.log_term, point.alpha, shrink * point.eta, imbalance)
    lower -= shrink * float(penalties @ run_norms(point.m, starts))
    penalty = float(penalties @ run_norms(point.w, starts))
    gap = abs(penalty - float(reward @ point.alpha + lower))
    size = max(penalty, float(penalties.min()) ** 2)
    return Certificate(penalty, gap, residual, max(residual, gap / size))


def _row_terms(log_term: LogTerm, alpha: Floats, eta: Floats, imbalance: Floats) -> float:
    """`2 sum(sqrt(rho * R eta))`, for the rho nearest to `R eta / r^2` that meets its equality."""
    terms = 2 * log_term.weights * log_term.relative_change(alpha, eta)
    # Where no such rho is positive, the imbalance is charged at the size of alpha.
    charged = float(terms.sum() - np.abs(imbalance) @ np.abs(alpha))
    try:
        correction: Any = np.linalg.solve(log_term.push_curvature(alpha, eta) / 2, imbalance)
    except np.linalg.LinAlgError:
        return charged
    shares = log_term.relative_change(alpha, correction)
    return float(terms @ np.sqrt(1 + shares)) if np.abs(shares).max() < 0.5 else charged
