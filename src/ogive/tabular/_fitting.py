"""The stages of a fit in order, from features to a forecaster and its held-out scores."""

from dataclasses import dataclass, field, replace

import numpy as np

from ogive._threads import single_threaded_blas
from ogive._typing import Floats, Indices
from ogive.distributions import Distribution
from ogive.metrics import marginal_crps
from ogive.tabular._atoms import find_atoms, fit_atom
from ogive.tabular._forecaster import Forecaster, Scores, marginal_forecaster
from ogive.tabular._mixing import HeldOut, fit_forecaster, weighing_rows
from ogive.tabular._race import Progress, Race
from ogive.tabular._spread import Spread
from ogive.tabular._stack import STACK
from ogive.tabular._supplied import SuppliedFit
from ogive.tabular._training import FOLDS, Training

_FENCE = 8  # times the 95th percentile of the errors, past which one is gross


@dataclass
class Fitting:
    """`columns` collects the features that the experts selected."""

    bounds: tuple[float, float]
    flexible: bool
    supplied: SuppliedFit
    n_jobs: int | None
    progress: Progress
    prune: bool = True
    columns: Indices = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    def run(self, training: Training) -> tuple[Forecaster, Scores]:
        """Fit the outcomes that are no atom, then the chance of each atom."""
        atoms = find_atoms(training.y)
        others = np.flatnonzero(~np.isin(training.y, atoms))
        rest = training.subset(others) if len(atoms) else training
        if not rest.folds:
            rest = replace(rest, folds=[(np.arange(len(others)), np.arange(len(others)))])
        parts = np.linspace(0.05, 1, len(atoms) + 2)
        forecaster, held_out = self._fit_rest(rest, others, atoms, self._part(*parts[:2]))
        sample = weighing_rows(training)
        _, knots = self._judged(forecaster, held_out, training, others[rest.held], sample)

        chances = np.empty((len(sample), len(atoms)))
        for k, value in enumerate(atoms):
            hits = replace(training, y=(training.y == value).astype(np.float64))
            race = self._race(hits, (0.0, 1.0), self._part(*parts[k + 1 : k + 3]))
            with single_threaded_blas():
                atom, chance = fit_atom(float(value), hits, race.stack, race.reading, race.columns)
            forecaster.atoms.append(atom)
            chances[:, k] = chance[sample]
        if forecaster.grid is not None:
            forecaster.grid = np.union1d(forecaster.grid, atoms)
        forecast, rows = forecaster.mixture(knots, chances), training.held[sample]
        return forecaster, _scores(forecast, training.y[rows], training.weights[rows])

    def _judged(
        self,
        forecaster: Forecaster,
        held_out: HeldOut,
        training: Training,
        described: Indices,
        sample: Indices,
    ) -> tuple[Floats, Floats]:
        """The rest's centre for `training.held`, and its knots for the `sample` of them.

        `held_out` has the rows `described`. Rows at an atom had no part in the fit of the rest, so
        the finished forecaster can speak for them.
        """
        place = np.full(len(training.y), -1)
        place[described] = np.arange(len(described))
        place = place[training.held]
        centre, knots = held_out.centre[place], held_out.knots(place[sample])
        if (unseen := place < 0).any():
            rows = training.held[unseen]
            reading = forecaster.read(training.features[rows], self.supplied.table(rows))
            centre[unseen] = reading.centres[STACK]
            among_unseen = (np.cumsum(unseen) - 1)[sample[unseen[sample]]]
            knots[unseen[sample]] = forecaster.knots(reading[among_unseen])
        return centre, knots

    def _fit_rest(
        self, rest: Training, rows: Indices, atoms: Floats, progress: Progress
    ) -> tuple[Forecaster, HeldOut]:
        # What is clipped to a bound must not add to an atom there.
        low = rest.y.min() if self.bounds[0] in atoms else self.bounds[0]
        high = rest.y.max() if self.bounds[1] in atoms else self.bounds[1]
        bounds = float(low), float(high)
        if np.ptp(rest.y) == 0 or len(rest.held) < FOLDS or len(rest.folds[0][0]) == len(rest.y):
            forecaster = marginal_forecaster(rest.y, rest.weights, bounds)
            reading = forecaster.read(rest.features[rest.held], None)
            return forecaster, HeldOut(
                reading.centres[STACK], forecaster.knots(reading).__getitem__
            )
        race = self._race(rest, bounds, progress)
        if (tamed := _tamed(race)) is not None:
            race = self._race(replace(rest, y=tamed), bounds, lambda stage, _: progress(stage, 0.8))
        for name in self.supplied.models:
            progress(f"Fitting {name}", 0.8)
            self.supplied.enter(name, rows, rest.folds, race.stack, race.reading)
        progress("Choosing components", 0.85)
        with single_threaded_blas():
            forecaster, held_out = fit_forecaster(rest, race, self.flexible, self.prune)
        assert isinstance(forecaster.spread, Spread)
        self.columns = np.union1d(self.columns, forecaster.spread.columns)
        return forecaster, held_out

    def _race(self, training: Training, bounds: tuple[float, float], progress: Progress) -> Race:
        race = Race(training, bounds, self.n_jobs, progress)
        with single_threaded_blas():
            race.run(self.flexible)
        self.columns = np.union1d(self.columns, race.columns)
        return race

    def _part(self, start: float, stop: float) -> Progress:
        return lambda stage, fraction: self.progress(stage, start + (stop - start) * fraction)


def _tamed(race: Race) -> Floats | None:
    """The outcomes with gross errors drawn in, if those made up most of the squared error.

    The experts are least squares, so they would bend towards such rows. A rare but predictable
    outcome is safe, since an error is gross only if every expert makes it.
    """
    training, scale = race.training, race.stack.scale
    working = scale.forward(training.y[training.held])
    errors = working - np.array(list(race.reading.centres.values()))
    least = np.take_along_axis(errors, np.abs(errors).argmin(axis=0)[None], axis=0)[0]
    typical = np.quantile(np.abs(errors), 0.95, axis=1).min()
    gross = np.abs(least) > _FENCE * typical
    if typical == 0 or least[gross] @ least[gross] <= (errors[:, ~gross] ** 2).sum(axis=1).min():
        return None
    y = training.y.copy()
    drawn_in = working - least + np.sign(least) * 2 * typical
    y[training.held[gross]] = np.clip(scale.backward(drawn_in[gross]), *race.bounds)
    return y if np.ptp(y) else None


def _scores(forecast: Distribution, y: Floats, weights: Floats) -> Scores:
    low, high = forecast.quantiles([0.05, 0.95]).T
    return Scores(
        rows=len(y),
        crps=float(np.average(forecast.crps(y), weights=weights)),
        baseline_crps=marginal_crps(y, weights),
        coverage=float(np.average((low <= y) & (y <= high), weights=weights)),
    )
