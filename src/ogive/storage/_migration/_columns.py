"""How the columns of format 1's estimators become format 2's."""

import re
from collections.abc import Iterable

import numpy as np

from ogive.storage._migration._rules import Old
from ogive.storage._records import Record

_NANOSECONDS = re.compile(r"-?[1-9][0-9]{7,9}0{9}")


def table_schema(estimator: Old, kinds: Iterable[str]) -> Record:
    """A fitted estimator's columns. Format 1 kept no zone, and read each time on its own clock."""
    kinds = list(kinds)
    names = list(estimator["feature_names_in_"]) if "feature_names_in_" in estimator else None
    zones = ["ignored" if kind == "date" else "" for kind in kinds]
    sorts: list[list[str]] = [[] for _ in kinds]
    fields = {"names": names, "kinds": kinds, "zones": zones, "label_sorts": sorts}
    return Record("columns.TableSchema", fields)


def respelt_levels(levels: Iterable[str]) -> list[str]:
    """A category's levels. Format 1 spelt the dates of a pandas category in nanoseconds."""
    return [
        str(np.datetime64(int(level[:-9]), "s")) if _NANOSECONDS.fullmatch(level) else level
        for level in levels
    ]
