"""Outcomes with their weights, and the group whose sums each row adds to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive._groups import rows_by_group
from ogive._typing import Floats, Indices, Mask


@dataclass(frozen=True)
class GroupedOutcomes:
    """Rows are summed within groups, such as the folds of a cross-validation."""

    y: Floats
    weight: Floats
    group: Indices
    n_groups: int

    @classmethod
    def ungrouped(cls, y: Floats, weight: Floats) -> Self:
        return cls(y, weight, np.zeros(len(y), np.intp), 1)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Indices | Mask) -> Self:
        return type(self)(self.y[rows], self.weight[rows], self.group[rows], self.n_groups)

    def total(self, values: Floats) -> Floats:
        """Each group's weighted sum of `values`, whose first axis runs over the rows."""
        sums = np.zeros((self.n_groups, *values.shape[1:]))
        for group, rows in labelled_groups(self.group):
            sums[group] = np.tensordot(self.weight[rows], values[rows], 1)
        return sums


def labelled_groups(groups: Indices) -> list[tuple[int, slice | Indices]]:
    """Each group that occurs, with its rows. A lone group gets a slice, which copies nothing."""
    if groups.size and groups.min() == groups.max():
        return [(int(groups[0]), slice(None))]
    return [(int(groups[rows[0]]), rows) for rows in rows_by_group(groups)]
