"""Counts, lists and users' names, as notes, tables and errors spell them."""

from collections.abc import Sequence
from typing import Any


def counted(count: Any, noun: str) -> str:
    """A count and its noun, as in "1 row" and "1,200 rows"."""
    return f"{int(count):,} {noun}{'s' * (int(count) != 1)}"


def listed(names: Sequence[str], most: int = 6) -> str:
    """A few names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that it cannot move a terminal's cursor."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
