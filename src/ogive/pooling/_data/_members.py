"""Forecasts of many shapes, stored ragged and handed out as one (rows, members) batch."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import finite_floats, require
from ogive._groups import rows_by_group
from ogive._typing import Floats, Indices, Mask
from ogive.cdf import component_distances
from ogive.distributions import Distribution, Merged, Samples, concatenate, stack
from ogive.storage import schema

# A forecast with this many times the usual number of knots is not padded together with the others.
UNEVEN = 3
_KNOTS_AT_ONCE = 1 << 22
_FINE_LEVELS = np.linspace(0, 1, 101).clip(1e-3, 1 - 1e-3)


@schema("pooling.PiecewiseLinear", x="float[...]", p="float[...]")
class PiecewiseLinear(Merged):
    """The CDF through the knots `(x, p)`, each `(..., k)`, which the caller has put in order."""


def histogram(edges: ArrayLike, probabilities: ArrayLike) -> Distribution:
    """Spread `probabilities`, `(..., k)`, evenly between `edges`, `(..., k + 1)`.

    The probabilities are scaled to sum to 1.

    >>> histogram([0, 10, 30], [0.5, 0.5]).quantiles([0.25, 0.75])
    array([ 5., 20.])
    """
    edges, mass = finite_floats(edges, "edges"), finite_floats(probabilities, "probabilities")
    if not mass.ndim or edges.shape[-1:] != (mass.shape[-1] + 1,):
        raise ValueError(
            "edges must be one longer than probabilities along the last axis, "
            f"got shapes {edges.shape} and {mass.shape}."
        )
    require(np.diff(edges) >= 0, edges[..., 1:], "edges", "in rising order")
    require(mass >= 0, mass, "probabilities", "non-negative")
    require(mass.sum(axis=-1) > 0, mass.sum(axis=-1), "The sum of probabilities", "positive")
    sums = np.cumsum(mass, axis=-1)
    shares = np.concatenate([np.zeros_like(sums[..., :1]), sums / sums[..., -1:]], axis=-1)
    return PiecewiseLinear(edges.copy(), shares)


@schema(
    "pooling.Members",
    blocks="list[distributions.Distribution]",
    levels="list[float[:] | None]",
    block="int[:, :]",
    place="int[:, :]",
)
@dataclass(frozen=True)
class Members:
    """Member j's forecast of row i is `blocks[block[i, j]][place[i, j]]`, or absent at block -1.

    `levels` holds, for each block that was given as quantiles, their levels.
    """

    blocks: list[Distribution]
    levels: list[Floats | None]
    block: np.ndarray
    place: np.ndarray

    @classmethod
    def from_batch(cls, batch: Distribution, present: Mask) -> "Members":
        """The columns of an (n, d) batch."""
        n_rows, n_members = batch.shape
        blocks = [batch[:, column] for column in range(n_members)]
        place = np.repeat(np.arange(n_rows)[:, None], n_members, axis=1)
        levels = [getattr(block, "levels", None) for block in blocks]
        return cls(blocks, levels, np.where(present, np.arange(n_members), -1), place)

    @property
    def present(self) -> Mask:
        """Who forecast each row, of shape (n, d)."""
        return self.block >= 0

    def is_point(self) -> Mask:
        """Which forecasts are one number: a mean, a median, or a single draw."""
        points = [
            _n_draws(block) == 1 or (levels is not None and levels.tolist() == [0.5])
            for block, levels in zip(self.blocks, self.levels, strict=True)
        ]
        return np.array([*points, False])[self.block]

    def is_raw(self) -> Mask:
        """The rows that have only points and draws, so that no member states its uncertainty."""
        drawn = np.array([*(_n_draws(block) > 0 for block in self.blocks), True])[self.block]
        return (drawn | self.is_point()).all(axis=1)

    def rows_at_once(self, most: int) -> int:
        """How many rows to work on together: `most`, or fewer if forecasts have many knots."""
        knots = max(block._cost()[1] for block in self.blocks)
        return max(1, min(most, _KNOTS_AT_ONCE // (max(knots, 1) * self.block.shape[1])))

    def take(
        self, rows: Indices | Mask | slice, columns: Indices | slice = slice(None)
    ) -> "Members":
        """Some rows and members. The forecasts themselves are shared, not copied."""
        block, place = self.block[rows][:, columns], self.place[rows][:, columns]
        return Members(self.blocks, self.levels, block, place)

    def trimmed(self) -> "Members":
        """A copy that holds only the forecasts that its rows and members use."""
        block, place = np.full_like(self.block, -1), np.zeros_like(self.place)
        blocks, levels = [], []
        for number, (index, cells) in enumerate(self.cells()):
            blocks.append(self.blocks[index][self.place[cells]])
            levels.append(self.levels[index])
            block[cells], place[cells] = number, np.arange(len(cells[0]))
        return Members(blocks, levels, block, place)

    def followed_by(self, other: "Members", columns: Indices, width: int) -> "Members":
        """These rows, then the other's, whose members go in `columns` of `width` in all."""
        n_rows, n_members = self.block.shape
        block = np.full((n_rows + len(other.block), width), -1, np.int32)
        place = np.zeros_like(block)
        block[:n_rows, :n_members], place[:n_rows, :n_members] = self.block, self.place
        block[n_rows:, columns] = np.where(other.present, other.block + len(self.blocks), -1)
        place[n_rows:, columns] = other.place
        return Members([*self.blocks, *other.blocks], [*self.levels, *other.levels], block, place)

    def logged(self) -> "Members":
        """The forecasts of log(1 + max(y, 0)), read as linear between their knots."""
        members, blocks = self.trimmed(), []
        for block in members.blocks:
            x, p = block.polyline() or (block.quantiles(_FINE_LEVELS), np.linspace(0, 1, 101))
            blocks.append(PiecewiseLinear(np.log1p(np.maximum(x, 0.0)), p))
        return replace(members, blocks=list(blocks))

    def usual_levels(self) -> Floats | None:
        """The set of quantile levels that the most forecasts use."""
        counts: dict[bytes, int] = {}
        for index, count in enumerate(np.bincount(self.block[self.present])):
            if count and (levels := self.levels[index]) is not None:
                counts[levels.tobytes()] = counts.get(levels.tobytes(), 0) + count
        return np.frombuffer(max(counts, key=counts.__getitem__)) if counts else None

    def crps(self, y: Floats) -> Floats:
        """Each forecast's score, of shape (n, d), and 0 where there is none."""
        scores = np.zeros(self.block.shape)
        for index, cells in self.cells():
            scores[cells] = self.blocks[index][self.place[cells]].crps(y[cells[0]])
        return scores

    def quantiles(self, levels: Floats) -> Floats:
        """Each forecast's quantiles, of shape (n, d, k), and NaN where there is none."""
        values = np.full((*self.block.shape, len(levels)), np.nan)
        for index, cells in self.cells():
            chosen, own = self.blocks[index][self.place[cells]], self.levels[index]
            if own is None or not np.isin(levels, own).all():
                values[cells] = chosen.quantiles(levels)
            else:  # The knots are the quantiles as given, after one for level 0.
                at = np.searchsorted(own, levels) + int(own[0] > 0)
                values[cells] = chosen._knots()[0].take(at, axis=-1)
        return values

    def batch(self) -> Distribution:
        """All as one (n, d) batch, with a stand-in where a member is absent.

        Every member must be present on some row.
        """
        parts = [(cells, self.blocks[index][self.place[cells]]) for index, cells in self.cells()]
        sizes = [part._cost()[1] for _, part in parts]
        usual = np.average(sizes, weights=[len(part) for _, part in parts])
        if max(sizes) > UNEVEN * usual or not all(part._is_polyline for _, part in parts):
            return stack([self._column(column) for column in range(self.block.shape[1])], axis=1)
        lines = [(cells, *part._knots()) for cells, part in parts]
        width = max(knots.shape[-1] for _, knots, _ in lines)
        x, p = np.zeros((*self.block.shape, width)), np.ones((*self.block.shape, width))
        p[..., 0] = 0.0
        for cells, knots, shares in lines:
            x[*cells, : knots.shape[-1]], p[*cells, : knots.shape[-1]] = knots, shares
            x[*cells, knots.shape[-1] :] = knots[..., -1:]
        # A copy of a neighbour keeps the row's range, and so its precision.
        rows, columns = np.nonzero(~self.present)
        first = self.present.argmax(axis=1)[rows]
        x[rows, columns], p[rows, columns] = x[rows, first], p[rows, first]
        return PiecewiseLinear(x, p[:1, :1].copy() if np.all(p == p[:1, :1]) else p)

    def _column(self, column: int) -> Distribution:
        present = self.present[:, column]
        rows = np.where(present, np.arange(len(present)), present.argmax())
        block, place = self.block[rows, column], self.place[rows, column]
        groups = rows_by_group(block)
        parts = [self.blocks[block[group[0]]][place[group]] for group in groups]
        return concatenate(parts)[np.argsort(np.concatenate(groups))]

    def cells(self) -> list[tuple[int, tuple[Indices, Indices]]]:
        """Each block in use, with the rows and columns that it fills."""
        rows, columns = np.nonzero(self.present)
        block = self.block[rows, columns]
        return [(block[few[0]], (rows[few], columns[few])) for few in rows_by_group(block)]


