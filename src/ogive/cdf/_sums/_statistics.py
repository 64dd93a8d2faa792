"""The sums over rows from which every CDF estimator is fitted, and the quadratics they make.

With C the centred Gram matrix, every form of the loss is `U = C + a 1' + 1 a' + c`, `b = a + c`:

| form       | a                         | c               |
| "centred"  | 0                         | 0               |
| "cdf"      | -(integral of 1 - F, y up) | m([y, inf))     |
| "survival" | -(integral of F, below y)  | m((-inf, y))    |

All three agree where the coefficients sum to one. Only the first is finite under Lebesgue measure.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ogive._threads import map_threads
from ogive._typing import Floats, Indices
from ogive.cdf._integrals import _routing
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._sums._components import Components
from ogive.distributions import Distribution
from ogive.measures import Measure
from ogive.solvers import DenseQuadratic, Quadratic
from ogive.storage import schema

MOST_DENSE_ENTRIES = 1 << 28
_WORK_PER_TASK = 1 << 22


@dataclass(frozen=True)
class GroupMasses:
    """Groups of rows, such as folds, with each one's `weight` and sum of m([y, inf))."""

    measure: Measure
    weight: Floats
    mass_above: Floats

    def shares(self, groups: Floats | None) -> Floats:
        """What to multiply each group's sums by, to get the mean."""
        counts = np.ones(self.weight.size) if groups is None else groups
        return counts / (counts @ self.weight)


@dataclass(frozen=True)
class Sums(GroupMasses):
    """What each group of rows adds up to. Subclasses add the Gram matrix C.

    `singles` is (3, groups, d): each component's squared error, its integral of F below y, and that
    of 1 - F from y up.
    """

    singles: Floats

    @property
    def width(self) -> int:
        """The number of components."""
        return self.singles.shape[2]

    def quadratic(self, form: str = "centred", groups: Floats | None = None) -> Quadratic:
        """The mean loss over all rows, or with each group counted as often as `groups` says."""
        raise NotImplementedError

    def offsets(self, form: str, shares: Floats) -> tuple[Floats, float]:
        """The a and c of this form."""
        if form == "centred":
            return np.zeros(self.width), 0.0
        mass = float(shares @ self.mass_above)
        if form == "cdf":
            return -(shares @ self.singles[2]), mass
        return -(shares @ self.singles[1]), 1 - mass


@schema(
    "cdf.Statistics",
    measure="measures.Measure",
    weight="float[:]",
    mass_above="float[:]",
    singles="float[:, :, :]",
    pairs="float[:, :, :]",
    n_rows="int",
    columns="tuple[str, ...] | int | None",
    zones="dict[str, str]",
)
@dataclass(frozen=True)
class Statistics(Sums):
    """Everything that a fit needs to know of some rows. Those of two sets of rows add with `+`."""

    pairs: Floats
    n_rows: int
    # The names of X's columns, or their count if they have none.
    columns: tuple[str, ...] | int | None = None
    # The time zone of each column of times, or "" if it has none.
    zones: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        components: Components,
        outcomes: GroupedOutcomes,
        measure: Measure,
        n_jobs: int | None,
        fewest_rows: int = 32,
    ) -> Self:
        width = components.width

        def sums(strip: tuple[slice, Distribution]) -> tuple[Floats, Floats]:
            return _routing.everything(strip[1], outcomes[strip[0]], measure)

        # Each task returns a matrix for every group, which must cost little beside its rows.
        cost = _routing.row_cost(components.sample, measure)
        rows = max(_WORK_PER_TASK // cost, 100 * outcomes.n_groups * width**2 // cost, fewest_rows)
        parts = map_threads(sums, components.strips(rows), n_jobs)
        return cls.from_parts(parts, width, outcomes, measure)

    @classmethod
    def from_parts(
        cls,
        parts: Iterable[tuple[Floats, Floats]],
        width: int,
        outcomes: GroupedOutcomes,
        measure: Measure,
    ) -> Self:
        """Add up the `singles` and the `pairs` of each part of the rows."""
        check_dense_size(outcomes.n_groups, width)
        singles = np.zeros((3, outcomes.n_groups, width))
        pairs = np.zeros((outcomes.n_groups, width, width))
        for own, cross in parts:
            singles += own
            pairs += cross
        return cls(measure, *group_masses(outcomes, measure), singles, pairs, len(outcomes))

    def select(self, indices: Indices) -> Self:
        """The sums for these components alone."""
        pairs = self.pairs[:, indices[:, None], indices]
        return replace(self, singles=self.singles[:, :, indices], pairs=pairs)

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Statistics):
            return NotImplemented
        if self.measure != other.measure:
            raise ValueError(
                f"Statistics under {self.measure} cannot be added to those under {other.measure}."
            )
        if self.pairs.shape != other.pairs.shape:
            raise ValueError(
                "Statistics must agree in their numbers of folds and components to be added, "
                f"got {self.pairs.shape[:2]} and {other.pairs.shape[:2]}."
            )
        if self.columns != other.columns:
            raise ValueError(
                "Statistics must come from the same columns, in the same order, to be added, "
                f"got {self.columns} and {other.columns}."
            )
        if (zones := self.zones | other.zones) != other.zones | self.zones:
            raise ValueError(
                "Statistics must come from times in the same zones to be added, "
                f"got {self.zones} and {other.zones}."
            )
        names = ("weight", "mass_above", "singles", "pairs", "n_rows")
        sums = {name: getattr(self, name) + getattr(other, name) for name in names}
        return replace(self, zones=zones, **sums)

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # where `sum` starts

    def quadratic(self, form: str = "centred", groups: Floats | None = None) -> DenseQuadratic:
        shares = self.shares(groups)
        offsets, constant = self.offsets(form, shares)
        matrix = np.tensordot(shares, self.pairs, 1)
        if form != "centred":
            matrix += offsets[:, None] + offsets + constant
        return DenseQuadratic(matrix, offsets + constant, constant)


def check_dense_size(n_groups: int, width: int) -> None:
    """Refuse Gram matrices, one for each group of rows, that would not fit in memory."""
    if n_groups * width**2 > MOST_DENSE_ENTRIES:
        most = int((MOST_DENSE_ENTRIES / n_groups) ** 0.5)
        raise ValueError(
            f"This fit needs the whole Gram matrix, so with these folds it takes at most {most:,} "
            f"components, but the basis has {width:,}. Ridge, shrinkage and streaming all need it."
        )


def group_masses(outcomes: GroupedOutcomes, measure: Measure) -> tuple[Floats, Floats]:
    """Each group's weight, and its weighted sum of m([y, inf)) if that is finite."""
    weight = np.bincount(outcomes.group, outcomes.weight, outcomes.n_groups).astype(float)
    if not measure.is_probability:
        return weight, np.zeros(outcomes.n_groups)
    return weight, outcomes.total(measure.mass_from(outcomes.y))
