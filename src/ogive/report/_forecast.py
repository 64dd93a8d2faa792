"""The page that `ogive forecast` writes."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive._typing import Rows
from ogive.report._page import Section, Table, chart, write_page

if TYPE_CHECKING:
    from ogive.forecasting import Forecaster, SeriesBacktest

_MOST_FANS = 8


def write_forecast_report(
    model: "Forecaster",
    path: str | os.PathLike[str],
    future: Rows | None = None,
    *,
    backtest: "SeriesBacktest | None" = None,
    source: str = "",
) -> None:
    """Write one HTML page: fan charts of the largest series, a backtest if given, and the model.

    >>> import pathlib, tempfile
    >>> from ogive import Forecaster
    >>> model = Forecaster(horizon=2).fit({"ds": [1, 2, 3, 4], "y": [5.0, 7.0, 6.0, 8.5]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_forecast_report(model, page := pathlib.Path(folder, "forecast.html"))
    ...     "Forecast of y" in page.read_text("utf-8")
    True
    """
    from ogive import plots

    def draw(plot: Any, *arguments: Any) -> Any:
        return lambda ax: plot(*arguments, ax=ax)

    history, target = model.history_, model.layout_.target
    sizes = np.add.reduceat(np.abs(np.nan_to_num(history.y)), history.bounds[:-1]) / history.lengths
    keys = [history.keys[place] for place in np.argsort(-sizes, kind="stable")[:_MOST_FANS]]
    fans = [
        chart(
            key or target,
            draw(plots.forecast_chart, model, key or None, future),
            wide=len(keys) == 1,
        )
        for key in keys
    ]
    text = "The median, and central intervals that should hold 50%, 80% and 95% of outcomes."
    if len(history) > len(keys):
        text += f" These are the {len(keys)} largest of {len(history):,} series."
    sections = [Section("Forecasts", text, charts=fans)]
    if backtest is not None:
        charts = [
            chart(caption, draw(plots.scores_by_step, backtest, measure))
            for measure, caption in (
                ("wql", "Loss, beside the best local model and seasonal naive."),
                ("coverage", "Coverage. The dotted lines are what the intervals claim."),
            )
        ]
        text = (
            f"{backtest.scope()} Each used only what was known by then. The weighted quantile "
            "loss (WQL) is about the typical error as a share of the outcomes, and lower is better."
        )
        tables = [Table(header, _aligned(rows)) for header, rows in backtest.tables()]
        sections.append(Section("Backtest", text, tables, charts))
    sections.append(Section("Model", verbatim=model.summary()))
    scope = f"{len(history):,} series, {model.model_.horizon:,} steps of {model.frequency_} ahead."
    write_page(path, f"Forecast of {target}", f"{source}: {scope}" if source else scope, sections)


def _aligned(rows: list[list[Any]]) -> list[list[str]]:
    """Rows of a label and rounded numbers as text, with as many decimals all down a column."""
    labels, *columns = zip(*rows, strict=True)
    texts = [labels]
    for column in columns:
        places = max(len(np.format_float_positional(cell).partition(".")[2]) for cell in column)
        texts.append(tuple(f"{cell:,.{places}f}" for cell in column))
    return [list(row) for row in zip(*texts, strict=True)]
