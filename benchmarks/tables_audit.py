"""Check DistributionRegressor's promises, with its defaults, on real tables.

    python benchmarks/tables_audit.py [--tables 100] [--only TEXT] [--out results.csv]

real_tables.py has the rule that picks the tables. Each is split at random, 70% to train on and 30%
to test. A check gives a figure, and the most that the promise and chance together allow.
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from real_tables import real_tables
from scipy.stats import norm

from ogive import DistributionRegressor
from ogive.distributions import Samples
from ogive.report import evaluate

# Where chance plays a part, a right model fails about one check in a thousand.
DEVIATES = norm.isf(0.001)
SHUFFLED_ROWS = 400


@dataclass
class Trial:
    """A model, the rows that it was fitted on, and new ones."""

    model: object
    X: pd.DataFrame
    y: np.ndarray
    new: pd.DataFrame
    truth: np.ndarray

    @classmethod
    def of(cls, case):
        n = round(0.7 * len(case.y))
        model = DistributionRegressor(n_jobs=1).fit(case.X[:n], case.y[:n])
        return cls(model, case.X[:n], case.y[:n], case.X[n:], case.y[n:])

    @cached_property
    def dist(self):
        return self.model.predict_distribution(self.new)

    @cached_property
    def noise(self):
        """The standard error of a mean, for each unit of spread. Both sets of rows add to it."""
        return np.sqrt(1 / len(self.y) + 1 / len(self.truth))

    @cached_property
    def trifle(self):
        """A difference too small to matter. Some outcomes are exact functions of their columns."""
        return 1e-3 * self.y.std()

    @cached_property
    def strongest(self):
        """The columns that move the prediction, the most first."""
        return list(self.model.effects())

    def missed(self, dist, coverage):
        """The share of new outcomes outside the central interval. An atom counts in part."""
        ends = (1 - coverage) / 2, (1 + coverage) / 2
        top, jump = dist.cdf(self.truth), np.maximum(dist.mass(self.truth), 1e-12)
        inside = np.clip(np.minimum(top, ends[1]) - np.maximum(top - jump, ends[0]), 0, None) / jump
        close = abs(dist.quantiles(ends) - self.truth[:, None]).max(axis=1) < self.trifle
        return float(np.mean(np.where(close, 0, 1 - inside)))

    def allowed_misses(self, share):
        return share + DEVIATES * np.sqrt(share * (1 - share)) * self.noise


def honest(trial):
    """New rows' CRPS over the one that the model reports."""
    losses, claimed = trial.dist.crps(trial.truth), trial.model.scores_.crps + trial.trifle
    return losses.mean() / claimed, 1.05 + DEVIATES * losses.std() * trial.noise / claimed


def honest_when_shuffled(trial):
    """The skill claimed on shuffled outcomes, which chance moves by about 0.2 / sqrt(n)."""
    y = np.random.default_rng(0).permutation(trial.y)[:SHUFFLED_ROWS]
    scores = DistributionRegressor(n_jobs=1).fit(trial.X[:SHUFFLED_ROWS], y).scores_
    return (1 - scores.crps / scores.baseline_crps if scores else 0.0), 1 / np.sqrt(len(y))


def calibrated_at_90(trial):
    """The share of outcomes outside the 90% interval."""
    return trial.missed(trial.dist, 0.9), trial.allowed_misses(0.1)


def calibrated_at_99(trial):
    """The share outside the 99% interval. One row more is allowed, as so few are expected."""
    return trial.missed(trial.dist, 0.99), trial.allowed_misses(0.01) + 1 / len(trial.truth)


def balanced(trial):
    """The gap between the totals of means and of outcomes on the training rows, as a share."""
    return abs(np.sum(trial.model.predict(trial.X) - trial.y)) / abs(trial.y).sum(), 0.02


def balanced_by_decile(trial):
    """The worst tenth's gap on new rows, past 2% of its outcomes, in standard errors."""
    tenths = evaluate(trial.model, trial.new, trial.truth, by={"": 0 * trial.truth}).by_decile
    gaps = abs(tenths.actual - tenths.expected) - 0.02 * abs(tenths.actual) - trial.trifle
    errors = tenths.error * trial.noise * np.sqrt(len(trial.truth))
    return float(np.max(gaps / np.maximum(errors, 1e-300))), norm.isf(0.001 / 20)


