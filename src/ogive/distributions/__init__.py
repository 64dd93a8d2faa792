"""Immutable batches of distributions, which slice and broadcast as arrays do."""

from ogive.distributions._base import Bounds as Bounds
from ogive.distributions._base import Distribution
from ogive.distributions._base import Polyline as Polyline
from ogive.distributions._batch import Parameter as Parameter
from ogive.distributions._batch import compact as compact
from ogive.distributions._censored import Censored
from ogive.distributions._checks import one_of_ours as one_of_ours
from ogive.distributions._checks import probabilities as probabilities
from ogive.distributions._checks import random_generator as random_generator
from ogive.distributions._counts import NegativeBinomial, Poisson
from ogive.distributions._fast_normal import normal_cdf as normal_cdf
from ogive.distributions._fast_normal import normal_excess as normal_excess
from ogive.distributions._joined import Joined, concatenate, stack
from ogive.distributions._location_scale import LocationScale
from ogive.distributions._mixture import Mixture
from ogive.distributions._piecewise import Merged as Merged
from ogive.distributions._piecewise import Quantiles
from ogive.distributions._polyline import cramer_distance as cramer_distance
from ogive.distributions._polyline import frozen as frozen
from ogive.distributions._positive import Gamma, LogNormal
from ogive.distributions._samples import Bernoulli, Samples
from ogive.distributions._scipy import from_scipy
from ogive.distributions._student import StudentT
from ogive.distributions._symmetric import Laplace, Logistic, Normal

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
    "Poisson",
    "Quantiles",
    "Samples",
    "StudentT",
    "concatenate",
    "from_scipy",
    "stack",
]
