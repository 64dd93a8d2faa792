"""A basis learnt from the data, whose weights are fitted on predictions made out of fold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import weibull_min
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from ogive._estimator import final_estimator
from ogive._typing import Floats, Indices, Mask, Rows
from ogive.bases._censored import censored_regression, filled_times
from ogive.bases._grid import checked_scales, standard_shape
from ogive.crossfit import CrossFit, FittedModel, Fold, Folds, ModelExpert, Training
from ogive.distributions import Censored, Distribution, LogNormal, concatenate, from_scipy
from ogive.metrics import Lifetimes
from ogive.storage import fitted, optional, options, schema


@schema(
    "bases.CrossFitted",
    **options("models", "scales", "shape"),
    models_=fitted("list[any]"),
    errors_=fitted("list[float]"),
    names_=fitted("list[any]"),
    widths_=fitted("list[int]"),
    lines_=optional("list[float[:, :] | None]"),
)
class CrossFitted(BaseEstimator):
    """Components from scikit-learn models: a list, a dict by name, or None for a linear fit.

    A model with `predict_distribution` gives one component. Any other gives `shape` (a normal by
    default) around its prediction, at each of `scales` times its out-of-fold RMS error.
    The folds are the CDF estimator's own. New rows go to the models refitted on all the data.

    With censored times, a model whose `fit` takes `event` is given it, and any other learns from
    times that are filled in. Censored regressions on the out-of-fold predictions then give the
    centre and the error of `shape` or, if that is None, of normals, log-normals and Weibulls.

    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from ogive import CDFMixture
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> basis = CrossFitted({"tree": DecisionTreeRegressor(max_depth=2)}, scales=[1, 2])
    >>> CDFMixture(basis).fit(X, X[:, 0]).component_names_
    ['tree, scale x1', 'tree, scale x2']
    """

    def __init__(
        self,
        models: Sequence[Any] | Mapping[str, Any] | None = None,
        scales: ArrayLike = (0.25, 0.5, 0.75, 1.0, 1.5, 2.5),
        shape: Distribution | None = None,
    ) -> None:
        self.models = models
        self.scales = scales
        self.shape = shape

    @property
    def needs_numbers(self) -> bool:
        """Whether the rows must be a finite matrix, as the linear fit's are."""
        return self.models is None

    def cross_fit(
        self,
        X: Rows,
        y: Floats,
        sample_weight: Floats,
        folds: list[Fold],
        event: Mask | None = None,
    ) -> tuple[Distribution, Mask]:
        """Fit the models. Return the (n, d) out-of-fold components, and the rows that have them."""
        plan = Folds.given(folds, len(y)).training_on(sample_weight > 0)
        training, tested = Training(X, y, sample_weight, plan, y), plan.tested
        if not sample_weight[tested].any():
            raise ValueError(
                "A learnt basis needs rows to fit and others to hold out, but the folds leave "
                f"none (n_samples = {np.count_nonzero(sample_weight)})."
            )
        batches, models, errors, lines, names = [], [], [], [], []
        scales = [f"scale x{scale:g}" for scale in checked_scales(self.scales)]
        lives = None if event is None else Lifetimes(y, event, sample_weight)
        for name, model in self._named_models():
            expert = _expert(training, name, model, lives)
            fit, error, line = CrossFit(expert).run(), 0.0, None
            # A distribution that was learnt from filled-in times would be too narrow.
            is_filled = lives is not None and not expert.by_row
            outputs: list[Any] = fit.ask_each_fold(FittedModel.predict if is_filled else _output)
            if isinstance(outputs[0], Distribution):
                batches.append(self._components(concatenate(outputs), error))
                names.append(name)
            elif lives is None:
                predictions = np.concatenate(outputs)
                error, out_of_fold = _rms_errors(training, y[tested] - predictions)
                batches.append(self._components(predictions, out_of_fold[:, None]))
                names += [f"{name}, {scale}" for scale in scales]
            else:
                predictions = np.concatenate(outputs)
                line, out_of_fold = self._lines(training, predictions, lives[tested])
                batches.append(self._lifetimes(predictions, out_of_fold))
                kinds = [name, f"{name}, log-normal", f"{name}, Weibull"][: len(line)]
                names += [f"{kind}, {scale}" for kind in kinds for scale in scales]
            models.append(fit.final().model)
            errors.append(error)
            lines.append(line)
        self.models_, self.errors_, self.lines_, self.names_ = models, errors, lines, names
        self.widths_ = [batch.shape[1] for batch in batches]
        places = np.full(len(y), -1)
        places[tested] = np.arange(len(tested))
        return concatenate(batches, axis=1)[np.maximum(places, 0)], places >= 0

    def __call__(self, X: Rows, components: Indices | None = None) -> Distribution:
        if not hasattr(self, "widths_"):
            raise NotFittedError("Fit a CDF estimator with this basis, and then use its basis_.")
        owners = np.repeat(np.arange(len(self.models_)), self.widths_)
        wanted = np.arange(owners.size) if components is None else components
        needed = np.unique(owners[wanted])
        batches = [self._of_model(k, X) for k in needed]
        present = np.flatnonzero(np.isin(owners, needed))
        return concatenate(batches, axis=1)[:, np.searchsorted(present, wanted)]

    def _of_model(self, k: int, X: Rows) -> Distribution:
        model = FittedModel(type(self.models_[k]).__name__, self.models_[k])
        if hasattr(self, "lines_") and (line := self.lines_[k]) is not None:
            return self._lifetimes(model.predict(X), line[None])
        return self._components(_output(model, X), self.errors_[k])

    def _lines(
        self, training: Training, predictions: Floats, lives: Lifetimes
    ) -> tuple[Floats, Floats]:
        """(intercept, slope, scale) for each family of components: overall, and out of fold."""
        least = lives.time[lives.time > 0].min(initial=lives.follow_up or 1.0)
        logs = replace(lives, time=np.log(np.maximum(lives.time, least / 2)))
        forms = [(lives, False), (logs, False), (logs, True)][: 3 if self.shape is None else 1]

        def lines(rows: Indices) -> Floats:
            fits = (
                censored_regression(predictions[rows, None], y[rows], form) for y, form in forms
            )
            return np.array([np.hstack(fit) for fit in fits])

        return _overall_and_out_of_fold(training, lines)

    def _lifetimes(self, predictions: Floats, lines: Floats) -> Distribution:
        """Components that start at zero, from each row's or all rows' `_lines`."""
        intercepts, slopes, errors = lines.T[..., None]
        centres = intercepts + slopes * predictions[:, None]
        scales = errors * checked_scales(self.scales)
        plain = Censored(standard_shape(self.shape).affine(centres[0], scales[0]), low=0.0)
        if len(centres) == 1:
            return plain
        # Far outside the training rows, a time could overflow.
        logs, scales = np.clip(centres, -300, 300), np.maximum(scales, 1e-9)
        weibull = from_scipy(weibull_min(1 / scales[2], scale=np.exp(logs[2])))
        return concatenate([plain, LogNormal(logs[1], scales[1]), weibull], axis=1)

    def _components(self, output: Any, error: float | Floats) -> Distribution:
        if isinstance(output, Distribution):
            return output[:, None]
        scales = error * checked_scales(self.scales)
        return standard_shape(self.shape).affine(output[:, None], scales)

    def _named_models(self) -> Iterator[tuple[str, Any]]:
        models: Any = {"linear": LinearFit()} if self.models is None else self.models
        if not isinstance(models, Mapping | list | tuple) or not models:
            raise TypeError(f"models must be a non-empty list or dict of models, got {models!r}.")
        if isinstance(models, Mapping):
            yield from models.items()
            return
        kinds = [type(model).__name__ for model in models]
        for place, (kind, model) in enumerate(zip(kinds, models, strict=True)):
            yield kind if kinds.count(kind) == 1 else f"{kind} {place}", model


