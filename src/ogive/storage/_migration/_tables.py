"""How format 1's table models and bases become format 2's.

The numbers here were constants in the code that wrote format 1.
"""

import numpy as np

from ogive.storage._migration._columns import table_schema
from ogive.storage._migration._predictors import LEVELS
from ogive.storage._migration._rules import Becomes, Old, Rule
from ogive.storage._records import Record


def _regressor(old: Old) -> Record:
    added: dict[str, object] = {"weighting": "frequency", "exposure": None, "monotone": None}
    if "column_kinds_" in old:
        added["columns_"] = table_schema(old, old["column_kinds_"].values())
        added |= {"familiar_": None, "forward_scores_": None}
    renamed = {"table_": "encoder_", "forecaster_": "model_"}
    return old.to("tabular.DistributionRegressor", renamed, added, ["column_kinds_"])


def _table_model(old: Old) -> Record:
    far = {"far_levels": np.array([0, 1e-9, 1e-6]), "far_reach": np.array([100, 8, 1.5])}
    kept = {"levels": old["levels"], "limits": old["reach"], "stretch": old["stretch"]}
    added = {
        "layout": Record("tabular.KnotLayout", kept | far),
        "least_rest": 1e-5,
        "outliers": None,
    }
    added |= {"adjustment": None, "outcome_map": _rounding(old["grid"])}
    renamed = {"spread": "scale", "atoms": "spikes", "reach": "bounds"}
    return old.to("tabular.TableModel", renamed, added, ["levels", "grid", "stretch"])


def _rounding(grid: np.ndarray | None) -> Record | None:
    """The map that takes each value to the nearest point of the grid."""
    if grid is None:
        return None
    points = np.r_[grid[0], np.repeat((grid[1:] + grid[:-1]) / 2, 2), grid[-1]]
    line = {"points": points, "values": np.repeat(grid, 2), "slopes": np.zeros(2)}
    return Record("tabular.OutcomeMap", line)


def _scale(old: Old) -> Record:
    terms = [term for term in (old["additive"], old["correction"]) if term is not None]
    return old.to(
        "tabular.Scale", {"view": "transform"}, {"terms": terms}, ["additive", "correction"]
    )


def _spike(old: Old) -> Record:
    link = Record("tabular.ChanceLink", {"splines": old["link"], "surest": 10.0})
    return old.to("tabular.Spike", added={"link": link, "shift": 0.0})


RULES: dict[str, Rule] = {
    "DistributionRegressor": _regressor,
    "bases.LeastSquares": Becomes("bases.LinearFit"),
    "tabular.Atom": _spike,
    "tabular.ConstantSpread": Becomes("tabular.ConstantScale"),
    "tabular.Forecaster": _table_model,
    "tabular.Neighbours": Becomes("tabular.ForestDraws", added={"levels": LEVELS}),
    "tabular.Shaped": Becomes(
        "tabular.ScaledErrors",
        {"record": "largest"},
        {"least": (-np.inf, -np.inf), "along": "location"},
    ),
    "tabular.Spread": _scale,
    "tabular.Supplied": Becomes("tabular.OwnForecast"),
}
