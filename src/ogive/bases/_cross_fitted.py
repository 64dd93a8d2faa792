"""A basis learnt from the data, whose weights are fitted on predictions made out of fold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ogive._checks import finite_floats
from ogive._estimator import final_estimator
from ogive._typing import Floats, Indices, Mask, Rows
from ogive.bases._grid import checked_scales, standard_shape
from ogive.columns import count_rows, take_rows
from ogive.crossfit import Fold
from ogive.distributions import Distribution, concatenate
from ogive.metrics import predict_distribution
from ogive.storage import storable


@storable("bases.CrossFitted")
class CrossFitted(BaseEstimator):
    """Components from scikit-learn models: a list, a dict by name, or None for a linear fit.

    A model with `predict_distribution` gives one component. Any other gives `shape` (a normal by
    default) around its prediction, at each of `scales` times its out-of-fold RMS error.
    The folds are the CDF estimator's own. New rows go to the models refitted on all the data.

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
        self, X: Rows, y: Floats, sample_weight: Floats, folds: list[Fold]
    ) -> tuple[Distribution, Mask]:
        """Fit the models. Return the (n, d) out-of-fold components, and the rows that have them."""
        folds = [(train, test) for train, test in folds if sample_weight[train].any()]
        tested = np.concatenate([np.empty(0, np.intp), *(test for _, test in folds)])
        rows, first = np.unique(tested, return_index=True)
        places, is_held_out = np.zeros(len(y), np.intp), np.zeros(len(y), bool)
        places[rows], is_held_out[rows] = first, True
        weight = sample_weight * is_held_out
        if not weight.any():
            raise ValueError(
                "A learnt basis needs rows to fit and others to hold out, but the folds leave "
                f"none (n_samples = {np.count_nonzero(sample_weight)})."
            )

        batches, self.models_, self.errors_, self.names_ = [], [], [], []
        for name, model in self._named_models():
            outputs = [
                _output(_fit(model, X, y, sample_weight, train), take_rows(X, test))
                for train, test in folds
            ]
            output: Any
            if isinstance(outputs[0], Distribution):
                output, error = concatenate(outputs)[places], 0.0
                self.names_.append(name)
            else:
                output = np.concatenate(outputs)[places]
                error = float(
                    np.sqrt(np.average(np.where(weight, y - output, 0) ** 2, weights=weight))
                )
                self.names_ += [
                    f"{name}, scale x{scale:g}" for scale in checked_scales(self.scales)
                ]
            batches.append(self._components(output, error))
            self.models_.append(_fit(model, X, y, sample_weight, np.arange(len(y))))
            self.errors_.append(error)
        self.widths_ = [batch.shape[1] for batch in batches]
        return concatenate(batches, axis=1), is_held_out

    def __call__(self, X: Rows, components: Indices | None = None) -> Distribution:
        if not hasattr(self, "widths_"):
            raise NotFittedError("Fit a CDF estimator with this basis, and then use its basis_.")
        owners = np.repeat(np.arange(len(self.models_)), self.widths_)
        wanted = np.arange(owners.size) if components is None else components
        needed = np.unique(owners[wanted])
        batches = [self._components(_output(self.models_[k], X), self.errors_[k]) for k in needed]
        present = np.flatnonzero(np.isin(owners, needed))
        return concatenate(batches, axis=1)[:, np.searchsorted(present, wanted)]

    def _components(self, output: Any, error: float) -> Distribution:
        if isinstance(output, Distribution):
            return output[:, None]
        scales = error * checked_scales(self.scales)
        return standard_shape(self.shape).affine(output[:, None], scales)

    def _named_models(self) -> Iterator[tuple[str, Any]]:
        models: Any = {"linear": LeastSquares()} if self.models is None else self.models
        if not isinstance(models, Mapping | list | tuple) or not models:
            raise TypeError(f"models must be a non-empty list or dict of models, got {models!r}.")
        if isinstance(models, Mapping):
            yield from models.items()
            return
        kinds = [type(model).__name__ for model in models]
        for place, (kind, model) in enumerate(zip(kinds, models, strict=True)):
            yield kind if kinds.count(kind) == 1 else f"{kind} {place}", model


@storable("bases.LeastSquares")
class LeastSquares(BaseEstimator):
    """A linear fit that a model file can hold."""

    def fit(self, X: Floats, y: Floats, sample_weight: Floats | None = None) -> Self:
        weight = np.ones(len(y)) if sample_weight is None else sample_weight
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


def _fit(model: Any, X: Rows, y: Floats, weight: Floats, rows: Indices) -> Any:
    rows = rows[weight[rows] > 0]
    options, last, prefix = {}, model, ""
    while isinstance(last, Pipeline):
        prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
    if (weight[rows] != 1).any():
        # A search hands its arguments on to the model inside.
        if not (has_fit_parameter(last, "sample_weight") or hasattr(last, "estimator")):
            raise ValueError(f"sample_weight was given, but {type(last).__name__} takes none.")
        options[f"{prefix}sample_weight"] = weight[rows]
    fitted = clone(model)
    fitted.fit(take_rows(X, rows), y[rows], **options)
    return fitted


def _output(model: Any, X: Rows) -> Any:
    last = final_estimator(model)
    if hasattr(last, "predict_distribution"):
        return predict_distribution(model, X)
    name = f"What {type(last).__name__} predicts"
    return finite_floats(model.predict(X), name).reshape(count_rows(X))
