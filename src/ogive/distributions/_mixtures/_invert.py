"""The generalised inverse of any CDF, from its values alone.

The bracket is narrowed onto the jumps first, so that atoms and the ends of flat stretches come out
exactly. What remains is continuous, and goes to SciPy's Chandrupatla solver.
"""

from collections.abc import Callable

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Mask
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import ROUNDING
from ogive.distributions._batch import joint_shape
from ogive.distributions._kernels._polyline import rows_of, search

_LARGEST = float(np.finfo(float).max) / 4
_VALUES_AT_ONCE = 1 << 21


def invert(dist: Distribution, level: Floats, upper: bool, low: Floats, high: Floats) -> Floats:
    """The quantiles at levels strictly between 0 and 1, known to lie from `low` to `high`."""
    shape = joint_shape(dist.shape, level.shape)
    cells, rows = dist._flat(), rows_of(dist.shape, shape)
    levels, low, high = (np.broadcast_to(a, shape).flatten() for a in (level, low, high))
    low, high = np.clip(low, -_LARGEST, _LARGEST), np.clip(high, -_LARGEST, _LARGEST)
    margin = 1e-6 * (high - low) + 4 * np.spacing(np.maximum(abs(low), abs(high)))
    low, high = low - margin, high + margin
    from_top, targets = (levels > 0.5) != upper, np.minimum(levels, 1 - levels)
    slack = np.minimum(ROUNDING * levels, targets / 2)

    def gap(x: Floats, which: Indices) -> Floats:
        """F(x) - level, from the nearer tail."""
        result = np.empty(len(which))
        for side, tail in enumerate((Distribution.cdf, Distribution.sf)):
            if (here := from_top[which] == side).any():
                # Neighbouring levels try the same points until their brackets part.
                at, own = x[here], rows[which[here]]
                new = np.r_[True, (at[1:] != at[:-1]) | (own[1:] != own[:-1])]
                values = _in_pieces(tail, cells, own[new], at[new])[np.cumsum(new) - 1]
                result[here] = (values - targets[which[here]]) * (-1 if side else 1)
        return result

    def split(x: Floats, which: Indices, leeway: Floats | float) -> Mask:
        gaps = gap(x, which)
        reached = gaps >= -leeway
        if dist.has_integer_atoms and (close := reached & (gaps < 0)).any():
            # Far out in a continuous tail, an integer that carries no mass earns no leeway.
            own = rows[which[close]]
            is_atom = _in_pieces(Distribution.mass, cells, own, x[close]) > -gaps[close]
            reached[close] = is_atom | (x[close, None] == points[own]).any(axis=1)
        high[which[reached]], low[which[~reached]] = x[reached], x[~reached]
        return reached

    def narrow(first: Floats, last: Floats, place: Callable[[Floats, Indices], Floats]) -> None:
        """Bisect over the candidates numbered from `first` up to, but not including, `last`."""
        while len(which := np.flatnonzero(first < last)):
            middle = np.floor(_middle(first[which], np.floor(np.nextafter(last[which], -np.inf))))
            reached = split(place(middle, which), which, slack[which])
            beyond = np.maximum(middle + 1, np.nextafter(middle, np.inf))
            last[which[reached]], first[which[~reached]] = middle[reached], beyond[~reached]

    points = np.sort(cells.breakpoints())
    if points.shape[-1]:
        points[np.isnan(points)] = np.inf
        table = points.reshape(*dist.shape, -1)
        first, last = (
            search(table, a.reshape(shape), True).ravel().astype(float) for a in (low, high)
        )
        narrow(first, last, lambda number, which: points[rows[which], number.astype(np.intp)])
    if dist.has_integer_atoms:
        narrow(np.floor(low) + 1, np.floor(high) + 1, lambda number, _: number)
    if not dist.is_step:
        which = np.arange(len(rows))
        below = np.nextafter(high, -np.inf)
        which = which[(gap(below, which) > 0) & (below > low)]
        high[which] = below[which]
        for _ in range((len(rows) // len(cells)).bit_length() - 1):
            split(_middle(low[which], high[which]), which, 0.0)
        high[which] = _continuous_root(gap, low[which], high[which], which)
    return high.reshape(shape)


def _middle(low: Floats, high: Floats) -> Floats:
    """Halfway, or halfway in magnitude across the vast brackets that heavy tails give."""
    vast = (high - low > 1e9) & (high - low > 4 * np.minimum(abs(low), abs(high)))
    return np.where(vast, np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2), low / 2 + high / 2)


def _in_pieces(
    tail: Callable[..., Floats], cells: Distribution, rows: Indices, x: Floats
) -> Floats:
    """`tail(cells[rows], x)`, without gathering all the rows' knots at once."""
    if len(cells) == 1:
        return tail(cells, x)
    pieces = row_slices(len(rows), _VALUES_AT_ONCE // sum(cells._cost()))
    return np.concatenate([tail(cells[rows[piece]], x[piece]) for piece in pieces])


def _continuous_root(
    gap: Callable[[Floats, Indices], Floats], low: Floats, high: Floats, which: Indices
) -> Floats:
    from scipy.optimize.elementwise import find_root

    if not len(which):
        return high
    tolerances = {"xatol": 1e-300, "xrtol": 4 * np.finfo(float).eps, "fatol": 0.0}
    found = find_root(
        lambda x, which: gap(x, which.astype(np.intp)),
        (low, high),
        args=(which,),
        tolerances=tolerances,
    )
    # Rounding can leave the level already reached at the bracket's lower end.
    at_start = (found.status == -1) & (found.f_bracket[0] >= 0)
    if not np.all(found.success | at_start):
        raise FloatingPointError("A quantile of the mixture did not converge.")
    return np.where(at_start, low, found.x)
