"""The estimator: its options, the choice of a kind of model, and what users ask of a fit."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ogive._checks import check_sample_weight, one_of
from ogive._estimator import (
    CVCurve,
    DistributionalRegressor,
    Summary,
    check_rows,
    check_target,
    draw_seed,
    feature_names,
)
from ogive._partitions import is_partitioned, map_rows
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Rows
from ogive._weighting import WEIGHTINGS
from ogive.columns import TableSchema, count_columns, count_rows
from ogive.distributions import Distribution
from ogive.metrics import Lifetimes, concordance, is_censored
from ogive.storage import options, schema
from ogive.tabular._dask import learn_from_partitions
from ogive.tabular._effects import Effect, partial_dependence
from ogive.tabular._explain import read_mean
from ogive.tabular._fitted import FittedTable
from ogive.tabular._pricing import RatingTable, rating_table
from ogive.tabular._pricing._learning import learn_constrained
from ogive.tabular._stages._forward_check import learn_and_check
from ogive.tabular._stages._outcome import resolve_bounds
from ogive.tabular._stages._race import Progress
from ogive.tabular._stages._task import Task
from ogive.tabular._stages._user_models import parse_experts
from ogive.tabular._summary import findings
from ogive.tabular._survival._learning import learn_censored
from ogive.tabular._unfamiliar import OneWarning, reasons

MOST_COLUMNS = 100_000


@schema(
    "tabular.DistributionRegressor",
    **options("experts", "exposure", "monotone", "bounds", "weighting", "cv", "random_state"),
)
class DistributionRegressor(FittedTable, DistributionalRegressor):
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
        y is then a count or an amount, and its mean is a stack of Poisson regressions.
    monotone : None or {column: 1 or -1}
        The mean never falls (1) or never rises (-1) with these columns.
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
    follow_up_ : for censored times, the mean of the last five, where extrapolation starts.
        `scores_` then has `brier`, `baseline_brier`, their `horizon`, `concordance` and `rows`.

    >>> rng = np.random.default_rng(0)
    >>> table = {"size": rng.uniform(1, 5, 300), "town": rng.choice(["Ely", "Rye"], 300)}
    >>> price = table["size"] * np.where(table["town"] == "Ely", 10, 20) + rng.normal(size=300)
    >>> model = DistributionRegressor().fit(table, price)
    >>> model.predict_interval({"size": [3.0], "town": ["Rye"]}, coverage=0.95).round()
    array([[58., 62.]])
    """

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
        read = partial(self._task, groups=groups, progress=progress)
        has_rates = self.exposure is not None or self.monotone not in (None, {})
        if has_rates and (is_censored(y, event) or is_partitioned(X)):
            raise ValueError(
                "exposure and monotone cannot be used with censored times, or with Dask."
            )
        if is_censored(y, event):
            if is_partitioned(X):
                raise ValueError("Censored times need their rows in memory, not in Dask.")
            lives = Lifetimes.read(y, event, sample_weight)
            table = learn_censored(read(X, lives.time, lives.weights), lives.event)
        elif has_rates:
            table = learn_constrained(read(X, y, sample_weight), self.exposure, self.monotone)
        elif not is_partitioned(X):
            table = learn_and_check(read(X, y, sample_weight))
        elif groups is not None or self.cv is not None:
            raise ValueError("With Dask the rows are taken to be independent: omit cv and groups.")
        else:
            table = learn_from_partitions(read, X, y, sample_weight)
        # Only now, since a fit that fails must leave the earlier one whole.
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(table), n_jobs=self.n_jobs)
        progress("Done", 1.0)
        return self

    def _task(self, X: Rows, y: Any, sample_weight: Any, groups: Any, progress: Progress) -> Task:
        """Check the options, and read rows that are in memory."""
        flexible, models = parse_experts(self.experts)
        one_of(self.weighting, WEIGHTINGS, "weighting")
        progress("Reading columns", 0.0)
        X = check_rows(X)
        y = check_target(y, count_rows(X))
        weights = check_sample_weight(sample_weight, len(y))
        bounds = resolve_bounds(self.bounds, y[weights > 0])
        if not 0 < (width := count_columns(X)) <= MOST_COLUMNS:
            raise ValueError(f"X must have 1 to {MOST_COLUMNS:,} columns, got {width:,}.")
        table_schema, columns = TableSchema.learn(X)
        return Task(
            X=X,
            schema=table_schema,
            columns=columns,
            y=y,
            weights=weights,
            weighting=self.weighting,
            groups=groups,
            cv=self.cv,
            flexible=flexible,
            models=models,
            bounds=bounds,
            has_own_bounds=not isinstance(self.bounds, str),
            seed=draw_seed(self.random_state),
            n_jobs=self.n_jobs,
            progress=progress,
        )

    @property
    def weights_(self) -> Floats:
        return np.array(list(self.model_.shares().values()))

    @property
    def component_names_(self) -> list[str]:
        return list(self.model_.shares())

    @property
    def cv_curve_(self) -> CVCurve | None:
        return self.model_.cv_curve

    def predict(self, X: Rows) -> Floats:
        """The predicted means, of shape (n,)."""
        return self._read(X, read_mean)

    def _read(self, X: Rows, reading: Callable[[Distribution], Floats]) -> Floats:
        if not is_partitioned(X):
            return self._read_rows(X, reading, OneWarning())
        model, warn = copy.copy(self), OneWarning()  # the result is lazy, and outlasts a new fit
        return map_rows(lambda rows: model._read_rows(rows, reading, warn), X)

    @within_n_jobs
    def _read_rows(
        self, X: Rows, reading: Callable[[Distribution], Floats], warn: OneWarning
    ) -> Floats:
        return self._readings(*self._columns(X), reading, warn)

    @within_n_jobs
    def predict_rate(self, X: Rows) -> Floats:
        """After a fit with an exposure: each row's mean for one unit of it, of shape (n,)."""
        check_is_fitted(self)
        if self.model_.exposure_column is None:
            raise ValueError("Only a model that was fitted with an exposure predicts a rate.")
        return self._parameters(*self._columns(X))[0]

    def unfamiliar(self, X: Rows) -> np.ndarray:
        """(n,) text: "" for an ordinary row, and else how it differs from the training rows.

        Such a row's distribution is wider by as much as the column matters, which may be nothing.
        """
        _, columns = self._columns(X)
        if self.familiar_ is None:
            raise ValueError("A model saved by ogive 0.1.0 cannot tell unfamiliar rows: refit it.")
        texts, names = [], feature_names(self)
        for rows in self._chunks(len(columns[0])):
            inputs = self.encoder_.inputs([each[rows] for each in columns])
            found = self.familiar_.departures(inputs, self.encoder_.features(inputs), self.encoder_)
            texts.append(reasons(found, names))
        return np.concatenate(texts)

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

    def rating_table(self, X: Rows | None = None) -> RatingTable:
        """After a fit with `experts="additive"` and an exposure: the factors of each mean.

        A table of cells may have labels that the model knows only by hash. `X` then names them.
        """
        check_is_fitted(self)
        return rating_table(self, X)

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
        check_is_fitted(self)
        return self.model_.describe(self.scores_, findings(self, self.effects()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
