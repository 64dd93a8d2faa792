"""A fitted table model in words."""

import textwrap
from typing import Any, NamedTuple

import numpy as np

from ogive._estimator import Summary, format_table
from ogive._typing import Floats
from ogive.tabular._effects import Effect
from ogive.tabular._model import TableModel
from ogive.tabular._stages._pipeline import Scores

_MOST_COLUMNS = 12
_NEGLIGIBLE = 0.02  # of the largest swing
_MOSTLY = 0.8  # of a curve's swing, which it must make in one direction to be said to rise or fall
_WIDTH = 100
_SCALES = {"sqrt": "square-root", "log": "log", "asinh": "inverse hyperbolic sine"}


class Forwards(NamedTuple):
    """The check of a dated table: its date `column`, and the widening that the `scores` led to."""

    column: str
    scores: Scores
    stretch: float


def describe(
    model: TableModel,
    scores: Scores | None,
    forwards: Forwards | None,
    effects: dict[str, Effect],
    pairs: list[tuple[str, str]],
    kinds: dict[str, str],
) -> Summary:
    """How well the model does, what moves it, what it can predict, and how it is built."""
    shares = ((name, round(share, 3)) for name, share in model.shares().items())
    components = format_table(["component", "weight"], shares)
    if scores is None:
        reason = "The outcome is constant or has too few rows, so the columns are not used."
        parts = [_prose(reason, *_support(model)), components]
    else:
        blend = sorted(model.stack.weights.items(), key=lambda item: -item[1])
        parts = [
            _prose(*skill(scores), *_skill_forwards(forwards)),
            effects_table(effects, kinds),
            _prose(*_pairs(pairs), *_support(model)),
            _prose(_construction(model)),
            format_table(["expert", "weight"], ((name, round(w, 3)) for name, w in blend)),
            components,
        ]
    return Summary("\n\n".join(filter(None, ["DistributionRegressor", *parts])))


def _prose(*sentences: str) -> str:
    return "\n".join(textwrap.fill(sentence, _WIDTH) for sentence in sentences)


def skill(scores: Scores) -> list[str]:
    """The out-of-fold scores, in sentences."""
    gain = 1 - scores.crps / scores.baseline_crps if scores.baseline_crps else 0.0
    verdict = f"{gain:.0%} less than" if gain >= 0.005 else "no less than"
    return [
        f"Tested on {scores.rows:,} rows that it was not fitted to, its average error (CRPS) is "
        f"{scores.crps:.4g}, {verdict} the {scores.baseline_crps:.4g} of ignoring every column.",
        f"Its 90% intervals held {scores.coverage:.1%} of their outcomes.",
    ]


def _skill_forwards(forwards: Forwards | None) -> list[str]:
    if forwards is None:
        return []
    column, scores, stretch = forwards
    sentence = (
        f"Those rows were mixed in time with the rest. Forecasting the last {scores.rows:,} rows "
        f"by {column!r} from earlier ones alone, its average error is {scores.crps:.4g} "
        f"({scores.baseline_crps:.4g} ignoring every column), and its 90% intervals held "
        f"{scores.coverage:.1%}."
    )
    wider = f" Intervals for later dates are therefore made {stretch:.1f} times as wide."
    return [sentence + wider * (stretch >= 1.05)]


def effects_table(effects: dict[str, Effect], kinds: dict[str, str]) -> str:
    """How far each of the columns that matter moves the prediction, and which way."""
    swings = {name: (np.ptp(each.centre), np.ptp(each.spread)) for name, each in effects.items()}
    largest = max(map(sum, swings.values()), default=0.0)
    shown = [name for name, swing in swings.items() if sum(swing) > _NEGLIGIBLE * largest]
    if not shown:
        return "No column moves the prediction."
    rows = []
    for name in shown[:_MOST_COLUMNS]:
        effect, (centre, spread) = effects[name], swings[name]
        what, curve = (
            ("prediction", effect.centre) if centre >= spread else ("spread", effect.spread)
        )
        rows.append(
            (name, kinds[name], centre, spread, f"the {what} {_course(effect.values, curve)}")
        )
    header = ["column", "kind", "moves the prediction by", "its spread by", "chiefly"]
    rest = len(kinds) - len(rows)
    return "\n".join(
        [
            "Over each column's usual values, with the others held as they are:",
            format_table(header, rows),
            *[f"({rest:,} more, with less effect)"] * (rest > 0),
        ]
    )


def _course(values: np.ndarray, curve: Floats) -> str:
    """Which way a curve goes, or where it is highest and lowest."""
    rise = (curve[-1] - curve[0]) / np.ptp(curve)
    if values.dtype != object and abs(rise) >= _MOSTLY:
        cause = "time" if values.dtype.kind == "M" else "it"
        return f"{'rises' if rise > 0 else 'falls'} with {cause}"
    highest, lowest = _value(values[curve.argmax()]), _value(values[curve.argmin()])
    return f"is highest at {highest}, lowest at {lowest}"


def _value(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return repr(value) if isinstance(value, str) else f"{value:.4g}"


def _pairs(pairs: list[tuple[str, str]]) -> list[str]:
    listed = ", ".join(f"{first!r} with {second!r}" for first, second in pairs[:_MOST_COLUMNS])
    more = f", and {len(pairs) - _MOST_COLUMNS} more" if len(pairs) > _MOST_COLUMNS else ""
    return [f"Pairs that act together: {listed}{more}."] if pairs else []


def _support(model: TableModel) -> list[str]:
    low, high = model.bounds
    notes = [
        f"The chance of exactly {spike.value:.12g} has a model of its own."
        for spike in model.spikes
    ]
    if low == 0:
        notes.append("The outcome is never negative, so no quantile is negative.")
    elif np.isfinite(low):
        notes.append(f"No quantile is below {low:g}.")
    if np.isfinite(high):
        notes.append(f"No quantile is above {high:g}.")
    if model.outcome_map is not None:
        values = model.outcome_map.values
        if np.mean(np.diff(values) == 0) > 0.45 and len(values) > 4:
            notes.append(
                "Outcomes repeat, so predictions put their weight on the values that they take."
            )
    return notes


def _construction(model: TableModel) -> str:
    scale = _SCALES.get(model.stack.target.kind)
    return (
        f"Each prediction is centred on a weighted average, the stack, of the experts below"
        f"{f', which work on the {scale} scale' if scale else ''}. Its shape is a mixture of the "
        "components below."
    )
