"""The temperature model of Dalalyan, Hebiri, Meziani and Salmon (2013), on Seattle, not Paris.

The outcome is the change in a day's mean temperature. The data are NOAA's, in the public domain, as
the package vega_datasets ships them: 2012 to 2014 to fit, and 2015 to test.
"""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from ogive._estimator import format_table
from ogive._typing import Floats
from ogive.distributions import Normal
from ogive.experiments._result import Result, Row, Step, column, distinct, panels, where
from ogive.frames import read_table
from ogive.heteroscedastic import HeteroscedasticDantzig, HeteroscedasticLasso

_LAGS, _YEAR = 7, 365
_PAPERS = {"ScHeDs": HeteroscedasticDantzig, "ScHeL": HeteroscedasticLasso}


class Series(NamedTuple):
    """For each day: its number, the 15 things known the evening before, and the outcome."""

    days: Floats
    inputs: Floats
    change: Floats


def steps(quick: bool) -> list[Step]:
    """The independent pieces of work, each of which returns rows of the table."""
    series = read_series()
    if quick:  # the wind, and the last two changes and ranges
        series = series._replace(inputs=series.inputs[:, [0, 1, _LAGS, _LAGS + 1, -1]])
    work: dict[str, Any] = {name: partial(_papers_model, name) for name in _PAPERS}
    work |= {"default": _default_model, "no model": _no_model}
    return [Step(name, partial(_test_days, name, fit, series), False) for name, fit in work.items()]


def read_series() -> Series:
    """Seattle's weather. The file is read in place, because its package would import pandas."""
    package = find_spec("vega_datasets")
    if package is None or package.origin is None:
        raise FileNotFoundError(
            "The temperature data come with vega_datasets, which is not installed. "
            "Run: pip install vega_datasets"
        )
    table = read_table(Path(package.origin).parent / "_data" / "seattle-weather.csv")
    high, low, wind = (np.asarray(table[name], float) for name in ("temp_max", "temp_min", "wind"))
    change, days = np.diff((high + low) / 2, prepend=np.nan), np.arange(_LAGS + 1, high.size)
    past = days[:, None] - np.arange(1, _LAGS + 1)
    inputs = np.column_stack([change[past], (high - low)[past], wind[days - 1]])
    return Series(days.astype(float) + 1, inputs, change[days])


def _waves(days: Floats, harmonics: int) -> Floats:
    angles = 2 * np.pi / _YEAR * np.outer(days, np.arange(1, harmonics + 1))
    return np.hstack([np.cos(angles), np.sin(angles)])


def _volatility(X: Floats) -> Floats:
    days = X[:, 1]  # the constant's group starts with 1 and t
    return np.column_stack([days**0, days, (days + 2 * _YEAR) ** -0.5, 1 + _waves(days, 4)])


def _papers_model(name: str, series: Series) -> tuple[Normal, int]:
    """A group for each product of two inputs, whose coefficient is a function of time."""
    days, inputs = series.days, np.column_stack([np.ones(series.days.size), series.inputs])
    time = np.column_stack([days[:, None] ** np.array([0, 1, 1 / 2, 1 / 3]), _waves(days, 6)])
    first, second = np.triu_indices(inputs.shape[1])
    X = ((inputs[:, first] * inputs[:, second])[:, :, None] * time[:, None]).reshape(days.size, -1)
    groups = np.repeat(np.arange(first.size), time.shape[1])
    model = _PAPERS[name](groups=groups, volatility=_volatility, mean="ratio", fit_intercept=False)
    return _forecast(model, X, series.change)


def _default_model(series: Series) -> tuple[Normal, int]:
    X = np.column_stack([series.inputs, _waves(series.days, 1)])
    return _forecast(HeteroscedasticLasso(), X, series.change)


def _no_model(series: Series) -> tuple[Normal, int]:
    past = series.change[:-_YEAR]
    return Normal(np.full(_YEAR, past.mean()), past.std()), 0


def _forecast(model: Any, X: Floats, y: Floats) -> tuple[Normal, int]:
    model.fit(X[:-_YEAR], y[:-_YEAR])
    return model.predict_distribution(X[-_YEAR:]), model.support_.size


def _test_days(name: str, fit: Any, series: Series) -> list[Row]:
    forecast, columns = fit(series)
    days = zip(series.change[-_YEAR:], forecast.mean(), forecast.std(), strict=True)
    return [
        {"model": name, "columns": columns, "change": change, "mean": mean, "sd": sd}
        for change, mean, sd in days
    ]


def _scores(days: list[Row]) -> Row:
    change, mean, sd = (column(days, name) for name in ("change", "mean", "sd"))
    moved, z = np.abs(change) > 1e-9, (change - mean) / sd
    return {
        "model": days[0]["model"],
        "columns": days[0]["columns"],
        "signs_right": np.mean(change[moved] * mean[moved] > 0),
        "normality_p_value": stats.kstest(z, "norm").pvalue,
        "coverage_90": np.mean(np.abs(z) <= stats.norm.ppf(0.95)),
        "crps": Normal(mean, sd).crps(change).mean(),
    }


def report(days: list[Row]) -> Result:
    """The table, plot and conclusions, from the rows that the steps returned."""
    rows = [_scores(where(days, model=name)) for name in distinct(days, "model")]
    shown, numbers = where(days, model="ScHeDs"), np.arange(1, _YEAR + 1)
    change, mean, sd = (column(shown, name) for name in ("change", "mean", "sd"))
    figure, (year, quantiles) = panels("ScHeDs on Seattle's held-out year, 2015", 1, 2, 6)
    reach = stats.norm.ppf(0.95) * sd
    year.fill_between(numbers, mean - reach, mean + reach, alpha=0.3, lw=0, label="90% interval")
    year.plot(numbers, change, "k.", markersize=3, label="observed")
    year.set(xlabel="day of the year", ylabel="change in mean temperature, °C")
    year.legend(frameon=False, ncols=2)
    quantiles.axline((0, 0), slope=1, color="grey", linewidth=1)
    quantiles.plot(stats.norm.ppf((numbers - 0.5) / _YEAR), np.sort((change - mean) / sd), ".")
    quantiles.set(xlabel="normal quantile", ylabel="standardised error")
    summary = (
        f"{format_table(list(rows[0]), [list(row.values()) for row in rows])}\n"
        "Published, for Paris: 26 columns, 62% of signs right, and a p-value of 0.72."
    )
    return Result(rows, figure, summary)
