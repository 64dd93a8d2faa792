"""The estimator: checks of the input, and the stages of a fit in order."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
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
    check_rows,
    check_target,
    feature_names,
    match_columns,
    record_columns,
)
from ogive._partitions import is_partitioned, map_rows
from ogive._threads import map_threads, row_slices, single_threaded_blas, within_n_jobs
from ogive._typing import Floats, Indices, Mask, Rows
from ogive._weighting import WEIGHTINGS
from ogive.columns import TableSchema, Values, count_rows, take_rows
from ogive.crossfit import N_FOLDS, Folds, Training, group_codes, make_folds
from ogive.distributions import Distribution, Samples
from ogive.metrics import Lifetimes, concordance, is_censored
from ogive.storage import fitted, optional, options, schema
from ogive.tabular._dask import fitted_on_partitions
from ogive.tabular._effects import Effect, interacting_columns, partial_dependence
from ogive.tabular._explain import Explanation, reading_of, shapley_values
from ogive.tabular._model import Forecast, Widening, own_forecast
from ogive.tabular._model._familiar import as_numbers
from ogive.tabular._predictors import Features
from ogive.tabular._pricing import (
    RateModel,
    RateOptions,
    RatingTable,
    fit_rates,
    rating_table,
    read_exposure,
    without_rare_labels,
)
from ogive.tabular._stages._balance import balance, balancing_sample
from ogive.tabular._stages._encoding import Supervision, learn_encoders
from ogive.tabular._stages._familiarity import learn_background, learn_familiar
from ogive.tabular._stages._forward import (
    find_clock,
    judge_forwards,
    learn_outlook,
    runs_forwards,
    split_in_time,
)
from ogive.tabular._stages._marginal import marginal_model
from ogive.tabular._stages._outcome import candidate_transforms, resolve_bounds
from ogive.tabular._stages._pipeline import Scores, Stages
from ogive.tabular._stages._race import Progress
from ogive.tabular._stages._rows import RowPlan, plan_rows
from ogive.tabular._stages._user_models import UserModels, parse_experts
from ogive.tabular._summary import Forwards, describe, effects_table, skill
from ogive.tabular._survival import SurvivalModel, fit_survival, risk_scores
from ogive.tabular._unfamiliar import OneWarning, material_counts, reasons

MOST_COLUMNS = 100_000
_CHUNK_ROWS = 4096
_CHUNK_CELLS = 4_000_000
_MOST_EFFECTS = 100


@schema(
    "tabular.DistributionRegressor",
    **options(
        "experts", "exposure", "monotone", "bounds", "weighting", "cv", "random_state", "n_jobs"
    ),
    n_features_in_=fitted("int"),
    feature_names_in_=optional("str[:]"),
    columns_=fitted("columns.TableSchema"),
    bounds_=fitted("tuple[float, float]"),
    encoder_=fitted("tabular.TableEncoder"),
    model_=fitted("tabular.TableModel | tabular.SurvivalModel | tabular.RateModel"),
    scores_=fitted("tabular.Scores | tabular.SurvivalScores | None"),
    forward_scores_=fitted("tabular.Scores | None"),
    background_=fitted("float32[:, :]"),
    familiar_=fitted("tabular.Familiar | None"),
    shown_columns_=fitted("int[:]"),
    # What `ogive fit` remembers for the other commands.
    target_name_=optional("str"),
    event_name_=optional("str"),
    id_names_=optional("list[str]"),
    labels_=optional("any"),  # only in models converted from format 1
)
class DistributionRegressor(DistributionalRegressor):
    """Predict the whole distribution of an outcome from a table, with no tuning.

    Several experts are stacked on their out-of-fold predictions, which gives a location. Its errors
    give a scale and a dictionary of components, and `CDFMixture` picks the few whose mixture has
    the least mean CRPS on held-out rows.

    Parameters
    ----------
    experts : "auto", "additive" or a list
        "additive" keeps to readable experts: a curve for each column, and a few named pairs. A list
        adds models or (name, model) pairs of your own, and may hold "additive" too.
    exposure : None or a column's name or position
        The mean is proportional to this column of X, such as the years that a policy ran.
    monotone : None or {column: 1 or -1}
        The mean never falls (1) or never rises (-1) with these columns. With this or `exposure`,
        y is a count or an amount, and its mean is a stack of Poisson regressions.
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
    forward_scores_ : the same for the last quarter of a dated table, forecast from the rest.
        None if no column holds ten different dates.
    follow_up_ : after a fit to censored times, the last of them. Past it is extrapolation.
        `scores_` then has `brier`, `baseline_brier`, their `horizon`, `concordance` and `rows`.

    >>> rng = np.random.default_rng(0)
    >>> table = {"size": rng.uniform(1, 5, 300), "town": rng.choice(["Ely", "Rye"], 300)}
    >>> price = table["size"] * np.where(table["town"] == "Ely", 10, 20) + rng.normal(size=300)
    >>> model = DistributionRegressor().fit(table, price)
    >>> model.predict_interval({"size": [3.0], "town": ["Rye"]}, coverage=0.95).round()
    array([[58., 62.]])
    """

    model_: Any  # a TableModel, a RateModel, or after a fit to censored times a SurvivalModel
    scores_: Any

    forward_scores_: Scores | None

    def __init__(
        self,
        experts: Any = "auto",
        *,
        exposure: str | int | None = None,
        monotone: dict[Any, int] | None = None,
        bounds: Any = "auto",
        weighting: str = "relative",
        cv: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ):
        self.experts = experts
        self.exposure = exposure
        self.monotone = monotone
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
        event: ArrayLike | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from an array, a frame or a dict of columns, in memory or in Dask.

        Rows with the same `groups` label stay in one fold. `progress(stage, fraction)` is called
        as the fit goes on. With `event`, y is a time, which is right-censored where `event` is
        false. scikit-survival's structured y gives both.
        """
        progress = progress or (lambda stage, fraction: None)
        if self._is_rated and (is_censored(y, event) or is_partitioned(X)):
            raise ValueError(
                "exposure and monotone cannot be used with censored times, or with Dask."
            )
        if is_censored(y, event):
            if is_partitioned(X):
                raise ValueError("Censored times need their rows in memory, not in Dask.")
            rows = Lifetimes.read(y, event, sample_weight)
            self._learn(X, rows.time, rows.weights, groups, progress, event=rows.event)
        elif not is_partitioned(X):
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
        event: Mask | None = None,
    ) -> None:
        """Fit rows in memory. Unless told to `prune`, keep the components that have no weight."""
        parse_experts(self.experts)
        one_of(self.weighting, WEIGHTINGS, "weighting")
        progress("Reading columns", 0.0)
        X = check_rows(X)
        y = check_target(y, count_rows(X))
        weights = check_sample_weight(sample_weight, len(y))
        # A fit that fails must leave the earlier one whole.
        new = DistributionRegressor(self.experts, weighting=self.weighting, n_jobs=self.n_jobs)
        new.bounds_ = resolve_bounds(self.bounds, y[weights > 0])
        record_columns(new, X)
        if not 0 < new.n_features_in_ <= MOST_COLUMNS:
            raise ValueError(
                f"X must have 1 to {MOST_COLUMNS:,} columns, got {new.n_features_in_:,}."
            )
        new.columns_, columns = TableSchema.learn(X)
        seed = _seed(self.random_state)
        given = self._given_folds(y, groups, seed)
        if self._is_rated:
            if not (isinstance(self.bounds, str) and self.bounds == "auto"):
                raise ValueError("bounds cannot be set with exposure or monotone.")
            terms = RateOptions.read(self.exposure, self.monotone, feature_names(new), columns)
            new._learn_rates(columns, y, weights, terms, given, seed, progress)
            self._adopt(new)
            return
        if event is not None:
            if not (isinstance(self.bounds, str) and self.bounds == "auto"):
                raise ValueError("bounds cannot be set for censored times, which start at zero.")
            new._learn_censored(columns, Lifetimes(y, event, weights), given, seed, progress)
            self._adopt(new)
            return
        share = 1.0 if find_clock(columns, np.flatnonzero(weights)) is None else 0.6
        plan = new._learn_columns(
            columns, X, y, weights, given, seed, lambda s, done: progress(s, share * done), prune
        )
        new.forward_scores_ = None
        if outlook := new.familiar_.outlook:
            seconds = as_numbers(columns[outlook.column])
            if runs_forwards(plan.folds, seconds[plan.table_rows]):
                new.forward_scores_ = new.scores_
            else:
                progress("Checking forwards in time", share)
                checked = new._check_forwards(columns, y, weights, groups, seconds, seed)
                new.forward_scores_, outlook.stretch = checked
        self._adopt(new)

    @property
    def _is_rated(self) -> bool:
        return self.exposure is not None or self.monotone not in (None, {})

    def _learn_rates(
        self,
        columns: list[Values],
        y: Floats,
        weights: Floats,
        terms: RateOptions,
        given: Folds | None,
        seed: int,
        progress: Progress,
    ) -> None:
        """The stages of a fit with an exposure or monotone columns."""
        flexible, models = parse_experts(self.experts)
        if models:
            raise ValueError("Your own experts would not keep to exposure or monotone: omit them.")
        exposure, generator = terms.exposures(columns, y, weights), np.random.default_rng(seed)
        plan = plan_rows(columns, y, weights * (exposure > 0), self.weighting, given, generator)
        rows, columns = plan.table_rows, terms.rating_columns(columns)
        y, exposure, kinds = y[rows], exposure[rows], self.columns_.kinds
        common = [without_rare_labels(*each, rows) for each in zip(columns, kinds, strict=True)]
        by_exposure = replace(plan, weights=plan.weights * exposure / exposure.mean())
        relative = y / exposure * (exposure.sum() / y.sum())
        features = self._learn_encoders(common, by_exposure, relative, generator)
        training = Training(features, y, plan.weights, plan.folds, y, seed)
        encoded = self.encoder_.encode([values[rows] for values in columns])
        self.model_, self.scores_ = fit_rates(
            training, exposure, terms, self.encoder_, encoded, flexible, self.n_jobs, progress
        )
        self.bounds_, self.forward_scores_ = (0.0, np.inf), None
        self._learn_familiar(columns, plan, features, np.arange(features.shape[1]), generator)

    def _learn_censored(
        self,
        columns: list[Values],
        lives: Lifetimes,
        given: Folds | None,
        seed: int,
        progress: Progress,
    ) -> None:
        """The stages of a fit to censored times, from columns that have been read."""
        flexible, models = parse_experts(self.experts)
        if models:
            raise ValueError("Your own experts would take censored times for events: omit them.")
        if not lives.follow_up:
            raise ValueError("Every time in y is zero, so there is no follow-up to learn from.")
        generator = np.random.default_rng(seed)
        signed = np.where(lives.event, lives.time, -1 - lives.time)  # copies agree in both
        plan = plan_rows(columns, signed, lives.weights, self.weighting, given, generator)
        lives = Lifetimes(lives.time[plan.table_rows], lives.event[plan.table_rows], plan.weights)
        features = self._learn_encoders(columns, plan, risk_scores(lives), generator)
        training = Training(features, lives.time, plan.weights, plan.folds, lives.time, seed)
        self.model_, self.scores_ = fit_survival(training, lives, flexible, self.n_jobs, progress)
        self.bounds_, self.forward_scores_ = (0.0, np.inf), None
        self._learn_familiar(columns, plan, features, self.model_.selected(), generator)

    def _learn_encoders(
        self, columns: list[Values], plan: RowPlan, y: Floats, generator: np.random.Generator
    ) -> Features:
        supervision = Supervision(y, plan.weights, plan.folds.covering(generator))
        self.encoder_, features = learn_encoders(
            columns, self.columns_.kinds, plan.table_rows, supervision
        )
        return features

    def _learn_familiar(
        self,
        columns: list[Values],
        plan: RowPlan,
        features: Features,
        shown: Indices,
        generator: np.random.Generator,
    ) -> None:
        width, rows = self.n_features_in_, plan.table_rows
        self.shown_columns_ = (
            self.encoder_.columns_of(shown) if width > _MOST_EFFECTS else np.arange(width)
        )
        self.background_ = learn_background(columns, rows, self.encoder_, generator)
        self.familiar_ = learn_familiar(
            columns, rows, plan.folds, self.encoder_, features, self.background_, shown
        )

    def _check_forwards(
        self,
        columns: list[Values],
        y: Floats,
        weights: Floats,
        groups: Any,
        seconds: Floats,
        seed: int,
    ) -> tuple[Scores, float]:
        """Forecast the later rows from the earlier ones: the scores, and the widening needed."""
        rows, later = split_in_time(seconds, weights)
        earlier = copy.copy(self)
        # Users' models are left out: they may refuse a label that only the later rows have.
        earlier.experts = "auto" if parse_experts(self.experts)[0] else "additive"
        codes = np.zeros(1) if groups is None else group_codes(groups)[rows]
        given = earlier._given_folds(y[rows], codes, seed) if np.ptp(codes) else None
        some = [values[rows] for values in columns]
        earlier._learn_columns(some, None, y[rows], weights[rows], given, seed, lambda *_: None)
        forecast, _ = earlier._forecast([values[later] for values in columns], None)
        baseline = Samples(y[rows], weights[rows])
        return judge_forwards(earlier.model_, forecast, y[later], weights[later], baseline)

    def _learn_columns(
        self,
        columns: list[Values],
        X: Rows,
        y: Floats,
        weights: Floats,
        given: Folds | None,
        seed: int,
        progress: Progress,
        prune: bool = True,
    ) -> RowPlan:
        """The stages of a fit, from columns that have been read. X is for users' models."""
        flexible, models = parse_experts(self.experts)
        generator = np.random.default_rng(seed)
        plan = plan_rows(columns, y, weights, self.weighting, given, generator)
        outcomes = y[plan.table_rows]
        transformed = candidate_transforms(outcomes)[-1].forward(outcomes)
        features = self._learn_encoders(columns, plan, transformed, generator)
        training = Training(features, outcomes, plan.weights, plan.folds, outcomes, seed)
        if round(plan.weights.sum()) < N_FOLDS or np.ptp(outcomes) == 0:
            self.model_ = marginal_model(outcomes, plan.weights, self.bounds_)
            self.scores_, shown = None, np.empty(0, dtype=np.intp)
        else:
            if (tested := len(plan.folds.tested)) < 2:
                raise ValueError(f"cv must test at least 2 rows of positive weight, got {tested}.")
            users = UserModels(models, X, y, plan)
            stages = Stages(self.bounds_, flexible, users, self.n_jobs, progress, prune)
            (self.model_, self.scores_), shown = stages.run(training), stages.columns
        self._learn_familiar(columns, plan, features, shown, generator)
        rows = plan.table_rows
        if self.scores_ and (clock := find_clock(columns, rows)) is not None:
            table = take_rows(X, rows) if self._needs_table else None
            dates = columns[clock][rows]
            self.familiar_.outlook = learn_outlook(
                self.model_, self.encoder_, training, table, clock, dates
            )
        self._balance(columns, X, y, weights)
        return plan

    def _balance(self, columns: list[Values], X: Rows, y: Floats, weights: Floats) -> None:
        """Make the means add up on these rows, forecast just as they would be at prediction."""
        rows, stand_for = balancing_sample(y, weights)

        def forecast(some: Indices) -> tuple[Floats, Floats]:
            table = take_rows(X, some) if self._needs_table else None
            answer, _ = self._forecast([values[some] for values in columns], table)
            return answer.knots, answer.chances

        with single_threaded_blas():
            # Users' models may not be safe to call from several threads.
            parts = map_threads(
                forecast, np.array_split(rows, 1 if self._needs_table else min(len(rows), 2))
            )
            knots, chances = map(np.concatenate, zip(*parts, strict=True))
            balance(self.model_, knots, chances, stand_for, y, weights)

    def _adopt(self, other: "DistributionRegressor") -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(
            {name: value for name, value in vars(other).items() if name.endswith("_")}
        )

    @property
    def column_kinds_(self) -> dict[str, str]:
        return self.columns_.column_kinds

    @property
    def follow_up_(self) -> float:
        if not isinstance(self.model_, SurvivalModel):
            raise AttributeError("Only a fit to censored times has a follow_up_.")
        return self.model_.grid.follow_up

    @property
    def weights_(self) -> Floats:
        return np.array(list(self.model_.shares().values()))

    @property
    def component_names_(self) -> list[str]:
        return list(self.model_.shares())

    @property
    def cv_curve_(self) -> CVCurve | None:
        return self.model_.cv_curve

    @within_n_jobs
    def predict_distribution(self, X: Rows) -> Distribution:
        """One distribution for each row, as a batch of shape (n,)."""
        if self._has_rates:
            return self.model_.family(*self._rates(X))
        if hasattr(self, "follow_up_"):
            return self.model_.grid.distribution(self._survival(X, lambda curves: curves))
        parts = self._in_chunks(X, lambda knots, chances: (knots, chances), OneWarning())
        return self.model_.mixture(*map(np.concatenate, zip(*parts, strict=True)))

    def _read(self, X: Rows, reading: Callable[[Distribution], Floats]) -> Floats:
        if not is_partitioned(X):
            return self._read_rows(X, reading, OneWarning())
        model, warn = copy.copy(self), OneWarning()  # the result is lazy, and outlasts a new fit
        return map_rows(lambda rows: model._read_rows(rows, reading, warn), X)

    @within_n_jobs
    def _read_rows(
        self, X: Rows, reading: Callable[[Distribution], Floats], warn: OneWarning
    ) -> Floats:
        if self._has_rates:
            rates, exposure = self._rates(X)
            chunks = row_slices(max(len(rates), 1), _CHUNK_ROWS)
            family = self.model_.family
            return np.concatenate([reading(family(rates[r], exposure[r])) for r in chunks])
        if hasattr(self, "follow_up_"):
            return self._survival(X, lambda curves: reading(self.model_.grid.distribution(curves)))
        # Each chunk's distributions are read while they are still in the cache, and then dropped.
        parts = self._in_chunks(X, lambda *forecast: reading(self.model_.mixture(*forecast)), warn)
        return np.concatenate(parts)

    @property
    def _has_rates(self) -> bool:
        return isinstance(getattr(self, "model_", None), RateModel)

    @within_n_jobs
    def predict_rate(self, X: Rows) -> Floats:
        """After a fit with an exposure: each row's mean for one unit of it, of shape (n,)."""
        check_is_fitted(self)
        if not (self._has_rates and self.model_.exposure):
            raise ValueError("Only a model that was fitted with an exposure predicts a rate.")
        return self._rates(X)[0]

    def _rates(self, X: Rows) -> tuple[Floats, Floats]:
        """Each row's mean for one unit of exposure, and its exposure."""
        _, columns, chunks = self._columns(X)
        exposure = read_exposure(columns, self.model_.exposure)

        def predict(rows: slice) -> Floats:
            return self.model_.rates(self.encoder_.encode([values[rows] for values in columns]))

        return np.concatenate([np.empty(0), *map_threads(predict, chunks, self.n_jobs)]), exposure

    def _survival(self, X: Rows, finish: Callable[[Floats], Floats]) -> Floats:
        """`finish` of the rows' survival at the nodes of a model of censored times."""
        _, columns, chunks = self._columns(X)

        def predict(rows: slice) -> Floats:
            return finish(self.model_.survival(self.encoder_.encode([v[rows] for v in columns])))

        parts = list(map_threads(predict, chunks, self.n_jobs))
        return np.concatenate(parts or [finish(np.empty((0, len(self.model_.grid.nodes))))])

    def _in_chunks(
        self, X: Rows, finish: Callable[[Floats, Floats], Any], warn: OneWarning | None = None
    ) -> list[Any]:
        """`finish(knots, chances)` for each chunk of the rows."""
        X, columns, chunks = self._columns(X)
        model, supplied = self.model_, self._needs_table

        def forecast(rows: slice) -> tuple[Any, Counter[str]]:
            table = take_rows(X, rows) if supplied else None
            answer, counts = self._forecast([values[rows] for values in columns], table)
            return finish(answer.knots, answer.chances), counts

        if not chunks:
            knots = np.empty((0, len(model.weights), model.layout.n_knots))
            return [finish(knots, np.empty((0, len(model.spikes))))]
        # Users' models may not be safe to call from several threads.
        parts = list(map_threads(forecast, chunks, 1 if supplied else self.n_jobs))
        if warn:
            warn(counts for _, counts in parts if counts)
        return [result for result, _ in parts]

    def _forecast(self, columns: list[Values], table: Rows) -> tuple[Forecast, Counter[str]]:
        """The rows' forecast, and for each reason how many of them it made much wider."""
        features, familiar = self.encoder_.encode(columns), self.familiar_
        forecast = own_forecast(self.model_, features, table)
        if not (
            familiar and (found := familiar.departures(columns, features, self.encoder_)).masks
        ):
            return forecast, Counter()
        widening = Widening(self.model_, self.encoder_, familiar, self.background_)
        ratios = widening.widen(forecast, columns, features, table, found)
        return forecast, material_counts(found, ratios, feature_names(self))

    @property
    def _needs_table(self) -> bool:
        return any(member.needs_table for member in self.model_.stack.members.values())

    def _columns(self, X: Rows) -> tuple[Rows, list[Values], list[slice]]:
        """X checked, the values of the training columns in it, and chunks of its rows."""
        check_is_fitted(self)
        X = match_columns(self, check_rows(X))
        size = min(_CHUNK_ROWS, _CHUNK_CELLS // self.background_.shape[1])
        return X, self.columns_.read(X), row_slices(count_rows(X), size)

    def unfamiliar(self, X: Rows) -> np.ndarray:
        """(n,) text: "" for an ordinary row, and else how it differs from the training rows.

        Such a row's distribution is wider by as much as the column matters, which may be nothing.
        """
        _, columns, chunks = self._columns(X)
        if self.familiar_ is None:
            raise ValueError("A model saved by ogive 0.1.0 cannot tell unfamiliar rows: refit it.")
        texts, names = [np.empty(0, dtype=object)], feature_names(self)
        for rows in chunks:
            values = [each[rows] for each in columns]
            found = self.familiar_.departures(values, self.encoder_.encode(values), self.encoder_)
            texts.append(reasons(found, names))
        return np.concatenate(texts)

    @within_n_jobs
    def explain(self, X: Rows, of: str | float = "mean") -> Explanation:
        """Each column's share of each row's "mean", "spread" (standard deviation) or quantile.

        For a quantile, `of` is its level. The shares are Shapley values, estimated from 32 typical
        rows with one unit of exposure, and with the baseline they add up to the prediction.
        """
        X, columns, _ = self._columns(X)
        model, reading, names = self.model_, reading_of(of), feature_names(self)
        is_plain = not (self._has_rates or hasattr(self, "follow_up_"))
        if is_plain and self._needs_table:
            raise ValueError("explain cannot see into your own experts: fit without them.")

        def predict(rows: Floats) -> Floats:
            features = np.ascontiguousarray(rows[:, :-1], dtype=np.float32)
            if is_plain:
                forecast = own_forecast(model, features, None)
                return reading(model.mixture(forecast.knots, forecast.chances))
            if self._has_rates:
                return reading(model.distribution(features, rows[:, -1]))
            return reading(model.grid.distribution(model.survival(features)))

        # The exposure rides along as a last feature, which is 1 if there is none.
        exposure = model.exposure if self._has_rates else None
        features = self.encoder_.encode(columns)
        rows = np.column_stack([features, read_exposure(columns, exposure)])
        background = np.column_stack([self.background_, np.ones(len(self.background_))])
        owners = np.searchsorted(self.encoder_.starts[1:-1], range(rows.shape[1]), side="right")
        owners[-1] = exposure[0] if exposure else 0
        with single_threaded_blas():
            baseline, values = shapley_values(
                predict, rows, background, owners, len(names), self.n_jobs
            )
        if is_plain and self.familiar_ and len(rows):
            # What widening an unfamiliar row changes is put down to the columns that cause it.
            causes = np.zeros(values.shape)
            found = self.familiar_.departures(columns, features, self.encoder_)
            for (column, _), mask in found.masks.items():
                causes[mask, column] = 1
            wholes = self._in_chunks(X, lambda *forecast: reading(model.mixture(*forecast)))
            rest = np.concatenate(wholes) - baseline - values.sum(axis=1)
            values += causes * (rest / np.maximum(causes.sum(axis=1), 1))[:, None]
        return Explanation(baseline, values, names)

    def score(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        event: ArrayLike | None = None,
    ) -> float:
        """R squared of the means or, for censored times given as in `fit`, Harrell's C."""
        if not (hasattr(self, "follow_up_") or is_censored(y, event)):
            return float(super().score(X, y, sample_weight))
        dist = self.predict_distribution(X)
        return concordance(y, dist, event=event, sample_weight=sample_weight)

    def rating_table(self) -> RatingTable:
        """After a fit with `experts="additive"` and an exposure: the factors of each mean."""
        check_is_fitted(self)
        return rating_table(self.model_, self.encoder_, feature_names(self))

    def effects(self) -> dict[str, Effect]:
        """Each column's partial dependence, of the location and the scale, the largest first.

        Past 100 columns, only those that the experts selected. Your own models play no part.
        """
        check_is_fitted(self)
        names, effects = feature_names(self), {}
        for column in self.shown_columns_:
            if len(values := self.encoder_.encoders[column].examples(self.columns_.zones[column])):
                arguments = (self.model_, self.encoder_, self.background_, column, values)
                effects[names[column]] = partial_dependence(*arguments)
        return dict(
            sorted(effects.items(), key=lambda e: -np.ptp(e[1].centre) - np.ptp(e[1].spread))
        )

    def summary(self) -> Summary:
        """How well the model does out of fold, which columns move it, and how it is built."""
        effects, names = self.effects(), feature_names(self)
        if self._has_rates:
            table = effects_table(effects, self.column_kinds_)
            return self.model_.describe(skill(self.scores_), table)
        if isinstance(self.model_, SurvivalModel):
            return self.model_.describe(self.scores_, effects_table(effects, self.column_kinds_))
        pairs = [
            (names[first], names[second])
            for first, second in interacting_columns(self.model_, self.encoder_)
        ]
        outlook, forwards = self.familiar_ and self.familiar_.outlook, None
        if outlook and self.forward_scores_ and self.forward_scores_ != self.scores_:
            forwards = Forwards(names[outlook.column], self.forward_scores_, outlook.stretch)
        return describe(self.model_, self.scores_, forwards, effects, pairs, self.column_kinds_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _given_folds(self, y: Floats, groups: Any, seed: int) -> Folds | None:
        if self.cv is None and groups is None:
            return None
        pairs = make_folds(N_FOLDS if self.cv is None else self.cv, y, groups, seed)
        if not pairs and len(y) > 1:
            raise ValueError("groups must hold at least two different labels.")
        return Folds.given(pairs, len(y), None if groups is None else group_codes(groups))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))
