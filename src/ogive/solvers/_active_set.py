"""The primal active-set kernel behind the lasso, the elastic net and the simplex.

It minimises `x'(U + l2 I)x - 2 b'x + 2 threshold |x|_1`, over all x or over the simplex. A round
lets in a group of violators, then takes Newton steps, dropping whatever reaches zero on the way.

    H      U + l2 I, plus `level` in every entry on the simplex: that leaves the problem alone
           and makes H definite wherever the components are affinely independent
    R      the Cholesky factor of H on the active set, its diagonal raised by the share `damping`
    y, z   R'^-1 times the active residual, and R'^-1 times ones
    roots  the square roots of U + l2 I's diagonal, which are the units of each coordinate
    level  the size of the problem: of the loss on the simplex, and of its square root elsewhere

Damping touches the factor and never the gradient, so it does not move the answer. It turns a
singular direction into a very long step, which ends where some coefficient reaches zero.
"""

import math

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.solvers._cholesky import add_multiple, dot, remove_column, solve_lower, solve_upper

# Violations, relative to the problem's scale: the one aimed at, and the most that is optimal.
TARGET = 1e-12
TOLERANCE = 5e-9

# Why `descend` returned.
FINISHED, PAUSED, FULL, INDEFINITE = range(4)

# The entries of `progress`, which carries a solve across calls.
COUNT, STEPS, IDLE_ROUNDS, LEAST_VIOLATION = range(4)

_WORK_PER_CALL = 4e8  # multiplications: about a tenth of a second
_PATIENCE = 30
_TIE = 1e-14
_NEGLIGIBLE = 1e-13
_ROUNDING = 2e-16
_RUNAWAY = 1e11  # coefficients this far above the level drown the gradient in rounding


@kernel
def score_violations(
    linear: Floats,
    roots: Floats,
    threshold: float,
    level: float,
    on_simplex: bool,
    coef: Floats,
    gradient: Floats,
    scores: Floats,
) -> tuple[float, float, float, float]:
    """Fill `scores` with each optimality violation over its own scale; slack is negative.

    Returns the largest score (infinite after a NaN), the largest unscaled violation, the score
    below which only rounding is left, and the multiplier of the simplex's sum.
    """
    magnitude = multiplier = linear_size = 0.0
    for j in range(coef.size):
        magnitude += roots[j] * abs(coef[j])
        multiplier += coef[j] * gradient[j]
        linear_size += coef[j] * abs(linear[j])
    floor = max(level, max(linear_size, magnitude * magnitude))
    worst = residual = 0.0
    for j in range(coef.size):
        if on_simplex:
            excess = gradient[j] - multiplier
            violation = excess if coef[j] == 0 else abs(excess)
            scores[j] = violation / max(floor, max(roots[j] * magnitude, abs(linear[j])))
        else:
            tight = abs(gradient[j] - math.copysign(threshold, coef[j]))
            violation = abs(gradient[j]) - threshold if coef[j] == 0 else tight
            scores[j] = violation / (roots[j] * level)
        if violation > 0:
            worst, residual = max(worst, scores[j]), max(residual, violation)
    if not math.isfinite(multiplier):
        worst = residual = math.inf
    if on_simplex:
        return worst, residual, TARGET, multiplier
    if magnitude > _RUNAWAY * level:
        return worst, residual, worst, 0.0
    return worst, residual, min(max(TARGET, _ROUNDING * magnitude / level), TOLERANCE / 2), 0.0


