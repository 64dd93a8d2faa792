"""How format 1's heteroscedastic models become format 2's."""

from ogive.storage._migration._rules import Old, Rule
from ogive.storage._records import Record

_ESTIMATORS = (
    "HeteroscedasticLasso",
    "HeteroscedasticDantzig",
    "DiffusionLasso",
    "WeightedLasso",
    "DantzigSelector",
    "ScaledLasso",
    "SqrtLasso",
    "ScaledDantzig",
)


def _estimator(old: Old) -> Record:
    """In 0.1.0 weights were repeats, and the limit on a new row's sd was a constant in the code."""
    fitted = {"max_widening_": 10.0} if "scale_range_" in old else {}
    return old.to(f"heteroscedastic.{old.kind}", added={"weighting": "frequency", **fitted})


RULES: dict[str, Rule] = dict.fromkeys(_ESTIMATORS, _estimator)
