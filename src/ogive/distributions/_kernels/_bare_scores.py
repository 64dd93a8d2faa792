"""The textbook formulas of the two scores, compiled, for one outcome each in a small batch.

There NumPy's time goes on starting each operation, and most operations only guard against rare
cells. These formulas have no guards. Wherever one would be wrong or lose digits, as at a point mass
or a huge shape, it is not finite, and the whole batch is left to the family's own methods.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import as_floats
from ogive._jit import inline, kernel
from ogive._typing import Floats
from ogive.distributions._kernels._fast_normal import normal_excess
from ogive.distributions._kernels._special import LOG_ROOT_TWO_PI
from ogive.distributions._kernels._terms import (
    BERNOULLI,
    GAMMA,
    LAPLACE,
    LOGISTIC,
    LOGNORMAL,
    NEGATIVE_BINOMIAL,
    NORMAL,
    STUDENT,
)

# A family's code, and the names of the parameters that its formula calls a, b and c.
Formula = tuple[int, str, str, str | None]

# Past this, NumPy's vectorised loops catch up.
_MOST_CELLS = 2048
# Logarithms of the gamma function cancel past the first, and its series is slow past the second.
_LARGEST_SHAPE, _LONGEST_SERIES = 1000.0, 300.0
_LOG_TWO, _ROOT_HALF, _ROOT_PI = math.log(2), math.sqrt(0.5), math.sqrt(math.pi)


def bare_score(
    score: Callable[..., bool], formula: Formula, batch: Any, y: ArrayLike
) -> Floats | None:
    """What the kernel `score` gives for a batch, or None if it does not serve."""
    shape, state = batch.shape, batch.__dict__
    if len(shape) != 1 or shape[0] > _MOST_CELLS:
        return None
    if (y := as_floats(y, "The argument")).shape != shape:
        return None
    # Copies are writable and contiguous, so each kernel is compiled for one type alone.
    family, first, second, third = formula
    y, a, b = y.copy(), state[first].copy(), state[second].copy()
    return y if score(family, y, a, b, state[third].copy() if third else b) else None


@kernel
def bare_crps(family: int, y: Floats, a: Floats, b: Floats, c: Floats) -> bool:
    """Overwrite y with its CRPS, and say whether all are finite."""
    for i in range(len(y)):
        y[i] = _crps(family, y[i], _cell(a, i), _cell(b, i))
        if not 0.0 <= y[i] < np.inf:
            return False
    return True


@kernel
def bare_logpdf(family: int, y: Floats, a: Floats, b: Floats, c: Floats) -> bool:
    """Overwrite y with its log density or log mass, and say whether all are finite."""
    for i in range(len(y)):
        y[i] = _logpdf(family, y[i], _cell(a, i), _cell(b, i), _cell(c, i))
        if not abs(y[i]) < np.inf:
            return False
    return True


@inline
def _cell(parameter: Floats, i: int) -> float:
    return parameter[i if len(parameter) > 1 else 0]


@inline
def _crps(family: int, y: float, a: float, b: float) -> float:
    if family == GAMMA:
        return b * _gamma_crps(y / b, a)
    if family == LOGNORMAL:
        z = (math.log(y) - a) / b
        shortfall = math.erfc(b / 2) - math.erfc((b - z) * _ROOT_HALF)
        return y * math.erf(z * _ROOT_HALF) + math.exp(a + b * b / 2) * shortfall
    z = abs(y - a) / b
    if family == NORMAL:
        return b * (z + 2 * normal_excess(z) - 1 / _ROOT_PI)
    if family == LOGISTIC:
        return b * (z + 2 * math.log(1 + math.exp(-z)) - 1)
    return b * (z + math.exp(-z) - 0.75) if family == LAPLACE else np.nan


@inline
def _gamma_crps(z: float, shape: float) -> float:
    if not (0.0 <= z < _LONGEST_SERIES and shape < _LONGEST_SERIES):
        return np.nan
    # The CDF is `pull` times a series, all of whose terms are positive.
    total, term, count = 0.0, 1 / shape, shape
    while term > 1e-17 * total:
        total += term
        count += 1
        term *= z / count
    log_whole = math.lgamma(shape)
    pull = math.exp(shape * math.log(z) - z - log_whole)
    half_spread = math.exp(math.lgamma(shape + 0.5) - log_whole) / _ROOT_PI
    return (z - shape) * (2 * pull * total - 1) + 2 * pull - half_spread


@inline
def _logpdf(family: int, y: float, a: float, b: float, c: float) -> float:
    if family == BERNOULLI:
        return math.log(a) if y == 1 else math.log1p(-a) if y == 0 else np.nan
    if family == NEGATIVE_BINOMIAL:
        if not (0.0 <= y < _LARGEST_SHAPE - b and y == int(y)):
            return np.nan
        ways = math.lgamma(b + y) - math.lgamma(b) - math.lgamma(y + 1)
        return ways + y * math.log(a / (a + b)) - b * math.log1p(a / b)
    if family == GAMMA:
        value = (a - 1) * math.log(y / b) - y / b - math.lgamma(a) - math.log(b)
        return value if a < _LARGEST_SHAPE else np.nan
    if family == LOGNORMAL:
        z = (math.log(y) - a) / b
        return -0.5 * z * z - LOG_ROOT_TWO_PI - math.log(b * y)
    z = abs(y - a) / b
    if family == STUDENT:
        ways = math.lgamma((c + 1) / 2) - math.lgamma(c / 2) - math.log(b * math.sqrt(math.pi * c))
        return ways - (c + 1) / 2 * math.log1p(z * z / c) if c < _LARGEST_SHAPE else np.nan
    if family == NORMAL:
        return -0.5 * z * z - LOG_ROOT_TWO_PI - math.log(b)
    if family == LOGISTIC:
        return -z - math.log(b * (1 + math.exp(-z)) ** 2)
    return -z - _LOG_TWO - math.log(b) if family == LAPLACE else np.nan
