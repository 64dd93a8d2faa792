"""The additive model, plus the interactions of two features that ScHeL finds in its errors."""

from typing import ClassVar

import numpy as np

from ogive._typing import Floats, Indices
from ogive.crossfit import LogLoss, Loss, SquaredError, Training
from ogive.tabular._experts._additive import AdditiveSplines
from ogive.tabular._experts._penalised import PenalisedExpert, WeightedDesign
from ogive.tabular._experts._screening import marginal_evidence, select_groups, thinned
from ogive.tabular._predictors import Interactions, PairProducts

_MOST_FEATURES = 12
_MOST_PAIRS = 30
_TERM_GROUPS = [0, 1, 1, 2]  # line by line, the two lines by a square, and square by square


class PairwiseSplines(PenalisedExpert):
    """Not worth fitting if no pair stands out from the noise."""

    losses: ClassVar[tuple[type[Loss], ...]] = (SquaredError, LogLoss)

    def __init__(self, training: Training) -> None:
        additive, self.products = self.choose(training)
        self.additive = additive.design
        if not self.is_worth_fitting:
            return
        matrix = np.hstack([self.additive.matrix, self.products(training.features)])
        added = self.additive.groups.max() + 1 + np.tile(_TERM_GROUPS, self.products.pairs.shape[1])
        super().__init__(
            training, WeightedDesign(matrix, training.weights), np.r_[self.additive.groups, added]
        )

    def choose(self, training: Training) -> tuple[AdditiveSplines, PairProducts]:
        """The additive fit, and the pairs to add to it."""
        additive = training.shared(AdditiveSplines, by_target=True)
        return additive, PairProducts(_select_pairs(additive))

    @property
    def is_worth_fitting(self) -> bool:
        return self.products.pairs.size > 0

    def predictor(self, coef: Floats) -> Interactions:
        split = len(self.additive.groups)
        return Interactions(self.additive.splines(coef[:split]), self.products, coef[split:])


def _select_pairs(additive: AdditiveSplines) -> Indices:
    data, live = additive.training, additive.training.live
    evidence = marginal_evidence(data.features[live], data.y[live], data.weights[live])
    ranked = np.argsort(-evidence, kind="stable")[:_MOST_FEATURES]
    pairs = ranked[np.array(np.triu_indices(len(ranked), 1))]
    if not pairs.size:
        return pairs
    rows = live[thinned(len(live), len(_TERM_GROUPS) ** 2 * pairs.shape[1])]
    scores = (additive.design.matrix @ additive.coef)[rows]
    response, curvature = data.loss.newton(data.y[rows], scores)
    products, errors = PairProducts(pairs)(data.features[rows]), curvature * (response - scores)
    chosen = select_groups(products, len(_TERM_GROUPS), errors, data.weights[rows])
    return pairs[:, chosen[:_MOST_PAIRS]]
