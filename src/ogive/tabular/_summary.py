"""A fitted table model in words."""

import numpy as np

from ogive._estimator import Summary, format_table
from ogive.tabular._effects import Effect
from ogive.tabular._model import TableModel
from ogive.tabular._stages._pipeline import Scores

_MOST_COLUMNS = 12
_NEGLIGIBLE = 0.02  # of the largest swing
_SCALES = {"sqrt": "square-root", "log": "log", "asinh": "inverse hyperbolic sine"}


def describe(
    model: TableModel,
    bounds: tuple[float, float],
    scores: Scores | None,
    effects: dict[str, Effect],
    pairs: list[tuple[str, str]],
    kinds: dict[str, str],
) -> Summary:
    """The components, the stack, the columns that matter, the support and the scores."""
    shares = ((name, round(share, 3)) for name, share in model.shares().items())
    parts = [format_table(["component", "weight"], shares)]
    if scores is None:
        parts.append("The outcome is constant or has too few rows, so the columns are not used.")
    else:
        blend = sorted(model.stack.weights.items(), key=lambda item: -item[1])
        parts.append(
            format_table(["expert in the stack", "weight"], ((n, round(w, 3)) for n, w in blend))
        )
        parts.append(_columns(effects, kinds))
    if pairs:
        listed = ", ".join(f"{first!r} with {second!r}" for first, second in pairs[:_MOST_COLUMNS])
        more = f", and {len(pairs) - _MOST_COLUMNS} more" if len(pairs) > _MOST_COLUMNS else ""
        parts.append(f"Pairs that act together: {listed}{more}.")
    notes = _support(model, bounds)
    if scores is not None:
        notes.append(
            f"Out of fold, on {scores.rows:,} rows: CRPS {scores.crps:.4g} "
            f"({scores.baseline_crps:.4g} with no columns), "
            f"and the 90% interval covers {scores.coverage:.1%}."
        )
    return Summary("\n\n".join(filter(None, ["DistributionRegressor", *parts, "\n".join(notes)])))


def _columns(effects: dict[str, Effect], kinds: dict[str, str]) -> str:
    swings = {
        name: (np.ptp(effect.centre), np.ptp(effect.spread)) for name, effect in effects.items()
    }
    largest = max(map(sum, swings.values()), default=0.0)
    shown = [name for name, swing in swings.items() if sum(swing) > _NEGLIGIBLE * largest]
    if not shown:
        return "No column moves the prediction."
    rows = [(name, kinds[name], *swings[name]) for name in shown[:_MOST_COLUMNS]]
    table = format_table(["column", "kind", "moves the centre by", "moves the spread by"], rows)
    rest = len(kinds) - len(rows)
    return f"{table}\n({rest:,} more, with less effect)" if rest else table


def _support(model: TableModel, bounds: tuple[float, float]) -> list[str]:
    (low, high), notes = bounds, []
    if scale := _SCALES.get(model.stack.target.kind):
        notes.append(f"The experts work on the {scale} scale.")
    for spike in model.spikes:
        notes.append(f"The chance of exactly {spike.value:.12g} has a model of its own.")
    if low == 0:
        notes.append("The outcome is never negative, so no quantile is negative.")
    elif np.isfinite(low):
        notes.append(f"No quantile is below {low:g}.")
    if np.isfinite(high):
        notes.append(f"No quantile is above {high:g}.")
    return notes
