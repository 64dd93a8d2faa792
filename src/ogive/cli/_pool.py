"""`ogive pool`: one round's submission."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from ogive.cli._pool_options import PoolOptions, option, with_pool_options
from ogive.cli._terminal import note, progress, say

if TYPE_CHECKING:
    from ogive.pooling import Hub


@with_pool_options
def pool(
    options: PoolOptions,
    date: Annotated[str | None, option("DATE", "The round to pool. Default: the last.")] = None,
) -> None:
    """Pool one round of many models' forecasts, with weights learnt from earlier rounds."""
    levels = options.levels()
    options.check_files()
    with progress("reading") as show:
        from ogive.pooling import one_round, write_forecasts

        hub = _without_itself(options.read(), options)
        current, date = one_round(hub.forecasts, date)
        show("learning", 0.5)
        model = options.pool().fit(hub, sample_weight=options.weights, date=date, lag=options.lag)
        table = model.predict(current, levels)
        for name in current.rules.added_columns:
            del table[name]
        write_forecasts(table, options.output)
    for line in model.notes_:
        note(line)
    say(model.summary(current))
    note(f"Wrote {len(table['value']):,} rows for the round of {date} to {options.output}.")


def _without_itself(hub: "Hub", options: PoolOptions) -> "Hub":
    """A pool that is written into a model's folder of the hub must not pool its own files."""
    forecasts, itself = hub.forecasts, options.model_written_to(hub)
    if itself is None:
        return hub
    notes = [*forecasts.notes, f"{itself!r} is no member, as the output goes to its folder."]
    outsiders = (*forecasts.outsiders, itself)
    return hub._replace(forecasts=replace(forecasts, outsiders=outsiders, notes=notes))
