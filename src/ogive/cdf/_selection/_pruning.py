"""Least squares on the simplex, cut down to a few components and refitted."""

from collections.abc import Iterator

import numpy as np

from ogive._checks import nonnegative_number
from ogive._typing import Floats, Indices
from ogive.solvers import DenseQuadratic, Quadratic, solve_simplex

_LEAST_GAIN = 1e-9


def mixture_weights(
    quadratic: Quadratic, max_components: int | None = None, shrinkage: float = 0.0
) -> Floats:
    """Minimise `L(w) / L(equal) + shrinkage * |w - equal|^2` on the simplex, then prune and refit.

    >>> mixture_weights(DenseQuadratic(np.diag([1.0, 3.0, 1e3])), max_components=2).round(6)
    array([0.75, 0.25, 0.  ])
    """
    quadratic = shrunk(quadratic, shrinkage)
    weights = simplex_weights(quadratic)
    if max_components is None or np.count_nonzero(weights) <= max_components:
        return weights
    return Pruner(quadratic, weights).weights(max_components)


def simplex_weights(quadratic: Quadratic, start: Floats | None = None) -> Floats:
    """The certified minimiser on the simplex."""
    return solve_simplex(quadratic, start=start).certified("Least squares on the simplex").coef


def shrunk(quadratic: Quadratic, shrinkage: float) -> Quadratic:
    """The loss with the pull towards equal weights, which on the simplex is a ridge penalty."""
    if not nonnegative_number(shrinkage, "shrinkage"):
        return quadratic
    whole = quadratic.restricted(np.arange(quadratic.size))
    pull = shrinkage * max(whole.loss(np.full(whole.size, 1 / whole.size)), 0.0)
    return DenseQuadratic(whole.matrix + pull * np.eye(whole.size), whole.linear, whole.constant)


class Pruner:
    """Good weights of each size: backward elimination from the unpruned ones, and then swaps."""

    def __init__(self, quadratic: Quadratic, unpruned: Floats) -> None:
        self._quadratic, self._unpruned = quadratic, unpruned
        support = np.flatnonzero(unpruned)
        self.full_size = support.size
        self._level = max(quadratic.loss(unpruned), 0.0) or 1.0
        lifted = quadratic.lifted(support, support, self._level)  # which makes it safe to invert
        self._order = support[_survival_order(_inverse(lifted), unpruned[support])]

    def weights(self, size: int) -> Floats:
        """Least squares on the simplex, over the best `size` components that the search finds."""
        if size >= self.full_size:
            return self._unpruned
        kept = np.sort(self._order[:size])
        refit, loss = self._refit(kept)
        while (swapped := self._best_swap(kept)) is not None:
            new_refit, new_loss = self._refit(swapped)
            if new_loss >= loss - _LEAST_GAIN * self._level:
                break
            kept, refit, loss = swapped, new_refit, new_loss
        weights = np.zeros(self._unpruned.size)
        weights[kept] = refit
        return weights

    def _refit(self, kept: Indices) -> tuple[Floats, float]:
        small = self._quadratic.restricted(kept)
        weights = simplex_weights(small, self._unpruned[kept])
        return weights, small.loss(weights)

    def _best_swap(self, kept: Indices) -> Indices | None:
        """Exchange one member for one outsider, to raise `1' inv(K) 1`, the inverse of the loss."""
        quadratic = self._quadratic
        rows = quadratic.lifted(kept, np.arange(quadratic.size), self._level)
        diagonal = quadratic.diagonal - 2 * quadratic.linear + quadratic.constant + self._level
        inverse = _inverse(rows[:, kept])
        coef, freedom, loadings = inverse.sum(axis=1), inverse.diagonal(), inverse @ rows
        # Each outsider's pull and its distance from the members' span, with each member gone.
        pulls = 1 - coef @ rows + loadings * (coef / freedom)[:, None]
        distances = diagonal - (rows * loadings).sum(axis=0) + loadings**2 / freedom[:, None]
        gains = np.maximum(pulls, 0.0) ** 2 / np.maximum(distances, 1e-10 * diagonal)
        gains -= (coef * np.abs(coef) / freedom)[:, None]
        gains[:, kept] = 0.0
        best = gains.max()
        if not best * self._level > _LEAST_GAIN:
            return None
        # Of equal components, the first.
        member, outsider = np.unravel_index(np.argmax(gains >= best * (1 - 1e-7)), gains.shape)
        return np.sort(np.append(np.delete(kept, member), outsider))


def sizes_to_try() -> Iterator[int]:
    """1, 2, 3, ..., in steps that grow with the size."""
    size = 1
    while True:
        yield size
        size += 1 + size // 12


def _inverse(lifted: Floats) -> Floats:
    return np.linalg.inv(lifted + 1e-12 * np.diag(lifted.diagonal())).astype(float, copy=False)


def _survival_order(inverse: Floats, weights: Floats) -> Indices:
    """Drop the component whose loss, once the others make up for it, is least; and repeat.

    Unlike the smallest weight, this sees that one of two near copies can go at no cost.
    """
    size = weights.size
    pull = inverse.sum(axis=1)
    inverse -= np.outer(pull, pull / pull.sum())
    weights, alive, dropped = weights.copy(), np.ones(size, bool), []
    for _ in range(size - 1):
        freedom = np.maximum(inverse.diagonal(), 1e-300)
        costs = np.where(alive, weights * np.abs(weights) / freedom, np.inf)
        worst = int(costs.argmin())
        step = inverse[worst] / freedom[worst]
        weights -= weights[worst] * step
        inverse -= np.outer(inverse[worst], step)
        alive[worst] = False
        dropped.append(worst)
    return np.array([*np.flatnonzero(alive), *reversed(dropped)], dtype=np.intp)
