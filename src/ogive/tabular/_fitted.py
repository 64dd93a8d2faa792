"""A fitted table: from rows to their distributions, with no scikit-learn and no learner."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ogive._estimator import check_rows, feature_names, match_columns
from ogive._threads import map_threads, row_slices, single_threaded_blas, within_n_jobs
from ogive._typing import Floats, Indices, Rows
from ogive.columns import TableSchema, Values, is_table, listed_if_short, take_rows
from ogive.distributions import Distribution
from ogive.storage import fitted, optional, options, schema
from ogive.tabular._explain import Explanation, read_mean, reading_of, shapley_values
from ogive.tabular._model import (
    Familiar,
    OutcomeModel,
    Parameters,
    Scores,
    TableEncoder,
    TableModel,
    Widening,
)
from ogive.tabular._predictors import Features
from ogive.tabular._unfamiliar import OneWarning, material_counts

Result = TypeVar("Result")

_CHUNK_ROWS = 4096
_CHUNK_CELLS = 4_000_000


@schema(
    "tabular.FittedTable",
    **options("n_jobs"),
    n_features_in_=fitted("int"),
    feature_names_in_=optional("str[:]"),
    columns_=fitted("columns.TableSchema"),
    bounds_=fitted("tuple[float, float]"),
    encoder_=fitted("tabular.TableEncoder"),
    model_=fitted("tabular.OutcomeModel"),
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
class FittedTable:
    """All that a fit learns, and the predictions that follow from it.

    `DistributionRegressor` adds the options and the fit. `ogive predict` opens a saved one as this
    class alone, so that it starts without them.
    """

    def __init__(
        self,
        columns: TableSchema,
        bounds: tuple[float, float],
        encoder: TableEncoder,
        model: OutcomeModel,
        scores: Any,
        background: Features,
        familiar: Familiar | None,
        shown_columns: Indices,
    ) -> None:
        self.n_jobs: int | None = None
        self.n_features_in_ = len(columns.kinds)
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, dtype=object)
        self.columns_, self.bounds_, self.encoder_, self.model_ = columns, bounds, encoder, model
        self.background_, self.familiar_, self.shown_columns_ = background, familiar, shown_columns
        self.scores_ = scores
        self.forward_scores_: Scores | None = None

    @property
    def column_kinds_(self) -> dict[str, str]:
        return self.columns_.column_kinds

    @property
    def follow_up_(self) -> float:
        if (follow_up := getattr(self.model_, "follow_up", None)) is None:
            raise AttributeError("Only a fit to censored times has a follow_up_.")
        return follow_up

    @within_n_jobs
    def predict_distribution(self, X: Rows) -> Distribution:
        """One distribution for each row, as a batch of shape (n,)."""
        parameters = self._parameters(*self._columns(X), OneWarning())
        return self.model_.distribution(parameters)

    @within_n_jobs
    def explain(self, X: Rows, of: Any = "mean") -> Explanation:
        """Each column's share of each row's "mean", "spread" (standard deviation) or quantile.

        For a quantile, `of` is its level. It may also be a function of the distributions, such as
        `lambda dist: dist.sf(365)`. The shares are Shapley values, estimated from 32 typical rows
        with one unit of exposure, and with the baseline they add up to the prediction.
        """
        _, columns = self._columns(X)
        model, reading, names = self.model_, reading_of(of), feature_names(self)
        if model.needs_table:
            raise ValueError("explain cannot see into your own experts: fit without them.")

        def predict(rows: Floats) -> Floats:
            features = np.ascontiguousarray(rows[:, :-1], dtype=np.float32)
            return self._reading(reading, model.parameters(features, rows[:, -1], None))

        # The exposure rides along as a last feature, which is 1 if there is none.
        features = self.encoder_.features(inputs := self.encoder_.inputs(columns))
        rows = np.column_stack([features, model.exposures(columns)])
        background = np.column_stack([self.background_, np.ones(len(self.background_))])
        owners = np.searchsorted(self.encoder_.starts[1:-1], range(rows.shape[1]), side="right")
        owners[-1] = model.exposure_column or 0
        with single_threaded_blas():
            baseline, values = shapley_values(predict, rows, background, owners, len(names))
        if (widening := self._widening) and len(rows):
            # What widening an unfamiliar row changes is put down to the columns that cause it.
            causes = np.zeros(values.shape)
            found = widening.familiar.departures(inputs, features, self.encoder_)
            for (column, _), mask in found.masks.items():
                causes[mask, column] = 1
            rest = self._readings(None, columns, reading) - baseline - values.sum(axis=1)
            values += causes * (rest / np.maximum(causes.sum(axis=1), 1))[:, None]
        return Explanation(baseline, values, names)

    def _columns(self, X: Rows) -> tuple[Rows, list[Values]]:
        """X checked, if the user's own models need it, and the training columns' values in it."""
        needs_table = hasattr(self, "model_") and self.model_.needs_table
        X = check_rows(X if needs_table else listed_if_short(X))
        if needs_table or not (is_table(X) and hasattr(self, "feature_names_in_")):
            X = match_columns(self, X)  # or else the schema finds the names itself
        return X if needs_table else None, self.columns_.read(X)

    def _chunks(self, n_rows: int) -> list[slice]:
        """Slices that cover the rows: at least one, even if it is empty."""
        size = min(_CHUNK_ROWS, _CHUNK_CELLS // self.background_.shape[1])
        return row_slices(n_rows, size) or [slice(0, 0)]

    def _parameters(
        self, table: Rows, columns: list[Values], warn: OneWarning | None = None
    ) -> Parameters:
        """What sets the distributions of the rows that `_columns` gave."""
        parts = self._in_chunks(table, columns, lambda parameters: parameters, warn)
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _readings(
        self,
        table: Rows,
        columns: list[Values],
        reading: Callable[[Distribution], Floats],
        warn: OneWarning | None = None,
    ) -> Floats:
        """Each chunk's distributions are read while they are in the cache, and then dropped."""
        parts = self._in_chunks(table, columns, partial(self._reading, reading), warn)
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _reading(self, reading: Callable[[Distribution], Floats], parameters: Parameters) -> Floats:
        if reading is read_mean:
            return self.model_.means_of(parameters)
        return reading(self.model_.distribution(parameters))

    def _in_chunks(
        self,
        table: Rows,
        columns: list[Values],
        finish: Callable[[Parameters], Result],
        warn: OneWarning | None,
    ) -> list[Result]:
        exposure = self.model_.exposures(columns)
        chunks = self._chunks(len(exposure))

        def predict(rows: slice) -> tuple[Result, Counter[str] | None]:
            own = None if table is None else take_rows(table, rows)
            some = columns if len(chunks) == 1 else [values[rows] for values in columns]
            parameters, counts = self._forecast(some, exposure[rows], own)
            return finish(parameters), counts

        # Users' models may not be safe to call from several threads.
        n_jobs = None if table is None else 1
        parts = list(map_threads(predict, chunks, n_jobs))
        if warn and (counted := [counts for _, counts in parts if counts]):
            warn(counted)
        return [result for result, _ in parts]

    def _forecast(
        self, columns: list[Values], exposure: Floats, table: Rows
    ) -> tuple[Parameters, Counter[str] | None]:
        """The rows' parameters, and for each reason how many of them it made much wider."""
        features = self.encoder_.features(inputs := self.encoder_.inputs(columns))
        parameters = self.model_.parameters(features, exposure, table)
        if widening := self._widening:
            found = widening.familiar.departures(inputs, features, self.encoder_)
            if found.masks:
                ratios = widening.widen(parameters, columns, features, table, found)
                return parameters, material_counts(found, ratios, feature_names(self))
        return parameters, None

    @property
    def _widening(self) -> Any:
        """What answers for unfamiliar rows, or None."""
        if self.familiar_ is None:
            return None
        if isinstance(self.model_, TableModel):  # `Widening` builds on it, so it cannot make one
            return Widening(self.model_, self.encoder_, self.familiar_, self.background_)
        return self.model_.widening(self.encoder_, self.familiar_, self.background_)
