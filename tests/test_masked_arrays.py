"""A masked value is missing. The number that lies under the mask is never read."""

import numpy as np
import pytest

from ogive import CDFMixture, measures, metrics
from ogive import distributions as d

MASKED = np.ma.array([0.1, 0.5, 0.9], mask=[False, True, False])
PLAIN = MASKED.data
DIST = d.Normal(PLAIN)

CALLS = {
    "loc": d.Normal,
    "scale": lambda v: d.Laplace(0, v),
    "df": d.StudentT,
    "lognormal": d.LogNormal,
    "gamma": d.Gamma,
    "poisson": d.Poisson,
    "size": lambda v: d.NegativeBinomial(1, v),
    "bernoulli": d.Bernoulli,
    "levels": lambda v: d.Quantiles(v, PLAIN),
    "quantiles": lambda v: d.Quantiles(PLAIN, v),
    "samples": d.Samples,
    "sample weights": lambda v: d.Samples(PLAIN, v),
    "mixture weights": lambda v: d.Mixture(DIST, v),
    "bound": lambda v: d.Censored(DIST, v),
    "grid": lambda v: d.Rounded(DIST, v),
    "affine": DIST.affine,
    "marginal": DIST.marginal,
    "ppf": DIST.ppf,
    "cvar": DIST.cvar,
    "reference": DIST.prospect_value,
    "crps": lambda v: metrics.crps(v, DIST),
    "log score": lambda v: metrics.log_score(v, DIST),
    "pit": lambda v: metrics.pit(v, DIST),
    "predicted quantiles": lambda v: metrics.pinball_loss(PLAIN, v, 0.5),
    "intervals": lambda v: metrics.coverage(PLAIN, np.ma.column_stack([v, v + 1])),
    "nodes": measures.Discrete,
    "masses": lambda v: measures.Discrete(PLAIN, v),
    "y": lambda v: CDFMixture(d.Normal).fit(PLAIN[:, None], v),
    "X": lambda v: CDFMixture(d.Normal).fit(v[:, None], PLAIN),
    "X of integers": lambda v: CDFMixture(d.Normal).fit(v[:, None].astype(int), PLAIN),
    "X of draws": lambda v: CDFMixture(d.Samples).fit(v[:, None, None], PLAIN),
    "sample_weight": lambda v: CDFMixture(d.Normal).fit(PLAIN[:, None], PLAIN, v),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_masked_value_is_refused(name):
    CALLS[name](np.ma.array(PLAIN))
    with pytest.raises(ValueError, match=r"(?i)nan|missing"):
        CALLS[name](MASKED)


@pytest.mark.parametrize("method", ["cdf", "sf", "mass", "logpdf", "crps"])
def test_a_masked_argument_gives_nan(method):
    found, plain = getattr(DIST, method)(MASKED), getattr(DIST, method)(PLAIN)
    np.testing.assert_allclose(found, [plain[0], np.nan, plain[2]], rtol=1e-14)
