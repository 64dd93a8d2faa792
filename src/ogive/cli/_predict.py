"""`ogive predict`: a model and new rows in, a table of their means and quantiles out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ogive.cli import _options as shared
from ogive.cli._outputs import TABLE, check_destination
from ogive.cli._terminal import progress, say_file


def predict(
    model_path: shared.Model,
    data: shared.Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=f"{shared.TABLE_ENDINGS} Default: print CSV."
        ),
    ] = None,
    quantiles: Annotated[
        str, typer.Option("--quantiles", "-q", metavar="LEVELS", help="The quantiles to give.")
    ] = "0.05,0.5,0.95",
    above: Annotated[
        str | None, typer.Option(metavar="VALUES", help="Add the chance of exceeding each value.")
    ] = None,
    cvar: Annotated[
        str | None, typer.Option(metavar="LEVELS", help="Add the mean above each quantile.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each column's share of the mean.")
    ] = False,
    ids: Annotated[
        list[str] | None,
        typer.Option(
            "--id", metavar="COLUMNS", help="Columns to copy. Default: those named in fit's --id."
        ),
    ] = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Predict the mean and quantiles of each row of a table.

    LEVELS and VALUES are numbers between commas. The table may be larger than memory.
    """
    levels, tails = shared.levels(quantiles, "--quantiles"), shared.levels(cvar, "--cvar")
    thresholds = shared.numbers(above, "--above")
    names = ["mean", *_named("q", levels), *_named("p_above_", thresholds), *_named("cvar", tails)]
    from ogive._estimator import has_cautious_tails, predicted_means
    from ogive.cli._inputs import as_rows, feature_kinds, listed_columns, load_model, opened
    from ogive.cli._surprises import Surprises
    from ogive.frames import check_output, write_beside

    if output:
        check_output(output, names)
        check_destination(output, TABLE, model_path, data)
    model = load_model(model_path, only_to_predict=True)
    # A model of censored times says where its extrapolation starts.
    ends = [model.follow_up_] if hasattr(model, "follow_up_") else []
    names += ["restricted_mean", "p_past_follow_up"] * len(ends)
    if explain:
        if not hasattr(model, "explain"):
            raise ValueError(f"--explain needs a table model, not a {type(model).__name__}.")
        names += ["baseline", *(f"from_{name}" for name in model.column_kinds_)]
    surprises = Surprises()
    with opened(data, sheet, decimal, dates) as table:
        remembered = [name for name in getattr(model, "id_names_", ()) if name in table]
        carried = listed_columns(table, ids or remembered)
        kinds = feature_kinds(model, table, carried)
        destination = output or table.database.folder / "predictions.csv"
        with progress("checking") as show, surprises.watching():

            def predictions() -> Iterator[list[Any]]:
                done = 0
                for batch in table.batches(kinds):
                    show("predicting", done / table.n_rows)
                    surprises.count(batch)
                    rows = as_rows(model, batch)
                    dist = model.predict_distribution(rows)
                    done += dist.shape[0]
                    yield [
                        predicted_means(model, rows, dist),
                        *dist.quantiles(levels).T,
                        *map(dist.sf, thresholds),
                        *map(dist.cvar, tails),
                        *map(dist.restricted_mean, ends),
                        *map(dist.sf, ends),
                        *(_shares(model, rows) if explain else ()),
                    ]

            write_beside(table, carried, names, predictions(), destination)
        table.notes += surprises.notes()
        table.notes += [
            f"Follow-up ended at {end:g}. Later times, and so the mean, are an extrapolation; "
            "restricted_mean is the mean up to then."
            for end in ends
        ]
        if tails and has_cautious_tails(model):
            table.notes.append(
                "A conformal model's tails are cautious, which raises CVaR for a skewed outcome."
            )
        if not output:
            say_file(destination)


def _shares(model: Any, rows: Any) -> list[Any]:
    import numpy as np

    parts = model.explain(rows)
    return [np.full(len(parts.values), parts.baseline), *parts.values.T]


def _named(prefix: str, values: list[float]) -> list[str]:
    return [f"{prefix}{value!r}".removesuffix(".0") for value in values]
