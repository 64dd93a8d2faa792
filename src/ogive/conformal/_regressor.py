"""Split conformal prediction round any regressor."""

import copy
import textwrap
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ogive._checks import check_sample_weight
from ogive._estimator import (
    DistributionalRegressor,
    Summary,
    check_rows,
    check_target,
    draw_sample,
    draw_seed,
    feature_names,
    final_estimator,
    fitted_columns,
    format_table,
    match_columns,
    record_columns,
    sample_stride,
    training_partitions,
)
from ogive._partitions import is_partitioned, map_rows
from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Mask, Rows
from ogive.columns import (
    Labels,
    count_rows,
    find_names,
    is_table,
    native_columns,
    read_labels,
    take_rows,
)
from ogive.conformal._balance import Balance, group_balances
from ogive.conformal._calibration import Calibration, is_guaranteed
from ogive.conformal._scores import DEVIATES, QuantileGrid
from ogive.conformal._spread import Shrinkage, Spread
from ogive.crossfit import (
    CrossFit,
    FittedModel,
    Folds,
    ModelExpert,
    Training,
    group_codes,
    make_folds,
)
from ogive.distributions import (
    Censored,
    Distribution,
    Quantiles,
    Rounded,
    concatenate,
    probabilities,
)
from ogive.storage import fitted, optional, options, schema
from ogive.tabular import UnfamiliarRowsWarning

_NAME = "the estimator"
_ENOUGH_ROWS = 19  # the fewest that support a 90% interval
_FEWEST_NAMED = 5  # a rarer label is not stored
_LARGEST_COUNT = 1000  # larger whole numbers are as good as continuous
_CHUNK_ROWS = 50_000
_SAMPLED_ROWS = 1000
_MOST_DASK_ROWS = 1_000_000
_MOST_LISTED = 20


