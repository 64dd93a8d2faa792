"""Dask arrays and frames as lists of row partitions. Dask is imported only once one is given.

The work runs on the user's own `distributed.Client` if there is one, and else in Dask's threads.

Dask optimises each collection apart, so `rows[["a"]]` and `rows.y` may be cut differently, or be
shuffled twice into two orders. Here they are taken before that step, and share one graph.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive._typing import Floats, Rows

_TERMS_PER_SUM = 8
# Dask's names for the tasks of shuffles that keep rows in the order in which they happen to arrive.
_SHUFFLE_TASKS = ("diskshuffle-", "shuffle-transfer-", "hash-join-transfer-")
_NO_ORDER = "after a shuffle, a merge or a sort, Dask gives rows in another order each time."


class Partition(NamedTuple):
    """Where some rows start, how many they are, and their delayed piece of each input."""

    start: int
    n_rows: int
    pieces: tuple[Any, ...]


def is_partitioned(X: Rows) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(type(X), "__dask_graph__")


def partitions(X: Rows, **columns: Any) -> list[Partition]:
    """X's non-empty partitions, with the same rows of each column: Dask, in memory, or None.

    Shuffled rows are computed once and kept, so that every pass meets them in one order.
    """
    import dask

    per_row = {name: c for name, c in columns.items() if c is not None and not np.isscalar(c)}
    shuffles = _shuffles(X)
    for name, column in per_row.items():
        if _shuffles(column) != shuffles:
            raise ValueError(
                f"The rows of X and {name} cannot be paired: {_NO_ORDER} Take both as columns of "
                "one Dask frame, or first fix its order with frame = frame.persist()."
            )
    lazy = {name: each for name, each in {"X": X, **per_row}.items() if is_partitioned(each)}
    pieces = {name: _pieces(each, bool(shuffles)) for name, each in lazy.items()}
    if shuffles:
        kept = iter(dask.persist(*(piece for each in pieces.values() for piece in each)))
        pieces = {name: [next(kept) for _ in each] for name, each in pieces.items()}
    (lengths,) = dask.compute({name: _lengths(lazy[name], pieces[name]) for name in lazy})
    for name in per_row.keys() - lazy.keys():
        whole = np.asanyarray(per_row[name])
        pieces[name], lengths[name] = [whole], [len(whole)]

    wanted = lengths["X"]
    for name in per_row:
        if sum(lengths[name]) != sum(wanted):
            raise ValueError(
                f"X and {name} have inconsistent numbers of rows: "
                f"{sum(wanted)} and {sum(lengths[name])}."
            )
        pieces[name] = _recut(pieces[name], lengths[name], wanted)
    _require_rows(sum(wanted))
    inputs = [pieces.get(name, [each] * len(wanted)) for name, each in {"X": X, **columns}.items()]
    starts = np.cumsum([0, *wanted[:-1]]).tolist()
    found = map(Partition, starts, wanted, zip(*inputs, strict=True))
    return [partition for partition in found if partition.n_rows]


def sum_over(function: Callable[..., Any], parts: Sequence[Partition]) -> Any:
    """The sum of `function(start, *pieces)`, added in a fixed order, so the rounding repeats."""
    import dask

    task = dask.delayed(function)
    terms = [task(part.start, *part.pieces) for part in parts]
    while len(terms) > 1:
        runs = (terms[at : at + _TERMS_PER_SUM] for at in range(0, len(terms), _TERMS_PER_SUM))
        terms = [dask.delayed(_add)(*run) for run in runs]
    return terms[0].compute()


def first_rows(parts: Sequence[Partition], count: int = 2) -> Rows:
    """A few rows of X, in memory, to show its columns."""
    return parts[0].pieces[0][:count].compute()


def map_rows(function: Callable[[Rows], Floats], X: Rows) -> Any:
    """`function` on each partition, as a lazy Dask array with the rows in X's order."""
    import dask
    import dask.array

    if _shuffles(X):
        raise ValueError(
            f"The predictions could not be paired with the rows of X: {_NO_ORDER} First fix the "
            "order with frame = frame.persist(), or predict inside frame.map_partitions."
        )
    pieces = _pieces(X, shuffled=False)
    (lengths,) = dask.compute(_lengths(X, pieces))
    _require_rows(sum(lengths))
    trailing = function(pieces[np.flatnonzero(lengths)[0]][:2].compute()).shape[1:]
    task = dask.delayed(function)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(task(piece), (length, *trailing), float)
            for piece, length in zip(pieces, lengths, strict=True)
            if length
        ]
    )


def _require_rows(n_rows: int) -> None:
    if not n_rows:
        raise ValueError("X has no rows (0 sample(s)): at least one is needed.")


def _add(*terms: Any) -> Any:
    return sum(terms[1:], terms[0])


def _shuffles(X: Rows) -> set[str]:
    """The names of the shuffles that are run again whenever X is computed."""
    if not is_partitioned(X):
        return set()
    return {
        key[0]
        for key, task in X.__dask_graph__().items()
        if isinstance(key, tuple) and key[0].startswith(_SHUFFLE_TASKS) and _is_pending(task)
    }


def _is_pending(task: Any) -> bool:
    """Whether a graph's entry is work to do, and not a result that was persisted under its name."""
    return isinstance(task, tuple) or bool(getattr(task, "dependencies", None))


def _pieces(X: Rows, shuffled: bool) -> list[Any]:
    if hasattr(X, "chunks"):
        whole_rows = X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if X.ndim > 1 else X
        return list(whole_rows.to_delayed(optimize_graph=False).ravel())
    # Simplifying reads only the columns that are used, but would give each input its own shuffle.
    return list((X if shuffled else X.simplify()).to_delayed(optimize_graph=False))


def _lengths(X: Rows, pieces: list[Any]) -> list[Any]:
    """The number of rows in each piece, delayed if it is not known yet."""
    import dask

    if hasattr(X, "chunks") and not np.isnan(X.shape[0]):
        return list(X.chunks[0])
    return [dask.delayed(_count)(piece) for piece in pieces]


def _count(piece: Rows) -> int:
    return int(piece.shape[0])


def _recut(pieces: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    """The same rows of a column, in pieces of the `wanted` lengths."""
    import dask

    if lengths == wanted:
        return pieces
    ends, cut = np.cumsum(lengths), []
    starts = ends - lengths
    for stop, length in zip(np.cumsum(wanted), wanted, strict=True):
        start, runs = stop - length, []
        for k in np.flatnonzero((starts < stop) & (ends > start)):
            take = dask.delayed(_run) if is_partitioned(pieces[k]) else _run
            runs.append(take(pieces[k], max(int(start - starts[k]), 0), int(stop - starts[k])))
        cut.append(runs[0] if len(runs) == 1 else dask.delayed(joined)(*runs))
    return cut


def _run(column: Any, start: int, stop: int) -> Any:
    return getattr(column, "iloc", column)[start:stop]


def joined(*runs: Any) -> Any:
    """Arrays or series end to end, with any masks that they have."""
    return np.ma.concatenate(runs) if any(map(np.ma.isMA, runs)) else np.concatenate(runs)
