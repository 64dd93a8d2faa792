"""Values that many rows share exactly, such as a claim of zero, and the chance of each."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from ogive._typing import Floats, Indices
from ogive.storage import storable
from ogive.tabular._experts._additive import Additive, AdditiveDesign, knot_count
from ogive.tabular._experts._ridge import Ridge
from ogive.tabular._stack import STACK, Reading, Stack
from ogive.tabular._training import Features, Training

_MOST_ATOMS = 2
_LEAST_ROWS = 15
_LEAST_SHARE = 0.04
_SPIKE = 4  # times as many rows as any value nearby
_NEARBY = 3
_NEWTON_STEPS = 8
_SUREST = 10.0  # log odds


@storable("tabular.Atom")
@dataclass
class Atom:
    """The chance of exactly `value`, which is `share` on average.

    `stack` regresses the indicator. `link` turns that, with the centre of the other outcomes, into
    log odds: where a limit censors the outcome, the centre alone tells much of the chance.
    """

    value: float
    share: float
    stack: Stack
    link: Additive

    def chance(self, features: Features, centre: Floats) -> Floats:
        indicated = self.stack.read(features, None).centres[STACK]
        return _chance(self.link, _inputs(indicated, centre, features))


def find_atoms(y: Floats) -> Floats:
    """The commonest values that stand far above their neighbours, or one of only two values."""
    values, counts = np.unique(y, return_counts=True)
    common = np.flatnonzero(counts >= max(_LEAST_ROWS, _LEAST_SHARE * len(y)))
    atoms, left = [], len(y)
    for place in common[np.argsort(-counts[common], kind="stable")][:_MOST_ATOMS]:
        nearby = np.r_[counts[max(place - _NEARBY, 0) : place], counts[place + 1 :][:_NEARBY]]
        stands_out = len(values) == 2 or counts[place] > _SPIKE * nearby.max(initial=0)
        if stands_out and left > counts[place]:
            atoms.append(values[place])
            left -= counts[place]
    return np.array(atoms)


def fit_atom(
    value: float, hits: Training, stack: Stack, reading: Reading, columns: Indices
) -> tuple[Atom, Floats]:
    """The atom, and its chance for `hits.held`: a logistic regression on the `columns`."""
    held = hits.held_out_table()
    stack.learn_weights(reading, stack.scale.forward(held.y), held.weights)
    stack.keep(set())
    unused = np.zeros(len(held.y))
    inputs = _inputs(unused, unused, held.features)
    design = AdditiveDesign(inputs, columns + 2, knot_count(len(held.y)) // 3)
    share = float(np.average(hits.y, weights=hits.weights))
    link = design.expert(_logistic(design, held, share), extrapolate=False)
    return Atom(value, share, stack, link), _chance(link, inputs)


def _logistic(design: AdditiveDesign, hits: Training, share: float) -> Floats:
    """Penalised logistic regression by Newton's method, which learns the penalties as it goes."""

    def loss(coef: Floats, penalties: Floats) -> float:
        odds = design.matrix @ coef
        deviance = 2 * hits.weights @ (np.logaddexp(0, odds) - hits.y * odds)
        return float(deviance + penalties @ coef**2)

    coef = np.zeros(len(design.groups))
    coef[0] = logit(np.clip(share, 1e-4, 1 - 1e-4))
    for _ in range(_NEWTON_STEPS):
        odds = design.matrix @ coef
        chance = expit(odds)
        variance = np.maximum(chance * (1 - chance), 1e-4)
        response = odds + (hits.y - chance) / variance
        ridge = Ridge(design.matrix, replace(hits, y=response, weights=hits.weights * variance))
        penalties = ridge.learn_penalties(design.groups, noise=1.0)
        step = ridge.coefficients(penalties) - coef
        # A full step overshoots when few rows are on one side.
        tried = (coef + fraction * step for fraction in (1, 0.5, 0.2, 0.05, 0))
        coef = min(tried, key=partial(loss, penalties=penalties))
    return coef


def _inputs(indicated: Floats, centre: Floats, features: Features) -> Features:
    return np.column_stack([indicated, np.arcsinh(centre), features]).astype(np.float32)


def _chance(link: Additive, inputs: Features) -> Floats:
    return expit(np.clip(link.predict(inputs), -_SUREST, _SUREST))
