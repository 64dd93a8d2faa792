"""Cross-fitting: folds, the interface of an expert, and out-of-fold predictions."""

from ogive.crossfit._experts import CrossFit, Expert, Predictor
from ogive.crossfit._folds import N_FOLDS, Folds
from ogive.crossfit._losses import GammaLoss, LogLoss, Loss, PoissonLoss, SquaredError
from ogive.crossfit._models import FittedModel, ModelExpert
from ogive.crossfit._splitting import (
    Fold,
    blocked_folds,
    dealt_folds,
    forward_folds,
    group_codes,
    labelled_folds,
    make_folds,
)
from ogive.crossfit._training import Training

__all__ = [
    "N_FOLDS",
    "CrossFit",
    "Expert",
    "FittedModel",
    "Fold",
    "Folds",
    "GammaLoss",
    "LogLoss",
    "Loss",
    "ModelExpert",
    "PoissonLoss",
    "Predictor",
    "SquaredError",
    "Training",
    "blocked_folds",
    "dealt_folds",
    "forward_folds",
    "group_codes",
    "labelled_folds",
    "make_folds",
]
