"""The estimator: checks of the input, and the stages of a fit in order."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ogive._checks import check_sample_weight, one_of
from ogive._estimator import (
    CVCurve,
    DistributionalRegressor,
    Summary,
    check_target,
    feature_names,
    match_columns,
    record_columns,
)
from ogive._partitions import is_partitioned
from ogive._threads import map_threads, row_slices, within_n_jobs
from ogive._typing import Floats, Rows
from ogive._weighting import WEIGHTINGS
from ogive.columns import count_rows, take_rows
from ogive.crossfit import Fold, make_folds
from ogive.distributions import Distribution
from ogive.storage import storable
from ogive.tabular._effects import Effect, acting_pairs, column_effect
from ogive.tabular._encoding import Supervision
from ogive.tabular._fitting import Fitting
from ogive.tabular._forecaster import N_KNOTS, marginal_forecaster
from ogive.tabular._outcome import candidate_scales, resolve_bounds
from ogive.tabular._partitioned import fitted_on_partitions
from ogive.tabular._race import Progress
from ogive.tabular._rows import plan_rows
from ogive.tabular._summary import describe
from ogive.tabular._supplied import SuppliedFit, parse_experts
from ogive.tabular._table import learn_table
from ogive.tabular._training import FOLDS, Training
from ogive.tabular._values import Values, as_rows, kind_of, raw_columns, read_values

MOST_COLUMNS = 100_000
_CHUNK_ROWS = 4096
_CHUNK_CELLS = 4_000_000
_BACKGROUND_ROWS = 32
_MOST_EFFECTS = 100


@storable("DistributionRegressor")
class DistributionRegressor(DistributionalRegressor):
    """Predict the whole distribution of an outcome from a table, with no tuning.

    Several experts each predict the centre for rows that they did not see. Their errors give a
    spread and a dictionary of shapes, and `CDFMixture` picks the few components whose mixture has
    the least mean CRPS on those rows.

    Parameters
    ----------
    experts : "auto", "additive" or a list
        "additive" keeps to readable experts: a curve for each column, and a few named pairs. A list
        adds models or (name, model) pairs of your own, and may hold "additive" too.
    bounds : "auto", None or (low, high)
        Limits on every prediction. "auto" takes 0 if y never changes sign, and an extreme of y at
        which the rows pile up. None stands for no limit.
    weighting : "relative" or "frequency"
        Whether sample weights say how much each row matters, or how many times it occurred.
    cv : None, int, splitter or list of (train rows, test rows)
        The folds on which experts are judged. None takes the rows to be independent, unless `fit`
        is given `groups`.
    random_state : int, RandomState or None
    n_jobs : int or None
        The number of threads, which does not change the result. None is every core.

    Attributes
    ----------
    component_names_, weights_ : the chosen components, heaviest first. The weight of a value that
        many rows share exactly varies from row to row, and its mean is given.
    cv_curve_ : the held-out CRPS for each number of components.
    column_kinds_ : for each column, "number", "boolean", "category", "text" or "date".
    bounds_ : the (low, high) in force.
    scores_ : out-of-fold `crps`, `baseline_crps`, `coverage` of the 90% interval, and `rows`.
        None if y is constant or there are fewer than five rows.

    >>> rng = np.random.default_rng(0)
    >>> table = {"size": rng.uniform(1, 5, 300), "town": rng.choice(["Ely", "Rye"], 300)}
    >>> price = table["size"] * np.where(table["town"] == "Ely", 10, 20) + rng.normal(size=300)
    >>> model = DistributionRegressor().fit(table, price)
    >>> model.predict_interval({"size": [3.0], "town": ["Rye"]}, coverage=0.95).round()
    array([[58., 62.]])
    """

    weighting = "frequency"

    def __init__(
        self,
        experts: Any = "auto",
        *,
        bounds: Any = "auto",
        weighting: str = "relative",
        cv: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ):
        self.experts = experts
        self.bounds = bounds
        self.weighting = weighting
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    @within_n_jobs
    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from an array, a frame or a dict of columns, in memory or in Dask.

        Rows with the same `groups` label stay in one fold. `progress(stage, fraction)` is called
        as the fit goes on.
        """
        progress = progress or (lambda stage, fraction: None)
        if not is_partitioned(X):
            self._learn(X, y, sample_weight, groups, progress)
        elif groups is not None or self.cv is not None:
            raise ValueError("With Dask the rows are taken to be independent: omit cv and groups.")
        else:
            self._adopt(fitted_on_partitions(self, X, y, sample_weight, progress))
        progress("Done", 1.0)
        return self

    def _learn(
        self,
        X: Rows,
        y: Any,
        sample_weight: Any,
        groups: Any,
        progress: Progress,
        prune: bool = True,
    ) -> None:
        """Fit rows in memory. Unless told to `prune`, keep the components that have no weight."""
        flexible, models = parse_experts(self.experts)
        progress("Reading columns", 0.0)
        X = as_rows(X)
        y = check_target(y, count_rows(X))
        weights = check_sample_weight(sample_weight, len(y))
        bounds = resolve_bounds(self.bounds, y[weights > 0])
        # A fit that fails must leave the earlier one whole.
        fitted = DistributionRegressor(n_jobs=self.n_jobs)
        record_columns(fitted, X)
        if not 0 < fitted.n_features_in_ <= MOST_COLUMNS:
            raise ValueError(
                f"X must have 1 to {MOST_COLUMNS:,} columns, got {fitted.n_features_in_:,}."
            )
        fitted.bounds_ = bounds
        raw = raw_columns(X)
        fitted.column_kinds_ = dict(zip(feature_names(fitted), map(kind_of, raw), strict=True))
        columns = fitted._values(raw)
        seed = _seed(self.random_state)
        weighting = one_of(self.weighting, WEIGHTINGS, "weighting")
        plan = plan_rows(
            columns,
            y,
            weights,
            weighting,
            self._splits(y, groups, seed),
            np.random.default_rng(seed),
        )
        outcomes = y[plan.kept]
        working = candidate_scales(outcomes)[-1].forward(outcomes)
        supervision = Supervision(working, plan.weights, plan.covering)
        kinds = list(fitted.column_kinds_.values())
        fitted.table_, features = learn_table(columns, kinds, plan.kept, supervision)
        del raw, columns

        if len(outcomes) < FOLDS or np.ptp(outcomes) == 0:
            fitted.forecaster_ = marginal_forecaster(outcomes, plan.weights, bounds)
            fitted.scores_, shown = None, np.empty(0, dtype=np.intp)
        else:
            if (tested := sum(len(test) for _, test in plan.folds)) < 2:
                raise ValueError(f"cv must test at least 2 rows of positive weight, got {tested}.")
            exchangeable = self.cv is None and groups is None
            training = Training(features, outcomes, plan.weights, plan.folds, exchangeable, seed)
            supplied = SuppliedFit(models, X, y, None if sample_weight is None else weights, plan)
            fitting = Fitting(bounds, flexible, supplied, self.n_jobs, progress, prune)
            fitted.forecaster_, fitted.scores_ = fitting.run(training)
            shown = fitting.columns
        # Each value is drawn on its own, so that a saved model holds no training row here.
        rows = np.random.default_rng(seed).integers(
            len(features), size=(_BACKGROUND_ROWS, len(kinds))
        )
        fitted.background_ = fitted.table_.collage(features, rows)
        wide = len(kinds) > _MOST_EFFECTS
        fitted.shown_columns_ = fitted.table_.columns_of(shown) if wide else np.arange(len(kinds))
        self._adopt(fitted)

    def _adopt(self, fitted: "DistributionRegressor") -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(
            {name: value for name, value in vars(fitted).items() if name.endswith("_")}
        )

    @property
    def weights_(self) -> Floats:
        return np.array(list(self.forecaster_.shares().values()))

    @property
    def component_names_(self) -> list[str]:
        return list(self.forecaster_.shares())

    @property
    def cv_curve_(self) -> CVCurve | None:
        return self.forecaster_.cv_curve

    @within_n_jobs
    def predict_distribution(self, X: Rows) -> Distribution:
        """One distribution for each row, as a batch of shape (n,)."""
        parts = self._in_chunks(X, lambda knots, chances: (knots, chances))
        return self.forecaster_.mixture(*map(np.concatenate, zip(*parts, strict=True)))

    @within_n_jobs
    def _read(self, X: Rows, reading: Callable[[Distribution], Floats]) -> Floats:
        if is_partitioned(X):
            return super()._read(X, reading)
        # Each chunk's distributions are read while they are still in the cache, and then dropped.
        parts = self._in_chunks(X, lambda *forecast: reading(self.forecaster_.mixture(*forecast)))
        return np.concatenate(parts)

    def _in_chunks(self, X: Rows, finish: Callable[[Floats, Floats], Any]) -> list[Any]:
        """`finish(knots, chances)` for each chunk of the rows."""
        check_is_fitted(self)
        X = match_columns(self, as_rows(X))
        columns, forecaster, n_rows = self._values(raw_columns(X)), self.forecaster_, count_rows(X)
        supplied = any(member.needs_table for member in forecaster.stack.members.values())

        def forecast(rows: slice) -> Any:
            size = rows.stop - rows.start
            features = self.table_.encode([values[rows] for values in columns], size)
            reading = forecaster.read(features, take_rows(X, rows) if supplied else None)
            return finish(forecaster.knots(reading), forecaster.chances(features, reading))

        if not n_rows:
            knots = np.empty((0, len(forecaster.weights), N_KNOTS))
            return [finish(knots, np.empty((0, len(forecaster.atoms))))]
        chunks = row_slices(n_rows, min(_CHUNK_ROWS, _CHUNK_CELLS // self.background_.shape[1]))
        # Users' models may not be safe to call from several threads.
        return list(map_threads(forecast, chunks, 1 if supplied else self.n_jobs))

    def effects(self) -> dict[str, Effect]:
        """Each column's effect on the centre and the spread, the largest first.

        Past 100 columns, only those that the experts selected. Your own models play no part.
        """
        check_is_fitted(self)
        names, effects = feature_names(self), {}
        for column in self.shown_columns_:
            if effect := column_effect(self.forecaster_, self.table_, self.background_, column):
                effects[names[column]] = effect
        return dict(
            sorted(effects.items(), key=lambda e: -np.ptp(e[1].centre) - np.ptp(e[1].spread))
        )

    def summary(self) -> Summary:
        """The components, their weights, the columns that matter, and out-of-fold scores."""
        effects, names = self.effects(), feature_names(self)
        pairs = [
            (names[first], names[second])
            for first, second in acting_pairs(self.forecaster_, self.table_)
        ]
        return describe(
            self.forecaster_, self.bounds_, self.scores_, effects, pairs, self.column_kinds_
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _values(self, raw: list[np.ndarray]) -> list[Values]:
        described = zip(raw, self.column_kinds_.items(), strict=True)
        return [read_values(column, kind, name) for column, (name, kind) in described]

    def _splits(self, y: Floats, groups: Any, seed: int) -> list[Fold] | None:
        if self.cv is None and groups is None:
            return None
        folds = make_folds(FOLDS if self.cv is None else self.cv, y, groups, seed)
        if not folds and len(y) > 1:
            raise ValueError("groups must hold at least two different labels.")
        return folds


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))
