"""Least squares on the probability simplex, and projection onto it."""

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import finite_floats
from ogive._typing import Floats
from ogive.solvers._quadratic import Quadratic
from ogive.solvers._solution import Solution
from ogive.solvers._working_set import ActiveSetSolver, checked_start

# Up to this size SciPy is about as quick as the kernel, which a table fit then need not compile.
_FEW_COMPONENTS = 16


def solve_simplex(quadratic: Quadratic, *, start: ArrayLike | None = None) -> Solution:
    """Minimise `w'Uw - 2 b'w + c` over weights that are non-negative and sum to one.

    `start`, of shape (d,), is a guess: its positive part is rescaled to sum to one. Without it,
    the weight of identical components goes to the first. `gap` is `2 (max(g) - g'w)`, where
    `g = b - Uw`.

    >>> from ogive.solvers import DenseQuadratic
    >>> solve_simplex(DenseQuadratic([[1.0, 0.0], [0.0, 3.0]])).coef.round(6)
    array([0.75, 0.25])
    """
    if quadratic.size == 0:
        raise ValueError("The simplex needs at least one component, got none.")
    diagonal = np.maximum(quadratic.diagonal, 0.0)
    vertex, level = _best_vertex(diagonal, quadratic.linear)
    roots = np.sqrt(diagonal)
    coef = np.zeros(quadratic.size) if start is None else _usable_start(start, roots, level)
    if not np.count_nonzero(coef):
        coef[vertex] = 1.0
    if level == 0:  # the vertex is optimal, and only noise in U could say otherwise
        level = float(diagonal[diagonal > 0].min()) if diagonal.any() else 1.0
    elif quadratic.size <= _FEW_COMPONENTS and (found := _by_nnls(quadratic, vertex)) is not None:
        coef = found

    solver = ActiveSetSolver(quadratic, coef, roots, level, on_simplex=True)
    status = solver.solve(0.0)
    gradient = solver.gradient
    multiplier = float(coef.dot(gradient))
    objective = quadratic.constant - float(coef.dot(solver.linear)) - multiplier
    gap = 2 * max(float(gradient[gradient.argmax()]) - multiplier, 0.0)
    return Solution(coef, status, solver.iterations, objective, gap, solver.residual)


def _by_nnls(quadratic: Quadratic, vertex: int) -> Floats | None:
    """The optimum, up to rounding, or None if nearly dependent components leave it in doubt.

    It is in proportion to the u >= 0 that minimises `u'Ku - 2 sum(u)`, for a lifted K.
    """
    # Slow to import, and of no use to the other solvers.
    from scipy.linalg.lapack import dpotrf, dtrtrs
    from scipy.optimize import nnls

    everything = np.arange(quadratic.size)
    level = quadratic.diagonal[vertex] - 2 * quadratic.linear[vertex] + quadratic.constant
    matrix = quadratic.lifted(everything, everything, level)
    factor, failed = dpotrf(matrix)
    if failed or not (factor.diagonal() ** 2 > 1e-10 * matrix.diagonal()).all():
        return None
    try:
        found = nnls(factor, dtrtrs(factor, np.ones(len(factor)), trans=1)[0])[0]
    except RuntimeError:  # its limit of iterations
        return None
    found /= found.sum()
    # A tiny weight may be rounding, which the kernel knows to leave out.
    return found if found[found > 0].min() > 1e-7 else None


def _usable_start(start: ArrayLike, roots: Floats, level: float) -> Floats:
    """`start` moved onto the simplex, or zeros if the best vertex is the better start."""
    guess = np.maximum(checked_start(start, roots.size), 0.0)
    total = guess.sum()
    # Huge components that cancel can be optimal too, but they would cost the answer its accuracy.
    if total > 0 and level > 0 and (guess.dot(roots) / total) ** 2 <= 1e4 * level:
        return guess / total
    return np.zeros(roots.size)


def _best_vertex(diagonal: Floats, linear: Floats) -> tuple[int, float]:
    """The first component of least loss, and the size of `w'Uw` where the optimum may lie."""
    losses = diagonal - 2 * linear
    best = losses.argmin()
    level = float(diagonal[best])
    vertex = int((losses <= losses[best] + 1e-14 * (level + abs(linear[best]))).argmax())
    # A component with no curvature can be the best one and still be far from the optimum.
    pull = float(linear[linear.argmax()] - linear[best])
    if pull > level:
        pulls = np.clip(linear - linear[best], 0.0, diagonal)
        level = max(level, float((pulls**2 / np.where(diagonal > 0, diagonal, 1.0)).max()))
    return vertex, level


def project_to_simplex(values: ArrayLike) -> Floats:
    """The non-negative vector with sum one that is nearest to `values`, of shape (d,).

    >>> project_to_simplex([0.5, 1.0, -2.0])
    array([0.25, 0.75, 0.  ])
    """
    vector = finite_floats(values, "values")
    if vector.ndim != 1 or vector.size == 0:
        raise ValueError(f"values must be a non-empty vector, got shape {vector.shape}.")
    vector = vector - vector.max()  # or the 1 below would be lost among large values
    running_sums = np.cumsum(np.sort(vector)[::-1])
    shift = ((running_sums - 1) / np.arange(1, vector.size + 1)).max()
    return np.maximum(vector - shift, 0.0)
