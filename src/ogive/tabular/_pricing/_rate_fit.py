"""Learn a rate: Poisson experts, their stack, one balancing factor, and the family round it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from ogive._threads import map_threads, single_threaded_blas
from ogive._typing import Floats, Indices
from ogive.columns import Labels, Values
from ogive.crossfit import CrossFit, PoissonLoss, Training
from ogive.tabular._experts._monotone import MonotonePairs, MonotoneSplines, RateBoosting
from ogive.tabular._experts._rate_design import within_reach
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import Scores, TableEncoder
from ogive.tabular._model._encoders import TargetEncoder
from ogive.tabular._pooling import CROWD
from ogive.tabular._predictors import FeaturePredictor, Features
from ogive.tabular._pricing._families import AmountFamily, CountFamily
from ogive.tabular._pricing._rate_model import RateModel, read_exposure
from ogive.tabular._stages._credibility import adjust_levels
from ogive.tabular._stages._rows import RowPlan
from ogive.tabular._stages._stacking import blend_weights
from ogive.tabular._stages._task import Task

_MOST_FEATURES = 1_000
_MOST_SCORED = 20_000
_LARGEST_COUNT = 50  # whole numbers whose positive median is larger are amounts
_MOST_CELLS = 1_000  # in a larger table, five rows share a value or lie close together
_MOST_DISPERSION = 50  # past which whole numbers may be money, and a row one person's

_Events = tuple[TableEncoder, Features, Training]


def learn_rates(task: Task, column: tuple[int, str], monotone: dict[str, int]) -> FittedTable:
    """`column` is the place and name of the exposure, and `monotone` has signs by name."""
    task.refuse_own_experts_and_bounds("an exposure")
    exposure = _checked_exposure(task, column)
    plan = task.plan_rows(task.y, task.weights * (exposure > 0))
    rows, task.bounds = plan.table_rows, (0.0, np.inf)
    task.columns[column[0]] = np.full(len(exposure), np.nan)  # so that it gives no feature
    y, exposure, weights, tested = task.y[rows], exposure[rows], plan.weights, plan.folds.tested
    _require_positive(y[tested])
    rate = float(weights @ y / (weights @ exposure))
    task.progress("Fitting additive", 0.1)
    with single_threaded_blas():
        expected = rate * exposure
        encoder, features, events = _cells(task, plan, expected) or _policies(task, plan, expected)
        experts, blend, logs = _stack(events, task)

    held_out = y[tested], rate * np.exp(logs), exposure[tested], weights[tested]
    family = CountFamily if events.are_cells or _are_counts(*held_out) else AmountFamily
    model = RateModel(column, monotone, experts, blend, 1.0, family.fit(*held_out))
    means = exposure * model.rates(encoder.encode([values[rows] for values in task.columns]))
    model.factor = float(weights @ y / (weights @ means))
    sample = events.generator().permutation(len(tested))[:_MOST_SCORED]
    scores = _scores(model.family, rate, *(each[sample] for each in held_out))
    return task.fitted_table(model, scores, plan, encoder, features, np.arange(features.shape[1]))


def _checked_exposure(task: Task, column: tuple[int, str]) -> Floats:
    """Each row's exposure, once it is clear that it could give the row's outcome."""
    exposure, y, live = read_exposure(task.columns, column), task.y, task.weights > 0
    if (y[live] < 0).any():
        raise ValueError(f"With an exposure, y must never be negative, got {y[live].min():g}.")
    if count := np.sum(live & (exposure == 0) & (y > 0)):
        raise ValueError(
            f"The exposure, column {column[1]!r}, is zero in {count:,} rows whose outcome is not. "
            "Correct them or leave them out."
        )
    _require_positive(y[live])
    return exposure


def _require_positive(y: Floats) -> None:
    if (count := np.count_nonzero(y)) < CROWD:
        raise ValueError(
            f"With an exposure, y must be positive in at least {CROWD} rows that can be tested, "
            f"got {count}."
        )


def _without_rare_labels(values: Values, kind: str, rows: Indices) -> Values:
    """Each label that few of these `rows` have becomes a row's own, which no encoder stores.

    A rating table could not name it without pointing to those few.
    """
    if not isinstance(values, Labels) or kind == "text":
        return values
    counts = np.bincount(values.codes[rows] + 1, minlength=len(values.names) + 1)
    rare = np.flatnonzero((counts[values.codes + 1] < CROWD) & (values.codes >= 0))
    codes = values.codes.astype(np.intp)
    codes[rare] = len(values.names) + np.arange(len(rare))
    return Labels([*values.names, *(f"\0rare{row}" for row in rare)], codes)


def _encoded(
    task: Task, plan: RowPlan, expected: Floats, are_cells: bool
) -> tuple[TableEncoder, Training]:
    """The rows with their outcomes over those `expected` of one rate, weighted by the latter."""
    rows, columns = plan.table_rows, task.columns
    if not are_cells:
        kinds = task.schema.kinds
        columns = [_without_rare_labels(*each, rows) for each in zip(columns, kinds, strict=True)]
    y, weights = task.y[rows], plan.weights * expected
    by_exposure = replace(plan, weights=weights / expected.mean())
    encoder, features = task.learn_encoders(columns, by_exposure, y / expected, are_cells)
    table = Training(features, y / expected, weights, plan.folds, y, task.seed, PoissonLoss())
    directions = task.directions(encoder)
    # A level's price may only rise with its own experience, though folds may suggest the reverse.
    directions[encoder.starts[:-1][[isinstance(e, TargetEncoder) for e in encoder.encoders]]] = 1
    return encoder, replace(table, directions=directions, are_cells=are_cells)


def _cells(task: Task, plan: RowPlan, expected: Floats) -> _Events | None:
    """The rows as events, if they are a few cells of counts, such as the ages of a life table.

    Policies' values are pooled, which would blur a table that has only a row or two for each.
    Cells show themselves by holding many events each, and by varying nearly as Poisson counts do.
    """
    y = task.y[plan.table_rows]
    most = min(y.mean() / CROWD, _MOST_DISPERSION)
    if len(y) > _MOST_CELLS or most < 1 or (y != np.round(y)).any():
        return None
    encoder, table = _encoded(task, plan, expected, are_cells=True)
    if table.features.shape[1] > _MOST_FEATURES:
        return None
    dispersion = 1.0
    for _ in range(4):
        events = replace(table, features=within_reach(table), weights=table.weights / dispersion)
        splines = events.shared(MonotoneSplines, by_target=True)
        means = expected * np.exp(splines.design.matrix @ splines.coef)
        freedom = max(len(y) - splines.degrees_of_freedom(), 1e-3)
        pearson = float(plan.weights @ ((y - means) ** 2 / means)) / freedom
        # Generalised cross-validation, since a fit that passes through every row shows nothing.
        if pearson * len(y) / freedom > most or _is_under_half(pearson, freedom):
            return None
        if pearson < 1.1 * dispersion:
            break
        dispersion = pearson
    adjust_levels(encoder, table.features, events, task, plan)
    return encoder, table.features, replace(events, features=within_reach(table))


def _policies(task: Task, plan: RowPlan, expected: Floats) -> _Events:
    """The encoder, the features and the rows as events, where a row may be one person's."""
    encoder, table = _encoded(task, plan, expected, are_cells=False)
    if (width := table.features.shape[1]) > _MOST_FEATURES:
        raise ValueError(
            f"With an exposure, X may give {_MOST_FEATURES:,} features, got {width:,}."
        )
    events = _as_events(table, plan, expected)
    if adjust_levels(encoder, table.features, events, task, plan):
        events = _as_events(table, plan, expected)
    return encoder, table.features, events