@schema(
    "conformal.ConformalRegressor",
    **options("estimator", "by", "cv", "random_state"),
    n_features_in_=optional("int"),
    feature_names_in_=optional("str[:]"),
    estimator_=fitted("any"),
    spread=fitted("conformal.Spread | None", "_spread"),
    floored=fitted("bool", "_floored"),
    slope=fitted("float", "_slope"),
    by_column=fitted("int | None", "_by_column"),
    overall=fitted("conformal.Calibration", "_overall"),
    groups=fitted("dict[str, conformal.Calibration]", "_groups"),
    balance=fitted("conformal.Balance", "_balance"),
    group_balances=fitted("list[conformal.Balance]", "_group_balances"),
    keeps_limits=fitted("bool[:]", "_keeps_limits"),
    whole=fitted("bool", "_whole"),
)
class ConformalRegressor(DistributionalRegressor):
    """Give any regressor distributions whose intervals have a finite-sample guarantee.

    The estimator learns from some rows, and its errors on the n others calibrate it. If those and
    a new row are exchangeable, a central interval or a one-sided bound holds the new outcome with
    at least its stated probability, at levels from 1 / (n + 1) to n / (n + 1). That is an average
    over rows and calibration sets, and no promise about one row. Other levels are extrapolated.

    Parameters
    ----------
    estimator : a regressor or a pipeline, which predicts points or distributions
        A `FrozenEstimator` is not fitted again, and every row calibrates it. It must not have been
        trained on those rows.
    by : None, or the name or position of a column of X
        The guarantee then holds within each of its labels. The estimator gets that column too.
    cv : None, int, splitter or list of (train rows, test rows)
        The last split's test rows calibrate. None holds out a random quarter, or under 80 rows up
        to half.
    random_state : int, RandomState or None

    Attributes
    ----------
    estimator_ : the fitted estimator.
    calibration_rows_ : how many rows calibrated it.
    group_rows_ : how many of those each label of `by` had, if five or more. "" is the missing one.

    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 1))
    >>> model = ConformalRegressor(LinearRegression()).fit(X, 5 * X[:, 0] + rng.normal(size=400))
    >>> model.predict_interval([[2.0]], coverage=0.9).round()
    array([[ 8., 12.]])
    >>> model.guaranteed([[2.0]], [0.95, 0.999])
    array([[ True, False]])
    """

    def __init__(self, estimator: Any, by: Any = None, *, cv: Any = None, random_state: Any = 0):
        self.estimator = estimator
        self.by = by
        self.cv = cv
        self.random_state = random_state

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the estimator on some rows, unless it is frozen, and calibrate it on the rest.

        Weights go to the estimator's fit. In calibration each row of positive weight counts once,
        since a heavy row is no more evidence than a light one. Rows with the same `groups` label
        stay on one side of the split.
        """
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise ValueError(f"estimator must be a regressor, got {self.estimator!r}.")
        if is_partitioned(X):
            if groups is not None or self.cv is not None:
                raise ValueError("With Dask the rows are taken as independent: omit cv and groups.")
            parts = training_partitions(X, y, sample_weight)
            X, y, sample_weight, *_ = draw_sample(parts, sample_stride(parts, _MOST_DASK_ROWS))
        X = _checked_rows(X)
        y = check_target(y, count_rows(X))
        weights = check_sample_weight(sample_weight, len(y))
        # A fit that fails must leave the earlier one whole.
        new = ConformalRegressor(self.estimator, self.by, cv=self.cv)
        if not _is_documents(X):
            record_columns(new, X)
        new._by_column = new._find_by()
        generator = np.random.default_rng(draw_seed(self.random_state))
        if isinstance(self.estimator, FrozenEstimator):
            held = new._take_frozen(X, y, weights, groups)
        else:
            held = new._train(X, y, weights, groups, generator)
        # The split is ours, so the user can do nothing about rows that it makes unfamiliar.
        with warnings.catch_warnings(action="ignore", category=UnfamiliarRowsWarning):
            new._calibrate(take_rows(X, held), y[held], generator)
            live = np.flatnonzero(weights)
            X = X if len(live) == len(y) else take_rows(X, live)
            new._learn_balances(X, y[live], weights[live])
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(vars(new), random_state=self.random_state)
        return self

    def predict(self, X: Rows) -> Floats:
        """The estimator's means, moved so that they add up to the outcomes that `fit` was given.

        Use these for totals. The guarantee makes the tails of `predict_distribution` cautious,
        which raises its means for a skewed outcome.
        """
        if is_partitioned(X):
            return map_rows(copy.copy(self).predict, X)  # lazy, and must outlast a new fit
        X = self._matched(X)
        means, limits = self._own_means(X)
        means = self._balance.moved(means, limits)
        for code, rows in self._rows_by_group(X).items():
            means[rows] = self._group_balances[code].moved(means[rows], limits[rows])
        return means

    def predict_distribution(self, X: Rows) -> Distribution:
        """One distribution for each row, as a batch of shape (n,)."""
        X = self._matched(X)
        forecasts = QuantileGrid.of(self._uncalibrated(X), self._floor, self._slope)
        calibrations, groups = [*self._groups.values(), self._overall], self._rows_by_group(X)
        parts = []
        for code, rows in groups.items():
            levels, scores = calibrations[code].with_knots_at(DEVIATES)
            parts.append(Quantiles(levels, forecasts[rows].outcomes(scores, np.sign(levels - 0.5))))
        dist: Distribution = parts[0]
        if len(parts) > 1:
            dist = concatenate(parts)[np.argsort(np.concatenate(list(groups.values())))]
        limits = self._kept(forecasts.support)
        if np.isfinite(limits).any():
            dist = Censored(dist, *limits.T)
        return _rounded(dist) if self._whole else dist

    def guaranteed(self, X: Rows, levels: ArrayLike) -> Mask:
        """Which of `predict_quantiles(X, levels)` have the guarantee. An interval needs both ends.

        A quantile above the median is guaranteed as an upper bound, and one below as a lower
        bound. Those between 0.49 and 0.51 are neither.
        """
        codes = self._group_codes(self._matched(X))
        rows = np.array([*self.group_rows_.values(), self._overall.rows * (self.by is None)])
        return is_guaranteed(rows[codes, None], probabilities(levels, "levels").ravel())

    @available_if(lambda self: hasattr(self.estimator, "unfamiliar"))
    def unfamiliar(self, X: Rows) -> np.ndarray:
        """(n,) text: the estimator's reasons for finding each row unlike its training rows."""
        return self.estimator_.unfamiliar(self._own_columns(self._matched(X)))

    @property
    def calibration_rows_(self) -> int:
        return self._overall.rows

    @property
    def group_rows_(self) -> dict[str, int]:
        return {label: calibration.rows for label, calibration in self._groups.items()}

    @property
    def column_kinds_(self) -> dict[str, str]:
        return self.estimator_.column_kinds_

    def summary(self) -> Summary:
        """The guarantee, its premise, and the levels that the calibration rows support."""
        check_is_fitted(self)
        title = f"ConformalRegressor round {type(final_estimator(self.estimator_)).__name__}"
        premise = (
            "Premise: new rows are exchangeable with the calibration rows, as independent draws "
            "from one population are, and the estimator was not trained on either. Drift, time "
            "order and repeated subjects break that."
        )
        if self._whole:
            premise += " Outcomes are whole numbers, as the estimator says."
        if self._keeps_limits.any():
            premise += " Outcomes stay within the estimator's limits, as all calibration rows did."
        notes = [
            "Central intervals and one-sided bounds hold at least what they state, on average over "
            "rows, at the levels above. Levels past those are extrapolated, and not guaranteed.",
            premise,
        ]
        heading, counts = "", [("all rows", self.calibration_rows_)]
        if self._by_column is not None:
            heading = feature_names(self)[self._by_column]
            counts = sorted(self.group_rows_.items(), key=lambda item: -item[1])
            notes.append(
                f"A label with fewer than {_ENOUGH_ROWS} calibration rows gets the wider of its "
                f"own calibration and that of all {self.calibration_rows_:,} rows. One with fewer "
                f"than {_FEWEST_NAMED}, or a new one, gets that of all rows, and no guarantee."
            )
        table = format_table(
            [heading, "calibration rows", "guaranteed levels", "widest guaranteed interval"],
            [(label or "(missing)", n, *_supported(n)) for label, n in counts[:_MOST_LISTED]],
        )
        if len(counts) > _MOST_LISTED:
            table += f"\n({len(counts) - _MOST_LISTED:,} more: see group_rows_)"
        return Summary("\n\n".join([title, table, *(textwrap.fill(note, 100) for note in notes)]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            for name in ("allow_nan", "sparse", "string", "categorical"):
                setattr(tags.input_tags, name, getattr(inner, name))
        return tags

    def _find_by(self) -> int | None:
        if self.by is None:
            return None
        names = feature_names(self) if hasattr(self, "n_features_in_") else []
        if isinstance(self.by, str):
            return find_names([self.by], names)[0]
        if isinstance(self.by, Integral) and 0 <= int(self.by) < len(names):
            return int(self.by)
        raise ValueError(
            f"by must be the name or position of one of X's {len(names)} columns, got {self.by!r}."
        )

    def _take_frozen(self, X: Rows, y: Floats, weights: Floats, groups: Any) -> Indices:
        """Adopt the fitted estimator, and return the calibration rows."""
        held = np.flatnonzero(weights)
        if np.ptp(weights[held]) or groups is not None or self.cv is not None:
            raise ValueError(
                "A FrozenEstimator is not fitted again, and every row calibrates it once, so cv, "
                "groups and unequal sample weights would have no effect. Leave them out."
            )
        _require_rows(len(held), "calibrate on")
        self.estimator_ = self.estimator.estimator
        check_is_fitted(self.estimator)
        self._spread, self._floored = None, False
        if self._gives_points(X):
            points = self._model().predict(self._own_columns(take_rows(X, held)))
            self._spread = Spread.constant(points, y[held])
        return held

    def _train(
        self, X: Rows, y: Floats, weights: Floats, groups: Any, generator: np.random.Generator
    ) -> Indices:
        """Fit the estimator on one side of the split, and return the rows of the other."""
        _require_rows(len(np.flatnonzero(weights)), "split", 4)
        cv = int(np.clip(len(y) // (_ENOUGH_ROWS + 1), 2, 4)) if self.cv is None else self.cv
        if not (pairs := make_folds(cv, y, groups, generator)):
            raise ValueError("groups must hold at least two different labels.")
        split = Folds.given(pairs[-1:], len(y))
        train, held = (rows[weights[rows] > 0] for rows in split.pairs[0])
        _require_rows(len(train), "train on")
        _require_rows(len(held), "calibrate on")
        units = None if groups is None else group_codes(groups)[train]
        halves = make_folds(2, y[train], units, generator) or make_folds(2, y[train])
        folds = Folds.given(halves[:1], len(train))
        training = Training(take_rows(X, train), y[train], weights[train], folds, y[train])
        fit = CrossFit(ModelExpert(training, _NAME, self.estimator))
        self.estimator_, self._spread = fit.final().model, None
        if self._gives_points(X):
            points, outcomes = fit.run().out_of_fold(), training.y[folds.tested]
            # Half the rows may fail where all succeed, so the final fit's error bounds the moves.
            errors = training.y - self._model().predict(training.features)
            reach = float(np.sqrt(np.average(errors**2, weights=training.weights)))
            shrinkage = Shrinkage.learn(points, outcomes, training.weights[folds.tested], reach)
            self._spread = Spread.learn(points, outcomes, shrinkage)
        # A point or a standard deviation says nothing of limits, as a whole distribution does.
        self._floored = bool(training.y.min() >= 0) and not self._model().predicts_distributions
        return held

    def _calibrate(self, X: Rows, y: Floats, generator: np.random.Generator) -> None:
        some = np.arange(0, len(y), -(-len(y) // _SAMPLED_ROWS))
        errors = y[some] - self._uncalibrated(take_rows(X, some)).ppf(0.5)
        self._slope = float(abs(errors).mean() or abs(y).max() or 1)
        scores, draws = np.empty((2, len(y))), generator.random(len(y))
        limited, broken, whole = np.zeros(2, bool), np.zeros(2, bool), _are_counts(y)
        for rows in row_slices(len(y), _CHUNK_ROWS):
            dist = self._uncalibrated(take_rows(X, rows))
            forecasts = QuantileGrid.of(dist, self._floor, self._slope)
            whole = whole and dist.is_step and _are_counts(forecasts.knots)
            scores[:, rows] = [forecasts.scores(y[rows], draws[rows], w) for w in (False, True)]
            low, high = forecasts.support.T
            limited |= np.isfinite(forecasts.support).any(axis=0)
            broken |= [np.any(y[rows] < low), np.any(y[rows] > high)]
        self._keeps_limits, self._whole, scores = limited & ~broken, whole, scores[int(whole)]
        self._overall, self._groups = Calibration.of(scores), {}
        if self._by_column is None:
            return
        labels = self._labels(X)
        sizes = np.bincount(labels.codes + 1, minlength=len(labels.names) + 1)
        by_label = np.split(scores[np.argsort(labels.codes)], sizes.cumsum()[:-1])
        for label, own in zip(["", *labels.names], by_label, strict=True):
            if len(own) >= _ENOUGH_ROWS:
                self._groups[label] = Calibration.of(own)
            elif len(own) >= _FEWEST_NAMED:
                self._groups[label] = Calibration.of(own).widened_to(self._overall)

    def _learn_balances(self, X: Rows, y: Floats, weights: Floats) -> None:
        """One for all rows, then one for each group and one for the rows in none."""
        (means, limits), groups = self._own_means(X), self._rows_by_group(X)
        parts = [groups.get(code, np.arange(0)) for code in range(len(self._groups) + 1)]
        self._balance = Balance.learn(means, limits, y, weights)
        self._group_balances = group_balances(self._balance.moved(means, limits), y, weights, parts)

    def _own_means(self, X: Rows) -> tuple[Floats, Floats]:
        """The means of the uncalibrated forecasts, and their (n, 2) limits."""
        n_rows = count_rows(X)
        means, support = np.empty(n_rows), np.empty((n_rows, 2))
        for rows in row_slices(n_rows, _CHUNK_ROWS):
            dist = self._uncalibrated(X if n_rows <= _CHUNK_ROWS else take_rows(X, rows))
            dist = Censored(dist, low=self._floor) if self._floored else dist
            means[rows], support[rows] = dist.mean(), dist.quantiles([0, 1])
            if not (has_mean := np.isfinite(means[rows])).all():
                means[rows] = np.where(has_mean, means[rows], dist.ppf(0.5))
        return means, self._kept(support)

    def _kept(self, support: Floats) -> Floats:
        return np.where(self._keeps_limits, support, [-np.inf, np.inf])

    @property
    def _floor(self) -> float:
        return 0.0 if self._floored else -np.inf

    def _model(self) -> FittedModel:
        return FittedModel(_NAME, self.estimator_)

    def _gives_points(self, X: Rows) -> bool:
        model = self._model()
        return not model.predicts_distributions and (
            model.distribution(self._own_columns(take_rows(X, slice(2)))) is None
        )

    def _uncalibrated(self, X: Rows) -> Distribution:
        """The estimator's own forecast, or the spread round its points, before any floor."""
        model, X = self._model(), self._own_columns(X)
        dist = self._spread.around(model.predict(X)) if self._spread else model.distribution(X)
        assert dist is not None
        return dist

    def _own_columns(self, X: Rows) -> Rows:
        """A frozen estimator may have been fitted without the column `by`."""
        return fitted_columns(self.estimator_, X)

    def _matched(self, X: Rows) -> Rows:
        check_is_fitted(self)
        X = _checked_rows(X)
        return match_columns(self, X) if hasattr(self, "n_features_in_") else X

    def _labels(self, X: Rows) -> Labels:
        place = self._by_column
        assert place is not None
        column = X[:, [place]].toarray()[:, 0] if sparse.issparse(X) else native_columns(X)[place]
        return read_labels(column, feature_names(self)[place])

    def _rows_by_group(self, X: Rows) -> dict[int, Indices]:
        """The rows that have each of the `_group_codes`. There is at least one entry."""
        codes = self._group_codes(X)
        order = np.argsort(codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        return {int(codes[rows[0]]) if len(rows) else -1: rows for rows in parts}

    def _group_codes(self, X: Rows) -> Indices:
        """Each row's place among the groups, or their count if it is in none."""
        n_groups, n_missing = len(self._groups), int("" in self._groups)
        if not n_groups:
            return np.zeros(count_rows(X), np.intp)
        places = np.r_[n_missing:n_groups, 0 if n_missing else n_groups, n_groups]
        return places[self._labels(X).among(list(self._groups)[n_missing:])]


def _is_documents(X: Rows) -> bool:
    """Whether X is one text for each row, as a pipeline that starts with a vectoriser takes."""
    if is_table(X) or getattr(X, "ndim", 1) != 1 or not hasattr(X, "__iter__"):
        return False
    return isinstance(next(iter(X), None), str)


def _checked_rows(X: Rows) -> Rows:
    if sparse.issparse(X):
        return X.tocsr()
    return X if _is_documents(X) else check_rows(X)


def _are_counts(values: Floats) -> bool:
    return bool(np.all((values == values.round()) & (abs(values) <= _LARGEST_COUNT)))


def _rounded(dist: Distribution) -> Distribution:
    """On the whole numbers. Far past any count seen they thin out, to keep the grid small."""
    ends = dist.quantiles([0, 1])
    low, high = np.floor(ends.min(initial=0)), np.ceil(ends.max(initial=0))
    dense = 4 * _LARGEST_COUNT
    steps = np.log(max(high, -low, dense) / dense) / np.log(1.001)
    sizes = np.r_[:dense, np.round(dense * 1.001 ** np.arange(steps + 1))]
    grid = np.union1d(-sizes, sizes) + 0.0
    first, last = np.searchsorted(grid, [low, high])
    return Rounded(dist, grid[max(first - 1, 0) : last + 1])


def _require_rows(n_rows: int, purpose: str, least: int = 2) -> None:
    if n_rows < least:
        raise ValueError(
            f"ConformalRegressor needs at least {least} rows of positive weight to {purpose}, "
            f"got {n_rows} sample(s)."
        )


def _supported(n_rows: int) -> tuple[str, str]:
    """The range of guaranteed levels and the widest interval, both rounded inwards."""
    digits = len(str(n_rows)) + 1
    tail = np.ceil(10**digits / (n_rows + 1)) / 10**digits
    return f"{tail:.{digits}f} to {1 - tail:.{digits}f}", f"{1 - 2 * tail:.{digits - 2}%}"
