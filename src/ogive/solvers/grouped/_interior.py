"""ScHeL and ScHeDs on a working set as cone programs, for Clarabel. The key is in `_newton`.

The variables are w, then alpha in units where the start has r = 1 on average, then a bound on each
group's norm, then one for each distinct row of R.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ogive._typing import Floats
from ogive.solvers.grouped._columns import run_norms
from ogive.solvers.grouped._dantzig_point import PrimalDualPoint
from ogive.solvers.grouped._likelihood import LogTerm
from ogive.solvers.grouped._newton import Restricted


class _ConeProgram:
    """Collects constraints of the form `matrix @ x + offset in cones`."""

    def __init__(self, problem: Restricted, alpha: Floats):
        import clarabel

        self.clarabel, self.problem = clarabel, problem
        self.units = np.ones(alpha.size)
        self.rows, self.counts = np.empty((0, alpha.size)), np.empty(0)
        if problem.log_term:
            self._merge_equal_rows(problem.log_term, alpha)
        sizes = [len(problem.gram), alpha.size, problem.penalties.size, self.counts.size]
        self.ends = np.cumsum(sizes)
        identity = sparse.eye_array(self.ends[-1], format="csr")
        self.w, self.alpha, self.norms, self.row_bounds = (
            identity[end - size : end] for size, end in zip(sizes, self.ends, strict=True)
        )
        cross, curvature = problem.cross * self.units, problem.curvature * self.units
        self.pull = sparse.csr_array(curvature) @ self.alpha
        self.pull -= sparse.csr_array(problem.cross.T) @ self.w
        self.scores = sparse.csr_array(cross) @ self.alpha - sparse.csr_array(problem.gram) @ self.w
        self.inverse_scales = sparse.csr_array(self.rows) @ self.alpha
        self._matrices: list[Any] = []
        self._offsets: list[Floats] = []
        self._cones: list[Any] = []

    def _merge_equal_rows(self, log_term: LogTerm, alpha: Floats) -> None:
        rows, places = np.unique(log_term.basis.T, axis=0, return_inverse=True)
        self.counts = np.bincount(places.ravel(), log_term.weights).astype(np.float64)
        self.rows = rows / (rows @ alpha)[:, None]
        self.units = 1 / np.sqrt(self.counts @ self.rows**2 / log_term.total)
        self.rows *= self.units

    def require(self, matrix: Any, offset: Floats | float, cones: list[Any]) -> slice:
        """Add a constraint, and return where its multipliers will be."""
        first = sum(map(len, self._offsets))
        self._matrices.append(matrix)
        self._offsets.append(np.broadcast_to(offset, matrix.shape[0]))
        self._cones += cones
        return slice(first, first + matrix.shape[0])

    def bound_groups(self, vector: Any, bounds: Any, offsets: Floats) -> Any:
        """Require `|vector_k| <= bounds_k + offsets_k`. Returns the multipliers' places."""
        starts, count = self.problem.starts, offsets.size
        order = np.insert(np.arange(starts[-1]) + count, starts[:-1], np.arange(count))
        cones = [self.clarabel.SecondOrderConeT(int(size) + 1) for size in np.diff(starts)]
        offset = np.concatenate([offsets, np.zeros(starts[-1])])[order]
        place = self.require(sparse.vstack([bounds, vector], format="csr")[order], offset, cones)
        return place.start + np.flatnonzero(order >= count)

    def require_triples(self, parts: list[Any], offset: list[float], cone: Any) -> None:
        """For each distinct row of R, require a triple of entries to be in `cone`."""
        count = self.counts.size
        order = np.arange(3 * count).reshape(3, count).T.ravel()
        matrix = sparse.vstack(parts, format="csr")[order]
        self.require(matrix, np.tile(offset, count), [cone] * count)

    def minimise(self, linear: Floats, quadratic: Any = None) -> tuple[Floats, Floats, Any]:
        """Return w, alpha and Clarabel's result. The caller's own certificate judges them."""
        settings = self.clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
        shape = (linear.size, linear.size)
        result = self.clarabel.DefaultSolver(
            sparse.csc_matrix(shape if quadratic is None else sparse.triu(quadratic)),
            linear,
            sparse.csc_matrix(-sparse.vstack(self._matrices)),
            np.concatenate(self._offsets),
            self._cones,
            settings,
        ).solve()
        x = np.array(result.x)
        return self.w @ x, self.units * (self.alpha @ x), result


def schel_interior_point(
    problem: Restricted, w: Floats, alpha: Floats
) -> tuple[Floats, Floats, int]:
    """Return w, alpha and the iterations, or the start if Clarabel ends outside the domain."""
    program = _ConeProgram(problem, alpha)
    program.bound_groups(program.w, program.norms, np.zeros_like(problem.penalties))
    if problem.log_term:
        nothing = sparse.csr_array(program.row_bounds.shape)
        triples = [program.row_bounds, nothing, program.inverse_scales]
        program.require_triples(triples, [0.0, 1.0, 0.0], program.clarabel.ExponentialConeT())
    else:
        program.require(program.alpha, -alpha, [program.clarabel.ZeroConeT(1)])
    linear = problem.penalties @ program.norms - program.counts @ program.row_bounds
    quadratic = program.alpha.T @ (program.pull * program.units[:, None])
    new_w, new_alpha, result = program.minimise(linear, quadratic - program.w.T @ program.scores)
    if problem.log_term is None:
        new_alpha = alpha
    elif not (new_alpha @ problem.log_term.basis > 0).all():
        return w, alpha, result.iterations
    return new_w, new_alpha, result.iterations


def scheds_interior_point(
    problem: Restricted, point: PrimalDualPoint, reward: Floats
) -> tuple[PrimalDualPoint, int]:
    """Return the point and the iterations, or the start if Clarabel ends outside the domain."""
    assert problem.log_term is not None
    program = _ConeProgram(problem, point.alpha)
    starts = problem.starts
    penalties = problem.penalties
    cones, bounds, scales = program.clarabel, program.row_bounds, program.inverse_scales
    program.bound_groups(program.w, program.norms, np.zeros_like(penalties))
    balls = program.bound_groups(program.scores, sparse.csr_array(program.norms.shape), penalties)
    push = sparse.csr_array(program.rows.T * program.counts) @ bounds
    slack = program.pull * program.units[:, None] - push
    balance = program.require(slack, 0.0, [cones.NonnegativeConeT(reward.size)])
    triples = [bounds + scales, bounds - scales, sparse.csr_array(bounds.shape)]
    program.require_triples(triples, [0.0, 0.0, 2.0], cones.SecondOrderConeT(3))
    w, alpha, result = program.minimise(
        penalties @ program.norms - (reward * program.units) @ program.alpha
    )
    if not (alpha @ problem.log_term.basis > 0).all():
        return point, result.iterations
    multipliers = np.array(result.z)
    m, eta = -multipliers[balls], multipliers[balance] * program.units
    # By complementarity, a group is zero if its dual constraint has more slack than it has norm.
    slacks = penalties - run_norms(problem.residual_products(-m, -eta)[0], starts)
    w[np.repeat(run_norms(w, starts) < slacks, np.diff(starts))] = 0.0
    return PrimalDualPoint(w, alpha, m, eta), result.iterations
