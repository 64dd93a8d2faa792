"""The rows that a hub's round takes, from pooled distributions, by hubValidations' rules."""

import numpy as np

from ogive._messages import listed
from ogive._typing import Floats, Mask
from ogive.columns import label_text
from ogive.distributions import Distribution
from ogive.pooling._data._output_types import bin_ends
from ogive.pooling._hub._config import ModelTask, Output
from ogive.pooling._tables._coded import CodedColumn, as_number, group_rows

# With no output type required, the first of these that the hub takes is written.
_PREFERRED = ("quantile", "cdf", "pmf", "sample", "median", "mean")


class UnmetError(ValueError):
    """The hub requires something that the pool cannot give."""


def output_types(task: ModelTask, derived: list[str]) -> list[str]:
    """The output types to write for a group of tasks. Raises if a pool cannot give them."""
    why = {name: _obstacle(name, task, derived) for name in task.outputs}
    required = [name for name, output in task.outputs.items() if output.is_required]
    possible = [name for name in _PREFERRED if name in why and not why[name]]
    if blocked := [why[name] for name in (required if possible else why) if why[name]]:
        raise UnmetError(
            f"For {listed(list(task.targets))} the hub asks for {' and '.join(blocked)}, which a "
            "pool cannot give."
        )
    return [name for name in possible if name in required or name == "quantile"] or possible[:1]


def _obstacle(name: str, task: ModelTask, derived: list[str]) -> str:
    output = task.outputs[name]
    if name == "sample" and output.compound is not None:
        varied = [each for each, values in task.allowed.items() if len(values) > 1]
        joint = [each for each in varied if each not in (*output.compound, *derived)]
        return f"samples that are joint over {listed(joint)}" if joint else ""
    if name in ("cdf", "pmf") and np.isnan([bin_ends(each) for each in output.ids]).any():
        return f"a {name} of categories or dates"
    return "" if name in _PREFERRED else f"the output type {name!r}"


def output_rows(
    name: str, output: Output, pooled: Distribution, first_id: int
) -> tuple[CodedColumn, Floats]:
    """The ids and values of one output type, task after task. Samples count from `first_id`."""
    ids = sorted(output.ids, key=bin_ends) if name in ("quantile", "cdf", "pmf") else [""]
    if name == "sample":
        values = pooled.quantiles((np.arange(output.n_samples) + 0.5) / output.n_samples)
        numbers = list(map(str, range(first_id, first_id + values.size)))
        labels = CodedColumn(np.arange(values.size), numbers)
    else:
        values = _values(name, ids, pooled)
        labels = CodedColumn.of(np.tile(np.arange(len(ids)), len(values)), ids, "text")
    values = np.round(values) if output.integer else values
    values = np.clip(values, output.minimum, output.maximum).ravel()
    if not np.isfinite(values).all():
        raise UnmetError("The hub asks for a minimum or a maximum, and a member has none.")
    return labels, values


def _values(name: str, ids: list[str], pooled: Distribution) -> Floats:
    if name == "quantile":
        return pooled.quantiles(list(map(as_number, ids)))
    if name == "cdf":
        return pooled[:, None].cdf(list(map(as_number, ids)))
    if name == "pmf":
        # Each bin takes what is nearest to it, so that the first and last take the tails.
        low, high = np.array(list(map(bin_ends, ids))).T
        cuts = (high[:-1] + low[1:]) / 2
        is_open = [each.endswith(")") for each in ids[:-1]]
        below = pooled[:, None].cdf(np.where(is_open, np.nextafter(cuts, -np.inf), cuts))
        return np.diff(below, axis=1, prepend=0.0, append=1.0)
    return (pooled.mean() if name == "mean" else pooled.ppf(0.5))[:, None]


def complete_tasks(
    tasks: dict[str, CodedColumn], group: ModelTask, derived: list[str]
) -> tuple[Mask, list[str]]:
    """The tasks that may be submitted, and the required values for lack of which others may not.

    A column's required values must all be there with each combination of the other columns'.
    """
    columns = [name for name in group.allowed if name not in derived]
    n_rows = len(tasks[columns[0]].codes)
    keep, n_kept = np.ones(n_rows, bool), -1
    lacking: dict[str, None] = {}
    while n_kept != (n_kept := keep.sum()):
        for name in (name for name in columns if name in group.required):
            first, rest = group_rows((tasks[c].codes for c in columns if c != name), n_rows)
            for value in group.required[name]:
                has = keep & (tasks[name].places_in([value]) == 0)
                has = np.bincount(rest[has], minlength=len(first))[rest] > 0
                if np.any(keep & ~has):
                    lacking[f"{name} {value!r}"] = None
                keep &= has
    return keep, list(lacking)


def as_hub_type(column: CodedColumn, kind: str) -> np.ndarray:
    """A column as an array of one of the hubverse's types, with what is missing masked."""
    missing = np.array([name == "" for name in column.names])[column.codes]
    if kind == "character":
        values = np.array([label_text(name) for name in column.names], dtype=object)
    elif kind == "Date":
        values = np.array([name or "NaT" for name in column.names], dtype="datetime64[D]")
    elif kind == "logical":
        values = np.array([name.casefold() in ("true", "1") for name in column.names])
    else:
        values = np.nan_to_num(np.array(list(map(as_number, column.names))))
        values = values.astype(np.int32) if kind == "integer" else values
    return np.ma.array(values[column.codes], mask=missing)
