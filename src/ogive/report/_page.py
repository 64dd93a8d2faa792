"""Any report: sections of text, tables and charts, in one HTML file that fetches nothing."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ogive import __version__
from ogive._files import atomic_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The browser sets the text, so that it can be in any script.
_SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ogive", "font.size": 9.5}


@dataclass(frozen=True)
class Table:
    """Cells of text. The first column is aligned to the left, and the others to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    wide: bool = False  # takes the page's width, as any of more than four columns does


@dataclass(frozen=True)
class Chart:
    """An image as a data URI. Make one with `chart`."""

    caption: str
    uri: str
    wide: bool


@dataclass(frozen=True)
class Section:
    """A heading, and what stands under it in this order. All of it is text, never markup."""

    heading: str
    text: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    verbatim: str = ""
    folded: Sequence[Table] = ()  # each shows only its first heading, until it is opened


def chart(
    caption: str, draw: "Callable[[Axes], object]", *, wide: bool = False, height: float = 3.2
) -> Chart:
    """Call `draw(ax)` on a figure of half the page's width, or all of it. `height` is in inches."""
    from matplotlib import style
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with style.context(["default", _SVG_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing|Matplotlib currently does not")
        figure = Figure((9.4 if wide else 4.6, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(image, format="svg", metadata={"Date": None})
    uri = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return Chart(caption, uri, wide)


def write_page(
    path: str | os.PathLike[str], title: str, subtitle: str, sections: Sequence[Section]
) -> None:
    """Write a report, atomically."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("ogive.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("page.html").render(
        title=title, subtitle=subtitle, sections=sections, version=__version__
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
