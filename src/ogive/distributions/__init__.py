"""Immutable batches of distributions, which slice and broadcast as arrays do."""

from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._distribution import cell_cost as cell_cost
from ogive.distributions._base._distribution import expected_excess as expected_excess
from ogive.distributions._base._distribution import is_polyline as is_polyline
from ogive.distributions._base._tails import Bounds as Bounds
from ogive.distributions._base._tails import Polyline as Polyline
from ogive.distributions._batch import Parameter
from ogive.distributions._batch import compact as compact
from ogive.distributions._batch import spread as spread
from ogive.distributions._batch import unchecked as unchecked
from ogive.distributions._checks import finite as finite
from ogive.distributions._checks import probabilities as probabilities
from ogive.distributions._checks import random_generator as random_generator
from ogive.distributions._checks import require_distribution as require_distribution
from ogive.distributions._families._censored import Censored
from ogive.distributions._families._counts import NegativeBinomial, Poisson
from ogive.distributions._families._location_scale import LocationScale
from ogive.distributions._families._piecewise import Merged as Merged
from ogive.distributions._families._piecewise import Quantiles
from ogive.distributions._families._positive import Gamma, LogNormal
from ogive.distributions._families._rounded import Rounded
from ogive.distributions._families._rounded import nearest as nearest
from ogive.distributions._families._samples import Bernoulli, Samples
from ogive.distributions._families._scipy import from_scipy
from ogive.distributions._families._student import StudentT
from ogive.distributions._families._symmetric import Laplace, Logistic, Normal
from ogive.distributions._families._warped import Pinned as Pinned
from ogive.distributions._families._warped import Warped as Warped
from ogive.distributions._kernels._fast_normal import normal_cdf as normal_cdf
from ogive.distributions._kernels._fast_normal import normal_excess as normal_excess
from ogive.distributions._kernels._polyline import add_cramer_distances as add_cramer_distances
from ogive.distributions._kernels._polyline import frozen as frozen
from ogive.distributions._mixtures._joined import Joined, concatenate, stack
from ogive.distributions._mixtures._mixture import Mixture
from ogive.distributions._standard_forms import Form as Form
from ogive.distributions._standard_forms import Standardised as Standardised
from ogive.distributions._standard_forms import by_family as by_family
from ogive.distributions._standard_forms import has_excess_formula as has_excess_formula
from ogive.distributions._standard_forms import standardised as standardised
from ogive.distributions._total import total as total

__all__ = [
    "Bernoulli",
    "Censored",
    "Distribution",
    "Gamma",
    "Joined",
    "Laplace",
    "LocationScale",
    "LogNormal",
    "Logistic",
    "Mixture",
    "NegativeBinomial",
    "Normal",
    "Parameter",
    "Poisson",
    "Quantiles",
    "Rounded",
    "Samples",
    "StudentT",
    "concatenate",
    "from_scipy",
    "stack",
]
