"""`ogive fit`: a table in, a saved model out."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ogive.cli import _options as shared
from ogive.cli._first_run import compiling_ahead
from ogive.cli._outputs import MODEL, check_destination
from ogive.cli._terminal import note, progress, say

_SHOWN_NAMES = 8


class Experts(StrEnum):
    AUTO = "auto"
    ADDITIVE = "additive"


def fit(
    data: shared.Data,
    target: Annotated[
        str, typer.Option("--target", "-t", metavar="COLUMN", help="What to predict.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ],
    exposure: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The mean is proportional to this column.")
    ] = None,
    increasing: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="The mean never falls with these.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="The mean never rises with these.")
    ] = None,
    event: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The target is a time. This is 1 at an event, 0 if censored."
        ),
    ] = None,
    ignore: shared.Ignore = None,
    ids: Annotated[
        list[str] | None,
        typer.Option(
            "--id", metavar="COLUMNS", help="The same, but predict copies them to its output."
        ),
    ] = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Columns of labels that look like whole numbers."),
    ] = None,
    weights: shared.Weights = None,
    weighting: Annotated[
        shared.Weighting,
        typer.Option(help="Whether --weights are relative, or say how many times each row occurs."),
    ] = shared.Weighting.RELATIVE,
    groups: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Keep each group's rows together in validation."),
    ] = None,
    time_ordered: Annotated[
        bool, typer.Option("--time-ordered", help="Validate each row on those above it only.")
    ] = False,
    experts: Annotated[
        Experts, typer.Option(help="With additive, every part of the model can be read.")
    ] = Experts.AUTO,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    skip_missing: shared.SkipMissing = False,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Fit a model to a table, save it, and print its summary.

    Options that take COLUMNS can be repeated, or given several names between commas.
    """
    if groups and time_ordered:
        raise typer.BadParameter("--groups and --time-ordered cannot be combined.")
    check_destination(output, MODEL, data)
    with progress("reading") as show, compiling_ahead(jobs):
        from ogive.cli._inputs import listed_columns, opened, read_examples
        from ogive.cli._surprises import look_alikes
        from ogive.columns import read_labels

        with opened(data, sheet, decimal, dates) as table:
            target = table.find(target)
            weights, groups, event = (n and table.find(n) for n in (weights, groups, event))
            ids, labels = listed_columns(table, ids), listed_columns(table, text)
            if groups and groups in (target, weights, event):
                raise ValueError(f"Column {groups!r} cannot also be the groups.")
            unused = {target, weights, groups, event, *ids, *listed_columns(table, ignore)}
            kinds = {n: "text" if n in labels else None for n in table.names if n not in unused}
            if not kinds:
                raise ValueError(f"No column of {table.label} is left to learn from.")
            exposure = exposure and table.find(exposure)
            rising, falling = listed_columns(table, increasing), listed_columns(table, decreasing)
            if both := [name for name in rising if name in falling]:
                raise ValueError(f"Column {both[0]!r} cannot be both increasing and decreasing.")
            monotone = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)
            for name in filter(None, [exposure, *monotone]):
                if name not in kinds:
                    raise ValueError(f"Column {name!r} is not among the columns to learn from.")
            kinds |= {exposure: "number"} if exposure else {}
            wanted = kinds | {groups: "text"} if groups else kinds
            examples = read_examples(table, wanted, target, weights, skip_missing, event)

        from ogive.tabular import DistributionRegressor

        model: Any = DistributionRegressor(
            experts=experts.value, weighting=weighting.value, random_state=seed, n_jobs=jobs
        )
        model.set_params(exposure=exposure, monotone=monotone or None)
        if time_ordered:
            from sklearn.model_selection import TimeSeriesSplit

            model.set_params(cv=TimeSeriesSplit())
        membership = read_labels(examples.columns.pop(groups), groups).codes if groups else None
        model.fit(
            examples.columns,
            examples.y,
            examples.weights,
            groups=membership,
            event=examples.event,
            progress=show,
        )
        model.target_name_, model.id_names_ = target, ids
        if event:
            model.event_name_ = event
        model.save(output)
    note(_describe_columns(model.column_kinds_))
    for doubt in look_alikes(examples.columns, model.column_kinds_):
        note(doubt)
    say(model.summary())
    note(f"Saved {output}.")


def _describe_columns(kinds: dict[str, str]) -> str:
    parts = []
    for kind in dict.fromkeys(kinds.values()):
        names = [name for name in kinds if kinds[name] == kind]
        more = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
        parts.append(f"Read as {kind}: {', '.join(names[:_SHOWN_NAMES])}{more}.")
    return "\n".join(parts)
