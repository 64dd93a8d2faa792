"""Statistics for many components, whose Gram columns are computed only when a solver asks."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ogive._typing import Floats, Indices
from ogive.cdf._integrals import _routing
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._sums._components import Components, Tile, summed_by_column
from ogive.cdf._sums._statistics import Statistics, Sums, group_masses
from ogive.distributions import Normal
from ogive.measures import Measure
from ogive.solvers import Quadratic

MOST_WHOLE_COLUMNS = 3000
_MOST_CACHED_ENTRIES = 1 << 26


def is_cheaper_lazy(components: Components, measure: Measure, on_simplex: bool) -> bool:
    """Whether the columns that a solver asks for have closed forms, and cost less than screening.

    Normal components `on_simplex` always do, since `_normal_bounds` stands in for long columns.
    """
    sample = components.sample
    if components.width > MOST_WHOLE_COLUMNS:
        is_normal = isinstance(sample, Normal) and not _routing.needs_quadrature(sample, measure)
        return on_simplex and is_normal
    strips = components.strips(components.n_rows)
    return not any(_routing.needs_quadrature(batch, measure) for _, batch in strips)


@dataclass(frozen=True)
class LazyStatistics(Sums):
    """A column is computed for every group at once, so the folds of a fit share it."""

    components: Components
    outcomes: GroupedOutcomes
    n_jobs: int | None
    columns: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def of(
        cls, components: Components, outcomes: GroupedOutcomes, measure: Measure, n_jobs: int | None
    ) -> Self:
        def sums(tile: Tile) -> tuple[slice, Floats]:
            return tile.columns, _routing.own(tile.batch, outcomes[tile.rows], measure)

        shape = 3, outcomes.n_groups, components.width
        singles = summed_by_column(sums, components.tiles(), shape, n_jobs)
        return cls(measure, *group_masses(outcomes, measure), singles, components, outcomes, n_jobs)

    def quadratic(self, form: str = "centred", groups: Floats | None = None) -> Quadratic:
        return _LazyQuadratic(self, form, self.shares(groups))

    def select(self, indices: Indices) -> Self:
        """The sums for these components alone."""
        known = [(place, i) for place, i in enumerate(indices.tolist()) if i in self.columns]
        return replace(
            self,
            singles=self.singles[:, :, indices],
            components=self.components.select(indices),
            columns={place: self.columns[i][:, indices] for place, i in known},
        )

    def whole(self) -> Statistics:
        """The same sums, with every pair of components worked out."""
        everything = np.arange(self.width)
        pairs = self.block(everything, everything)
        sums = self.measure, self.weight, self.mass_above, self.singles
        return Statistics(*sums, pairs, len(self.outcomes))

    def block(self, rows: Indices, columns: Indices) -> Floats:
        """Each group's centred Gram entries: (groups, len(rows), len(columns))."""
        block = np.empty((self.weight.size, rows.size, columns.size))
        known_rows, known_columns = self._are_cached(rows), self._are_cached(columns)
        for place in np.flatnonzero(known_rows):
            block[:, place] = self.columns[rows[place]][:, columns]
        for place in np.flatnonzero(known_columns):
            block[:, :, place] = self.columns[columns[place]][:, rows]
        if not known_rows.all() and not known_columns.all():
            new_rows, new_columns = np.flatnonzero(~known_rows), np.flatnonzero(~known_columns)
            both = np.union1d(rows[new_rows], columns[new_columns])
            places = np.searchsorted(both, rows[new_rows])
            if places.size == both.size:  # symmetric, so half the work
                few = self.components.select(both)
                pairs = Statistics.of(few, self.outcomes, self.measure, self.n_jobs).pairs
                computed = pairs[:, places]
            else:
                computed = self.select(both)._compute(places)
            wanted = np.searchsorted(both, columns[new_columns])
            block[:, new_rows[:, None], new_columns] = computed[:, :, wanted]
        return block

    def products(self, coef: Floats) -> Floats:
        """Each group's centred Gram matrix times `coef`: (groups, d)."""
        support = np.flatnonzero(coef)
        missing = support[~self._are_cached(support)]
        room = _MOST_CACHED_ENTRIES // self.singles[0].size - len(self.columns)
        kept, passing = missing[: max(room, 0)], missing[max(room, 0) :]
        if kept.size:
            self.columns.update(zip(kept.tolist(), self._compute(kept).swapaxes(0, 1), strict=True))
        products = np.zeros_like(self.singles[0])
        if passing.size:
            products += self._compute(passing, coef[passing])[:, 0]
        for index in np.setdiff1d(support, passing).tolist():
            products += coef[index] * self.columns[index]
        return products

    def _are_cached(self, indices: Indices) -> np.ndarray:
        return np.array([index in self.columns for index in indices.tolist()], bool)

    def _compute(self, indices: Indices, mix: Floats | None = None) -> Floats:
        """These whole columns, (groups, len(indices), d), or only their combination by `mix`."""

        def sums(tile: Tile) -> tuple[slice, Floats]:
            assert tile.partners is not None
            rows = self.outcomes[tile.rows]
            cross = _routing.cross(tile.partners, tile.batch, rows, self.measure)
            return tile.columns, cross if mix is None else (mix @ cross)[:, None]

        shape = self.weight.size, indices.size if mix is None else 1, self.width
        return summed_by_column(sums, self.components.tiles(indices), shape, self.n_jobs)


class _LazyQuadratic(Quadratic):
    def __init__(self, statistics: LazyStatistics, form: str, shares: Floats) -> None:
        self._statistics, self._shares = statistics, shares
        self._offsets, self.constant = statistics.offsets(form, shares)
        self.linear = self._offsets + self.constant
        self.diagonal = shares @ statistics.singles[0] + 2 * self._offsets + self.constant
        # A block of this side costs about what a column or two does.
        self.batch = int(np.clip(np.sqrt(statistics.width), 16, 400))

    def block(self, rows: Indices, columns: Indices) -> Floats:
        centred = np.tensordot(self._shares, self._statistics.block(rows, columns), 1)
        return centred + self._offsets[rows, None] + self.linear[columns]

    def product(self, coef: Floats) -> Floats:
        centred = self._shares @ self._statistics.products(coef)
        return centred + self._offsets @ coef + self.linear * coef.sum()
