"""A batch written as `loc + scale * Z`, where Z has at most one parameter, to be tabulated."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive._typing import Floats, Indices
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._batch import Batch, compact
from ogive.distributions._families._location_scale import LocationScale
from ogive.distributions._families._positive import Gamma, LogNormal
from ogive.distributions._families._scipy import SciPyDistribution
from ogive.distributions._families._student import StudentT
from ogive.distributions._families._symmetric import Laplace, Logistic, Normal
from ogive.distributions._mixtures._joined import Joined

Form = Callable[[float], Distribution]


class Standardised(NamedTuple):
    """`loc + scale * form(shape)`. The arrays broadcast to the batch, and `shape` is positive.

    `form` is hashable. What it gives lies near 0, is about 1 wide, and changes slowly with `shape`.
    """

    form: Form
    loc: Floats
    scale: Floats
    shape: Floats


def by_family(batch: Distribution) -> list[tuple[slice | Indices, Distribution]]:
    """The columns of each family of an (n, d) batch, with the batch that lies there."""
    parts = batch._parts_along(1)
    return [(slice(None), batch)] if len(parts) == 1 else list(parts)


def standardised(batch: Distribution) -> Standardised | None:
    """The batch in standard form, or None if its shape takes more than one number to describe."""
    kind, own, one = type(batch), vars(batch), np.ones((1,) * batch.ndim)
    if kind in (Normal, Logistic, Laplace):
        return Standardised(_symmetric(kind), own["loc"], own["scale"], one)
    if kind is StudentT:
        return Standardised(StudentT, own["loc"], own["scale"], own["df"])
    if kind is Gamma:
        shape, scale = own["concentration"], own["scale"]
        return Standardised(_gamma, shape * scale, np.sqrt(shape) * scale, shape)
    if kind is LogNormal and own["log_scale"].all():
        median = np.exp(own["log_loc"])
        return Standardised(_lognormal, median, median * own["log_scale"], own["log_scale"])
    if kind is LocationScale:
        return _moved(standardised(own["standard"]), own["loc"], own["scale"])
    if kind is SciPyDistribution and "loc" in own["names"] and not _is_shared(batch, batch.ndim):
        given = dict(zip(own["names"], np.moveaxis(own["parameters"], -1, 0), strict=True))
        loc, scale = given.pop("loc"), given.pop("scale", one)
        if any(np.ptp(values) for values in given.values()):
            return None
        shapes = {name: values.flat[0] for name, values in given.items()}
        unmoved = SciPyDistribution(own["source"], shapes)
        return _moved(standardised(unmoved.broadcast_to(one.shape)), loc, scale)
    if not _is_shared(batch, batch.ndim):
        return None
    single = batch[(0,) * batch.ndim]
    form, centre, width = _centred(_Single(_identity(single), single))
    return Standardised(form, centre * one, width * one, one)


def has_excess_formula(batch: Distribution) -> bool:
    """Whether `expected_excess` is worked out by a formula, and not by slow integration."""
    if isinstance(batch, Joined):
        return all(map(has_excess_formula, batch.members))
    inner = (value for value in vars(batch).values() if isinstance(value, Distribution))
    is_own = type(batch)._tail_moment is not Distribution._tail_moment
    return is_own and all(map(has_excess_formula, inner))


def _moved(inner: Standardised | None, loc: Floats, scale: Floats) -> Standardised | None:
    if inner is None:
        return None
    loc, scale = compact(loc), compact(scale)
    return inner._replace(loc=loc + scale * inner.loc, scale=scale * inner.scale)


@cache
def _symmetric(kind: type[Distribution]) -> Form:
    return lambda _: kind()


def _gamma(shape: float) -> Distribution:
    return Gamma(shape, shape**-0.5).affine(-(shape**0.5))


def _lognormal(log_scale: float) -> Distribution:
    return LogNormal(0.0, log_scale).affine(-1 / log_scale, 1 / log_scale)


@dataclass(frozen=True)
class _Single:
    """One distribution as a key of a cache. Holding it keeps the addresses in `identity` unique."""

    identity: Any
    dist: Distribution = field(compare=False)


@lru_cache(maxsize=64)
def _centred(single: _Single) -> tuple[Form, float, float]:
    low, centre, high = single.dist.quantiles([0.16, 0.5, 0.84])
    width = (high - low) / 2 or 1.0
    return lambda _: single.dist.affine(-centre / width, 1 / width), centre, width


def _is_shared(value: Any, ndim: int) -> bool:
    """Whether nothing varies along the first `ndim` axes."""
    if not isinstance(value, Batch):
        return bool(np.prod(value.shape[:ndim]) == 1)
    values = [vars(value)[name] for name in value._fields]
    return bool(values) and all(_is_shared(each, ndim) for each in values)


def _identity(value: Any) -> Any:
    if isinstance(value, Batch):
        return type(value), _identity(list(vars(value).values()))
    if isinstance(value, list | tuple):
        return tuple(map(_identity, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, value.tobytes()
    return value if isinstance(value, int | float | str) else id(value)
