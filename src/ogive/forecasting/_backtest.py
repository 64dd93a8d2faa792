"""The result of forecasting from rolling origins, beside the local models alone."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ogive._estimator import Summary, format_table
from ogive._messages import counted
from ogive._typing import Floats, Indices, Rows
from ogive.distributions import Distribution, Normal
from ogive.forecasting._features import Cases
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._local import MODELS
from ogive.forecasting._model import Model
from ogive.forecasting._tables import as_table
from ogive.metrics import coverage, weighted_interval_score

METHODS = ("ogive", *MODELS)
COVERAGES = (0.8, 0.9)
_DECILES = np.arange(1, 10) / 10
_MEASURES = ("wql", "mae", *(f"coverage_{100 * share:g}" for share in COVERAGES))
_SHOWN_STEPS = 12


@dataclass(repr=False)
class SeriesBacktest:
    """Forecasts from past origins, and how they and the local models scored.

    Attributes
    ----------
    forecasts : a table like `predict`'s, which also has each row's origin, step and outcome.
    distribution, y, steps : those rows' distributions, outcomes and steps ahead.
    scores, by_step : tables of each method's scores, over all rows and for each step. `wql` is
        twice the pinball loss at the nine deciles, summed, over the sum of |y|. `mae` is the
        median's mean absolute error.
    """

    methods: ClassVar = METHODS
    coverages: ClassVar = COVERAGES

    forecasts: Rows
    distribution: Distribution
    y: Floats
    steps: Indices
    n_series: int
    n_origins: int
    _layout: SeriesLayout
    _sums: Floats

    @property
    def scores(self) -> Rows:
        columns = {"method": np.array(METHODS, dtype=object)}
        return as_table(
            self._layout, columns | dict(zip(_MEASURES, self.measures().T, strict=True))
        )

    @property
    def by_step(self) -> Rows:
        steps = np.unique(self.steps)
        values = np.concatenate([self.measures(step, step) for step in steps])
        columns = {
            "step": np.repeat(steps, len(METHODS)),
            "method": np.tile(np.array(METHODS, dtype=object), len(steps)),
        }
        return as_table(self._layout, columns | dict(zip(_MEASURES, values.T, strict=True)))

    def measures(self, first: int = 1, last: int | None = None) -> Floats:
        """(methods, scores) values over a span of steps, in the order of `scores`."""
        sums = self._sums[first - 1 : last].sum(axis=0)
        count, size = sums[0, -2:]
        return sums[:, :-2] / np.r_[size or count, np.full(len(_MEASURES) - 1, count)]

    def scope(self) -> str:
        """What was forecast, in a sentence."""
        origins = counted(self.n_origins, "origin")
        return f"{len(self.y):,} forecasts of {self.n_series:,} series, from {origins}."

    def tables(self) -> list[tuple[list[str], list[list[Any]]]]:
        """The header and rows of a table of the methods, and of one of our forecasts by step."""

        def cells(values: Floats, method: int) -> list[Any]:
            naive = values[METHODS.index("seasonal naive"), 0]
            wql, mae, *shares = values[method]
            ratio = round(wql / naive, 3) if naive else 1.0
            return [
                float(f"{wql:.3g}"),
                ratio,
                float(f"{mae:.4g}"),
                *(round(100 * s, 1) for s in shares),
            ]

        header = ["WQL", "over seasonal naive", "MAE", *(f"% in {s:.0%}" for s in COVERAGES)]
        overall, steps = self.measures(), np.unique(self.steps)
        methods = [
            [METHODS[k], *cells(overall, k)] for k in np.argsort(overall[:, 0], kind="stable")
        ]
        spans = [(s[0], s[-1]) for s in np.array_split(steps, min(len(steps), _SHOWN_STEPS))]
        by_step = [
            [f"{a}" if a == b else f"{a}-{b}", *cells(self.measures(a, b), 0)] for a, b in spans
        ]
        return [(["method", *header], methods), (["step", *header], by_step)]

    def summary(self) -> Summary:
        """The scores as text."""
        return Summary("\n\n".join([self.scope(), *(format_table(*t) for t in self.tables())]))

    def __repr__(self) -> str:
        return self.summary()


def score_sums(cases: Cases, dist: Distribution, model: Model) -> Floats:
    """(steps, methods, measures + 2) sums of each measure, of ones, and of |y|.

    A local model's distribution is a normal about its forecast. Seasonal naive's is as wide as its
    own errors have been, and the others are as wide as those of smoothing.
    """
    horizon = model.horizon
    y, sums = cases.y, np.zeros((horizon, len(METHODS), len(_MEASURES) + 2))
    tails = [end for share in COVERAGES for end in ((1 - share) / 2, (1 + share) / 2)]
    widths = np.tile(cases.scale[:, None], len(MODELS))
    widths[:, MODELS.index("seasonal naive")] = cases.naive_scale
    widths *= np.sqrt(np.pi / 2)
    for k, each in enumerate([dist, *map(Normal, cases.local.T, widths.T)]):
        quantiles = model.bounded(each.quantiles([*_DECILES, *tails]), cases)
        deciles, ends = quantiles[:, :9], quantiles[:, 9:].reshape(len(y), -1, 2)
        measures = [weighted_interval_score(y, deciles, _DECILES), np.abs(y - deciles[:, 4])]
        measures += [coverage(y, ends[:, j], share) for j, share in enumerate(COVERAGES)]
        for j, values in enumerate([*measures, None, np.abs(y)]):
            sums[:, k, j] = np.bincount(cases.steps - 1, values, horizon)
    return sums
