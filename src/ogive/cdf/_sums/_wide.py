"""So many components that nothing is summed in advance: sums for a few, and bounds for them all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ogive._threads import map_threads
from ogive._typing import Floats, Indices, Mask
from ogive.bases import VALUES_PER_CALL
from ogive.cdf._integrals import _areas, _cells, _routing
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._sums._components import Components, Tile, summed_by_column
from ogive.cdf._sums._statistics import GroupMasses, Statistics, group_masses
from ogive.distributions import Distribution, Mixture
from ogive.measures import Discrete, Measure
from ogive.solvers import largest

# Sums no larger than this stay with a fitted model, so that `partial_fit` can go on from them.
MOST_KEPT_ENTRIES = 1 << 17
# On so many cells a bound's error is mostly that of the residual's staircases, so it has none.
FINEST_CELLS = 512
_MOST_WHOLE_ENTRIES = 1 << 26
_TRIFLING_COST = 3e7
_ROUGH_CELLS, _ROUGH_VALUES_AT_ONCE, _STRIP_ROWS = 20, 1 << 14, 256


def is_cheaper_whole(
    components: Components, measure: Measure, columns_read: float, n_groups: int
) -> bool:
    """Whether the whole Gram matrix is likely to cost less than screening would."""
    width = components.width
    if columns_read == np.inf:
        return True
    if n_groups * width**2 > _MOST_WHOLE_ENTRIES:
        return False
    if components.n_rows * _routing.row_cost(components.sample, measure) < _TRIFLING_COST:
        return True
    is_slow = _routing.needs_quadrature(components.sample, measure)
    if is_slow and not isinstance(measure, Discrete):
        return width <= 128 or n_groups * width**2 <= MOST_KEPT_ENTRIES
    return width <= 2 * columns_read


class Residual(NamedTuple):
    """`sum(coef * (F[members] - H))`, plus one of `steps` before the outcome and one from it on."""

    members: Indices
    coef: Floats
    steps: tuple[float, float] = (0.0, 0.0)

    def products(self, sums: Statistics) -> Floats:
        """The mean integral of each F - H times this residual, from the components' own sums."""
        shares = sums.shares(None)
        below, above = shares @ sums.singles[1:]
        products = shares @ (sums.pairs[:, :, self.members] @ self.coef)
        return products + self.steps[0] * below - self.steps[1] * above

    @property
    def guides(self) -> tuple[Indices, Floats]:
        """The places and weights of the members that say most about where cells should go."""
        places = largest(np.abs(self.coef), _cells.MOST_GUIDES)
        return places, np.abs(self.coef[places]) + 1e-12


