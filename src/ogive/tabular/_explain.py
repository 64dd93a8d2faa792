"""Each column's share of a row's prediction: Shapley values along a fixed set of orders."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Indices
from ogive.distributions import Distribution

_MOST_COLUMNS = 300
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Explanation:
    """`baseline + values.sum(axis=1)` is each row's prediction. `values` is (rows, `columns`)."""

    baseline: float
    values: Floats
    columns: list[str]


def read_mean(dist: Distribution) -> Floats:
    """The reading that a model may be able to give without building its distributions."""
    return dist.mean()


def reading_of(of: Any) -> Callable[[Distribution], Floats]:
    """What to read from a distribution: its "mean", its "spread", or the quantile at a level."""
    if callable(of):
        return of
    if isinstance(of, Real) and 0 < float(of) < 1:
        return lambda dist: dist.ppf(float(of))
    if isinstance(of, str) and of in ("mean", "spread"):
        return read_mean if of == "mean" else lambda dist: dist.std()
    raise ValueError(
        f'of must be "mean", "spread", a level between 0 and 1 or a function, got {of!r}.'
    )


def shapley_values(
    predict: Callable[[Floats], Floats],
    rows: Floats,
    background: Floats,
    owners: Indices,
    n_columns: int,
) -> tuple[float, Floats]:
    """The mean prediction for the `background`, and (rows, columns) shares of the rest.

    Feature k belongs to column `owners[k]`. Each background row is turned into the row, one column
    at a time, and a column gets the changes that it makes. Every order is also taken in reverse.
    """
    if n_columns > _MOST_COLUMNS:
        raise ValueError(f"explain takes up to {_MOST_COLUMNS} columns, got {n_columns:,}.")
    generator, count = np.random.default_rng(0), len(background)
    turns = generator.random((count, n_columns)).argsort(axis=1)
    turns[1::2] = n_columns - 1 - turns[: count - 1 : 2]
    taken = turns[:, None, owners] <= np.arange(n_columns)[:, None]
    starts = predict(background)

    def shares(some: slice) -> Floats:
        paths = np.where(taken, rows[some, None, None], background[:, None])
        values = predict(paths.reshape(-1, len(owners))).reshape(paths.shape[:3])
        first = np.broadcast_to(starts[:, None], (len(values), count, 1))
        return np.take_along_axis(np.diff(values, prepend=first), turns[None], 2).mean(axis=1)

    chunks = row_slices(len(rows), max(_ROWS_AT_ONCE // (count * n_columns), 1))
    parts = [np.empty((0, n_columns)), *map_threads(shares, chunks)]
    return float(starts.mean()), np.concatenate(parts)
