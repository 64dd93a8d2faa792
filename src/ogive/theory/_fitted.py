"""The bound that applies to a fitted CDF estimator, with its premises checked on the data."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import one_of
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Rows
from ogive.cdf import CDFDantzig, CDFElasticNet, CDFLasso, CDFRidge, TrainingRows
from ogive.measures import Measure
from ogive.solvers import Quadratic
from ogive.theory._bound import Bound
from ogive.theory._cdf_bounds import CDFProblem
from ogive.theory._conditions import RestrictedEigenvalue, restricted_eigenvalue
from ogive.theory._training import require_in_memory

_WIDEST_FOR_EIGENVALUES = 2000
# Entries of U may come from quadrature, and d times their error bounds that of an eigenvalue.
_ENTRY_ERROR = 1e-7


@within_n_jobs
def error_bound(
    model: Any,
    X: Rows,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    of: str = "weights",
    norm: str = "euclidean",
    sparsity: int | None = None,
    delta: float = 0.05,
    measure: Measure | None = None,
    groups: Any = None,
) -> Bound:
    """Bound the distance from the truth of a CDF estimator's "weights", or its raw "coef".

    X and y are the data of the fit, and `sparsity` is the most true components: by default d.
    Weights can be judged under any fixed probability `measure`, whichever they were fitted under.
    Above 2,000 components no eigenvalue is certified, so only `norm="gram"` is of use.
    The theorems are for independent rows, so a fit with `groups` gets no guarantee.

    >>> from ogive import CDFMixture, datasets, measures
    >>> data = datasets.make_bernoulli(100_000, 3, 2, design="random", random_state=0)
    >>> model = CDFMixture(data.basis, measures.Uniform(0, 1)).fit(data.X, data.y)
    >>> bound = error_bound(model, data.X, data.y, sparsity=2)
    >>> round(bound.value, 1), bound.is_guarantee
    (0.2, True)
    """
    require_in_memory(X)
    rows = TrainingRows.of(model, X, y, sample_weight, groups)
    if one_of(of, ("weights", "coef"), "of") == "coef":
        if not hasattr(model, "coef_"):
            raise ValueError(f"{type(model).__name__} has no raw coef_: use of='weights'.")
        if measure is not None and measure != model.measure_:
            raise ValueError("coef_ can be judged only under the measure that it was fitted with.")
    measure = model.measure_ if measure is None else measure
    # A measure that the fit set from y is no more fixed for being passed back in.
    is_fixed = measure != model.measure_ or measure == model.measure
    if not getattr(measure, "is_probability", False):
        raise ValueError(
            f"The bounds need a probability measure, got {measure}. "
            "Pass one that does not depend on y, such as measure=ogive.measures.Uniform(low, high)."
        )
    d, n = model.weights_.size, float(rows.weight.sum())
    problem = CDFProblem(n, d, d if sparsity is None else sparsity, delta, True, is_fixed)
    sums = rows.sums(measure, _WIDEST_FOR_EIGENVALUES)
    quadratic = sums.quadratic(getattr(model, "form", "cdf"))

    formula = _formula(problem, model, quadratic, of)
    bound = formula(kappa=_certified_kappa(quadratic), norm=norm)
    if norm == "gram":
        bound = min(bound, formula(kappa=0.0, norm=norm), key=lambda each: each.value)
    estimate, l2 = (model.coef_, _l2_penalty(model)) if of == "coef" else (model.weights_, 0.0)
    bound = replace(bound, trivial=_farthest_mixture(quadratic, estimate, norm, l2))

    if hasattr(model.basis_, "cross_fit"):
        bound = bound.doubted("the basis was learnt from y")
    elif of == "coef" and not _has_its_loss(model, sums.quadratic()):
        bound = bound.doubted("these are not the data of the fit")
    if groups is not None:
        bound = bound.doubted("the rows of a group may depend on each other")
    if (rows.weight % 1).any():
        bound = bound.doubted("the sample weights are not counts")
    if of == "coef" and isinstance(model, CDFRidge) and model.penalty == "cv":
        bound = bound.doubted("the penalty was chosen from y")
    return bound


def _certified_kappa(quadratic: Quadratic) -> RestrictedEigenvalue:
    """A bracket on kappa that allows for the error in U's entries."""
    d = quadratic.size
    if d > _WIDEST_FOR_EIGENVALUES:
        return RestrictedEigenvalue(0.0, 1.0, d)
    U, slack = quadratic.restricted(np.arange(d)).matrix, d * _ENTRY_ERROR
    bracket = restricted_eigenvalue(U + slack * np.eye(d))
    return replace(bracket, lower=max(bracket.lower - 2 * slack, 0.0))


def _farthest_mixture(quadratic: Quadratic, estimate: Floats, norm: str, l2: float) -> float:
    """The error if the truth is as far off as it can be, which is at a single component."""
    squares = estimate @ estimate - 2 * estimate + 1
    if norm == "gram":
        pulls = quadratic.product(estimate)
        squares = estimate @ pulls - 2 * pulls + quadratic.diagonal + l2 * squares
    return math.sqrt(max(squares.max(), 0.0))


def _has_its_loss(model: Any, centred: Quadratic) -> bool:
    """Whether these rows give the loss that the fit's gave. Other rows would only by a fluke."""
    return math.isclose(centred.loss(model.weights_), model.loss_, abs_tol=_ENTRY_ERROR)


def _l2_penalty(model: Any) -> float:
    return float(
        model.penalty_ if isinstance(model, CDFRidge) else getattr(model, "l2_penalty_", 0)
    )


def _formula(problem: CDFProblem, model: Any, quadratic: Quadratic, of: str) -> Any:
    """A function from kappa and a norm to a bound."""
    if of == "weights":
        return partial(problem.simplex_bound, gap=_simplex_gap(quadratic, model.weights_))
    if isinstance(model, CDFElasticNet):
        l2 = model.l2_penalty_
        return partial(problem.elastic_net_bound, penalty=model.penalty_, l2_penalty=l2)
    formulas = {
        CDFLasso: problem.lasso_bound,
        CDFDantzig: problem.dantzig_bound,
        CDFRidge: problem.ridge_bound,
    }
    formula: Any = next(each for kind, each in formulas.items() if isinstance(model, kind))
    return partial(formula, penalty=model.penalty_)


def _simplex_gap(quadratic: Quadratic, weights: Floats) -> float:
    gradient = quadratic.gradient(weights)
    return 2 * max(float(gradient.max() - gradient @ weights), 0.0)
