"""From the experts' out-of-fold predictions to a mixture: stack, scale, dictionary and weights."""

from dataclasses import dataclass, replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive.bases import Precomputed
from ogive.cdf import CDFMixture, component_distances, mixture_weights
from ogive.crossfit import Training
from ogive.distributions import Distribution, nearest
from ogive.solvers import DenseQuadratic
from ogive.tabular._model import (
    STACK,
    Analogues,
    ConstantScale,
    Member,
    Stack,
    TableModel,
    TargetTransform,
)
from ogive.tabular._predictors import Splines
from ogive.tabular._stages._calibration import (
    averaging_ratio,
    optimism,
    small_sample_stretch,
    unseen_rows,
    widened,
    width_factor,
)
from ogive.tabular._stages._dictionary import Dictionary, QuantileWindows, knot_layout
from ogive.tabular._stages._outcome import outcome_grid
from ogive.tabular._stages._race import Race
from ogive.tabular._stages._scale import fit_scale
from ogive.tabular._stages._stacking import Stacking

_WEIGHING_ROWS = 3_000
_FINE_GRID = 6  # fewer values than this are labels


@dataclass
class OutOfFold:
    """For some `rows`, the components' (rows, k, knots) `knots` and (rows, k) `weights`."""

    rows: Indices
    knots: Floats
    weights: Floats


def sample_of(rows: Indices, generator: np.random.Generator) -> Indices:
    """Enough of these rows to weigh and score components by, in order."""
    return np.sort(generator.permutation(rows)[:_WEIGHING_ROWS])


def fit_mixture(
    training: Training, race: Race, scored: Indices, flexible: bool, prune: bool
) -> tuple[TableModel, OutOfFold]:
    """Mix the experts of a finished race, which may have seen winsorised outcomes.

    Also returns the out-of-fold mixtures of those of the `scored` rows that every stage tests.
    """
    stack, predictions, layout = race.stack, race.predictions, knot_layout(race.bounds)
    later = training.next_stage()
    stacked = replace(later, outcomes=race.training.outcomes[training.folds.tested])
    jittered, signals = Stacking(stack, predictions, stacked, race.lines).jittered()
    errors = np.abs(stack.target.forward(later.outcomes) - predictions.locations[STACK])
    boosted = flexible and (training.folds.exchangeable or len(training.folds.pairs) > 1)
    scale, predictions.scale = fit_scale(later, errors, signals, boosted, race.n_jobs)
    dictionary = Dictionary(later, stack, predictions, jittered)

    def knots_of(train: Indices, rows: Indices) -> Floats:
        some, components = predictions[rows], dictionary.fit(train).values()
        return layout.knots([component.quantiles(some, stack.target) for component in components])

    is_scored = np.isin(training.folds.tested, scored, kind="table")
    others = later.generator().permutation(later.live[~is_scored[later.live]])
    rows = np.sort(np.r_[later.live[is_scored[later.live]], others][:_WEIGHING_ROWS])
    scored = np.intersect1d(np.flatnonzero(is_scored), later.folds.tested)
    wanted = np.union1d(rows, scored)
    knots = later.folds.out_of_fold(knots_of, wanted)
    weighed = knots if len(wanted) == len(rows) else knots[np.searchsorted(wanted, rows)]
    y, weights = later.outcomes[rows], later.weights[rows]
    misses = np.abs(y - stack.target.backward(predictions.locations[STACK][rows]))
    grid = _grid(training.outcomes[training.live], race.bounds, misses)
    batch = layout.distributions(weighed if grid is None else nearest(grid, weighed))
    components, folds = dictionary.fit(later.live), later.folds.of_rows(rows).pairs
    engine = CDFMixture(Precomputed(list(components)), cv=folds or 2, n_jobs=race.n_jobs)
    engine.fit(batch, y, sample_weight=weights)

    model = TableModel(stack, scale, components, engine.weights_, layout, grid, engine.cv_curve_)
    chosen = engine.support_ if prune else np.arange(len(components))
    row_weights = _weights_out_of_fold(later, rows, batch[:, chosen])
    if prune:
        model.drop_unused()

    probes = unseen_rows(later.features[later.live], later.generator())
    ratio = optimism(later.size) * averaging_ratio(race, probes, model.predict(probes, None).scale)

    def forecast_at(factor: float) -> Distribution:
        wider = replace(model, layout=replace(layout, levels=widened(factor)))
        return wider.mixture(weighed[:, chosen], weights=row_weights[rows])

    factor = width_factor(forecast_at, y, weights, ratio)
    model.layout = replace(
        layout, levels=widened(factor), stretch=small_sample_stretch(training.size)
    )
    knots = knots[:, chosen][np.searchsorted(wanted, scored)]
    return model, OutOfFold(training.folds.tested[scored], knots, row_weights[scored])


def _weights_out_of_fold(training: Training, rows: Indices, batch: Distribution) -> Floats:
    """For every row, the weights learnt without its fold. `batch` has the components of `rows`."""
    width = batch.shape[1]
    if width == 1:
        return np.ones((len(training.y), 1))
    # On the simplex, a row's CRPS is the quadratic form of its matrix.
    scores = batch.crps(training.outcomes[rows, None])
    matrices = (scores[:, :, None] + scores[:, None, :] - component_distances(batch)) / 2

    def weights_from(train: Indices, served: Indices) -> Floats:
        weights = training.weights[rows] * np.isin(rows, train, kind="table")
        matrix = np.tensordot(weights, matrices, 1) if weights.any() else np.eye(width)
        return np.tile(mixture_weights(DenseQuadratic(matrix)), (len(served), 1))

    return training.folds.out_of_fold(weights_from)


def marginal_model(y: Floats, weights: Floats, bounds: tuple[float, float]) -> TableModel:
    """The outcomes' own distribution for every row, where there is nothing more to learn."""
    flat = Splines(0.0, np.empty(0, dtype=np.intp), [], [])
    target = TargetTransform("identity", float(np.median(y)), float(y.std()) or 1.0)
    stack = Stack(target, (0.0, 0.0), {"constant": Member(flat, None, target)}, {"constant": 1.0})
    shape = QuantileWindows(np.zeros(len(y)), y, 1).fit(weights)
    scale = ConstantScale(float(np.abs(target.forward(y)).mean()))
    component = Analogues(STACK, shape, (0.0, 0.0))
    return TableModel(stack, scale, {"all outcomes": component}, np.ones(1), knot_layout(bounds))


def _grid(y: Floats, bounds: tuple[float, float], errors: Floats) -> Floats | None:
    """The outcomes' grid, unless the columns tell the outcome far more finely than its step.

    Rounding would leave errors of a quarter of a step. Much smaller ones mean that the columns were
    set on a grid, as in an experiment, and new rows may fall between its points.
    """
    grid = outcome_grid(y, bounds)
    if grid is None or len(np.unique(y)) < _FINE_GRID:
        return grid
    return None if errors.mean() < 0.1 * np.diff(grid).min() else grid
