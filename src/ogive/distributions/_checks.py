"""Checks of parameters, which allocate nothing large unless they fail."""

import sys
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import as_floats, finite_floats, require
from ogive._typing import Floats
from ogive.distributions._batch import compact

# Up to this size, `argmin` is far quicker to start than `min`. Past it, it may copy the array.
_FEW_VALUES = 2048
# A float's leading byte holds its sign and most of its exponent. For a small array, searching those
# bytes takes less time than starting any of NumPy's tests. It clears all but extreme values.
# A byte is ASCII if its sign bit is 0.
_LEADING = slice(7 if sys.byteorder == "little" else 0, None, 8)
_TINY, _HUGE, _MINUS_HUGE = 0x00, 0x7F, 0xFF
_FEW_TO_SEARCH = 400
_FLOAT = np.dtype(np.float64)


def least(array: Floats) -> float:
    """The least value, or NaN if any is."""
    if 0 < array.size <= _FEW_VALUES:
        return array.item(array.argmin())
    return compact(array).min(initial=inf)


def greatest(array: Floats) -> float:
    """The greatest value, or NaN if any is."""
    if 0 < array.size <= _FEW_VALUES:
        return array.item(array.argmax())
    return compact(array).max(initial=-inf)


def _leading_bytes(values: Any) -> bytes:
    """Those of a small array of floats. Anything else gets one that clears nothing."""
    if type(values) is np.ndarray and values.dtype is _FLOAT and values.size <= _FEW_TO_SEARCH:
        return values.tobytes()[_LEADING]
    return b"\xff"


def all_finite(array: Floats) -> bool:
    """Whether there is no NaN or infinity."""
    if _MINUS_HUGE not in (leading := _leading_bytes(array)) and _HUGE not in leading:
        return True
    if array.size <= _FEW_VALUES:
        return 0 not in np.isfinite(array).tobytes()  # quicker to start than any reduction
    return least(array) > -inf and greatest(array) < inf


def finite(values: Any, name: str) -> Floats:
    """Convert to floats, and refuse NaN, infinity and masked values."""
    if _MINUS_HUGE not in (leading := _leading_bytes(values)) and _HUGE not in leading:
        return values
    array = as_floats(values, name)
    if not all_finite(array):
        finite_floats(compact(array), name)
    return array


def nonnegative(values: Any, name: str) -> Floats:
    """Convert to finite floats, and refuse negative ones."""
    if (leading := _leading_bytes(values)).isascii() and _HUGE not in leading:
        return values
    array = as_floats(values, name)
    if not (least(array) >= 0 and greatest(array) < inf):
        require(finite(array, name) >= 0, array, name, "non-negative")
    return array


def positive(values: Any, name: str) -> Floats:
    """Convert to finite floats, and refuse any that is zero or less."""
    leading = _leading_bytes(values)
    if leading.isascii() and _TINY not in leading and _HUGE not in leading:
        return values
    array = as_floats(values, name)
    if not (least(array) > 0 and greatest(array) < inf):
        require(finite(array, name) > 0, array, name, "positive")
    return array


def probabilities(values: ArrayLike, name: str) -> Floats:
    """Convert to floats, and refuse any that is not from 0 to 1."""
    array = as_floats(values, name)
    if not (least(array) >= 0 and greatest(array) <= 1):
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
