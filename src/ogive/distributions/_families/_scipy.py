"""SciPy's distributions as batches."""

import copy
import math
from functools import lru_cache
from typing import Any

import numpy as np
import scipy

from ogive._checks import as_floats
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import NEVER
from ogive.distributions._batch import Parameter, compact, joint_shape, spread
from ogive.distributions._families._counts import Poisson, whole_quantile
from ogive.distributions._families._samples import Samples
from ogive.distributions._families._symmetric import Normal
from ogive.distributions._kernels._polyline import rows_of

_Parameters = tuple[tuple[str, float], ...]

# A discrete family that has no formula for its CDF is summed over at most this many values.
_MOST_TERMS = 1 << 20
_SHARED_FAMILIES: dict[tuple[Any, ...], Any] = {}


def from_scipy(dist: Any) -> Distribution:
    """Wrap a frozen `scipy.stats` distribution, whose parameters may be arrays.

    One of SciPy's random variables, such as `scipy.stats.Uniform(a=0, b=1)`, is taken too if its
    parameters are numbers. CRPS and CVaR come from quadrature. The result can be pickled, but not
    kept in a saved model.

    >>> from scipy import stats
    >>> from_scipy(stats.uniform(0, [1, 2])).cvar(0.5).round(6)
    array([0.75, 1.5 ])
    """
    stats = scipy.stats
    source = getattr(dist, "dist", dist)
    is_frozen = source is not dist and isinstance(source, stats.rv_continuous | stats.rv_discrete)
    if not is_frozen and not hasattr(dist, "iccdf"):
        raise TypeError(
            "from_scipy takes a frozen distribution of one variable, such as "
            f"scipy.stats.weibull_min(2.0), got {type(dist).__name__}."
        )
    if np.isnan(dist.support()[0]).any():
        raise ValueError("SciPy finds the distribution's parameters invalid: its support is NaN.")
    if isinstance(dist, stats.Normal):  # SciPy unpickles each of these as the standard normal
        return Normal(dist.mean(), dist.standard_deviation())
    if not is_frozen:
        if np.ndim(dist.support()[0]):
            raise ValueError(
                "A SciPy random variable with array parameters cannot be sliced. Give a frozen "
                "distribution, such as scipy.stats.norm(loc, scale), or stack() single ones."
            )
        discrete = any(base.__name__ == "DiscreteDistribution" for base in type(dist).__mro__)
        return (SciPyCounts if discrete else SciPyDistribution)(dist, {})
    source = _shared(source)
    names = [*(source.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {**dict(zip(names, dist.args, strict=False)), **dist.kwds}
    if not isinstance(source, stats.rv_discrete):
        return SciPyDistribution(source, {"loc": 0.0, **given})
    loc = given.pop("loc", None)
    if hasattr(source, "xk"):
        counts: Distribution = Samples(source.xk, source.pk)
    elif type(source) is type(stats.poisson):  # SciPy's loses its digits at a huge mean
        counts = Poisson(given["mu"])
    elif type(source) is type(stats.zipf):
        counts = _Zipf(source, given)
    elif type(source) is type(stats.zipfian):  # each of SciPy's values is a sum over all n
        counts = _zipfian(as_floats(given["a"], "a"), as_floats(given["n"], "n"))
    else:
        counts = (SciPyCounts if _gives(source, "_cdf") else _SummedCounts)(source, given)
    return counts if loc is None else counts.affine(loc)


def _shared(source: Any) -> Any:
    """One object for each of SciPy's own families, so that its batches join and share tables.

    SciPy makes a new one for each frozen distribution.
    """
    if type(getattr(scipy.stats, source.name, None)) is not type(source):
        return source
    # NaN, which is one of the settings, is equal to itself only as text.
    settings = (
        (name, repr(v)) for name, v in vars(source).items() if isinstance(v, str | float | int)
    )
    if (key := (type(source), frozenset(settings))) not in _SHARED_FAMILIES:
        _SHARED_FAMILIES[key] = copy.copy(source)
    return _SHARED_FAMILIES[key]


def _zipfian(power: Floats, last: Floats) -> Distribution:
    if last.max() > _MOST_TERMS:
        raise ValueError(
            f"SciPy has no formula for zipfian, so its n may be at most {_MOST_TERMS:,}, "
            f"got {last.max():,.0f}. Use scipy.stats.zipf, which has no upper end."
        )
    ranks = np.arange(1, last.max() + 1)
    return Samples(ranks, ranks ** -power[..., None] * (ranks <= last[..., None]))


def _gives(source: Any, *methods: str) -> bool:
    """Whether a discrete family has its own formula for any of these, as SciPy's subclasses may."""
    generic = scipy.stats.rv_discrete
    return any(getattr(type(source), name, None) is not getattr(generic, name) for name in methods)


class SciPyDistribution(Distribution):
    """What `from_scipy` returns."""

    parameters = Parameter[Floats](axes=1)
    source: Any
    names: tuple[str, ...]

    def __init__(self, source: Any, parameters: dict[str, Any]) -> None:
        vars(self).update(source=source, names=tuple(parameters))
        arrays = np.broadcast_arrays(*(as_floats(v, name) for name, v in parameters.items()))
        self._store(parameters=compact(np.stack(arrays, -1), 1) if arrays else np.empty(0))

    def _call(self, frozen_name: str, variable_name: str, *arguments: Floats) -> Any:
        name = variable_name if hasattr(self.source, "iccdf") else frozen_name
        values = np.moveaxis(self._own("parameters"), -1, 0)
        result = getattr(self.source, name)(
            *arguments, **dict(zip(self.names, values, strict=True))
        )
        return np.asarray(result, dtype=float)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._call("sf", "ccdf", x) if upper else self._call("cdf", "cdf", x)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        value = self._call("isf", "iccdf", level) if upper else self._call("ppf", "icdf", level)
        return np.clip(value, *self._call("support", "support"))

    def _log_density(self, x: Floats) -> Floats:
        return self._call("logpdf", "logpdf", x)

    def _mean(self) -> Floats:
        return self._call("mean", "mean")

    def _variance(self) -> Floats:
        variance = self._call("var", "variance")
        return np.where(np.isnan(variance), np.inf, variance)

    def _breakpoints(self) -> Floats:
        ends = np.moveaxis(self._call("support", "support"), 0, -1)
        return np.where(np.isfinite(ends), ends, np.nan)

    def _family(self) -> tuple[Any, ...]:
        return (type(self), id(self.source), self.names)

    def __repr__(self) -> str:
        name = getattr(self.source, "name", None) or repr(self.source)
        return f"from_scipy({name}, batch_shape={self.shape})"


class SciPyCounts(SciPyDistribution):
    """A discrete family. SciPy's own search for a quantile may never end, so it is a guess here."""

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return super()._tail(np.floor(x), upper)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        low, high = self._call("support", "support")
        guess = low
        if not hasattr(self.source, "iccdf") and _gives(self.source, "_ppf"):
            guess = super()._quantile(np.clip(level, 1e-9, 1 - 1e-9), upper)
        return whole_quantile(self, level, upper, guess, (low, high))

    def _log_mass(self, x: Floats) -> Floats:
        return self._call("logpmf", "logpmf", x)

    def _log_density(self, x: Floats) -> Floats:
        return NEVER

    @property
    def has_integer_atoms(self) -> bool:
        return True

    @property
    def is_step(self) -> bool:
        return True


class _Zipf(SciPyCounts):
    """SciPy sums this family's masses, though its tail is Hurwitz's zeta function."""

    def _tail(self, x: Floats, upper: bool) -> Floats:
        power, first = self._own("parameters")[..., 0], np.maximum(np.floor(x), 0.0) + 1
        tail = scipy.special.zeta(power, first) / scipy.special.zeta(power, 1)
        return tail if upper else 1 - tail


class _SummedCounts(SciPyCounts):
    """A family that gives only its masses, which SciPy would sum however many there are."""

    def _tail(self, x: Floats, upper: bool) -> Floats:
        shape, table = joint_shape(self.shape, x.shape), self._own("parameters")
        cells = math.prod(table.shape[:-1])
        rows = rows_of(table.shape[:-1], shape)
        order = rows.argsort(kind="stable").reshape(cells, len(rows) // max(cells, 1))
        points, result = spread(np.floor(x), shape).ravel(), np.empty(len(rows))
        for values, own in zip(table.reshape(cells, -1).tolist(), order, strict=True):
            parameters = tuple(zip(self.names, values, strict=True))
            result[own] = _summed_tail(self.source, parameters, points[own], upper)
        return result.reshape(shape)

    def _mean(self) -> Floats:
        if _gives(self.source, "_stats", "_munp"):
            return super()._mean()
        low = self._call("support", "support")[0, ...]
        return low + self._tail_moment(low, 1, True)

    def _variance(self) -> Floats:
        known = _gives(self.source, "_stats", "_munp")
        return super()._variance() if known else Distribution._variance(self)


def _summed_tail(source: Any, parameters: _Parameters, x: Floats, upper: bool) -> Floats:
    """One distribution's tail, from ever more masses, until they reach x or run out."""
    low, count = source.support(**dict(parameters))[0], 64
    while np.isfinite(low) and count <= _MOST_TERMS:
        below, above, beyond = _sums(source, parameters, count)
        place = np.clip(x - low + 1, 0, count).astype(np.intp)
        last = place.max(initial=0)
        # What lies beyond the masses is known only by subtraction, so it has few digits if small.
        is_precise = not upper or above[last] + beyond > 1e-4 or count == _MOST_TERMS
        if beyond == 0 or (last < count and is_precise):
            return above[place] + beyond if upper else below[place]
        count *= 4
    raise ValueError(
        f"SciPy has no formula for the CDF of {source.name}, and this needs the sum of more than "
        f"{_MOST_TERMS:,} of its masses: the tail is too long. Use a family that has a CDF."
    )


@lru_cache(maxsize=8)
def _sums(source: Any, parameters: _Parameters, count: int) -> tuple[Floats, Floats, float]:
    """The sums of the first `count` masses, before each and from it on, and the mass beyond."""
    low, high = source.support(**dict(parameters))
    masses = source.pmf(low + np.arange(count), **dict(parameters))
    total = masses.sum()
    has_run_out = low + count > high or (total > 0.999 and masses[count // 2 :].sum() < 1e-30)
    if has_run_out:
        masses = masses / total
    below, above = np.r_[0.0, masses.cumsum()], np.r_[masses[::-1].cumsum()[::-1], 0.0]
    return np.minimum(below, 1), np.minimum(above, 1), 0 if has_run_out else max(1 - total, 1e-300)
