"""A fitted forecaster in words."""

from collections import Counter

from ogive._estimator import Summary, format_table
from ogive._typing import Floats
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._model import COMPONENTS, Model, Regime

_ROLES = {"fixed": "fixed for a series", "ahead": "ahead", "past": "for the past only"}


def summarise(layout: SeriesLayout, model: Model, n_series: int, widths: Floats) -> Summary:
    """The calendar, the covariates, each component's weight, and what updates have changed."""
    seasons = ", ".join(map(str, layout.calendar.seasons)) or "none"
    parts = [
        f"{n_series:,} series in steps of {layout.calendar}. "
        f"Horizon: {model.horizon}. Seasons: {seasons}."
    ]
    if layout.covariates:
        rows = [[each.name, _ROLES[each.role]] for each in layout.covariates]
        parts.append(format_table(["covariate", "known"], rows))
    for kind, regime in zip(("Ordinary", "Intermittent"), model.regimes, strict=True):
        if regime.rows:
            title = f"{kind} series, learnt from {regime.rows:,} past forecasts:"
            parts.append(f"{title}\n{format_table(['component', 'weight'], _weights(regime))}")
    if (widths != 1).any():
        low, high = widths[0]
        parts.append(f"Updates have widened the lower side {low:.2f} times, the upper {high:.2f}.")
    return Summary("\n\n".join(parts))


def _weights(regime: Regime) -> list[tuple[str, float]]:
    table, linear, local = regime.shares
    shares = Counter({"table model": table, "linear model": linear})
    for (name, _), weight in zip(COMPONENTS, regime.weights, strict=True):
        shares[name] += local * weight
    return [(name, round(share, 3)) for name, share in shares.most_common() if share >= 5e-4]
