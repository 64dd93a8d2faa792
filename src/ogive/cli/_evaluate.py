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
    event: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="1 at an event, 0 if censored. Default: as in fit."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML page with plots.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMNS", help="Break the results down by these. Default: the model's columns."
        ),
    ] = None,
    weights: shared.Weights = None,
    weighting: Annotated[
        shared.Weighting,
        typer.Option(help="Whether a weight is a row's importance, or a count of cases."),
    ] = shared.Weighting.RELATIVE,
    skip_missing: shared.SkipMissing = False,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Score a model on rows that it has not seen: CRPS, coverage, actual against expected."""
    if report:
        check_destination(report, REPORT, model_path, data)
    with progress("scoring"):
        from ogive.cli._inputs import (
            as_rows,
            feature_kinds,
            listed_columns,
            load_model,
            opened,
            read_examples,
        )
        from ogive.cli._surprises import Surprises
        from ogive.report import evaluate as score

        model = load_model(model_path)
        target = target or getattr(model, "target_name_", None)
        if not target:
            raise ValueError(f"{model_path} does not record its target. Name it with --target.")
        event = event or getattr(model, "event_name_", None)
        if not event and hasattr(model, "follow_up_"):
            raise ValueError(f"{model_path} is of censored times. Name the events with --event.")
        with opened(data, sheet, decimal, dates) as table:
            target, weights = table.find(target), weights and table.find(weights)
            event = event and table.find(event)
            kinds = feature_kinds(model, table, filter(None, [target, weights, event]))
            groups = listed_columns(table, by)
            if event in groups:
                raise ValueError(f"--by cannot name {event!r}, which is part of the outcome.")
            if target in groups:
                raise ValueError(
                    f"--by cannot name the target, {target!r}: even a right model expects too "
                    "little of the rows that turned out high."
                )
            own = {table.find(name): name for name in kinds if name in table}
            extra = dict.fromkeys(name for name in groups if name not in own)
            examples = read_examples(table, kinds | extra, target, weights, skip_missing, event)
        columns = {name: examples.columns[name] for name in kinds}
        shown = {name: examples.columns[own.get(name, name)] for name in groups}
        surprises = Surprises()
        surprises.count(columns)
        with surprises.watching():
            evaluation = score(
                model,
                as_rows(model, columns),
                examples.y,
                examples.weights,
                weighting=weighting.value,
                event=examples.event,
                by=shown or (None if hasattr(model, "feature_names_in_") else columns),
            )
        if report:
            source = "standard input" if str(data) == "-" else data.name
            with Surprises().watching():  # these rows have been counted already
                evaluation.write_report(report, target=target, source=source)
    for surprise in surprises.notes():
        note(surprise)
    say(evaluation.text(groups or None))
    if report:
        note(f"Wrote {report}.")
