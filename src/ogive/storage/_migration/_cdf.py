"""How format 1's CDF estimators become format 2's."""

from ogive.storage._migration._rules import Becomes, Rule

RULES: dict[str, Rule] = {
    name: Becomes(f"cdf.{name}", renamed={"_names": "names"})
    for name in ("CDFMixture", "CDFLasso", "CDFElasticNet", "CDFDantzig", "CDFRidge")
}
