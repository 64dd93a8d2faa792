"""How format 1's heteroscedastic models become format 2's."""

from typing import Any

from ogive.storage._migration._columns import respelt_levels, table_schema
from ogive.storage._migration._rules import Becomes, Old, Rule
from ogive.storage._records import Record

_ESTIMATORS = (
    "HeteroscedasticLasso",
    "HeteroscedasticDantzig",
    "DiffusionLasso",
    "WeightedLasso",
    "DantzigSelector",
    "ScaledLasso",
    "SqrtLasso",
    "ScaledDantzig",
)


def _estimator(old: Old) -> Record:
    """In 0.1.0 weights were repeats, and the limit on a new row's sd was a constant in the code.

    It predicted a normal around a sparse mean, with nothing added for that mean's error.
    """
    added: dict[str, Any] = {"weighting": "frequency"}
    if old.kind.startswith("Heteroscedastic"):
        added["dense"] = "auto"
    if "encoding_" in old:
        added |= {"max_widening_": 10.0, "encoding_": _encoding(old)}
        added |= {"mean_error_": None, "dense_share_": None, "weight_power_": 1.0}
        added["tails_"] = Record("heteroscedastic.NoiseShape", {"df": float("inf"), "scale": 1.0})
    return old.to(f"heteroscedastic.{old.kind}", added=added)


def _encoding(model: Old) -> Record:
    """0.1.0 ignored time zones, and read a new label as "(other)" or else as the first level."""
    levels, dates = model["encoding_"]["levels"], model["encoding_"]["dates"]
    table = None
    if levels or dates:
        kinds = dict.fromkeys(levels, "category") | dict.fromkeys(dates, "date")
        table = table_schema(
            model, [kinds.get(j, "number") for j in range(model["n_features_in_"])]
        )
    fallbacks = {j: len(each) - 1 if "(other)" in each else 0 for j, each in levels.items()}
    levels = {j: respelt_levels(each) for j, each in levels.items()}
    fields = {"table": table, "levels": levels, "fallbacks": fallbacks}
    return Record("heteroscedastic.Encoding", fields)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_ESTIMATORS, _estimator),
    "heteroscedastic.Terms": Becomes("heteroscedastic.Terms", added={"shares": {}}),
}
