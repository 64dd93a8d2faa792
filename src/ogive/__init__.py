"""Predict the whole distribution of an outcome: from a table, a series or other forecasts."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that the command line starts without scikit-learn or Numba.
_HOMES = {
    "cdf": ("CDFDantzig", "CDFElasticNet", "CDFLasso", "CDFMixture", "CDFRidge"),
    "conformal": ("ConformalRegressor",),
    "forecasting": ("Forecaster",),
    "heteroscedastic": (
        "DantzigSelector",
        "DiffusionLasso",
        "HeteroscedasticDantzig",
        "HeteroscedasticLasso",
        "ScaledDantzig",
        "ScaledLasso",
        "SqrtLasso",
        "WeightedLasso",
    ),
    "pooling": ("ForecastPool", "backtest", "read_hub"),
    "solvers": ("ConvergenceError",),
    "storage": ("load",),
    "tabular": ("DistributionRegressor", "UnfamiliarRowsWarning"),
}
_MODULES = (
    *("bases", "datasets", "distributions", "experiments", "measures"),
    *("metrics", "plots", "report", "theory"),
)

__all__ = [*sorted(name for names in _HOMES.values() for name in names), *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES or name in _HOMES:
        return import_module(f"ogive.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"ogive.{home}"), name)
    raise AttributeError(f"module 'ogive' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
