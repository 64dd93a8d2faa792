"""Fit to Dask arrays and frames.

A sample of evenly spaced rows sets the encoding and the knots, and shows what drives the noise.
Selection and refit use every row, through sums that the workers reduce.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive._checks import check_sample_weight
from ogive._estimator import draw_sample, partition_outcomes, sample_stride, training_partitions
from ogive._partitions import Partition, first_rows, sum_over
from ogive._typing import Floats, Rows
from ogive._weighting import count_per_weight
from ogive.heteroscedastic._data import Data, Estimate
from ogive.heteroscedastic._estimators._observations import Observations
from ogive.heteroscedastic._fitting._arrays import exact_fit, fit_arrays
from ogive.heteroscedastic._fitting._dense import dense_if_affordable, dense_mean
from ogive.heteroscedastic._fitting._fit import Fit, Settings
from ogive.heteroscedastic._fitting._gram import (
    ReducedSchel,
    centre_of,
    chunk_rows,
    product_gram,
    pseudo_rows,
)
from ogive.heteroscedastic._fitting._refit import LinearMean
from ogive.heteroscedastic._noise._predictive import NoiseShape, tally
from ogive.solvers.grouped import LogTerm, independent_rows, solve_schel

SAMPLE_ROWS = 100_000
MOST_TERMS = 4_000


def fit_partitioned(model: Any, X: Rows, y: Any, sample_weight: Any) -> None:
    """Fit `model` in place."""
    if isinstance(model.penalty, str) and model.penalty == "cv":
        raise ValueError(
            "penalty='cv' needs the rows in memory. With Dask, use a rule or a number."
        )
    parts = training_partitions(X, y, sample_weight)
    _check_size(first_rows(parts).shape[1])
    stride = sample_stride(parts, SAMPLE_ROWS)
    drawn = draw_sample(parts, stride)
    observed = Observations.read(drawn.X, drawn.y, drawn.weights, model.weighting)
    sample = model._learn_design(observed)
    if stride == 1:
        model._fit_rows(observed, sample)
        return

    # Penalties and effects are stated for all the rows.
    per_weight = _count_per_weight(parts, model.weighting, float(drawn.weights.max()))
    total = drawn.total_weight * per_weight
    whole = replace(sample, weights=sample.weights * (total / sample.total))
    settings, pilot = model._read_settings(whole), None
    if sample.volatility is None:
        pilot = fit_arrays(sample, settings.pilot())
        model.noise_ = pilot.noise
    rows = _PartitionSums(model, parts, per_weight, sample.linear, centre_of(sample))
    if pilot is not None and sample.linear:
        fit, scaled = _linear_with_learnt_noise(rows, whole, settings, pilot)
    elif pilot is None and sample.volatility.shape[1] == 1 and not np.ptp(sample.volatility):
        fit, scaled = _with_constant_noise(rows, whole, settings)
    else:
        basis = sample.volatility if pilot is None else pilot.basis(sample)
        fit, scaled = _with_given_noise(rows, whole, settings, basis)
    if sample.linear and settings.refit:
        fit = _finish(rows, scaled, fit, settings)
    model._keep(whole, fit if pilot is None else replace(fit, noise=pilot.noise))


def _count_per_weight(parts: list[Partition], weighting: str, typical: float) -> float:
    """How many rows a weight of 1 counts for. Dividing by `typical` keeps the squares finite."""
    if weighting == "frequency" or parts[0].pieces[2] is None:
        return 1.0

    def sums(start: int, n_rows: int, weights: Any) -> Floats:
        ratios = check_sample_weight(weights, n_rows, may_be_zero=True) / typical
        return np.array([ratios.sum(), ratios @ ratios])

    weights = [part._replace(pieces=(part.n_rows, part.pieces[2])) for part in parts]
    return count_per_weight(*sum_over(sums, weights)) / typical


@dataclass(frozen=True)
class _PartitionSums:
    """Sums over all the rows, in which a weight of 1 counts for `per_weight` rows.

    R is the model's. Where it depends on the mean, that is the mean of the `estimate` passed.
    """

    model: Any
    parts: list[Partition]
    per_weight: float
    linear: bool
    centre: Floats

    def sum(self, function: Callable[..., Any], estimate: Estimate | None = None) -> Any:
        """The sum over chunks of `function(terms, y, weights, R)`."""
        model, per_weight, step = self.model, self.per_weight, chunk_rows(self.centre.size)

        def task(start: int, *pieces: Any) -> Any:
            found = (
                function(*chunk) for chunk in _chunks(model, per_weight, estimate, step, *pieces)
            )
            return sum(found, next(found))

        return sum_over(task, self.parts)

    def gram(self, factors: Callable[[Floats], Floats], estimate: Estimate | None = None) -> Floats:
        """The `product_gram`, with `factors(R)` in place of R."""
        centre, linear = self.centre, self.linear

        def gram(terms: Any, y: Floats, weights: Floats, basis: Floats) -> Floats:
            return product_gram(terms, y, weights, factors(basis), centre, linear=linear)

        return self.sum(gram, estimate)


class _PartitionedLogTerm(LogTerm):
    """The workers keep their rows of R. Only the search for a feasible alpha uses the sample's."""

    def __init__(self, rows: _PartitionSums, basis: Floats, kept: Any, weights: Floats):
        import dask

        super().__init__(basis.T[kept], weights)
        model, per_weight = rows.model, rows.per_weight

        def own_term(*pieces: Any) -> LogTerm:
            chunks = [chunk[2:] for chunk in _chunks(model, per_weight, None, 50_000, *pieces)]
            weights, basis = map(np.concatenate, zip(*chunks, strict=True))
            return LogTerm(basis[weights > 0].T[kept], weights[weights > 0])

        terms = dask.persist(*(dask.delayed(own_term)(*part.pieces) for part in rows.parts))
        self._parts = [p._replace(pieces=(t,)) for p, t in zip(rows.parts, terms, strict=True)]

    def value(self, alpha: Floats) -> float:
        return sum_over(lambda _, term: term.value(alpha), self._parts)

    def fall(self, alpha: Floats, step: Floats) -> float:
        return sum_over(lambda _, term: term.fall(alpha, step), self._parts)

    def derivatives(self, alpha: Floats) -> tuple[Floats, Floats]:
        both = sum_over(lambda _, term: np.vstack(term.derivatives(alpha)), self._parts)
        return both[0], both[1:]

    def interior_point(self) -> Floats:
        alpha = super().interior_point()
        if count := sum_over(lambda _, term: np.sum(alpha @ term.basis <= 0), self._parts):
            raise ValueError(
                f"The volatility columns give no positive scale on {count:,} rows that are not in "
                "the sample. Make them non-negative, and add a column of ones."
            )
        return alpha


