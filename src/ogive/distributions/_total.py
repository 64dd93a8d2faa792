"""The sum of independent distributions, from the product of their characteristic functions.

Each row is reduced to a few atoms. The product only ever shrinks, so frequencies at which it has
died out are dropped: the first rows each take a Fourier transform, and the rest only a few terms.
Small totals come from small values alone, so where they are likely they get finer grids.
"""

from typing import Any

import numpy as np
import scipy

from ogive._jit import kernel
from ogive._threads import row_slices
from ogive._typing import Floats
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._families._samples import Samples

_ATOMS = 1 << 22  # in all, unless that leaves a row too few
_LEAST_ATOMS, _MOST_ATOMS = 48, 1 << 15
_CELLS_AT_ONCE = 1 << 17
_LEAST_GRID, _MOST_GRID, _MOST_WHOLE_NUMBERS = 1 << 14, 1 << 18, 1 << 20
_NEGLIGIBLE = 1e-12
_RARE = 0.005  # rows that so seldom rise are averaged, which adds at most this share of variance
_HEAVY_CELL = 2e-4
_REFINED_CELLS, _FINE_GRID, _MOST_REFINEMENTS = 128, 1 << 12, 6
_DAMPING = 16.0  # the logarithm of how much a fine grid shrinks what wraps round it

Atoms = tuple[Floats, Floats]


