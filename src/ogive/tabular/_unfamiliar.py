"""Tell the user which rows are unfamiliar, and why."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterable

import numpy as np

from ogive._typing import Floats
from ogive.tabular._model import Departures

_MATERIAL = 1.5  # times the width that the row would have had
_SHOWN_REASONS = 5


class UnfamiliarRowsWarning(UserWarning):
    """Some rows are so unlike the training rows that their distributions are much wider.

    `counts` has the number of those rows for each reason.
    """

    def __init__(self, counts: Counter[str]) -> None:
        super().__init__(counts)
        self.counts = counts

    def __str__(self) -> str:
        return f"{self.describe()} `unfamiliar(X)` gives each row's reasons."

    def describe(self) -> str:
        """The commonest reasons, each with its number of rows."""
        parts = [
            f"{reason} ({count:,} row{'s' * (count > 1)})"
            for reason, count in self.counts.most_common(_SHOWN_REASONS)
        ]
        if (more := len(self.counts) - len(parts)) > 0:
            parts.append(f"and {more:,} more")
        return f"Unfamiliar rows get much wider distributions: {'; '.join(parts)}."


class OneWarning:
    """Warns the first time that it is given any counts, from whichever thread."""

    def __init__(self) -> None:
        self._unused = {"warning": True}

    def __call__(self, parts: Iterable[Counter[str]]) -> None:
        if (counts := sum(parts, Counter())) and self._unused.pop("warning", False):
            warnings.warn(UnfamiliarRowsWarning(counts), stacklevel=_callers_level())


def material_counts(departures: Departures, ratios: Floats, names: list[str]) -> Counter[str]:
    """For each reason, the number of rows that it made much wider, by their widths' `ratios`."""
    wide = departures.of_rows(np.flatnonzero(ratios >= _MATERIAL))
    return Counter({text: int(mask.sum()) for text, mask in _worded(wide, names).items()})


def reasons(departures: Departures, names: list[str]) -> np.ndarray:
    """Each row's reasons as one text, which is empty if it has none."""
    texts = np.full(departures.n_rows, "", dtype=object)
    for text, mask in _worded(departures, names).items():
        texts[mask & (texts != "")] += "; "
        texts[mask] += text
    return texts


def _worded(departures: Departures, names: list[str]) -> dict[str, np.ndarray]:
    masks = departures.masks
    return {
        f"{names[column]!r} {reason}": masks[column, reason] for column, reason in sorted(masks)
    }


def _callers_level() -> int:
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("ogive."):
        frame, level = frame.f_back, level + 1
    return level
