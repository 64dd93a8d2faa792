"""Estimators that users hand over inside pipelines and searches."""

from typing import Any


def final_estimator(model: Any) -> Any:
    """The estimator that makes the predictions of a fitted `model`."""
    from sklearn.pipeline import Pipeline

    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    return model
