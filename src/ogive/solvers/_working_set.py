"""Drive the active-set kernel over a dense quadratic, or over a working set of a lazy one."""

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import finite_floats
from ogive._typing import Floats, Indices
from ogive.solvers._active_set import (
    COUNT,
    FINISHED,
    FULL,
    IDLE_ROUNDS,
    INDEFINITE,
    LEAST_VIOLATION,
    STEPS,
    TOLERANCE,
    descend,
    score_violations,
)
from ogive.solvers._quadratic import DenseQuadratic, Quadratic
from ogive.solvers._solution import Status

_DAMPING_RANGE = (1e-14, 1e-8)
_FIRST_CAPACITY = 96
_DEFAULT_BATCH = 200
_PATIENCE = 5
_NOT_CONVEX = "The quadratic's matrix must be finite and positive semi-definite"


def checked_start(start: ArrayLike, size: int) -> Floats:
    """A finite copy of a warm start."""
    coef = finite_floats(start, "start").copy()
    if coef.shape != (size,):
        raise ValueError(f"start must have shape ({size},), got {coef.shape}.")
    return coef


def largest(scores: Floats, count: int) -> Indices:
    """Positions of the `count` largest scores. Ties up to rounding go to the lowest position."""
    positions = np.arange(scores.size)
    if scores.size > 2 * count:
        positions = np.argpartition(-scores, 2 * count)[: 2 * count]
        positions = np.flatnonzero(scores >= scores[positions].min(initial=np.inf))
    rounded = np.clip(scores[positions], -1e30, 1e30).astype(np.float32)
    return positions[np.argsort(-rounded, kind="stable")[:count]]


