"""The stages of a fit in order, from features to a table model and its out-of-fold scores."""

from dataclasses import dataclass, field, replace

import numpy as np

from ogive._threads import map_threads, single_threaded_blas
from ogive._typing import Floats, Indices
from ogive._weighting import as_counts
from ogive.crossfit import N_FOLDS, Folds, Training
from ogive.metrics import marginal_crps
from ogive.tabular._model import ScaleModel, Scores, Spike, TableModel
from ogive.tabular._stages._hurdle import fit_spike, hurdle_training
from ogive.tabular._stages._marginal import marginal_beside_spikes, marginal_knots
from ogive.tabular._stages._matching import Support
from ogive.tabular._stages._mixing import FoldForecast, fit_mixture, sample_of
from ogive.tabular._stages._outcome import find_lattice, spike_strengths
from ogive.tabular._stages._race import Progress, Race
from ogive.tabular._stages._user_models import UserModels

_FENCE = 8  # times the 95th percentile of the errors, past which one is gross
_FAR_BETTER = 0.5


@dataclass
class Stages:
    """The options of a fit. `columns` collects the features that the experts selected."""

    bounds: tuple[float, float]
    flexible: bool
    users: UserModels
    n_jobs: int | None
    progress: Progress
    prune: bool = True
    columns: Indices = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    def run(self, table: Training) -> tuple[TableModel, Scores | None]:
        """The model, with a hurdle for each spike unless it does far better with none."""
        is_monotone = table.directions is not None  # one location must then carry the whole mean
        strengths = {} if is_monotone else spike_strengths(table.outcomes)
        return self._fit(table, strengths, self.progress)

    def _fit(
        self, table: Training, strengths: dict[float, float], progress: Progress
    ) -> tuple[TableModel, Scores | None]:
        """Fit the outcomes that are no spike, and then each spike's chance."""
        y = table.outcomes
        # Row k has the weights that are left once the first k spikes have taken their shares.
        shares = [strength * (y == value) for value, strength in strengths.items()]
        weights = np.cumprod([table.weights, *(1 - share for share in shares)], axis=0)
        every_row = table.folds.affordable(np.ones(len(y), dtype=bool), table.generator())
        scored = sample_of(every_row.tested, table.generator())
        parts = np.linspace(0.05, 0.98, len(strengths) + 2)
        span = float(y.min()), float(y.max())
        support = Support(
            self.bounds, find_lattice(y, self.bounds), np.array(list(strengths)), span, span
        )
        model, forecasts = self._fit_rest(
            table, weights[-1], scored, support, _part(progress, *parts[:2])
        )

        chances = np.full((len(y), len(strengths)), np.nan)
        for k, value in enumerate(strengths):
            rows, training = _weighted(table, weights[k], scored)
            share = float(weights[k] @ shares[k] / table.weights.sum())
            if not _can_cross_fit(training, 2):
                rows, training = _weighted(
                    replace(table, folds=Folds.random(len(y), table.generator())),
                    weights[k],
                    scored,
                )
            race = self._race(
                *hurdle_training(training, shares[k][rows]), _part(progress, *parts[k + 1 : k + 3])
            )
            with single_threaded_blas():
                spike, described, chance = fit_spike(value, share, race)
            model.spikes.append(spike)
            chances[rows[described], k] = chance
        scores = _scores(model.spikes, forecasts, chances, table)
        # A sum that happens to be zero is predicted by the other rows' model, and by no classifier.
        alone = _scores([], forecasts, chances[:, :0], table) if strengths else None
        if scores and alone and alone.crps < _FAR_BETTER * scores.crps:
            return self._fit(table, {}, _part(progress, 0.98, 0.98))
        return model, scores

    def _fit_rest(
        self,
        table: Training,
        weights: Floats,
        scored: Indices,
        support: Support,
        progress: Progress,
    ) -> tuple[TableModel, list[FoldForecast]]:
        """The model of the outcomes under `weights`."""
        rows, rest = _weighted(table, weights, scored)
        y = rest.outcomes[rest.live]
        support = replace(support, extremes=(float(y.min()), float(y.max())))
        if not np.ptp(y) or not _can_cross_fit(rest, N_FOLDS if len(support.spikes) else 2):
            return _fit_marginal(table, weights, scored, support)
        outcomes = np.where(rest.weights > 0, rest.outcomes, np.median(y))
        rest = replace(rest, y=outcomes, outcomes=outcomes)
        race = self._race(rest, self.bounds, progress)
        # Beside a heap of ties that has no model of its own, every other outcome would look gross.
        # A hurdle is dropped only if the other rows' model predicts the heap, which is then safe.
        has_heap = table.directions is not None and spike_strengths(table.outcomes)
        if not has_heap and (drawn_in := _winsorised(race)) is not None:
            calmer, y = replace(rest, y=drawn_in, outcomes=drawn_in), drawn_in[rest.live]
            race = self._race(calmer, self.bounds, lambda stage, _: progress(stage, 0.8))
            support = replace(support, extremes=(float(y.min()), float(y.max())))
        for name in self.users.models:
            progress(f"Fitting {name}", 0.8)
            self.users.enter(name, race, rows)
        progress("Choosing components", 0.85)
        with single_threaded_blas():
            places = np.flatnonzero(np.isin(rows, scored, kind="table"))
            model, forecasts = fit_mixture(rest, race, support, places, self.prune)
        assert isinstance(model.scale, ScaleModel)
        self.columns = np.union1d(self.columns, model.scale.columns)
        return model, [replace(each, rows=rows[each.rows]) for each in forecasts]

    def _race(self, training: Training, bounds: tuple[float, float], progress: Progress) -> Race:
        race = Race(training, bounds, self.n_jobs, progress)
        with single_threaded_blas():
            race.run(self.flexible)
        self.columns = np.union1d(self.columns, race.columns)
        return race


