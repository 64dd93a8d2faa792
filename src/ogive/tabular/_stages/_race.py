"""Fit the built-in experts, and spend the later folds only on those that can earn weight."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ogive._threads import map_threads
from ogive._typing import Floats
from ogive.crossfit import CrossFit, LogLoss, SquaredError, Training
from ogive.tabular._experts import EXPERTS, MONOTONE_EXPERTS, SMALL_TABLE, Entry, Situation
from ogive.tabular._model import FeatureTransform, Member, Predictions, Stack, TargetTransform
from ogive.tabular._predictors import Forest, Linear
from ogive.tabular._stages._dictionary import LEVELS, QuantileWindows, window_count
from ogive.tabular._stages._outcome import candidate_transforms
from ogive.tabular._stages._selection import as_they_are, choose_features, learn_feature_transform
from ogive.tabular._stages._stacking import blend_weights

Progress = Callable[[str, float], None]

_LEAST_GAIN = 0.001  # of the stack's error, for which an expert is worth its other folds
_FOREST_MARGIN = 1.1
_LINE_MARGIN = 1.04
_MANY_FEATURES = 200
_LINKS = {LogLoss(): TargetTransform("logit")}


@dataclass
class Runner:
    """An expert in the race, with the transforms of the features and outcome that it learns on."""

    fit: CrossFit
    features: FeatureTransform | None
    target: TargetTransform


class Race:
    """Grows `stack`, with its members' out-of-fold `predictions` for `training.folds.tested`.

    Experts that know `training.loss` learn under it. The others learn a transform of the outcomes
    by least squares. `columns` are the features that screening kept for the smooth experts.
    """

    def __init__(
        self,
        training: Training,
        bounds: tuple[float, float],
        n_jobs: int | None,
        progress: Progress,
    ) -> None:
        self.training, self.bounds, self.n_jobs, self.progress = training, bounds, n_jobs, progress
        self.predictions, self.is_straight = Predictions(), False
        self.runners: dict[str, Runner] = {}
        self._tables: dict[tuple[int, int | None], Training] = {}

    def run(self, flexible: bool) -> None:
        """Fit the readable experts, and with `flexible` all the others."""
        live = self.training.only_live()
        transforms = candidate_transforms(live.outcomes)
        self.progress("Choosing columns", 0.05)
        self._choose_features(
            live.with_target(transforms[-1].forward(live.outcomes), SquaredError())
        )
        self.progress("Fitting additive experts", 0.1)
        experts = EXPERTS if self.training.directions is None else MONOTONE_EXPERTS
        chooser = experts[0]
        trials = {target: self._start(chooser, target) for target in transforms}
        chosen = self._best_transform(trials)
        self.stack = Stack(chosen, _limits(chosen, live.outcomes, self.bounds))

        targets = {"chosen": chosen, "plain": transforms[0], "strongest": transforms[-1]}
        entered: set[tuple[type, TargetTransform, int]] = set()

        def entrants(order: str, situation: Situation) -> dict[str, tuple[Entry, TargetTransform]]:
            """By name. No expert enters twice on the same transforms."""
            found = {}
            for entry in experts:
                target = targets[entry.target if flexible else "chosen"]
                wanted = entry.order == order and (flexible or entry.readable)
                key = entry.expert, target, id(self._features.get(entry.features))
                if wanted and entry.when(situation) and key not in entered:
                    entered.add(key)
                    found[entry.name.format(target=target.kind)] = entry, target
            return found

        for name, (entry, target) in entrants("first", Situation(*live.features.shape)).items():
            is_tried = entry.expert is chooser.expert
            self._finish(name, trials[target] if is_tried else self._start(entry, target))
        self.is_straight = self._lines_keep_up()
        situation = Situation(len(live.y), live.features.shape[1], self.is_straight)
        self._race(entrants("later", situation), entrants("raced", situation))

    @property
    def lines(self) -> list[str]:
        """The members that are straight lines in the features."""
        members = sorted(self.stack.members.items())
        return [n for n, m in members if isinstance(m, Member) and isinstance(m.predictor, Linear)]

    def _choose_features(self, live: Training) -> None:
        self.columns, tree_columns = choose_features(live, self.n_jobs)
        n_rows, width = live.features.shape
        many = np.arange(width) if width <= min(n_rows / 2, _MANY_FEATURES) else tree_columns
        sets = {"smooth": self.columns, "trees": tree_columns, "many": many}
        # Each set holds the one before, so those of one size are the same.
        by_size = {len(columns): columns for columns in sets.values()}
        learnt = {n: learn_feature_transform(live.features, each) for n, each in by_size.items()}
        self._features = {name: learnt[len(columns)] for name, columns in sets.items()}
        self._features["straight"] = as_they_are(tree_columns)

    def _table(self, entry: Entry) -> Training:
        """The rows and features of an entry. Entries that have the same share what they prepare."""
        transform = self._features.get(entry.features)
        if (key := (id(transform), entry.most_rows)) not in self._tables:
            rows = self.training.capped(entry.most_rows or len(self.training.y))
            if transform:
                signs = None if rows.directions is None else rows.directions[transform.columns]
                rows = replace(rows, features=transform(rows.features), directions=signs)
            self._tables[key] = rows
        return self._tables[key]

    def _start(self, entry: Entry, target: TargetTransform) -> Runner | None:
        """An entry with its settings chosen, or None if it has nothing to add."""
        options = {"from_line": True} if entry.takes_line and self.is_straight else {}
        entry = replace(entry, features="straight") if options else entry
        table, loss = self._table(entry), self.training.loss
        if loss in _LINKS and isinstance(loss, entry.expert.losses):
            target, table = _LINKS[loss], table.with_target(table.outcomes)
        else:
            # Single precision hides the rounding by which the outcome's units could move a split.
            y = target.forward(table.outcomes).astype(np.float32).astype(np.float64)
            table = table.with_target(y, SquaredError())
        expert = (
            table.shared(entry.expert, by_target=True)
            if entry.order == "first"
            else entry.expert(table, **options)
        )
        if not expert.is_worth_fitting:
            return None
        return Runner(CrossFit(expert), self._features.get(entry.features), target)

    def _finish(self, name: str, runner: Runner | None) -> None:
        """Fit what is left, and add the expert to the stack."""
        if runner is None:
            return
        predictor = runner.fit.run().final()
        if isinstance(predictor, Forest):
            answers = runner.fit.ask_each_fold(Forest.predict_with_draws)
            locations, self.predictions.draws[name] = map(
                np.concatenate, zip(*answers, strict=True)
            )
        else:
            locations = runner.fit.out_of_fold()
        self.predictions.locations[name] = self.stack.on_own_scale(locations, runner.target)
        self.stack.members[name] = Member(predictor, runner.features, runner.target)
        self.runners[name] = runner

    def _race(
        self,
        later: dict[str, tuple[Entry, TargetTransform]],
        raced: dict[str, tuple[Entry, TargetTransform]],
    ) -> None:
        def fit_whole(name: str) -> None:
            self._finish(name, self._start(*later[name]))

        def fold_tasks(count: int | None) -> list[Callable[[], None]]:
            fits = [runner.fit for runner in runners.values()]
            return [partial(fit.fit_fold, fold) for fit in fits for fold in fit.pending[:count]]

        def settle() -> None:
            for runner in runners.values():
                runner.fit.settle()

        started = map_threads(lambda name: self._start(*raced[name]), raced, self.n_jobs)
        runners = {name: runner for name, runner in zip(raced, started, strict=True) if runner}
        # One fold of a small table is too few rows to judge by, and the rest cost little.
        first_fold = self.training.weights[self.training.folds.pairs[0][1]]
        heat = 1 if len(self.training.live) > SMALL_TABLE and first_fold.any() else None
        tasks = [partial(fit_whole, name) for name in later]
        # The longest go first. Those are the kernels, and on a large table the folds too.
        ahead = 1 if heat else len(tasks)
        self._perform([*tasks[:ahead], *fold_tasks(heat), *tasks[ahead:]], 0.15, 0.45)
        settle()
        if fold_tasks(None):
            runners = self._survivors(runners)
            self._perform(fold_tasks(None), 0.45, 0.75)
            settle()
        self._perform([partial(self._finish, *item) for item in runners.items()], 0.75, 0.8)

    def _perform(self, tasks: list[Callable[[], None]], start: float, stop: float) -> None:
        finished = map_threads(lambda task: task(), tasks, self.n_jobs, eager=True)
        for done, _ in enumerate(finished, 1):
            self.progress("Fitting experts", start + (stop - start) * done / len(tasks))

    def _survivors(self, runners: dict[str, Runner]) -> dict[str, Runner]:
        """Those without which the stack would do worse on the first fold."""
        rows = self.training.folds.pairs[0][1]
        y, weights = (
            self.stack.target.forward(self.training.outcomes[rows]),
            self.training.weights[rows],
        )
        locations = {
            n: values[: len(rows)] for n, values in sorted(self.predictions.locations.items())
        }
        for name, runner in runners.items():
            locations[name] = self.stack.on_own_scale(
                runner.fit.out_of_fold()[: len(rows)], runner.target
            )
        robust = isinstance(self.training.loss, SquaredError)

        def error(names: list[str]) -> float:
            blend = blend_weights({n: locations[n] for n in names}, y, weights, self.lines, robust)
            errors = np.abs(sum(w * locations[name] for name, w in blend.items()) - y)
            return float(weights @ errors ** (1 if robust else 2))

        alive = list(locations)
        best = error(alive)
        for name, runner in runners.items():
            # A forest also earns weight by the ties and modes among its draws.
            if robust and isinstance(runner.fit.fold_predictors()[0], Forest):
                draws = runner.fit.ask_each_fold(Forest.predict_with_draws)[0][1]
                medians = self.stack.target.forward(draws[:, draws.shape[1] // 2])
                if min(error([name]), float(weights @ np.abs(medians - y))) < _FOREST_MARGIN * best:
                    continue
            others = [other for other in alive if other != name]
            if error(others) < (1 + _LEAST_GAIN) * best:
                alive = others
        return {name: runner for name, runner in runners.items() if name in alive}

    def _lines_keep_up(self) -> bool:
        """Whether a line does nearly as well as any expert so far."""
        data, rows = self.training, self.training.folds.tested
        y = self.stack.target.forward(data.outcomes[rows])
        errors = {
            n: data.weights[rows] @ np.abs(v - y) for n, v in self.predictions.locations.items()
        }
        return any(errors[name] <= _LINE_MARGIN * min(errors.values()) for name in self.lines)

    def _best_transform(self, trials: dict[TargetTransform, Runner | None]) -> TargetTransform:
        if len(trials) == 1:
            return next(iter(trials))
        losses = {
            target: _rough_crps(self.training, target, runner.fit.run().out_of_fold())
            for target, runner in trials.items()
            if runner
        }
        return min(losses, key=losses.__getitem__)


def _rough_crps(training: Training, target: TargetTransform, locations: Floats) -> float:
    """The pinball loss, in the outcome's units, of these locations with their own errors added."""
    places = np.flatnonzero(training.weights[training.folds.tested])[:3000]
    rows = training.folds.tested[places]
    y, weights = training.outcomes[rows], training.weights[rows]
    transformed = target.forward(y)
    locations = np.clip(locations[places], transformed.min(), transformed.max())
    windows = QuantileWindows(locations, transformed - locations, max(window_count(len(y)), 1))
    errors, middle = windows.fit(weights).at(locations), slice(7, -7, 2)
    misses = y[:, None] - target.backward(locations[:, None] + errors[:, middle])
    return float(weights @ (misses * (LEVELS[middle] - (misses < 0))).sum(axis=1))


def _limits(target: TargetTransform, y: Floats, bounds: tuple[float, float]) -> tuple[float, float]:
    """The locations allowed. On a transformed scale a straight line would soon explode."""
    low, high = target.forward(np.array(bounds))
    if target.kind != "identity":
        least, most = target.forward(np.array([y.min(), y.max()]))
        margin = (most - least) * (10 if target.kind == "sqrt" else 1)
        low, high = max(low, least - margin), min(high, most + margin)
    if target.kind in ("log", "asinh"):
        high = min(high, target.forward(y.max() + 2 * np.ptp(y)))
    return float(low), float(high)
