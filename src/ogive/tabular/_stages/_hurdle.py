"""Learn the chance of a spike: the hurdle of a hurdle model."""

from dataclasses import replace

import numpy as np

from ogive._typing import Floats, Indices
from ogive.crossfit import LogLoss, Training
from ogive.tabular._model import STACK, Spike
from ogive.tabular._stages._race import Race
from ogive.tabular._stages._stacking import Stacking

_PRIOR_ROWS = 0.1  # on each side, so that no chance is 0 or 1 where a fold sees only one side


def hurdle_training(training: Training, shares: Floats) -> tuple[Training, tuple[float, float]]:
    """The rows with the share of each that is the spike's, and the least and greatest chance."""
    least = _PRIOR_ROWS / (training.size + 2 * _PRIOR_ROWS)
    hits = np.clip(shares, least, 1 - least)
    return replace(training, y=hits, outcomes=hits, loss=LogLoss()), (least, 1 - least)


def fit_spike(value: float, share: float, race: Race) -> tuple[Spike, Indices, Floats]:
    """Stack a finished race. Returns the spike, some rows, and their out-of-fold chances."""
    hits, later = race.training, race.training.next_stage()
    Stacking(race.stack, race.predictions, later, race.lines)
    race.stack.draw_levels.clear()
    race.stack.keep(set())
    spike = Spike(value, share, race.stack)
    chances = race.stack.target.backward(race.predictions.locations[STACK])
    return spike, hits.folds.tested[later.folds.tested], chances[later.folds.tested]
