"""A basis on the training rows, served in tiles of bounded size."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Indices, Rows
from ogive.bases import VALUES_PER_CALL, Basis, evaluate, takes_components
from ogive.columns import count_rows, take_rows
from ogive.distributions import Distribution, cell_cost

MOST_COMPONENTS = 20_000_000
_VALUES_HELD = 1 << 25
_TILE_ROWS, _TILE_COLUMNS = 512, 2048
_TILE_VALUES = 1 << 18


class Tile(NamedTuple):
    """The `batch` at these rows and columns, and the `partners` that were asked for beside it."""

    rows: slice
    columns: slice
    batch: Distribution
    partners: Distribution | None


class Components:
    """The (n, d) components. They are kept if they are small, and else evaluated at each pass.

    The basis is called from the calling thread alone, so it need not be thread-safe.
    """

    def __init__(self, basis: Basis, X: Rows) -> None:
        self._basis, self._X = basis, X
        self._chosen: Indices | None = None
        self.n_rows = count_rows(X)
        self.sample = evaluate(basis, take_rows(X, slice(0, 2)))
        if self.width > MOST_COMPONENTS:
            raise ValueError(
                f"The basis has {self.width:,} components; the limit is {MOST_COMPONENTS:,}."
            )
        self._held: list[tuple[slice, Distribution]] | None = None

    @property
    def width(self) -> int:
        return self.sample.shape[1]

    def select(self, indices: Indices) -> Self:
        """These components alone."""
        other = copy.copy(self)
        other._chosen = indices if self._chosen is None else self._chosen[indices]
        other.sample = self.sample[:, indices]
        if held := self._hold():
            other._held = [(rows, batch[:, indices]) for rows, batch in held]
        return other

    def take(self, rows: Indices) -> Self:
        """These rows alone, which rise."""
        other = copy.copy(self)
        other._X, other.n_rows, other._held = take_rows(self._X, rows), rows.size, None
        if self._held:
            inside = [rows[(rows >= span.start) & (rows < span.stop)] for span, _ in self._held]
            ends = np.cumsum([own.size for own in inside]).tolist()
            other._held = [
                (slice(end - own.size, end), batch[own - span.start])
                for (span, batch), own, end in zip(self._held, inside, ends, strict=True)
                if own.size
            ]
        return other

    def strips(self, most_rows: int) -> Iterator[tuple[slice, Distribution]]:
        """Whole rows, at most this many at a time."""
        for rows, batch in self._hold() or self._evaluate_strips():
            for part in row_slices(len(batch), most_rows):
                yield slice(rows.start + part.start, rows.start + part.stop), batch[part]

    def tiles(self, partners: Indices | None = None, size: int = _TILE_VALUES) -> Iterator[Tile]:
        """Cover every row and column once, with about `size` values in each tile."""
        streamed = self.n_rows * self._row_size > _VALUES_HELD
        if streamed and self.width > _TILE_COLUMNS and takes_components(self._basis):
            yield from self._asked_tiles(partners)
            return
        columns = min(self.width, _TILE_COLUMNS)
        for rows, batch in self.strips(max(_TILE_VALUES // (columns * self._cell_size), 64)):
            beside = None if partners is None else batch[:, partners]
            across = max(columns, size // (len(batch) * self._cell_size))
            for part in row_slices(self.width, across):
                yield Tile(rows, part, batch[:, part], beside)

    @property
    def _cell_size(self) -> int:
        return sum(cell_cost(self.sample))

    @property
    def _row_size(self) -> int:
        return self.width * self._cell_size

    def _hold(self) -> list[tuple[slice, Distribution]] | None:
        if self._held is None and self.n_rows * self._row_size <= _VALUES_HELD:
            self._held = list(self._evaluate_strips())
        return self._held

    def _evaluate_strips(self) -> Iterator[tuple[slice, Distribution]]:
        for rows in row_slices(self.n_rows, max(VALUES_PER_CALL // self._row_size, 8)):
            X = take_rows(self._X, rows)
            batch = evaluate(self._basis, X, self._chosen)
            if batch.shape[1] != self.width:
                raise ValueError(
                    f"The basis gave {self.width} components for some rows and "
                    f"{batch.shape[1]} for others."
                )
            yield rows, batch

    def _asked_tiles(self, partners: Indices | None) -> Iterator[Tile]:
        chosen = np.arange(self.width) if self._chosen is None else self._chosen
        for rows in row_slices(self.n_rows, max(_TILE_ROWS // self._cell_size, 8)):
            X = take_rows(self._X, rows)
            beside = None if partners is None else evaluate(self._basis, X, chosen[partners])
            for part in row_slices(self.width, _TILE_COLUMNS):
                yield Tile(rows, part, evaluate(self._basis, X, chosen[part]), beside)


def summed_by_column(
    sums: Callable[[Any], tuple[slice, Floats]],
    tasks: Iterable[Any],
    shape: tuple[int, ...],
    n_jobs: int | None,
) -> Floats:
    """The total of `sums(task)`, each of which gives some columns and what it adds to them."""
    total = np.zeros(shape)
    for columns, part in map_threads(sums, tasks, n_jobs):
        total[..., columns] += part
    return total
