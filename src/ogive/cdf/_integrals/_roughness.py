"""Which panels of a quadrature are too rough for their rule, given each component's loss."""

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Indices, Mask

_STEEPEST_FALL, _FALL_MARGIN = 1e-3, 4.0
EPSILON = float(np.finfo(float).eps)


@kernel
def measure_roughness(
    coefficients: Floats, errors: Floats, blur: Floats, steepness: Floats, roughness: Floats
) -> None:
    """Fill in (p, d) from Legendre coefficients: the top one or two, or four and two from halfway.

    The rule is exact to twice the top degree, by which a steady fall has happened again. The top
    two alone can be small by chance. `blur` (p,) is the nodes' own rounding over the panel's span.
    The square of `steepness` (p,) times the rise is added, for a staircase that was smoothed.
    """
    count, width = coefficients.shape[1:]
    for panel in range(len(errors)):
        sizes, out = coefficients[panel], roughness[panel]
        first, second = sizes[0], sizes[min(count - 1, 1)]
        for i in range(width):
            out[i] = max(abs(first[i]), abs(second[i]))
        if count > 2:
            for i in range(width):
                top = max(out[i], abs(sizes[2, i]), abs(sizes[3, i]))
                fall = top / (max(abs(sizes[4, i]), abs(sizes[5, i])) + 1e-300)
                out[i] *= min(max(_FALL_MARGIN * fall, _STEEPEST_FALL), 1.0)
        lows, highs = errors[panel, 0], errors[panel, errors.shape[1] - 1]
        for i in range(width):
            rise = highs[i] - lows[i]
            # A polynomial is out of reach once the nodes' own rounding shows.
            shown = out[i] if out[i] > 16 * (EPSILON + rise * blur[panel]) else 0.0
            out[i] = shown + (rise * steepness[panel]) * (rise * steepness[panel])


@kernel
def judge(
    rows: Indices,
    weights: Floats,
    errors: Floats,
    roughness: Floats,
    only_products: bool,
    tolerance: float,
    losses: Floats,
    floors: Floats,
    is_rough: Mask,
) -> None:
    """Mark the panels that must be halved, and add the others to each row's `losses`, (n, d).

    `floors` keeps the most that one of the marked panels is sure to add. With `only_products`, a
    CDF's roughness matters only in proportion to the largest error on the panel.
    """
    count, width = errors.shape[1:]
    own = np.zeros((len(rows), width))
    for panel in range(len(rows)):
        squares, total = own[panel], losses[rows[panel]]
        for node in range(count):
            weight, values = weights[panel, node], errors[panel, node]
            for i in range(width):
                squares[i] += weight * values[i] * values[i]
        for i in range(width):
            total[i] += squares[i]
    for panel in range(len(rows)):
        lows, highs, reach, largest = errors[panel, 0], errors[panel, count - 1], 0.0, 0.0
        for node in range(count):
            reach += weights[panel, node]
        for i in range(width):
            largest = max(largest, max(highs[i], -lows[i]))
        reach *= largest if only_products else 1.0
        sizes, total, floor, over = roughness[panel], losses[rows[panel]], floors[rows[panel]], 0
        for i in range(width):
            over += sizes[i] * reach > tolerance * max(total[i], floor[i])
        is_rough[panel] = over > 0
    for panel in range(len(rows)):
        if not is_rough[panel]:
            continue
        lows, highs, heaviest = errors[panel, 0], errors[panel, count - 1], 0.0
        for node in range(count):
            heaviest = max(heaviest, weights[panel, node])
        squares, total, floor = own[panel], losses[rows[panel]], floors[rows[panel]]
        for i in range(width):
            total[i] -= squares[i]
            # On a monotone function, a rule errs by at most its largest weight times the rise.
            rise = abs(highs[i] * highs[i] - lows[i] * lows[i])
            floor[i] = max(floor[i], squares[i] - heaviest * rise)
