"""`ogive tariff` and `ogive total`: a model's rating table, and the risk of a whole portfolio."""

from pathlib import Path
from typing import Annotated

import typer

from ogive.cli import _options as shared
from ogive.cli._outputs import TABLE, check_destination
from ogive.cli._terminal import note, progress, say


def tariff(
    model_path: shared.Model,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="A table of cells, to name its rarer labels."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=f"{shared.TABLE_ENDINGS} Default: show it."
        ),
    ] = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
) -> None:
    """List the rating factors of a model fitted with --experts additive and --exposure."""
    from ogive.cli._inputs import as_rows, feature_kinds, load_model, opened
    from ogive.tabular import FittedTable, rating_table

    if output:
        check_destination(output, TABLE, model_path, *([data] if data else []))
    model = load_model(model_path, only_to_predict=True)
    if not isinstance(model, FittedTable):
        raise ValueError(f"A rating table needs a table model, not a {type(model).__name__}.")
    rows = None
    if data:
        with opened(data, sheet, decimal, None) as cells:
            rows = as_rows(model, cells.read(feature_kinds(model, cells, ())))
    table = rating_table(model, rows)
    if output:
        table.to_csv(output)
        note(f"Saved {output}.")
    else:
        say(repr(table))


def total(
    model_path: shared.Model,
    data: shared.Data,
    levels: Annotated[
        str, typer.Option("--quantiles", "-q", metavar="LEVELS", help="The levels of VaR and CVaR.")
    ] = "0.5,0.9,0.99,0.995",
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Print, as CSV, the mean, VaR and CVaR of the sum of a table's outcomes.

    Rows are taken as independent. LEVELS are numbers between commas.
    """
    wanted = shared.levels(levels, "--quantiles")
    from ogive._estimator import has_cautious_tails, predicted_means
    from ogive.cli._inputs import as_rows, feature_kinds, load_model, opened
    from ogive.cli._surprises import Surprises
    from ogive.distributions import concatenate

    model, surprises, parts = load_model(model_path, only_to_predict=True), Surprises(), []
    mean, factor, shift = 0.0, 1.0, 0.0
    with opened(data, sheet, decimal, dates) as table:
        with progress("predicting"), surprises.watching():
            for batch in table.batches(feature_kinds(model, table, ())):
                surprises.count(batch)
                X = as_rows(model, batch)
                parts.append(model.predict_distribution(X))
                mean += predicted_means(model, X, parts[-1]).sum()
            rows = concatenate(parts)
            dist = rows.total()
        table.notes += surprises.notes()
        if end := getattr(model, "follow_up_", None):
            table.notes.append(f"Follow-up ended at {end:g}, so these totals are an extrapolation.")
        if has_cautious_tails(model):
            cautious = rows.mean().sum()
            if rows.ppf(0).min() >= 0 and cautious > 0:  # a shift could make amounts negative
                factor = mean / cautious
            else:
                shift = mean - cautious
            table.notes.append(
                "A conformal model's tails are cautious, so the total was moved to the sum of the "
                "means that ogive predict gives. The guarantee does not cover it."
            )
    say("measure,level,value")
    say(f"rows,,{len(rows)}\nmean,,{mean:.8g}\nstd,,{factor * dist.std():.6g}")
    for name in ("value_at_risk", "cvar"):
        for level in wanted:
            say(f"{name},{level!r},{factor * getattr(dist, name)(level) + shift:.8g}")
    note("Rows are taken as independent, so shocks that strike many at once are left out.")
