"""What a learnt basis needs for censored times: a stand-in outcome, and censored regression."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

from ogive._typing import Floats
from ogive.metrics import Lifetimes
from ogive.solvers import ConvergenceError

_RIDGE = 1e-6  # keeps the fit finite if there is no event or no noise, or columns are collinear


def filled_times(rows: Lifetimes) -> Floats:
    """Each censored time plus its mean residual life up to the last follow-up, by Kaplan-Meier."""
    curve = rows.survival
    areas = np.cumsum((curve.heights * np.diff(curve.times, append=curve.times[-1]))[::-1])[::-1]
    left = np.interp(rows.time, curve.times, areas) / np.maximum(curve.at(rows.time), 1e-300)
    return np.where(rows.event, rows.time, rows.time + left)


def censored_regression(
    X: Floats, rows: Lifetimes, extreme: bool = False
) -> tuple[float, Floats, float]:
    """The intercept, slopes and scale of the likeliest linear model of the times.

    The errors are normal, as in Tobin's model, or `extreme` values, as the logarithms of Weibull's
    are. The log likelihood is concave in the coefficients over the scale, and 1 over the scale.
    """
    weights, table = rows.weights / rows.weights.sum(), np.column_stack([X, rows.time])
    origin = table[weights.argmax()]  # measured from one row, a constant column is exactly zero
    means = origin + weights @ (table - origin)
    units = np.sqrt(weights @ (table - means) ** 2)
    units = np.where(units > 0, units, 1e-6 * np.abs(means) + (means == 0))
    design = np.column_stack([np.ones(len(table)), (table - means) / units])
    last, events = np.eye(design.shape[1])[-1], weights @ rows.event + _RIDGE

    def terms(coef: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's loss and its two derivatives, by the row's standardised error."""
        z = design @ coef
        if extreme:
            hazard = np.exp(np.minimum(z, 100))
            return tuple(weights * [hazard - z * rows.event, hazard - rows.event, hazard])
        tail = log_ndtr(-z)
        hazard = np.exp(-z * z / 2 - tail) / np.sqrt(2 * np.pi)
        censored = -tail, hazard, np.clip(hazard * (hazard - z), 0, 1)
        return tuple(weights * np.where(rows.event, (z * z / 2, z, np.ones(len(z))), censored))

    def loss(coef: Floats) -> tuple[float, Floats]:
        if coef[-1] <= 0:
            return np.inf, coef
        values, slopes, _ = terms(coef)
        total = values.sum() - events * np.log(coef[-1]) + _RIDGE * coef @ coef / 2
        return total, slopes @ design - events / coef[-1] * last + _RIDGE * coef

    def hessian(coef: Floats) -> Floats:
        return design.T * terms(coef)[2] @ design + np.diag(_RIDGE + events * last / coef[-1] ** 2)

    start = last / max(design[:, -1].max(), 1)
    found = minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=1e-7)
    if not np.abs(found.jac).max() < 1e-4:
        raise ConvergenceError(f"The regression on censored times failed: {found.message}")
    scale = units[-1] / found.x[-1]
    slopes = -scale * found.x[1:-1] / units[:-1]
    return float(means[-1] - scale * found.x[0] - means[:-1] @ slopes), slopes, float(scale)
