"""Models that ignore the columns, for outcomes that are too few or too alike to learn from."""

from dataclasses import replace

import numpy as np

from ogive._typing import Floats
from ogive._weighting import as_counts
from ogive.tabular._model import (
    STACK,
    Analogues,
    ConstantScale,
    LocalQuantiles,
    Member,
    Stack,
    TableModel,
    TargetTransform,
)
from ogive.tabular._predictors import Splines
from ogive.tabular._stages._calibration import Recalibration
from ogive.tabular._stages._dictionary import LEVELS, QuantileWindows, knot_layout
from ogive.tabular._stages._matching import Support


def marginal_model(y: Floats, weights: Floats, bounds: tuple[float, float]) -> TableModel:
    """The outcomes' own distribution for every row."""
    flat = Splines(0.0, np.empty(0, dtype=np.intp), [], [])
    target = TargetTransform("identity", float(np.median(y)), float(y.std()) or 1.0)
    stack = Stack(target, (0.0, 0.0), {"constant": Member(flat, None, target)}, {"constant": 1.0})
    shape = QuantileWindows(np.zeros(len(y)), y, 1).fit(weights)
    scale = ConstantScale(float(np.abs(target.forward(y)).mean()))
    component = Analogues(STACK, shape, (0.0, 0.0))
    return TableModel(
        stack, scale, {"all outcomes": component}, np.ones(1), knot_layout(bounds), bounds
    )


def marginal_beside_spikes(y: Floats, weights: Floats, support: Support) -> TableModel:
    """The distribution of the few outcomes that are no spike, with room for others."""
    model = marginal_model(y, weights, support.bounds)
    if np.ptp(y):
        model.layout = knot_layout()
        knots = np.repeat(marginal_knots(model), len(y), axis=0)
        counts = as_counts(weights, "relative")[None]
        return Recalibration(model, knots, np.ones((len(y), 1)), y, counts, support).fit(0)
    # Each repeat of the one value seen makes it four times less likely that there are others.
    doubt = max(2 * 0.25 ** min(len(y), 30), 1e-12)
    laplace = np.sign(0.5 - LEVELS) * np.log(2 * np.minimum(LEVELS, 1 - LEVELS))
    shape = LocalQuantiles(np.zeros(1), y[0] + np.ptp(support.span) / 2 * laplace[None])
    components = model.components | {"values not yet seen": Analogues(STACK, shape, (0.0, 0.0))}
    return replace(model, components=components, weights=np.array([1 - doubt, doubt]))


def marginal_knots(model: TableModel) -> Floats:
    """The (1, components, knots) values that such a model gives every row."""
    return model.knots(model.predict(np.zeros((1, 1), np.float32), None))
