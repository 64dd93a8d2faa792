"""Users' own models as experts. They get the table as it was given, one fold at a time."""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ogive._checks import finite_floats
from ogive._estimator import final_estimator
from ogive._typing import Floats, Indices, Rows
from ogive.columns import count_rows, take_rows
from ogive.crossfit import Fold
from ogive.distributions import Normal
from ogive.metrics import predict_distribution
from ogive.storage import storable
from ogive.tabular._outcome import WorkingScale
from ogive.tabular._rows import RowPlan
from ogive.tabular._shapes import LEVELS
from ogive.tabular._stack import Member, Reading, Stack
from ogive.tabular._training import Features

_UNCHANGED = WorkingScale("identity", 0.0, 1.0)


@storable("tabular.SuppliedMember")
@dataclass
class SuppliedMember(Member):
    """A fitted model of the user's. It can be saved as data only if it is one of ours."""

    needs_table: ClassVar[bool] = True

    def read(self, name: str, features: Features, table: Rows, reading: Reading) -> Floats:
        centre, quantiles = _forecast(name, self.expert, table)
        if quantiles is not None:
            reading.quantiles[name] = quantiles
        return centre


def parse_experts(experts: Any) -> tuple[bool, dict[str, Any]]:
    """Whether the flexible built-in experts are wanted, and the user's models by name."""
    flexible = True
    models: dict[str, Any] = {}
    for entry in experts if isinstance(experts, list | tuple) else [experts]:
        if isinstance(entry, str) and entry in ("auto", "additive"):
            flexible = entry == "auto"
            continue
        named = isinstance(entry, tuple) and len(entry) == 2
        label, model = entry if named else (type(entry).__name__, entry)
        if isinstance(model, type) or not hasattr(model, "fit"):
            raise ValueError(
                "experts must be 'auto', 'additive', or a list that also holds models or "
                f"(name, model) pairs, got {entry!r}."
            )
        name = f"your {label}"
        models[f"{name} {len(models) + 1}" if name in models else name] = model
    return flexible, models


@dataclass
class SuppliedFit:
    """The table as it was given. `weights` is None if there were none."""

    models: dict[str, Any]
    X: Rows
    y: Floats
    weights: Floats | None
    plan: RowPlan

    def table(self, merged_rows: Indices) -> Rows:
        """These rows as they were given, or None if no model needs them."""
        return take_rows(self.X, self.plan.kept[merged_rows]) if self.models else None

    def enter(
        self, name: str, rows: Indices, folds: list[Fold], stack: Stack, reading: Reading
    ) -> None:
        """Add a model's held-out forecasts to `reading`, and a fit on all of `rows` to `stack`."""
        forecasts = [
            _forecast(name, self._fit(name, rows[train]), self.table(rows[test]))
            for train, test in folds
        ]
        centres, quantiles = zip(*forecasts, strict=True)
        reading.centres[name] = stack.on_common_scale(np.concatenate(centres), _UNCHANGED)
        if quantiles[0] is not None:
            reading.quantiles[name] = np.concatenate(quantiles)
        stack.members[name] = SuppliedMember(self._fit(name, rows), None, _UNCHANGED)

    def _fit(self, name: str, merged_rows: Indices) -> Any:
        rows = np.flatnonzero(np.isin(self.plan.owners, merged_rows))
        model, options = clone(self.models[name], safe=False), {}
        if self.weights is not None:
            options[_weight_option(name, model)] = self.weights[rows]
        try:
            model.fit(take_rows(self.X, rows), self.y[rows], **options)
        except Exception as error:
            error.add_note(f"This came from {name} in experts=, which gets X as it was given.")
            raise
        return model


def _weight_option(name: str, model: Any) -> str:
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        return f"{step}__{_weight_option(name, last)}"
    options = inspect.signature(model.fit).parameters
    if "sample_weight" in options or any(o.kind is o.VAR_KEYWORD for o in options.values()):
        return "sample_weight"
    raise ValueError(f"sample_weight was given, but the fit method of {name} does not take it.")


def _forecast(name: str, model: Any, X: Rows) -> tuple[Floats, Floats | None]:
    """The centre, and from a probabilistic model the quantiles at `LEVELS` too."""
    last = final_estimator(model)
    if hasattr(last, "predict_distribution"):
        quantiles = predict_distribution(model, X).quantiles(LEVELS)
    elif hasattr(model, "pred_dist"):  # NGBoost
        forecast = model.pred_dist(X)
        quantiles = np.column_stack([forecast.dist.ppf(level) for level in LEVELS])
    elif "return_std" in inspect.signature(last.predict).parameters and not hasattr(
        model, "best_estimator_"
    ):
        quantiles = Normal(*model.predict(X, return_std=True)).quantiles(LEVELS)
    else:
        return _checked(name, np.ravel(model.predict(X)), count_rows(X)), None
    quantiles = _checked(name, quantiles, count_rows(X))
    return quantiles[:, len(LEVELS) // 2], quantiles


def _checked(name: str, values: Any, n_rows: int) -> Floats:
    if len(values) != n_rows:
        raise ValueError(f"For {n_rows} rows, {name} gave {len(values)} predictions.")
    return finite_floats(values, f"The predictions of {name}")
