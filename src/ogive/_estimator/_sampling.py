"""An evenly spread sample of partitioned rows, which does not depend on where they are cut."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from narwhals.dependencies import get_pandas

from ogive._checks import check_sample_weight
from ogive._estimator._inputs import check_target
from ogive._partitions import Partition, first_rows, joined, partitions, sum_over
from ogive._typing import Floats, Indices, Rows
from ogive.columns import count_rows, is_table, take_rows

_MOST_SAMPLE_CELLS = 20_000_000


class Sample(NamedTuple):
    """Some rows in memory, with the total weight and the extreme outcomes of all the rows."""

    X: Rows
    y: Floats
    weights: Floats
    total_weight: float
    extremes: Floats


def training_partitions(X: Rows, y: Any, sample_weight: Any) -> list[Partition]:
    """The partitions of X, y and the sample weights. Only the weights may be None."""
    if y is None:
        check_target(y, 1)
    return partitions(X, y=y, sample_weight=sample_weight)


def sample_stride(parts: Sequence[Partition], most_rows: int) -> int:
    """The least stride whose sample has at most `most_rows` rows and 20 million cells."""
    n_rows, width = parts[-1].start + parts[-1].n_rows, first_rows(parts).shape[1]
    return -(-n_rows // max(min(most_rows, _MOST_SAMPLE_CELLS // max(width, 1)), 1))


def draw_sample(parts: Sequence[Partition], stride: int) -> Sample:
    """One row in every `stride`, from partitions of X, y and the sample weights."""

    def draw(start: int, X: Rows, y: Any, weights: Any) -> list[Any]:
        y, weights = partition_outcomes(X, y, weights)
        rows, live = sampled_rows(start, y.size, stride), y[weights > 0]
        ends = [live.min(), live.max()] if live.size else []
        return [(take_rows(X, rows), y[rows], weights[rows], weights.sum(), ends)]

    tables, ys, weights, totals, ends = zip(*sum_over(draw, parts), strict=True)
    y, weight, extremes = map(np.concatenate, (ys, weights, ends))
    return Sample(_stacked(tables), y, weight, sum(totals), extremes)


def sampled_rows(start: int, n_rows: int, stride: int) -> Indices:
    """Of the rows from `start` on, one from each run, at a place that no period can follow."""
    runs = np.arange(start // stride, (start + n_rows - 1) // stride + 1)
    rows = runs * stride + (runs * 0.6180339887498949 % 1 * stride).astype(np.intp) - start
    return rows[(rows >= 0) & (rows < n_rows)]


def partition_outcomes(X: Rows, y: Any, weights: Any) -> tuple[Floats, Floats]:
    """A partition's outcomes and weights. It may have no weight, as long as another has."""
    y = check_target(y, count_rows(X))
    return y, check_sample_weight(weights, y.size, may_be_zero=True)


def _stacked(tables: tuple[Rows, ...]) -> Rows:
    if not is_table(tables[0]):
        return scipy.sparse.vstack(tables) if scipy.sparse.issparse(tables[0]) else joined(*tables)
    # Where partitions have different levels, pandas would turn numbered categories into numbers.
    categories = dict.fromkeys(tables[0].select_dtypes("category"), "category")
    return get_pandas().concat(tables).astype(categories)
