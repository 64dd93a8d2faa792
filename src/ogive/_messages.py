"""Counts and lists of names, as notes and errors spell them."""

from collections.abc import Sequence
from typing import Any


def counted(count: Any, noun: str) -> str:
    """A count and its noun, as in "1 row" and "1,200 rows"."""
    return f"{int(count):,} {noun}{'s' * (int(count) != 1)}"


def listed(names: Sequence[str], most: int = 6) -> str:
    """A few names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
