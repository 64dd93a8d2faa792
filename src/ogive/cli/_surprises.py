"""Notice new rows that a model will answer for, though they probably hold a mistake."""

from collections import Counter
from typing import Any

import numpy as np

from ogive.columns import label_key, missing_rows, read_labels

_MOST_LABELS = 1000
_SHOWN_LABELS = 5


def closed_labels(columns: dict[str, np.ndarray], kinds: dict[str, str]) -> dict[str, list[str]]:
    """The labels of each column in which they recur so much that a new one is unexpected."""
    found = {}
    for name, column in columns.items():
        if kinds.get(name) in ("category", "text"):
            labels = read_labels(column, name).names
            if 0 < len(labels) <= min(_MOST_LABELS, len(column) / 5):
                found[name] = labels
    return found


def look_alikes(labels: dict[str, list[str]]) -> list[str]:
    """A note for each column whose labels may be one label, typed in two ways."""
    notes = []
    for name, spellings in labels.items():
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
    """Counts, over batches of rows, the labels that `fit` never saw and the rows with no value."""

    def __init__(self, model: Any) -> None:
        self._known: dict[str, list[str]] = getattr(model, "labels_", {})
        self._unseen: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._empty_rows = 0

    def count(self, columns: dict[str, np.ndarray]) -> None:
        for name, known in self._known.items():
            labels = read_labels(columns[name], name)
            if len(new := labels.codes[labels.among(known) > len(known)]):
                self._unseen[name] += len(new)
                self._examples.setdefault(name, labels.names[new[0]])
        empty = np.arange(len(next(iter(columns.values()))))
        for column in columns.values():
            empty = empty[missing_rows(column[empty])]
        self._empty_rows += len(empty)

    def notes(self) -> list[str]:
        notes = []
        for name, label in self._examples.items():
            known = self._known[name]
            shown = ", ".join(repr(each[:40]) for each in known[:_SHOWN_LABELS])
            notes.append(
                f"Column {name!r} has a new label in {self._unseen[name]:,} of its rows, such as "
                f"{label[:40]!r}. The model knows {shown}{', ..' * (len(known) > _SHOWN_LABELS)}."
            )
        if count := self._empty_rows:
            notes.append(f"Every column that the model uses is empty in {count:,} of the rows.")
        return notes
