"""Checks of parameters, which allocate nothing unless they fail."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import as_floats, require
from ogive._typing import Floats
from ogive.distributions._batch import compact


def finite(values: ArrayLike, name: str) -> Floats:
    """Convert to floats, and refuse NaN, infinity and masked values."""
    array = as_floats(values, name)
    distinct = compact(array)
    with np.errstate(all="ignore"):
        if not np.isfinite(distinct.sum()):
            require(np.isfinite(distinct), distinct, name, "finite (no NaN or infinity)")
    return array


def nonnegative(values: ArrayLike, name: str) -> Floats:
    """Convert to finite floats, and refuse negative ones."""
    array = finite(values, name)
    if compact(array).min(initial=0.0) < 0:
        require(array >= 0, array, name, "non-negative")
    return array


def positive(values: ArrayLike, name: str) -> Floats:
    """Convert to finite floats, and refuse any that is zero or less."""
    array = finite(values, name)
    if compact(array).min(initial=1.0) <= 0:
        require(array > 0, array, name, "positive")
    return array


def probabilities(values: ArrayLike, name: str) -> Floats:
    """Convert to floats, and refuse any that is not from 0 to 1."""
    array = as_floats(values, name)
    distinct = compact(array)
    if not (distinct.min(initial=0.0) >= 0 and distinct.max(initial=1.0) <= 1):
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
    array = compact(array, 1)
    totals = array.sum(axis=-1, keepdims=True)
    require(totals > 0, totals, "The sum of weights", "positive")
    return np.broadcast_to(array / totals, np.shape(weights))


def one_of_ours(value: object, name: str) -> None:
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
