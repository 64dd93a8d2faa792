"""Learn any outcome with monotone experts, and tie its mean to their stack."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq, isotonic_regression

from ogive._typing import Floats, Indices
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import STACK, OutcomeMap, Predictions, TableModel
from ogive.tabular._pricing._monotone_model import MonotoneModel
from ogive.tabular._stages._balance import balancing_sample
from ogive.tabular._stages._plain import learn_plain
from ogive.tabular._stages._task import Task

_MARGIN = 1e-3  # of the way from a bound to the nearest mean seen
_OUTWARDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)  # standard deviations of the transformed outcome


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
    link, wanted = (
        _link(plain, predictions, means, weights),
        np.average(task.y, weights=task.weights),
    )
    if len(values := np.unique(task.y[task.weights > 0])) == 2:  # nothing may fall between them
        plain.outcome_map = OutcomeMap(np.full(2, values.mean()), values, np.zeros(2))
    ends = plain.outcome_map.values[[0, -1]]
    # Each mean is kept off the bounds, so that no outcome becomes impossible.
    room = np.maximum([means.min() - ends[0], ends[1] - means.max()], _MARGIN * abs(wanted - ends))
    inside = ends + _MARGIN * room * [1, -1]
    low, high = np.where(plain.outcome_map.slopes, [-np.inf, np.inf], inside).tolist()
    model = MonotoneModel(monotone, plain, *link, (low, high))

    def gap(shift: float) -> float:
        moved = replace(model, offsets=model.offsets + shift)
        return float(np.average(moved.means(locations), weights=weights) - wanted)

    if gap(-1.0) < 0 < gap(1.0):
        model.offsets = model.offsets + brentq(gap, -1, 1)
    table.model_ = model
    return table


def _link(
    plain: TableModel, predictions: Predictions, means: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Rising locations, and how far the model's own means lie above each, on the stack's scale.

    They are averages over groups of rows. The end groups are also moved outwards, which shows how
    the mean levels off where the outcomes end.
    """
    stack, locations = plain.stack, predictions.locations[STACK]
    groups = np.array_split(np.argsort(locations), max(round(np.sqrt(len(means)) / 2), 1))

    def average(rows: Indices, shift: float = 0.0) -> Floats:
        some = predictions[rows]
        some.locations = {n: np.clip(v + shift, *stack.limits) for n, v in some.locations.items()}
        own = plain.mixture(plain.knots(some)).mean() if shift else means[rows]
        pair = [stack.target.backward(some.locations[STACK]), own]
        return np.average(pair, axis=1, weights=weights[rows])

    below, above = (
        [average(groups[k], sign * s) for s in _OUTWARDS] for k, sign in [(0, -1), (-1, 1)]
    )
    averages = np.array([*below[::-1], *map(average, groups), *above])
    own, wanted = (isotonic_regression(each).x for each in stack.target.forward(averages).T)
    own, first = np.unique(own, return_index=True)
    return own, wanted[first] - own
