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
    added = {"levels": respelt_levels(old["levels"]), "mark": _MARK, "rare": _none_rare()}
    return old.to("tabular.OneHotEncoder", added=added)


def _target_encoder(old: Old) -> Record:
    added = {"levels": respelt_levels(old["levels"]), "rare": _none_rare()}
    return old.to("tabular.TargetEncoder", added=added)


def _none_rare() -> Record:
    return Record("tabular.HashedLabels", {"salt": "", "digests": np.empty(0, np.uint64)})


def _boosted_trees(old: Old) -> Record:
    units = np.ones(len(old["values"]), np.float32)
    return old.to("tabular.BoostedTrees", {"values": "steps"}, {"units": units})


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
    roots = np.concatenate([f["roots"] + start for f, start in pairs])
    columns, cuts = (np.concatenate([f[name] for f in forests]) for name in ("columns", "cuts"))
    links = np.concatenate([f["links"] + start * (f["columns"] >= 0) for f, start in pairs])
    # Each tree's nodes were together, depth first, and are now level by level.
    levels = [roots]
    while len(forks := levels[-1][columns[levels[-1]] >= 0]):
        levels.append((links[forks, None] + [0, 1]).ravel())
    order = np.concatenate(levels)
    order = order[np.argsort(np.searchsorted(roots, order, side="right"), kind="stable")]
    forks, leaves = order[columns[order] >= 0], order[columns[order] < 0]
    fields = {
        "roots": roots,
        "columns": columns[order],
        "bins": np.arange(len(forks), dtype=np.int32),
        "cuts": np.broadcast_to(cuts[forks], (int(columns.max()) + 1, len(forks))),
        "draws": links[leaves].astype(np.int32),
        "shifts": cuts[leaves],
        "step": 1.0,
        "outcomes": old["outcomes"],
        "heights": np.zeros(len(old["outcomes"])),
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
    "tabular.BoostedTrees": _boosted_trees,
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
