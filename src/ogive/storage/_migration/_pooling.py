"""How format 1's pools become format 2's."""

import unicodedata
from typing import Any

from ogive.storage._migration._rules import Becomes, Old, Rule
from ogive.storage._records import Record

# Format 1 left these in the code.
_CONSTANTS = {
    "levels": (0.025, 0.25, 0.5, 0.75, 0.975),
    "outlier_widths": 5.0,
    "size_floor": 0.2,
    "half_life": 10.0,
    "rounds_to_trust": 20.0,
    "first_shrinkage": 0.8,
}
_SUMS = ("size", "loss_weight", "variance", "equal", "excess", "spread", "count")


def _name(name: str | None) -> str | None:
    """A column's standard name, which now has no apostrophes and one width of letters."""
    return name and unicodedata.normalize("NFKC", name.replace("'", ""))


def _by_name(columns: dict[str, Any]) -> dict[str | None, Any]:
    return {_name(name): column for name, column in columns.items()}


def _hub_rules(old: Old) -> Record:
    names = {field: _name(old[field]) for field in ("round_column", "date_column")}
    return old.to(
        "pooling.HubRules", added={**names, "spellings": _by_name(old["spellings"]), "by_round": {}}
    )


def _track_record(old: Old) -> Record:
    return old.to(
        "pooling.TrackRecord",
        renamed={f"_{name}": name for name in _SUMS} | {"stray": "outlier", "_strayed": "outlying"},
        added={
            "constants": Record("pooling.Constants", dict(_CONSTANTS)),
            "log_scores": old["_losses"] if old["scale"] == "log" else None,
        },
        dropped=["_losses"],
    )


def _pool(old: Old) -> Record:
    """Format 1 pooled its members as they came."""
    if "_record" not in old:
        return old.to(old.kind, added={"calibrate": False})
    return old.to(
        old.kind,
        renamed={"_record": "record", "_truth": "truth", "_names": "names"},
        added={"calibrate": False, "given": None, "calibration": None},
    )


RULES: dict[str, Rule] = {
    "pooling.ForecastPool": _pool,
    # Format 1 kept each time as its own clock showed it, with no zone.
    "pooling.Labels": Becomes("pooling.CodedColumn", added={"zone": ""}),
    "pooling.Record": _track_record,
    "pooling.Rules": _hub_rules,
    "pooling.Forecasts": lambda old: old.to(old.kind, added={"tasks": _by_name(old["tasks"])}),
    "pooling.Truth": lambda old: old.to(
        old.kind, added={"labels": _by_name(old["labels"]), "oracle": None}
    ),
}
