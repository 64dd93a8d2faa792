"""Notice new rows that a model will answer for, though they probably hold a mistake."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ogive.columns import label_key, missing_rows, read_labels
from ogive.tabular import UnfamiliarRowsWarning

_MOST_LABELS = 1000


def look_alikes(columns: dict[str, np.ndarray], kinds: dict[str, str]) -> list[str]:
    """A note for each column of recurring labels in which one may be typed in two ways."""
    notes = []
    for name, column in columns.items():
        if kinds.get(name) not in ("category", "text"):
            continue
        spellings = read_labels(column, name).names
        if len(spellings) > min(_MOST_LABELS, len(column) / 5):
            continue
        first: dict[str, str] = {}
        for label in spellings:
            if (other := first.setdefault(label_key(label), label)) != label:
                notes.append(
                    f"Column {name!r} has both {other[:40]!r} and {label[:40]!r}. They count as "
                    "different labels if each recurs: spell them alike if they are the same."
                )
                break
    return notes


class Surprises:
    """Counts, over batches, the rows with no value and those that a model finds unfamiliar."""

    def __init__(self) -> None:
        self._unfamiliar: Counter[str] = Counter()
        self._rows = self._empty_rows = self._first_empty = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Count what the model warns of, in place of showing each warning."""
        with warnings.catch_warnings(action="always", category=UnfamiliarRowsWarning):
            show = warnings.showwarning

            def count(message: Any, *details: Any, **more: Any) -> None:
                if isinstance(message, UnfamiliarRowsWarning):
                    self._unfamiliar += message.counts
                else:
                    show(message, *details, **more)

            warnings.showwarning = count
            yield

    def count(self, columns: dict[str, np.ndarray]) -> None:
        empty = np.arange(n_rows := len(next(iter(columns.values()))))
        for column in columns.values():
            empty = empty[missing_rows(column[empty])]
        if len(empty) and not self._empty_rows:
            self._first_empty = self._rows + int(empty[0]) + 1
        self._rows, self._empty_rows = self._rows + n_rows, self._empty_rows + len(empty)

    def notes(self) -> list[str]:
        notes = [UnfamiliarRowsWarning(self._unfamiliar).describe()] if self._unfamiliar else []
        if count := self._empty_rows:
            advice = " If that is a row of units, delete it." if self._first_empty == 1 else ""
            notes.append(
                f"Every column that the model uses is empty in {count:,} of the rows. "
                f"The first is data row {self._first_empty:,}.{advice}"
            )
        return notes
