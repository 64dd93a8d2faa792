"""A hub's configuration: its task columns and targets, and which models are its own."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ogive.columns import label_text
from ogive.pooling._data._forecasts import HubRules
from ogive.pooling._tables._coded import CodedColumn
from ogive.pooling._tables._long import standard

_MOST_METADATA_BYTES = 1 << 20


@dataclass
class Target:
    """One target of a hub.

    `keys` has the task values that pick out its rows. `allowed` lists each task column's values,
    with "" for none, and `kinds` says whether the column holds text, numbers or dates.
    """

    keys: dict[str, str]
    allowed: dict[str, list[str]]
    kinds: dict[str, str]
    rules: HubRules


def read_json(path: Path) -> dict[str, Any]:
    """A file of the configuration, or nothing if the hub has none of that name."""
    if not path.is_file():
        return {}
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"Cannot read {path} as JSON: {error}.") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold a JSON object.")
    return content


def read_targets(hub: Path) -> dict[str, Target]:
    """The targets in tasks.json by their ids, each merged over the rounds that ask for it."""
    path = hub / "hub-config" / "tasks.json"
    config = read_json(path)
    date_column = read_json(hub / "hub-config" / "target-data.json").get("date_col")
    targets: dict[str, Target] = {}
    try:
        for round_ in config["rounds"] if path.is_file() else ():
            for task in round_["model_tasks"]:
                for about in task.get("target_metadata") or _implied_targets(task):
                    new = _target(round_, task, about, date_column and standard(date_column))
                    name = label_text(about.get("target_id") or " ".join(new.keys.values()))
                    targets[name] = _merged(targets[name], new) if name in targets else new
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(
            f"{path} does not follow the hubverse's schema ({type(error).__name__}: {error})."
        ) from None
    # A column has one type in the whole hub, even for a target that leaves it empty.
    kinds = {name: kind for each in targets.values() for name, kind in each.kinds.items()}
    return {name: replace(each, kinds=kinds) for name, each in targets.items()}


def _kind(values: list[Any]) -> str:
    column = CodedColumn.of(np.arange(len(values)), values)
    return "date" if column.is_dates else column.kind


def _values(choices: dict[str, Any] | None) -> list[Any]:
    return [each for part in ("required", "optional") for each in (choices or {}).get(part) or ()]


def _implied_targets(task: dict[str, Any]) -> list[dict[str, Any]]:
    names = _values(task["task_ids"].get("target"))
    return [{"target_keys": {"target": name}} for name in names] or [{}]


def _target(round_: dict, task: dict, about: dict, date_column: str | None) -> Target:
    values = {standard(name): _values(choices) for name, choices in task["task_ids"].items()}
    allowed = {name: list(map(label_text, each)) or [""] for name, each in values.items()}
    kinds = {name: _kind(each) for name, each in values.items() if each}
    keys = {
        standard(name): label_text(each) for name, each in (about.get("target_keys") or {}).items()
    }
    outputs = task.get("output_type", {})
    quantile = outputs.get("quantile") or {}
    # Before version 2 of the schema the ids were called type_id.
    levels = _values(quantile.get("output_type_id") or quantile.get("type_id"))
    value = (quantile or outputs.get("sample") or {}).get("value") or {}
    due = round_.get("submissions_due") or {}
    from_variable = round_.get("round_id_from_variable")
    round_column = standard(round_["round_id"]) if from_variable else None
    relative = round_column and standard(due.get("relative_to") or "") == round_column
    rules = HubRules(
        round_column=round_column,
        date_column=date_column,
        horizon_unit=about.get("time_unit"),
        lag=-float(due["end"]) if relative else None,
        levels=np.unique(np.array(levels, dtype=float)) if levels else None,
        minimum=float(value.get("minimum", -np.inf)),
        maximum=float(value.get("maximum", np.inf)),
        integer=value.get("type") == "integer",
        spellings={standard(name): name for name in task["task_ids"]},
    )
    return Target(keys, allowed, kinds, rules)


def _merged(old: Target, new: Target) -> Target:
    allowed = {
        name: [*old.allowed.get(name, [""]), *new.allowed.get(name, [""])]
        for name in old.allowed | new.allowed
    }
    rules = old.rules if new.rules.levels is None else new.rules
    return Target(new.keys, allowed, old.kinds | new.kinds, rules)


def own_models(hub: Path, admin: dict[str, Any], models: list[str], notes: list[str]) -> list[str]:
    """The models that are built from the hub's others, and all those of the hub's own team."""
    flagged = {model for model in models if _is_hub_ensemble(hub, model, notes)}
    repository = admin.get("repository")
    title = f"{admin.get('name')} {repository.get('name') if isinstance(repository, dict) else ''}"
    words = set(re.findall(r"\w+", title.casefold()))

    def team(model: str) -> str:
        return model.partition("-")[0].casefold()

    ensembles = {team(model) for model in models if model in flagged or "ensemble" in model.lower()}
    own = {name for name in ensembles if name in words or name.endswith("hub")}
    return [model for model in models if model in flagged or team(model) in own]


def _is_hub_ensemble(hub: Path, model: str, notes: list[str]) -> bool:
    for path in (hub / "model-metadata" / f"{model}{suffix}" for suffix in (".yml", ".yaml")):
        if path.is_file():
            try:
                with path.open("rb") as file:
                    # This loader builds nothing but text, lists and dicts.
                    about = yaml.load(file.read(_MOST_METADATA_BYTES), yaml.BaseLoader)
                flag = about.get("ensemble_of_hub_models")
            except (yaml.YAMLError, AttributeError, RecursionError):
                notes.append(f"Ignored {path.relative_to(hub)}, which is no valid metadata.")
            else:
                return isinstance(flag, str) and flag.casefold() in ("true", "yes")
    return False
