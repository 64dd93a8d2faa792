"""Distributions on a few listed values."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ogive._threads import map_threads, row_slices
from ogive._typing import Floats
from ogive.distributions._base._tails import NEVER, ROUNDING, Bounds, Polyline
from ogive.distributions._batch import Parameter, Shape, joint_shape
from ogive.distributions._checks import finite, probabilities, shares
from ogive.distributions._families._piecewise import Piecewise
from ogive.distributions._kernels._polyline import pick, search
from ogive.distributions._kernels._terms import BERNOULLI


def _sorted(values: Floats) -> Floats:
    if values.size <= 1 << 14:  # Sorting these takes less time than planning to.
        return np.sort(values)
    rows = values.reshape(-1, values.shape[-1])
    if all(np.all(few[:, 1:] >= few[:, :-1]) for few in (rows[:8], rows)):
        return values
    result = np.empty(rows.shape)

    def sort(few: slice) -> None:
        result[few] = rows[few]
        result[few].sort()

    list(map_threads(sort, row_slices(len(rows), (1 << 17) // rows.shape[1])))
    return result.reshape(values.shape)


def _lowered(level: Floats) -> Floats:
    """Each level less what rounding may have added to it. Only the top of the support reaches 1."""
    return np.where(level < 1, level * (1 - ROUNDING), level)


class Samples(Piecewise):
    """Distributions with an atom at each of `values`, `(..., k)`.

    `weights`, `(k,)` or `(..., k)`, is scaled to sum to 1, and is equal if left out. The
    attributes hold both in the order of rising value.

    >>> dist = Samples([3.0, 1.0, 2.0], weights=[2, 1, 1])
    >>> dist.ppf([0.25, 0.5, 0.51]), dist.mass([1.0, 3.0])
    (array([1., 2., 3.]), array([0.25, 0.5 ]))
    """

    values = Parameter[Floats](axes=1)
    weights = Parameter[Floats](axes=1)

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        values = finite(values, "values")
        if not values.ndim or not values.shape[-1]:
            raise ValueError(
                f"values must have a last axis of one or more samples, got shape {values.shape}."
            )
        self._store(values=values, weights=shares(weights, values.shape[-1], "values"))
        values, mass = self._own("values"), self._own("weights")
        if weights is None:
            vars(self)["values"] = _sorted(values)
        elif np.any(values[..., 1:] < values[..., :-1]):
            order = np.argsort(values)
            vars(self)["values"] = np.take_along_axis(values, order, -1)
            vars(self)["weights"] = np.take_along_axis(mass, order, -1)

    def _cumulative(self, upper: bool = False) -> Floats:
        """The mass before each value, or from it on, and after the last: `(..., k + 1)`."""
        weights = self._own("weights")
        sums = np.zeros((*weights.shape[:-1], weights.shape[-1] + 1))
        # Equal weights become ones, whose sums are exact.
        relative = weights / np.maximum.reduce(weights, -1, keepdims=True)
        np.add.accumulate(relative[..., ::-1] if upper else relative, -1, out=sums[..., 1:])
        sums /= sums[..., -1:].copy()
        return sums[..., ::-1] if upper else sums

    def _outline(self) -> tuple[Floats, Floats, bool]:
        return self._own("values"), self._cumulative()[..., 1:], True

    def _knots(self) -> Polyline:
        return self._own("values").repeat(2, -1), self._cumulative().repeat(2, -1)[..., 1:-1]

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return pick(self._cumulative(upper), search(self._own("values"), x, right=True))

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        if upper:
            reached = np.minimum(level * (1 + ROUNDING), np.nextafter(1, 0))
            after = search(-self._cumulative(upper), -reached, right=False)
        else:
            after = search(self._cumulative(), np.maximum(_lowered(level), 5e-324), right=False)
        return pick(self._own("values"), after - 1)

    def _log_mass(self, x: Floats) -> Floats:
        values, sums = self._own("values"), self._cumulative()
        first, after = search(values, x, right=False), search(values, x, right=True)
        tied = pick(sums, after) - pick(sums, first)
        return np.log(np.where(after == first + 1, pick(self._own("weights"), first), tied))

    def _log_density(self, x: Floats) -> Floats:
        return NEVER

    def _mean(self) -> Floats:
        values = self._own("values")
        mean = np.einsum("...k,...k->...", values, self._own("weights"))
        return np.clip(mean, values[..., 0], values[..., -1])

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        values, weights = self._own("values"), self._own("weights")
        cells = values.shape[:-1]
        if bounds is not None or math.prod(joint_shape(cells, y.shape)) > math.prod(cells):
            return super()._exact_crps(y, bounds)
        # With one outcome for each row of samples, a sum of pinball losses is quickest.
        error, levels = values - y[..., None], self._cumulative()[..., 1:] - weights / 2
        total = np.vecdot(error, weights * (2 * levels - 1))
        return np.vecdot(np.abs(error, out=error), weights) - total

    @property
    def is_step(self) -> bool:
        return True

    def _cost(self) -> tuple[int, int]:
        return 1, 2 * self._own("values").shape[-1]


class Bernoulli(Piecewise):
    """1 with probability `p`, and otherwise 0.

    >>> Bernoulli([0.2, 0.9]).crps(1.0).round(2)
    array([0.64, 0.01])
    """

    p = Parameter[Floats]()
    _bare_logpdf = BERNOULLI, "p", "p", None

    def __init__(self, p: ArrayLike) -> None:
        self._store(p=probabilities(p, "p"))

    def _knots(self) -> Polyline:
        miss = 1 - self._own("p")
        levels = np.stack([np.zeros_like(miss), miss, miss, np.ones_like(miss)], axis=-1)
        return np.array([0.0, 0.0, 1.0, 1.0]), levels

    def _tail(self, x: Floats, upper: bool) -> Floats:
        p = self._own("p")
        return np.where((x >= 0) & (x < 1), p if upper else 1 - p, (x < 0) == upper)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        p = self._own("p")
        if upper:
            return 1.0 * ((level < p) | (p == 1))
        return 1.0 * ((_lowered(level) > 1 - p) | (p == 1))

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(generator.random(shape) >= 1 - self._own("p"), dtype=float)

    def _log_density(self, x: Floats) -> Floats:
        return NEVER

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        if bounds is not None:
            return super()._exact_crps(y, bounds)
        p, inside = self._own("p"), np.minimum(np.maximum(y, 0.0), 1.0)
        return inside * (1 - p) ** 2 + (1 - inside) * p**2 + abs(y - inside)

    def _log_mass(self, x: Floats) -> Floats:
        p = self._own("p")
        return np.where(x == 1, np.log(p), np.where(x == 0, np.log1p(-p), -np.inf))

    def _mean(self) -> Floats:
        return self._own("p")

    def _variance(self) -> Floats:
        return self._own("p") * (1 - self._own("p"))

    def _breakpoints(self) -> Floats:
        return np.array([0.0, 1.0])

    @property
    def is_step(self) -> bool:
        return True

    def _cost(self) -> tuple[int, int]:
        return 1, 4
