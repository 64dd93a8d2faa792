"""`ogive evaluate`: score a model on rows whose outcome is known."""

from pathlib import Path
from typing import Annotated

import typer

from ogive.cli import _options as shared
from ogive.cli._outputs import REPORT, check_destination
from ogive.cli._terminal import note, progress, say


def evaluate(
    model_path: shared.Model,
    data: shared.Data,
    target: Annotated[
        str | None,
        typer.Option("--target", "-t", metavar="COLUMN", help="Default: the one named in fit."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML page with plots.")
    ] = None,
    weights: shared.Weights = None,
    skip_missing: shared.SkipMissing = False,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Score a model on rows that it has not seen: CRPS, errors and coverage."""
    if report:
        check_destination(report, REPORT, model_path, data)
    with progress("scoring"):
        from ogive.cli._inputs import as_rows, feature_kinds, load_model, opened, read_examples
        from ogive.cli._surprises import Surprises
        from ogive.report import evaluate as score

        model = load_model(model_path)
        target = target or getattr(model, "target_name_", None)
        if not target:
            raise ValueError(f"{model_path} does not record its target. Name it with --target.")
        with opened(data, sheet, decimal, dates) as table:
            target, weights = table.find(target), weights and table.find(weights)
            kinds = feature_kinds(model, table, [target, weights] if weights else [target])
            examples = read_examples(table, kinds, target, weights, skip_missing)
        surprises, rows = Surprises(), as_rows(model, examples.columns)
        surprises.count(examples.columns)
        with surprises.watching():
            evaluation = score(model, rows, examples.y, examples.weights)
        if report:
            evaluation.write_report(
                report, target=target, source="standard input" if str(data) == "-" else data.name
            )
    for surprise in surprises.notes():
        note(surprise)
    say(evaluation)
    if report:
        note(f"Wrote {report}.")
