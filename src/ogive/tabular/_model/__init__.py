"""A fitted table model, as data: encoders, the stack, its scale, components and spikes."""

from ogive.tabular._model._components import (
    Analogues,
    Component,
    ForestDraws,
    LocalQuantiles,
    OwnForecast,
    ScaledErrors,
)
from ogive.tabular._model._description import ColumnFindings, Scores, prose
from ogive.tabular._model._encoders import TableEncoder
from ogive.tabular._model._familiar import Departures, Familiar
from ogive.tabular._model._interface import OutcomeModel, Parameters
from ogive.tabular._model._outlook import Outlook
from ogive.tabular._model._recalibration import KnotAdjustment, OutcomeMap
from ogive.tabular._model._reshaping import Forecast, Reshaper
from ogive.tabular._model._scale import ConstantScale, ScaleModel
from ogive.tabular._model._spikes import Spike
from ogive.tabular._model._stack import STACK, Member, Predictions, Stack, UserMember
from ogive.tabular._model._table_model import KnotLayout, TableModel
from ogive.tabular._model._transforms import FeatureTransform, TargetTransform
from ogive.tabular._model._widening import Widening

__all__ = [
    "STACK",
    "Analogues",
    "ColumnFindings",
    "Component",
    "ConstantScale",
    "Departures",
    "Familiar",
    "FeatureTransform",
    "Forecast",
    "ForestDraws",
    "KnotAdjustment",
    "KnotLayout",
    "LocalQuantiles",
    "Member",
    "OutcomeMap",
    "OutcomeModel",
    "Outlook",
    "OwnForecast",
    "Parameters",
    "Predictions",
    "Reshaper",
    "ScaleModel",
    "ScaledErrors",
    "Scores",
    "Spike",
    "Stack",
    "TableEncoder",
    "TableModel",
    "TargetTransform",
    "UserMember",
    "Widening",
    "prose",
]
