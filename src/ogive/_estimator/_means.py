"""The means that a model stands by, for code that has its distributions in hand."""

from typing import Any

from ogive._typing import Floats, Rows
from ogive.distributions import Distribution


def has_cautious_tails(model: Any) -> bool:
    """Whether it is a conformal model, whose `predict` is not the mean of its distributions."""
    return hasattr(model, "guaranteed")


def predicted_means(model: Any, X: Rows, dist: Distribution) -> Floats:
    """What `model.predict(X)` gives, read from its distributions `dist` where the two agree."""
    return model.predict(X) if has_cautious_tails(model) else dist.mean()
