"""`ogive reproduce`: a published figure or table, run again."""

from pathlib import Path
from typing import Annotated

import typer

from ogive.cli._outputs import check_destination, own_experiment
from ogive.cli._terminal import note, progress, say
from ogive.experiments import EXPERIMENTS
from ogive.experiments import reproduce as run

# Click leaves a paragraph unwrapped if it starts with \b.
_CHOICES = "\b\nExperiments:\n" + "\n".join(f"  {k:<18}{v}" for k, v in EXPERIMENTS.items())


def reproduce(
    name: Annotated[str, typer.Argument(metavar="NAME", help="One of the experiments above.")],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder for NAME.csv and NAME.png."),
    ] = Path(),
    quick: Annotated[
        bool, typer.Option("--quick", help="Use fewer trials and smaller sizes.")
    ] = False,
) -> None:
    name = name.lower()
    if name not in EXPERIMENTS:
        raise typer.BadParameter(f"NAME must be one of {', '.join(EXPERIMENTS)}, got {name!r}.")
    table, plot = output / f"{name}.csv", output / f"{name}.png"
    if output.is_dir():
        for path in (plot, table):
            check_destination(path, own_experiment(plot))
    with progress("starting") as show:
        result = run(name, output, quick=quick, progress=show)
    say(result.summary)
    note(f"Wrote {table} and {plot}.")


reproduce.__doc__ = f"Run a published experiment again, and write its plot and table.\n\n{_CHOICES}"
