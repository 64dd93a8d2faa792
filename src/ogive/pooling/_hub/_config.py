"""A hub's configuration, in versions 2 to 6 of the hubverse's schema."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ogive._typing import Mask
from ogive.columns import label_text
from ogive.pooling._tables._coded import CodedColumn
from ogive.pooling._tables._long import standard_name

# Task columns, each with some of its values.
Values = dict[str, list[str]]


@dataclass(frozen=True)
class Output:
    """What a hub takes of one output type. `ids` are its levels, thresholds or bins."""

    is_required: bool
    ids: list[str]
    minimum: float
    maximum: float
    integer: bool
    n_samples: int
    # The task columns that one joint sample keeps fixed. None is all of them.
    compound: list[str] | None


@dataclass(frozen=True)
class ModelTask:
    """A group of tasks: every combination of the `allowed` values, with "" for none.

    `targets` has the values that pick out each target's rows, and `units` its horizons' unit.
    """

    allowed: Values
    required: Values
    outputs: dict[str, Output]
    targets: dict[str, Values]
    units: dict[str, str | None]

    def holds(self, labels: dict[str, CodedColumn], name: str) -> Mask:
        """Which rows have a value in this task column that the group allows."""
        allowed = self.allowed.get(name, [""])
        return labels[name].places_in([*allowed, "NA"] if "" in allowed else allowed) >= 0


@dataclass(frozen=True)
class Round:
    """One entry of "rounds": a round for each of `ids`, which are in `column` or in files' names.

    Submissions are `due` on a day, counted from 1970 or from the date in the column `due_after`.
    """

    column: str | None
    ids: list[str]
    tasks: list[ModelTask]
    due: float | None
    due_after: str | None
    formats: list[str]
    derived: list[str]

    @property
    def columns(self) -> list[str]:
        """The task columns of its submissions."""
        return list(dict.fromkeys(name for task in self.tasks for name in task.allowed))


@dataclass(frozen=True)
class Config:
    """The rounds, and what holds for the whole hub: each column's type, by R's names, and name."""

    rounds: list[Round]
    types: dict[str, str]
    spellings: dict[str, str]
    date_column: str | None

    @property
    def tasks(self) -> list[ModelTask]:
        """The groups of tasks of all rounds."""
        return [task for each in self.rounds for task in each.tasks]

    @property
    def targets(self) -> dict[str, Values]:
        """The task values that pick out each target's rows, by its id."""
        return {name: keys for task in self.tasks for name, keys in task.targets.items()}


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


def read_config(hub: Path, admin: dict[str, Any]) -> Config:
    """What tasks.json says. Without that file there are no rounds."""
    path = hub / "hub-config" / "tasks.json"
    config = read_json(path)
    date_column = read_json(hub / "hub-config" / "target-data.json").get("date_col")
    try:
        entries = config["rounds"] if path.is_file() else []
        tasks = [task for entry in entries for task in entry["model_tasks"]]
        return Config(
            rounds=[_round(entry, config, admin) for entry in entries],
            types=_types(tasks, config.get("output_type_id_datatype") or "auto"),
            spellings={standard_name(name): name for task in tasks for name in task["task_ids"]},
            date_column=date_column and standard_name(date_column),
        )
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(
            f"{path} does not follow the hubverse's schema ({type(error).__name__}: {error})."
        ) from None


