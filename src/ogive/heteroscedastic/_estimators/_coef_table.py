"""The table of coefficients: its options, and its form."""

from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from ogive._checks import chance, count
from ogive._estimator import format_table
from ogive._typing import Floats, Indices
from ogive.columns import is_table, native_columns, suggestion
from ogive.crossfit import group_codes
from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._estimators._observations import Observations
from ogive.heteroscedastic._fitting._inference import INTERCEPT, Dependence, fits_together, infer

_MOST_LINES = 60


class CoefTable(dict[str, Any]):
    """Columns by name, as any library's `DataFrame` takes them, which print as a table.

    They are "term", "estimate", "std_error", "df", "lower", "upper", "p_value" and "selected".
    """

    def __repr__(self) -> str:
        shown = np.arange(len(self["term"]))
        if shown.size > _MOST_LINES:
            shown = np.sort(np.lexsort([self["p_value"], ~self["selected"]])[:_MOST_LINES])
        *figures, selected = self.values()
        rows = [[*(each[i] for each in figures), "yes" if selected[i] else ""] for i in shown]
        hidden = len(selected) - shown.size
        rest = f"\n... and {hidden:,} terms with larger p-values" if hidden else ""
        return format_table(list(self), rows) + rest


def coef_table(
    data: Data,
    scales: Floats,
    names: list[str],
    selected: Indices,
    terms: Any,
    coverage: float,
    dependence: Dependence | None,
) -> CoefTable:
    """The table for the named `terms`, or for all, of a fit whose rows had these `scales`."""
    tail = (1 - chance(coverage, "coverage")) / 2
    places = {name: place for place, name in enumerate(names)}
    wanted = list(range(len(names)))
    if data.intercept and fits_together(data, selected):
        places["(intercept)"], wanted = INTERCEPT, [*wanted, INTERCEPT]
    if terms is not None:
        asked = [terms] if isinstance(terms, str) else list(terms)
        if unknown := [name for name in asked if name not in places]:
            hint = suggestion(str(unknown[0]), list(places))
            raise ValueError(f"terms has {unknown[0]!r}, which is not in term_names_.{hint}")
        if not asked:
            raise ValueError("terms is empty. Name at least one of term_names_.")
        wanted = [places[name] for name in asked]
    index = np.array(wanted, np.intp)
    estimates, errors, freedom = infer(data, scales, selected, index, dependence)
    reach = -stdtrit(freedom, tail) * errors
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        p_values = 2 * stdtr(freedom, -np.abs(estimates / errors))
    return CoefTable(
        term=["(intercept)" if j == INTERCEPT else names[j] for j in wanted],
        estimate=estimates,
        std_error=errors,
        df=freedom,
        lower=estimates - reach,
        upper=estimates + reach,
        p_value=p_values,
        selected=np.isin(index, [*selected, INTERCEPT]),
    )


def read_dependence(rows: Observations, clusters: Any, lags: Any) -> Dependence | None:
    """Check the options `clusters` and `lags`."""
    if clusters is not None and lags is not None:
        raise ValueError("Pass clusters or lags, not both. A cluster allows for any lag within it.")
    if lags is not None:
        return Dependence(np.flatnonzero(rows.kept), count(lags, "lags", 0))
    if clusters is None:
        return None
    if isinstance(clusters, str) and is_table(rows.X):
        codes = group_codes(native_columns(rows.X, [clusters])[0])
    elif np.shape(clusters) == rows.kept.shape:
        codes = group_codes(clusters)[rows.kept]
    else:
        raise ValueError(
            f"clusters must be a column's name, or a label for each of {rows.kept.size:,} rows, "
            f"got shape {np.shape(clusters)}."
        )
    codes = np.unique(codes, return_inverse=True)[1]
    if not codes.any():
        raise ValueError("clusters must have at least two labels on rows with weight, got one.")
    return Dependence(codes)
