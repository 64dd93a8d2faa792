"""How format 1's table models and bases become format 2's.

The numbers here were constants in the code that wrote format 1.
"""

import numpy as np

from ogive.storage._migration._columns import respelt_levels, table_schema
from ogive.storage._migration._rules import Becomes, Old, Rule
from ogive.storage._records import Record

_TAIL = np.array([1e-4, 1e-3, 0.004, 0.01, 0.025, 0.05, 0.075])
_LEVELS = np.r_[_TAIL, np.arange(2, 19) / 20, 1 - _TAIL[::-1]]
_MARK = 2.0


def _regressor(old: Old) -> Record:
    added: dict[str, object] = {"weighting": "frequency"}
    if "column_kinds_" in old:
        added["columns_"] = table_schema(old, old["column_kinds_"].values())
    renamed = {"table_": "encoder_", "forecaster_": "model_"}
    return old.to("tabular.DistributionRegressor", renamed, added, ["column_kinds_"])


def _number_encoder(old: Old) -> Record:
    added = {"missing_mark": _MARK * old["marks_missing"], "farthest": 1e9}
    return old.to("tabular.NumberEncoder", added=added, dropped=["marks_missing"])


def _indicator_encoder(old: Old) -> Record:
    added = {"levels": respelt_levels(old["levels"]), "mark": _MARK}
    return old.to("tabular.OneHotEncoder", added=added)


def _target_encoder(old: Old) -> Record:
    return old.to("tabular.TargetEncoder", added={"levels": respelt_levels(old["levels"])})


def _table_model(old: Old) -> Record:
    far = {"far_levels": np.array([0, 1e-9, 1e-6]), "far_reach": np.array([100, 8, 1.5])}
    kept = {"levels": old["levels"], "bounds": old["reach"], "stretch": old["stretch"]}
    added = {"layout": Record("tabular.KnotLayout", kept | far), "least_rest": 1e-5}
    renamed = {"spread": "scale", "atoms": "spikes"}
    return old.to("tabular.TableModel", renamed, added, ["levels", "reach", "stretch"])


def _stack(old: Old) -> Record:
    members = {
        name: _user_member(name, member) if member.kind == "tabular.SuppliedMember" else member
        for name, member in old["members"].items()
    }
    forests = [n for n in old["weights"] if old["members"][n].kind == "tabular.ForestMember"]
    added = {"members": members, "draw_levels": {n: (np.arange(12) + 0.5) / 12 for n in forests}}
    renamed = {"scale": "target", "reach": "limits", "blur": "least_disagreement"}
    return old.to("tabular.Stack", renamed, added)


def _user_member(name: str, old: Old) -> Record:
    model = Record("crossfit.FittedModel", {"name": name, "model": old["expert"]})
    return Record("tabular.UserMember", {"model": model, "levels": _LEVELS.copy()})


def _forest_member(old: Old) -> Record:
    """The folds' forests, which had as many trees each, become one."""
    forests = old["expert"]["members"]
    starts = np.cumsum([0, *(len(forest["cuts"]) for forest in forests)]).tolist()
    pairs = list(zip(forests, starts, strict=False))
    fields = {
        "roots": np.concatenate([f["roots"] + start for f, start in pairs]),
        "columns": np.concatenate([f["columns"] for f in forests]),
        "cuts": np.concatenate([f["cuts"] for f in forests]),
        "links": np.concatenate(
            [f["links"] + np.int32(start) * (f["columns"] >= 0) for f, start in pairs]
        ),
        "outcomes": old["outcomes"],
    }
    forest = Record("tabular.Forest", fields)
    return Record(
        "tabular.Member", {"predictor": forest, "features": old["view"], "target": old["scale"]}
    )


def _interactions(old: Old) -> Record:
    products = Record(
        "tabular.PairProducts", {"pairs": old["pairs"], "bound": 3.0, "mean_square": 0.7}
    )
    return old.to(
        "tabular.Interactions", {"additive": "splines"}, {"products": products}, ["pairs"]
    )


def _scale(old: Old) -> Record:
    terms = [term for term in (old["additive"], old["correction"]) if term is not None]
    return old.to(
        "tabular.Scale", {"view": "transform"}, {"terms": terms}, ["additive", "correction"]
    )


def _spike(old: Old) -> Record:
    link = Record("tabular.ChanceLink", {"splines": old["link"], "surest": 10.0})
    return old.to("tabular.Spike", added={"link": link})


RULES: dict[str, Rule] = {
    "DistributionRegressor": _regressor,
    "bases.LeastSquares": Becomes("bases.LinearFit"),
    "tabular.Additive": Becomes("tabular.Splines"),
    "tabular.Atom": _spike,
    "tabular.ConstantSpread": Becomes("tabular.ConstantScale"),
    "tabular.DateCode": Becomes("tabular.DateEncoder"),
    "tabular.Forecaster": _table_model,
    "tabular.ForestMember": _forest_member,
    "tabular.IndicatorCode": _indicator_encoder,
    "tabular.LevelCode": _target_encoder,
    "tabular.Member": Becomes(
        "tabular.Member", {"expert": "predictor", "view": "features", "scale": "target"}
    ),
    "tabular.Neighbours": Becomes("tabular.ForestDraws", added={"levels": _LEVELS}),
    "tabular.Network": Becomes("tabular.Network", added={"reach": 8.0}),
    "tabular.NumberCode": _number_encoder,
    "tabular.Pairwise": _interactions,
    "tabular.Shaped": Becomes("tabular.ScaledErrors", {"record": "largest"}),
    "tabular.Spread": _scale,
    "tabular.Stack": _stack,
    "tabular.Supplied": Becomes("tabular.OwnForecast"),
    "tabular.TableCode": Becomes("tabular.TableEncoder", {"codes": "encoders"}),
    "tabular.TextCode": Becomes("tabular.TextEncoder"),
    "tabular.View": Becomes("tabular.FeatureTransform", {"bent": "compressed"}),
    "tabular.WorkingScale": Becomes("tabular.TargetTransform"),
}
