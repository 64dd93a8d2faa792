"""Which spellings of a series' name, such as "Rye" and "RYE", are one series.

The times decide. One series has one row for each time, and so spellings that never share a time
are one. If they mostly do, spelling matters in this column, as it does among a table's levels.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ogive._typing import Indices
from ogive.columns import Labels, label_key

_MOSTLY = 0.5  # of the rows that could share a time


def spelling_matters(names: Sequence[str]) -> bool:
    """Whether two series were held apart by their spelling alone."""
    return len(set(map(label_key, names))) < len(names)


def joined_spellings(labels: Labels, times: Indices) -> tuple[Labels, list[str]]:
    """The labels with each series under its commonest spelling, and two that were joined if any."""
    keys = list(map(label_key, labels.names))
    if len(spellings := Counter(keys)) == len(keys):
        return labels, []
    sizes, commonest = np.bincount(labels.codes, minlength=len(keys)), dict[str, int]()
    for place in np.argsort(-sizes, kind="stable").tolist():
        commonest.setdefault(keys[place], place)
    owners = np.array([commonest[key] for key in keys])

    rows = np.flatnonzero(np.array([spellings[key] > 1 for key in keys])[labels.codes])
    rows = rows[np.lexsort((labels.codes[rows], times[rows], owners[labels.codes[rows]]))]
    codes = labels.codes[rows]
    shared = (np.diff(times[rows]) == 0) & (np.diff(owners[codes]) == 0) & (np.diff(codes) != 0)
    others = np.flatnonzero(owners != np.arange(len(keys)))
    if shared.sum() >= _MOSTLY * sizes[others].sum():
        return labels, []
    if shared.any():
        one, other = (labels.names[code] for code in codes[shared.argmax() :][:2])
        raise ValueError(
            f"Column {labels.column!r} has {one!r} and {other!r}, which may be one series or two: "
            "they differ only in spelling, and share a few of their times. Spell them alike and "
            "keep one row for each time, or name them apart."
        )
    kept, places = np.unique(owners, return_inverse=True)
    names = [labels.names[place] for place in kept]
    example = [labels.names[others[0]], labels.names[owners[others[0]]]]
    return Labels(names, places[labels.codes], labels.column, labels.are_text), example
