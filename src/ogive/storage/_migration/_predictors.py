"""How format 1's encoders, predictors and stacks become format 2's.

The numbers here were constants in the code that wrote format 1.
"""

import numpy as np

from ogive.storage._migration._columns import respelt_levels
from ogive.storage._migration._rules import Becomes, Old, Rule
from ogive.storage._records import Record

_TAIL = np.array([1e-4, 1e-3, 0.004, 0.01, 0.025, 0.05, 0.075])
LEVELS = np.r_[_TAIL, np.arange(2, 19) / 20, 1 - _TAIL[::-1]]
_MARK = 2.0


def _number_encoder(old: Old) -> Record:
    added = {"missing_mark": _MARK * old["marks_missing"], "farthest": 1e9}
    return old.to("tabular.NumberEncoder", added=added, dropped=["marks_missing"])


def _indicator_encoder(old: Old) -> Record:
    added = {"levels": respelt_levels(old["levels"]), "mark": _MARK}
    return old.to("tabular.OneHotEncoder", added=added)


def _target_encoder(old: Old) -> Record:
    return old.to("tabular.TargetEncoder", added={"levels": respelt_levels(old["levels"])})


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
    return Record("tabular.UserMember", {"model": model, "levels": LEVELS.copy()})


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


RULES: dict[str, Rule] = {
    "tabular.Additive": Becomes("tabular.Splines"),
    "tabular.DateCode": Becomes("tabular.DateEncoder"),
    "tabular.ForestMember": _forest_member,
    "tabular.IndicatorCode": _indicator_encoder,
    "tabular.LevelCode": _target_encoder,
    "tabular.Member": Becomes(
        "tabular.Member", {"expert": "predictor", "view": "features", "scale": "target"}
    ),
    "tabular.Network": Becomes("tabular.Network", added={"reach": 8.0}),
    "tabular.NumberCode": _number_encoder,
    "tabular.Pairwise": _interactions,
    "tabular.Stack": _stack,
    "tabular.TableCode": Becomes("tabular.TableEncoder", {"codes": "encoders"}),
    "tabular.TextCode": Becomes("tabular.TextEncoder"),
    "tabular.View": Becomes("tabular.FeatureTransform", {"bent": "compressed"}),
    "tabular.WorkingScale": Becomes("tabular.TargetTransform"),
}
