"""The table model of right-censored times: its grid, its experts, and the mixture of them.

Only what is fitted is imported here, since prediction loads no learner. `_learning` has the fit.
"""

from ogive.tabular._survival._model import SurvivalModel, SurvivalScores

__all__ = ["SurvivalModel", "SurvivalScores"]
