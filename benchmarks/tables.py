"""CRPS and coverage of DistributionRegressor and its peers on standard and messy tables.

    python benchmarks/tables.py --data FOLDER --cache FOLDER

Each model is scored once on each split and kept in the cache, so a run can be stopped and resumed.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import numpy as np
from printing import print_heading, print_row
from scipy.stats import gmean
from tables_data import HEADLINE, MESSY, STANDARD, load_table
from tables_models import MODELS

PEERS = ("ngboost", "quantile-forest", "catboost")
load_table = cache(load_table)


def score(model, name, split, options):
    path = options.cache / f"{model}_{name}_{split}.json"
    if not path.exists():
        table = load_table(name, options.data)
        train, test = table.splits[split]
        forecast = MODELS[model](table.X.iloc[train], table.y[train])(table.X.iloc[test])
        y = table.y[test]
        low, high = forecast.quantiles([0.05, 0.95]).T
        covered = int(np.sum((low <= y) & (y <= high)))
        result = {"crps": float(forecast.crps(y).mean()), "covered": covered, "rows": len(y)}
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def compared_splits(name):
    return range(MESSY[name][2] if name in MESSY else 1 if name == "protein" else 5)


def mean_crps(model, name, options):
    return np.mean([score(model, name, split, options)["crps"] for split in compared_splits(name)])


def compare(names, options):
    models = [m for m in options.models if not (m == "ngboost-tuned" and names[0] in MESSY)]
    complete = {"ogive", "additive", *PEERS} <= set(models)
    print_heading("Table", *models, *["ogive / best peer"] * complete)
    crps, ratios = {}, {}
    for name in names:
        crps[name] = {model: mean_crps(model, name, options) for model in models}
        if complete:
            ratios[name] = crps[name]["ogive"] / min(crps[name][peer] for peer in PEERS)
        print_row(name, *crps[name].values(), *[ratios.get(name)] * complete)
    if complete and set(HEADLINE) <= set(names):
        additive = gmean([crps[name]["additive"] / crps[name]["ngboost"] for name in HEADLINE])
        print(f"ogive / best peer on the first six: {gmean([ratios[n] for n in HEADLINE]):.3f}")
        print(f"additive / ngboost on the first six: {additive:.3f}")


def coverage(names, options):
    print_heading("Table", "Splits", "Rows", "90% interval covers", "Binomial standard error")
    for name in names:
        table = load_table(name, options.data)
        splits = range(20) if len(table.y) < 2000 else compared_splits(name)
        scores = [score("ogive", name, split, options) for split in splits]
        rows = sum(s["rows"] for s in scores)
        covered = sum(s["covered"] for s in scores) / rows
        print_row(name, len(splits), rows, covered, np.sqrt(0.9 * 0.1 / rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the standard sets and splits")
    parser.add_argument("--cache", type=Path, required=True, help="where scores are kept")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tables", nargs="+", default=[*STANDARD, *MESSY])
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    standard = [name for name in options.tables if name in STANDARD]
    for names in (standard, [name for name in options.tables if name in MESSY]):
        if names:
            compare(names, options)
    if "ogive" in options.models and standard:
        coverage(standard, options)
        clean, noisy = (mean_crps("ogive", n, options) for n in ("concrete", "concrete+noise"))
        print(f"concrete with 200 noise columns: {noisy:.4g}, {noisy / clean:.3f} of without")


if __name__ == "__main__":
    main()
