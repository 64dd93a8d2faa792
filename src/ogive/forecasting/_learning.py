"""Learning the model from forecasts that could have been made at past origins."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive.bases import Precomputed
from ogive.cdf import CDFMixture
from ogive.crossfit import gapped_folds
from ogive.distributions import Mixture, Quantiles
from ogive.forecasting._features import SLOW_FEATURES, Cases
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._model import (
    COMPONENTS,
    LEAST_HISTORY,
    LEVELS,
    PRIOR,
    Model,
    Regime,
    local_normals,
    unwarned,
)
from ogive.forecasting._panel import Panel, runs
from ogive.metrics import marginal_crps
from ogive.tabular import DistributionRegressor

Progress = Callable[[str, float], None]

_ROWS = 12_000
_ROWS_PER_COVARIATE = 6_000
_MOST_ROWS = 60_000
_MOST_ORIGINS = 6_000
_LEAST_OUTCOMES = 40  # different ones, for a table model
_FOLDS = 3
_CLIPPED = 8  # cases at each end of a feature, so that the table model knows its whole range well
_FEW_SERIES = 50  # up to which the table model learns about each one by name
_MOST_COUNT = 500
_GROSS = 12.0  # errors, past which one counts as no larger in choosing weights
_PRIOR_OUTCOMES = 20  # what the prior weights of the local components are worth


def learn_model(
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
    model = Model(horizon, size, are_few and len(panel) > 1, bool(y.min() >= 0), _count_grid(y), [])
    if max_rows is None:
        max_rows = min(_ROWS + _ROWS_PER_COVARIATE * len(layout.named("ahead", "past")), _MOST_ROWS)
    progress("Fitting the local models", 0.0)
    cases = model.cases(layout, panel, *_sample(layout, panel, horizon, max_rows, generator))
    cases = cases[~np.isnan(cases.y) & (cases.intermittent | (cases.scale > 0))]
    cases = cases[generator.permutation(len(cases))[:max_rows]]
    if are_few:
        # Here these would only tell one period from another, and so be learnt by heart.
        kept = {name: each for name, each in cases.features.items() if name not in SLOW_FEATURES}
        cases = replace(cases, features=kept)
    # Series that end at different times are lined up by their ends, as their forecasts will be.
    times = cases.origins + cases.steps - panel.last[cases.series]
    order, done = np.argsort(times, kind="stable"), 0.05
    share = 0.4 if are_few else 0.7  # what it learns across many series holds up better
    for is_intermittent in (False, True):
        rows = order[cases.intermittent[order] == is_intermittent]
        part = 0.9 * len(rows) / max(len(cases), 1)

        def show(stage: str, fraction: float, start: float = done, part: float = part) -> None:
            progress("Mixing" if fraction == 1 else stage, start + part * fraction)

        seed = int(generator.integers(2**31))
        model.regimes.append(_learn_regime(cases[rows], times[rows], share, seed, show))
        done += part
    return model


def recent_origins(panel: Panel, depth: int, least: int = 1) -> tuple[Indices, Indices]:
    """The series and ticks of the last `depth` origins of each series, `least` before its end."""
    first = np.maximum(panel.first + LEAST_HISTORY - 1, panel.last - least - depth + 1)
    return runs(first, np.maximum(panel.last - least - first + 1, 0))


def _sample(
    layout: SeriesLayout, panel: Panel, horizon: int, rows: int, generator: np.random.Generator
) -> tuple[Indices, Indices, Indices]:
    """Series, origins and a few steps of each, enough for `rows` cases with outcomes."""
    depth = max(
        6 * horizon,
        round(3 * layout.calendar.steps_a_year),
        -(-min(rows, _MOST_ORIGINS) // len(panel)),
    )
    series, origins = recent_origins(panel, depth)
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
    cases: Cases, times: Indices, share: float, seed: int, progress: Progress
) -> Regime:
    """Cases come sorted by `times`. `share` is the table model's if it only ties the rest."""
    regime = Regime(None, {}, 0.0, PRIOR, len(cases))
    # One outcome may be the target of many cases, but it is only one piece of evidence.
    outcomes = np.unique(np.c_[cases.series, times], axis=0).shape[0]
    if outcomes < 2:
        return regime
    standard = (cases.y - cases.shift) / cases.unit
    tamed = standard if cases.intermittent[0] else np.clip(standard, -_GROSS, _GROSS)
    normals = local_normals(cases, np.arange(len(COMPONENTS)))
    learnt = CDFMixture(Precomputed(), max_components=None).fit(normals, tamed).weights_
    weights = outcomes * learnt + _PRIOR_OUTCOMES * PRIOR
    weights[weights < 0.005 * weights.sum()] = 0
    regime.weights = weights / weights.sum()

    gap = int(min(cases.steps.max() - 1, np.ptp(times) // 8))
    folds = gapped_folds(times, _FOLDS, gap)
    if outcomes < _LEAST_OUTCOMES or len(folds) < 2:
        return regime
    for name, values in cases.features.items():
        low, high = np.sort(values)[[_CLIPPED, -1 - _CLIPPED]].tolist()
        if high - low > 1e-9:
            regime.ranges[name] = low, high
    if not regime.ranges:
        return regime
    target = standard if cases.intermittent[0] else np.arcsinh(standard)
    bounds = "auto" if cases.intermittent[0] else None
    regime.table = DistributionRegressor(bounds=bounds, cv=folds, random_state=seed)
    regime.table.fit(regime.inputs(cases), target, progress=progress)
    regime.share = _table_share(regime, cases[np.concatenate([test for _, test in folds])], share)
    return regime


def _table_share(regime: Regime, tested: Cases, usual: float) -> float:
    """The weight at which a mixture of the table model and the local ones has the least CRPS.

    If their scores are A and B, and D is the integral of the squared difference of their CDFs, a
    weight w scores `w A + (1 - w) B - w (1 - w) D`. D needs no outcomes, and A is out of fold.
    """
    assert regime.table is not None
    if (scores := regime.table.scores_) is None or not scores.baseline_crps:
        return 1.0
    tested = tested[:: len(tested) // 1500 + 1]
    squeeze = (lambda z: z) if tested.intermittent[0] else np.arcsinh
    y, chosen = squeeze((tested.y - tested.shift) / tested.unit), np.flatnonzero(regime.weights)
    local = Mixture(local_normals(tested, chosen), regime.weights[chosen]).quantiles(LEVELS)
    if tested.intermittent[0]:
        local = np.maximum(local, 0)
    with unwarned():
        knots = np.stack([regime.table_forecast(tested).values, local], axis=1)
    both = Quantiles(LEVELS, np.maximum.accumulate(squeeze(knots), axis=-1))
    each = both.crps(y[:, None]).mean(axis=0)
    distance = 4 * (each.mean() - Mixture(both).crps(y).mean())
    table_score = scores.crps / scores.baseline_crps * marginal_crps(y, np.ones(len(y)))
    # The scores are noisy, so a small difference moves the weight little from what usually serves.
    share = np.clip(usual + (each[1] - table_score) / (2 * distance + 0.25 * each[1] + 1e-12), 0, 1)
    return float(share.round(2))


def _count_grid(y: Floats) -> Floats | None:
    """For small counts, every whole number near them, and ever sparser ones above."""
    if y.min() < 0 or y.max() > _MOST_COUNT or (y != np.round(y)).any():
        return None
    top = 2 * y.max() + 20
    return np.r_[np.arange(top), np.round(top * 1.05 ** np.arange(200))]
