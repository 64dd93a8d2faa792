"""Groups of columns in orthonormal coordinates, without ever forming the orthonormal matrix.

Key: the design's column (j, l) is `X_j * factors[l]`. Q_k is an orthonormal basis of group k and w
holds the coordinates in those bases. A rank-deficient group keeps its size and has columns of zeros
in Q_k. "Free" columns have no penalty, and are projected out of everything.
"""

from collections.abc import Iterator

import numpy as np

from ogive._jit import kernel
from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.solvers.grouped._columns import BLOCK, Columns, Groups, boundaries, spans
from ogive.solvers.grouped._passes import add_grams

# Of an eigenvalue of a group's correlation matrix. Below it a Gram matrix holds only rounding.
RANK_TOLERANCE = 1e-11
MOST_COORDINATES = 20_000
# Up to this size a call to BLAS costs more than it saves.
_SMALL_GROUP = 12


class Design:
    """`factors` is (f, T). `free` is (q, T), an orthonormal basis of the intercept, if any.

    With `standardise`, each Q_k is orthonormal after the intercept is projected out, so that a
    column's offset plays no part in its penalty. Without it, Q_k is orthonormal before.
    If the pass that measures the columns can also correlate them with `probe`, a projected vector,
    `probe_scores` holds the result.
    """

    def __init__(
        self,
        columns: Columns,
        groups: Groups,
        factors: Floats,
        free: Floats,
        *,
        standardise: bool,
        probe: Floats | None = None,
    ):
        self.columns, self.groups, self.factors = columns, groups, factors
        self.free, self._probe = free, probe
        self._probed: Floats | None = None
        self.starts = groups.starts * len(factors)
        self.sizes = np.diff(self.starts)
        self.ranks = np.zeros(len(groups), np.intp)
        self._block_starts = boundaries(self.sizes**2)
        self._whiteners = np.empty(self._block_starts[-1])
        self._everything = np.arange(len(groups))
        self._whiten_groups(self.free if standardise else self.free[:0])
        self.probe_scores = None if self._probed is None else self._whitened(self._probed)

    def release(self, groups: Indices) -> None:
        """Make these groups free. They then have no coordinates of their own."""
        basis = np.hstack([block for _, block in self.blocks(groups)])
        self.free = orthonormal_rows(np.vstack([self.free, basis]))
        self._whiteners[spans(self._block_starts, groups)] = 0.0

    def project(self, vectors: Floats) -> Floats:
        """Remove the free columns' span from a vector (T,) or from several (q, T)."""
        return projected_out(self.free, vectors)

    def scores(self, residual: Floats) -> Floats:
        """`Q' residual` over all groups, for a residual that is already projected."""
        return self._whitened(self.columns.sums(self.factors * residual, len(self.factors)))

    def coefficients(self, groups: Indices, coordinates: Floats) -> Floats:
        """The coefficients, (columns of these groups, f), whose fit is `Q w`."""
        raw = self._transform(groups, coordinates.reshape(-1, 1).copy(), forward=False)
        return raw.reshape(-1, len(self.factors))

    def fitted(self, groups: Indices, coordinates: Floats) -> Floats:
        """`Q w`, not projected."""
        index = self.groups.columns(groups)
        combined = self.columns.combine(index, self.coefficients(groups, coordinates))
        return np.einsum("ft,ft->t", combined, self.factors)

    def blocks(self, groups: Indices) -> Iterator[tuple[slice, Floats]]:
        """Yield `Q[rows].T` for these groups, not projected."""
        for rows, block in self._raw_blocks(groups):
            yield rows, self._transform(groups, block, forward=True)

    def _whitened(self, products: Floats) -> Floats:
        raw = products.take(self.groups.order, axis=0).reshape(-1, 1)
        return self._transform(self._everything, raw, forward=True).ravel()

    def _raw_blocks(self, groups: Indices) -> Iterator[tuple[slice, Floats]]:
        count = len(self.factors)
        for rows, block in self.columns.blocks(self.groups.columns(groups), count):
            if count == 1:
                block *= self.factors[0, rows]
                yield rows, block
            else:
                products = np.multiply(block[:, None], self.factors[:, rows], order="C")
                yield rows, products.reshape(-1, block.shape[1])

    def _transform(self, groups: Indices, matrix: Floats, *, forward: bool) -> Floats:
        if self._whiteners.size == self.sizes.size:  # single columns are only rescaled
            matrix *= self._whiteners[groups, None]
            return matrix
        out = np.zeros(matrix.shape)
        _apply_blocks(self._whiteners, self._block_starts, self.sizes, groups, forward, matrix, out)
        return out

    def _whiten_groups(self, removed: Floats) -> None:
        count = len(self.factors)
        for size in np.flatnonzero(np.bincount(self.sizes)):
            groups = np.flatnonzero(self.sizes == size)
            if size > MOST_COORDINATES:
                raise ValueError(f"A group has {size:,} terms; the limit is {MOST_COORDINATES:,}.")
            measure = self._single_column_grams if size == count else self._group_grams
            whiteners, self.ranks[groups] = _whiteners(*measure(groups, removed))
            self._whiteners[spans(self._block_starts, groups)] = whiteners.ravel()

    def _single_column_grams(self, groups: Indices, removed: Floats) -> tuple[Floats, Floats]:
        """Gram matrices, and overlaps with `removed`, from passes that need no copy of X."""
        index, count = self.groups.columns(groups), len(self.factors)
        grams = np.empty((groups.size, count, count))
        overlaps = np.empty((groups.size, count, len(removed)))
        linear = removed
        if self._probe is not None:
            linear = np.vstack([removed, self._probe])
            self._probed = np.empty((self.columns.count, count))
        for i, factor in enumerate(self.factors):
            vectors = np.concatenate([linear, self.factors[: i + 1]])
            vectors *= factor
            sums = self.columns.sums(vectors, len(linear))
            if self._probed is not None:
                self._probed[:, i] = sums[:, len(removed)]
            sums = sums.take(index, axis=0)
            overlaps[:, i] = sums[:, : len(removed)]
            grams[:, i, : i + 1] = grams[:, : i + 1, i] = sums[:, len(linear) :]
        return grams, overlaps

    def _group_grams(self, groups: Indices, removed: Floats) -> tuple[Floats, Floats]:
        columns, size = self.columns, self.sizes[groups[0]]
        columns.transpose()
        grams = np.zeros((groups.size, size, size))
        overlaps = np.zeros((groups.size, size, len(removed)))
        if len(self.factors) == 1 and size <= _SMALL_GROUP and not columns.is_sparse:
            index, factor = self.groups.columns(groups), self.factors[0]
            add_grams(columns.values, columns.offsets, index, factor * factor, grams)
            for i, row in enumerate(removed):
                overlaps[:, :, i] = columns.correlate(factor * row, index).reshape(-1, size)
            return grams, overlaps
        for batch in row_slices(groups.size, max(BLOCK // columns.n_rows, 64) // size):
            for rows, block in self._raw_blocks(groups[batch]):
                stacked = block.reshape(-1, size, block.shape[1])
                grams[batch] += stacked @ stacked.transpose(0, 2, 1)
                overlaps[batch] += (block @ removed[:, rows].T).reshape(overlaps[batch].shape)
        return grams, overlaps


def projected_out(basis: Floats, vectors: Floats) -> Floats:
    """The vectors less their part in the span of an orthonormal basis, (q, T)."""
    if len(basis) == 1:  # BLAS is slow at a product whose inner size is one
        return vectors - (vectors @ basis[0])[..., None] * basis[0]
    return vectors - (vectors @ basis.T) @ basis if len(basis) else vectors


def orthonormal_rows(rows: Floats) -> Floats:
    """An orthonormal basis of the rows' span, whatever their scales."""
    norms = np.sqrt(np.einsum("it,it->i", rows, rows))
    unit = rows[norms > 0] / norms[norms > 0, None]
    if len(unit) < 2:
        return unit
    basis, values, _ = np.linalg.svd(unit.T, full_matrices=False)
    return np.ascontiguousarray(basis.T[values > 1e-9])


def _whiteners(grams: Floats, overlaps: Floats) -> tuple[Floats, Indices]:
    """For each group, the W with `Q = X W`, and the rank."""
    norms = np.sqrt(np.einsum("kii->ki", grams))
    if not np.isfinite(norms).all():
        raise ValueError("X holds values too large to square. Rescale its columns.")
    scales = 1 / np.where(norms > 0, norms, np.inf)
    remaining = grams - np.einsum("kiq,kjq->kij", overlaps, overlaps)
    correlations = remaining * scales[:, :, None] * scales[:, None, :]
    if grams.shape[1] == 1:
        values, vectors = correlations[:, 0], np.ones_like(correlations)
    else:
        values, vectors = np.linalg.eigh(correlations)
    kept = values > RANK_TOLERANCE
    stretches = 1 / np.sqrt(np.where(kept, values, np.inf))
    return scales[:, :, None] * vectors * stretches[:, None, :], kept.sum(axis=1)


@kernel
def _apply_blocks(
    whiteners: Floats,
    block_starts: Indices,
    sizes: Indices,
    groups: Indices,
    forward: bool,
    matrix: Floats,
    out: Floats,
) -> None:
    """Add to `out` each group's rows of `matrix`, times W' if `forward` and otherwise times W."""
    first = 0
    for k in groups:
        size, block = sizes[k], block_starts[k]
        for i in range(size):
            for j in range(size):
                entry = whiteners[block + (j * size + i if forward else i * size + j)]
                source, target = matrix[first + j], out[first + i]
                for t in range(len(target)):
                    target[t] += entry * source[t]
        first += size