@dataclass(frozen=True)
class WideBasis(GroupMasses):
    """The components and outcomes of a fit, from which sums are made when they are asked for."""

    components: Components
    outcomes: GroupedOutcomes
    n_jobs: int | None

    @classmethod
    def of(
        cls, components: Components, outcomes: GroupedOutcomes, measure: Measure, n_jobs: int | None
    ) -> Self:
        return cls(measure, *group_masses(outcomes, measure), components, outcomes, n_jobs)

    @property
    def width(self) -> int:
        return self.components.width

    @cached_property
    def is_quick(self) -> bool:
        """Whether exact integrals cost no more than close bounds on them would."""
        strips = self.components.strips(self.components.n_rows)
        return all(_routing.is_quick(batch, self.measure) for _, batch in strips)

    def select(self, indices: Indices) -> Self:
        """These components alone."""
        return replace(self, components=self.components.select(indices))

    def thinned(self, most_rows: int) -> Self:
        """An even spread of the rows that have weight, as one group."""
        rows = np.flatnonzero(self.outcomes.weight)
        rows = rows[:: -(-rows.size // most_rows)]
        fewer = replace(self, components=self.components.take(rows), outcomes=self.outcomes[rows])
        return fewer.pooled()

    def pooled(self, counts: Floats | None = None) -> Self:
        """The same rows as one group. `counts` says how often each of the groups counts in it."""
        weight = self.outcomes.weight * (1 if counts is None else counts[self.outcomes.group])
        outcomes = GroupedOutcomes.ungrouped(self.outcomes.y, weight)
        return self.of(self.components, outcomes, self.measure, self.n_jobs)

    def exact(self) -> Statistics:
        """Every sum, to full accuracy."""
        return Statistics.of(self.components, self.outcomes, self.measure, self.n_jobs, _STRIP_ROWS)

    def rough(self, near: Residual, n_cells: int = _ROUGH_CELLS) -> Statistics:
        """Every sum, good to about four digits for mixtures that are like the one in `near`."""

        def sums(strip: tuple[slice, Distribution]) -> tuple[Floats, Floats]:
            batch, outcomes = strip[1], self.outcomes[strip[0]]

            def cells_for(rows: slice | Mask) -> _cells.Cells:
                members = batch[rows][:, near.members]
                return self._cells(members, near, outcomes.y[rows], n_cells)

            return _routing.roughly(batch, outcomes, self.measure, cells_for)

        strips = self.components.strips(_STRIP_ROWS)
        parts = map_threads(sums, strips, self.n_jobs)
        return Statistics.from_parts(parts, self.width, self.outcomes, self.measure)

    def rough_losses(self) -> Floats:
        """An estimate of each component's mean loss on its own."""

        def sums(tile: Tile) -> tuple[slice, Floats]:
            outcomes, total = self.outcomes[tile.rows], np.zeros(tile.batch.shape[1])
            spread = tile.batch[:, :: 1 + total.size // _cells.MOST_GUIDES]
            equal = np.ones(spread.shape[1])
            cells = _cells.Cells.around(spread, equal, outcomes.y, self.measure, _ROUGH_CELLS)
            own = _cells.everything(tile.batch, outcomes, cells, with_pairs=False)[0]
            return tile.columns, own[0].sum(axis=0)

        losses = summed_by_column(sums, self.components.tiles(), (self.width,), self.n_jobs)
        return losses / self.weight.sum()

    def loss(self, weights: Floats) -> float:
        """The mean loss of a mixture, at a cost in proportion to its components."""
        support = np.flatnonzero(weights)

        def total(strip: tuple[slice, Distribution]) -> float:
            mixture = Mixture(strip[1], weights[support])[:, None]
            return _routing.own(mixture, self.outcomes[strip[0]], self.measure)[0].sum()

        most_rows = max(_ROUGH_VALUES_AT_ONCE // support.size, 8)
        strips = self.components.select(support).strips(most_rows)
        return float(sum(map_threads(total, strips, self.n_jobs)) / self.weight.sum())

    def products(self, residual: Residual) -> Floats:
        """Each group's sum of the integrals of each F - H times the residual: (groups, d)."""

        def sums(tile: Tile) -> tuple[slice, Floats]:
            assert tile.partners is not None
            rows, parts = self.outcomes[tile.rows], (tile.partners, residual.coef, residual.steps)
            return tile.columns, _routing.products(*parts, tile.batch, rows, self.measure)

        tiles = self.components.tiles(residual.members)
        return summed_by_column(sums, tiles, (self.weight.size, self.width), self.n_jobs)

    def bounds(self, residual: Residual, n_cells: int) -> Floats:
        """Estimates of `products`, and the most by which they can be too high: (2, groups, d).

        They can be too low by twice as much. Under a measure of infinite mass only the first holds,
        and only if no coefficient is negative.
        """
        if isinstance(self.measure, Discrete):
            products = self.products(residual)
            return np.stack([products, np.zeros_like(products)])

        def tasks() -> Iterator[tuple[Tile, _areas.Functional, Floats]]:
            rows = None
            for tile in self.components.tiles(residual.members, VALUES_PER_CALL):
                if tile.rows != rows and tile.partners is not None:
                    rows, outcomes = tile.rows, self.outcomes[tile.rows]
                    count = n_cells if residual.coef.any() else 1
                    cells = self._cells(tile.partners, residual, outcomes.y, count)
                    functional, constants = _cells.residual_functional(
                        cells, tile.partners, residual.coef, residual.steps, count >= FINEST_CELLS
                    )
                    with np.errstate(invalid="ignore"):  # no weight times an unknown error
                        constants = outcomes.total(constants).T[:, :, None]
                yield tile, functional, constants

        def sums(task: tuple[Tile, _areas.Functional, Floats]) -> tuple[slice, Floats]:
            tile, functional, constants = task
            outcomes = self.outcomes[tile.rows]
            return tile.columns, _areas.apply(functional, tile.batch, outcomes) + constants

        bounds = summed_by_column(sums, tasks(), (2, self.weight.size, self.width), self.n_jobs)
        bounds[1, np.isnan(bounds[1])] = np.inf
        return bounds

    def _cells(self, members: Distribution, near: Residual, y: Floats, count: int) -> _cells.Cells:
        places, weights = near.guides
        return _cells.Cells.around(members[:, places], weights, y, self.measure, count)
