"""Fitted functions of the features, as data. They know nothing of how they were learnt."""

from ogive.tabular._predictors._base import Average, FeaturePredictor, Features, Sum, added
from ogive.tabular._predictors._boosted_trees import BoostedTrees
from ogive.tabular._predictors._forest import Forest, TreeSum
from ogive.tabular._predictors._kernel import KernelMachine, kernel_matrix
from ogive.tabular._predictors._network import Network, activate
from ogive.tabular._predictors._splines import (
    Interactions,
    KnotProducts,
    Linear,
    PairProducts,
    SingleIndex,
    Splines,
    squashed,
)

__all__ = [
    "Average",
    "BoostedTrees",
    "FeaturePredictor",
    "Features",
    "Forest",
    "Interactions",
    "KernelMachine",
    "KnotProducts",
    "Linear",
    "Network",
    "PairProducts",
    "SingleIndex",
    "Splines",
    "Sum",
    "TreeSum",
    "activate",
    "added",
    "kernel_matrix",
    "squashed",
]
