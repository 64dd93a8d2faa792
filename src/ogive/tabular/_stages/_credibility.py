"""Score a category of many levels by what is left when the other columns are allowed for.

A territory's own mean also reflects who lives there, so a price built on it counts them twice.
"""

import numpy as np
from scipy.sparse import csr_array

from ogive._typing import Floats, Indices
from ogive.columns import Labels
from ogive.crossfit import Training
from ogive.tabular._experts._monotone import MonotoneSplines
from ogive.tabular._experts._penalised import WeightedDesign, solve_ridge
from ogive.tabular._model import TableEncoder
from ogive.tabular._model._encoders import TargetEncoder
from ogive.tabular._predictors import Features
from ogive.tabular._stages._encoding import Supervision, learn_target_encoding
from ogive.tabular._stages._rows import RowPlan
from ogive.tabular._stages._task import Task

_STEPS = 4
_LEAST_VARIANCE = 1e-4  # of the levels' factors


def adjust_levels(
    encoder: TableEncoder, features: Features, events: Training, task: Task, plan: RowPlan
) -> bool:
    """Learn each target encoding and its feature again, in place. Whether there was any."""
    found = [(k, own) for k, own in enumerate(encoder.encoders) if isinstance(own, TargetEncoder)]
    for column, own in found:
        labels, feature = task.columns[column][plan.table_rows], encoder.starts[column]
        assert isinstance(labels, Labels)
        others = _other_effects(
            events, feature, np.unique(own.places(labels), return_inverse=True)[1]
        )
        weights = events.weights * others
        supervision = Supervision(
            events.y / others, weights / weights.mean(), plan.folds.covering(task.generator)
        )
        encoder.encoders[column], (features[:, feature],) = learn_target_encoding(
            labels, own.levels, own.rare, supervision
        )
    return bool(found)


def _other_effects(events: Training, feature: int, codes: Indices) -> Floats:
    """The other features' rates, in a Poisson regression with a gamma random factor for each code.

    These are Newton steps, with the factors profiled out.
    """
    splines = events.shared(MonotoneSplines, by_target=True)
    design = splines.design
    kept = np.r_[: design.ends[feature], design.ends[feature + 1] : design.ends[-1]]
    matrix, coef = design.matrix[:, kept], splines.coef[kept]
    ridge, seen = design.floored(splines.penalties)[kept], events.weights * events.y
    claims = np.bincount(codes, seen)
    for _ in range(_STEPS):
        means = events.weights * np.exp(matrix @ coef)
        expected = np.bincount(codes, means)
        excess = np.sum((claims - expected) ** 2 / expected - 1) / expected.sum()
        prior = 1 / max(excess, _LEAST_VARIANCE)  # Bühlmann's constant, in events
        means *= ((claims + prior) / (expected + prior))[codes]
        by_code = csr_array((means, (codes, np.arange(len(codes))))) @ matrix
        gram = WeightedDesign(matrix, means).gram - by_code.T / (claims + prior) @ by_code
        step = solve_ridge(gram, ridge, (seen - means) @ matrix - ridge * coef)
        coef += step / max(np.abs(matrix @ step).max(), 1)
    return np.exp(matrix @ coef)
