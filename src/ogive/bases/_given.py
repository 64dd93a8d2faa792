"""Bases that learn nothing."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from ogive._typing import Indices, Rows
from ogive.bases._contract import Basis, evaluate, takes_components
from ogive.distributions import Distribution
from ogive.storage import options, schema


@schema("bases.Precomputed", **options("names"))
class Precomputed(BaseEstimator):
    """The basis for components that exist already: `X` is the (n, d) batch itself.

    >>> from ogive import CDFMixture
    >>> from ogive.distributions import Normal
    >>> forecasts = Normal([[0.0, 5.0], [1.0, 7.0], [2.0, 9.0]], 1.0)
    >>> model = CDFMixture(Precomputed(["good", "poor"])).fit(forecasts, [0.0, 1.0, 2.0])
    >>> model.weights_
    array([1., 0.])
    """

    def __init__(self, names: Sequence[str] | None = None) -> None:
        self.names = names

    def __call__(self, X: Distribution, components: Indices | None = None) -> Distribution:
        if not isinstance(X, Distribution) or X.ndim != 2:
            got = f"shape {X.shape}" if isinstance(X, Distribution) else type(X).__name__
            raise TypeError(
                f"With Precomputed, X must be an (n, d) batch of distributions, got {got}."
            )
        return X if components is None else X[:, components]


class Named(BaseEstimator):
    """A function as a basis, with a name for each of its components.

    >>> from ogive.distributions import Normal
    >>> Named(lambda X: Normal(X, [1.0, 3.0]), ["narrow", "wide"])([[0.0]]).std()
    array([[1., 3.]])
    """

    def __init__(self, function: Basis, names: Sequence[str]) -> None:
        self.function = function
        self.names = names

    @property
    def takes_components(self) -> bool:
        """Whether asking for some components saves any work."""
        return takes_components(self.function)

    def __call__(self, X: Rows, components: Indices | None = None) -> Distribution:
        return evaluate(self.function, X, components)
