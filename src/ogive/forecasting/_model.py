"""The fitted model: a table model and a linear one across all series, and the local models."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.distributions import Distribution, Mixture, Normal, Quantiles, Rounded
from ogive.forecasting._features import Cases, make_cases
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._linear import LinearCorrection
from ogive.forecasting._local import MODELS
from ogive.forecasting._panel import Panel
from ogive.storage import schema
from ogive.tabular import DistributionRegressor, UnfamiliarRowsWarning

_TAIL = np.array([1e-5, 1e-4, 1e-3, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075])
LEVELS = np.r_[_TAIL, np.arange(2, 19) / 20, 1 - _TAIL[::-1]]
_STRAIGHT_FROM = np.searchsorted(LEVELS, [0.0099, 0.9899])
_DECILES = np.searchsorted(LEVELS, [0.099, 0.899])
_FURTHEST = 8.0
_CASES_AT_ONCE = 30_000

# A local component is a normal about one forecast, as wide as so many mean absolute errors.
_WIDTHS = (0.6, 1.25, 2.5, 5.0)
COMPONENTS = [(name, 1.25) for name in MODELS] + [("mean of the local models", w) for w in _WIDTHS]
# What they weigh until there are cases to learn from.
PRIOR = np.r_[np.zeros(len(MODELS)), 0.1, 0.55, 0.3, 0.05]
LEAST_HISTORY = 3  # outcomes, with fewer of which a series tells the table model nothing


def unwarned() -> "warnings.catch_warnings[None]":
    """For forecasts of the past that the user did not ask for, and so should not be warned of."""
    return warnings.catch_warnings(action="ignore", category=UnfamiliarRowsWarning)


def local_normals(cases: Cases, chosen: Indices) -> Normal:
    """The `chosen` local components, of shape (cases, components), on the table model's scale."""
    forecasts = np.column_stack([cases.local, cases.centre])[:, np.minimum(chosen, len(MODELS))]
    widths = np.array([width for _, width in COMPONENTS])[chosen]
    shift, unit = cases.shift[:, None], cases.unit[:, None]
    return Normal((forecasts - shift) / unit, widths * cases.scale[:, None] / unit)


def local_quantiles(cases: Cases, weights: Floats) -> Floats:
    """The quantiles of the local components' mixture, on the table model's scale."""
    chosen = np.flatnonzero(weights)
    return Mixture(local_normals(cases, chosen), weights[chosen]).quantiles(LEVELS)


@schema(
    "forecasting.Regime",
    weights="float[:]",
    rows="int",
    table="tabular.DistributionRegressor | None",
    linear="forecasting.Linear | None",
    ranges="dict[str, tuple[float, float]]",
    shares="float[:]",
)
@dataclass
class Regime:
    """The model of the intermittent series, or of the others, learnt from so many `rows`.

    It averages the quantiles of the `table` model, the `linear` one and the local models by their
    `shares`. The local `COMPONENTS` are mixed by their `weights`. Features are held to the `ranges`
    that they had in training.
    """

    weights: Floats
    rows: int
    table: DistributionRegressor | None = None
    linear: LinearCorrection | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    shares: Floats = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))

    def features(self, cases: Cases) -> dict[str, Floats]:
        """Those of our own features that vary."""
        return {name: np.clip(cases.features[name], *ends) for name, ends in self.ranges.items()}

    def knots(self, cases: Cases) -> Floats:
        """The quantiles at `LEVELS`, in the outcome's units."""
        (table_share, linear_share, local_share), features = self.shares, self.features(cases)
        knots = np.zeros((len(cases), len(LEVELS)))
        if local_share:
            knots += local_share * local_quantiles(cases, self.weights)
        if self.linear:
            knots += linear_share * self.linear.quantiles(np.column_stack([*features.values()]))
        if self.table:
            learnt = self.table.predict_quantiles(features | cases.covariates, LEVELS)
            if cases.intermittent[0]:  # only the table model knows the chance of exactly zero
                knots = (learnt != 0) * (knots + table_share * learnt)
            else:
                knots += table_share * _uncompressed(learnt)
        knots = cases.shift[:, None] + cases.unit[:, None] * knots
        return knots if cases.intermittent[0] else _within_reach(knots, cases)


