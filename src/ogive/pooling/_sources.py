"""Where a long table comes from, and which of its models or targets a pattern means."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ogive.columns import suggestion
from ogive.pooling._labels import key, spell
from ogive.pooling._long import Long, from_frame, listed

Patterns = str | Iterable[str] | None


def as_long(
    table: Any, numbers: Sequence[str], label: str, decimal: str | None, dates: str | None
) -> tuple[Long, str]:
    """A frame's or a file's rows, and what to call it in messages."""
    if not isinstance(table, str | os.PathLike):
        return from_frame(table, numbers, label), label
    from ogive.pooling._reading import conventions, read_long

    return read_long(table, numbers, conventions(decimal, dates)), str(table)


def matching(patterns: Patterns, names: Sequence[str], noun: str | None = None) -> list[str]:
    """The names that fit a pattern such as "FluSight-*". With a `noun`, each pattern must fit."""
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
        wanted = key(spell(pattern))
        fits = {name for name in names if key(name) == wanted or fnmatchcase(key(name), wanted)}
        if noun and not fits:
            hint = suggestion(spell(pattern), names) or f" There are {listed(names, 12)}."
            raise ValueError(f"No {noun} matches {pattern!r}.{hint}")
        found |= fits
    return [name for name in names if name in found]
