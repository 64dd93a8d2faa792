"""The loss of given components, for those who call the solvers themselves."""

from numpy.typing import ArrayLike

from ogive._checks import check_sample_weight, one_of
from ogive._estimator import check_target
from ogive.bases import Precomputed
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._sums._components import Components
from ogive.cdf._sums._statistics import Statistics
from ogive.distributions import Distribution
from ogive.measures import Lebesgue, Measure
from ogive.solvers import DenseQuadratic


def quadratic(
    components: Distribution,
    y: ArrayLike,
    measure: Measure | None = None,
    form: str | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> DenseQuadratic:
    """The loss `theta'U theta - 2 b'theta + c` of an (n, d) batch: `matrix`, `linear`, `constant`.

    `form` is "cdf", "survival", or "centred", which has b = 0 and c = 0 and equals the others where
    theta sums to one. It defaults to "cdf" under a probability measure, and else to "centred".

    >>> from ogive.distributions import Bernoulli
    >>> from ogive.measures import Uniform
    >>> loss = quadratic(Bernoulli([[0.5, 0.2]]), [0], Uniform(0, 1))
    >>> loss.matrix.round(6), loss.linear.round(6)
    (array([[0.25, 0.4 ], [0.4 , 0.64]]), array([0.5, 0.8]))
    """
    measure = measure or Lebesgue()
    forms = ("cdf", "survival", "centred") if measure.is_probability else ("centred",)
    form = one_of(form or forms[0], forms, f"Under {measure}, form")
    outcome = check_target(y, len(Precomputed()(components)))
    outcomes = GroupedOutcomes.ungrouped(outcome, check_sample_weight(sample_weight, len(outcome)))
    sums = Statistics.of(Components(Precomputed(), components), outcomes, measure, n_jobs)
    return sums.quadratic(form)
