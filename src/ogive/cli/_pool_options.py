"""The options that `ogive pool` and `ogive backtest` share, and the inputs that they name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ogive.cli import _options as shared
from ogive.cli._outputs import TABLE, check_destination

if TYPE_CHECKING:
    from ogive.pooling import ForecastPool, Hub, Truth

STANDARD_INPUT = Path("-")


class Scale(StrEnum):
    RELATIVE = "relative"
    PLAIN = "plain"
    LOG = "log"


def option(metavar: str, text: str, *names: str) -> Any:
    """A short way to write an option with its placeholder and its help."""
    return typer.Option(*names, metavar=metavar, help=text)


@dataclass(frozen=True)
class PoolOptions:
    """Each field is one option of both commands."""

    forecasts: Annotated[
        Path,
        typer.Argument(metavar="FORECASTS", help="A hub's folder, or a long or wide table, or -."),
    ]
    output: Annotated[
        Path,
        option("FILE", "For the pooled forecasts: .csv, .parquet or .arrow.", "--output", "-o"),
    ]
    truth: Annotated[
        Path | None, option("FILE", "The observations. Default: the hub's or table's.")
    ] = None
    target: Annotated[
        str | None, option("NAME", "Default: the largest that takes quantiles.", "--target", "-t")
    ] = None
    exclude: Annotated[
        list[str] | None, option("PATTERN", "Models that are no members, as in 'FluSight-*'.")
    ] = None
    include: Annotated[
        list[str] | None, option("PATTERN", "Models that are members even so, such as the hub's.")
    ] = None
    quantiles: Annotated[
        str | None, option("LEVELS", "Such as 0.05,0.5,0.95. Default: the hub's, or the members'.")
    ] = None
    shrinkage: Annotated[
        float | None, option("NUMBER", "The pull to equal weights. Default: less as rounds pass.")
    ] = None
    max_members: Annotated[int | None, option("COUNT", "Give weight to at most this many.")] = None
    scale: Annotated[Scale, typer.Option(help="The scale on which errors count.")] = Scale.RELATIVE
    half_life: Annotated[
        float | None,
        option(
            "ROUNDS", "Halve a round's say after this many, or inf. Default: 10 weeks or rounds."
        ),
    ] = None
    no_screen: Annotated[
        bool, typer.Option("--no-screen", help="Keep forecasts that lie far from all the others.")
    ] = False
    weights: Annotated[
        Path | None, option("FILE", "A table of task columns and weight: how much each counts.")
    ] = None
    lag: Annotated[
        float | None, option("DAYS", "Use only what was known this long before a round's date.")
    ] = None
    tasks: Annotated[
        str | None, option("COLUMNS", "A table's task columns, between commas. Default: the rest.")
    ] = None
    round_column: Annotated[
        str | None, option("NAME", "A table's column for when each forecast was made.")
    ] = None
    date_column: Annotated[
        str | None, option("NAME", "A table's column for the date that a forecast is about.")
    ] = None
    series_columns: Annotated[
        str | None, option("COLUMNS", "A table's columns that tell series apart, between commas.")
    ] = None
    outcome_column: Annotated[
        str | None, option("NAME", "The column of outcomes, in the table or in --truth.")
    ] = None
    coverage: Annotated[
        float | None, option("SHARE", "Of columns such as yhat_lower and yhat_upper. Default: 0.8.")
    ] = None
    calibrate: Annotated[
        bool | None,
        typer.Option(
            "--calibrate/--no-calibrate",
            help="Learn to correct the members. Default: only points and raw ensembles.",
            show_default=False,
        ),
    ] = None
    decimal: shared.Decimal = None
    dates: shared.Dates = None

    def levels(self) -> Any:
        """The levels to write, or None for the usual ones."""
        return shared.levels(self.quantiles, "--quantiles") or None

    def check_files(self, vintages: Path | None = None) -> list[Path | None]:
        """Refuse, before any work, files that cannot be used. Returns the inputs."""
        from ogive.frames import check_output

        inputs = [self.forecasts, self.truth, self.weights, vintages]
        if inputs.count(STANDARD_INPUT) > 1:
            raise typer.BadParameter("Only one table can come from standard input.")
        check_output(self.output, ["value"])
        check_destination(self.output, TABLE, *inputs)
        if (self.forecasts / "target-data").resolve() in self.output.resolve().parents:
            raise ValueError(f"Cannot write {self.output}: it is among the hub's observations.")
        return inputs

    def model_written_to(self, hub: "Hub") -> str | None:
        """The model of the hub into whose folder the output goes, if any."""
        folder = self.output.resolve().parent
        is_in_hub = self.forecasts.resolve() in folder.parents
        return folder.name if is_in_hub and folder.name in hub.forecasts.models else None

    def pool(self) -> "ForecastPool":
        """A pool with the settings that the user gave."""
        from ogive.pooling import ForecastPool

        return ForecastPool(
            shrinkage="auto" if self.shrinkage is None else self.shrinkage,
            max_members=self.max_members,
            scale=str(self.scale),
            half_life="auto" if self.half_life is None else self.half_life,
            screen=not self.no_screen,
            exclude=_split_at_commas(self.exclude),
            include=_split_at_commas(self.include),
            calibrate="auto" if self.calibrate is None else self.calibrate,
        )

    def read_truth(self, path: Path) -> "Truth":
        """The observations in a file."""
        from ogive.pooling import Truth

        return Truth.from_table(
            path,
            date_column=self.date_column,
            outcome_column=self.outcome_column,
            decimal=self.decimal,
            dates=self.dates,
        )

    def is_hub(self) -> bool:
        """Whether the forecasts are a hub's folder, for which a table's options are refused."""
        named = ("tasks", "round_column", "date_column", "series_columns", "coverage")
        given = [name.replace("_", "-") for name in named if getattr(self, name)]
        if (is_hub := self.forecasts.is_dir()) and given:
            raise typer.BadParameter(
                f"--{given[0]} is for a table: a hub's tasks.json has its own."
            )
        return is_hub

    def read(self, vintages: "Truth | None" = None) -> "Hub":
        """The forecasts of one target, and the truth: the user's, their own, or else `vintages`."""
        from ogive.pooling import Hub, main_target, read_forecasts, read_hub

        stated: dict[str, Any] = {"decimal": self.decimal, "dates": self.dates}
        given = self.read_truth(self.truth) if self.truth else None
        if self.is_hub():
            forecasts, truth = read_hub(
                self.forecasts, self.target, truth=given, needs_truth=vintages is None, **stated
            )
        else:
            forecasts, truth = read_forecasts(
                self.forecasts,
                truth=given,
                round_column=self.round_column,
                date_column=self.date_column,
                series_columns=_split_at_commas([self.series_columns or ""]) or None,
                outcome_column=self.outcome_column,
                task_columns=_split_at_commas([self.tasks or ""]) or None,
                target=self.target,
                coverage=self.coverage,
                **stated,
            )
            forecasts = forecasts if self.target else main_target(forecasts)
        if not (truth := truth or vintages):
            raise ValueError("The table has no outcomes, so it needs --truth or --outcome-column.")
        return Hub(forecasts, truth)


def _split_at_commas(given: list[str] | None) -> list[str] | None:
    return given and [part for each in given for part in each.split(",") if part.strip()]


def with_pool_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `PoolOptions` in place of the command's first parameter."""
    common = inspect.signature(PoolOptions).parameters
    own = list(inspect.signature(command).parameters.values())[1:]
    forecasts, output, *optional = common.values()
    parameters = [forecasts, output, *own, *optional]

    def run(**given: Any) -> None:
        command(PoolOptions(**{name: given.pop(name) for name in common}), **given)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run
