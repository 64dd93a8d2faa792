"""One more member, which the table model learns from the others, to mend errors that all share."""

import warnings
from typing import Any

import numpy as np

from ogive._typing import Floats
from ogive.pooling._data._members import Members
from ogive.pooling._learning._past_errors import LEVELS

FEWEST_OUTCOMES = 100
_YEAR = 365.25
_PROBES = (np.arange(9) + 0.5) / 9


def features(members: Members, steps: Floats, series: np.ndarray, days: Floats) -> dict[str, Any]:
    """The location and scale of the members' equal pool, and where and when each task is."""
    values = members.quantiles(_PROBES).reshape(len(steps), -1)
    days = np.nan_to_num(days)
    columns = {
        "location": np.nanmean(values, axis=1),
        "scale": np.nanstd(values, axis=1),
        "step": steps,
        "series": series,
        "time of day": days % 1,
    }
    for cycles in (1, 2):
        angle = 2 * np.pi * cycles * days / _YEAR
        columns |= {f"season sin {cycles}": np.sin(angle), f"season cos {cycles}": np.cos(angle)}
    return columns


def learn_correction(columns: dict[str, Any], days: Floats, y: Floats, weight: Floats) -> Any:
    """A `DistributionRegressor` of the outcomes."""
    from ogive.tabular import DistributionRegressor

    # Until a season has come round twice, it cannot be told from a trend.
    has_seasons = np.ptp(np.nan_to_num(days)) >= 2 * _YEAR
    used = {
        name: column
        for name, column in columns.items()
        if name == "location"
        or (np.any(column != column[0]) and (has_seasons or not name.startswith("season")))
    }
    return DistributionRegressor("additive").fit(used, y, weight)


def corrected_quantiles(model: Any, columns: dict[str, Any]) -> Floats:
    """The learnt member's quantiles at `LEVELS`."""
    from ogive.tabular import UnfamiliarRowsWarning

    # The model widens by itself, and its columns are none of the user's.
    with warnings.catch_warnings(action="ignore", category=UnfamiliarRowsWarning):
        return model.predict_distribution(columns).quantiles(LEVELS)