def _part(progress: Progress, start: float, stop: float) -> Progress:
    return lambda stage, fraction: progress(stage, start + (stop - start) * fraction)


def _weighted(table: Training, weights: Floats, scored: Indices) -> tuple[Indices, Training]:
    """The rows that have weight, and with none the other `scored` ones, to be predicted alike."""
    live = weights > 0
    folds = table.folds.affordable(live, table.generator()).training_on(live)
    training = replace(table, weights=as_counts(weights, "relative"), folds=folds)
    if live.all():
        return training.live, training
    rows = np.union1d(training.live, scored)
    return rows, training.of_rows(rows)


def _can_cross_fit(training: Training, least_tested: int) -> bool:
    tested = np.count_nonzero(training.weights[training.folds.tested])
    return bool(tested >= least_tested and training.next_stage().folds.pairs)


def _fit_marginal(
    table: Training, weights: Floats, scored: Indices, support: Support
) -> tuple[TableModel, list[FoldForecast]]:
    def fit(rows: Indices) -> TableModel:
        # A fold that saw only spikes takes them for all there is.
        used = weights if weights[rows].any() else table.weights
        rows = rows[used[rows] > 0]
        y = table.outcomes[rows]
        return marginal_beside_spikes(y, used[rows], replace(support, extremes=(y.min(), y.max())))

    forecasts = []
    for train, test in table.folds.pairs:
        model, rows = fit(train), np.intersect1d(test, scored)
        forecasts.append(
            FoldForecast(rows, np.repeat(marginal_knots(model), len(rows), axis=0), model)
        )
    return fit(table.live), forecasts


def _winsorised(race: Race) -> Floats | None:
    """The outcomes with gross errors drawn in, if those made up most of the squared error.

    The experts are least squares, so such rows would pull them far off. A rare but predictable
    outcome is safe, since an error is gross only if every expert makes it.
    """
    training, target = race.training, race.stack.target
    places = np.flatnonzero(training.weights[training.folds.tested])
    rows = training.folds.tested[places]
    transformed = target.forward(training.outcomes[rows])
    errors = transformed - np.array(list(race.predictions.locations.values()))[:, places]
    least = np.take_along_axis(errors, np.abs(errors).argmin(axis=0)[None], axis=0)[0]
    typical = np.quantile(np.abs(errors), 0.95, axis=1).min()
    gross = np.abs(least) > _FENCE * typical
    if typical == 0 or least[gross] @ least[gross] <= (errors[:, ~gross] ** 2).sum(axis=1).min():
        return None
    y = training.outcomes.copy()
    drawn_in = transformed - least + np.sign(least) * 2 * typical
    y[rows[gross]] = np.clip(target.backward(drawn_in[gross]), *race.bounds)
    return y if np.ptp(y[training.live]) else None


def _scores(
    spikes: list[Spike], forecasts: list[FoldForecast], chances: Floats, table: Training
) -> Scores | None:
    """Over the rows that every stage has tested. `chances` is NaN where a spike's did not."""
    is_known = np.count_nonzero(np.isnan(chances), axis=1) == 0

    def score(part: FoldForecast) -> tuple[Indices, Floats, Floats]:
        known = is_known[part.rows]
        model, rows = replace(part.model, spikes=spikes), part.rows[known]
        forecast = model.mixture(part.knots[known], model.overall(chances[rows]))
        y, (low, high) = table.outcomes[rows], forecast.quantiles([0.05, 0.95]).T
        return rows, forecast.crps(y), 1.0 * ((low <= y) & (y <= high))

    scored = [part for part in forecasts if is_known[part.rows].any()]
    if not scored:
        return None
    rows, losses, covered = zip(*map_threads(score, scored), strict=True)
    y, weights = table.outcomes[np.concatenate(rows)], table.weights[np.concatenate(rows)]
    crps, coverage = (
        float(np.average(np.concatenate(each), weights=weights)) for each in (losses, covered)
    )
    return Scores(len(y), crps, marginal_crps(y, weights), coverage)
