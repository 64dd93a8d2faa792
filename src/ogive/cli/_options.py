"""Arguments and options that several commands share, and their checks."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class Weighting(StrEnum):
    RELATIVE = "relative"
    FREQUENCY = "frequency"


TABLE_ENDINGS = "A .csv, .tsv, .parquet or .arrow."

Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A CSV, TSV, Parquet, Arrow or xlsx file, or - for standard input."
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that ogive saved.")]
Sheet = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The sheet to read. Default: the first with a table."),
]
Decimal = Annotated[
    DecimalMark | None, typer.Option(help="The decimal mark, if the file leaves it in doubt.")
]
Dates = Annotated[
    DateOrder | None, typer.Option(help="The order in dates, if the file leaves it in doubt.")
]
Weights = Annotated[str | None, typer.Option(metavar="COLUMN", help="How much each row counts.")]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMNS", help="Columns not to learn from.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Threads. Default: all cores.")]
SkipMissing = Annotated[
    bool, typer.Option("--skip-missing", help="Leave out the rows that have no target.")
]


def numbers(text: str | None, option: str) -> list[float]:
    """The finite numbers in a list such as "1,2.5"."""
    try:
        values = [float(item) for item in text.split(",")] if text else []
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise typer.BadParameter(f"{option} takes numbers between commas, got {text!r}.")
    return list(dict.fromkeys(values))


def levels(text: str | None, option: str) -> list[float]:
    """The probabilities in a list such as "0.05,0.95"."""
    values = numbers(text, option)
    if not all(0 < value < 1 for value in values):
        raise typer.BadParameter(f"{option} takes levels between 0 and 1, got {text!r}.")
    return values