def _linear_with_learnt_noise(
    rows: _PartitionSums, data: Data, settings: Settings, pilot: Fit
) -> tuple[Fit, Data]:
    _check_size(data.terms.shape[1])
    power = pilot.power
    gram = rows.gram(lambda basis: basis**power, pilot.estimate)
    scaled = pseudo_rows(data, gram, rows.centre, data.total)
    fit = fit_arrays(scaled, settings)
    estimate = fit.estimate

    def squares(terms: Any, y: Floats, weights: Floats, basis: Floats) -> float:
        return float(weights @ np.square((y - estimate.linear_mean(terms)) * basis[:, 0]))

    if fit.solution is not None and (total := rows.sum(squares, estimate)) > 0:
        estimate = replace(estimate, alpha=np.sqrt([data.total / total]))
    return replace(fit, estimate=estimate, power=power), scaled


def _with_constant_noise(rows: _PartitionSums, data: Data, settings: Settings) -> tuple[Fit, Data]:
    _check_size(data.terms.shape[1])
    gram = replace(rows, linear=True).gram(lambda basis: basis)
    scaled = pseudo_rows(data, gram, rows.centre, data.total)
    return fit_arrays(scaled, settings), scaled


def _with_given_noise(
    rows: _PartitionSums, data: Data, settings: Settings, basis: Floats
) -> tuple[Fit, Data]:
    if settings.solve is not solve_schel or settings.method == "interior-point":
        raise ValueError(
            "With Dask, this volatility needs HeteroscedasticLasso and its first-order solver."
        )
    kept = independent_rows(basis.T @ basis)
    _check_size(data.terms.shape[1] * (int(kept.sum()) if data.linear else 1))
    log_term = _PartitionedLogTerm(rows, basis, kept, data.weights)
    gram = rows.gram(lambda basis: basis[:, kept])
    is_constant = not gram.diagonal()[kept.sum() : 2 * kept.sum()].any()
    if is_constant and (exact := exact_fit(data, settings)):
        return exact, data
    reduced = ReducedSchel(data, gram, rows.centre, log_term)
    fit = reduced.fit(settings)
    found, spread = fit.estimate, np.eye(kept.size)[kept]
    intercept = found.intercept if data.linear else found.intercept @ spread
    fit = replace(fit, estimate=replace(found, alpha=found.alpha @ spread, intercept=intercept))
    return fit, reduced.scaled_by(found.alpha)[0] if data.linear else data


def _finish(rows: _PartitionSums, scaled: Data, fit: Fit, settings: Settings) -> Fit:
    """Add the dense part, the mean's error and the tails. `scaled` has the weighted rows' sums."""
    groups, ones = fit.estimate.groups, np.ones(scaled.y.size)
    settings = dense_if_affordable(settings, *scaled.terms.shape)
    fit, sparse = replace(fit, sought_dense=bool(settings.dense)), LinearMean(scaled, groups, ones)
    if sparse.exact:
        return fit
    mean = dense_mean(scaled, groups, ones, settings) or sparse
    estimate, error = replace(fit.estimate, coef=mean.coef, intercept=mean.intercept), mean.error()
    fit = replace(fit, estimate=estimate, error=error)
    if scaled.exposure is not None:
        return fit

    def counts(terms: Any, y: Floats, weights: Floats, basis: Floats) -> Floats:
        variances = np.maximum(basis @ estimate.alpha, 1e-150) ** -2.0
        # A residual's variance is the noise's less the mean's.
        variances = np.maximum(variances - error.variance(terms), variances / 2)
        return tally((y - estimate.linear_mean(terms)) / np.sqrt(variances), weights)

    return replace(fit, tails=NoiseShape.fit(rows.sum(counts, estimate), mean.optimism))


def _chunks(
    model: Any,
    per_weight: float,
    estimate: Estimate | None,
    step: int,
    X: Rows,
    y: Any,
    weights: Any,
) -> Iterator[tuple[Any, Floats, Floats, Floats]]:
    y, weights = partition_outcomes(X, y, weights)
    for rows, terms, basis in model._chunks(X, step):
        mean = None if estimate is None else estimate.linear_mean(terms)
        yield terms, y[rows], per_weight * weights[rows], basis(mean)


def _check_size(terms: int) -> None:
    if terms > MOST_TERMS:
        raise ValueError(
            f"With Dask the limit is {MOST_TERMS:,} terms, counting their products with any given "
            f"volatility columns, and this fit has {terms:,}."
        )