def total(dist: Distribution) -> Distribution:
    """See `Distribution.total`."""
    if dist.ndim != 1:
        raise ValueError(f"A total needs a batch of shape (n,), got shape {dist.shape}.")
    if not len(dist):
        return Samples([0.0])
    count = int(np.clip(_ATOMS // len(dist), _LEAST_ATOMS, _MOST_ATOMS))
    parts = [
        _atoms(family[rows], count)
        for _, family in dist._parts_along(0)
        for rows in row_slices(len(family), max(_CELLS_AT_ONCE // count, 1))
    ]
    summaries = np.hstack([_row_summaries(*part) for part in parts])
    least, at_least, mean, variance, most, fractions = summaries
    if not most.any():
        return Samples([least.sum()])
    # Beyond this lies too little to matter, when the transform wraps it round.
    spread = 9 * np.sqrt(variance.sum())
    low = max(mean.sum() - spread - 3 * mean.max(), 0.0)
    span = min(mean.sum() + spread + 3 * np.max(most - mean), most.sum()) - low
    if is_whole := not fractions.any() and span < _MOST_WHOLE_NUMBERS:
        step, size = 1.0, scipy.fft.next_fast_len(int(span) + 3, real=True)
    else:
        size = 1 << int(np.log2(np.clip(16 * _ATOMS / len(dist), _LEAST_GRID, _MOST_GRID)))
        step = span / (size - 64)
    first = int(low // step)
    masses = np.roll(_convolve(parts, step, size), -first)
    values, lowest = step * (first + np.arange(size)), float(np.prod(at_least))
    if not (is_whole or first):
        values, masses = _refined(parts, step, masses, lowest)
    if not first:  # what else fell in the first cell lies above the least value
        values[0], masses[0] = values[1] / 2, 0.0 if is_whole else masses[0] - lowest
    values, masses = np.r_[0.0, values], np.r_[lowest, np.maximum(masses, 0)]
    masses[1:] *= (1 - lowest) / (masses[1:].sum() or 1.0)
    return Samples(least.sum() + values[masses > 0], masses[masses > 0])


def _refined(parts: list[Atoms], step: float, masses: Floats, lowest: float) -> Atoms:
    """The sum's atoms, with the first cells divided again and again while they hold much."""
    values: Floats = step * np.arange(len(masses), dtype=np.float64)
    below = np.cumsum(masses)
    for _ in range(_MOST_REFINEMENTS):
        if np.diff(below[:_REFINED_CELLS], prepend=lowest).max() < _HEAVY_CELL:
            break
        reach = (_REFINED_CELLS - 0.5) * step
        step, cells = 2 * reach / _FINE_GRID, np.arange(_FINE_GRID // 2)
        fine = _convolve(parts, step, _FINE_GRID, _DAMPING / _FINE_GRID)[cells]
        values = np.r_[step * cells, values[_REFINED_CELLS:]]
        below = np.r_[np.cumsum(fine), below[_REFINED_CELLS:]]
    return values, np.diff(np.maximum.accumulate(np.clip(below, lowest, 1)), prepend=0)


def _atoms(dist: Distribution, count: int) -> Atoms:
    """(rows, about `count`) values and masses, which keep each row's mean."""
    if dist._is_polyline:
        x, p = (np.broadcast_to(a, (len(dist), a.shape[-1])) for a in dist.polyline() or ())
        masses, widths = np.diff(p), np.diff(x)
        used = masses.any(axis=0)
        x, masses, widths = x[:, :-1][:, used], masses[:, used], widths[:, used]
        if not (widths * masses).any():
            return x, masses
        # Evenly spread points that have the mean and the variance of each straight piece.
        each = max(count // int(used.sum()), 2)
        places = 0.5 + (np.arange(each) - (each - 1) / 2) / np.sqrt(each**2 - 1)
        values = x[:, :, None] + widths[:, :, None] * places
        return values.reshape(len(dist), -1), np.repeat(masses / each, each, axis=1)
    if not np.isfinite(dist.var()).all():
        raise ValueError("A total needs every distribution to have a finite variance.")
    if dist.is_step and dist.has_integer_atoms:
        low, high = dist.ppf(_NEGLIGIBLE), dist.isf(_NEGLIGIBLE)
        if (width := int(np.max(high - low)) + 1) <= 8 * count:
            values = low[:, None] + np.arange(width)
            masses = dist[:, None].mass(values)
            if (masses.sum(axis=1) > 1 - 1e-8).all():
                return values, masses / masses.sum(axis=1, keepdims=True)
    scores = np.linspace(-5.5, 5.5, max(count // 16, _LEAST_ATOMS))  # quantiles are dear
    # An atom at the bottom keeps its own mass, and the quantiles are those of the rest.
    bottom = dist.ppf(0.0)
    rest, shares = dist.sf(bottom)[:, None], np.exp(-(scores**2) / 2)
    values = dist[:, None].isf(rest * scipy.special.ndtr(-scores))
    least = np.where(rest < 1, bottom[:, None], values[:, :1])
    rises = np.c_[np.zeros(len(dist)), np.where(rest > 0, values - least, 0.0)]
    masses = np.c_[1 - rest, rest * shares / shares.sum()]
    own = np.sum(rises * masses, axis=1, keepdims=True)
    stretch = np.divide(dist.mean()[:, None] - least, own, np.ones_like(own), where=own > 0)
    return least + stretch * rises, masses


@kernel
def _row_summaries(values: Any, masses: Any) -> Any:
    """Each row's least value and its mass; its mean, variance and greatest value from there; and
    whether any value lies a fraction above it."""
    out = np.zeros((6, len(values)))
    for row in range(len(values)):
        least, most, mean, variance, fractions = np.inf, -np.inf, 0.0, 0.0, False
        for k in range(values.shape[1]):
            if masses[row, k] > 0:
                least, most = min(least, values[row, k]), max(most, values[row, k])
                mean += masses[row, k] * values[row, k]
        for k in range(values.shape[1]):
            variance += masses[row, k] * (values[row, k] - mean) ** 2
            rise = values[row, k] - least
            out[1, row] += masses[row, k] * (rise == 0)
            fractions |= masses[row, k] > 0 and rise != np.floor(rise)
        out[0, row], out[2, row], out[3, row] = least, mean - least, variance
        out[4, row], out[5, row] = most - least, fractions
    return out


def _convolve(parts: list[Atoms], step: float, size: int, damping: float = 0.0) -> Floats:
    """The masses of the sum, less its least value, on a circle of `size` steps.

    With `damping`, the rate at which masses are shrunk with each step and at last restored,
    next to nothing wraps round, and the first half is right however far the sum reaches.
    """
    product, alive = np.ones(size // 2 + 1, dtype=complex), size // 2 + 1

    def multiply(places: Floats, masses: Floats, copies: int) -> int:
        # Each atom is shared between its two neighbours on the grid, which keeps the mean.
        cells, upper = places.astype(np.intp), masses * (places % 1)
        grid = np.bincount(cells % size, masses - upper, size)
        grid += np.bincount((cells + 1) % size, upper, size)
        product[:alive] *= scipy.fft.rfft(grid / copies)[:alive] ** copies
        return int(np.flatnonzero(np.abs(product[:alive]) > _NEGLIGIBLE)[-1]) + 1

    for values, masses in parts:
        least = np.min(values, axis=1, where=masses > 0, initial=np.inf, keepdims=True)
        places, row = (values - least) / step, 0
        rare = np.sum(masses, axis=1, where=places > 0) < _RARE
        used = np.any((masses > 0) & (places < (size if damping else np.inf)), axis=0)
        places, masses = np.maximum(places[:, used], 0), masses[:, used]
        masses = masses * np.exp(-damping * places) if damping else masses
        few = 16 * size // places.shape[1]
        # While high frequencies count, atoms between the grid's points would make the sum ring.
        if is_shared := alive > min(few, size // 8) and (places % 1).any():
            few = min(few, size // 8)
        if is_shared and rare.any():
            alive = multiply(places[rare].ravel(), masses[rare].ravel(), int(rare.sum()))
            places, masses = places[~rare], masses[~rare]
        while row < len(places) and alive > few:
            alive, row = multiply(places[row], masses[row], 1), row + 1
        rest = np.ascontiguousarray(places[row:]), np.array(masses[row:], order="C")
        alive = _multiply(product, alive, *rest, size)
    sums = scipy.fft.irfft(product[:alive], size)
    sums[sums < max(-2 * sums.min(), 1e-16)] = 0  # rounding
    return sums * np.exp(damping * np.arange(size))


@kernel
def _multiply(product: Any, alive: int, places: Any, masses: Any, size: int) -> int:
    """Multiply the first `alive` terms by each row's, and return how many are then alive."""
    count = places.shape[1]
    real, imag = np.empty(count), np.empty(count)
    cosines, sines = np.empty(count), np.empty(count)
    for row in range(len(places)):
        used, fixed = 0, 0.0
        for k in range(count):
            if places[row, k] == 0:
                fixed += masses[row, k]
            elif masses[row, k] > 0:
                angle = -2 * np.pi * places[row, k] / size
                cosines[used], sines[used] = np.cos(angle), np.sin(angle)
                real[used], imag[used], used = masses[row, k], 0.0, used + 1
        for term in range(1, alive):
            a, b = fixed, 0.0
            for k in range(used):
                x = real[k] * cosines[k] - imag[k] * sines[k]
                y = real[k] * sines[k] + imag[k] * cosines[k]
                real[k], imag[k] = x, y
                a, b = a + x, b + y
            product[term] *= complex(a, b)
        while abs(product[alive - 1]) <= _NEGLIGIBLE:
            alive -= 1
    return alive


Distribution._total = staticmethod(total)
