"""Bounds on the error of the CDF estimators' coefficients.

Each holds on the event of Lemma 1: that no entry of `b - U theta` exceeds tau at the true weights.
`sharp=True` halves tau in a bound and in the penalty that it is for. Hoeffding's inequality allows
this, since each row's term ranges over an interval of length 1, where the paper allows for 2.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from ogive._checks import chance, count, nonnegative_number, one_of, positive_number
from ogive.cdf import noise_level
from ogive.theory._bound import Bound
from ogive.theory._conditions import BlockConstant, RestrictedEigenvalue

Kappa = float | RestrictedEigenvalue


class Penalties(NamedTuple):
    """The penalties that the theorems are for. The elastic net takes `lasso` and `l2`."""

    lasso: float
    l2: float
    dantzig: float


@dataclass(frozen=True)
class CDFProblem:
    """n rows drawn from a mixture of at most `sparsity` of d components.

    Bounds fail with probability at most `delta`. They are guarantees only if `fixed_measure` says
    that the measure is a probability measure, chosen, like the basis, without a look at y, and if
    `kappa` is a bracket from `restricted_eigenvalue`: a plain number is an assumption.

    `norm` is "euclidean", or "gram" for `sqrt(D'UD)`, the L2 distance between the two CDFs.

    >>> problem = CDFProblem(n=10**6, d=10, sparsity=5, delta=0.001)
    >>> print(problem.lasso_bound(kappa=0.0115))
    The Euclidean error <= 5.19 with probability 0.999. Not a guarantee: kappa is assumed;
    the measure is not known to be fixed. Vacuous: 1.41 needs no data.
    """

    n: float
    d: int
    sparsity: int
    delta: float = 0.05
    sharp: bool = False
    fixed_measure: bool = False

    def __post_init__(self) -> None:
        positive_number(self.n, "n")
        count(self.sparsity, "sparsity", 1, count(self.d, "d"))
        chance(self.delta, "delta")

    @property
    def tau(self) -> float:
        """`sqrt(2 log(2 d / delta) / n)`, or half of that if `sharp`."""
        return float(noise_level(self.n, self.d, self.delta)) / (2 if self.sharp else 1)

    @property
    def penalties(self) -> Penalties:
        """4 tau for the lasso, 3 tau for the l2 term, and tau for the Dantzig selector."""
        return Penalties(4 * self.tau, 3 * self.tau, self.tau)

    def gradient_bound(self) -> Bound:
        """Lemma 1: tau bounds the largest entry of `b - U theta` at the true weights."""
        return self._bound("The largest entry of b - U theta", self.tau, 1.0)

    def lasso_bound(
        self, kappa: Kappa = 0.0, *, norm: str = "euclidean", penalty: float | None = None
    ) -> Bound:
        """Theorem 1: `6 tau sqrt(s) / kappa`, or in the Gram norm `6 tau sqrt(s / kappa)`.

        With kappa = 0 the latter is `sqrt(6 tau)`. A `penalty` takes the place of 4 tau.
        """
        level, doubts = self._level(penalty, 4)
        return self._restricted(6 * level, kappa, norm, 6 * level).doubted(*doubts)

    def random_design_bound(
        self, kappa: Kappa, *, norm: str = "euclidean", design_delta: float = 0.05
    ) -> Bound:
        """Theorem 2: the lasso's bound at kappa / 2, where kappa is that of U's expectation.

        It needs `n >= 32 d^2 log(d / design_delta) / kappa^2`, and fails `design_delta` more often.
        """
        value, _ = _read(kappa, self.d)
        if chance(design_delta, "design_delta") + self.delta >= 1:
            raise ValueError(f"delta + design_delta must be below 1, got {design_delta} for one.")
        half = value / 2
        if isinstance(kappa, RestrictedEigenvalue):
            bound = self.lasso_bound(replace(kappa, lower=half), norm=norm)
        else:
            bound = self.lasso_bound(half, norm=norm)
        least = _ratio(32 * self.d**2 * math.log(self.d / design_delta), value**2)
        bound = replace(bound, probability=1 - self.delta - design_delta)
        return bound if self.n >= least else bound.doubted(f"it needs n >= {least:.3g}")

    def elastic_net_bound(
        self,
        kappa: Kappa = 0.0,
        *,
        norm: str = "euclidean",
        penalty: float | None = None,
        l2_penalty: float | None = None,
    ) -> Bound:
        """Theorem 3: `(6 tau + 2 l2) sqrt(s) / (kappa + l2)`, with l2 = 3 tau by default.

        "gram" is the norm of `U + l2 I`, in which the defaults give `4 sqrt(3 tau s)`.
        """
        level, doubts = self._level(penalty, 4)
        l2 = 3 * self.tau if l2_penalty is None else nonnegative_number(l2_penalty, "l2_penalty")
        return self._restricted(6 * level + 2 * l2, kappa, norm, math.inf, l2).doubted(*doubts)

    def dantzig_bound(
        self, kappa: Kappa = 0.0, *, norm: str = "euclidean", penalty: float | None = None
    ) -> Bound:
        """`4 tau sqrt(s) / kappa`, which unlike Theorem 4 applies to real bases.

        In the Gram norm it is `4 tau sqrt(s / kappa)`, or with kappa = 0 `sqrt(4 tau)`.
        """
        level, doubts = self._level(penalty, 1)
        return self._restricted(4 * level, kappa, norm, 4 * level).doubted(*doubts)

    def dantzig_isometry_bound(
        self, isometry: float | BlockConstant, orthogonality: float | BlockConstant
    ) -> Bound:
        """Theorem 4: `4 tau sqrt(s) / (1 - eps - zeta)`, for blocks of 2s, and of s by 2s."""
        s = self.sparsity
        eps, first = _read_block(isometry, (2 * s,), self.d, "isometry")
        zeta, second = _read_block(orthogonality, (s, 2 * s), self.d, "orthogonality")
        bound = self._error(_ratio(4 * self.tau * math.sqrt(s), 1 - eps - zeta), "euclidean")
        broken = () if eps + zeta < 1 else (f"eps + zeta is {eps + zeta:.3g}, not below 1",)
        return bound.doubted(*first, *second, *broken)

    def simplex_bound(
        self, kappa: Kappa = 0.0, *, norm: str = "euclidean", gap: float = 0.0
    ) -> Bound:
        """Least squares on the simplex: `2 tau sqrt(s) / kappa`.

        In the Gram norm it is `2 tau sqrt(s / kappa)`, or with kappa = 0 `sqrt(2 tau)`. It extends
        to any other weights, pruned or shrunk, through their `gap`, `2 (max(g) - g'w)`.
        """
        excess, reach = nonnegative_number(gap, "gap") / 2, self.tau * math.sqrt(self.sparsity)
        # The larger root of kappa x^2 = 2 reach x + excess, times kappa.
        root = reach + math.sqrt(reach**2 + _read(kappa, self.d)[0] * excess)
        return self._restricted(root / math.sqrt(self.sparsity), kappa, norm, 2 * self.tau + excess)

    def ridge_bound(self, penalty: float, kappa: Kappa = 0.0, *, norm: str = "euclidean") -> Bound:
        """`sqrt((d log(1 + 1 / penalty) + 2 log(1 / delta)) / n) + sqrt(penalty)`.

        That is in the norm of `U + penalty I`. Here kappa is U's least eigenvalue.
        """
        l2, (value, doubts) = nonnegative_number(penalty, "penalty"), _read(kappa, self.d)
        spread = self.d * math.log1p(_ratio(1, l2)) - 2 * math.log(self.delta)
        error = math.sqrt(spread / self.n) + math.sqrt(l2)
        if norm == "gram":
            return self._error(error, norm, l2)
        return self._error(_ratio(error, math.sqrt(value + l2)), norm, doubts=doubts)

    def minimax_rate(self) -> float:
        """`sqrt(s / n)`. No estimator's worst mean error falls faster. The constant is unknown."""
        return math.sqrt(self.sparsity / self.n)

    def rows_needed(self, error: float, kappa: Kappa, estimator: str = "simplex") -> int:
        """The least n for a Euclidean bound of `error`, by "simplex", "dantzig" or "lasso"."""
        name = one_of(estimator, ("simplex", "dantzig", "lasso"), "estimator")
        if nonnegative_number(error, "error") == 0 or _read(kappa, self.d)[0] == 0:
            raise ValueError("No number of rows is enough unless error and kappa are positive.")
        return math.ceil((getattr(replace(self, n=1), f"{name}_bound")(kappa).value / error) ** 2)

    def _level(self, penalty: float | None, multiple: int) -> tuple[float, tuple[str, ...]]:
        """The tau that a penalty stands for. The proofs need only that it is at least the sharp."""
        if penalty is None:
            return self.tau, ()
        least = multiple * replace(self, sharp=True).tau
        enough = nonnegative_number(penalty, "penalty") >= least * (1 - 1e-12)
        doubts = () if enough else (f"the penalty, {penalty:.3g}, is below {least:.3g}",)
        return max(penalty, least) / multiple, doubts

    def _restricted(
        self, factor: float, kappa: Kappa, norm: str, slow_square: float, l2: float = 0.0
    ) -> Bound:
        """From `|D|^2 <= factor sqrt(s) |D|_2` in the Gram norm, or with no kappa `slow_square`."""
        value, doubts = _read(kappa, self.d)
        curvature = math.sqrt(value + l2) if norm == "gram" else value + l2
        if norm == "gram" and curvature == 0:
            return self._error(math.sqrt(slow_square), norm)
        return self._error(_ratio(factor * math.sqrt(self.sparsity), curvature), norm, l2, doubts)

    def _error(
        self, value: float, norm: str, l2: float = 0.0, doubts: tuple[str, ...] = ()
    ) -> Bound:
        # The trivial values are the simplex's diameter, or a bound on it.
        if one_of(norm, ("euclidean", "gram"), "norm") == "euclidean":
            return self._bound("The Euclidean error", value, math.sqrt(2), doubts)
        name = f"The error in the norm of {f'U + {l2:.3g} I' if l2 else 'U'}"
        return self._bound(name, value, math.sqrt(1 + 2 * l2), doubts)

    def _bound(
        self, name: str, value: float, trivial: float, doubts: tuple[str, ...] = ()
    ) -> Bound:
        bound = Bound(name, value, 1 - self.delta, trivial, doubts)
        if self.fixed_measure:
            return bound
        return bound.doubted("the measure is not known to be fixed")


