"""The `penalty` option: rules that need no tuning, and numbers given by group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import chdtri

from ogive._checks import finite_floats, nonnegative_number, one_of, require
from ogive._typing import Floats, Indices

RULES = ("chi2", "practice", "theory", "slides")


def group_penalties(
    penalty: str | float | Floats, delta: float, ranks: Indices, sizes: Indices
) -> Floats:
    """One penalty for each group. Groups of rank 0 cannot be selected, and are not counted.

    Among numbers, NaN stands for the chi-square rule.
    """
    if not isinstance(penalty, str):
        values = np.full(ranks.size, penalty, dtype=np.float64)
        return np.where(np.isnan(values), group_penalties("chi2", delta, ranks, sizes), values)
    count = max(1, int(np.count_nonzero(ranks)))
    level, usable = np.log(count / delta), np.maximum(ranks, 1)
    if penalty == "chi2":
        return np.sqrt(chdtri(np.arange(1, usable.max() + 1), delta / count))[usable - 1]
    if penalty == "practice":
        return universal_penalty(int(sizes[ranks > 0].sum())) * np.sqrt(usable)
    if penalty == "theory":
        return 2 * np.sqrt(usable + 2 * np.sqrt(usable * level) + 2 * level)
    return 4 * (np.sqrt(sizes) + np.sqrt(level))


def universal_penalty(columns: int) -> float:
    """`sqrt(2 log p)`, kept positive for a single column."""
    return float(np.sqrt(2 * np.log(max(columns, 2))))


def read_penalty(penalty: Any, labels: list[Any]) -> str | float | Floats:
    """A rule's name, a number, or a number for each group, with NaN for those not named."""
    if isinstance(penalty, str):
        return one_of(penalty, (*RULES, "cv"), "penalty")
    if not isinstance(penalty, Mapping):
        return nonnegative_number(penalty, "penalty")
    if unknown := penalty.keys() - set(labels):
        raise ValueError(f"penalty names {unknown.pop()!r}, which is not the label of a group.")
    values = finite_floats(list(penalty.values()), "penalty")
    require(values >= 0, values, "penalty", "non-negative")
    given = dict(zip(penalty, values, strict=True))
    return np.array([given.get(label, np.nan) for label in labels])


def report_penalty(values: Floats, labels: list[Any]) -> float | dict[Any, float]:
    """What `read_penalty` would read as these values."""
    if values.min() == values.max():
        return float(values[0])
    return dict(zip(labels, values.tolist(), strict=True))
