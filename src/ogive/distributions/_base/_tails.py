"""The part of a distribution that needs no integral: probabilities, quantiles and draws.

The private methods take finite arguments, run with floating-point warnings off, and return
anything that broadcasts to the full shape. The public ones check, cut the work into blocks
that fit the cache, and share those among threads.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import as_floats
from ogive._threads import map_threads
from ogive._typing import Floats, Mask
from ogive.distributions._batch import Batch, Key, Shape, as_shape, blocks, cut, joint_shape
from ogive.distributions._checks import all_finite, probabilities, random_generator
from ogive.distributions._kernels._bare_scores import Formula, bare_logpdf, bare_score
from ogive.distributions._kernels._terms import ONE, Lines, Term

Bounds = tuple[Floats, Floats]
Polyline = tuple[Floats, Floats]

# A level within this share of a jump's top counts as on it, so that 0.1 + 0.2 reaches 0.3.
ROUNDING = 8 * float(np.finfo(float).eps)
NEVER = np.array(-np.inf)

VALUES_PER_BLOCK = 1 << 16
KNOTS_PER_BLOCK = 1 << 19
# A mixture wider than this works through its components in slices.
_MOST_MEMBERS_AT_ONCE = 64
# A block of draws needs up to twenty arrays of its size, so it is a small part of the result.
_BLOCKS_OF_DRAWS, _FEWEST_DRAWS = 32, 1 << 12


def is_on_top(level: Floats, top: Floats) -> Mask:
    """Whether a level equals `top`, the tail probability at an atom, but for rounding."""
    return abs(level - top) <= ROUNDING * np.minimum(top, 1e6 * (1 - top))


class Tails(Batch):
    """A batch of CDFs that can be read at any point, inverted and sampled."""

    _bare_logpdf: ClassVar[Formula | None] = None

    def cdf(self, x: ArrayLike) -> Floats:
        """P(X <= x)."""
        return self._at(lambda d, x: d._tail(x, False), x, 0.0, 1.0)

    def sf(self, x: ArrayLike) -> Floats:
        """P(X > x), computed directly, so it stays accurate where `1 - cdf(x)` is 0."""
        return self._at(lambda d, x: d._tail(x, True), x, 1.0, 0.0)

    def mass(self, x: ArrayLike) -> Floats:
        """P(X = x), which is 0 away from atoms."""
        return self._at(lambda d, x: np.exp(d._log_mass(x)), x, 0.0, 0.0)

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log mass at an atom, and the log density elsewhere."""
        formula = self._bare_logpdf
        if formula and (value := bare_score(bare_logpdf, formula, self, x)) is not None:
            return value
        return self._at(lambda d, x: d._logpdf(x), x, -np.inf, -np.inf)

    def ppf(self, level: ArrayLike) -> Floats:
        """The least x with `cdf(x) >= level`. Levels 0 and 1 give the ends of the support."""
        level = probabilities(level, "level")
        return self._evaluate(lambda d, p: d._quantile(p, False), level, whole=True)

    def isf(self, level: ArrayLike) -> Floats:
        """The least x with `sf(x) <= level`: `ppf(1 - level)` without its rounding."""
        level = probabilities(level, "level")
        return self._evaluate(lambda d, p: d._quantile(p, True), level, whole=True)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Every distribution's quantiles at `levels`, on a new last axis, in the order asked."""
        levels = probabilities(levels, "levels")
        if levels.ndim > 1:
            raise ValueError(f"levels must be one-dimensional, got shape {levels.shape}.")
        if self.shape == (1,):  # it broadcasts against the levels as it is
            return self._evaluate(lambda d, p: d._quantile(p, False), levels, whole=True)[None]
        column = self._take((slice(None),) * self.ndim + (None,), (*self.shape, 1))
        return column._evaluate(lambda d, p: d._quantile(p, False), levels, whole=True)

    def sample(self, size: int | Shape | None = None, random_state: Any = None) -> Floats:
        """Independent draws, of shape `size + self.shape`.

        `random_state` is a seed, a NumPy `Generator` or a `RandomState`.
        """
        generator = random_generator(random_state)
        result = np.empty(self.shape if size is None else as_shape(size) + self.shape)
        values = min(max(result.size // _BLOCKS_OF_DRAWS, _FEWEST_DRAWS), VALUES_PER_BLOCK)
        members, knots = self._cost()
        load = math.prod(self.shape) * (members + knots) * VALUES_PER_BLOCK / KNOTS_PER_BLOCK
        excess = max(result.size, load) / values

        def draw(dist: Tails, block: Floats) -> None:
            block[...] = dist._sample(generator, block.shape)

        if excess > 1 and result.size:
            # Plain families need no setting up, so they are drawn in the order of the result.
            axes = self._own_axes_first(result.ndim) if members + knots > 1 else range(result.ndim)
            for key in blocks(result.shape, excess, list(axes)):
                _quietly(draw, cut(self, key), result[(*key, ...)])
        elif result.size:
            _quietly(draw, self, result)
        return result[()]

    def breakpoints(self) -> Floats:
        """Where the CDF jumps or kinks, integers aside: `(..., k)`, unordered, padded with NaN."""
        with np.errstate(all="ignore"):
            return self._along_knots(self._breakpoints())

    def polyline(self) -> Polyline | None:
        """The knots `(x, p)`, each `(..., k)`, of a piecewise-linear CDF, else None.

        `p` runs from 0 to 1, and ties in `x` are jumps.
        """
        if not self._is_polyline:
            return None
        with np.errstate(all="ignore"):
            x, p = self._knots()
        return self._along_knots(x), self._along_knots(p)

    @property
    def has_integer_atoms(self) -> bool:
        """Whether the CDF may jump at every integer."""
        return False

    @property
    def is_step(self) -> bool:
        """Whether the CDF is flat between its jumps."""
        return False

    # A family must give these.

    def _tail(self, x: Floats, upper: bool) -> Floats:
        """P(X > x) if `upper`, else P(X <= x)."""
        raise NotImplementedError

    def _quantile(self, level: Floats, upper: bool) -> Floats:
        """The generalised inverse of `_tail`."""
        raise NotImplementedError

    # It may give these.

    def _log_tail(self, x: Floats, upper: bool) -> Floats:
        return np.log(self._tail(x, upper))

    def _log_mass(self, x: Floats) -> Floats:
        return NEVER

    def _log_density(self, x: Floats) -> Floats:
        return NEVER

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        return self._quantile(np.asarray(np.maximum(generator.random(shape), 2.0**-54)), False)

    def _breakpoints(self) -> Floats:
        return np.empty(0)

    def _nearest_atom(self, x: Floats) -> Floats | None:
        """The place nearest to x at which the CDF may jump. None if there is none."""
        nearest = np.round(x) if self.has_integer_atoms else None
        for point in np.moveaxis(self._breakpoints(), -1, 0):
            nearest = point if nearest is None else nearest
            closer = np.isnan(nearest) | (abs(point - x) < abs(nearest - x))
            nearest = np.where(closer, point, nearest)
        return nearest

    @property
    def _is_polyline(self) -> bool:
        return False

    def _knots(self) -> Polyline:
        raise NotImplementedError

    def _terms(self) -> list[Term] | None:
        """The CDF as a weighted sum of pieces that the compiled kernels know, if it is one."""
        if not self._is_polyline:
            return None
        x, p = self._knots()
        return [Lines(ONE, x[..., None, :], p[..., None, :])]

    def _cost(self) -> tuple[int, int]:
        """How many plain distributions, and how many knots, make up one cell."""
        return 1, 0

    def _for_many_points(self) -> "Tails":
        """The same distributions, in the form that is quickest to read again and again."""
        return self

    # The rest follows.

    def _logpdf(self, x: Floats) -> Floats:
        mass, density = self._log_mass(x), self._log_density(x)
        return density if mass is NEVER else np.where(mass > -np.inf, mass, density)

    def _along_knots(self, array: Floats) -> Floats:
        return np.broadcast_to(array, self.shape + array.shape[-1:])

    def _at(
        self,
        formula: Callable[..., Floats],
        x: ArrayLike,
        far_left: float,
        far_right: float,
        whole: bool = False,
    ) -> Floats:
        """Evaluate at any x, given the formula's limits."""
        x = as_floats(x, "The argument")
        if not all_finite(x):
            formula = partial(_anywhere, formula, far_left, far_right)
        return self._evaluate(formula, x, whole=whole)

    def _evaluate(
        self, formula: Callable[..., Floats], *arguments: Floats, whole: bool = False
    ) -> Floats:
        """`formula(self, *arguments)`, block by block. `whole` says that it reads every knot."""
        shape = self.shape
        try:
            for array in arguments:
                shape = shape if array.shape == shape else joint_shape(shape, array.shape)
        except ValueError:
            raise ValueError(
                f"An argument of shape {arguments[0].shape} does not broadcast against "
                f"distributions of shape {self.shape}. To evaluate each distribution at every "
                "value, add an axis with dist[..., None], or use quantiles()."
            ) from None
        result = np.empty(shape)
        if not (size := result.size):
            return result
        members, knots = self._cost()
        # No block can be too large for any reason below, so a small job need not weigh them.
        if members == 1 and size * (1 + knots) <= VALUES_PER_BLOCK:
            excess = 0.0
        else:
            cells = math.prod(self.shape)
            if members > 1 and size * members > knots * cells:
                self = self._for_many_points()
                members, knots = self._cost()
            excess = size * min(members, _MOST_MEMBERS_AT_ONCE) / VALUES_PER_BLOCK
            if whole:
                excess = max(excess, cells * (members + knots) / KNOTS_PER_BLOCK)
        if excess <= 1:
            result[...] = _quietly(formula, self, *arguments)
            return result if shape else result[()]
        axes = self._own_axes_first(len(shape))
        if whole and knots > VALUES_PER_BLOCK:
            axes = axes[: sum(length > 1 for length in self.shape)]
        self._fill(result, blocks(shape, excess, axes), formula, arguments)
        return result[()]

    def _fill(
        self,
        result: Floats,
        keys: Iterable[Key],
        formula: Callable[..., Floats],
        arguments: tuple[Floats, ...],
    ) -> None:
        def fill(key: Key) -> None:
            result[key] = _quietly(formula, *(cut(each, key) for each in (self, *arguments)))

        for _ in map_threads(fill, keys):
            pass

    def _own_axes_first(self, ndim: int) -> list[int]:
        """The order in which to cut a result, so that each distribution is set up once."""
        own = (1,) * (ndim - self.ndim) + self.shape
        return sorted(range(ndim), key=lambda axis: own[axis] == 1)


def _anywhere(
    formula: Callable[..., Floats], far_left: float, far_right: float, dist: Tails, x: Floats
) -> Floats:
    known = np.isfinite(x)
    limits = np.where(x < 0, far_left, np.where(x > 0, far_right, np.nan))
    return np.where(known, formula(dist, np.where(known, x, 0.0)), limits)


@np.errstate(all="ignore")
def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
