"""Read the options `exposure` and `monotone`, and fit the kind of model that they call for."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ogive.tabular._fitted import FittedTable
from ogive.tabular._pricing._monotone_fit import learn_monotone
from ogive.tabular._pricing._rate_fit import learn_rates
from ogive.tabular._stages._forward_check import learn_and_check
from ogive.tabular._stages._task import Task


def learn_constrained(task: Task, exposure: Any, monotone: Any) -> FittedTable:
    """The options are the estimator's, which give columns by name or by position."""
    names, monotone = list(task.schema.column_kinds), {} if monotone is None else monotone
    if not isinstance(monotone, Mapping) or any(s not in (1, 0, -1) for s in monotone.values()):
        raise ValueError(
            f"monotone must map columns to 1 (rising) or -1 (falling), got {monotone!r}."
        )
    task.monotone = {_place(task, key, "monotone"): int(s) for key, s in monotone.items() if s}
    signs = {names[place]: sign for place, sign in task.monotone.items()}
    if exposure is None:
        return learn_monotone(task, signs) if signs else learn_and_check(task)
    if (place := _place(task, exposure, "exposure")) in task.monotone:
        raise ValueError(
            f"Column {names[place]!r} is the exposure, so it cannot be in monotone too."
        )
    return learn_rates(task, (place, names[place]), signs)


def _place(task: Task, key: Any, option: str) -> int:
    names = list(task.schema.column_kinds)
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names):
        key = names[int(key)]
    if not isinstance(key, str) or key not in names:
        got = repr(key) if np.isscalar(key) else f"a {type(key).__name__}"
        known = ", ".join(map(repr, names[:20]))
        raise ValueError(f"{option} must name a column of X, got {got}. X has {known}.")
    if not isinstance(task.columns[names.index(key)], np.ndarray):
        raise ValueError(f"{option} names column {key!r}, which must hold numbers.")
    return names.index(key)
