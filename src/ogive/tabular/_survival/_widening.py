"""Survival curves for unfamiliar rows: mixtures of the curves that such a row could have."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ogive._threads import row_slices
from ogive._typing import Floats, Mask, Rows
from ogive.columns import Values
from ogive.tabular._model import Departures, Familiar, Parameters, TableEncoder
from ogive.tabular._model._familiar import ABOVE, BELOW, EARLIER, LATER
from ogive.tabular._model._imputation import IMPUTATIONS, Imputer
from ogive.tabular._model._widening import MOST_CELLS, steps_back
from ogive.tabular._predictors import Features


@dataclass
class CurveWidening:
    """A model's `survival` at its nodes, with what it needs to answer for unfamiliar rows."""

    survival: Callable[[Features], Floats]
    encoder: TableEncoder
    familiar: Familiar
    background: Features

    def widen(
        self,
        own: Parameters,
        columns: list[Values],
        features: Features,
        table: Rows,
        departures: Departures,
    ) -> Floats:
        """Change the model's `own` curves in place. Return each one's width over its parts'."""
        (curves,), ratios, departing = own, np.ones(len(features)), departures.rows
        cells = IMPUTATIONS * max(features.shape[1], 1_000)
        imputer = Imputer(self.encoder, self.familiar, self.background)
        for part in row_slices(len(departing), MOST_CELLS // cells):
            rows = departing[part]
            found, each = departures.of_rows(rows), curves[rows, None].repeat(IMPUTATIONS, axis=1)
            unknown = imputer.unknown(found)
            if (some := unknown.any(axis=1)).any():
                filled = imputer.impute(features[rows[some]], unknown[some])
                each[some] = self.survival(filled).reshape(-1, *each.shape[1:])
            if beyond := found.columns(BELOW, ABOVE, EARLIER, LATER):
                values = [column[rows] for column in columns]
                factors = self._onward(curves[rows], values, features[rows], beyond)
                each = np.hstack([each, each.clip(0, 1) ** factors[:, None, None]])
            curves[rows] = each.mean(axis=1)
            ratios[rows] = _spread(curves[rows]) / _spread(each).mean(axis=1)
        return ratios

    def _onward(
        self, own: Floats, columns: list[Values], features: Features, beyond: dict[int, Mask]
    ) -> Floats:
        """Each row's hazard ratio if its effects kept their slopes, where the model's are flat."""
        moved, baselines = steps_back(self.familiar, self.encoder, columns, features, beyond)
        last, before = (_log_hazard(self.survival(rows)) for rows in moved[:2])
        gap = np.where(baselines, last + baselines * (last - before) - _log_hazard(own), 0)
        return np.exp(gap.clip(-30, 30))


def _log_hazard(curves: Floats) -> Floats:
    return np.log(1e-12 - np.log(curves.clip(1e-300, 1))).mean(axis=-1)


def _spread(curves: Floats) -> Floats:
    """The Brier score that a curve expects, over the nodes. A tiny one counts as none."""
    return (curves * (1 - curves)).mean(axis=-1) + 1e-3
