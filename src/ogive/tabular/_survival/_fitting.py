"""A fit to censored times: cross-fit the experts, and mix them by the weighted Brier score."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ogive._threads import map_threads, single_threaded_blas
from ogive._typing import Floats, Indices
from ogive.cdf import mixture_weights
from ogive.crossfit import CrossFit, Expert, Training
from ogive.metrics import Lifetimes, concordance, even_times
from ogive.solvers import DenseQuadratic
from ogive.tabular._model import STACK
from ogive.tabular._pooling import pooled
from ogive.tabular._stages._race import Progress, Race
from ogive.tabular._stages._stacking import Stacking
from ogive.tabular._survival._curves import Link, StackedCurves, SurvivalPredictor, with_first
from ogive.tabular._survival._grid import TimeGrid
from ogive.tabular._survival._model import SurvivalModel, SurvivalScores
from ogive.tabular._survival._regression import KaplanMeier, LinkedRegression, MeanCurve
from ogive.tabular._survival._trees import BoostedHazards, CoxStarts, SurvivalForest

_FEWEST_EVENTS = 10
_MOST_ROWS = 50_000
_SHARP = (
    0.6  # of the mean curve's loss, below which an exact location is worth the ordinary experts
)


def expected_events(rows: Lifetimes) -> Floats:
    """The hazard that each row's follow-up adds up to, if the columns are ignored."""
    return -np.log((rows.survival.at(rows.time) + rows.survival.before(rows.time)) / 2)


def risk_scores(rows: Lifetimes) -> Floats:
    """Standardised martingale residuals: an uncensored stand-in for the outcome, for encoders."""
    residuals = expected_events(rows) - rows.event
    return (residuals - residuals.mean()) / (residuals.std() or 1.0)


@single_threaded_blas()
def fit_survival(
    table: Training, rows: Lifetimes, flexible: bool, n_jobs: int | None, progress: Progress
) -> tuple[SurvivalModel, SurvivalScores | None]:
    """The model of these `rows`, whose features and folds are in `table`, and its scores."""
    grid = TimeGrid.learn(rows)
    n_nodes, outlasting = len(grid.nodes), float(rows.survival.at(grid.follow_up))
    shares = float(np.average(rows.event, weights=rows.weights)), outlasting
    # The user's outcomes ride along, so that they stay with their rows.
    outcomes = np.column_stack([rows.time, rows.event])
    table = replace(table, y=grid.outcomes(rows), outcomes=outcomes)
    whole, folds = table, table.folds.affordable(table.weights > 0, table.generator())
    table = replace(table, folds=folds).capped(_MOST_ROWS)
    if table.outcomes[:, 1].sum() < _FEWEST_EVENTS:
        curve = KaplanMeier(whole, n_nodes).fit(whole.live, whole.generator())
        return SurvivalModel(grid, {"Kaplan-Meier": curve}, np.ones(1), *shares), None
    if (count := len(table.folds.tested)) < 2:
        raise ValueError(f"cv must test at least 2 rows of positive weight, got {count}.")

    progress("Fitting regressions", 0.1)
    forms: dict[str, tuple[Link, bool, bool]] = {
        "Cox": ("cloglog", False, False),
        "Cox with splines": ("cloglog", True, False),
        "odds with splines and a varying scale": ("logit", True, True),
    }
    built = map_threads(lambda f: LinkedRegression(table, n_nodes, *f), forms.values(), n_jobs)
    regressions = dict(zip(forms, built, strict=True))
    cox, _, odds = regressions.values()
    fits = _cross_fit({"Cox's mean curve": MeanCurve(cox), **regressions}, n_jobs)
    if flexible:
        progress("Fitting trees", 0.4)
        start = CoxStarts(cox)
        trees = {"survival forest": SurvivalForest(start), "boosted hazards": BoostedHazards(start)}
        fits |= _cross_fit(trees, n_jobs)
    curves = {name: fit.out_of_fold() for name, fit in fits.items()}
    later = table.next_stage()
    cells = _cell_weights(table, grid)
    losses = _row_losses(later, cells, curves)
    learnt: dict[str, SurvivalPredictor] = {}
    if flexible and _suits_ordinary_experts(later, losses):
        progress("Fitting the location", 0.6)
        for name, predictor, out_of_fold in _stacked_experts(odds, grid, n_jobs):
            learnt[name], curves[name] = predictor, out_of_fold
        losses = _row_losses(later, cells, curves)

    progress("Mixing the experts", 0.9)
    weights = _mixing_weights(later, losses, later.live)
    used = [name for name, weight in zip(curves, weights, strict=True) if weight]
    experts = {name: learnt.get(name) or fits[name].final() for name in used}
    model = SurvivalModel(grid, experts, weights[weights > 0], *shares)
    baseline = CrossFit(KaplanMeier(table, n_nodes)).run().out_of_fold()
    return model, _scores(later, grid, losses, curves, baseline)


def _cross_fit(experts: Mapping[str, Expert], n_jobs: int | None) -> dict[str, CrossFit]:
    fits = {name: CrossFit(expert) for name, expert in experts.items()}
    tasks = [(fit, fold) for fit in fits.values() for fold in fit.pending]
    list(map_threads(lambda task: task[0].fit_fold(task[1]), tasks, n_jobs))
    return {name: fit.settle() for name, fit in fits.items()}


def _lifetimes(table: Training) -> Lifetimes:
    return Lifetimes(table.outcomes[:, 0], table.outcomes[:, 1] > 0, table.weights)


