"""The rows that belong to each group."""

import numpy as np

from ogive._typing import Indices


def rows_by_group(groups: np.ndarray) -> list[Indices]:
    """The positions that hold each distinct integer of `groups`, smallest integer first."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else []
