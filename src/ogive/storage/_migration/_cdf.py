"""How format 1's CDF estimators become format 2's.

Format 1 kept no time zones, so a converted model hands times to its basis as they come.
"""

from ogive.storage._migration._rules import Becomes, Old, Rule
from ogive.storage._records import Record

_ESTIMATORS = ("CDFMixture", "CDFLasso", "CDFElasticNet", "CDFDantzig", "CDFRidge")


def _estimator(old: Old) -> Record:
    added: dict[str, dict[str, str]] = {"zones": {}} if "weights_" in old else {}
    return old.to(f"cdf.{old.kind}", renamed={"_names": "names"}, added=added)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_ESTIMATORS, _estimator),
    "cdf.Statistics": Becomes("cdf.Statistics", added={"zones": {}}),
}
