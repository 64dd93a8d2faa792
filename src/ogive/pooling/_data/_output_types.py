"""From the rows of one output type to distributions."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from ogive import distributions
from ogive._typing import Floats, Mask
from ogive.distributions import Distribution, Quantiles, Samples
from ogive.pooling._data._members import PiecewiseLinear
from ogive.pooling._tables._coded import as_number

# Each family, its parameters, and the place from which on those cannot be negative.
_FAMILIES = {
    "normal": (distributions.Normal, ("loc", "scale"), 1),
    "lognormal": (distributions.LogNormal, ("log_loc", "log_scale"), 1),
    "studentt": (distributions.StudentT, ("loc", "scale", "df"), 1),
    "laplace": (distributions.Laplace, ("loc", "scale"), 1),
    "logistic": (distributions.Logistic, ("loc", "scale"), 1),
    "gamma": (distributions.Gamma, ("shape", "scale"), 0),
    "poisson": (distributions.Poisson, ("mean",), 0),
    "negativebinomial": (distributions.NegativeBinomial, ("mean", "size"), 0),
}
POINTS = ("median", "mean")
# If a member gives several for one task, the first is used.
OUTPUT_TYPES: tuple[str, ...] = ("quantile", *_FAMILIES, "sample", "cdf", "pmf", *POINTS)

_BIN = re.compile(r"[\[(]([^,]+),([^,]+)[\])]")
_SLACK = 0.05  # Probabilities are rounded, so they need not sum to exactly 1.

# Given values (m, k): the distributions of the rows that are valid, and which those are.
Builder = Callable[[Floats], tuple[Distribution, Mask]]


def position(output_type: str, type_id: str) -> float:
    """Where a row belongs among its forecast's rows, or NaN if its id makes no sense."""
    if output_type in _FAMILIES:
        parameters = _FAMILIES[output_type][1]
        return parameters.index(type_id.casefold()) if type_id.casefold() in parameters else np.nan
    if output_type in ("sample", *POINTS):
        return 0.0
    if output_type == "pmf":
        low, high = bin_ends(type_id)
        return (low + high) / 2 if low <= high and np.isfinite(high - low) else np.nan
    number = as_number(type_id)
    if output_type == "quantile":
        return round(number, 12) if 0 <= number <= 1 else np.nan
    return number if np.isfinite(number) else np.nan


def builder(output_type: str, type_ids: list[str]) -> Builder:
    """A function that turns forecasts' values at these ids, in order, into distributions."""
    positions = np.array([position(output_type, type_id) for type_id in type_ids])
    if output_type == "quantile":
        return lambda values: (Quantiles(positions, np.sort(values)), np.ones(len(values), bool))
    if output_type in ("sample", *POINTS):
        return lambda values: (Samples(values), np.ones(len(values), bool))
    if output_type == "cdf":
        return partial(_from_cdf, positions)
    if output_type == "pmf":
        return partial(_from_pmf, np.array([bin_ends(type_id) for type_id in type_ids]).ravel())
    return partial(_from_parameters, output_type)


def bin_ends(type_id: str) -> tuple[float, float]:
    """The ends of a bin such as "[0, 5)". A number is a bin of no width."""
    ends = match.groups() if (match := _BIN.fullmatch(type_id)) else (type_id, type_id)
    return as_number(ends[0]), as_number(ends[1])


def _from_cdf(x: Floats, values: Floats) -> tuple[Distribution, Mask]:
    p = np.pad(values, ((0, 0), (1, 1)), constant_values=(0.0, 1.0))
    valid = np.all(np.diff(p) >= -1e-6, axis=1)
    p = np.maximum.accumulate(p[valid].clip(0, 1), axis=1)
    return PiecewiseLinear(np.r_[x[0], x, x[-1]], p), valid


def _from_pmf(ends: Floats, values: Floats) -> tuple[Distribution, Mask]:
    valid = np.all(values >= 0, axis=1) & (abs(values.sum(axis=1) - 1) <= _SLACK)
    valid &= np.all(np.diff(ends) >= 0)
    sums = np.pad(np.cumsum(values[valid], axis=1), ((0, 0), (1, 0)))
    return PiecewiseLinear(ends, (sums / sums[:, -1:]).repeat(2, axis=1)[:, 1:-1]), valid


def _from_parameters(output_type: str, values: Floats) -> tuple[Distribution, Mask]:
    family, parameters, first_positive = _FAMILIES[output_type]
    if values.shape[1] < len(parameters):
        values = np.full((len(values), len(parameters)), np.nan)
    valid = np.all(values[:, first_positive:] >= 0, axis=1)
    for column, name in enumerate(parameters):
        # With one degree of freedom or fewer there is no mean, and no finite distance.
        if name in ("df", "shape", "size"):
            valid &= values[:, column] > (name == "df")
    return family(**dict(zip(parameters, values[valid].T, strict=True))), valid
