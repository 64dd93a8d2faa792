"""Plain-text summaries."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

from ogive._messages import printable


class Summary(str):
    """Text that a prompt or a notebook shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def format_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns: text on the left, and numbers on the right with four significant digits.

    >>> print(format_table(["component", "weight"], [["narrow", 0.75], ["wide", 0.25]]))
    component  weight
    narrow       0.75
    wide         0.25
    """
    body = [list(row) for row in rows]
    cells = [[_text(cell) for cell in row] for row in [header, *body]]
    columns = []
    for place, column in enumerate(zip(*cells, strict=True)):
        width = max(map(len, column))
        numeric = any(isinstance(row[place], Real) for row in body)
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in column])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _text(cell: Any) -> str:
    if isinstance(cell, Integral):
        return f"{int(cell):,}"
    if isinstance(cell, Real):
        return f"{float(cell):,.0f}" if 1e4 <= abs(float(cell)) < 1e9 else f"{float(cell):.4g}"
    return printable(str(cell))
