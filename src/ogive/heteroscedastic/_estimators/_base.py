"""What the estimators share: from the user's table to arrays, and from a fit to predictions."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ogive._checks import chance, finite_floats, require
from ogive._estimator import (
    CVCurve,
    DistributionalRegressor,
    Path,
    Summary,
    feature_names,
    match_columns,
)
from ogive._partitions import is_partitioned
from ogive._threads import row_slices, single_threaded_blas, within_n_jobs
from ogive._typing import Floats, Indices, Rows
from ogive._weighting import as_counts
from ogive.columns import collected, is_table
from ogive.crossfit import Fold, Folds, make_folds
from ogive.distributions import Normal, StudentT
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._design._encoding import Encoding
from ogive.heteroscedastic._design._terms import group_terms, learn_terms
from ogive.heteroscedastic._design._volatility import MOST_COLUMNS, GivenNoise, given_noise
from ogive.heteroscedastic._estimators._coef_table import CoefTable, coef_table, read_dependence
from ogive.heteroscedastic._estimators._observations import Observations
from ogive.heteroscedastic._estimators._partitioned import fit_partitioned
from ogive.heteroscedastic._estimators._summary import (
    dense_share,
    describe,
    effect_sizes,
    explain_unbounded,
)
from ogive.heteroscedastic._fitting._arrays import fit_arrays
from ogive.heteroscedastic._fitting._fit import MAX_WIDENING, Fit, Settings, moments
from ogive.heteroscedastic._fitting._path import coefficient_path, cross_validate
from ogive.heteroscedastic._fitting._penalties import read_penalty, report_penalty
from ogive.heteroscedastic._fitting._prediction import finish
from ogive.heteroscedastic._noise._curves import FITTED_MEAN, LearntNoise
from ogive.solvers.grouped import Groups, UnboundedError
from ogive.storage import UNSAVED, base_schema, fitted, optional, options

_ENTRIES_AT_ONCE = 4_000_000


@base_schema(
    **options("penalty", "fit_intercept", "refit", "weighting", "cv", "n_jobs"),
    n_features_in_=fitted("int"),
    feature_names_in_=optional("str[:]"),
    encoding_=fitted("heteroscedastic.Encoding"),
    terms_=fitted("heteroscedastic.Terms"),
    group_labels_=fitted("list[any]"),
    coef_=optional("float[:]"),
    phi_=optional("float[:]"),
    intercept_=fitted("float | float[:]"),
    noise_=fitted("heteroscedastic.LearntNoise | heteroscedastic.GivenNoise"),
    inverse_scale_coef_=fitted("float[:]"),
    scale_range_=fitted("tuple[float, float]"),
    max_widening_=fitted("float"),
    mean_error_=fitted("heteroscedastic.MeanError | None"),
    tails_=fitted("heteroscedastic.NoiseShape"),
    weight_power_=fitted("float"),
    dense_share_=fitted("float | None"),
    support_=fitted("int[:]"),
    effects_=fitted("dict[any, float]"),
    penalty_=fitted("float | dict[any, float]"),
    objective_=fitted("float"),
    dual_gap_=fitted("float"),
    cv_curve_=optional("estimator.CVCurve"),
)
class SparseGaussianModel(DistributionalRegressor):
    """A distribution for each row, around a mean that is linear in some groups of terms."""

    penalty: Any
    fit_intercept: bool
    weighting: str
    cv: Any
    random_state: Any
    n_jobs: int | None
    # Subclasses that do not offer an option keep these values.
    groups: Any = None
    volatility: Any = "constant"
    dictionary: Any = "linear"
    delta: float = 0.05

    noise_: LearntNoise | GivenNoise

    @abstractmethod
    def _settings(self) -> Settings:
        """Which convex program to solve, and whether to refit. The penalty is filled in later."""

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        self._forget()
        try:
            with single_threaded_blas():
                yield
        except BaseException:
            self._forget()  # a fit that fails must not leave half a model
            raise

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name == "_rows"]:
            delattr(self, name)

    def _fit_rows(self, rows: Observations, data: Data | None = None) -> Data:
        """Fit to these rows, and return their design, `data`, which may be learnt already."""
        data = self._learn_design(rows) if data is None else data
        settings = self._read_settings(data)
        try:
            if isinstance(self.penalty, str) and self.penalty == "cv":
                fit = self._cross_validate(rows, data, settings)
            else:
                fit = fit_arrays(data, settings)
            if data.linear and settings.refit:
                fit = finish(data, fit, settings)
        except UnboundedError as error:
            raise explain_unbounded(error, self, data, rows.kept) from None
        self._keep(data, fit)
        return data

    @within_n_jobs
    def predict_distribution(self, X: Rows) -> Normal | StudentT:
        """For each row a normal, or Student's t if the tails are heavy: a batch of shape (n,)."""
        mean, sd, error = self._moments(X)
        return self.tails_.around(mean, np.hypot(sd, error))

    def summary(self) -> Summary:
        """What drives the mean, and what drives the spread."""
        check_is_fitted(self)
        return describe(self)

    @property
    def column_kinds_(self) -> dict[str, str]:
        """For each column, "number", "category" or "date"."""
        return {name: self.encoding_.kind(place) for place, name in enumerate(feature_names(self))}

    @property
    def term_names_(self) -> list[str]:
        """The name of each coefficient. With plain numeric columns, these are the columns'."""
        return self.terms_.names(feature_names(self))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _learn_design(self, rows: Observations) -> Data:
        """Learn the encoding and the knots from these rows, and return them as arrays."""
        y, weights = rows.y, rows.counts
        self.encoding_, values = Encoding.learn(self, rows.X, weights)
        X = rows.X if is_table(rows.X) else values
        levels, volatility, basis = self.encoding_.levels, self._volatility(), None
        self.terms_ = learn_terms(self.dictionary, values, weights, levels)
        self.noise_ = LearntNoise()
        if not (isinstance(volatility, str) and volatility == "auto"):
            self.noise_ = given_noise(volatility, X, values, weights, self, self.encoding_)
            basis = self.noise_.basis(X, values)
            if basis.shape[1] > MOST_COLUMNS:
                limit = f"the limit is {MOST_COLUMNS}"
                raise ValueError(f"volatility gives {basis.shape[1]:,} columns; {limit}.")
        codes, self.group_labels_ = self._group_terms()
        terms = self.terms_.expand(values)
        data = Data(
            terms,
            y,
            weights,
            Groups.of(codes),
            terms if basis is not None else self._inputs(values, terms),
            basis,
            intercept=bool(self.fit_intercept),
            linear=self._is_linear(),
            repeats=self.weighting == "frequency",
        )
        penalty = read_penalty(self.penalty, self.group_labels_)
        if not isinstance(penalty, str):
            free = np.broadcast_to(penalty == 0, len(data.groups))
            data = replace(data, unpenalised=np.flatnonzero(free))
        return data

    def _apply_design(self, rows: Observations, training: Data) -> Data:
        """Other rows as arrays, under the design that was learnt from `training`."""
        values = self.encoding_.encode(self, rows.X)
        terms = self.terms_.expand(values)
        basis = self._given_basis(rows.X, values)
        inputs = terms if basis is not None else self._inputs(values, terms)
        return replace(
            training, terms=terms, y=rows.y, weights=rows.counts, inputs=inputs, volatility=basis
        )

    def _given_basis(self, X: Rows, values: Any) -> Floats | None:
        """R on new rows, whose encoded form is `values`, or None if the noise is learnt."""
        if not isinstance(self.noise_, GivenNoise):
            return None
        return self.noise_.basis(match_columns(self, X) if is_table(X) else values, values)

    @within_n_jobs
    @single_threaded_blas()
    def _path(self, rows: Observations, penalties: Any) -> Path:
        model = clone(self).set_params(penalty="cv")
        data = model._learn_design(rows)
        settings, unit, names = model._read_settings(data), model._unit(data), model.term_names_
        if penalties is not None:
            penalties = np.sort(finite_floats(penalties, "penalties").ravel())[::-1]
            require(penalties > 0, penalties, "penalties", "positive")
        try:
            levels, coefs = coefficient_path(
                data, settings, None if penalties is None else penalties / unit
            )
        except UnboundedError as error:
            raise explain_unbounded(error, model, data, rows.kept) from None
        return Path(unit * levels, coefs, names)

    def _volatility(self) -> Any:
        """The `volatility` option, as far as it says how to estimate the noise."""
        return self.volatility

    def _is_linear(self) -> bool:
        return True

    def _unit(self, data: Data) -> float:
        """The penalty, as the user states it, of one standard deviation of noise."""
        return 1.0

    def _group_terms(self) -> tuple[Indices, list[Any]]:
        names = feature_names(self) if hasattr(self, "feature_names_in_") else None
        return group_terms(self.groups, self.terms_, names)

    def _folds(self, y: Floats) -> list[Fold]:
        return make_folds(self.cv, y, random_state=self.random_state)

    def _read_settings(self, data: Data) -> Settings:
        delta = chance(self.delta, "delta")
        penalty = read_penalty(self.penalty, self.group_labels_)
        penalty = penalty if isinstance(penalty, str) else penalty / self._unit(data)
        settings = replace(self._settings(), penalty=penalty, delta=delta)
        # Any other penalty states how sparse the mean is to be.
        is_stated = settings.dense == "auto" and not settings.is_test
        return replace(settings, dense=False) if is_stated else settings

    def _inputs(self, values: Any, terms: Any) -> Any:
        """The candidates to drive the noise: each column, and each level of a category."""
        has_splines = self.terms_.knots or self.terms_.pair_means
        return self.terms_.linear.expand(values) if has_splines else terms

    def _cross_validate(self, rows: Observations, data: Data, settings: Settings) -> Fit:
        # Folds number the user's rows, of which those with no weight are gone.
        kept = rows.kept
        y, places = np.zeros(kept.size), np.cumsum(kept) - 1
        y[kept] = data.y
        folds = [(places[a[kept[a]]], places[b[kept[b]]]) for a, b in self._folds(y)]
        folds = [(train, test) for train, test in folds if train.size and test.size]
        if not folds:
            raise ValueError("penalty='cv' needs at least two rows with weight, got 1 sample.")
        in_time_order = Folds.given(folds, data.y.size).kind == "time"
        relearn = partial(self._fold_design, rows) if in_time_order else None
        fit, levels, scores, weights = cross_validate(data, settings, folds, relearn)
        unit = self._unit(data)
        chosen = unit * fit.penalties.min()
        self.cv_curve_ = CVCurve.of("penalty", unit * levels, scores, weights, chosen)
        return fit

    def _fold_design(self, rows: Observations, fold: Fold) -> tuple[Data, Data]:
        """A fold's training and test rows, under a design learnt from the training rows alone."""
        model, train = clone(self), rows.take(fold[0])
        data = model._learn_design(replace(train, counts=as_counts(train.counts, self.weighting)))
        return data, model._apply_design(rows.take(fold[1]), data)

    def _keep(self, data: Data, fit: Fit) -> None:
        estimate, solution = fit.estimate, fit.solution
        self.noise_ = fit.noise or self.noise_
        if data.linear:
            self.coef_, self.intercept_ = estimate.coef, float(estimate.intercept[0])
        else:
            self.phi_, self.intercept_ = estimate.coef, estimate.intercept  # type: ignore[assignment]
        self.inverse_scale_coef_ = estimate.alpha
        scales = 1 / (fit.basis(data) @ estimate.alpha)
        self.scale_range_ = (float(scales.min()), float(scales.max()))
        self.mean_error_, self.tails_, self.weight_power_ = fit.error, fit.tails, fit.power
        self.max_widening_ = MAX_WIDENING
        self.effects_ = {
            self.group_labels_[k]: size for k, size in effect_sizes(data, estimate, scales).items()
        }
        self.penalty_ = report_penalty(self._unit(data) * fit.penalties, self.group_labels_)
        self.objective_ = -np.inf if solution is None else solution.objective
        self.dual_gap_ = 0.0 if solution is None else solution.gap
        selected = data.groups.columns(estimate.groups)
        selected = selected[estimate.coef[selected] != 0]
        self.support_ = self.terms_.columns_of(selected)
        self.dense_share_ = dense_share(data, estimate.coef, selected) if fit.sought_dense else None

    @property
    def _has_linear_mean(self) -> bool:
        """As fitted, whatever the options say now."""
        return "coef_" in vars(self)

    @property
    def _term_coefficients(self) -> Floats:
        return self.coef_ if self._has_linear_mean else self.phi_

    @property
    def selected_terms_(self) -> Indices:
        """The sorted positions of the terms in the sparse part of the mean."""
        chosen = np.array([label in self.effects_ for label in self.group_labels_])
        return np.flatnonzero(chosen[self._group_terms()[0]] & (self._term_coefficients != 0))

    @property
    def volatility_support_(self) -> Indices | None:
        """The sorted columns on which the noise depends, or None if a user's code decides."""
        noise = self.noise_
        if isinstance(noise, GivenNoise):
            return None if noise.source else np.unique(np.array(noise.places, np.intp))
        drivers = np.array(noise.drivers, np.intp)
        columns = self.terms_.linear.columns_of(drivers[drivers >= 0])
        return np.union1d(columns, self.support_) if FITTED_MEAN in drivers else columns

    def _moments(self, X: Rows) -> tuple[Floats, Floats, Floats]:
        """Each row's mean, the sd of its noise, and the standard error of that mean."""
        check_is_fitted(self)
        coef, alpha = self._term_coefficients, self.inverse_scale_coef_
        estimate = Estimate(coef, np.ravel(self.intercept_), alpha, self.support_)
        floor = 1 / (self.max_widening_ * self.scale_range_[1])
        step = None if self.terms_.is_plain else _ENTRIES_AT_ONCE // coef.size
        error, parts = self.mean_error_, []
        for _, terms, basis in self._chunks(collected(X), step):
            mean, sd = moments(estimate, terms, basis, floor, self._has_linear_mean)
            parts.append([mean, sd, np.sqrt(error.variance(terms)) if error else 0 * sd])
        means, scales, errors = np.hstack(parts)
        return means, scales, errors

    def _chunks(self, X: Rows, step: int | None) -> Iterator[tuple[slice, Any, Callable[..., Any]]]:
        """Yield some rows, their terms, and the function from their mean to their R."""
        values, noise = self.encoding_.encode(self, X), self.noise_
        given = self._given_basis(X, values)
        for rows in row_slices(values.shape[0], step or values.shape[0]):
            chunk = values if rows.stop - rows.start == values.shape[0] else values[rows]
            terms = self.terms_.expand(chunk)
            if given is None:
                yield rows, terms, partial(noise.basis, self._inputs(chunk, terms))
            else:
                yield rows, terms, lambda _, rows=rows: given[rows]


