"""A long table in memory: columns of labels, and one column of numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive._messages import counted, listed
from ogive._partitions import is_partitioned
from ogive._typing import Floats
from ogive.columns import (
    collected,
    label_text,
    name_key,
    suggestion,
)
from ogive.pooling._tables._coded import CodedColumn

# The hubverse's name comes first, then those of older hubs.
MODEL = ("model_id", "model", "member", "forecaster")
TYPE = ("output_type", "type")
TYPE_ID = (
    "output_type_id",
    "type_id",
    "quantile",
    "quantile_level",
    "level",
    "sample",
    "sample_id",
)
VALUE = ("value", "predicted", "prediction")
OBSERVATION = ("observation", "oracle_value", "value", "observed", "truth", "y", "actual")
ROUND_DATE = ("reference_date", "origin_date", "forecast_date", "nowcast_date", "issue_date")
ROUND_ID = "round_id"
# The last date of a forecast's training data: in statsforecast and Prophet, and in `Forecaster`.
CUTOFF, ORIGIN = "cutoff", "origin"
ROUND = (*ROUND_DATE, ROUND_ID, "round", CUTOFF)
DATE = ("target_end_date", "target_date", "date", "time", "ds")
LEADS = ("horizon", "h", "lead", "lead_time", "step")
AS_OF = "as_of"
# What tells apart the rows of a wide table that has no task columns.
ROW = "row"


@dataclass
class LongTable:
    """Columns of `labels` by their standard names, `values`, and `notes` on what was left out."""

    labels: dict[str, CodedColumn]
    values: Floats
    notes: list[str] = field(default_factory=list)

    def __getitem__(self, rows: Any) -> "LongTable":
        labels = {name: column[rows] for name, column in self.labels.items()}
        return LongTable(labels, self.values[rows], self.notes)

    def without(self, rows: np.ndarray, reason: str) -> "LongTable":
        """The other rows, with a note of how many went and why."""
        if not rows.any():
            return self
        self.notes.append(f"Left out {counted(rows.sum(), 'row')} {reason}.")
        return self[~rows]

    @classmethod
    def joined(cls, parts: Sequence["LongTable"]) -> "LongTable":
        """All the parts' rows. A column that a part lacks is missing there."""
        labels = {}
        for name in dict.fromkeys(name for part in parts for name in part.labels):
            pieces = [
                part.labels.get(name) or constant_column("", len(part.values)) for part in parts
            ]
            labels[name] = CodedColumn.joined(pieces)
        notes = [note for part in parts for note in part.notes]
        return cls(labels, np.concatenate([part.values for part in parts]), notes)


def constant_column(label: str, n_rows: int) -> CodedColumn:
    """A column that holds one label."""
    return CodedColumn(np.zeros(n_rows, np.uint8), [label], "text" if label else "")


def standard_name(name: Any) -> str:
    """A column's name as the hubverse would write it: "Target End Date" is target_end_date."""
    # R spells a space in a name as a full stop.
    return name_key(re.sub("[.-]", "_", label_text(name)))


def first_of(choices: Sequence[str | None], names: Any) -> str | None:
    """The first of `choices` that is among `names`."""
    return next((choice for choice in choices if choice in names), None)


def standard_names(names: Sequence[str], label: str) -> dict[str, str]:
    """A table's own names for its columns, by their standard names."""
    found = {standard_name(name): name for name in names}
    if len(found) < len(names):
        twice = next(
            name for name in names if found[standard_name(name)] != name or names.count(name) > 1
        )
        raise ValueError(f"Two columns of {label} are named {standard_name(twice)!r}. Rename one.")
    return found


def no_column(name: str, names: Sequence[str], label: str) -> ValueError:
    """The error for a column that a table lacks."""
    hint = suggestion(name, names) or f" Its columns are {listed(names, 12)}."
    return ValueError(f"There is no column {name!r} in {label}.{hint}")


def find_columns(names: Sequence[str], numbers: Sequence[str], label: str) -> tuple[dict, str]:
    """The label columns by their standard names, and the name of the column of numbers."""
    found = standard_names(names, label)
    value = first_of(numbers, found)
    if value is None:
        raise no_column(numbers[0], names, label)
    return found, found.pop(value)


def in_memory(table: Any) -> Any:
    """A lazy polars frame or a Dask collection computed, and anything else as it is."""
    return table.compute() if is_partitioned(table) else collected(table)
