"""Checks of parameters, which allocate nothing large unless they fail."""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import as_floats, finite_floats, require
from ogive._typing import Floats
from ogive.distributions._batch import compact

# Up to this size, `argmin` is far quicker to start than `min`. Past it, it may copy the array.
_FEW_VALUES = 2048


def extremes(array: Floats) -> tuple[float, float]:
    """The least and the greatest value. Both are NaN if any is."""
    if 0 < array.size <= _FEW_VALUES:
        return array.item(array.argmin()), array.item(array.argmax())
    distinct = compact(array)
    return distinct.min(initial=inf), distinct.max(initial=-inf)


def all_finite(array: Floats) -> bool:
    """Whether there is no NaN or infinity."""
    if array.size <= _FEW_VALUES:
        return 0 not in np.isfinite(array).tobytes()  # quicker to start than any reduction
    least, most = extremes(array)
    return least > -inf and most < inf


def finite(values: ArrayLike, name: str) -> Floats:
    """Convert to floats, and refuse NaN, infinity and masked values."""
    array = as_floats(values, name)
    if not all_finite(array):
        finite_floats(compact(array), name)
    return array


def nonnegative(values: ArrayLike, name: str) -> Floats:
    """Convert to finite floats, and refuse negative ones."""
    array = as_floats(values, name)
    least, most = extremes(array)
    if not (least >= 0 and most < inf):
        require(finite(array, name) >= 0, array, name, "non-negative")
    return array


def positive(values: ArrayLike, name: str) -> Floats:
    """Convert to finite floats, and refuse any that is zero or less."""
    array = as_floats(values, name)
    least, most = extremes(array)
    if not (least > 0 and most < inf):
        require(finite(array, name) > 0, array, name, "positive")
    return array


def probabilities(values: ArrayLike, name: str) -> Floats:
    """Convert to floats, and refuse any that is not from 0 to 1."""
    array = as_floats(values, name)
    least, most = extremes(array)
    if not (least >= 0 and most <= 1):
        require((array >= 0) & (array <= 1), array, name, "between 0 and 1")
    return array


def shares(weights: ArrayLike | None, count: int, things: str) -> Floats:
    """Weights of `count` things along the last axis, scaled to sum to 1. None gives equal ones."""
    if weights is None:
        return np.full(count, 1 / count)
    array = nonnegative(weights, "weights")
    if array.shape[-1:] != (count,):
        raise ValueError(
            f"weights must have one entry on its last axis for each of the {count} {things}, "
            f"got shape {array.shape}."
        )
    distinct = compact(array, 1)
    scaled = distinct / positive(np.add.reduce(distinct, -1, keepdims=True), "The sum of weights")
    return scaled if distinct is array else np.broadcast_to(scaled, array.shape)


def require_distribution(value: object, name: str) -> None:
    """Refuse anything but a batch of distributions."""
    if not hasattr(value, "_tail_moment"):
        raise TypeError(
            f"{name} must be an ogive distribution, got {type(value).__name__}. "
            "Join several with stack(), and wrap one of SciPy's with from_scipy()."
        )


def random_generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a `Generator` or a `RandomState`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    return np.random.default_rng(random_state)
