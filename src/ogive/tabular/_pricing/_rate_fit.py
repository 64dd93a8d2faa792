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
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import Scores
from ogive.tabular._pooling import CROWD
from ogive.tabular._predictors import FeaturePredictor
from ogive.tabular._pricing._families import AmountFamily, CountFamily
from ogive.tabular._pricing._rate_model import RateModel, read_exposure
from ogive.tabular._stages._stacking import blend_weights
from ogive.tabular._stages._task import Task

_MOST_FEATURES = 1_000
_MOST_SCORED = 20_000
_LARGEST_COUNT = 50  # whole numbers whose positive median is larger are amounts


def learn_rates(task: Task, column: tuple[int, str], monotone: dict[str, int]) -> FittedTable:
    """`column` is the place and name of the exposure, and `monotone` has signs by name."""
    task.refuse_own_experts_and_bounds("an exposure")
    exposure = _checked_exposure(task, column)
    plan = task.plan_rows(task.y, task.weights * (exposure > 0))
    rows, task.bounds = plan.table_rows, (0.0, np.inf)
    task.columns[column[0]] = np.full(len(exposure), np.nan)  # so that it gives no feature
    y, exposure, weights, tested = task.y[rows], exposure[rows], plan.weights, plan.folds.tested
    _require_positive(y[tested])
    kinds, rate = task.schema.kinds, float(weights @ y / (weights @ exposure))
    common = [_without_rare_labels(*each, rows) for each in zip(task.columns, kinds, strict=True)]
    by_exposure = replace(plan, weights=weights * exposure / exposure.mean())
    encoder, features = task.learn_encoders(common, by_exposure, y / (rate * exposure))
    if (width := features.shape[1]) > _MOST_FEATURES:
        raise ValueError(
            f"With an exposure, X may give {_MOST_FEATURES:,} features, got {width:,}."
        )
    table = Training(features, y, weights, plan.folds, y, task.seed)
    task.progress("Fitting additive", 0.1)
    with single_threaded_blas():
        events = _as_events(replace(table, directions=task.directions(encoder)), rate * exposure)
        experts, blend, logs = _stack(events, task)

    held_out = y[tested], rate * np.exp(logs), exposure[tested], weights[tested]
    model = RateModel(column, monotone, experts, blend, 1.0, _family(*held_out))
    means = exposure * model.rates(encoder.encode([values[rows] for values in task.columns]))
    model.factor = float(weights @ y / (weights @ means))
    sample = table.generator().permutation(len(tested))[:_MOST_SCORED]
    scores = _scores(model.family, rate, *(each[sample] for each in held_out))
    return task.fitted_table(model, scores, plan, encoder, features, np.arange(width))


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


def _as_events(table: Training, expected: Floats) -> Training:
    """The rows with their rates relative to the mean, and weights that count events.

    Dividing by the dispersion makes amounts in any unit as noisy as Poisson counts. It is first
    that about the `expected` outcomes, and falls as the columns explain held-out rows.
    """
    ends = np.sort(table.features, axis=0)[[CROWD - 1, -CROWD]]
    features = np.clip(table.features, ends.min(axis=0), ends.max(axis=0))
    relative, weights = table.y / expected, table.weights * expected

    def dispersion(rows: Indices, means: Floats | float) -> float:
        # Pearson's, as a ratio of sums, which one claim on a tiny exposure cannot swamp.
        squares = table.weights[rows] @ (table.y[rows] - expected[rows] * means) ** 2
        least = 1e-8 * np.average(table.y, weights=table.weights)
        return max(float(squares / np.sum(weights[rows] * means)), least)

    test, whole, left = table.folds.pairs[0][1], dispersion(table.live, 1.0), 1.0
    for _ in range(4):
        training = replace(table, features=features, y=relative, loss=PoissonLoss())
        training = replace(training, weights=weights / (whole * left))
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


def _family(
    y: Floats, rates: Floats, exposure: Floats, weights: Floats
) -> CountFamily | AmountFamily:
    is_count = (y == np.round(y)).all() and np.median(y[y > 0]) <= _LARGEST_COUNT
    is_count = is_count and not _is_underdispersed(y, rates * exposure, weights)
    return (CountFamily if is_count else AmountFamily).fit(y, rates, exposure, weights)


def _is_underdispersed(y: Floats, means: Floats, weights: Floats) -> bool:
    """Whether y clearly has under half of Poisson's variance, the least that counts are given."""
    squares = (y - means) ** 2
    # A few large rows can lower the first estimate by chance, and many tiny ones the second.
    estimates = weights @ squares / (weights @ means), np.average(squares / means, weights=weights)
    return bool(np.max(estimates) < min(0.5, chdtri(len(y), 0.999) / len(y)))


def _scores(
    family: Any, rate: float, y: Floats, rates: Floats, exposure: Floats, weights: Floats
) -> Scores:
    """The baseline knows the exposure, and gives every row the same `rate`."""
    dist, same = family(rates, exposure), np.full(len(y), rate)
    if y.any():
        family = family.fit(y, same, exposure, weights)
    low, high = dist.quantiles([0.05, 0.95]).T
    each = dist.crps(y), family(same, exposure).crps(y), (low <= y) & (y <= high)
    return Scores(len(y), *(float(np.average(values, weights=weights)) for values in each))