def _as_list(value: Any) -> list[Any]:
    """R writes a vector of one value with or without brackets."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _values(choices: Any, parts: tuple[str, ...] = ("required", "optional")) -> list[Any]:
    return [each for part in parts for each in _as_list((choices or {}).get(part))]


def _labels(values: Any) -> list[str]:
    return list(map(label_text, _as_list(values)))


def _round(entry: dict, config: dict, admin: dict) -> Round:
    tasks = list(map(_model_task, entry["model_tasks"]))
    column = standard_name(entry["round_id"]) if entry.get("round_id_from_variable") else None
    ids = [each for task in tasks for each in task.allowed[column]] if column else []
    due = entry.get("submissions_due") or {}
    end, after = due.get("end"), due.get("relative_to")
    if end is not None and not after:
        end = np.datetime64(end, "D").astype(float)
    derived = entry.get("derived_task_ids", config.get("derived_task_ids"))
    return Round(
        column=column,
        ids=list(dict.fromkeys(ids)) or _labels(entry["round_id"]),
        tasks=tasks,
        due=None if end is None else float(end),
        due_after=after and standard_name(after),
        formats=_labels(entry.get("file_format") or admin.get("file_format")),
        derived=list(map(standard_name, _as_list(derived))),
    )


def _model_task(task: dict) -> ModelTask:
    ids = {standard_name(name): choices for name, choices in task["task_ids"].items()}
    implied = [{"target_keys": {"target": name}} for name in _values(ids.get("target"))]
    targets: dict[str, Values] = {}
    units: dict[str, Any] = {}
    for about in task.get("target_metadata") or implied or [{}]:
        given = about.get("target_keys") or {}
        keys = {standard_name(name): _labels(each) for name, each in given.items()}
        name = label_text(about.get("target_id") or " ".join(each[0] for each in keys.values()))
        targets[name], units[name] = keys, about.get("time_unit")
    required = {name: _labels(_values(each, ("required",))) for name, each in ids.items()}
    return ModelTask(
        allowed={name: _labels(_values(each)) or [""] for name, each in ids.items()},
        required={name: values for name, values in required.items() if values},
        outputs={name: _output(each) for name, each in task.get("output_type", {}).items() if each},
        targets=targets,
        units=units,
    )


def _output_ids(output: dict) -> Any:
    # Before version 2 of the schema the ids were called type_id.
    return output.get("output_type_id") or output.get("type_id")


def _output(output: dict) -> Output:
    ids, value = _output_ids(output), output.get("value") or {}
    samples = output.get("output_type_id_params") or {}
    compound = samples.get("compound_taskid_set")
    # Before version 4, an output type was required if any of its ids was.
    required = samples.get("is_required") or bool(_values(ids, ("required",)))
    return Output(
        is_required=bool(output.get("is_required", required)),
        ids=_labels(_values(ids)),
        minimum=float(value.get("minimum", -np.inf)),
        maximum=float(value.get("maximum", np.inf)),
        integer=value.get("type") == "integer",
        n_samples=int(samples.get("min_samples_per_task", 100)),
        compound=None if compound is None else list(map(standard_name, _as_list(compound))),
    )


def _types(tasks: list[dict], id_type: str) -> dict[str, str]:
    """Each column's one type in the whole hub: the simplest that holds all its values."""
    values: dict[str, list[Any]] = {}
    for name, choices in (pair for task in tasks for pair in task["task_ids"].items()):
        values.setdefault(standard_name(name), []).extend(_values(choices))
    types = {name: _simplest(each) for name, each in values.items()}
    for name, each in values.items():
        if CodedColumn.of(np.arange(len(each)), each).is_dates:
            types[name] = "Date"
    outputs = [each for task in tasks for each in task.get("output_type", {}).values() if each]
    ids = [value for each in outputs for value in _values(_output_ids(each))]
    for samples in filter(None, (each.get("output_type_id_params") for each in outputs)):
        ids.append(1 if samples.get("type") == "integer" else "text")
    whole = all((each.get("value") or {}).get("type") == "integer" for each in outputs)
    return types | {
        "output_type": "character",
        "output_type_id": _simplest(ids) if id_type == "auto" else id_type,
        "value": "integer" if whole else "double",
    }


def _simplest(values: list[Any]) -> str:
    found = {type(value) for value in values if value not in (None, "NA")}
    names = {str: "character", float: "double", int: "integer", bool: "logical"}
    return next((name for kind, name in names.items() if kind in found), "character")