def _read(kappa: Kappa, d: int) -> tuple[float, tuple[str, ...]]:
    """The value of a constant that a bound may use, and why the bound may then be no guarantee."""
    doubts: tuple[str, ...] = ()
    if isinstance(kappa, RestrictedEigenvalue):
        _require_components(kappa, d, "kappa")
        value = kappa.lower
    elif value := nonnegative_number(kappa, "kappa"):
        doubts = ("kappa is assumed",)
    if value > 1:
        raise ValueError(
            f"kappa must be at most 1, got {value:.3g}. U is a mean over the rows, not a sum, "
            "under a probability measure."
        )
    return value, doubts


def _read_block(
    constant: float | BlockConstant, sizes: tuple[int, ...], d: int, name: str
) -> tuple[float, tuple[str, ...]]:
    if not isinstance(constant, BlockConstant):
        return nonnegative_number(constant, name), (f"the {name} constant is assumed",)
    _require_components(constant, d, name)
    given = constant.sizes
    if len(given) != len(sizes) or any(a < b for a, b in zip(given, sizes, strict=True)):
        raise ValueError(f"{name} must be for blocks of sizes {sizes} or more, got {given}.")
    return constant.value, () if constant.is_exact else (f"the {name} constant is an estimate",)


def _require_components(constant: RestrictedEigenvalue | BlockConstant, d: int, name: str) -> None:
    if constant.n_components != d:
        raise ValueError(f"{name} is that of {constant.n_components} components, but d is {d}.")


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.inf
