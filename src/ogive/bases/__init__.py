"""Ready bases. A basis is any function from n rows to an (n, d) batch of distributions."""

from ogive.bases._contract import VALUES_PER_CALL as VALUES_PER_CALL
from ogive.bases._contract import Basis as Basis
from ogive.bases._contract import component_names as component_names
from ogive.bases._contract import evaluate as evaluate
from ogive.bases._contract import is_same_basis as is_same_basis
from ogive.bases._contract import takes_components as takes_components
from ogive.bases._cross_fitted import CrossFitted
from ogive.bases._given import Named, Precomputed
from ogive.bases._grid import LocationScaleGrid

__all__ = ["CrossFitted", "LocationScaleGrid", "Named", "Precomputed"]
