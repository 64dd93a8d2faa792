"""Score a model on held-out rows."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import check_sample_weight, finite_floats
from ogive._estimator import format_table
from ogive._threads import row_slices
from ogive._typing import Floats, Rows
from ogive.columns import count_rows, take_rows
from ogive.metrics import marginal_crps, predict_distribution
from ogive.report._page import Table, write_page

_COVERAGES = np.array([0.5, 0.8, 0.9, 0.95])
_BATCH_ROWS = 50_000
_MOST_PLOTTED_ROWS = 20_000


@dataclass(frozen=True)
class PlottedRows:
    """The rows that the plots show: all, or a random part of many."""

    X: Rows
    y: Floats
    weights: Floats


@dataclass(frozen=True)
class Evaluation:
    """Weighted means over the rows. Print it for a table.

    `baseline_crps` is the lowest CRPS that one distribution for all rows could have had.
    `coverage` and `width` map the stated coverage of central intervals to what was observed.
    """

    n_rows: int
    crps: float
    baseline_crps: float
    mae: float
    rmse: float
    coverage: dict[float, float]
    width: dict[float, float]
    model: Any = field(repr=False)
    sample: PlottedRows = field(repr=False)

    def tables(self) -> tuple[Table, Table]:
        """The scores and the intervals, as text."""
        scores = [
            ("CRPS", self.crps),
            ("CRPS, ignoring the columns", self.baseline_crps),
            ("MAE of the median", self.mae),
            ("RMSE of the mean", self.rmse),
        ]
        intervals = [
            (f"{stated:.0%}", f"{observed:.1%}", _rounded(self.width[stated]))
            for stated, observed in self.coverage.items()
        ]
        return (
            Table(("score", f"{self.n_rows:,} rows"), [(n, _rounded(v)) for n, v in scores]),
            Table(("interval", "coverage", "mean width"), intervals),
        )

    def __str__(self) -> str:
        return "\n\n".join(map(_as_text, self.tables()))

    def write_report(
        self, path: str | os.PathLike[str], *, target: str = "the outcome", source: str = ""
    ) -> None:
        """Write one HTML page of scores and plots. `source` says where the rows came from."""
        from ogive.report._model_report import model_sections, prediction_sections

        shown = self.sample
        dist = predict_distribution(self.model, shown.X)
        sections = prediction_sections(
            self.tables(), dist, shown.y, shown.weights, self.n_rows, target
        )
        subtitle = f"Scored on {self.n_rows:,} rows" + (f" of {source}." if source else ".")
        title = f"Predictions of {target}"
        write_page(path, title, subtitle, [*sections, *model_sections(self.model)])


def evaluate(
    model: Any, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Evaluation:
    """Score a fitted model, or a pipeline that ends in one, on rows that it has not seen.

    >>> from ogive.distributions import Normal
    >>> class Identity:
    ...     def predict_distribution(self, X):
    ...         return Normal(X[:, 0], 1.0)
    >>> result = evaluate(Identity(), np.array([[0.0], [10.0]]), [0.0, 11.0])
    >>> round(result.crps, 3), result.baseline_crps, result.coverage[0.5]
    (0.418, 2.75, 0.5)
    """
    y, n_rows = finite_floats(y, "y"), count_rows(X)
    if y.shape != (n_rows,) or not n_rows:
        raise ValueError(f"y must have one value for each of {n_rows} rows, got shape {y.shape}.")
    weights = check_sample_weight(sample_weight, n_rows)
    counted = np.flatnonzero(weights)
    sums = np.zeros(1)
    for batch in row_slices(len(counted), _BATCH_ROWS):
        rows = counted[batch]
        sums = sums + _row_scores(model, take_rows(X, rows), y[rows]) @ weights[rows]
    crps, mae, mse, *intervals = np.divide(sums, weights.sum()).tolist()
    stated, n_stated = _COVERAGES.tolist(), len(_COVERAGES)
    plotted = np.random.default_rng(0).permutation(counted)[:_MOST_PLOTTED_ROWS]
    return Evaluation(
        n_rows=n_rows,
        crps=crps,
        baseline_crps=marginal_crps(y, weights),
        mae=mae,
        rmse=mse**0.5,
        coverage=dict(zip(stated, intervals[:n_stated], strict=True)),
        width=dict(zip(stated, intervals[n_stated:], strict=True)),
        model=model,
        sample=PlottedRows(take_rows(X, plotted), y[plotted], weights[plotted]),
    )


def _row_scores(model: Any, X: Rows, y: Floats) -> Floats:
    dist = predict_distribution(model, X)
    quantiles = dist.quantiles(np.r_[0.5, (1 - _COVERAGES) / 2, (1 + _COVERAGES) / 2]).T
    low, high = np.split(quantiles[1:], 2)
    errors = abs(y - quantiles[0]), (y - dist.mean()) ** 2
    return np.vstack([dist.crps(y), *errors, (low <= y) & (y <= high), high - low])


def _as_text(table: Table) -> str:
    lines = [table.header, *table.rows]
    width = max(len(cell) for line in lines for cell in line[1:])
    header, *rows = ([line[0], *(cell.rjust(width) for cell in line[1:])] for line in lines)
    return format_table(header, rows)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:#.4g}"
