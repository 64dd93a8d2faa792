"""The schemas of distributions and measures, which sit below storage and cannot declare their own.

A parameter has length 1 on each axis of the batch's `shape` along which it is shared.
"""

from ogive import distributions, measures

_Table = dict[str, tuple[type, dict[str, str]]]
_BATCH = "distributions.Distribution"


def _arrays(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "float[...]")


def _numbers(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "float")


BASES: _Table = {
    _BATCH: (distributions.Distribution, {"shape": "tuple[int, ...]"}),
    "measures.Measure": (measures.Measure, {}),
}

KINDS: _Table = {
    "distributions.Bernoulli": (distributions.Bernoulli, _arrays("p")),
    "distributions.Censored": (distributions.Censored, {"dist": _BATCH, **_arrays("low", "high")}),
    "distributions.Gamma": (distributions.Gamma, _arrays("concentration", "scale")),
    "distributions.Joined": (
        distributions.Joined,
        {"members": f"list[{_BATCH}]", "owners": "int[:]", "axis": "int"},
    ),
    "distributions.Laplace": (distributions.Laplace, _arrays("loc", "scale")),
    "distributions.LocationScale": (
        distributions.LocationScale,
        {"standard": _BATCH, **_arrays("loc", "scale")},
    ),
    "distributions.LogNormal": (distributions.LogNormal, _arrays("log_loc", "log_scale")),
    "distributions.Logistic": (distributions.Logistic, _arrays("loc", "scale")),
    "distributions.Merged": (distributions.Merged, _arrays("x", "p")),
    "distributions.Mixture": (distributions.Mixture, {"components": _BATCH, **_arrays("weights")}),
    "distributions.NegativeBinomial": (distributions.NegativeBinomial, _arrays("rate", "size")),
    "distributions.Normal": (distributions.Normal, _arrays("loc", "scale")),
    "distributions.Pinned": (distributions.Pinned, _arrays("centre")),
    "distributions.Poisson": (distributions.Poisson, _arrays("rate")),
    "distributions.Quantiles": (
        distributions.Quantiles,
        {"levels": "float[:]", **_arrays("values")},
    ),
    "distributions.Rounded": (distributions.Rounded, {"unrounded": _BATCH, **_arrays("grid")}),
    "distributions.Samples": (distributions.Samples, _arrays("values", "weights")),
    "distributions.StudentT": (distributions.StudentT, _arrays("df", "loc", "scale")),
    "distributions.Warped": (
        distributions.Warped,
        {"latent": _BATCH, **dict.fromkeys(("points", "values", "slopes"), "float[:]")},
    ),
    "measures.Discrete": (measures.Discrete, {"nodes": "float[:]", "weights": "float[:]"}),
    "measures.Gaussian": (measures.Gaussian, _numbers("loc", "scale")),
    "measures.Lebesgue": (measures.Lebesgue, {}),
    "measures.LowerTail": (measures.LowerTail, _numbers("threshold", "scale")),
    "measures.Uniform": (measures.Uniform, _numbers("low", "high")),
    "measures.UpperTail": (measures.UpperTail, _numbers("threshold", "scale")),
}
