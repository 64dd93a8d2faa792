"""Learning the model from forecasts that could have been made at past origins."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive.bases import Precomputed
from ogive.cdf import CDFMixture
from ogive.crossfit import blocked_folds
from ogive.distributions import Quantiles
from ogive.forecasting._features import SLOW_FEATURES, Cases, yearly_week
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._linear import LinearCorrection
from ogive.forecasting._local import LEAST_WEEKS
from ogive.forecasting._model import (
    COMPONENTS,
    LEAST_HISTORY,
    LEVELS,
    PRIOR,
    Model,
    Regime,
    local_normals,
    local_quantiles,
)
from ogive.forecasting._panel import Panel, runs
from ogive.metrics import marginal_crps
from ogive.tabular import DistributionRegressor

Progress = Callable[[str, float], None]

_ROWS = 8_000  # and as many again for each covariate that changes
_LEAST_ROWS, _MOST_ROWS = 1_000, 60_000
_ROWS_PER_OUTCOME = 4  # more forecasts of one outcome cost time, and add next to no evidence
_MOST_ORIGINS = 6_000
_LEAST_OUTCOMES = 40  # different ones, for a table model
_COVARIATE_WEEKS = 13
_FOLDS = 3
_CLIPPED = 8  # cases at each end of a feature, so that the table model knows its whole range well
_FEW_SERIES = 50  # up to which the table model learns about each one by name
_MOST_COUNT = 500
_GROSS = 12.0  # errors, past which one counts as no larger in choosing weights
_PRIOR_OUTCOMES = 20  # what the prior weights of the local components are worth
_SIZE_POWER = 0.4  # of its unit, in a case's weight: at 1 a few large series would be all it learnt
# Of the table, linear and local models. What the first learns from few series holds up less well.
_USUAL_SHARES = {"many": np.array([0.5, 0.32, 0.18]), "few": np.array([0.3, 0.45, 0.25])}
_TOLERANCE = 0.12  # how far a part's CRPS is above the best when it keeps 1/e of its share
_CLEARLY = 0.97  # of the others' CRPS
_SCORED = 3_000


def learn(
    layout: SeriesLayout,
    sample: Panel,
    panel: Panel,
    horizon: int,
    max_rows: int | None,
    generator: np.random.Generator,
    progress: Progress,
) -> tuple[SeriesLayout, Model]:
    """Learn from the series in `sample`, to forecast those in `panel`.

    Covariates that turn out to be fixed are marked so in the layout, and filled in in both panels.
    """
    layout = layout.with_fixed_covariates(sample, panel)
    layout.fill_fixed(panel)
    model = _learn_model(layout, layout.fill_fixed(sample), horizon, max_rows, generator, progress)
    model.admit(panel.y)
    return layout, model


def _learn_model(
    layout: SeriesLayout,
    panel: Panel,
    horizon: int,
    max_rows: int | None,
    generator: np.random.Generator,
    progress: Progress,
) -> Model:
    """Fit one regime to the cases of intermittent series, and one to the others."""
    y = panel.y[~np.isnan(panel.y)]
    sizes = np.abs(y[y != 0])
    size = float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 1.0
    are_few = len(panel) <= _FEW_SERIES
    # Only origins that had a yearly curve are learnt from, so with covariates, which nothing else
    # can learn, the curve waits until there are enough of those.
    week = yearly_week(layout, horizon)
    enough = (LEAST_WEEKS + _COVARIATE_WEEKS) * week + _LEAST_OUTCOMES
    curved = not layout.named("ahead", "past") or bool(panel.lengths.max() >= enough)
    named = are_few and len(panel) > 1
    model = Model(horizon, size, named, curved, bool(y.min() >= 0), _count_grid(y), [])
    if max_rows is None:
        max_rows = min(_ROWS * (1 + len(layout.named("ahead", "past"))), _MOST_ROWS)
        max_rows = min(max_rows, max(_ROWS_PER_OUTCOME * len(y), _LEAST_ROWS))
    progress("Fitting the local models", 0.0)
    sample = _sample(layout, panel, horizon, week * curved, max_rows, generator)
    cases = model.cases(layout, panel, *sample)
    cases = cases[~np.isnan(cases.y) & (cases.intermittent | (cases.scale > 0))]
    cases = cases[generator.permutation(len(cases))[:max_rows]]
    if are_few:
        # Here these would only tell one period from another, and so be learnt by heart.
        kept = {name: each for name, each in cases.features.items() if name not in SLOW_FEATURES}
        cases = replace(cases, features=kept)
    # Series that end at different times are lined up by their ends, as their forecasts will be.
    times = cases.origins + cases.steps - panel.last[cases.series]
    order, done = np.argsort(times, kind="stable"), 0.05
    for is_intermittent in (False, True):
        rows = order[cases.intermittent[order] == is_intermittent]
        part = 0.9 * len(rows) / max(len(cases), 1)

        def show(stage: str, fraction: float, start: float = done, part: float = part) -> None:
            progress("Mixing" if fraction == 1 else stage, start + part * fraction)

        seed = int(generator.integers(2**31))
        model.regimes.append(_learn_regime(cases[rows], times[rows], are_few, seed, show))
        done += part
    return model


def recent_origins(panel: Panel, week: int, depth: int, room: int = 1) -> tuple[Indices, Indices]:
    """The series and ticks of the last `depth` origins of each series, `room` before its end.

    If a series' forecasts follow a yearly curve, with so many steps in a `week`, errors made
    without one are no guide to theirs. So only origins with a curve count, even with less room.
    """
    first, last = panel.first + LEAST_HISTORY - 1, panel.last - room
    if week:
        ripe = panel.first + LEAST_WEEKS * week
        first = np.where(panel.last < ripe, first, ripe)
        last = np.where(panel.last < ripe, last, np.clip(ripe + depth, last, panel.last - 1))
    first = np.maximum(first, last - depth + 1)
    return runs(first, np.maximum(last - first + 1, 0))


def _sample(
    layout: SeriesLayout,
    panel: Panel,
    horizon: int,
    week: int,
    rows: int,
    generator: np.random.Generator,
) -> tuple[Indices, Indices, Indices]:
    """Series, origins and a few steps of each, enough for `rows` cases with outcomes."""
    depth = max(
        6 * horizon,
        round(3 * layout.calendar.steps_a_year),
        -(-min(rows, _MOST_ORIGINS) // len(panel)),
    )
    series, origins = recent_origins(panel, week, depth)
    room = np.minimum(panel.last[series] - origins, horizon)
    known = np.mean(~np.isnan(panel.at(0, series, origins + 1))) if len(series) else 1.0
    # An origin is drawn as often as it has outcomes, so that all cases are about equally likely.
    keys = generator.exponential(size=len(series)) / room
    kept = np.sort(np.argsort(keys)[: int(min(rows, _MOST_ORIGINS) / max(known, 0.1))])
    series, origins, room = series[kept], origins[kept], room[kept]
    count = min(horizon, int(np.ceil(rows / max(len(kept) * known, 1) - 0.01)))
    spans = np.maximum(room, count)[:, None]
    steps = (np.arange(count) * spans // count + generator.integers(spans)) % spans + 1
    return series, origins, steps


def _learn_regime(
    cases: Cases, times: Indices, are_few: bool, seed: int, progress: Progress
) -> Regime:
    """Cases come sorted by the `times` of their outcomes."""
    # One outcome may be the target of many cases, but it is only one piece of evidence.
    outcomes = np.unique(np.c_[cases.series, times], axis=0).shape[0]
    if outcomes < 2:
        return Regime(PRIOR, len(cases))
    is_intermittent, standard = cases.intermittent[0], (cases.y - cases.shift) / cases.unit
    regime = Regime(_local_weights(cases, standard, outcomes), len(cases))
    # One series' errors last for a horizon, and could be learnt by heart across a fold's edge.
    gap = int(min(cases.steps.max() - 1, np.ptp(times) // 8)) if are_few else 0
    folds = blocked_folds(times, _FOLDS, gap)
    if outcomes < _LEAST_OUTCOMES or not folds:
        return regime
    for name, values in cases.features.items():
        low, high = np.sort(values)[[_CLIPPED, -1 - _CLIPPED]].tolist()
        if high - low > 1e-9:
            regime.ranges[name] = low, high
    if not regime.ranges:
        return regime

    weights = np.minimum(cases.unit / np.quantile(cases.unit, 0.97), 1) ** _SIZE_POWER
    squeeze = (lambda z: np.maximum(z, 0)) if is_intermittent else np.arcsinh
    features, target = regime.features(cases), squeeze(standard)
    bounds = "auto" if is_intermittent else None
    regime.table = DistributionRegressor(bounds=bounds, cv=folds, random_state=seed)
    regime.table.fit(features | cases.covariates, target, weights, progress=progress)
    if (scores := regime.table.scores_) is None or not scores.baseline_crps:
        regime.shares = np.array([1.0, 0.0, 0.0])
        return regime

    some = slice(None, None, len(cases) // _SCORED + 1)

    def skill(knots: Floats) -> float:
        """The CRPS over that of no model, on the table model's scale."""
        crps = Quantiles(LEVELS, np.maximum.accumulate(squeeze(knots), axis=1)).crps(target[some])
        baseline = marginal_crps(target[some], weights[some])
        return float(np.average(crps, weights=weights[some]) / (baseline or 1.0))

    local = skill(local_quantiles(cases[some], regime.weights))
    skills = np.array([scores.crps / scores.baseline_crps, np.inf, local]) + 1e-9
    if not is_intermittent:
        X = np.column_stack([*features.values()])
        regime.linear, held_out = LinearCorrection.learn(X, standard, weights, folds, LEVELS)
        skills[1] = skill(held_out[some]) + 1e-9
        # From one series' own past, the table model adds mostly noise unless it is clearly ahead.
        if are_few and not cases.covariates and skills[0] > _CLEARLY * skills[1:].min():
            regime.table, skills[0] = None, np.inf
    # The scores are noisy, so a small difference moves the shares little from what usually serves.
    behind = np.log(skills / skills.min()) / np.hypot(_TOLERANCE, outcomes**-0.5)
    shares = _USUAL_SHARES["few" if are_few else "many"] * np.exp(-(behind**2))
    shares[shares < 0.01 * shares.sum()] = 0
    regime.shares = shares / shares.sum()
    return regime


def _local_weights(cases: Cases, standard: Floats, outcomes: int) -> Floats:
    """The weights of the local components with the least CRPS, shrunk to the prior ones."""
    tamed = standard if cases.intermittent[0] else np.clip(standard, -_GROSS, _GROSS)
    normals = local_normals(cases, np.arange(len(COMPONENTS)))
    learnt = CDFMixture(Precomputed(), max_components=None).fit(normals, tamed).weights_
    weights = outcomes * learnt + _PRIOR_OUTCOMES * PRIOR
    weights[weights < 0.005 * weights.sum()] = 0
    return weights / weights.sum()


def _count_grid(y: Floats) -> Floats | None:
    """For small counts, every whole number near them, and ever sparser ones above."""
    if y.min() < 0 or y.max() > _MOST_COUNT or (y != np.round(y)).any():
        return None
    top = 2 * y.max() + 20
    return np.r_[np.arange(top), np.round(top * 1.05 ** np.arange(200))]
