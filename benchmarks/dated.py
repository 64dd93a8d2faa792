"""DistributionRegressor, with its defaults, on the later rows of real dated tables.

    python benchmarks/dated.py [--half test] [--out new.csv] [--against old.csv] [--shuffled]

dated_tables.py has the rule that picks the tables. Each is cut twice, after 60% and after 80% of
its dates, and forecast for a quarter as many dates again. The first quarter of those are "near".
With `--shuffled`, the rows of each table that has other columns get random dates, which then mean
nothing, and its CRPS is divided by that of a fit without them.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from dated_tables import dated_tables
from measuring import cpu_timed

from ogive import DistributionRegressor
from ogive.metrics import pit

CUTS = (0.6, 0.8)
FORMS = {
    "dated": lambda X: X,
    "year as a number": lambda X: X.assign(when=X.when.dt.year),
    "no date": lambda X: X.drop(columns="when"),
}


def trial(case, cut, form):
    """The scores of one fit, for the near rows and for the far ones."""
    X, places = FORMS[form](case.X), case.X.when.rank(method="dense").to_numpy() - 1
    end = int(cut / 0.8 * (places[-1] + 1))
    start = int(0.8 * end)
    train, test = places < start, (start <= places) & (places < end)
    model, seconds = cpu_timed(DistributionRegressor(n_jobs=1).fit, X[train], case.y[train])
    dist, y = model.predict_distribution(X[test]), case.y[test]
    surprise = np.abs(pit(y, dist) - 0.5)  # an atom counts in part
    rows = pd.DataFrame({"in 90%": surprise <= 0.45, "in 99%": surprise <= 0.495})
    horizon = np.where(places[test] <= start + (end - start - 1) // 4, "near", "far")
    scores = rows.assign(crps=dist.crps(y), horizon=horizon).groupby("horizon").mean()
    labels = {"table": case.name, "kind": case.kind, "cut": cut, "form": form}
    return scores.reset_index().assign(**labels, seconds=seconds)


def forwards(cases, against):
    results = pd.concat(
        trial(case, cut, form)
        for case in cases
        for cut in CUTS
        for form in ["dated", "year as a number"][: 1 + (case.kind == "years")]
    )
    return results if against is None else compared(results, pd.read_csv(against), "form")


def shuffled(cases):
    cases = [case for case in cases if case.X.shape[1] > 1]
    for case in cases:
        order = np.random.default_rng(0).permutation(len(case.y))
        case.X, case.y = case.X.iloc[order].assign(when=case.X.when.to_numpy()), case.y[order]
    forms = "dated", "no date"
    return compared(*(pd.concat(trial(case, CUTS[-1], form) for case in cases) for form in forms))


def compared(results, others, *keys):
    keys = ["table", "cut", "horizon", *keys]
    other = others.set_index(keys).crps.rename("other")
    return results.join(other, on=keys).eval("ratio = crps / other")


def summary(rows):
    figures = {"cases": len(rows), **rows[["in 90%", "in 99%", "seconds"]].mean()}
    figures |= {f"under {low:.0%}": (rows["in 90%"] < low).sum() for low in (0.7, 0.5)}
    if "ratio" in rows:
        figures["CRPS ratio"] = np.exp(np.log(rows.ratio).mean())
    return pd.Series(figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["development", "test"], default="test")
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--out", help="a CSV file for each case's scores")
    parser.add_argument("--against", help="such a file from another version, to divide CRPS by")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    cases = [case for case in dated_tables() if case.half == options.half]
    results = shuffled(cases) if options.shuffled else forwards(cases, options.against)
    if options.out:
        results.to_csv(options.out, index=False)
    for by in (["form"], ["form", "horizon"], ["form", "kind"]):
        print(results.groupby(by).apply(summary, include_groups=False).round(3).to_string(), "\n")
