"""Score a model on held-out rows whose times may be censored."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive._estimator import final_estimator
from ogive._threads import row_slices
from ogive._typing import Floats, Rows
from ogive.columns import find_names, take_rows
from ogive.distributions import Distribution, Samples
from ogive.metrics import (
    GroupSurvival,
    Lifetimes,
    concordance,
    integrated_brier,
    predict_distribution,
)
from ogive.report._groups import RowGroups, column_groupings, deciles
from ogive.report._page import Section, Table, chart, write_page
from ogive.report._wording import as_text, rounded, shortened

_BATCH_ROWS = 20_000
_MOST_TABULATED = 40
_SHOWN_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_KEY = (
    "The Brier score is the squared error of the predicted survival, weighted for censoring and "
    "averaged over time: lower is better. Concordance is the share of pairs in the right order. "
    "Observed survival is Kaplan and Meier's estimate, with a dash where follow-up ended too soon."
)


@dataclass(frozen=True)
class SurvivalEvaluation:
    """Scores of censored times up to `horizon`, by which four rows in five had left. Print it.

    `brier` is the integrated Brier score, and `baseline_brier` that of these rows' own Kaplan-Meier
    curve. `total`, `by_decile` of the prediction, and each entry of `by_column` hold the groups'
    labels, and their `predicted` and `observed` survival to the horizon.
    """

    n_rows: int
    n_events: int
    horizon: float
    brier: float
    baseline_brier: float
    concordance: float
    total: tuple[list[str], GroupSurvival] = field(repr=False)
    by_decile: tuple[list[str], GroupSurvival] = field(repr=False)
    by_column: dict[str, tuple[list[str], GroupSurvival]] = field(repr=False)
    model: Any = field(repr=False)
    examples: Distribution = field(repr=False)  # of rows at the shown levels of predicted survival
    follow_up: float = field(repr=False)  # the model's, if it has one

    def tables(self) -> tuple[Table, Table]:
        """The scores, and the survival by tenth of the prediction, as text."""
        scores = [
            (f"integrated Brier score, to {self.horizon:.4g}", rounded(self.brier)),
            ("the same, ignoring the columns", rounded(self.baseline_brier)),
            ("concordance", "-" if np.isnan(self.concordance) else f"{self.concordance:.3f}"),
        ]
        return (
            Table(("score", f"{self.n_rows:,} rows, {self.n_events:,} events"), scores),
            self._table("tenth of the prediction", self.by_decile, self.total),
        )

    def text(self, columns: Sequence[str] | None = None) -> str:
        """The tables as text, with every group of these `columns`."""
        names = list(self.by_column)
        chosen = [names[place] for place in find_names(columns or [], names)]
        tables = [*self.tables(), *(self._table(name, self.by_column[name]) for name in chosen)]
        return "\n\n".join([*map(as_text, tables), textwrap.fill(self._key(), 100)])

    def __str__(self) -> str:
        return self.text()

    def write_report(
        self, path: str | os.PathLike[str], *, target: str = "the time", source: str = ""
    ) -> None:
        """Write one HTML page of scores and plots. `source` says where the rows came from."""
        from ogive import plots
        from ogive.report._model_report import model_sections

        def curves(ax: Any) -> None:
            labels = [f"{level:.0%}" for level in _SHOWN_LEVELS]
            options: dict[str, Any] = {"until": 1.25 * self.follow_up, "labels": labels, "ax": ax}
            plots.survival_curves(self.examples, self.follow_up, **options)
            ax.set_xlabel(plots.literal(target))

        scores, tenths = self.tables()
        charts = [
            chart("Five rows, by their rank in predicted survival.", curves),
            chart(
                "Each dot is a tenth of the rows. Right predictions lie on the diagonal.",
                lambda ax: plots.draw_group_survival(self.by_decile[1], self.horizon, ax),
            ),
        ]
        columns = list(self.by_column.items())[:_MOST_TABULATED]
        sections = [
            Section("Scores", self._key(), [scores], charts),
            Section("Calibration", "", [tenths], folded=[self._table(*each) for each in columns]),
            *model_sections(self.model),
        ]
        subtitle = f"Scored on {self.n_rows:,} rows" + (f" of {source}." if source else ".")
        write_page(path, f"Predictions of {target}", subtitle, sections)

    def _key(self) -> str:
        past = f" Predictions past {self.follow_up:.4g}, the last follow-up, are an extrapolation."
        return _KEY + past * (self.horizon > self.follow_up)

    def _table(self, name: str, *parts: tuple[list[str], GroupSurvival]) -> Table:
        lines = []
        for labels, part in parts:
            figures = zip(
                part.rows, part.predicted, part.observed, part.low, part.high, strict=True
            )
            for label, (rows, predicted, seen, low, high) in zip(labels, figures, strict=True):
                observed = (
                    ["-"] * 2 if np.isnan(seen) else [f"{seen:.1%}", f"{100 * low:.1f}-{high:.1%}"]
                )
                lines.append([shortened(label), f"{rows:,}", f"{predicted:.1%}", *observed])
        predicted_to = f"predicted survival to {self.horizon:.4g}"
        return Table([shortened(name), "rows", predicted_to, "observed", "95% interval"], lines)


def evaluate_censored(
    model: Any, X: Rows, lives: Lifetimes, weighting: str, by: Rows
) -> SurvivalEvaluation:
    """Score the rows of positive weight, whose own censoring curve weights the Brier score."""
    counted = np.flatnonzero(lives.weights)
    rows = lives[counted]
    horizon, censoring, curve = rows.horizon, rows.censoring, rows.survival
    masses = -np.diff(np.r_[1.0, curve.heights, 0.0])
    marginal = Samples(np.r_[curve.times, 2 * rows.follow_up], masses)

    def read(batch: slice) -> Floats:
        dist, some = predict_distribution(model, take_rows(X, counted[batch])), rows[batch]
        rivals = dist, marginal.broadcast_to(dist.shape)
        scores = [integrated_brier(some, each, horizon, censoring) for each in rivals]
        return np.array([*scores, dist.sf(horizon), dist.restricted_mean(rows.follow_up)])

    own, plain, survival, means = np.hstack([*map(read, row_slices(len(rows), _BATCH_ROWS))])

    def within(groups: RowGroups) -> tuple[list[str], GroupSurvival]:
        part = GroupSurvival.of(rows, survival, horizon, groups.codes, weighting)
        return [groups.labels[code] for code in part.codes], part

    shown = counted[np.argsort(survival)[(_SHOWN_LEVELS * len(rows)).astype(int)]]
    return SurvivalEvaluation(
        n_rows=len(lives),
        n_events=int(lives.event.sum()),
        horizon=horizon,
        brier=float(np.average(own, weights=rows.weights)),
        baseline_brier=float(np.average(plain, weights=rows.weights)),
        concordance=concordance(rows.time, means, event=rows.event, sample_weight=rows.weights),
        total=within(RowGroups(["all"], np.zeros(len(rows), np.intp))),
        by_decile=within(deciles(survival, rows.weights)),
        by_column={n: within(groups) for n, groups in column_groupings(by, counted, rows.weights)},
        model=model,
        examples=predict_distribution(model, take_rows(X, shown)),
        follow_up=getattr(final_estimator(model), "follow_up_", rows.follow_up),
    )
