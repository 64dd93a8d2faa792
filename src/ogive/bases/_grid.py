"""A grid of locations and scales."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from ogive._checks import finite_floats, require
from ogive._typing import Floats, Indices, Rows
from ogive.columns import count_rows
from ogive.distributions import Distribution, Normal
from ogive.storage import options, schema


@schema("bases.LocationScaleGrid", **options("locations", "scales", "shape", "centre", "spread"))
class LocationScaleGrid(BaseEstimator):
    """One `shape` (a standard normal by default) at each of `locations` with each of `scales`.

    `centre` and `spread`, functions from n rows to n numbers, move and stretch each row's grid.

    >>> grid = LocationScaleGrid([-1, 1], [0.5], centre=lambda X: X[:, 0])
    >>> grid(np.array([[10.0]])).mean(), grid.names
    (array([[ 9., 11.]]), ['loc -1, scale 0.5', 'loc 1, scale 0.5'])
    """

    def __init__(
        self,
        locations: ArrayLike,
        scales: ArrayLike,
        shape: Distribution | None = None,
        centre: Callable[[Rows], ArrayLike] | None = None,
        spread: Callable[[Rows], ArrayLike] | None = None,
    ) -> None:
        self.locations = locations
        self.scales = scales
        self.shape = shape
        self.centre = centre
        self.spread = spread

    @property
    def names(self) -> list[str]:
        """The components' names. Scales vary fastest."""
        locations, scales = self._axes()
        return [f"loc {loc:.4g}, scale {scale:.4g}" for loc in locations for scale in scales]

    def __call__(self, X: Rows, components: Indices | None = None) -> Distribution:
        locations, scales = self._axes()
        wanted = np.arange(locations.size * scales.size) if components is None else components
        centre = _for_each_row(self.centre, X, "centre", 0.0)
        spread = _for_each_row(self.spread, X, "spread", 1.0)
        batch = standard_shape(self.shape).affine(
            centre + spread * locations[wanted // scales.size],
            spread * scales[wanted % scales.size],
        )
        return batch.broadcast_to((count_rows(X), wanted.size))

    def _axes(self) -> tuple[Floats, Floats]:
        return vector(self.locations, "locations"), checked_scales(self.scales)


def standard_shape(shape: Distribution | None) -> Distribution:
    """The single distribution that a basis shifts and scales."""
    if shape is None:
        return Normal()
    if not isinstance(shape, Distribution) or shape.ndim:
        raise TypeError(f"shape must be a single distribution, such as StudentT(4), got {shape!r}.")
    return shape


def vector(values: ArrayLike, name: str) -> Floats:
    """One or more finite numbers."""
    array = np.atleast_1d(finite_floats(values, name))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a non-empty vector, got shape {array.shape}.")
    return array


def checked_scales(values: ArrayLike) -> Floats:
    """One or more scales."""
    scales = vector(values, "scales")
    require(scales >= 0, scales, "scales", "non-negative")
    return scales


def _for_each_row(
    function: Callable[[Rows], ArrayLike] | None, X: Rows, name: str, default: float
) -> Floats:
    if function is None:
        return np.full((1, 1), default)
    values = finite_floats(function(X), f"What {name} returns")
    if values.size != count_rows(X):
        raise ValueError(
            f"{name} must return one number for each of {count_rows(X)} rows, "
            f"got shape {values.shape}."
        )
    return values.reshape(-1, 1)