def _as_events(table: Training, plan: RowPlan, expected: Floats) -> Training:
    """The rows with weights that count events.

    Dividing by the dispersion makes amounts in any unit as noisy as Poisson counts. It is first
    that about the `expected` outcomes, and falls as the columns explain held-out rows.
    """
    features = within_reach(table)
    y, weights = table.outcomes, table.weights

    def dispersion(rows: Indices, means: Floats | float) -> float:
        # Pearson's, as a ratio of sums, which one claim on a tiny exposure cannot swamp.
        squares = plan.weights[rows] @ (y[rows] - expected[rows] * means) ** 2
        least = 1e-8 * np.average(y, weights=plan.weights)
        return max(float(squares / np.sum(weights[rows] * means)), least)

    test, whole, left = table.folds.pairs[0][1], dispersion(table.live, 1.0), 1.0
    for _ in range(4):
        training = replace(table, features=features, weights=weights / (whole * left))
        splines = training.shared(MonotoneSplines, by_target=True)
        means = np.exp(splines.fit_fold(0).predict(features[test]))
        before, left = left, dispersion(test, means) / dispersion(test, 1.0)
        if left > 0.7 * before:
            break
    return training


def _stack(events: Training, task: Task) -> tuple[dict[str, FeaturePredictor], Floats, Floats]:
    """The experts that earn weight, their weights, and the stack's out-of-fold logarithms."""
    experts = {
        "additive": events.shared(MonotoneSplines, by_target=True),
        "pairwise": MonotonePairs(events),
        **({"boosted trees": RateBoosting(events)} if task.flexible else {}),
    }
    fits = {name: CrossFit(expert) for name, expert in experts.items() if expert.is_worth_fitting}
    jobs = [(name, fold) for name, fit in fits.items() for fold in fit.pending]
    done = map_threads(lambda job: fits[job[0]].fit_fold(job[1]), jobs, task.n_jobs)
    for count, ((name, _), _) in enumerate(zip(jobs, done, strict=True)):
        task.progress(f"Fitting {name}", 0.3 + 0.6 * count / len(jobs))
    held_out = {name: fit.run().out_of_fold() for name, fit in fits.items()}
    y, weights = events.y[events.folds.tested], events.weights[events.folds.tested]
    logs = np.mean(list(held_out.values()), axis=0)
    for _ in range(2):  # Newton steps
        response, curvature = events.loss.newton(y, logs)
        blend = blend_weights(held_out, response, weights * curvature, lines=[], robust=False)
        logs = np.sum([weight * held_out[name] for name, weight in blend.items()], axis=0)
    return {name: fits[name].final() for name in blend}, np.array(list(blend.values())), logs


def _are_counts(y: Floats, rates: Floats, exposure: Floats, weights: Floats) -> bool:
    if (y != np.round(y)).any() or np.median(y[y > 0]) > _LARGEST_COUNT:
        return False
    means = rates * exposure
    squares = (y - means) ** 2
    # A few large rows can lower the first estimate by chance, and many tiny ones the second.
    estimates = weights @ squares / (weights @ means), np.average(squares / means, weights=weights)
    return not _is_under_half(np.max(estimates), len(y))


def _is_under_half(dispersion: float, freedom: float) -> bool:
    """Whether y clearly has under half of Poisson's variance, the least that counts are given."""
    return bool(dispersion < min(0.5, chdtri(freedom, 0.999) / freedom))


def _scores(
    family: Any, rate: float, y: Floats, rates: Floats, exposure: Floats, weights: Floats
) -> Scores:
    """The baseline knows the exposure, and gives every row the same `rate`."""
    dist, same = family(rates, exposure), np.full(len(y), rate)
    if y.any():
        family = family.fit(y, same, exposure, weights)
    return Scores.of(dist, family(same, exposure), y, weights)
