"""Users' own models as experts: anything with scikit-learn's `fit` and `predict`."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ogive._checks import finite_floats
from ogive._estimator import final_estimator
from ogive._typing import Floats, Indices, Rows
from ogive.columns import count_rows, take_rows
from ogive.crossfit._experts import Expert
from ogive.crossfit._training import Training
from ogive.distributions import Distribution, Normal, from_scipy
from ogive.metrics import predict_distribution
from ogive.storage import schema


@schema("crossfit.FittedModel", name="str", model="any")
@dataclass
class FittedModel:
    """A user's fitted `model`, whose answers are checked. Errors call it `name`."""

    name: str
    model: Any

    @property
    def predicts_distributions(self) -> bool:
        """Whether the model has ogive's `predict_distribution`."""
        return hasattr(final_estimator(self.model), "predict_distribution")

    def predict(self, X: Rows) -> Floats:
        values = finite_floats(self.model.predict(X), f"The predictions of {self.name}").ravel()
        return self._one_for_each_row(values, X)

    def distribution(self, X: Rows) -> Distribution | None:
        """The model's own forecast, if it has ogive's, NGBoost's or scikit-learn's kind."""
        model = self.model
        if self.predicts_distributions:
            return self._one_for_each_row(predict_distribution(model, X), X)
        if hasattr(model, "pred_dist"):
            return self._one_for_each_row(from_scipy(model.pred_dist(X).dist), X)
        takes_std = "return_std" in inspect.signature(final_estimator(model).predict).parameters
        if takes_std and not hasattr(model, "best_estimator_"):  # a search passes nothing on
            return self._one_for_each_row(Normal(*model.predict(X, return_std=True)), X)
        return None

    def _one_for_each_row(self, answers: Any, X: Rows) -> Any:
        if len(answers) != (n_rows := count_rows(X)):
            raise ValueError(f"For {n_rows} rows, {self.name} gave {len(answers)} predictions.")
        return answers


class ModelExpert(Expert):
    """Fits a fresh copy of `model` each time. It is given weights only if some differ from 1.

    `by_row` are more arguments of its `fit`, each with a value for every row.
    """

    def __init__(self, training: Training, name: str, model: Any, **by_row: Any) -> None:
        super().__init__(training)
        self.name, self.model, self.by_row = name, model, by_row

    def fit(self, rows: Indices, generator: np.random.Generator) -> FittedModel:
        model, weights = clone(self.model, safe=False), self.training.weights[rows]
        options = {self._option(model, key): values[rows] for key, values in self.by_row.items()}
        options |= {self._option(model, "sample_weight"): weights} if (weights != 1).any() else {}
        try:
            model.fit(take_rows(self.training.features, rows), self.training.y[rows], **options)
        except Exception as error:
            error.add_note(f"This came from fitting {self.name}, which gets X as it was given.")
            raise
        return FittedModel(self.name, model)

    def _option(self, model: Any, key: str) -> str:
        if isinstance(model, Pipeline):
            step, last = model.steps[-1]
            return f"{step}__{self._option(last, key)}"
        options = inspect.signature(model.fit).parameters
        # A search or a wrapper hands its keyword arguments on to the model inside.
        if key in options or any(o.kind is o.VAR_KEYWORD for o in options.values()):
            return key
        raise ValueError(f"{key} was given, but the fit method of {self.name} does not take it.")