@schema(
    "bases.LinearFit",
    centre_=fitted("float[:]"),
    intercept_=fitted("float"),
    coef_=fitted("float[:]"),
)
class LinearFit(BaseEstimator):
    """A linear fit that a model file can hold."""

    def fit(
        self, X: Floats, y: Floats, sample_weight: Floats | None = None, event: Mask | None = None
    ) -> Self:
        weight = np.ones(len(y)) if sample_weight is None else sample_weight
        if event is not None:
            self.intercept_, self.coef_, _ = censored_regression(X, Lifetimes(y, event, weight))
            self.centre_ = np.zeros(X.shape[1])
            return self
        # Measured from one row, a constant column is exactly zero.
        origin = X[weight.argmax()]
        self.centre_ = origin + np.average(X - origin, axis=0, weights=weight)
        self.intercept_ = float(np.average(y, weights=weight))
        design = (X - self.centre_) * np.sqrt(weight)[:, None]
        norms = np.linalg.norm(design, axis=0)
        norms[norms == 0] = 1.0
        target = (y - self.intercept_) * np.sqrt(weight)
        self.coef_ = np.linalg.lstsq(design / norms, target, rcond=1e-10)[0] / norms
        return self

    def predict(self, X: Floats) -> Floats:
        return self.intercept_ + (X - self.centre_) @ self.coef_


def _expert(training: Training, name: str, model: Any, lives: Lifetimes | None) -> ModelExpert:
    if lives is None:
        return ModelExpert(training, name, model)
    if has_fit_parameter(final_estimator(model), "event"):
        return ModelExpert(training, name, model, event=lives.event)
    return ModelExpert(training.with_target(filled_times(lives)), name, model)


def _output(model: FittedModel, X: Rows) -> Any:
    return model.distribution(X) if model.predicts_distributions else model.predict(X)


def _rms_errors(training: Training, errors: Floats) -> tuple[float, Floats]:
    """The root mean square of the tested rows' errors: of all, and without each row's fold."""
    weights = training.weights[training.folds.tested]

    def rms(rows: Indices) -> float:
        return float(np.sqrt(np.average(errors[rows] ** 2, weights=weights[rows])))

    return _overall_and_out_of_fold(training, rms)


def _overall_and_out_of_fold(
    training: Training, estimate: Callable[[Indices], Any]
) -> tuple[Any, Floats]:
    """`estimate` from all the tested rows, and for each of them from the other folds' rows."""
    weights = training.weights[training.folds.tested]

    def repeated(value: Any, count: int) -> Floats:
        return np.full((count, *np.shape(value)), value)

    overall = estimate(np.flatnonzero(weights))
    folds = training.folds.next_stage(training.generator()).training_on(weights > 0)
    if not folds.pairs:
        return overall, repeated(overall, len(weights))
    by_fold = [estimate(train) for train, _ in folds.pairs]
    return overall, folds.out_of_fold(lambda fold, rows: repeated(by_fold[fold], len(rows)))
