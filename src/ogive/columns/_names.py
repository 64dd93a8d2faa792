"""Columns' names as text, and which of a table's names are the ones that are wanted."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ogive.columns._labels import label_key, tidy_text

_GAPS = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])")
_UNSEEN = str.maketrans("", "", "'\ufeff\u200b")


def name_text(name: Any) -> str:
    """A name of any type as text."""
    if isinstance(name, tuple):
        name = tuple(part.item() if hasattr(part, "item") else part for part in name)
    return str(name)


def name_key(name: Any) -> str:
    """What all spellings of a name share.

    >>> name_key(" Target End-Date"), name_key(1.0)
    ('target_end_date', '1')
    """
    return _GAPS.sub("_", label_key(tidy_text(name_text(name))).translate(_UNSEEN))


def numbered_names(count: int) -> list[str]:
    """What columns are called that have no names: x0, x1, ...."""
    return [f"x{place}" for place in range(count)]


def find_names(wanted: Sequence[Any], present: Sequence[Any], table: str = "X") -> list[int]:
    """The place in `present` of each wanted name: as spelt, or in its one other spelling.

    The error names what is missing or ambiguous. `table` is what it calls the table.

    >>> find_names(["area", 1], ["1", "town", "Area "])
    [2, 0]
    """
    wanted, present = list(map(name_text, wanted)), list(map(name_text, present))
    places = dict(zip(present, range(len(present)), strict=True))
    if lacking := [name for name in dict.fromkeys(wanted) if name not in places]:
        places |= _respelt(lacking, present, set(wanted), table)
    return [places[name] for name in wanted]


def suggestion(name: str, choices: Sequence[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped name, or nothing."""
    by_key = {name_key(choice): choice for choice in choices}
    close = difflib.get_close_matches(name_key(name), by_key, n=1)
    return f" Did you mean {by_key[close[0]]!r}?" if close else ""


def _respelt(lacking: list[str], present: list[str], taken: set[str], table: str) -> dict[str, int]:
    spare: dict[str, list[int]] = {}
    for place, name in enumerate(present):
        if name not in taken:
            spare.setdefault(name_key(name), []).append(place)
    claims, found = Counter(map(name_key, lacking)), {}
    for name in lacking:
        matches = spare.get(key := name_key(name), [])
        if len(matches) > 1:
            rivals = " and ".join(repr(present[place]) for place in matches)
            raise ValueError(f"{table} has {rivals}, and either could be {name!r}. Rename one.")
        if matches and claims[key] == 1:
            found[name] = matches[0]
    if missing := [name for name in lacking if name not in found]:
        listed = ", ".join(map(repr, missing[:5])) + (", ..." if len(missing) > 5 else "")
        hint = suggestion(missing[0], sorted(set(present) - taken))
        raise ValueError(
            f"{table} lacks {len(missing)} of the columns that are needed: {listed}.{hint}"
        )
    return found
