"""A fitted model, and a fit's failure, in the user's words."""

from typing import Any

import numpy as np

from ogive._estimator import Summary, feature_names, format_table
from ogive._typing import Floats, Indices, Mask
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._design._volatility import GivenNoise
from ogive.heteroscedastic._noise._curves import FITTED_MEAN, LearntNoise
from ogive.solvers.grouped import UnboundedError

_MOST_LINES = 50


def effect_sizes(data: Data, estimate: Estimate, scales: Floats) -> dict[int, float]:
    """For each selected group, the standard deviation of its part of the mean."""
    sizes, shares, groups = {}, data.weights / data.total, data.groups
    for k in estimate.groups.tolist():
        index = groups.order[groups.starts[k] : groups.starts[k + 1]]
        if estimate.coef[index].any():
            part = data.columns.combine(index, estimate.coef[index])
            part = part if data.linear else part * scales
            part -= shares @ part
            sizes[k] = float(np.sqrt(shares @ (part * part)))
    return sizes


def dense_share(data: Data, coef: Floats, selected: Indices) -> float:
    """The variance of the other terms' part of the mean, over that of both parts added."""
    others, shares = np.setdiff1d(np.flatnonzero(coef), selected), data.weights / data.total
    if not others.size:
        return 0.0
    parts = np.array([data.columns.combine(index, coef[index]) for index in (others, selected)])
    variances = np.square(parts - (parts @ shares)[:, None]) @ shares
    return float(variances[0] / variances.sum())


def describe(model: Any) -> Summary:
    """The text of `summary()`."""
    penalty = model.penalty_
    if isinstance(penalty, dict):
        stated = f"{min(penalty.values()):.3g} to {max(penalty.values()):.3g}"
    else:
        stated = f"{penalty:.3g}"
    rule = f" ({model.penalty})" if isinstance(model.penalty, str) else ""
    title = (
        f"{type(model).__name__}: {model.support_.size:,} of {model.n_features_in_:,} columns in "
        f"the mean. Penalty {stated}{rule}."
    )
    parts = [title, _mean(model) + _dense_part(model), _spread(model) + _tails(model)]
    return Summary("\n\n".join([*parts, _certificate(model)]))


def _dense_part(model: Any) -> str:
    if model.dense_share_ is None:
        return "\nDense part: not looked for." if getattr(model, "dense", False) else ""
    if not model.dense_share_:
        return "\nDense part: none."
    count = np.count_nonzero(model.coef_) - model.selected_terms_.size
    return (
        f"\nDense part: {count:,} more terms carry {model.dense_share_:.1%} of the mean's variance."
    )


def _tails(model: Any) -> str:
    df = model.tails_.df
    return f"\nTails: Student's t with {df:g} degrees of freedom." if np.isfinite(df) else ""


def _certificate(model: Any) -> str:
    """What the duality gap is a proof of."""
    if not np.isfinite(model.objective_):
        return "y is fitted exactly, so no convex program was solved."
    gap = f"Duality gap {model.dual_gap_:.1e}"
    if not model._settings().refit:
        return f"{gap}: these coefficients solve the convex program, given its volatility columns."
    return (
        f"{gap}, for the convex program that proposed the columns, given its noise.\n"
        "It does not certify the later tests, the refit, or the noise that was learnt."
    )


def _mean(model: Any) -> str:
    linear, names = model._has_linear_mean, model.term_names_
    coef, codes = model._term_coefficients, model._group_terms()[0]
    numbers = {label: k for k, label in enumerate(model.group_labels_)}
    rows: list[list[Any]] = []
    for label, effect in sorted(model.effects_.items(), key=lambda item: -item[1]):
        members = np.flatnonzero((codes == numbers[label]) & (coef != 0))
        rows += [[names[j], coef[j], effect if j == members[0] else ""] for j in members]
    hidden, rows = len(rows) - _MOST_LINES, rows[:_MOST_LINES]
    if linear and model.fit_intercept:
        rows.append(["(intercept)", model.intercept_, ""])
    if not linear and model.fit_intercept:  # it spans R, and can carry much of the mean
        pairs = zip(_volatility_names(model), model.intercept_, strict=True)
        rows += [[f"(intercept) {name}", value, ""] for name, value in pairs if value]
    heading = "Mean" if linear else "Mean / sd"
    table = format_table(["term", "coefficient", "group's effect (sd)"], rows)
    return f"{heading}\n{table}" + (f"\n... and {hidden:,} smaller terms" if hidden > 0 else "")


def _spread(model: Any) -> str:
    noise, (low, high) = model.noise_, model.scale_range_
    if getattr(model, "is_known_", False):
        return "Spread: known, and not estimated."
    if high - low <= 1e-9 * high:
        return f"Spread: constant, with standard deviation {high:.4g}."
    heading = f"Spread: standard deviation from {low:.4g} to {high:.4g} on the training rows"
    if isinstance(noise, LearntNoise) and noise.curves is not None:
        curves = zip(_driver_names(model), noise.knots, noise.curves, strict=True)
        rows: list[list[Any]] = [
            [name, np.exp(np.ptp(curve)), knots[curve.argmin()], knots[curve.argmax()]]
            for name, knots, curve in curves
        ]
        header = ["driver", "widest / narrowest", "narrowest at", "widest at"]
        return f"{heading}\n{format_table(header, sorted(rows, key=lambda row: -row[1]))}"
    pairs = zip(_volatility_names(model), model.inverse_scale_coef_, strict=True)
    rows = [[label, value] for label, value in pairs if value]
    return f"{heading}\n{format_table(['term', 'coefficient of 1 / sd'], rows)}"


def _driver_names(model: Any) -> list[str]:
    inputs = model.terms_.linear.names(feature_names(model))
    return ["(fitted mean)" if j == FITTED_MEAN else inputs[j] for j in model.noise_.drivers]


def _volatility_names(model: Any) -> list[str]:
    """A name for each column of R, where that is not a product of curves."""
    noise = model.noise_
    if isinstance(noise, GivenNoise):
        return noise.names(feature_names(model), model.inverse_scale_coef_.size)
    pairs = zip(_driver_names(model), noise.knots, strict=True)
    return [f"{name}@{knot:.4g}" for name, knots in pairs for knot in knots] or ["1"]


def explain_unbounded(error: UnboundedError, model: Any, data: Data, kept: Mask) -> UnboundedError:
    """Add to the error which rows and which volatility columns it concerns."""
    rows, basis = error.rows, data.volatility
    if rows is None or rows.all() or basis is None or not isinstance(model.noise_, GivenNoise):
        return error
    covered = rows.size == len(basis)  # in cross-validation the rows are a fold's
    inside = ~basis[~rows].any(axis=0) & basis.any(axis=0) if covered else np.zeros(0, bool)
    pulls = np.abs(error.direction) * np.abs(basis).max(axis=0)
    blamed = np.flatnonzero(inside if inside.any() else pulls > 1e-6 * pulls.max())
    names = model.noise_.names(feature_names(model), basis.shape[1])
    where = f"from row {np.flatnonzero(kept)[rows][0]} on" if covered else "of a fold"
    return UnboundedError(
        f"{error} The block is {rows.sum():,} rows {where}, picked out by "
        f"{', '.join(repr(names[j]) for j in blamed[:6])}. Merge it with another or leave it out.",
        error.direction,
        rows,
    )