@base_schema(**options("random_state"), _rows=UNSAVED)
class IndependentRowsModel(SparseGaussianModel):
    """A model whose rows are cases, in any order."""

    @within_n_jobs
    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, of shape (T, p), and y, of shape (T,). `weighting` says what weights mean.

        X is an array, a sparse matrix, a frame, or a Dask array or frame.
        """
        with self._fitting():
            if is_partitioned(X):
                fit_partitioned(self, X, y, sample_weight)
            else:
                rows = Observations.read(X, y, sample_weight, self.weighting)
                data = self._fit_rows(rows)
                self._rows = rows, _fingerprint(data.terms, rows)
        return self

    @within_n_jobs
    @single_threaded_blas()
    def coef_table(
        self,
        X: Rows | None = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        terms: Any = None,
        coverage: float = 0.95,
        clusters: Any = None,
        lags: int | None = None,
    ) -> CoefTable:
        """Each term's estimate, standard error, interval and p-value, valid after the selection.

        The estimates are not `coef_`. They are by weighted least squares on all the terms or, if
        those are more than half the rows, on each term beside the selected ones and those that
        predict it. Standard errors are robust to uneven noise. They also allow for dependence
        within `clusters`, which is a label for each row or a column's name, or between rows up to
        `lags` apart (Newey and West). A term that rests on few rows or clusters gets few degrees
        of freedom. `terms` picks some of `term_names_`.

        A model refers to its training rows until it is saved or pickled. After that, pass them.

        >>> from ogive import HeteroscedasticLasso
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((200, 500))
        >>> model = HeteroscedasticLasso().fit(X, 2 * X[:, 0] + rng.standard_normal(200))
        >>> table = model.coef_table(terms=["x0", "x1"])
        >>> table["p_value"] < 0.01
        array([ True, False])
        """
        check_is_fitted(self)
        if not self._has_linear_mean:
            raise ValueError("coef_table needs mean='linear', whose coefficients are effects on y.")
        if X is not None:
            rows, expected = Observations.read(X, y, sample_weight, self.weighting), None
        elif y is None and sample_weight is None and "_rows" in vars(self):
            rows, expected = self._rows
        else:
            raise ValueError(
                "coef_table needs the training X and y, in memory. A model that was saved, "
                "pickled or fitted with Dask does not hold them."
            )
        matrix = self.terms_.expand(self.encoding_.encode(self, rows.X))
        if expected is not None and not np.allclose(_fingerprint(matrix, rows), expected, 1e-7, 0):
            raise ValueError("The training data have changed since the fit. Pass the old ones.")
        data = Data(
            matrix,
            rows.y,
            rows.counts,
            Groups.singletons(matrix.shape[1]),
            matrix,
            intercept=bool(self.fit_intercept),
            repeats=self.weighting == "frequency",
        )
        # A dense mean follows each row's own outcome, and weights that follow it would be biased.
        scales = self._moments(rows.X)[1] ** (0.0 if self.dense_share_ else -self.weight_power_)
        dependence, names = read_dependence(rows, clusters, lags), self.term_names_
        return coef_table(data, scales, names, self.selected_terms_, terms, coverage, dependence)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_rows"}

    def path(self, X: Rows, y: Any, sample_weight: Any = None, *, penalties: Any = None) -> Path:
        """The convex program's coefficients, with no refit, along falling penalties.

        By default they run from the empty model to a nearly full one. Each is the penalty of the
        groups of least rank; the others' follow the chi-square rule. The estimator is unchanged.
        """
        return self._path(Observations.read(X, y, sample_weight, self.weighting), penalties)


def _fingerprint(terms: Any, rows: Observations) -> Floats:
    """Sums that any change to the rows would move."""
    mixed = rows.counts * np.sqrt(np.arange(1.0, rows.y.size + 1))
    return np.r_[mixed @ terms, mixed @ rows.y]
