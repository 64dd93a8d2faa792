"""Learn any outcome with monotone experts, and tie its mean to their stack."""

import numpy as np
from scipy.optimize import brentq

from ogive._typing import Floats
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import STACK, TableModel
from ogive.tabular._pricing._monotone_model import MonotoneModel
from ogive.tabular._stages._balance import balancing_sample
from ogive.tabular._stages._dictionary import window_count
from ogive.tabular._stages._plain import learn_plain
from ogive.tabular._stages._task import Task

_MARGIN = 1e-3  # of the way from a bound to the nearest mean seen, which is left to every mean


def learn_monotone(task: Task, monotone: dict[str, int]) -> FittedTable:
    """`monotone` has the task's signs by name."""
    if task.models:
        raise ValueError("Your own experts take no account of monotone: omit them.")
    table, _ = learn_plain(task)
    plain = table.model_
    assert isinstance(plain, TableModel)
    assert table.familiar_ is not None
    table.familiar_.outlook = None  # a trend would move the mean, which the stack alone may set
    if plain.adjustment is None or plain.outcome_map is None:  # it uses no column
        return table
    rows, weights = balancing_sample(task.y, task.weights)
    predictions = plain.predict(table.encoder_.encode([v[rows] for v in task.columns]), None)
    locations, means = predictions.locations[STACK], plain.mixture(plain.knots(predictions)).mean()
    ends, extremes = plain.outcome_map.values[[0, -1]], np.array([means.min(), means.max()])
    inside = ends + _MARGIN * (extremes - ends)
    low, high = np.where(plain.outcome_map.slopes, [-np.inf, np.inf], inside).tolist()
    model = MonotoneModel(monotone, plain, *_link(plain, locations, means, weights), (low, high))
    wanted = np.average(task.y, weights=task.weights)

    def gap(shift: float) -> float:
        offsets, model.offsets = model.offsets, model.offsets + shift
        found, model.offsets = np.average(model.means(locations), weights=weights), offsets
        return float(found - wanted)

    if gap(-1.0) < 0 < gap(1.0):
        model.offsets = model.offsets + brentq(gap, -1, 1)
    table.model_ = model
    return table


def _link(
    plain: TableModel, locations: Floats, means: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Rising locations, and how far the model's own means lie above each, on the stack's scale."""
    target = plain.stack.target
    groups = np.array_split(np.argsort(locations), max(2 * window_count(len(means)), 1))
    pairs = np.array([target.backward(locations), means])
    averages = np.array([np.average(pairs[:, g], axis=1, weights=weights[g]) for g in groups])
    own, wanted = np.maximum.accumulate(target.forward(averages)).T
    own, first = np.unique(own, return_index=True)
    return own, wanted[first] - own
