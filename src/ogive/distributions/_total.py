"""The sum of independent distributions, from the product of their characteristic functions.

Each row is reduced to a few atoms. The product only ever shrinks, so frequencies at which it has
died out are dropped: the first rows each take a Fourier transform, and the rest only a few terms.
"""

from typing import Any

import numpy as np
from scipy import fft, special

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
    least, mean, variance, most, fractions = np.hstack([_measure(*part) for part in parts])
    # Beyond this lies too little to matter, when the transform wraps it round.
    spread = 9 * np.sqrt(variance.sum())
    low = max(mean.sum() - spread - 3 * mean.max(), 0.0)
    span = min(mean.sum() + spread + 3 * np.max(most - mean), most.sum()) - low
    if not most.any():
        return Samples([least.sum()])
    if not fractions.any() and span < _MOST_WHOLE_NUMBERS:
        step, size = 1.0, fft.next_fast_len(int(span) + 3, real=True)
    else:
        size = 1 << int(np.log2(np.clip(16 * _ATOMS / len(dist), _LEAST_GRID, _MOST_GRID)))
        step = span / (size - 64)
    masses = fft.irfft(_transform(parts, step, size), size)
    first = int(low // step)
    masses = np.roll(masses, -first)
    kept = np.flatnonzero(masses > max(-2 * masses.min(), 1e-16))  # the rest is rounding
    return Samples(least.sum() + step * (first + kept), masses[kept])


def _atoms(dist: Distribution, count: int) -> tuple[Floats, Floats]:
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
    values, masses = dist.quantiles(special.ndtr(scores)), np.exp(-(scores**2) / 2)
    masses /= masses.sum()
    least, rises = values[:, :1], values - values[:, :1]
    own = (rises @ masses)[:, None]
    stretch = np.divide(dist.mean()[:, None] - least, own, np.ones_like(own), where=own > 0)
    return least + stretch * rises, np.broadcast_to(masses, values.shape)


@kernel
def _measure(values: Any, masses: Any) -> Any:
    """Each row's least value, its mean, variance and greatest value from there, and whether any
    value lies a fraction above it."""
    out = np.zeros((5, len(values)))
    for row in range(len(values)):
        least, most, mean, variance, fractions = np.inf, -np.inf, 0.0, 0.0, False
        for k in range(values.shape[1]):
            if masses[row, k] > 0:
                least, most = min(least, values[row, k]), max(most, values[row, k])
                mean += masses[row, k] * values[row, k]
        for k in range(values.shape[1]):
            variance += masses[row, k] * (values[row, k] - mean) ** 2
            rise = values[row, k] - least
            fractions |= masses[row, k] > 0 and rise != np.floor(rise)
        out[0, row], out[1, row], out[2, row] = least, mean - least, variance
        out[3, row], out[4, row] = most - least, fractions
    return out


def _transform(parts: list[tuple[Floats, Floats]], step: float, size: int) -> np.ndarray:
    """The discrete Fourier transform of the sum, less its least value, on a grid of `step`s."""
    product, alive = np.ones(size // 2 + 1, dtype=complex), size // 2 + 1
    for values, masses in parts:
        least = np.min(values, axis=1, where=masses > 0, initial=np.inf, keepdims=True)
        places, row = np.maximum(values - least, 0) / step, 0
        # While high frequencies count, atoms between the grid's points would make the sum ring.
        few = min(16 * size // places.shape[1], size // 8 if (places % 1).any() else size)
        while row < len(places) and alive > few:
            # Each atom is shared between its two neighbours on the grid, which keeps the mean.
            cells, shares = np.divmod(places[row], 1)
            both = np.r_[cells, cells + 1].astype(np.intp) % size
            grid = np.bincount(both, np.r_[1 - shares, shares] * np.tile(masses[row], 2), size)
            product[:alive] *= fft.rfft(grid)[:alive]
            alive, row = int(np.flatnonzero(np.abs(product[:alive]) > _NEGLIGIBLE)[-1]) + 1, row + 1
        rest = np.ascontiguousarray(places[row:]), np.array(masses[row:], order="C")
        alive = _multiply(product, alive, *rest, size)
    product[alive:] = 0
    return product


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
