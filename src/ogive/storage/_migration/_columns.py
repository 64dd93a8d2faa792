"""How the columns of format 1's estimators become format 2's."""

from collections.abc import Iterable

from ogive.storage._migration._rules import Old
from ogive.storage._records import Record


def table_schema(estimator: Old, kinds: Iterable[str]) -> Record:
    """A fitted estimator's columns. Format 1 kept no zone, and read each time on its own clock."""
    kinds = list(kinds)
    names = list(estimator["feature_names_in_"]) if "feature_names_in_" in estimator else None
    zones = ["ignored" if kind == "date" else "" for kind in kinds]
    return Record("columns.TableSchema", {"names": names, "kinds": kinds, "zones": zones})
