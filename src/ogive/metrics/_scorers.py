"""Scorers for cross-validation and searches. Those maximise, so each is a negated mean."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import chance, check_sample_weight
from ogive._typing import Floats, Rows
from ogive.distributions import Distribution
from ogive.metrics._scores import (
    check_levels,
    crps,
    interval_score,
    log_score,
    pinball_loss,
)
from ogive.metrics._survival import integrated_brier_score


def predict_distribution(model: Any, X: Rows) -> Distribution:
    """Predict with a fitted model, which may sit inside any nest of pipelines and searches.

    >>> from sklearn.dummy import DummyRegressor
    >>> predict_distribution(DummyRegressor(), [[0.0]])
    Traceback (most recent call last):
    TypeError: DummyRegressor has no predict_distribution method, ...
    """
    last, rows = predicting_step(model, X)
    return last.predict_distribution(rows)


def predicting_step(model: Any, X: Rows) -> tuple[Any, Rows]:
    """The estimator inside `model` that predicts distributions, and X as it reaches it."""
    if hasattr(model, "predict_distribution"):
        return model, X
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if step is not None and step != "passthrough":
                X = step.transform(X)
        return predicting_step(model.steps[-1][1], X)
    if isinstance(model, FrozenEstimator):
        return predicting_step(model.estimator, X)
    if hasattr(model, "best_estimator_"):
        return predicting_step(model.best_estimator_, X)
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        check_is_fitted(model)
        raise ValueError(f"This {type(model).__name__} kept no model: fit it with refit=True.")
    raise TypeError(
        f"{type(model).__name__} has no predict_distribution method, and is neither a pipeline "
        "nor a fitted search around a model that has one."
    )


@dataclass(frozen=True)
class Scorer:
    """Minus the mean score of a model's predicted distributions, weighted if weights are given."""

    score: Callable[..., Floats]
    options: dict[str, Any] = field(default_factory=dict)
    weight_request: bool | str | None = True

    def __call__(
        self, estimator: Any, X: Rows, y_true: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        scores = self.score(y_true, predict_distribution(estimator, X), **self.options)
        weights = check_sample_weight(sample_weight, len(scores))
        counted = weights > 0
        return -float(np.average(scores[counted], weights=weights[counted]))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """A copy that asks metadata routing for other weights, or with False for none."""
        return replace(self, weight_request=sample_weight)

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's metadata routing is to pass."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Searches with several scorers ask this when routing is off."""
        return True

    def __repr__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        return f"Scorer(-{self.score.__name__}{options})"


crps_scorer = Scorer(crps)
log_scorer = Scorer(log_score)


def pinball_scorer(level: ArrayLike) -> Scorer:
    """Minus the mean pinball loss at one level, or over several.

    >>> pinball_scorer(0.9)
    Scorer(-pinball_loss, level=0.9)
    """
    return Scorer(pinball_loss, {"level": check_levels(level).tolist()})


def brier_scorer(horizon: float | None = None) -> Scorer:
    """Minus the mean integrated Brier score, for a `y` that is a structured array of (event, time).

    >>> brier_scorer(365)
    Scorer(-integrated_brier_score, horizon=365)
    """
    return Scorer(integrated_brier_score, {"horizon": horizon})


def interval_scorer(coverage: float = 0.9) -> Scorer:
    """Minus the mean interval score of the central interval.

    >>> interval_scorer(0.8)
    Scorer(-interval_score, coverage=0.8)
    """
    return Scorer(interval_score, {"coverage": chance(coverage, "coverage")})