class ActiveSetSolver:
    """A point, its gradient over all d and its factorisation, kept from one solve to the next.

    `roots` and `level` are as in the kernel. After `solve`, `residual` is the largest violation.
    """

    def __init__(
        self,
        quadratic: Quadratic,
        coef: Floats,
        roots: Floats,
        level: float,
        *,
        on_simplex: bool = False,
        l2: float = 0.0,
    ):
        diagonal = quadratic.diagonal
        lowest = diagonal[diagonal.argmin()] if diagonal.size else 0.0
        if lowest < 0 and lowest < -_DAMPING_RANGE[1] * diagonal.max():
            raise ValueError(f"{_NOT_CONVEX}, but its diagonal holds {lowest:.3g}.")
        self.quadratic, self.roots, self.level = quadratic, roots, level
        self.on_simplex, self.l2 = on_simplex, l2
        self.linear = np.ascontiguousarray(quadratic.linear, dtype=np.float64)
        self.residual = np.inf
        self._damping = _DAMPING_RANGE[0]
        capacity = min(coef.size, _FIRST_CAPACITY)
        self._factor, self._active = np.empty((capacity, capacity)), np.empty(capacity, np.intp)
        self._progress = np.zeros(4)
        self._scores = np.empty(coef.size)
        self._members, self._block = np.empty(0, np.intp), np.empty((0, 0))
        self.restart(coef)

    @property
    def iterations(self) -> int:
        """Columns admitted plus Newton steps, in the latest solve."""
        return int(self._progress[STEPS])

    def restart(self, coef: Floats) -> None:
        """Move to `coef`, which the solver then owns."""
        self.coef = coef
        self._progress[COUNT] = 0
        self._refresh_gradient()

    def solve(self, threshold: float) -> Status:
        """Minimise with the penalty `2 * threshold * |coef|_1`, and judge the result."""
        self._progress[STEPS] = 0
        worst, target = self._score(threshold)
        if worst <= min(target, TOLERANCE):
            return "optimal"
        while True:
            if isinstance(self.quadratic, DenseQuadratic):
                matrix = self.quadratic.matrix
                self._descend(matrix, self.linear, self.roots, threshold, self.coef, self.gradient)
            else:
                self._solve_lazily(threshold)
            if self._score(threshold)[0] <= TOLERANCE:
                return "optimal"
            if self._exhausted():
                return "iteration limit"
            if self.on_simplex or self._damping > _DAMPING_RANGE[1] / 2:
                return "stalled"
            # With next to no penalty, noise in U can draw the coefficients off to infinity.
            self._damping *= 10
            self.restart(np.zeros_like(self.coef))

    def _exhausted(self) -> bool:
        return self._progress[STEPS] > 10_000 + 200 * self.coef.size

    def _refresh_gradient(self) -> None:
        self.gradient = self.quadratic.gradient(self.coef)
        if self.l2:
            self.gradient = self.gradient - self.l2 * self.coef

    def _score(self, threshold: float) -> tuple[float, float]:
        """Score all d coordinates, and return the worst score and the one to aim at."""
        worst, self.residual, target, _ = score_violations(
            self.linear,
            self.roots,
            threshold,
            self.level,
            self.on_simplex,
            self.coef,
            self.gradient,
            self._scores,
        )
        if worst == np.inf:
            raise ValueError("The quadratic must be finite, but its gradient has NaN or infinity.")
        return worst, target

    def _solve_lazily(self, threshold: float) -> None:
        worst, target = self._score(threshold)
        # At a new penalty the members move first: that mends most of what outsiders violate.
        renew = self._scores[self._members].max(initial=0.0) <= target
        idle_rounds = 0
        while worst > target and idle_rounds < _PATIENCE and not self._exhausted():
            if renew:
                self._renew_members(target)
            members, renew = self._members, True
            coef, gradient = self.coef[members], self.gradient[members]
            # Taken from the gradient, so that rounding between `block` and `product` cancels.
            linear = gradient + self._block @ coef + self.l2 * coef
            self._descend(self._block, linear, self.roots[members], threshold, coef, gradient)
            if worst <= TOLERANCE or np.array_equal(np.sign(coef), np.sign(self.coef[members])):
                idle_rounds += 1
            self.coef[members] = coef
            self._refresh_gradient()
            self._progress[STEPS] += 1
            worst, target = self._score(threshold)

    def _priorities(self, target: float) -> Floats:
        """Infinite on the support, positive for violators, and negative slack for the rest."""
        priorities = np.where(self._scores > target, self._scores, np.minimum(self._scores, 0.0))
        if self.on_simplex:
            # What a component can gain is its violation over its distance from the mixture.
            product = self.linear - self.gradient
            squares = np.maximum(self.roots**2, self.level)
            distances = self.roots**2 - 2 * product + product @ self.coef
            priorities /= np.sqrt(np.maximum(distances / squares, 1e-6))
        priorities[self.coef != 0] = np.inf
        return priorities

    def _renew_members(self, target: float) -> None:
        """Swap idle members for the best outsiders, if any of those is needed."""
        support_size = int(np.count_nonzero(self.coef))
        batch = self.quadratic.batch or max(_DEFAULT_BATCH, support_size)
        scores = self._priorities(target)
        inside = scores[self._members]
        scores[self._members] = -np.inf
        violators = int(np.count_nonzero(scores > 0))
        if violators == 0:
            return
        # Near violators come too: they are the likeliest cause of another round.
        wanted = min(batch, 2 * violators + batch // 4) + int(np.count_nonzero(scores == np.inf))
        new = largest(scores, min(wanted, scores.size - inside.size))
        kept = np.sort(largest(inside, 2 * support_size + batch // 2))
        members = np.concatenate([self._members[kept], new])

        block = np.empty((members.size, members.size))
        block[: kept.size, : kept.size] = self._block[np.ix_(kept, kept)]
        block[kept.size :] = self.quadratic.block(new, members)
        block[: kept.size, kept.size :] = block[kept.size :, : kept.size].T
        active = self._active[: int(self._progress[COUNT])]
        active[:] = np.searchsorted(kept, active)
        self._members, self._block = members, block

    def _descend(
        self,
        matrix: Floats,
        linear: Floats,
        roots: Floats,
        threshold: float,
        coef: Floats,
        gradient: Floats,
    ) -> None:
        self._progress[IDLE_ROUNDS], self._progress[LEAST_VIOLATION] = 0, np.inf
        while not self._exhausted():
            outcome = descend(
                matrix,
                linear,
                roots,
                threshold,
                self.level,
                self.on_simplex,
                self.l2,
                self._damping,
                coef,
                gradient,
                self._factor,
                self._active,
                self._progress,
                np.empty(coef.size),
                np.empty(coef.size, np.intp),
                np.empty((5, self._active.size)),
            )
            if outcome == FINISHED:
                return
            if outcome == FULL:
                self._grow_factor()
            elif outcome == INDEFINITE:
                self._absorb_indefiniteness()

    def _grow_factor(self) -> None:
        count = self._active.size
        capacity = min(2 * count + 8, self.coef.size)
        factor = np.empty((capacity, capacity))
        factor[:count, :count] = self._factor
        self._factor, self._active = factor, np.resize(self._active, capacity)

    def _absorb_indefiniteness(self) -> None:
        """Damp harder and factor again, as far as rounding or quadrature could explain."""
        self._progress[COUNT] = 0
        if self._damping < _DAMPING_RANGE[1] / 2:
            self._damping *= 10
        elif self.on_simplex and self.level < self.roots.max() ** 2:
            self.level *= 10  # components of no loss, whose entries are all noise
        else:
            raise ValueError(f"{_NOT_CONVEX}, but its factorisation broke down.")
