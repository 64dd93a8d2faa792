"""Reweightings of probability, as a pair of functions that are each accurate near 0.

A distortion g weights one tail's probability p by g(p), and so the other's by 1 - g(1 - p).
Floating point cannot form the second for tiny p, where a heavy tail still counts, so it is
continued there as the power law that it was following.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive._checks import nonnegative_number, require
from ogive._typing import Floats
from ogive.distributions._base._tail_integral import NODES, WEIGHTS, Weighting, refine

_LADDER = np.exp2(-np.arange(1, 31, dtype=np.float64))
_RELIABLE = 1e-9
# Below this, Tversky and Kahneman's weighting is no longer increasing.
_LEAST_CURVATURE = 0.28


def _elementwise(function: Callable[..., Any], name: str) -> Weighting:
    """The user's function of probabilities, whether it was written for arrays or for numbers."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of a probability, got {function!r}.")
    try:
        function(np.array([0.25, 0.5]))
    except (TypeError, ValueError):
        function = np.vectorize(function, otypes=[float])
    return lambda p: np.broadcast_to(np.asarray(function(p), dtype=float), p.shape)


def checked_distortion(function: Callable[..., Any], name: str) -> Weighting:
    """Refuse a function that does not rise from 0 at 0 to 1 at 1."""
    distort = _elementwise(function, name)
    with np.errstate(all="ignore"):
        values = distort(np.linspace(0, 1, 1025))
    if not (abs(values[0]) < 1e-12 and abs(values[-1] - 1) < 1e-12):
        raise ValueError(f"{name} must map 0 to 0 and 1 to 1, got {values[0]} and {values[-1]}.")
    require(np.diff(values) > -1e-12, values[1:], name, "non-decreasing")
    # A formula such as 1 - (1 - p)^2 rounds to 0 long before it should.
    with np.errstate(all="ignore"):
        rounds = distort(np.array([1e-18]))[0] <= 0
    return _continued(distort) if rounds else lambda p: np.where(p > 0, distort(p).clip(0, 1), 0.0)


def dual(distort: Weighting) -> Weighting:
    """The weighting that `distort` implies for the opposite tail."""
    return _continued(lambda p: 1 - distort(1 - p))


def _continued(function: Weighting) -> Weighting:
    """`function`, and a power law below the point at which rounding takes it over."""
    with np.errstate(all="ignore"):
        values = function(_LADDER)
    last = int(np.count_nonzero(values > _RELIABLE)) - 1
    if last < 1 or (last + 1 < len(values) and values[last + 1] <= 0):
        return lambda p: function(p).clip(0, 1)  # it really is 0 near 0
    edge, top, exponent = _LADDER[last], values[last], np.log2(values[last - 1] / values[last])
    return lambda p: np.where(p < edge, top * (p / edge) ** exponent * (p > 0), function(p).clip(0))


def from_spectrum(spectrum: Callable[..., Any]) -> tuple[Weighting, Weighting]:
    """The weightings of the upper and lower tails that integrate `spectrum` from either end."""
    unchecked = _elementwise(spectrum, "spectrum")

    def density(p: Floats) -> Floats:
        values = unchecked(p)
        require((values >= 0) & (values < np.inf), values, "spectrum", "finite and non-negative")
        return values

    with np.errstate(all="ignore"):
        top, bottom = _antiderivative(lambda q: density(1 - q)), _antiderivative(density)
        total = (top(np.array([0.5])) + bottom(np.array([0.5])))[0]
    if not abs(total - 1) < 1e-6:
        raise ValueError(f"spectrum must integrate to 1 over the levels, got {total:.7g}.")

    def whole(near: Weighting, far: Weighting) -> Weighting:
        def weighting(p: Floats) -> Floats:
            result, inner = np.empty(p.shape), p <= 0.5
            result[inner], result[~inner] = near(p[inner]), total - far(1 - p[~inner])
            return (result / total).clip(0, 1)

        return weighting

    return whole(top, bottom), whole(bottom, top)


def _antiderivative(density: Weighting) -> Weighting:
    """The integral of `density` from 0 to p, for p up to a half."""
    edges = np.log(np.union1d(_LADDER, np.linspace(0, 0.5, 65)[1:]))
    panels = np.zeros(len(edges) - 1, dtype=np.intp), edges[:-1], edges[1:]
    _, starts, parts = refine(
        lambda _, s: density(np.exp(s)), 1.0, panels, 1e-12, np.full(1, 1e-15), monotone=False
    )
    order = np.argsort(starts)
    starts, edge = np.exp(starts[order]), _LADDER[-1]
    outer, inner = density(_LADDER[-2:])
    exponent = 1 + np.log2(outer / inner) if inner > 0 else 1.0
    first = inner * edge / exponent if exponent > 0 else np.inf
    before = np.cumsum(np.r_[first, parts[order]])

    def integral(p: Floats) -> Floats:
        panel = (np.searchsorted(starts, p, "right") - 1).clip(0)
        width = (p - starts[panel]).clip(0)
        part = width * (density(starts[panel, None] + width[:, None] * NODES) @ WEIGHTS)
        return np.where(p < edge, first * (p / edge) ** exponent, before[panel] + part)

    return integral


def prospect_weighting(given: float | Callable[..., Any], name: str) -> Weighting:
    """The user's distortion or, given its curvature, Tversky and Kahneman's inverse S."""
    if callable(given):
        return checked_distortion(given, name)
    if nonnegative_number(given, name) < _LEAST_CURVATURE:
        raise ValueError(f"{name} must be a function or at least {_LEAST_CURVATURE}, got {given}.")
    return lambda p: p**given / (p**given + (1 - p) ** given) ** (1 / given)
