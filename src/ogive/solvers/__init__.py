"""Convex solvers over plain arrays. Each returns a `Solution` that carries its certificate."""

from ogive.solvers._dantzig import dantzig_path, solve_dantzig
from ogive.solvers._lasso import lasso_path, solve_lasso
from ogive.solvers._quadratic import DenseQuadratic, Quadratic
from ogive.solvers._ridge import ridge_path, solve_ridge
from ogive.solvers._simplex import project_to_simplex, solve_simplex
from ogive.solvers._solution import ConvergenceError, Solution
from ogive.solvers._symmetric import mirror as mirror
from ogive.solvers._working_set import largest as largest

__all__ = [
    "ConvergenceError",
    "DenseQuadratic",
    "Quadratic",
    "Solution",
    "dantzig_path",
    "lasso_path",
    "project_to_simplex",
    "ridge_path",
    "solve_dantzig",
    "solve_lasso",
    "solve_ridge",
    "solve_simplex",
]