def _n_draws(block: Distribution) -> int:
    return block.values.shape[-1] if isinstance(block, Samples) else 0


def member_distances(members: Members) -> Floats:
    """The integral of (F_i - F_k)^2 in each row, (n, d, d), and 0 where either is absent."""
    n_rows, width = members.block.shape
    # In one batch, each member is as slow as the one with the most knots or with no closed form.
    costs = np.array([b._cost()[1] if b._is_polyline else np.inf for b in members.blocks] + [0])
    cost = costs[members.block].max(axis=0)
    costly = cost > UNEVEN * np.median(cost)
    if not costly.any():
        distances = component_distances(members.batch())
    else:
        distances, usual = np.zeros((n_rows, width, width)), np.flatnonzero(~costly)
        distances[:, usual[:, None], usual] = component_distances(
            members.take(slice(None), usual).batch()
        )
        columns = [members.take(slice(None), np.array([j])).batch()[:, 0] for j in range(width)]
        for i, k in zip(*np.nonzero(np.tril(costly[:, None] | costly, -1)), strict=True):
            pair = stack([columns[i], columns[k]], axis=1)
            distances[:, i, k] = distances[:, k, i] = component_distances(pair)[:, 0, 1]
    present = members.present
    if not present.all():
        distances *= present[:, :, None] & present[:, None, :]
    return distances
