"""What the experiments share: their steps, their tables and their plots."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ogive._files import atomic_path
from ogive.frames import write_table

Row: TypeAlias = dict[str, Any]


class Step(NamedTuple):
    """A piece of work that depends on no other. `is_small` says that its matrices are."""

    label: str
    run: Callable[[], list[Row]]
    is_small: bool = True


@dataclass(frozen=True)
class Result:
    """The `rows` of an experiment's table, its plot, and a few lines that say what came out."""

    rows: list[Row]
    figure: Figure
    summary: str

    @property
    def table(self) -> dict[str, np.ndarray]:
        """The rows as columns."""
        return {name: column(self.rows, name) for name in self.rows[0]}

    def write(self, folder: Path, name: str) -> None:
        """Write NAME.csv and NAME.png."""
        write_table(self.table, table := folder / f"{name}.csv")
        # By this mark the command knows both files as its own, and so may replace them.
        mark = f"ogive {hashlib.sha256(table.read_bytes()).hexdigest()}"
        with atomic_path(folder / f"{name}.png") as draft:
            self.figure.savefig(draft, dpi=130, metadata={"Source": mark})


def column(rows: Iterable[Row], name: str) -> np.ndarray:
    """One entry of each row."""
    return np.array([row[name] for row in rows])


def where(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    """The rows with these entries."""
    return [row for row in rows if wanted.items() <= row.items()]


def distinct(rows: Iterable[Row], name: str) -> list[Any]:
    """The values of an entry, in the order first seen."""
    return list(dict.fromkeys(row[name] for row in rows))


def averaged(rows: Iterable[Row], measures: Sequence[str]) -> list[Row]:
    """Pool the rows that agree on all but `measures`: each gets its mean, and its sd beside it."""
    trials = defaultdict(list)
    for row in rows:
        key = tuple(item for item in row.items() if item[0] not in measures)
        trials[key].append([row[name] for name in measures])
    pooled = []
    for key, values in trials.items():
        row = dict(key, trials=len(values))
        for name, sample in zip(measures, np.transpose(values), strict=True):
            row[name] = float(sample.mean())
            row[f"{name}_sd"] = float(sample.std(ddof=1)) if sample.size > 1 else np.nan
        pooled.append(row)
    return pooled


def exponent(rows: list[Row], x: str, y: str = "error") -> float:
    """The slope of the least-squares line through log y against log x."""
    return float(np.polyfit(np.log(column(rows, x)), np.log(column(rows, y)), 1)[0])


def panels(title: str, rows: int, columns: int, width: float = 5.2) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot knows nothing of, so no window opens."""
    figure = Figure((width * columns, 3.8 * rows + 0.3), layout="constrained")
    figure.suptitle(title)
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def band(ax: Axes, rows: list[Row], x: str, y: str, **style: Any) -> None:
    """A line through the means, shaded to one standard deviation."""
    places, means, spreads = (column(rows, name) for name in (x, y, f"{y}_sd"))
    (line,) = ax.plot(places, means, **style)
    # The floor keeps the band on a log axis.
    low = np.maximum(means - spreads, means / 10)
    ax.fill_between(places, low, means + spreads, color=line.get_color(), alpha=0.12, linewidth=0)
