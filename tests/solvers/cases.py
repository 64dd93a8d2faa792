"""Awkward least-squares problems, and a lazy quadratic that counts what it is asked for."""

import cvxpy as cp
import numpy as np
from scipy.special import ndtr

from ogive.solvers import DenseQuadratic, Quadratic

KINDS = ["plain", "wide", "duplicates", "near duplicates", "zero columns", "conditioned", "cdf"]


def design(kind, seed=0, size=40):
    """(A, y) for the loss `|A x - y|^2`."""
    rng = np.random.default_rng(seed)
    rows = size // 3 if kind == "wide" else 3 * size
    A = (rng.standard_normal((rows, size)) + 1) / np.sqrt(rows)
    half = size // 2
    if kind == "duplicates":
        A[:, half:] = A[:, :half]
    elif kind == "near duplicates":
        A[:, half:] = A[:, :half] + np.logspace(-12, -4, half) * rng.standard_normal((rows, half))
    elif kind == "zero columns":
        A[:, ::3] = 0
    elif kind == "conditioned":
        left, _, right = np.linalg.svd(A, full_matrices=False)
        A = left * np.logspace(0, -7, size) @ right
    elif kind == "cdf":
        nodes = np.linspace(-4, 4, rows)[:, None]
        A = ndtr((nodes - rng.standard_normal(size)) / np.exp(rng.uniform(-1, 0.5, size)))
        y = (nodes >= rng.standard_normal(30)).mean(axis=1)
        return A / np.sqrt(rows), y / np.sqrt(rows)
    noise = 0.05 * rng.standard_normal(rows) / np.sqrt(rows)
    return A, A @ rng.dirichlet(np.full(size, 0.2)) + noise


def least_squares(A, y):
    return DenseQuadratic(A.T @ A, A.T @ y, y @ y)


class LazyQuadratic(Quadratic):
    def __init__(self, dense, batch=6):
        self.dense, self.batch = dense, batch
        self.linear, self.constant, self.diagonal = dense.linear, dense.constant, dense.diagonal
        self.columns, self.entries = set(), 0

    def block(self, rows, columns):
        self.entries += len(rows) * len(columns)
        return self.dense.block(rows, columns)

    def product(self, coef):
        self.columns.update(np.flatnonzero(coef))
        return self.dense.product(coef)


def as_given(quadratic):
    return quadratic


FORMS = [as_given, LazyQuadratic]


def reference_optimum(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    if problem.is_qp() and problem.objective.expr.is_pwl():
        return problem.solve(solver=cp.SCIPY, scipy_options={"method": "highs-ipm"})
    return problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
