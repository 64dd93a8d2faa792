"""`ogive backtest`: pool every past round with what was known then, and score the result."""

from pathlib import Path
from typing import Annotated

import typer

from ogive.cli._outputs import OWN_REPORT, REPORT, check_destination
from ogive.cli._pool_options import STANDARD_INPUT, PoolOptions, option, with_pool_options
from ogive.cli._terminal import note, progress, say


@with_pool_options
def backtest(
    options: PoolOptions,
    reference: Annotated[
        str | None, option("MODEL", "The model to compare with. It is no member.")
    ] = None,
    vintages: Annotated[
        Path | None,
        option("FILE", "The observations as they stood on each as_of date, to learn from."),
    ] = None,
    report: Annotated[
        Path | None, option("FILE", "Default: the output's name, ending in .html.")
    ] = None,
) -> None:
    """Test the pool on past rounds against simpler ensembles, and write a report."""
    levels, output = options.levels(), options.output
    inputs, kind = options.check_files(vintages), REPORT if report else OWN_REPORT
    report = report or output.with_suffix(".html")
    if report.resolve() == output.resolve():
        raise typer.BadParameter("--report and --output must be different files.")
    check_destination(report, kind, *inputs)
    with progress("reading") as show:
        from ogive import pooling
        from ogive.report import write_backtest_report

        versions = options.read_truth(vintages) if vintages else None
        hub = options.read(versions)
        if output.exists() and options.model_written_to(hub):
            raise ValueError(f"Cannot write {output}: it is also an input. Choose another name.")
        result = pooling.backtest(
            hub,
            reference=reference,
            pool=options.pool(),
            vintages=versions,
            lag=options.lag,
            levels=levels,
            sample_weight=options.weights,
            progress=show,
        )
        show("writing", 0.85)
        pooling.write_forecasts(result.pooled(), output)
        source = "" if options.forecasts == STANDARD_INPUT else options.forecasts.resolve().name
        write_backtest_report(result, report, source=source)
    for line in result.notes:
        note(line)
    say(result.summary())
    note(f"Wrote {output} and {report}.")
