"""The stages of a fit in order, from features to a table model and its out-of-fold scores."""

from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from ogive._threads import single_threaded_blas
from ogive._typing import Floats, Indices, Mask
from ogive.crossfit import N_FOLDS, Training
from ogive.distributions import Distribution
from ogive.metrics import marginal_crps
from ogive.storage import schema
from ogive.tabular._model import ScaleModel, TableModel
from ogive.tabular._stages._hurdle import fit_spike, hurdle_training
from ogive.tabular._stages._mixing import OutOfFold, fit_mixture, marginal_model, sample_of
from ogive.tabular._stages._outcome import find_spikes
from ogive.tabular._stages._race import Progress, Race
from ogive.tabular._stages._user_models import UserModels

_FENCE = 8  # times the 95th percentile of the errors, past which one is gross


@schema("tabular.Scores", rows="int", crps="float", baseline_crps="float", coverage="float")
@dataclass
class Scores:
    """How the model did on held-out rows, and the CRPS of ignoring every column."""

    rows: int
    crps: float
    baseline_crps: float
    coverage: float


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

    def run(self, table: Training) -> tuple[TableModel, Scores]:
        """Fit the outcomes that are no spike, then the chance of each spike."""
        spikes = find_spikes(table.outcomes)
        every_row = np.ones(len(table.y), dtype=bool)
        training = replace(table, folds=table.folds.affordable(every_row, table.generator()))
        scored = sample_of(training.folds.tested, table.generator())
        parts = np.linspace(0.05, 1, len(spikes) + 2)
        model, rest = self._fit_rest(table, scored, spikes, self._part(*parts[:2]))

        hurdles = []
        for k, value in enumerate(spikes):
            race = self._race(*hurdle_training(training, value), self._part(*parts[k + 1 : k + 3]))
            with single_threaded_blas():
                spike, described, chance = fit_spike(float(value), race)
            model.spikes.append(spike)
            hurdles.append((described, chance))
        if model.grid is not None:
            model.grid = np.union1d(model.grid, spikes)

        rows = reduce(np.intersect1d, [scored, rest.rows, *(each for each, _ in hurdles)])
        chances = np.empty((len(rows), len(spikes)))
        for k, (described, chance) in enumerate(hurdles):
            chances[:, k] = chance[_places(rows, described)]
        places = _places(rows, rest.rows)
        forecast = model.mixture(
            rest.knots[places], model.leaving_room(chances), rest.weights[places]
        )
        return model, _scores(forecast, table.outcomes[rows], table.weights[rows])

    def _fit_rest(
        self, table: Training, scored: Indices, spikes: Floats, progress: Progress
    ) -> tuple[TableModel, OutOfFold]:
        """The `scored` rows at a spike come along with no weight, to be predicted like the rest."""
        is_rest = ~np.isin(table.outcomes, spikes)
        y = table.outcomes[is_rest]
        # What is clipped to a bound must not add to a spike there.
        low = y.min() if self.bounds[0] in spikes else self.bounds[0]
        high = y.max() if self.bounds[1] in spikes else self.bounds[1]
        bounds = float(low), float(high)

        folds = table.folds.affordable(is_rest, table.generator()).training_on(is_rest)
        outcomes = np.where(is_rest, table.outcomes, np.median(y))
        rest = replace(
            table, y=outcomes, outcomes=outcomes, weights=table.weights * is_rest, folds=folds
        )
        rows = np.union1d(rest.live, scored) if len(spikes) else rest.live
        rest = rest.of_rows(rows) if len(spikes) else rest
        n_tested = np.count_nonzero(rest.weights[rest.folds.tested])
        if (
            n_tested < (N_FOLDS if len(spikes) else 2)
            or not np.ptp(y)
            or not rest.next_stage().folds.pairs
        ):
            return _fit_marginal(table, is_rest, scored, bounds)

        race = self._race(rest, bounds, progress)
        if (drawn_in := _winsorised(race)) is not None:
            calmer = replace(rest, y=drawn_in, outcomes=drawn_in)
            race = self._race(calmer, bounds, lambda stage, _: progress(stage, 0.8))
        for name in self.users.models:
            progress(f"Fitting {name}", 0.8)
            self.users.enter(name, race, rows)
        progress("Choosing components", 0.85)
        with single_threaded_blas():
            places = np.flatnonzero(np.isin(rows, scored, kind="table"))
            model, out_of_fold = fit_mixture(rest, race, places, self.flexible, self.prune)
        assert isinstance(model.scale, ScaleModel)
        self.columns = np.union1d(self.columns, model.scale.columns)
        return model, replace(out_of_fold, rows=rows[out_of_fold.rows])

    def _race(self, training: Training, bounds: tuple[float, float], progress: Progress) -> Race:
        race = Race(training, bounds, self.n_jobs, progress)
        with single_threaded_blas():
            race.run(self.flexible)
        self.columns = np.union1d(self.columns, race.columns)
        return race

    def _part(self, start: float, stop: float) -> Progress:
        return lambda stage, fraction: self.progress(stage, start + (stop - start) * fraction)


def _fit_marginal(
    table: Training, is_rest: Mask, scored: Indices, bounds: tuple[float, float]
) -> tuple[TableModel, OutOfFold]:
    """For outcomes that are too few, or too alike, for the columns to say anything of them."""

    def fit(rows: Indices) -> TableModel:
        if not is_rest[rows].any():
            return marginal_model(table.outcomes[rows], table.weights[rows], (-np.inf, np.inf))
        rows = rows[is_rest[rows]]
        return marginal_model(table.outcomes[rows], table.weights[rows], bounds)

    def knots_of(train: Indices, rows: Indices) -> Floats:
        model = fit(train)
        return np.repeat(model.knots(model.predict(table.features[:1], None)), len(rows), axis=0)

    parts = [(train, np.intersect1d(test, scored)) for train, test in table.folds.pairs]
    rows, knots = (
        np.concatenate([test for _, test in parts]),
        np.concatenate([knots_of(*part) for part in parts]),
    )
    return fit(table.live), OutOfFold(rows, knots, np.ones((len(rows), 1)))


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


def _places(rows: Indices, among: Indices) -> Indices:
    order = np.argsort(among)
    return order[np.searchsorted(among, rows, sorter=order)]


def _scores(forecast: Distribution, y: Floats, weights: Floats) -> Scores:
    low, high = forecast.quantiles([0.05, 0.95]).T
    return Scores(
        rows=len(y),
        crps=float(np.average(forecast.crps(y), weights=weights)),
        baseline_crps=marginal_crps(y, weights),
        coverage=float(np.average((low <= y) & (y <= high), weights=weights)),
    )