def _cell_weights(table: Training, grid: TimeGrid) -> Floats:
    """(tested rows, nodes) weights of the Brier scores, which allow for censoring.

    With G the row's chance of being followed, by Cox's model of the censoring, an event at T has
    the weight G(t) / G(T) at each later t, and a censored row has none. This is G(t) times the
    usual weight: still a proper score, but no weight exceeds 1. Each node then counts for the time
    around it.
    """
    rows, tested = _lifetimes(table), table.folds.tested
    reverse = replace(rows, event=~rows.event)
    own_grid, some = TimeGrid.learn(reverse), rows[tested]
    training, count = table.with_target(own_grid.outcomes(reverse)), len(own_grid.nodes)
    expert: Expert = KaplanMeier(training, count)
    if np.count_nonzero(reverse.event) >= _FEWEST_EVENTS:
        expert = LinkedRegression(training, count, "cloglog", False, False)
    followed = expert.fit(table.live, table.generator()).predict(table.features[tested])
    times = np.column_stack([np.nextafter(some.time, -1), np.tile(grid.nodes, (len(some), 1))])
    chances = own_grid.at(followed, times)
    ended = some.event[:, None] * chances[:, 1:] / np.maximum(chances[:, :1], 1e-300)
    known = np.where(some.time[:, None] > grid.nodes, 1.0, ended)
    edges = np.r_[0.0, grid.nodes, grid.follow_up]
    return known * (edges[2:] - edges[:-2]) / (2 * grid.follow_up)


def _row_losses(later: Training, cells: Floats, curves: dict[str, Floats]) -> Floats:
    """(rows, experts, experts): on the simplex, a row's loss is its matrix's quadratic form."""
    place, event = later.y.T[:, :, None]
    alive = place - event >= np.arange(1, cells.shape[1] + 1)
    errors = (np.stack(list(curves.values()), axis=1) - alive[:, None]) * np.sqrt(cells)[:, None]
    return errors @ errors.swapaxes(1, 2)


def _mixing_weights(later: Training, losses: Floats, rows: Indices) -> Floats:
    matrix = np.tensordot(later.weights[rows], losses[rows], 1)
    matrix = matrix / np.trace(matrix) if matrix.any() else np.eye(len(matrix))
    return mixture_weights(DenseQuadratic(matrix))


def _suits_ordinary_experts(later: Training, losses: Floats) -> bool:
    """Whether nearly every event was seen, or most were and the columns say a great deal."""
    own = np.einsum("j,jii->i", later.weights, losses)
    needed = 0.5 if own.min() < _SHARP * own[0] else 0.95
    return bool(later.y[:, 1].mean() > needed and len(later.y) >= 10 * _FEWEST_EVENTS)


def _stacked_experts(
    filler: LinkedRegression, grid: TimeGrid, n_jobs: int | None
) -> list[tuple[str, SurvivalPredictor, Floats]]:
    """Curves around the ordinary experts' location: names, predictors and out-of-fold curves.

    Those experts see a censored time as the median of what may follow it, by the `filler`.
    """
    table, rows = filler.training, _lifetimes(filler.training)
    times, open_ = rows.time.copy(), np.flatnonzero(~rows.event)
    if len(open_):
        survival = filler.fit(table.live, table.generator()).predict(table.features[open_])
        dist = grid.distribution(survival)
        medians = dist.isf(dist.sf(times[open_]) / 2)
        times[open_] = np.clip(medians, times[open_], 2 * grid.follow_up)
    if not np.ptp(times[table.live]):
        return []
    race = Race(replace(table, y=times, outcomes=times), (0.0, np.inf), n_jobs, lambda *_: None)
    race.run(True)
    Stacking(race.stack, race.predictions, race.training.next_stage(), race.lines)
    race.stack.draw_levels = {}
    race.stack.keep(set())
    later = table.next_stage()
    later = replace(later, features=with_first(race.predictions.locations[STACK], later.features))
    forms: dict[str, Link] = {
        "normal around the stack": "probit",
        "logistic around the stack": "logit",
    }
    experts = {n: LinkedRegression(later, len(grid.nodes), f, True, True) for n, f in forms.items()}
    return [
        (name, StackedCurves(race.stack, fit.final()), fit.for_every_row())
        for name, fit in _cross_fit(experts, n_jobs).items()
    ]


def _scores(
    later: Training, grid: TimeGrid, losses: Floats, curves: dict[str, Floats], plain: Floats
) -> SurvivalScores:
    """Of the mixture, with each row's weights learnt without its fold, and of `plain` curves."""
    by_fold = [_mixing_weights(later, losses, train) for train, _ in later.folds.pairs]
    weights = later.folds.out_of_fold(lambda fold, rows: np.tile(by_fold[fold], (len(rows), 1)))
    tested = later.folds.tested
    mixed = np.einsum("ji,ijk->jk", weights, list(curves.values()))
    rows = _lifetimes(later)[tested]
    horizon = min(_pooled_horizon(rows), grid.follow_up)
    times = even_times(horizon)
    cells, alive = rows.inverse_weights(times, rows.censoring), rows.time[:, None] > times
    brier, baseline = (
        np.average((cells * (grid.at(each[tested], times) - alive) ** 2).mean(1), 0, rows.weights)
        for each in (mixed, plain)
    )
    means = grid.area(mixed[tested])
    order = concordance(rows.time, means, event=rows.event, sample_weight=rows.weights)
    return SurvivalScores(len(rows), horizon, float(brier), float(baseline), order)


def _pooled_horizon(rows: Lifetimes) -> float:
    """The usual end of scoring, moved to a time that several rows stand behind."""
    order = np.argsort(rows.time)
    rows = rows[order[rows.time[order] > 0]]
    return replace(rows, time=pooled(rows.time)).horizon
