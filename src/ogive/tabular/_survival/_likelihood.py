"""The likelihood of grouped, censored times under a link, and Newton's steps on it."""

import math
from typing import Any, get_args

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ogive._jit import inline, kernel
from ogive._typing import Floats, Indices
from ogive.solvers import ConvergenceError
from ogive.tabular._survival._curves import Link

_BARRIER = 0.1  # events added to each interval, which keep the thresholds in order
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class IntervalLikelihood:
    """Minus the log likelihood of the interval that holds each event, or of outlasting a censoring.

    The coefficients are a threshold for each node, then one for each column of the `design`. Its
    first `n_location` columns give the location, and the others the logarithm of the scale.
    """

    def __init__(
        self, link: Link, n_nodes: int, y: Floats, weights: Floats, design: Floats, n_location: int
    ) -> None:
        self.n_nodes, self.n_location, self.width = n_nodes, n_location, design.shape[1]
        arrays = map(np.ascontiguousarray, (y, weights, design))
        self._data: Any = get_args(Link).index(link), n_location, *arrays

    def at(self, coef: Floats, penalties: Floats, rows: Indices) -> tuple[float, Floats, Any]:
        """The penalised loss on these rows, its gradient, and what `factor` needs."""
        gradient, by_node = penalties * coef, np.zeros((self.n_nodes, len(coef)))
        roots = (
            np.empty((len(rows), self.width)),
            np.empty((len(rows), self.width - self.n_location)),
        )
        loss = float(gradient @ coef) / 2
        arguments: Any = *self._data, rows, coef, gradient, by_node, *roots
        loss += _add_rows(*arguments)
        return loss, gradient, (by_node, *roots)

    def factor(self, parts: Any, penalties: Floats) -> Floats:
        """The upper Cholesky factor of the Hessian, less terms that could make it indefinite."""
        (by_node, root, rest), count = parts, self.n_nodes
        hessian, stop = np.zeros((len(penalties),) * 2), count + self.n_location
        hessian[:count], hessian[count:, count:] = by_node, root.T @ root
        hessian[stop:, stop:] += rest.T @ rest
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        diagonal += penalties + 1e-10 * diagonal
        factor, failed = dpotrf(hessian)
        if failed:
            raise ConvergenceError("A regression on censored times lost its curvature.")
        return factor

    def descend(
        self, coef: Floats, step: Floats, loss: float, penalties: Floats, rows: Indices
    ) -> tuple[Floats, Any]:
        """Halve a step until it helps. Return the new coefficients, and `at` them."""
        for halvings in range(30):
            trial = coef - 0.5**halvings * step
            if (found := self.at(trial, penalties, rows))[0] <= loss:  # a step too far gives NaN
                return trial, found
        return coef, self.at(coef, penalties, rows)  # the least, but for rounding


def newton_step(factor: Floats, gradient: Floats) -> Floats:
    """What to take from the coefficients."""
    return dpotrs(factor, gradient)[0]


@inline
def _hazards(link: int, z: float) -> tuple[float, float, float]:
    """The link's cumulative hazard, and its first two derivatives."""
    if link == 0:
        total = math.exp(min(z, 100.0))
        return total, total, total
    if link == 1:
        small = math.exp(-abs(z))
        hazard = (1.0 if z > 0 else small) / (1 + small)
        return max(z, 0.0) + math.log1p(small), hazard, hazard * (1 - hazard)
    if z > 30:
        return z * z / 2 + math.log(z + 1 / z) + _LOG_ROOT_TWO_PI, z + 1 / z, 1.0
    tail = math.erfc(abs(z) / math.sqrt(2.0)) / 2
    total = -math.log(tail) if z > 0 else -math.log1p(-tail)
    hazard = math.exp(total - z * z / 2 - _LOG_ROOT_TWO_PI)
    return total, hazard, hazard * (hazard - z)


