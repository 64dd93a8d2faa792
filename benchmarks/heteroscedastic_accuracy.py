"""Score the default fit on simulated regressions, beside LassoCV and ondil.

python benchmarks/heteroscedastic_accuracy.py [SCENARIO ...] [--peers LassoCV ondil] [--cache DIR]

A cell is the median over seeds of: test CRPS over the true model's / error in the mean over that of
weighted least squares told the true columns and noise.
"""

import argparse

import numpy as np
from heteroscedastic_problems import SCENARIOS, SHAPES, fit_lasso_cv, fit_ondil
from joblib import Memory
from printing import print_heading, print_row

from ogive import HeteroscedasticLasso

PEERS = {"LassoCV": fit_lasso_cv, "ondil": fit_ondil}
TEST_ROWS = 5000


class Trial:
    def __init__(self, name, shape, seed):
        scenario, rng = SCENARIOS[name], np.random.default_rng([seed, *shape])
        self.X, self.y, truth = scenario.draw(*shape, rng)
        self.new, self.outcomes, self.truth = scenario.draw(TEST_ROWS, shape[1], rng)
        count = len(scenario.slopes)
        design = np.column_stack([self.X[:, :count], np.ones(shape[0])]) / truth.std()[:, None]
        coef = np.linalg.lstsq(design, self.y / truth.std())[0]
        self.oracle_error = self.error(self.new[:, :count] @ coef[:-1] + coef[-1])

    def error(self, means):
        return np.sqrt(np.mean((means - self.truth.mean()) ** 2))

    def scores(self, predict):
        dist = predict(self.new)
        crps = dist.crps(self.outcomes).mean() / self.truth.crps(self.outcomes).mean()
        return crps, self.error(dist.mean()) / self.oracle_error


def our_scores(*case):
    trial = Trial(*case)
    model = HeteroscedasticLasso().fit(trial.X, trial.y)
    exact = model.support_.tolist() == list(range(len(SCENARIOS[case[0]].slopes)))
    shares = model.volatility_support_.size == 0, exact, not model.dense_share_
    return *trial.scores(model.predict_distribution), *shares


def peer_scores(peer, *case):
    trial = Trial(*case)
    return trial.scores(PEERS[peer](trial.X, trial.y))


def cell(scores):
    return "{:.3f} / {:.2f}".format(*np.median(scores, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--cache", help="a folder that keeps the peers' scores between runs")
    options = parser.parse_args()
    cached = Memory(options.cache, verbose=0).cache(peer_scores)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    header = ["Scenario", "T, p", "Called constant", "Exact support", "No dense part", "ogive"]
    print_heading(*header, *options.peers)
    for name in options.scenarios:
        for shape in SHAPES:
            ours = np.array([our_scores(name, shape, seed) for seed in seeds])
            shares = [f"{share:.0%}" for share in ours[:, 2:].mean(axis=0)]
            cells = [name, "{:,}, {:,}".format(*shape), *shares, cell(ours)]
            cells += [cell([cached(p, name, shape, seed) for seed in seeds]) for p in options.peers]
            print_row(*cells)


if __name__ == "__main__":
    main()
