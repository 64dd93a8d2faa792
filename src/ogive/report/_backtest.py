"""The page that `ogive backtest` writes."""

import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.report._page import Chart, Section, Table, chart, write_page

if TYPE_CHECKING:
    from ogive.pooling import Backtest

_MOST_FANS = 6


def write_backtest_report(
    result: "Backtest", path: str | os.PathLike[str], *, source: str = ""
) -> None:
    """Write one HTML page: scores, weights over time, skill by task, calibration and fan charts.

    >>> import pathlib, tempfile
    >>> from ogive.distributions import Normal
    >>> from ogive.pooling import Forecasts, backtest
    >>> batch, rounds = Normal(np.zeros((4, 2)) + [0, 3]), {"round": [1, 2, 3, 4]}
    >>> result = backtest(Forecasts.from_batch(batch, tasks=rounds), np.zeros(4))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_backtest_report(result, page := pathlib.Path(folder, "backtest.html"))
    ...     "Weights over time" in page.read_text("utf-8")
    True
    """
    from ogive import plots

    def draw(plot: Any, *arguments: Any, **where: Any) -> Any:
        return lambda ax: plot(result, *arguments, ax=ax, **where)

    series = [name for name in result.forecasts.series_columns if _count(result, name) > 1]
    by_round = str(result.forecasts.round_column)
    columns = [name for name in ("horizon", *series) if _count(result, name) > 1] + [by_round]
    # Charts with few groups stand side by side, in pairs.
    narrow = [name for name in columns if _count(result, name) <= 12]
    narrow = narrow[: len(narrow) // 2 * 2]
    skill = [
        chart(f"By {name}.", draw(plots.skill_by, name), wide=name not in narrow)
        for name in dict.fromkeys([*narrow, *columns])
    ]
    calibration = chart(
        "Below zero, the quantile was too low. A curve that falls from left to right shows "
        "forecasts that are too narrow, and one that rises too wide.",
        draw(plots.quantile_calibration),
        wide=True,
    )
    weights = chart("Each round's weights.", draw(plots.weights_over_time), wide=True, height=3.8)
    sections = [
        Section(
            "Scores",
            f"{result.verdict} {result.against_best} "
            "The weighted interval score (WIS) is in the outcome's units, and "
            "lower is better. Coverage is the percentage of outcomes inside the central interval.",
            [Table(*result.table())],
        ),
        Section(
            "Weights over time",
            "A round's weights come only from outcomes that were known by then.",
            charts=[weights],
        ),
        Section(
            "Skill",
            f"Below the line, a method did better than the baseline, {result.baseline}.",
            charts=skill,
        ),
        Section("Calibration", charts=[calibration]),
        Section("Forecasts", "The trained pool and what happened.", charts=_fans(result, series)),
        Section(
            "Members",
            "Relative skill compares each member with every other on the tasks that the two share. "
            f"It is 1 for {result.baseline}, and lower is better.",
            [Table(*result.member_table())],
        ),
    ]
    if result.notes:
        sections.append(Section("Notes on the input", " ".join(result.notes)))
    targets = result.forecasts.tasks["target"].used() if "target" in result.forecasts.tasks else []
    subject = targets[0] if len(targets) == 1 else source
    title = f"Backtest of {subject}" if subject else "Backtest"
    write_page(path, title, f"{source}{': ' if source else ''}{result.scope()}", sections)


def _count(result: "Backtest", column: str) -> int:
    tasks = result.forecasts.tasks
    return len(tasks[column][result.scored].used()) if column in tasks else 0


def _fans(result: "Backtest", series: list[str]) -> list[Chart]:
    """The series with the largest outcomes, each at a near and a far horizon."""
    from ogive import plots

    def draw(where: dict[str, Any], ax: Any) -> None:
        plots.pooled_fan_chart(result, ax=ax, **where)

    tasks = result.forecasts.tasks
    sizes: dict[tuple[str, ...], float] = {}
    for row in np.flatnonzero(result.scored):
        labels = tuple(tasks[name].label(row) for name in series)
        sizes[labels] = sizes.get(labels, 0.0) + abs(result.y[row])
    leads: list[dict[str, str]] = [{}]
    if "horizon" in tasks:
        used = tasks["horizon"][result.scored].used()
        ahead = [label for label in used if not label.startswith("-")] or used
        leads = [{"horizon": label} for label in dict.fromkeys([ahead[0], ahead[-1]])]
    charts = []
    for labels in sorted(sizes, key=sizes.__getitem__, reverse=True)[: _MOST_FANS // len(leads)]:
        for lead in leads:
            where = dict(zip(series, labels, strict=True)) | lead
            caption = (
                ", ".join(f"{name} {label}" for name, label in where.items())
                or "Intervals and outcomes"
            )
            # The tasks of a table need not make up series with one task in each round.
            with suppress(ValueError):
                charts.append(chart(f"{caption}.", partial(draw, where), wide=not where))
    return charts