@kernel
def _add_rows(
    link: int,
    n_location: int,
    y: Any,
    weights: Any,
    design: Any,
    rows: Any,
    coef: Any,
    gradient: Any,
    by_node: Any,
    root: Any,
    rest: Any,
) -> float:
    """The loss. Adds to the `gradient`, and to `by_node`, the thresholds' rows of the Hessian.

    The design's block of the Hessian is `root.T @ root`, plus `rest.T @ rest` for the scale. A
    name that ends in 0 or 1 is for the node before or after a row's time.
    """
    count, loss = len(by_node), 0.0
    stop, n_scale = count + n_location, rest.shape[1]
    slopes, scale_slopes = coef[count:stop], coef[stop:]
    for k in range(1, count):
        gap = coef[k] - coef[k - 1]
        loss -= _BARRIER * np.log(gap)
        gradient[k] -= _BARRIER / gap
        gradient[k - 1] += _BARRIER / gap
        by_node[k, k] += _BARRIER / gap**2
        by_node[k - 1, k - 1] += _BARRIER / gap**2
        by_node[k - 1, k] -= _BARRIER / gap**2
    for i in range(len(rows)):
        row = rows[i]
        x, s, weight = design[row, :n_location], design[row, n_location:], weights[row]
        location = log_scale = 0.0
        for j in range(n_location):
            location += x[j] * slopes[j]
        for j in range(n_scale):
            log_scale += s[j] * scale_slopes[j]
        rate, node1 = math.exp(-log_scale), min(int(y[row, 0] - y[row, 1]), count - 1)
        node0, share = max(node1 - 1, 0), y[row, 0] - node1
        z0, z1 = (coef[node0] - location) * rate, (coef[node1] - location) * rate
        total0, hazard0, bend0 = _hazards(link, z0) if node1 else (0.0, 0.0, 0.0)
        total1, hazard1, bend1 = _hazards(link, z1)
        drop = math.expm1(total0 - total1)
        mass = -drop if y[row, 1] else 1 + share * drop
        odds = (1.0 if y[row, 1] else -share) * (1 + drop) / mass
        loss += weight * (total0 - np.log(mass))

        # The first and second derivatives by z0 and z1, and then by the location and the scale.
        both = weight * max(odds * (1 + odds), 0.0)
        slope0, slope1 = weight * (1 + odds) * hazard0, -weight * odds * hazard1
        own0 = weight * (1 + odds) * bend0 + both * hazard0**2
        own1, shared = both * hazard1**2 - weight * odds * bend1, -both * hazard0 * hazard1
        gradient[node0] += slope0 * rate
        gradient[node1] += slope1 * rate
        by_node[node0, node0] += own0 * rate**2
        by_node[node1, node1] += own1 * rate**2
        by_node[node0, node1] += shared * rate**2
        move0, move1 = (own0 + shared) * rate, (own1 + shared) * rate
        pull0, pull1 = own0 * z0 + shared * z1, own1 * z1 + shared * z0
        first = math.sqrt(max((move0 + move1) * rate, 0.0))
        mixed = (pull0 + pull1) * rate / first if first > 1e-6 else 0.0
        second = math.sqrt(max(pull0 * z0 + pull1 * z1 - mixed**2, 0.0))
        _add(gradient[count:stop], x, -(slope0 + slope1) * rate)
        _add(by_node[node0, count:stop], x, -move0 * rate)
        _add(by_node[node1, count:stop], x, -move1 * rate)
        for j in range(n_location):
            root[i, j] = first * x[j]
        for j in range(n_scale):
            gradient[stop + j] -= (slope0 * z0 + slope1 * z1) * s[j]
            by_node[node0, stop + j] -= pull0 * rate * s[j]
            by_node[node1, stop + j] -= pull1 * rate * s[j]
            root[i, n_location + j], rest[i, j] = mixed * s[j], second * s[j]
    return loss


@inline
def _add(total: Any, values: Any, factor: float) -> None:
    for j in range(len(values)):
        total[j] += factor * values[j]
