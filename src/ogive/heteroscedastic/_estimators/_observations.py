"""The rows that an estimator learns from, checked but not yet encoded."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ogive._checks import check_sample_weight
from ogive._estimator import check_target
from ogive._partitions import is_partitioned
from ogive._typing import Floats, Indices, Mask, Rows
from ogive._weighting import as_counts
from ogive.columns import collected, count_rows, is_table, take_rows


@dataclass(frozen=True)
class Observations:
    """The rows of positive weight. `kept` marks them among all that the user gave.

    `counts` says how many rows each counts for. On a path, `steps` is the time that each spans.
    """

    X: Rows
    y: Floats
    counts: Floats
    kept: Mask
    steps: Floats | None = None

    @classmethod
    def read(cls, X: Rows, y: Any, sample_weight: Any, weighting: str) -> Self:
        """Check the arguments of `fit`, and drop the rows with no weight."""
        X = in_memory(X)
        y = check_target(y, count_rows(X))
        counts = as_counts(check_sample_weight(sample_weight, y.size), weighting)
        if weighting == "frequency" and counts.sum() < 2 and np.count_nonzero(counts) > 10:
            advice = "so the data count as one row. For shares, use weighting='relative'."
            warnings.warn(f"The weights sum to {counts.sum():.3g}, {advice}", stacklevel=5)
        rows = cls(X, y, counts, np.ones(y.size, bool))
        return rows if counts.all() else rows.take(np.flatnonzero(counts))

    def take(self, rows: Indices) -> Self:
        """Some of these rows."""
        kept = np.zeros_like(self.kept)
        kept[np.flatnonzero(self.kept)[rows]] = True
        steps = None if self.steps is None else self.steps[rows]
        X, y, counts = take_rows(self.X, rows), self.y[rows], self.counts[rows]
        return replace(self, X=X, y=y, counts=counts, kept=kept, steps=steps)


def in_memory(X: Rows) -> Rows:
    """X as something whose rows can be counted and taken."""
    if is_partitioned(X):
        raise ValueError("Paths and diffusions need X in memory. Call X.compute() first.")
    if hasattr(X, "tocsr"):
        return X.tocsr()
    return collected(X) if hasattr(X, "shape") or is_table(X) else np.asarray(X)
