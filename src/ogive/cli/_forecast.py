"""`ogive forecast`: series in, forecasts and a report out."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from ogive.cli import _options as shared
from ogive.cli._first_run import compiling_ahead
from ogive.cli._outputs import MODEL, OWN_REPORT, REPORT, TABLE, check_destination
from ogive.cli._terminal import note, progress, say, say_file


def forecast(
    data: shared.Data,
    horizon: Annotated[int, typer.Option(min=1, metavar="N", help="How many steps to forecast.")],
    time: Annotated[
        str, typer.Option(metavar="COLUMN", help="The dates, or whole numbers that count steps.")
    ] = "ds",
    target: Annotated[
        str, typer.Option("--target", "-t", metavar="COLUMN", help="What to forecast.")
    ] = "y",
    series: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What tells series apart. Default: unique_id, if any."),
    ] = None,
    future: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The covariates for the steps ahead.")
    ] = None,
    past: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Covariates that --future does not give."),
    ] = None,
    ignore: shared.Ignore = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=f"{shared.TABLE_ENDINGS} Default: print CSV."
        ),
    ] = None,
    quantiles: Annotated[
        str, typer.Option("--quantiles", "-q", metavar="LEVELS", help="The quantiles to give.")
    ] = "0.1,0.5,0.9",
    backtest: Annotated[
        bool, typer.Option("--backtest", help="Also score forecasts from past origins.")
    ] = False,
    windows: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many origins. Default: up to 3.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML page. Default: beside --output, if given."),
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the forecaster.")] = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = None,
    sheet: shared.Sheet = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Forecast one series or many from a table with a row for each time.

    Other columns are covariates. Without --future, they count as known only for the past.
    """
    if not (levels := shared.levels(quantiles, "--quantiles")):
        raise typer.BadParameter("--quantiles needs at least one level.")
    from ogive.frames import check_output, write_table

    page = report or (output and output.with_suffix(".html"))
    if output:
        check_output(output, ["mean"])
    outputs = [(output, TABLE), (page, REPORT if report else OWN_REPORT), (save, MODEL)]
    paths = [path.resolve() for path, _ in outputs if path]
    if len(set(paths)) < len(paths):
        raise typer.BadParameter("--output, --report and --save must name different files.")
    for path, kind in outputs:
        if path:
            check_destination(path, kind, data, future)

    with progress("reading") as show, compiling_ahead(jobs):
        from ogive.cli._inputs import listed_columns, opened
        from ogive.cli._surprises import Surprises
        from ogive.forecasting import Forecaster
        from ogive.report import write_forecast_report

        with opened(data, sheet, decimal, dates) as table:
            time, target = table.find(time), table.find(target)
            series = table.find(series or "unique_id") if series or "unique_id" in table else None
            unused = {time, target, series, *listed_columns(table, ignore)}
            covariates = [name for name in table.names if name not in unused]
            past = listed_columns(table, past) if future else covariates
            keys: dict[str, Any] = {time: None} | ({series: "text"} if series else {})
            history = table.read(keys | {target: "number"} | dict.fromkeys(covariates))
        model = Forecaster(
            horizon,
            series=series,
            time=time,
            target=target,
            past=past,
            random_state=seed,
            n_jobs=jobs,
        )
        part, plan = 0.5 if backtest or windows else 1.0, None
        model.fit(history, progress=lambda stage, done: show(stage, 0.9 * part * done))
        if future:
            with opened(future, None, decimal, dates) as table:
                ahead = [each for each in model.layout_.covariates if each.role == "ahead"]
                kinds = {each.name: "text" if each.is_category else each.kind for each in ahead}
                plan = table.read(keys | kinds)
        surprises, result = Surprises(), None
        with surprises.watching():
            forecasts = model.predict(plan, levels)
        with Surprises().watching():
            if backtest or windows:
                result = model.backtest(
                    history, windows, progress=lambda stage, done: show(stage, 0.45 + 0.45 * done)
                )
            if page:
                show("Drawing", 0.9)
                write_forecast_report(model, page, plan, backtest=result, source=data.name)

    times = forecasts[time]
    if times.dtype.kind == "M" and (times == times.astype("datetime64[D]")).all():
        forecasts[time] = times.astype("datetime64[D]")
    elif times.dtype == object:  # with a zone, which the clock and its offset keep
        forecasts[time][:] = [moment.isoformat() for moment in times]
    if save:
        model.save(save)
    with tempfile.TemporaryDirectory() as folder:
        write_table(forecasts, written := output or Path(folder, "forecasts.csv"))
        if not output:
            say_file(written)
    tell = say if output else note
    tell(model.summary())
    if result is not None:
        tell(f"\n{result.summary()}")
    for line in surprises.notes():
        note(line)
    if files := [str(path) for path, _ in outputs if path]:
        note(f"Wrote {', '.join(files)}.")
