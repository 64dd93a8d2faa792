"""A linear correction to the location and the log scale of the local models' errors.

It is steadier than the table model where there is little to learn, as in returns or short series.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.optimize import minimize

from ogive._typing import Floats
from ogive.crossfit import Fold
from ogive.distributions import Samples
from ogive.storage import schema

_FREEDOM = 5  # of the Student's t whose likelihood is fitted
_PENALTIES = list(product((30.0, 0.3, 0.03), (10.0, 1.0, 0.1)))  # on the location and the scale
_LIMIT = 10.0  # on each coefficient, as errors that are all alike would have no least scale


@schema("forecasting.Linear", means="float[:]", coefficients="float[:, :]", shape="float[:]")
@dataclass
class LinearCorrection:
    """`coefficients` has a row for the location and one for the log scale, with intercepts first.

    They apply to features less their `means`. `shape` has the quantiles of standardised errors.
    """

    means: Floats
    coefficients: Floats
    shape: Floats

    @classmethod
    def learn(
        cls, X: Floats, y: Floats, weights: Floats, folds: list[Fold], levels: Floats
    ) -> tuple[Self, Floats]:
        """The model, with ridge penalties chosen on the folds, and its out-of-fold quantiles."""
        means, spreads = X.mean(axis=0), np.r_[1, X.std(axis=0) + 1e-9]
        design, weights = _design(X, means) / spreads, weights / weights.sum()
        held_out = np.zeros((len(_PENALTIES), 2, len(y)))
        for train, test in folds:
            fitted, rows = np.zeros((2, len(spreads))), (design[train], y[train], weights[train])
            for k, penalties in enumerate(_PENALTIES):
                fitted = _fit(*rows, penalties, fitted)
                held_out[k][:, test] = fitted @ design[test].T
        best = int(np.argmin([weights @ _losses(y, *each)[0] for each in held_out]))
        location, scale = held_out[best, 0], np.exp(held_out[best, 1])
        fitted = _fit(design, y, weights, _PENALTIES[best], np.zeros((2, len(spreads))))
        errors = (y - design @ fitted[0]) / np.exp(design @ fitted[1])
        shape = Samples(errors, weights).quantiles(levels)
        return cls(means, fitted / spreads, shape), location[:, None] + np.outer(scale, shape)

    def quantiles(self, X: Floats) -> Floats:
        """(rows, levels) quantiles of the outcome."""
        location, log_scale = self.coefficients @ _design(X, self.means).T
        return location[:, None] + np.outer(np.exp(log_scale), self.shape)


def _design(X: Floats, means: Floats) -> Floats:
    return np.column_stack([np.ones(len(X)), X - means])


def _losses(y: Floats, location: Floats, log_scale: Floats) -> tuple[Floats, Floats]:
    """Each row's negative log likelihood, and its (2, rows) slopes in the two parameters."""
    precision = np.exp(-np.clip(log_scale, -50, 50))
    z = (y - location) * precision
    pull = (_FREEDOM + 1) * z / (_FREEDOM + z**2)
    losses = log_scale + (_FREEDOM + 1) / 2 * np.log1p(z**2 / _FREEDOM)
    return losses, np.array([-pull * precision, 1 - pull * z])


def _fit(
    design: Floats, y: Floats, weights: Floats, penalties: tuple[float, float], start: Floats
) -> Floats:
    ridge, weights = np.outer(penalties, np.arange(design.shape[1]) > 0), weights / weights.sum()
    # In these units every coefficient has about the same curvature, so few steps are needed.
    units = 1 / np.sqrt(1 + ridge)

    def objective(flat: Floats) -> tuple[float, Floats]:
        coefficients = units * flat.reshape(2, -1)
        losses, slopes = _losses(y, *(coefficients @ design.T))
        gradient = (slopes * weights) @ design + ridge * coefficients
        return weights @ losses + (ridge * coefficients**2).sum() / 2, (units * gradient).ravel()

    bounds = [(-_LIMIT, _LIMIT)] * start.size
    found = minimize(objective, (start / units).ravel(), jac=True, bounds=bounds, tol=1e-5)
    return units * found.x.reshape(2, -1)
