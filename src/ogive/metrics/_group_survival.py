"""Predicted survival against the Kaplan-Meier estimate, in groups of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ogive._groups import rows_by_group
from ogive._typing import Floats, Indices
from ogive._weighting import as_counts
from ogive.metrics._censoring import Lifetimes


@dataclass(frozen=True)
class GroupSurvival:
    """For each group with rows: its code, its size, and its survival to one time.

    `low` and `high` bound a 95% interval for `observed`. All three are NaN where the group's
    follow-up ended too early to tell.
    """

    codes: Indices
    rows: Indices
    predicted: Floats
    observed: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(
        cls, rows: Lifetimes, survival: Floats, time: float, codes: Indices, weighting: str
    ) -> Self:
        """From rows of positive weight, their predicted `survival` to `time`, and their groups."""
        groups, lines = list(rows_by_group(codes)), []
        for members in groups:
            some = rows[members]
            some = Lifetimes(some.time, some.event, as_counts(some.weights, weighting))
            lines.append([np.average(survival[members], weights=some.weights), *_seen(some, time)])
        firsts, sizes = [members[0] for members in groups], list(map(len, groups))
        return cls(codes[firsts], np.array(sizes), *np.transpose(lines))


def _seen(rows: Lifetimes, time: float) -> tuple[float, float, float]:
    """Kaplan-Meier's estimate, and Wilson's interval at the size that Greenwood's error implies."""
    share, error = float(rows.survival.at(time)), rows.survival_error(time)
    if time > rows.follow_up and share > 0:
        return np.nan, np.nan, np.nan
    known = rows.weights @ (rows.event | (rows.time >= time))
    pull = ndtri(0.975) ** 2 / (share * (1 - share) / error**2 if error else known)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return share, min(low, share), max(high, share)