def _within_reach(knots: Floats, cases: Cases) -> Floats:
    """Tails that pass both the series' own range and the 80% interval grow only logarithmically.

    An error that is a hundred times its scale in a trough is no guide to the errors at a peak.
    """
    low = np.minimum(cases.least, knots[:, _DECILES[0]])[:, None]
    high = np.maximum(cases.most, knots[:, _DECILES[1]])[:, None]
    inside, reach = np.clip(knots, low, high), np.maximum((high - low) / 2, 1e-300)
    return inside + reach * np.arcsinh((knots - inside) / reach)


def _uncompressed(knots: Floats) -> Floats:
    """Undo asinh. That would let the far tails explode, so they go on in a straight line."""
    low, high = knots[:, _STRAIGHT_FROM].T[..., None]
    bent = np.clip(np.clip(knots, low, high), -_FURTHEST, _FURTHEST)
    return np.sinh(bent) + np.cosh(bent) * (knots - bent)


@schema(
    "forecasting.Model",
    horizon="int",
    size="float",
    named="bool",
    curved="bool",
    nonnegative="bool",
    grid="float[:] | None",
    regimes="list[forecasting.Regime]",
)
@dataclass
class Model:
    """`regimes` holds the model of ordinary series, and then that of intermittent ones.

    `size`, `named` and `curved` are as in `make_cases`. Counts are rounded to the `grid`.
    """

    horizon: int
    size: float
    named: bool
    curved: bool
    nonnegative: bool
    grid: Floats | None
    regimes: list[Regime]

    def admit(self, y: Floats) -> None:
        """Stop rounding, or keeping above zero, if these outcomes show that to be wrong."""
        y = y[~np.isnan(y)]
        self.nonnegative &= bool((y >= 0).all())
        if self.grid is not None and not np.isin(y, self.grid).all():
            self.grid = None

    def cases(
        self,
        layout: SeriesLayout,
        panel: Panel,
        series: Indices,
        origins: Indices,
        steps: Indices | None = None,
    ) -> Cases:
        """The cases of these series and origins: by default, every step of the horizon."""
        if steps is None:
            steps = np.tile(np.arange(1, self.horizon + 1), (len(series), 1))
        return make_cases(
            layout, panel, series, origins, steps, self.horizon, self.size, self.named, self.curved
        )

    def batches(
        self, layout: SeriesLayout, panel: Panel, series: Indices, origins: Indices
    ) -> Iterator[Cases]:
        """Every step of these series and origins, a bounded number of cases at a time."""
        for rows in row_slices(len(series), _CASES_AT_ONCE // self.horizon):
            yield self.cases(layout, panel, series[rows], origins[rows])

    def knots(self, cases: Cases) -> Floats:
        """(cases, levels) quantiles at `LEVELS`."""
        knots = np.empty((len(cases), len(LEVELS)))
        kinds = np.where(cases.lengths < LEAST_HISTORY, 2, cases.intermittent)
        for kind, regime in enumerate([*self.regimes, Regime(PRIOR, 0)]):
            if (rows := kinds == kind).any():
                knots[rows] = regime.knots(cases if rows.all() else cases[rows])
        return self.bounded(np.maximum.accumulate(knots, axis=1), cases)

    def bounded(self, knots: Floats, cases: Cases) -> Floats:
        """The knots, with none below zero if no outcome has been."""
        floors = np.where((cases.least >= 0) & self.nonnegative, 0.0, -np.inf)
        return np.maximum(knots, floors[:, None])

    def distribution(self, knots: Floats) -> Distribution:
        """The distributions through these knots, which end at the outermost."""
        dist = Quantiles(np.r_[0, LEVELS[1:-1], 1], knots)
        return dist if self.grid is None else Rounded(dist, self.grid)
