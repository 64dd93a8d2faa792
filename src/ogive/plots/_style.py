"""What the plots share. Nothing here changes Matplotlib's settings."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

MAIN = "#1f6aa5"
ACCENT = "#c8551b"
INK = "#222222"
MUTED = "#8a8a8a"


def prepared(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """The given axes or new ones, labelled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def literal(name: object, most: int = 44) -> str:
    """A user's name as a label: short, printable, and never parsed as mathematics."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text.replace("$", r"\$")


def with_others(bars: list[tuple[Any, float]], most: int) -> list[tuple[Any, float]]:
    """At most `most` of these names and lengths, of which the last sums up any that are left."""
    if len(bars) <= most:
        return bars
    rest = bars[most - 1 :]
    return [*bars[: most - 1], (f"{len(rest):,} others", sum(length for _, length in rest))]


def shorten_dates(ax: Axes) -> None:
    """If the x axis holds dates, label it so that they do not overlap."""
    if isinstance(locator := ax.xaxis.get_major_locator(), AutoDateLocator):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def legend_above(ax: Axes, *entries: Any, ncols: int = 6, height: float = 1.0) -> None:
    """A legend above the axes, where it can hide no data. `entries` are handles and labels."""
    ax.legend(
        *entries,
        loc="lower left",
        bbox_to_anchor=(0, height),
        ncols=ncols,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        handlelength=1.4,
        columnspacing=1.2,
    )