def sane_tails(trial):
    """The rows' mean 99% CVaR over that of all outcomes together, both measured from the mean."""
    outcomes = np.r_[trial.y, trial.truth]
    pooled, centre = Samples(outcomes), outcomes.mean()
    reach = pooled.cvar(0.99) - centre
    error = np.maximum(outcomes - pooled.ppf(0.99), 0).std() / 0.01 / np.sqrt(len(outcomes))
    return (trial.dist.cvar(0.99).mean() - centre) / reach, 1.1 + DEVIATES * error / reach


def nothing_impossible(trial):
    """How many new outcomes had no probability."""
    return int(np.count_nonzero(~(trial.dist.logpdf(trial.truth) > -np.inf))), 0


def humble_about_blanks(trial):
    """The share outside the 90% interval, once the strongest column that had no blank is blank."""
    if not (full := [name for name in trial.strongest if trial.X[name].notna().all()]):
        return np.nan, np.nan
    hidden = trial.new.assign(**{full[0]: None})
    return trial.missed(trial.model.predict_distribution(hidden), 0.9), trial.allowed_misses(0.15)


def humble_about_labels(trial):
    """The same, once the strongest category has a label that training never saw."""
    kinds = trial.model.column_kinds_
    if not (labelled := [name for name in trial.strongest if kinds[name] == "category"]):
        return np.nan, np.nan
    hidden = trial.new.assign(**{labelled[0]: "never seen"})
    return trial.missed(trial.model.predict_distribution(hidden), 0.9), trial.allowed_misses(0.15)


def humble_past_the_range(trial):
    """The spread at an end of the strongest number's range, over that a whole range beyond it.

    The better end counts, since an outcome that nears its bound may rightly narrow.
    """
    kinds = trial.model.column_kinds_
    if not (numbers := [name for name in trial.strongest[:1] if kinds[name] == "number"]):
        return np.nan, np.nan
    low, high = trial.X[numbers[0]].min(), trial.X[numbers[0]].max()

    def spread(value):
        rows = trial.new[:100].assign(**{numbers[0]: value})
        return trial.model.predict_distribution(rows).std().mean()

    ends = (low, 2 * low - high), (high, 2 * high - low)
    return min(spread(end) / max(spread(far), 1e-300) for end, far in ends), 0.999


CHECKS = (
    *(honest, honest_when_shuffled, calibrated_at_90, calibrated_at_99),
    *(balanced, balanced_by_decile, sane_tails, nothing_impossible),
    *(humble_about_blanks, humble_about_labels, humble_past_the_range),
)


def audit(case):
    """Each check's (figure, most allowed). Both are NaN where the table has no column for it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # unfamiliar rows are asked for on purpose
        warnings.simplefilter("error", RuntimeWarning)
        trial = Trial.of(case)
        return {check.__name__: check(trial) for check in CHECKS}


def broken(results):
    """The checks that fail. A figure that is NaN fails, unless the check did not apply."""
    return {
        name: (figure, most)
        for name, (figure, most) in results.items()
        if not (np.isnan(most) or figure <= most)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--only", default="", help="keep tables whose name holds this")
    parser.add_argument("--out", help="write every figure to this CSV file")
    options = parser.parse_args()
    rows, start = [], time.process_time()
    for case in real_tables(options.tables):
        if options.only not in case.name:
            continue
        try:
            results = audit(case)
        except Exception as error:
            print(f"{case.name}: {error!r:.200}", flush=True)
            results = {"runs": (1, 0)}
        faults = broken(results)
        for name, (figure, most) in faults.items():
            print(f"{case.name}: {name} {figure:.3g}, over {most:.3g}", flush=True)
        rows += [(case.name, name, *pair, name in faults) for name, pair in results.items()]
    table = pd.DataFrame(rows, columns=["table", "check", "figure", "most", "broken"])
    if options.out:
        table.to_csv(options.out, index=False)
    checks = table.dropna(subset="most").groupby("check", sort=False)
    print(
        checks.agg(tables=("broken", "size"), broken=("broken", "sum"), median=("figure", "median"))
    )
    failed = table.groupby("table")["broken"].any()
    seconds = time.process_time() - start
    print(f"{failed.sum()} of {len(failed)} tables break a promise ({seconds:.0f} CPU seconds).")


if __name__ == "__main__":
    main()