@kernel
def descend(
    matrix: Floats,
    linear: Floats,
    roots: Floats,
    threshold: float,
    level: float,
    on_simplex: bool,
    l2: float,
    damping: float,
    coef: Floats,
    gradient: Floats,
    factor: Floats,
    active: Indices,
    progress: Floats,
    scores: Floats,
    queue: Indices,
    scratch: Floats,
) -> int:
    """Improve `coef` in place for a bounded time, and say why it stopped.

    `gradient` is `b - (U + l2 I) coef` on entry, and is recomputed from `matrix` after any move.
    `active[:count]` lists R's columns; nonzero coefficients that it lacks are factored first.
    The last three are room to work in: two as long as `coef`, and five rows as long as `active`.
    """
    size, capacity = coef.size, active.size
    count = int(progress[COUNT])
    shift = level if on_simplex else 0.0
    constrained = on_simplex or threshold > 0
    solved, y, z = scratch[:2], scratch[0], scratch[1]
    signs, step, column = scratch[2], scratch[3], scratch[4]
    work = 0.0

    while work < _WORK_PER_CALL:
        worst, _, target, multiplier = score_violations(
            linear, roots, threshold, level, on_simplex, coef, gradient, scores
        )
        if worst <= target or worst == math.inf or progress[IDLE_ROUNDS] > _PATIENCE:
            return FINISHED
        if worst < progress[LEAST_VIOLATION] / 2:
            progress[LEAST_VIOLATION], progress[IDLE_ROUNDS] = worst, 0.0

        for i in range(count):
            j = active[i]
            signs[i] = math.copysign(1.0, coef[j])
            y[i], z[i] = gradient[j] - multiplier - threshold * signs[i], 1.0
            scores[j] = -math.inf
        solve_lower(factor, count, y)
        if on_simplex:
            solve_lower(factor, count, z)

        waiting = unfactored = 0
        for j in range(size):
            if coef[j] != 0 and scores[j] > -math.inf:
                scores[j] = math.inf
                unfactored += 1
            if scores[j] > target:
                queue[waiting] = j
                waiting += 1
        if waiting > 0 and count == capacity:
            return FULL

        # Admit the worst violators, unless those before them have already mended the violation.
        changed = False
        for _ in range(unfactored if unfactored > 0 else min(waiting, 4 + count // 2)):
            if count == capacity or work > _WORK_PER_CALL:
                break
            j, best = 0, 0.0
            for i in range(waiting):
                if scores[queue[i]] > best + _TIE:
                    j, best = queue[i], scores[queue[i]]
            scores[j] = 0.0
            for i in range(count):
                column[i] = matrix[j, active[i]] + shift
            solve_lower(factor, count, column)
            work += count * count + waiting
            excess = gradient[j] - multiplier
            sign = 1.0 if on_simplex else math.copysign(1.0, excess if coef[j] == 0 else coef[j])
            excess -= threshold * sign
            remaining = excess - dot(column, y, 0, count)
            if on_simplex and count > 0:
                border = 1 - dot(column, z, 0, count)
                rise = dot(z, y, 0, count) / dot(z, z, 0, count)
            else:
                border, rise = 1.0, 0.0
            if coef[j] == 0 and (remaining - rise * border) * sign <= 0.1 * excess * sign:
                continue
            ridge = damping * (roots[j] * roots[j] + shift)
            pivot = matrix[j, j] + l2 + shift - dot(column, column, 0, count) + ridge
            if not pivot > ridge / 2:
                return INDEFINITE
            if changed and coef[j] == 0 and pivot < 100 * ridge:
                continue  # it may be a copy of one that has just come in
            pivot = math.sqrt(pivot)
            for i in range(count):
                factor[i, count] = column[i]
            factor[count, count], active[count], signs[count] = pivot, j, sign
            y[count], z[count] = remaining / pivot, border / pivot
            count += 1
            unfactored -= 1
            progress[STEPS] += 1
            changed = True
        progress[COUNT] = count
        if unfactored > 0:
            continue

        # Walk towards the minimum on the active set, leaving behind what reaches zero.
        unit = math.sqrt(level) if on_simplex else level
        least_root = unit if on_simplex else 0.0
        length = 0.0
        while length < 1 and (length == 0 or work < 2 * _WORK_PER_CALL):
            if on_simplex:
                rise = dot(z, y, 0, count) / dot(z, z, 0, count)
                add_multiple(y, -rise, z, 0, count)
            solve_upper(factor, count, y, step)
            length, blocker = 1.0, -1
            for i in range(count):
                if constrained and signs[i] * (coef[active[i]] + length * step[i]) < 0:
                    length, blocker = abs(coef[active[i]] / step[i]), i
            for i in range(count):
                coef[active[i]] += length * step[i]
                y[i] *= 1 - length
            for i in range(count - 1, -1, -1):
                j = active[i]
                value = signs[i] * coef[j] if constrained else abs(coef[j])
                vanished = value * max(roots[j], least_root) <= _NEGLIGIBLE * unit
                if i == blocker or (vanished and (length > 0 or signs[i] * step[i] < 0)):
                    coef[j] = 0.0
                    remove_column(factor, count, i, solved, column)
                    count -= 1
                    for later in range(i, count):
                        active[later], signs[later] = active[later + 1], signs[later + 1]
                    work += count * (count - i)
                    changed = True
            work += count * count
            progress[STEPS] += 1
        progress[COUNT] = count
        if worst <= TOLERANCE or not changed:
            progress[IDLE_ROUNDS] += 1

        total = 0.0
        for i in range(count):
            total += coef[active[i]]
        for j in range(size):
            gradient[j] = linear[j]
        for i in range(count):
            j = active[i]
            if on_simplex:
                coef[j] /= total
            add_multiple(gradient, -coef[j], matrix[j], 0, size)
            gradient[j] -= l2 * coef[j]
        work += (count + 20) * size + 1e4
    return PAUSED
