"""Score a model on held-out rows."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import check_sample_weight, finite_floats, one_of
from ogive._estimator import final_estimator, fitted_columns, predicted_means
from ogive._threads import row_slices
from ogive._typing import Floats, Rows
from ogive._weighting import WEIGHTINGS
from ogive.columns import collected, count_rows, find_names, take_rows
from ogive.metrics import (
    Lifetimes,
    chance_band,
    is_censored,
    marginal_crps,
    pit_below,
    predict_distribution,
    predicting_step,
)
from ogive.report._breakdown import STATED, Breakdown, ScoredRows
from ogive.report._groups import RowGroups, column_groupings, deciles
from ogive.report._page import Table, write_page
from ogive.report._survival import SurvivalEvaluation, evaluate_censored
from ogive.report._wording import Findings, as_text, rounded

_COVERAGES = np.array([0.5, 0.8, 0.9, 0.95])
_MOST_DETAILED = 3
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
    An outcome on an interval's end is inside, so right predictions of counts cover more than they
    state. In `shared_coverage` such an atom counts in part, and they cover just what they state.

    `total`, `by_decile` of the predicted mean (or rate, if there is an exposure), and each entry of
    `by_column` is a `Breakdown` of actual against expected, and of coverage.
    """

    n_rows: int
    crps: float
    baseline_crps: float
    mae: float
    rmse: float
    coverage: dict[float, float]
    width: dict[float, float]
    shared_coverage: dict[float, float]
    findings: Findings = field(repr=False)
    model: Any = field(repr=False)
    sample: PlottedRows = field(repr=False)

    @property
    def total(self) -> Breakdown:
        return self.findings.total

    @property
    def by_decile(self) -> Breakdown:
        return self.findings.by_decile

    @property
    def by_column(self) -> dict[str, Breakdown]:
        return self.findings.by_column

    def tables(self) -> tuple[Table, Table]:
        """The scores and the intervals, as text."""
        scores = [
            ("CRPS", self.crps),
            ("CRPS, ignoring the columns", self.baseline_crps),
            ("MAE of the median", self.mae),
            ("RMSE of the mean", self.rmse),
        ]
        header = ["interval", "coverage", "ties shared", "by chance", "mean width"]
        intervals = []
        for stated, observed in self.coverage.items():
            low, high = chance_band(stated, self.total.effective_rows[0])
            shares = f"{observed:.1%}", f"{self.shared_coverage[stated]:.1%}"
            band = f"{100 * low:.1f}-{high:.1%}"
            intervals.append([f"{stated:.0%}", *shares, band, rounded(self.width[stated])])
        if all(line[1] == line[2] for line in intervals):
            for line in (header, *intervals):
                del line[2]
        return (
            Table(("score", f"{self.n_rows:,} rows"), [(n, rounded(v)) for n, v in scores]),
            Table(header, intervals),
        )

    def text(self, columns: Sequence[str] | None = None) -> str:
        """The tables as text, with every group of these `columns`, or of the worst marked ones."""
        found = self.findings
        if columns is None:
            worst = found.worst_first[:_MOST_DETAILED]
            columns = [n for n in worst if self.by_column[n].least_p_value < found.threshold]
        names = list(self.by_column)
        tables = [found.decile_table(), *([found.column_table()] if names else [])]
        tables += [
            found.table(names[k], self.by_column[names[k]]) for k in find_names(columns, names)
        ]
        headline, key = (textwrap.fill(words, 100) for words in (found.headline(), found.key()))
        return "\n\n".join([*map(as_text, self.tables()), headline, *map(as_text, tables), key])

    def __str__(self) -> str:
        return self.text()

    def write_report(
        self, path: str | os.PathLike[str], *, target: str = "the outcome", source: str = ""
    ) -> None:
        """Write one HTML page of scores and plots. `source` says where the rows came from."""
        from ogive.report._model_report import (
            breakdown_sections,
            model_sections,
            prediction_sections,
        )

        shown = self.sample
        dist = predict_distribution(self.model, shown.X)
        sections = prediction_sections(
            self.tables(), dist, shown.y, shown.weights, self.n_rows, target
        )
        sections += breakdown_sections(self.findings)
        subtitle = f"Scored on {self.n_rows:,} rows" + (f" of {source}." if source else ".")
        title = f"Predictions of {target}"
        write_page(path, title, subtitle, [*sections, *model_sections(self.model)])


