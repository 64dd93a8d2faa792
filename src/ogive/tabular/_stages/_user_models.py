"""Users' own models in the race. They get the table as it was given, one fold at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive.columns import take_rows
from ogive.crossfit import CrossFit, ModelExpert, Training
from ogive.tabular._model import UserMember
from ogive.tabular._stages._dictionary import LEVELS
from ogive.tabular._stages._race import Race
from ogive.tabular._stages._rows import RowPlan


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
class UserModels:
    """The models by name, with the table and outcomes as they were given."""

    models: dict[str, Any]
    X: Rows
    y: Floats
    plan: RowPlan

    def enter(self, name: str, race: Race, rows: Indices) -> None:
        """Add a model to a finished race, whose rows are these `rows` of the plan."""
        fit = CrossFit(ModelExpert(self._cases(race.training, rows), name, self.models[name])).run()
        answers = fit.ask_each_fold(lambda model, table: UserMember(model, LEVELS).forecast(table))
        locations, quantiles = zip(*answers, strict=True)
        located = race.stack.on_own_scale(np.concatenate(locations), UserMember.target)
        race.predictions.locations[name] = located
        if quantiles[0] is not None:
            race.predictions.quantiles[name] = np.concatenate(quantiles)
        race.stack.members[name] = UserMember(fit.final(), LEVELS)

    def _cases(self, training: Training, rows: Indices) -> Training:
        """`training` with its merged copies apart again, in the table's own order."""
        plan, place = self.plan, np.full(len(self.plan.kept), -1)
        place[rows] = np.arange(len(rows))
        cases = np.flatnonzero(place[plan.owners] >= 0)
        owners, sources = place[plan.owners[cases]], plan.sources[cases]
        first_case = np.searchsorted(cases, plan.kept[rows])
        pairs = [
            (np.flatnonzero(np.isin(owners, train, kind="table")), first_case[test])
            for train, test in training.folds.pairs
        ]
        folds = replace(training.folds, pairs=pairs, units=training.folds.units[owners])
        weights, y = plan.case_weights[cases] * (training.weights[owners] > 0), self.y[sources]
        return Training(take_rows(self.X, sources), y, weights, folds, y)
