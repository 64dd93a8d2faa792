"""The estimators that select the mean and the noise together: ScHeL and ScHeDs."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

from ogive._checks import one_of
from ogive.heteroscedastic._estimators._base import IndependentRowsModel
from ogive.heteroscedastic._fitting._fit import Settings
from ogive.solvers.grouped import GroupedSolution, Method, solve_scheds, solve_schel
from ogive.storage import base_schema, options, schema


def read_solver(solver: Any) -> Method:
    """Check the `solver` option."""
    return cast(Method, one_of(solver, ("auto", "first-order", "interior-point"), "solver"))


@base_schema(**options("groups", "volatility", "mean", "solver", "dictionary", "dense", "delta"))
class _JointModel(IndependentRowsModel):
    _program: ClassVar[Callable[..., GroupedSolution]]

    def __init__(
        self,
        penalty: Any = "chi2",
        *,
        groups: Any = None,
        volatility: Any = "auto",
        mean: str = "linear",
        fit_intercept: bool = True,
        refit: bool = True,
        solver: str = "auto",
        dictionary: Any = "linear",
        dense: bool | str = "auto",
        delta: float = 0.05,
        weighting: str = "relative",
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ):
        self.penalty = penalty
        self.groups = groups
        self.volatility = volatility
        self.mean = mean
        self.fit_intercept = fit_intercept
        self.refit = refit
        self.solver = solver
        self.dictionary = dictionary
        self.dense = dense
        self.delta = delta
        self.weighting = weighting
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _is_linear(self) -> bool:
        return one_of(self.mean, ("linear", "ratio"), "mean") == "linear"

    def _settings(self) -> Settings:
        if self._is_linear() and not self.refit:
            raise ValueError("mean='linear' needs refit=True. For no refit, use mean='ratio'.")
        if self.dense not in (True, False, "auto"):
            raise ValueError(f"dense must be True, False or 'auto', got {self.dense!r}.")
        dense = self.dense if self.dense == "auto" else bool(self.dense)
        if dense is True and not self._is_linear():
            raise ValueError("dense=True needs mean='linear'.")
        method, program = read_solver(self.solver), type(self)._program
        return Settings(refit=bool(self.refit), solve=program, method=method, dense=dense)


@schema("heteroscedastic.HeteroscedasticLasso")
class HeteroscedasticLasso(_JointModel):
    """Find the few columns that drive the mean, and those that drive the noise (ScHeL).

    With `1 / sd = R alpha` and `mean / sd = X phi`, groups of columns are selected by

        minimise  -sum(log(R alpha)) + |y * (R alpha) - X phi|^2 / 2 + sum(penalty_k |X_k phi_k|)

    and the selected ones are refitted by maximum likelihood. If the data ask for it, the mean also
    gets a dense part, by ridge regression on all the terms. Predictions allow for the error in the
    coefficients, and `coef_table` gives standard errors and p-values.

    Parameters
    ----------
    penalty : "chi2", "practice", "theory", "slides", "cv", a number, or a dict by group label
        "chi2" lets in a group of pure noise with probability about `delta`. With a linear mean the
        refitted model is held to the same test, which may add or drop groups. A dict keeps that
        rule for the groups that it leaves out, so `{"age": 0}` keeps age in the model.
    groups : a label for each column, or a dict from columns to labels
        Columns with the same label are selected together. A category is always one group.
    volatility : "auto", "constant", columns, volatility dictionaries, a function or a transformer
        Where R comes from. A function or transformer maps X to R, of shape (T, q).
    mean : "linear" or "ratio"
        "linear" gives ordinary coefficients. It selects on the groups `X_j * R_l`, and its refit is
        convex in the mean and in alpha, but not jointly. "ratio" is the model above as it stands:
        its columns are not centred.
    fit_intercept : bool
        Predictions then follow a shift of y. For a ratio, the intercept spans all of R.
    refit : bool
    solver : "auto", "first-order" or "interior-point"
    dictionary : "linear", "additive", "pairwise", `Additive(...)` or `Pairwise(...)`
        The terms of the mean.
    dense : "auto", True or False
        Whether a linear mean has a dense part. "auto" tests for one under the "chi2" rule.
    delta : float
        The error level of the penalty rules, and of the test for a dense part.
    weighting : "relative" or "frequency"
        What `sample_weight` means. Relative weights count as `sum(w)^2 / sum(w^2)` rows in all, so
        only their ratios matter. A frequency is the number of times that a row occurs.
    cv, random_state
        For `penalty="cv"`, which minimises the held-out CRPS.
    n_jobs : int or None
        Threads, for folds and for large passes over X. The result does not depend on it.

    Attributes
    ----------
    coef_, intercept_ : a linear mean, with one coefficient for each of `term_names_`
    phi_, intercept_ : a ratio, `mean / sd = X phi_ + R intercept_`
    inverse_scale_coef_ : alpha
    support_, volatility_support_ : the sorted columns in the mean's sparse part, and in the noise
    selected_terms_ : the positions in `coef_` of the sparse part
    dense_share_ : the other terms' share of the mean's variance, or None if none was looked for
    tails_ : the `df` of Student's t, which is infinite for normal noise, and a `scale`
    effects_ : by group label, the standard deviation of each selected group's part of the mean
    penalty_ : the number used, or a dict by group label if they differ
    objective_, dual_gap_ : of the convex selection alone, before any test, refit or dense part
    cv_curve_ : if cross-validated

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((400, 50))
    >>> y = 2 * X[:, 0] - X[:, 1] + np.exp(0.7 * X[:, 2]) * rng.standard_normal(400)
    >>> model = HeteroscedasticLasso().fit(X, y)
    >>> model.support_, model.coef_[:2].round(1), model.volatility_support_
    (array([0, 1]), array([ 2., -1.]), array([2]))
    """

    _program = solve_schel


@schema("heteroscedastic.HeteroscedasticDantzig")
class HeteroscedasticDantzig(_JointModel):
    """The Dantzig form of `HeteroscedasticLasso` (ScHeDs), with the same options and attributes.

    With `z = y * (R alpha) - X phi` and P_k the projection on group k, groups are selected by

        minimise  sum(penalty_k |X_k phi_k|)
        subject to  |P_k z| <= penalty_k  and  R'(1 / (R alpha)) <= R'(y * z)

    R must have no negative entry.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((400, 50))
    >>> y = 2 * X[:, 0] - X[:, 1] + np.exp(0.7 * X[:, 2]) * rng.standard_normal(400)
    >>> HeteroscedasticDantzig(volatility=[2]).fit(X, y).support_
    array([0, 1])
    """

    _program = solve_scheds