def evaluate(
    model: Any,
    X: Rows,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    weighting: str = "relative",
    by: Rows | None = None,
    event: ArrayLike | None = None,
) -> Evaluation | SurvivalEvaluation:
    """Score a fitted model, or a pipeline that ends in one, on rows that it has not seen.

    `weighting` matters only to the error bars: "frequency" says that a weight counts independent
    cases. `by` is a table of the columns to break the results down by, in place of the model's.
    With `event`, or scikit-survival's `y`, the times are censored: see `SurvivalEvaluation`.

    >>> from ogive.distributions import Normal
    >>> class Identity:
    ...     def predict_distribution(self, X):
    ...         return Normal(X[:, 0], 1.0)
    >>> result = evaluate(Identity(), np.array([[0.0], [10.0]]), [0.0, 11.0])
    >>> round(result.crps, 3), result.baseline_crps, result.coverage[0.5]
    (0.418, 2.75, 0.5)
    """
    X, repeats = collected(X), one_of(weighting, WEIGHTINGS, "weighting") == "frequency"
    lives = Lifetimes.read(y, event, sample_weight) if is_censored(y, event) else None
    if lives is None and hasattr(final_estimator(model), "follow_up_"):
        raise ValueError(
            "The model is of censored times: pass event=, all true if none is censored."
        )
    y, n_rows = finite_floats(y, "y") if lives is None else lives.time, count_rows(X)
    if y.shape != (n_rows,) or not n_rows:
        raise ValueError(f"y must have one value for each of {n_rows} rows, got shape {y.shape}.")
    if by is not None and count_rows(by := collected(by)) != n_rows:
        raise ValueError(f"by must have {n_rows} rows, as X has, got {count_rows(by)}.")
    # X may also hold the outcome itself, by which even a right model would look wrong.
    shown = fitted_columns(model, X) if by is None else by
    if lives is not None:
        return evaluate_censored(model, X, lives, weighting, shown)
    weights = check_sample_weight(sample_weight, n_rows)
    counted = np.flatnonzero(weights)
    sums, kept = np.zeros(1), []
    for batch in row_slices(len(counted), _BATCH_ROWS):
        rows = counted[batch]
        scores, for_groups = _row_scores(model, take_rows(X, rows), y[rows])
        sums = sums + scores @ weights[rows]
        kept.append(for_groups)
    crps, mae, mse, *intervals = np.divide(sums, weights.sum()).tolist()
    coverage, width, shared = (
        dict(zip(_COVERAGES.tolist(), values, strict=True))
        for values in np.reshape(intervals, (3, -1)).tolist()
    )
    (mean, variance, inside), live = np.hstack(kept), weights[counted]
    scored = ScoredRows(y[counted], mean, variance, inside, live, live if repeats else live**2)
    groupings = column_groupings(shown, counted, live)
    columns = {name: scored.by(grouping) for name, grouping in groupings}
    rates = _rates(model, X)
    findings = Findings(
        total=scored.by(RowGroups(["all"], np.zeros(len(counted), np.intp))),
        by_decile=scored.by(deciles(mean if rates is None else rates[counted], live)),
        by_column={n: part for n, part in columns.items() if by is not None or len(part.rows) > 1},
        as_ratios=bool(scored.y.min() >= 0 and live @ mean > 0),
        ranked_by="predicted mean" if rates is None else "predicted rate",
    )
    plotted = np.random.default_rng(0).permutation(counted)[:_MOST_PLOTTED_ROWS]
    return Evaluation(
        n_rows=n_rows,
        crps=crps,
        baseline_crps=marginal_crps(y, weights),
        mae=mae,
        rmse=mse**0.5,
        coverage=coverage,
        width=width,
        shared_coverage=shared,
        findings=findings,
        model=model,
        sample=PlottedRows(take_rows(X, plotted), y[plotted], weights[plotted]),
    )


def _rates(model: Any, X: Rows) -> Floats | None:
    """The means for one unit of exposure, if the model has one."""
    last = final_estimator(model)
    if not hasattr(last, "predict_rate") or getattr(last, "exposure", None) is None:
        return None
    last, rows = predicting_step(model, X)
    return last.predict_rate(rows)


def _row_scores(model: Any, X: Rows, y: Floats) -> tuple[Floats, Floats]:
    """The scores to average, and the figures that the breakdowns need. Each is (figures, rows)."""
    model, X = predicting_step(model, X)
    dist = model.predict_distribution(X)
    levels = np.r_[(1 - _COVERAGES) / 2, (1 + _COVERAGES) / 2]
    quantiles, mean = dist.quantiles(np.r_[0.5, levels]).T, predicted_means(model, X, dist)
    low, high = np.split(quantiles[1:], 2)
    below, not_above = np.split(pit_below(y, dist, levels), 2)
    errors, shared = (abs(y - quantiles[0]), (y - mean) ** 2), not_above - below
    return (
        np.vstack([dist.crps(y), *errors, (low <= y) & (y <= high), high - low, shared]),
        np.vstack([mean, dist.var(), shared[_COVERAGES == STATED]]),
    )
