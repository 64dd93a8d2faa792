"""ScHeDs on a working set by restarted Halpern-accelerated primal-dual splitting.

The splitting is Peaceman and Rachford's. It alternates between the graph of the linear map
`(w, alpha) -> (w, Q'z, pull - push)` and a product of simple sets: a group norm, balls and the
positive orthant. `push` is linearised afresh at each restart, so an iteration costs three products
with a matrix of the working set's size, and never visits the rows. The key is in `_newton`.
"""

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.solvers.grouped._dantzig_point import PrimalDualPoint, certify
from ogive.solvers.grouped._newton import Restricted

_DECAY = 0.2


def scheds_first_order(
    problem: Restricted, point: PrimalDualPoint, reward: Floats, tolerance: float, limit: int
) -> tuple[PrimalDualPoint, int]:
    """Iterate until the certificate meets `tolerance`, or `limit` times. Returns the best point."""
    log_term, gram, cross, size = problem.log_term, problem.gram, problem.cross, point.w.size
    assert log_term is not None
    push, hessian = log_term.derivatives(point.alpha)
    row_scales = 1 / np.sqrt((problem.curvature + hessian).diagonal())
    by_w = -(cross * row_scales)  # the transpose of the last block's dependence on w
    inverse = np.asarray(np.linalg.inv(np.eye(size) + gram @ gram + by_w @ by_w.T), np.float64)
    gram_cross = gram @ cross

    g, pull = problem.residual_products(point.w, point.alpha)
    primal = np.concatenate([point.w, g, np.maximum(row_scales * (pull - push), 0.0)])
    dual_g = problem.residual_products(-point.m, -point.eta)[0] if point.m.any() else g
    dual = np.concatenate([dual_g, point.m, -point.eta / row_scales])
    best, least = point, certify(problem, point, reward).error
    weight, iterations = 1.0, 0
    while least > tolerance and iterations < limit:
        alpha = point.alpha
        push, hessian = log_term.derivatives(alpha)
        by_alpha = row_scales[:, None] * (problem.curvature + hessian)
        offset = np.concatenate([cross @ alpha, row_scales * (problem.curvature @ alpha - push)])
        coupling = by_w @ by_alpha - gram_cross
        response = inverse @ coupling
        schur = cross.T @ cross + by_alpha.T @ by_alpha - coupling.T @ response
        schur += log_term.push_curvature(alpha, point.eta) / weight
        state, change = primal + dual / weight, np.empty(alpha.size)
        new_primal = np.empty_like(state)
        iterations += _halpern(
            (gram, inverse, np.vstack([cross, by_alpha]), by_w, coupling, response),
            np.asarray(np.linalg.inv(schur), np.float64),
            offset,
            reward / weight,
            problem.starts,
            problem.penalties,
            weight,
            max(60, iterations // 3),
            state,
            new_primal,
            change,
        )
        new_dual = weight * (state - new_primal)
        moves = np.linalg.norm(new_dual - dual), np.linalg.norm(new_primal - primal)
        if min(moves) > 1e-12:
            weight = float(np.clip(np.sqrt(weight * moves[0] / moves[1]), weight / 4, weight * 4))
        primal, dual = new_primal, new_dual
        alpha = alpha + change / max(1.0, -2 * log_term.relative_change(alpha, change).min())
        point = PrimalDualPoint(
            primal[:size], alpha, dual[size : 2 * size], -row_scales * dual[2 * size :]
        )
        error = certify(problem, point, reward).error
        if error < least:
            best, least = point, error
    return best, iterations


@kernel
def _halpern(
    matrices: tuple[Floats, Floats, Floats, Floats, Floats, Floats],
    schur_inverse: Floats,
    offset: Floats,
    reward: Floats,
    starts: Indices,
    penalties: Floats,
    weight: float,
    limit: int,
    state: Floats,
    primal: Floats,
    change: Floats,
) -> int:
    """Run until the step has shrunk enough for a restart. `change` receives alpha's."""
    gram, inverse, by_alpha, by_w, coupling, response = matrices
    size, count = gram.shape[0], change.size
    anchor, mirror, image = state.copy(), np.empty(state.size), np.empty(state.size)
    target, right, rest = np.empty(size + count), np.empty(size), np.empty(count)
    first_step, made = 0.0, 0
    while True:
        _proximal(state, starts, penalties, weight, primal)
        for i in range(state.size):
            mirror[i] = 2 * primal[i] - state[i]
        for i in range(size + count):
            target[i] = mirror[size + i] - offset[i]

        # Least squares for (w, change), by way of the Schur complement of the block for w.
        pulled = np.dot(gram, target[:size])
        for i in range(size):
            right[i] = mirror[i] - pulled[i]
            for j in range(count):
                right[i] += by_w[i, j] * target[size + j]
        w = np.dot(inverse, right)
        for j in range(count):
            rest[j] = reward[j]
            for i in range(size + count):
                rest[j] += by_alpha[i, j] * target[i]
            for i in range(size):
                rest[j] -= coupling[i, j] * w[i]
        solved = np.dot(schur_inverse, rest)
        for j in range(count):
            change[j] = solved[j]
            for i in range(size):
                w[i] -= response[i, j] * solved[j]

        pulled, moved = np.dot(gram, w), np.dot(by_alpha, solved)
        for i in range(size + count):
            image[size + i] = offset[i] + moved[i]
        for i in range(size):
            image[i] = w[i]
            image[size + i] -= pulled[i]
            for j in range(count):
                image[2 * size + j] += by_w[i, j] * w[i]

        step = 0.0
        for i in range(state.size):
            step += (image[i] - primal[i]) ** 2
        made += 1
        if made == 1:
            first_step = step
        if made >= limit or (made >= 10 and step <= _DECAY**2 * first_step):
            for i in range(state.size):
                state[i] += image[i] - primal[i]
            _proximal(state, starts, penalties, weight, primal)
            return made
        for i in range(state.size):
            state[i] = (made * (2 * image[i] - mirror[i]) + anchor[i]) / (made + 1)


@kernel
def _proximal(
    state: Floats, starts: Indices, penalties: Floats, weight: float, primal: Floats
) -> None:
    size = starts[-1]
    for k in range(penalties.size):
        norm, score = 0.0, 0.0
        for i in range(starts[k], starts[k + 1]):
            norm += state[i] ** 2
            score += state[size + i] ** 2
        shrink = max(0.0, 1 - penalties[k] / (weight * np.sqrt(norm) + 1e-300))
        clip = min(1.0, penalties[k] / (np.sqrt(score) + 1e-300))
        for i in range(starts[k], starts[k + 1]):
            primal[i], primal[size + i] = shrink * state[i], clip * state[size + i]
    for i in range(2 * size, state.size):
        primal[i] = max(state[i], 0.0)
