"""SciPy's distributions as batches."""

from typing import Any

import numpy as np

from ogive._checks import as_floats
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import NEVER
from ogive.distributions._batch import Parameter, compact
from ogive.distributions._families._samples import Samples
from ogive.distributions._families._symmetric import Normal


def from_scipy(dist: Any) -> Distribution:
    """Wrap a frozen `scipy.stats` distribution, whose parameters may be arrays.

    One of SciPy's random variables, such as `scipy.stats.Uniform(a=0, b=1)`, is taken too if its
    parameters are numbers. CRPS and CVaR come from quadrature. The result can be pickled, but not
    kept in a saved model.

    >>> from scipy import stats
    >>> from_scipy(stats.uniform(0, [1, 2])).cvar(0.5).round(6)
    array([0.75, 1.5 ])
    """
    from scipy import stats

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
        return SciPyDistribution(dist, {}, discrete)
    discrete = isinstance(source, stats.rv_discrete)
    names = [*(source.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {**dict(zip(names, dist.args, strict=False)), **dist.kwds}
    if not discrete:
        return SciPyDistribution(source, {"loc": 0.0, **given}, discrete)
    loc = given.pop("loc", None)
    listed = hasattr(source, "xk")
    counts = Samples(source.xk, source.pk) if listed else SciPyDistribution(source, given, discrete)
    return counts if loc is None else counts.affine(loc)


class SciPyDistribution(Distribution):
    """What `from_scipy` returns."""

    parameters = Parameter[Floats](axes=1)
    source: Any
    names: tuple[str, ...]
    discrete: bool

    def __init__(self, source: Any, parameters: dict[str, Any], discrete: bool) -> None:
        vars(self).update(source=source, names=tuple(parameters), discrete=discrete)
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
        x = np.floor(x) if self.discrete else x
        return self._call("sf", "ccdf", x) if upper else self._call("cdf", "cdf", x)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        value = self._call("isf", "iccdf", level) if upper else self._call("ppf", "icdf", level)
        return np.clip(value, *self._call("support", "support"))

    def _log_mass(self, x: Floats) -> Floats:
        return self._call("logpmf", "logpmf", x) if self.discrete else NEVER

    def _log_density(self, x: Floats) -> Floats:
        return NEVER if self.discrete else self._call("logpdf", "logpdf", x)

    def _mean(self) -> Floats:
        return self._call("mean", "mean")

    def _variance(self) -> Floats:
        variance = self._call("var", "variance")
        return np.where(np.isnan(variance), np.inf, variance)

    def _breakpoints(self) -> Floats:
        ends = np.moveaxis(self._call("support", "support"), 0, -1)
        return np.where(np.isfinite(ends), ends, np.nan)

    @property
    def has_integer_atoms(self) -> bool:
        return self.discrete

    @property
    def is_step(self) -> bool:
        return self.discrete

    def _family(self) -> tuple[Any, ...]:
        return (SciPyDistribution, id(self.source), self.names)

    def __repr__(self) -> str:
        name = getattr(self.source, "name", None) or repr(self.source)
        return f"from_scipy({name}, batch_shape={self.shape})"
