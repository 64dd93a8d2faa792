"""Refits to reweighted rows, for the bootstrap."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ogive._typing import Floats, Rows
from ogive.heteroscedastic._estimators._base import SparseGaussianModel
from ogive.heteroscedastic._estimators._diffusion import DiffusionLasso, path_steps
from ogive.heteroscedastic._estimators._observations import Observations


def resampled_fits(
    model: SparseGaussianModel,
    X: Rows,
    y: Any,
    counts: Floats,
    resamples: Iterable[Floats],
    times: Any = None,
) -> Iterator[SparseGaussianModel]:
    """Yield one copy of a fitted model, refitted in place to each resample of its training rows.

    `counts` says how many rows each row counted for in the fit, and each resample says it anew.
    Knots and reference levels are set once, so that each coefficient keeps its meaning.
    """
    refit = clone(model).set_params(weighting="frequency")
    if hasattr(model, "dense"):  # in any resample, every term has a small effect
        refit.set_params(dense=bool(model.dense_share_))
    if isinstance(model, DiffusionLasso):
        rows = path_steps(X, y, times, counts, "frequency")
    else:
        rows = Observations.read(X, y, counts, "frequency")
    data = refit._learn_design(rows)
    if refit.term_names_ != model.term_names_:
        raise ValueError("These data give other terms. Pass those that the model was fitted to.")
    if isinstance(model, DiffusionLasso) and not np.isclose(refit.dt_, model.dt_, atol=0):
        raise ValueError(
            f"The median step is {refit.dt_:g}, but was {model.dt_:g} in the fit. Pass its times."
        )
    repeats = model.weighting == "frequency" and counts.max() > 1
    for resample in resamples:
        weights = np.maximum(resample[rows.kept], 1e-9 * data.weights)
        refit._fit_rows(
            replace(rows, counts=weights), replace(data, weights=weights, repeats=repeats)
        )
        yield refit
