"""`ogive pool`: one round's submission."""

from typing import Annotated

import typer

from ogive.cli._pool_options import PoolOptions, option, with_pool_options
from ogive.cli._terminal import note, progress, say


@with_pool_options
def pool(
    options: PoolOptions,
    date: Annotated[
        str | None, option("DATE", "The date or name of the round to pool. Default: the last.")
    ] = None,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Write one target's quantiles, whatever a hub requires."),
    ] = False,
) -> None:
    """Pool one round of many models' forecasts, with weights learnt from earlier rounds."""
    levels = options.levels()
    options.check_files()
    with progress("pooling"):
        from ogive.pooling import write_submission

        is_hub = options.is_hub()
        written = write_submission(
            options.forecasts if is_hub else options.read(),
            options.output,
            pool=options.pool(),
            date=date,
            target=options.target,
            truth=options.read_truth(options.truth) if is_hub and options.truth else None,
            lag=options.lag,
            sample_weight=options.weights,
            levels=levels,
            partial=partial,
            decimal=options.decimal,
            dates=options.dates,
        )
    for line in written.notes:
        note(line)
    for target, summary in written.summaries.items():
        say(f"{target}: {summary}" if len(written.summaries) > 1 else summary)
    note(f"Wrote {written.n_rows:,} rows for the round of {written.round} to {options.output}.")
