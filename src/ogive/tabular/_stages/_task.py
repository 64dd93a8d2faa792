"""What a fit is given, and the first and last stages, which every kind of model shares."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive.columns import TableSchema, Values
from ogive.crossfit import N_FOLDS, Folds, group_codes, make_folds
from ogive.tabular._fitted import FittedTable
from ogive.tabular._model import OutcomeModel, TableEncoder
from ogive.tabular._predictors import Features
from ogive.tabular._stages._encoding import Supervision, learn_encoders
from ogive.tabular._stages._familiarity import learn_background, learn_familiar
from ogive.tabular._stages._race import Progress
from ogive.tabular._stages._rows import RowPlan, plan_rows

_MOST_EFFECTS = 100


@dataclass
class Task:
    """The rows to learn from and the options, all checked. Every stage draws from `generator`.

    `columns` are the values in `X`, which is kept for the user's own `models`. `flexible` says
    whether more than the additive experts are wanted. `monotone` has signs, by a column's place.
    """

    X: Rows
    schema: TableSchema
    columns: list[Values]
    y: Floats
    weights: Floats
    weighting: str
    groups: Any
    cv: Any
    flexible: bool
    models: dict[str, Any]
    bounds: tuple[float, float]
    has_own_bounds: bool
    seed: int
    n_jobs: int | None
    progress: Progress
    monotone: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.generator = np.random.default_rng(self.seed)

    def refuse_own_experts_and_bounds(self, setting: str) -> None:
        """For a kind of model that could keep to neither. `setting` says what calls for it."""
        if self.has_own_bounds:
            raise ValueError(f"bounds cannot be set with {setting}: predictions start at zero.")
        if self.models:
            raise ValueError(f"Your own experts take no account of {setting}: omit them.")

    def plan_rows(self, y: Floats, weights: Floats) -> RowPlan:
        """The rows and folds of the fit. Rows are copies if they agree in the columns and `y`."""
        folds = self._given_folds()
        return plan_rows(self.columns, y, weights, self.weighting, folds, self.generator)

    def learn_encoders(
        self, columns: list[Values], plan: RowPlan, y: Floats, are_cells: bool = False
    ) -> tuple[TableEncoder, Features]:
        """The encoder, and the planned rows' features. Labels and words are scored by `y`."""
        supervision = Supervision(y, plan.weights, plan.folds.covering(self.generator), are_cells)
        return learn_encoders(columns, self.schema.kinds, plan.table_rows, supervision)

    def directions(self, encoder: TableEncoder) -> Indices:
        """The sign for each feature. A number's first feature is its value, if that varies."""
        signs = np.zeros(max(encoder.starts[-1], 1), dtype=np.intp)
        for column, sign in self.monotone.items():
            if getattr(encoder.encoders[column], "unit", 0):
                signs[encoder.starts[column]] = sign
        return signs

    def fitted_table(
        self,
        model: OutcomeModel,
        scores: Any,
        plan: RowPlan,
        encoder: TableEncoder,
        features: Features,
        selected: Indices,
    ) -> FittedTable:
        """The model with its typical and familiar rows. It uses the `selected` features."""
        columns, rows, width = self.columns, plan.table_rows, len(self.columns)
        shown = encoder.columns_of(selected) if width > _MOST_EFFECTS else np.arange(width)
        background = learn_background(columns, rows, encoder, self.generator)
        familiar = learn_familiar(
            columns, rows, plan.folds, encoder, features, background, selected
        )
        return FittedTable(
            self.schema, self.bounds, encoder, model, scores, background, familiar, shown
        )

    def _given_folds(self) -> Folds | None:
        if self.cv is None and self.groups is None:
            return None
        pairs = make_folds(N_FOLDS if self.cv is None else self.cv, self.y, self.groups, self.seed)
        if not pairs and len(self.y) > 1:
            raise ValueError("groups must hold at least two different labels.")
        codes = None if self.groups is None else group_codes(self.groups)
        return Folds.given(pairs, len(self.y), codes)
