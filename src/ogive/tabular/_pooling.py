"""Numbers that several rows stand behind, for a model to store in place of one row's own."""

from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats

CROWD = 5  # rows, below which a value or a label could point to a person
_MOST_BANDS = 32


def is_banded(values: Any) -> bool:
    """Whether a column has so few values that, in a table of cells, they can only be its bands."""
    return len(np.unique(values)) <= _MOST_BANDS


def pooled(ordered: Any, least: int = CROWD) -> Floats:
    """Sorted values, each replaced by the mean of `least` or more neighbours (microaggregation).

    A value that so many rows share stays as it is, and stray neighbours take it too.

    >>> pooled(np.array([0, 0, 0, 1, 2, 3, 4, 10]), 3).tolist()
    [0.0, 0.0, 0.0, 4.0, 4.0, 4.0, 4.0, 4.0]
    """
    values = np.array(ordered, dtype=np.float64)
    _pool(values, least)
    return values


@kernel
def _pool(values: Any, least: int) -> None:
    first = start = 0  # of the group, and of the run of equal values
    count, total = len(values), 0.0
    for stop in range(1, count + 1):
        total += values[stop - 1] - values[first]
        if stop < count and values[stop] == values[start]:
            continue
        is_tie = stop - start >= least
        if is_tie or stop == count or min(stop - first, count - stop) >= least:
            value = values[start] if is_tie else values[first] + total / (stop - first)
            if stop - first < least and first:
                value = values[first - 1]
            for row in range(first, stop):
                values[row] = value
            first, total = stop, 0.0
        start = stop
