"""Each task's series, date and lead time, with new forecasts read as the `past` ones were."""

import numpy as np

from ogive._groups import rows_by_group
from ogive._messages import listed
from ogive._typing import Floats, Indices
from ogive.columns import label_key
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._tables._coded import group_rows
from ogive.pooling._tables._long import LEADS, constant_column, first_of


def series_of(forecasts: Forecasts, past: Forecasts) -> tuple[Indices, list[str]]:
    """Each task's series, and their names. A column that had a single label may be left out."""
    columns = []
    for name in sorted(past.series_columns):
        only, *others = past.tasks[name].used()
        columns.append(
            forecasts.tasks.get(name) or constant_column("" if others else only, len(forecasts))
        )
    first, series = group_rows((each.codes for each in columns), len(forecasts))
    return series, ["|".join(label_key(each.label(row)) for each in columns) for row in first]


def days_of(forecasts: Forecasts) -> Floats:
    """Each task's date in days since 1970, or NaN."""
    columns = (forecasts.target_dates(), *forecasts.tasks.values())
    dated = [each for each in columns if each is not None and each.is_dates]
    return dated[0].times() if dated else np.full(len(forecasts), np.nan)


def leads_of(forecasts: Forecasts, past: Forecasts, series: Indices) -> Floats:
    """How far ahead each task looks, in the unit of `past`.

    Forecasts that do not say are one round, in which each series' dates are its steps ahead.
    """
    column = _lead_column(past)
    usual, leads = _stated_leads(past, column), _stated_leads(forecasts, column)
    if usual is None:
        return np.zeros(len(forecasts))
    if leads is not None:
        return leads
    steps = np.zeros(len(forecasts))
    if not forecasts.round_column and (dates := forecasts.target_dates()) is not None:
        times = dates.times()
        for rows in rows_by_group(series):
            steps[rows] = np.unique(times[rows], return_inverse=True)[1]
    first, step = first_and_step(usual)
    return first + step * steps


def first_and_step(leads: Floats) -> tuple[float, float]:
    """The shortest lead, and how much longer each next one is."""
    leads = np.unique(leads)
    # Months differ in length, so leads that differ by far less than the first are one step.
    groups = np.split(leads, np.flatnonzero(np.diff(leads) > leads[0] / 8) + 1)
    if len(groups) == 1:
        return float(leads[0]), float(abs(leads[0])) or 1.0
    middles = np.array([group.mean() for group in groups])
    gaps = np.diff(middles)
    return float(middles[0]), float(gaps.sum() / np.round(gaps / np.median(gaps)).sum())


def require_series_and_leads(forecasts: Forecasts, past: Forecasts) -> None:
    """Raise if the forecasts lack a column by which the errors of `past` were sized."""
    lacking = [
        name
        for name in past.series_columns
        if name not in forecasts.tasks and len(past.tasks[name].used()) > 1
    ]
    column = _lead_column(past)
    usual = _stated_leads(past, column)
    is_counted = not forecasts.round_column and forecasts.target_dates() is not None
    is_told = is_counted or _stated_leads(forecasts, column) is not None
    if not is_told and usual is not None and np.ptp(usual) > first_and_step(usual)[1] / 2:
        lacking.append(column or past.date_column or "horizon")
    if lacking:
        raise ValueError(
            f"The pool sizes the errors of point forecasts by {listed(lacking)}, which these "
            "forecasts lack. Give them the task columns of those that it was fitted to."
        )


def _lead_column(forecasts: Forecasts) -> str | None:
    name = first_of(LEADS, forecasts.tasks)
    return name if name and not np.isnan(forecasts.tasks[name].times()).all() else None


def _stated_leads(forecasts: Forecasts, column: str | None) -> Floats | None:
    """The leads in this column or, with none, from each round to its tasks' dates."""
    if column:
        return np.nan_to_num(forecasts.tasks[column].times()) if column in forecasts.tasks else None
    dates = forecasts.target_dates()
    if dates is None or forecasts.round_column is None:
        return None
    return np.nan_to_num(dates.in_zone(forecasts.zone).times() - forecasts.round_times())
