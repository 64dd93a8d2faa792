"""The table model of right-censored times: its grid, its experts, and the mixture of them."""

from ogive.tabular._survival._fitting import fit_survival, risk_scores
from ogive.tabular._survival._model import SurvivalModel, SurvivalScores

__all__ = ["SurvivalModel", "SurvivalScores", "fit_survival", "risk_scores"]
