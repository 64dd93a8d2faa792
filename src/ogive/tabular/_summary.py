"""What a fitted table makes of its columns, in words."""

from typing import Any

import numpy as np

from ogive._estimator import feature_names, format_table
from ogive._typing import Floats
from ogive.tabular._effects import Effect
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import ColumnFindings
from ogive.tabular._model._encoders import LevelEncoder

_MOST_COLUMNS = 12
_NEGLIGIBLE = 0.02  # of the largest swing
_MOSTLY = 0.8  # of a curve's swing, which it must make in one direction to be said to rise or fall


def findings(table: FittedTable, effects: dict[str, Effect]) -> ColumnFindings:
    """What moves the prediction, which columns act together, and how it did forwards in time."""
    return ColumnFindings(_effects_table(effects, table), _pairs(table), _forwards(table))


def _forwards(table: FittedTable) -> list[str]:
    outlook, scores = table.familiar_ and table.familiar_.outlook, table.forward_scores_
    if not outlook or scores == table.scores_:
        return []
    column = feature_names(table)[outlook.column]
    if not scores:
        sentence = (
            f"{column!r} is taken for years, and a row after the last one for a forecast. These "
            "scores do not measure forecasts: to get some that do, give that column as dates."
        )
        return [sentence]
    sentence = (
        f"Those rows were mixed in time with the rest. Forecasting the last {scores.rows:,} rows "
        f"by {column!r} from earlier ones alone, its average error is {scores.crps:.4g} "
        f"({scores.baseline_crps:.4g} ignoring every column), and its 90% intervals held "
        f"{scores.coverage:.1%}."
    )
    return [sentence]


def _effects_table(effects: dict[str, Effect], table: FittedTable) -> str:
    """How far each of the columns that matter moves the prediction, and which way."""
    # A rate's spread only follows its mean.
    kinds, is_rate = table.column_kinds_, table.model_.exposure_column is not None
    swings = {name: (np.ptp(each.centre), np.ptp(each.spread)) for name, each in effects.items()}
    largest = max(map(sum, swings.values()), default=0.0)
    shown = [name for name, swing in swings.items() if sum(swing) > _NEGLIGIBLE * largest]
    unnamed = [
        f"{name!r} is not shown, since each of its labels has under five rows."
        for name, own in zip(kinds, table.encoder_.encoders, strict=True)
        if isinstance(own, LevelEncoder) and len(own.rare) and not own.levels
    ]
    if not shown:
        return "\n".join([f"No {'other ' * bool(unnamed)}column moves the prediction.", *unnamed])
    rows = []
    for name in shown[:_MOST_COLUMNS]:
        effect, (centre, spread) = effects[name], swings[name]
        what, curve = (
            ("prediction", effect.centre)
            if is_rate or centre >= spread
            else ("spread", effect.spread)
        )
        rows.append(
            (name, kinds[name], centre, spread, f"the {what} {_course(effect.values, curve)}")
        )
    header = ["column", "kind", "moves the prediction by", "its spread by", "chiefly"]
    rest = len(kinds) - len(rows) - is_rate - len(unnamed)
    return "\n".join(
        [
            "Over each column's usual values, with the others held as they are:",
            format_table(header, rows),
            *[f"({rest:,} more, with less effect)"] * (rest > 0),
            *unnamed,
        ]
    )


def _course(values: np.ndarray, curve: Floats) -> str:
    """Which way a curve goes, or where it is highest and lowest."""
    rise = (curve[-1] - curve[0]) / np.ptp(curve)
    if values.dtype != object and abs(rise) >= _MOSTLY:
        cause = "time" if values.dtype.kind == "M" else "it"
        return f"{'rises' if rise > 0 else 'falls'} with {cause}"
    if values.dtype.kind == "M" and np.ptp(values) > np.timedelta64(len(values), "D"):
        values = values.astype("datetime64[D]")  # they are means, whose hours say nothing
    highest, lowest = _value(values[curve.argmax()]), _value(values[curve.argmin()])
    return f"is highest at {highest}, lowest at {lowest}"


def _value(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return repr(value) if isinstance(value, str) else f"{value:.4g}"


def _pairs(table: FittedTable) -> list[str]:
    names, sources = (
        feature_names(table),
        map(table.encoder_.columns_of, table.model_.interactions()),
    )
    pairs = list(dict.fromkeys((names[at[0]], names[at[1]]) for at in sources if len(at) == 2))
    listed = ", ".join(f"{first!r} with {second!r}" for first, second in pairs[:_MOST_COLUMNS])
    more = f", and {len(pairs) - _MOST_COLUMNS} more" if len(pairs) > _MOST_COLUMNS else ""
    return [f"Pairs that act together: {listed}{more}."] if pairs else []
