"""Weighted mixtures over the last axis of a batch."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Indices
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import (
    KNOTS_PER_BLOCK,
    NEVER,
    ROUNDING,
    VALUES_PER_BLOCK,
    Bounds,
    Polyline,
)
from ogive.distributions._batch import Parameter, Shape, joint_shape, spread, with_ndim
from ogive.distributions._checks import all_finite, greatest, least, require_distribution, shares
from ogive.distributions._families._censored import Censored
from ogive.distributions._families._piecewise import Merged, Piecewise, polyline_quantile
from ogive.distributions._kernels._polyline import MOST_MERGED_KNOTS, merge_lines, search
from ogive.distributions._kernels._terms import Lines, Term, pooled
from ogive.distributions._mixtures._crps import mixture_crps
from ogive.distributions._mixtures._invert import invert
from ogive.distributions._mixtures._roots import solve_terms

_FEW, _MANY = 16, 200
# Past this, merging a mixture's polylines costs more than picking one for each draw.
_MOST_KNOTS_TO_INVERT = 1 << 12


def _average(values: Floats, weights: Floats) -> Floats:
    if not all_finite(values):
        values = np.where(weights > 0, values, 0.0)
    if weights.shape[-1] > _MANY:  # pairwise summation keeps the rounding of long sums small
        return (values * weights).sum(axis=-1)
    return np.einsum("...k,...k->...", np.atleast_1d(values), weights)


def _log_average(logs: Floats, weights: Floats) -> Floats:
    if logs is NEVER:
        return NEVER
    plain = _average(np.exp(logs), weights)
    if least(plain) > 1e-290 and all_finite(plain):
        return np.log(plain)
    logs = np.where(weights > 0, logs + np.log(weights), -np.inf)
    peak = logs.max(axis=-1, keepdims=True)
    peak[~np.isfinite(peak)] = 0.0
    return peak[..., 0] + np.log(np.exp(logs - peak).sum(axis=-1))


class Mixture(Distribution):
    """The distribution whose CDF is `sum_k weights[..., k] * components[..., k].cdf`.

    `components` is `(..., k)`, and may join several families. `weights` is `(k,)` or `(..., k)`,
    is scaled to sum to 1, and is equal if left out. A component of weight 0 has no effect.

    >>> from ogive.distributions import Normal
    >>> dist = Mixture(Normal([0.0, 5.0], [0.0, 1.0]), [0.3, 0.7])
    >>> dist.quantiles([0.1, 0.3, 0.65]).round(6)
    array([0., 0., 5.])
    """

    components = Parameter[Distribution](axes=1)
    weights = Parameter[Floats](axes=1)

    def __init__(self, components: Distribution, weights: ArrayLike | None = None) -> None:
        require_distribution(components, "components")
        if not components.ndim or not components.shape[-1]:
            raise ValueError(
                "components must have a last axis of one or more distributions to mix, "
                f"got shape {components.shape}."
            )
        weights = shares(weights, components.shape[-1], "components")
        self._store(components=components, weights=weights)

    def _combine(
        self, formula: Callable[..., Floats], x: Floats, logs: bool = False, whole: bool = False
    ) -> Floats:
        """The weighted mean of `formula(components, x)`, a few components at a time."""
        weights, x = self._own("weights"), x[..., None]
        average, add = (_log_average, np.logaddexp) if logs else (_average, np.add)
        members, knots = self.components._cost()
        values = math.prod(joint_shape(self.shape, x.shape[:-1])) * members
        step = VALUES_PER_BLOCK // max(values, 1)
        if whole:
            step = min(step, KNOTS_PER_BLOCK // max(math.prod(self.shape) * knots, 1))
        if max(step, _FEW) >= weights.shape[-1]:
            return average(formula(self.components, x), weights)

        def partial(columns: slice) -> Floats:
            with np.errstate(all="ignore"):
                return average(formula(self.components[..., columns], x), weights[..., columns])

        return reduce(add, map_threads(partial, row_slices(weights.shape[-1], max(step, _FEW))))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        tail = self._combine(lambda d, x: d._tail(x, upper), x)
        # The weights sum to 1 only up to rounding.
        return np.where(tail > 1 - 2 * ROUNDING, 1.0, tail)

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        return self._combine(lambda d, x: d._log_tail(x, upper), x, logs=True)

    def _log_mass(self, x: Floats) -> Floats:
        return self._combine(lambda d, x: d._log_mass(x), x, logs=True)

    def _log_density(self, x: Floats) -> Floats:
        return self._combine(lambda d, x: d._log_density(x), x, logs=True)

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        components = self.components
        if isinstance(components, Censored) and all(b.shape[-1] == 1 for b in components._bounds()):
            inner = self._with(self.shape, lambda value, _: getattr(value, "dist", value))
            low, high = (bound[..., 0] for bound in components._bounds())
            return Censored(inner, low, high)._quantile(level, upper)
        if least(level) > 0 and greatest(level) < 1:
            return self._inner_quantile(level, upper)
        inside = (level > 0) & (level < 1)
        top = self._extreme_quantile(np.array(1.0), False, np.max)
        bottom = self._extreme_quantile(np.array(0.0), False, np.min)
        ends = np.where((level == 0) == upper, top, bottom)
        if not inside.any():
            return ends
        return np.where(inside, self._inner_quantile(np.where(inside, level, 0.5), upper), ends)

    def _inner_quantile(self, level: Floats, upper: bool) -> Floats:
        if self._cost()[1] <= MOST_MERGED_KNOTS:
            if self._is_polyline:
                return polyline_quantile(*self._knots(), level, upper)
            if (terms := self._terms()) is not None:
                return solve_terms(terms, self.shape, level, upper)
        own = (1,) * (level.ndim - self.ndim) + self.shape
        shared = tuple(axis - len(own) for axis in range(len(own)) if own[axis] == 1)
        level = with_ndim(level, len(own))
        first, last = level.min(shared, keepdims=True), level.max(shared, keepdims=True)
        low = self._extreme_quantile(last if upper else first, upper, np.min)
        high = self._extreme_quantile(first if upper else last, upper, np.max)
        return invert(self, level, upper, low, high)

    def _extreme_quantile(self, level: Floats, upper: bool, extreme: Callable[..., Any]) -> Floats:
        """The least or the greatest of the components' quantiles, which bounds the mixture's."""

        def bound(part: Distribution, level: Floats) -> Floats:
            if isinstance(part, Censored) and isinstance(part.dist, Mixture):
                return np.clip(bound(part.dist, level), *part._bounds())
            if isinstance(part, Mixture):
                return part._extreme_quantile(level, upper, extreme)
            return part._quantile(level, upper)

        values = self.components._evaluate(bound, np.asarray(level)[..., None], whole=True)
        unused = np.inf if extreme is np.min else -np.inf
        return extreme(np.where(self._own("weights") > 0, values, unused), axis=-1)

    def _mean(self) -> Floats:
        return self._combine(lambda d, _: d._mean(), np.zeros(()), whole=True)

    def _variance(self) -> Floats:
        def spread(components: Distribution, mean: Floats) -> Floats:
            apart = (components._mean() - mean) ** 2
            return components._variance() + np.where(np.isnan(apart), np.inf, apart)

        return self._combine(spread, np.asarray(self._mean()), whole=True)

    def _tail_moment(self, x: Floats, order: int, upper: bool) -> Floats:
        return self._combine(lambda d, x: d._tail_moment(x, order, upper), x, whole=True)

    def _exact_crps(self, y: Floats, bounds: Bounds | None) -> Floats | None:
        return mixture_crps(self, y, bounds)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        members, knots = self._cost()
        is_repeated = math.prod(shape) >= members * math.prod(self.shape)
        if is_repeated and knots <= _MOST_KNOTS_TO_INVERT and self._is_polyline:
            return super()._sample(generator, shape)
        cumulative = np.cumsum(self._own("weights"), axis=-1)
        chosen = search(cumulative / cumulative[..., -1:], generator.random(shape), right=True)
        draws = np.empty(shape)
        room = 8 * max(draws.size, _MOST_KNOTS_TO_INVERT)  # knots to gather at once
        cells = np.indices(self.shape, sparse=True)
        for columns, part in self._parts():
            place = np.full(cumulative.shape[-1], -1)
            place[columns] = np.arange(len(columns))
            here = np.asarray(place[chosen] >= 0)
            key = [spread(index, shape)[here] for index in (*cells, place[chosen])]
            picked = []
            for rows in row_slices(len(key[0]), room // sum(part._cost())):
                few = part[tuple(index[rows] for index in key)]
                picked.append(few._sample(generator, few.shape))
            draws[here] = np.concatenate([[], *picked])
        return draws

    def _parts(self) -> list[tuple[Indices, Distribution]]:
        return self.components._parts_along(len(self.shape))

    @property
    def has_integer_atoms(self) -> bool:
        return self.components.has_integer_atoms

    @property
    def is_step(self) -> bool:
        return self.components.is_step

    def _breakpoints(self) -> Floats:
        groups = []
        for columns, part in self._parts():
            points = part.breakpoints()
            if not (used := self._own("weights")[..., columns, None] > 0).all():
                points = np.where(used, points, np.nan)
            groups.append(points.reshape(*self.shape, len(columns) * points.shape[-1]))
        return np.concatenate(groups, axis=-1)

    @property
    def _is_polyline(self) -> bool:
        return self.components._is_polyline

    def _knots(self) -> Polyline:
        if isinstance(components := self.components, Piecewise):  # one line each: nothing to pool
            terms: list[Term] = [Lines(self._own("weights"), *components._knots())]
        else:
            terms = self._terms() or []
        x, p = merge_lines(terms, self.shape)
        p /= p[:, -1:].copy()
        return x.reshape(*self.shape, x.shape[-1]), p.reshape(*self.shape, p.shape[-1])

    def _for_many_points(self) -> Distribution:
        members, knots = self._cost()
        fits = knots * math.prod(self.shape) <= MOST_MERGED_KNOTS
        if members > _MANY and fits and self._is_polyline:
            with np.errstate(all="ignore"):
                return Merged(*self._knots())
        return self

    def _terms(self) -> list[Term] | None:
        result = []
        for columns, part in self._parts():
            terms = part._terms()
            if terms is None:
                return None
            weights = self._own("weights").take(columns, -1)
            result += [pooled(term, weights, part.shape) for term in terms]
        return result

    def _cost(self) -> tuple[int, int]:
        return self.components._cost_along(len(self.shape))


Distribution._mixture = Mixture
