"""Intervals and selection frequencies, from fits to reweighted rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ogive._checks import chance, check_sample_weight, count
from ogive._estimator import feature_names, format_table, match_columns
from ogive._threads import row_slices, single_threaded_blas, within_n_jobs
from ogive._typing import Floats, Indices, Rows
from ogive._weighting import as_counts
from ogive.columns import collected, count_rows, is_table
from ogive.distributions import random_generator
from ogive.heteroscedastic import DiffusionLasso, SparseGaussianModel, resampled_fits
from ogive.theory._training import group_numbers, require_in_memory

_ENTRIES_AT_ONCE = 1 << 23
_MOST_LISTED = 30
_LEAST_LISTED_FREQUENCY = 0.1


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """For each of `names`: the `estimate`, its interval, and how often it was selected.

    `draws` is a sparse array with a row for each resample. `volatility_frequency` says how often
    each column was found to drive the noise, where the model looks for such columns.
    """

    names: list[str]
    estimate: Floats
    lower: Floats
    upper: Floats
    frequency: Floats
    coverage: float
    draws: Any
    volatility_frequency: dict[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        shown = np.flatnonzero((self.estimate != 0) | (self.frequency >= _LEAST_LISTED_FREQUENCY))
        shown = shown[np.lexsort([-np.abs(self.estimate[shown]), -self.frequency[shown]])]
        columns = self.names, self.estimate, self.lower, self.upper, self.frequency
        rows = [[values[place] for values in columns] for place in shown[:_MOST_LISTED]]
        lines = [
            f"{self.coverage:.0%} intervals from {self.draws.shape[0]:,} resamples",
            format_table(["name", "estimate", "lower", "upper", "selected"], rows),
        ]
        if shown.size > _MOST_LISTED:
            lines.append(f"and {shown.size - _MOST_LISTED:,} more")
        drivers = [d for d in self.volatility_frequency.items() if d[1] >= _LEAST_LISTED_FREQUENCY]
        if drivers:
            lines += ["", format_table(["drives the noise", "selected"], drivers)]
        return "\n".join(lines)


@within_n_jobs
def bootstrap(
    model: Any,
    X: Rows,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    n_resamples: int = 200,
    coverage: float = 0.9,
    groups: Any = None,
    times: Any = None,
    random_state: Any = 0,
) -> Bootstrap:
    """Refit a model, its selection included, on resamples of the data that it was fitted to.

    It covers a CDF estimator's `weights_`, and the `coef_` or `phi_` of a heteroscedastic one.
    A `DiffusionLasso` takes its `times`, and `sample_weight` and `groups` for each step.

    A resample gives the rows Dirichlet weights (the Bayesian bootstrap), so no rare category ever
    drops out. Intervals are percentiles. Rows that share a label in `groups`, such as a customer
    or a month of a series, get one weight between them. All others are taken to be independent.

    >>> from ogive import CDFMixture, datasets
    >>> data = datasets.make_normal_mixture(1000, 10, 2, random_state=0)
    >>> model = CDFMixture(data.basis).fit(data.X, data.y)
    >>> bootstrap(model, data.X, data.y, n_resamples=20).frequency[data.support]
    array([1., 1.])
    """
    if not (hasattr(model, "resampled_weights") or isinstance(model, SparseGaussianModel)):
        raise TypeError(
            f"model must be a CDF or heteroscedastic estimator, got {type(model).__name__}."
        )
    check_is_fitted(model)
    require_in_memory(X)
    X = collected(X)
    is_path = isinstance(model, DiffusionLasso)
    if times is not None and not is_path:
        raise ValueError("times is for a DiffusionLasso alone.")
    total, tail = count(n_resamples, "n_resamples", 2), (1 - chance(coverage, "coverage")) / 2
    weights = check_sample_weight(sample_weight, count_rows(X) - is_path)
    if isinstance(model, SparseGaussianModel):
        weights = as_counts(weights, model.weighting)
    if weights.sum() < 2:
        raise ValueError(
            f"Resampling needs at least two rows, but the weights add up to {weights.sum():.3g}. "
            "They count as repeats of rows."
        )
    units = None if groups is None else group_numbers(groups, weights)
    rng = random_generator(random_state)
    drivers: dict[str, float] = {}

    if isinstance(model, SparseGaussianModel):
        names, estimate = model.term_names_, _coefficients(model)
        if units is None and model.weighting == "relative":
            units = np.arange(weights.size)  # a heavy row is one draw, not many repeats
        resamples = (row for chunk in _resamples(weights, units, total, 1, rng) for row in chunk)
        X = match_columns(model, X) if is_table(X) else X
        fits = resampled_fits(model, X, y, weights, resamples, times)
        draws, frequency, drivers = _selections(model, fits)
    else:
        names, estimate = model.component_names_, model.weights_
        chunks = _resamples(weights, units, total, estimate.size, rng)
        refits = (model.resampled_weights(X, y, chunk, weights, groups=groups) for chunk in chunks)
        draws = sparse.vstack([sparse.csr_array(each) for each in refits])
        frequency = (draws != 0).sum(axis=0) / total

    seen, (lower, upper) = np.unique(draws.indices), np.zeros((2, estimate.size))
    values = draws[:, seen].toarray()
    # The k-th least of B draws has k / (B + 1) of their distribution below it, on average.
    lower[seen], upper[seen] = np.quantile(values, [tail, 1 - tail], axis=0, method="weibull")
    return Bootstrap(names, estimate, lower, upper, frequency, coverage, draws, drivers)


def _resamples(
    weights: Floats, units: Indices | None, total: int, width: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Weights with the same sum, a bounded number of rows at a time."""
    for rows in row_slices(total, _ENTRIES_AT_ONCE // max(weights.size, width)):
        size = rows.stop - rows.start
        if units is None:
            drawn = rng.gamma(weights, size=(size, weights.size))
        else:
            drawn = weights * rng.exponential(size=(size, units.max() + 1))[:, units]
        yield drawn * (weights.sum() / drawn.sum(axis=1, keepdims=True))


def _coefficients(model: SparseGaussianModel) -> Floats:
    return model.coef_ if hasattr(model, "coef_") else model.phi_


@single_threaded_blas()
def _selections(
    model: SparseGaussianModel, refits: Iterator[SparseGaussianModel]
) -> tuple[Any, Floats, dict[str, float]]:
    """The refits' coefficients, and how often a term was selected or a column drove the noise."""
    columns = feature_names(model)
    draws, drives, chosen = [], np.zeros(len(columns)), np.zeros(_coefficients(model).size)
    for refit in refits:
        draws.append(sparse.csr_array(_coefficients(refit)[None]))
        chosen[refit.selected_terms_] += 1
        if isinstance(model.volatility, str) and model.volatility == "auto":
            drives[refit.volatility_support_] += 1
    order = np.argsort(-drives, kind="stable")[: np.count_nonzero(drives)]
    drivers = {columns[j]: float(drives[j] / len(draws)) for j in order}
    return sparse.vstack(draws), chosen / len(draws), drivers
