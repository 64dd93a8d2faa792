"""Check the intervals and p-values of `coef_table` on simulated regressions.

python benchmarks/heteroscedastic_inference.py [--runs N]

Neighbouring columns have correlation 0.7, and the sd is exp(0.7 x) for the sixth. Of the 20 terms
checked, the first five have effects, and the rest are the zeros nearest to them.
"""

import argparse

import numpy as np
from heteroscedastic_problems import SLOPES, Scenario
from printing import print_heading, print_row
from scipy.stats import kstest

from ogive import HeteroscedasticLasso, SqrtLasso

# The weak effects are too small to be selected reliably, which is what undoes a naive refit.
EFFECTS = {"strong": tuple(SLOPES), "weak": (1.0, -0.3, 0.2, 0.15, 0.1)}
SHAPES = ((500, 100), (200, 150), (300, 1000))
TERMS = [f"x{j}" for j in range(20)]


def trial(kind, slopes, shape, seed):
    """Whether each term's 95% interval holds the truth, and its p-value."""
    scenario = Scenario(correlation=0.7, slopes=slopes)
    X, y, _ = scenario.draw(*shape, np.random.default_rng([seed, *shape]))
    table = kind(n_jobs=1).fit(X, y).coef_table(terms=TERMS)
    truth = np.pad(slopes, (0, len(TERMS) - len(slopes)))
    return (table["lower"] <= truth) & (truth <= table["upper"]), table["p_value"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = range(parser.parse_args().runs)
    print_heading(
        "Estimator", "Effects", "T, p", "Nonzero", "Zero", "p < 0.05", "p < 0.5", "Kolmogorov"
    )
    for kind in (HeteroscedasticLasso, SqrtLasso):
        for name, slopes in EFFECTS.items():
            for shape in SHAPES:
                covered, p = np.array([trial(kind, slopes, shape, s) for s in runs]).swapaxes(0, 1)
                nulls = p[:, 5:].ravel()
                shares = covered[:, :5], covered[:, 5:], nulls < 0.05, nulls < 0.5
                cells = [kind.__name__, name, "{:,}, {:,}".format(*shape)]
                cells += [f"{share.mean():.1%}" for share in shares]
                cells.append(f"{kstest(nulls, 'uniform').statistic:.3f}")
                print_row(*cells)


if __name__ == "__main__":
    main()
