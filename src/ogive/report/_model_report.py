"""The sections of the page that `ogive evaluate --report` writes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ogive import plots
from ogive._typing import Floats
from ogive.distributions import Distribution
from ogive.metrics import chance_band
from ogive.plots import against_chance, effects_height, literal, weights_height
from ogive.report._breakdown import STATED, Breakdown
from ogive.report._page import Chart, Section, Table, chart
from ogive.report._wording import Findings

_MOST_EFFECTS = 6
_MOST_CHARTED = 4
_MOST_TABULATED = 40


def prediction_sections(
    scores: Sequence[Table],
    dist: Distribution,
    y: Floats,
    weights: Floats,
    n_rows: int,
    target: str,
) -> list[Section]:
    """The scores of `n_rows` rows, and plots of the predictions `dist` for some or all of them."""

    def fan(ax: Axes) -> None:
        plots.fan_chart(y, dist, ax=ax).set_ylabel(literal(target))

    scoring = Section(
        "Scores",
        "The CRPS scores the whole predicted distribution, in the units of the outcome. Lower is "
        "better. Beside it is the best that one distribution for all rows could have scored.",
        scores,
        [chart("Predicted intervals and what happened.", fan, wide=True, height=3.8)],
    )
    calibration = Section(
        "Calibration",
        f"These plots show {len(y):,} of the rows." if len(y) < n_rows else "",
        charts=[
            chart(
                "Flat is right. A U shape shows predictions that are too narrow, a hump too wide, "
                "and a slope a bias.",
                lambda ax: plots.pit_histogram(y, dist, sample_weight=weights, ax=ax),
            ),
            chart(
                "Below the diagonal, intervals hold the outcome less often than they claim.",
                lambda ax: plots.coverage(y, dist, sample_weight=weights, ax=ax),
            ),
        ],
    )
    return [scoring, calibration]


def breakdown_sections(findings: Findings) -> list[Section]:
    """Actual against expected and coverage: in total, by decile and by column."""
    charts = _group_charts(findings, findings.by_decile, f"tenth of the {findings.ranked_by}")
    words = f"{findings.headline()} {findings.key()}"
    sections = [Section("Actual against expected", words, [findings.decile_table()], charts)]
    if names := findings.worst_first[:_MOST_TABULATED]:
        parts = [(name, findings.by_column[name]) for name in names]
        charts = [c for n, part in parts[:_MOST_CHARTED] for c in _group_charts(findings, part, n)]
        tables = [findings.table(name, part) for name, part in parts]
        words = (
            "The columns are ranked by how hard their groups are to put down to chance, and the "
            "first few are drawn. Numbers and dates are cut into fifths of equal weight."
        )
        sections.append(Section("By column", words, [findings.column_table()], charts, "", tables))
    return sections


def _group_charts(findings: Findings, part: Breakdown, name: str) -> list[Chart]:
    def balance(ax: Axes) -> None:
        (gaps, margins), ideal = findings.gaps(part), float(findings.as_ratios)
        band = np.maximum(ideal + np.outer([-1, 1], margins), 0 if ideal else -np.inf)
        marked = part.balance_p_values < findings.threshold
        against_chance(part.labels, gaps, ideal, band, marked, ax)
        ax.set(
            xlabel="actual / expected" if ideal else "actual - expected", ylabel=literal(name, 30)
        )

    def coverage(ax: Axes) -> None:
        band = chance_band(STATED, part.effective_rows)
        marked = part.coverage_p_values < findings.threshold
        against_chance(part.labels, part.coverage, STATED, band, marked, ax)
        ax.set(xlabel=f"share inside the {STATED:.0%} interval", ylabel=literal(name, 30))
        ax.xaxis.set_major_formatter(PercentFormatter(1))

    height = max(2.2, 0.9 + 0.22 * len(part.labels))
    return [
        chart(f"Actual against expected, by {name}.", balance, height=height),
        chart(f"Coverage, by {name}.", coverage, height=height),
    ]


def model_sections(model: Any) -> list[Section]:
    """Whatever the model can say of itself."""
    charts = []
    if hasattr(model, "component_names_"):
        caption, height = "Each prediction is a mixture of these components.", weights_height(model)
        charts = [chart(caption, lambda ax: plots.weights(model, ax=ax), wide=True, height=height)]
    summary = str(model.summary()) if hasattr(model, "summary") else ""
    sections = [Section("Model", charts=charts, verbatim=summary)] if charts or summary else []
    if effects := model.effects() if hasattr(model, "effects") else None:
        sections.append(_effects_section(effects))
    return sections


def _effects_section(effects: dict[Any, Any]) -> Section:
    shown = list(effects)[:_MOST_EFFECTS]

    def draw(column: Any, on: str, ax: Axes) -> None:
        # One range for all columns, so that a small effect looks small.
        heights = np.concatenate([getattr(effects[each], on) for each in shown])
        margin = 0.05 * np.ptp(heights)
        varies = margin > 1e-9 * abs(heights).max()
        limits = (heights.min() - margin, heights.max() + margin) if varies else None
        plots.effects(effects, column, on=on, limits=limits, ax=ax)

    charts = [
        chart(
            f"The {on} against {column}.",
            partial(draw, column, on),
            height=effects_height(effects[column]),
        )
        for column in shown
        for on in ("centre", "spread")
    ]
    text = (
        "Each plot varies one column and averages over typical values of the others. The centre "
        "is where the prediction lies, and the spread is how far from there the outcome falls on "
        "average. These describe the model, not causes."
    )
    return Section("Effects", text, charts=charts)
