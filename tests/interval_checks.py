"""How often a fitted model's intervals hold."""

import numpy as np


def covered(model, X, y, level=0.9):
    """The share of the outcomes inside their central intervals, ends included."""
    low, high = model.predict_interval(X, level).T
    return np.mean((low <= y) & (y <= high))
