"""Cross-fitting: folds, the interface of an expert, and out-of-fold predictions."""

from ogive.crossfit._folds import Fold, forward_folds, group_codes, make_folds

__all__ = ["Fold", "forward_folds", "group_codes", "make_folds"]
