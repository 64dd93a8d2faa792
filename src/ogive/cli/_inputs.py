"""From the user's files to what a model takes. Commands import this only when they run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ogive._typing import Floats, Mask, Rows
from ogive.cli._terminal import note
from ogive.columns import missing_rows, read_numbers
from ogive.frames import TableFile, open_table
from ogive.metrics import read_events
from ogive.storage import load, load_as_base


@contextmanager
def opened(
    path: Path, sheet: str | None, decimal: str | None, dates: str | None
) -> Iterator[TableFile]:
    """Open a table and, if all goes well, tell the user what was left out of it."""
    with open_table(path, sheet=sheet, decimal=decimal, dates=dates, skip_totals=True) as table:
        yield table
        table.note_unnamed_columns()
    for line in table.notes:
        note(line)


def load_model(path: Path, *, only_to_predict: bool = False) -> Any:
    """A saved model that predicts from the columns of a table.

    If it is `only_to_predict`, a table model comes without its options, and so loads far sooner.
    """
    bases = {"tabular.DistributionRegressor": "tabular.FittedTable"} if only_to_predict else {}
    model = load_as_base(path, bases)
    if not hasattr(model, "predict_distribution") or not hasattr(model, "n_features_in_"):
        name = type(load(path)).__name__
        raise ValueError(f"{path} holds a {name}, not a fitted model that predicts from a table.")
    return model


def listed_columns(table: TableFile, options: Iterable[str] | None) -> list[str]:
    """The columns in a repeated option, each a name or several between commas."""
    names = []
    for text in options or ():
        names += [text] if text in table else [name for name in text.split(",") if name.strip()]
    return list(dict.fromkeys(map(table.find, names)))


def feature_kinds(model: Any, table: TableFile, others: Iterable[str]) -> dict[str, str | None]:
    """The columns that a model needs, each with the kind that it had in training."""
    if hasattr(model, "feature_names_in_"):
        kinds = getattr(model, "column_kinds_", {})
        trained = {str(name): kinds.get(name) for name in model.feature_names_in_}
        return {name: "text" if kind == "category" else kind for name, kind in trained.items()}
    left_out = set(map(table.find, others))
    names = [name for name in table.names if name not in left_out]
    if len(names) != model.n_features_in_:
        raise ValueError(
            f"The model was fitted on {model.n_features_in_} unnamed columns, so it takes them in "
            f"order, but {table.label} has {len(names)} for it."
        )
    return dict.fromkeys(names)


def as_rows(model: Any, columns: dict[str, np.ndarray]) -> Rows:
    """Columns in the form that the model was fitted on."""
    if hasattr(model, "feature_names_in_"):
        return columns
    return np.column_stack(list(columns.values()))


@dataclass
class Examples:
    """Rows whose outcome is known."""

    columns: dict[str, np.ndarray]
    y: Floats
    weights: Floats | None
    event: Mask | None = None


def read_examples(
    table: TableFile,
    kinds: dict[str, str | None],
    target: str,
    weights: str | None,
    skip_missing: bool,
    event: str | None = None,
) -> Examples:
    """Read the columns in `kinds` with the target, weights and events, and check those."""
    if weights == target:
        raise ValueError(f"Column {target!r} cannot be both the target and the weights.")
    if event and event in (target, weights):
        raise ValueError(f"Column {event!r} cannot also say which rows had the event.")
    wanted = kinds | {event: None} if event else kinds
    read = table.read(wanted | dict.fromkeys([target, weights] if weights else [target], "number"))
    y = read[target] = read_numbers(read[target], target)
    kept = ~np.isnan(y)
    if not kept.any():
        raise ValueError(f"Column {target!r} of {table.label} has no values.")
    if not skip_missing:
        _refuse(~kept, table, target, "has no value", " Add --skip-missing to leave them out.")
    _refuse(np.isinf(y), table, target, "is infinite")
    if event:
        _refuse(y < 0, table, target, "has a negative time")
        _refuse(kept & missing_rows(read[event]), table, event, "has no value")
    if weights:
        valid = np.isfinite(read[weights]) & (read[weights] >= 0)
        _refuse(kept & ~valid, table, weights, "has a missing, negative or infinite weight")
    if not kept.all():
        table.notes.append(f"Left out {np.sum(~kept):,} of {len(y):,} rows, with no {target!r}.")
        read = {name: column[kept] for name, column in read.items()}
    columns = {name: read[name] for name in kinds}
    seen = read_events(read[event], f"Column {event!r} of {table.label}") if event else None
    return Examples(columns, read[target], read[weights] if weights else None, seen)


def _refuse(rows: np.ndarray, table: TableFile, name: str, fault: str, advice: str = "") -> None:
    if rows.any():
        raise ValueError(
            f"Column {name!r} of {table.label} {fault} in {rows.sum():,} of its "
            f"{len(rows):,} rows, first in data row {rows.argmax() + 1:,}.{advice}"
        )
