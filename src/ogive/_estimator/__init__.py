"""What every estimator shares: its predictions, the checks of its input, and summaries.

scikit-learn is imported only where it is used, since `ogive predict` starts without it.
"""

from typing import TYPE_CHECKING, Any

from ogive._estimator._inputs import (
    check_rows,
    check_target,
    draw_seed,
    feature_names,
    match_columns,
    numeric_rows,
    record_columns,
)
from ogive._estimator._inputs import fitted_columns as fitted_columns
from ogive._estimator._inputs import require_finite_columns as require_finite_columns
from ogive._estimator._means import has_cautious_tails as has_cautious_tails
from ogive._estimator._means import predicted_means as predicted_means
from ogive._estimator._results import CVCurve, Path
from ogive._estimator._sampling import draw_sample as draw_sample
from ogive._estimator._sampling import partition_outcomes as partition_outcomes
from ogive._estimator._sampling import sample_stride as sample_stride
from ogive._estimator._sampling import sampled_rows as sampled_rows
from ogive._estimator._sampling import training_partitions as training_partitions
from ogive._estimator._summary import Summary, format_table
from ogive._estimator._wrapped import final_estimator

if TYPE_CHECKING:
    from ogive._estimator._base import DistributionalRegressor

__all__ = [
    "CVCurve",
    "DistributionalRegressor",
    "Path",
    "Summary",
    "check_rows",
    "check_target",
    "draw_seed",
    "feature_names",
    "final_estimator",
    "format_table",
    "match_columns",
    "numeric_rows",
    "record_columns",
]


def __getattr__(name: str) -> Any:
    if name != "DistributionalRegressor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ogive._estimator._base import DistributionalRegressor

    return DistributionalRegressor
