"""Score the estimators on real tables, beside LassoCV and ondil.

python benchmarks/heteroscedastic_real.py --data FOLDER [TABLE ...] [--cache DIR]

A cell is the mean test CRPS over the first five splits, as a share of LassoCV's. Every method gets
the same standardised numbers: categories as indicators, and gaps filled by the training median.
"""

import argparse

import numpy as np
import pandas as pd
from heteroscedastic_problems import fit_lasso_cv, fit_ondil
from joblib import Memory
from printing import print_heading, print_row
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables_data import MESSY, STANDARD, load_table

from ogive import HeteroscedasticLasso

TABLES = (*STANDARD, *MESSY, "concrete+noise", "wine+noise")
PEERS = {"LassoCV": fit_lasso_cv, "ondil": fit_ondil}
OURS = {
    "default": {},
    'penalty="cv"': {"penalty": "cv"},
    '"additive"': {"dictionary": "additive"},
}


def splits(name, folder):
    table = load_table(name, folder)
    X = pd.get_dummies(table.X, drop_first=True).to_numpy(float)
    for train, test in table.splits[:5]:
        steps = SimpleImputer(strategy="median"), VarianceThreshold(), StandardScaler()
        prepare = make_pipeline(*steps).fit(X[train]).transform
        yield prepare(X[train]), table.y[train], prepare(X[test]), table.y[test]


def score(method, name, folder):
    def fit(X, y):
        if method in PEERS:
            return PEERS[method](X, y)
        return HeteroscedasticLasso(**OURS[method]).fit(X, y).predict_distribution

    try:
        parts = splits(name, folder)
        return np.mean([fit(X, y)(new).crps(outcomes).mean() for X, y, new, outcomes in parts])
    except Exception:
        if method in OURS:
            raise
        return np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--data", required=True, help="the folder of the standard regression sets")
    parser.add_argument("--methods", nargs="*", default=[*OURS, "ondil"])
    parser.add_argument("--cache", help="a folder that keeps the peers' scores between runs")
    options = parser.parse_args()
    cached = Memory(options.cache, verbose=0).cache(score)
    print_heading("Table", "T, p", "LassoCV's CRPS", *options.methods)
    for name in options.tables:
        reference = cached("LassoCV", name, options.data)
        scores = [(cached if m in PEERS else score)(m, name, options.data) for m in options.methods]
        shape = "{:,}, {:,}".format(*next(splits(name, options.data))[0].shape)
        cells = [f"{value / reference:.3f}" if np.isfinite(value) else "fails" for value in scores]
        print_row(name, shape, reference, *cells)


if __name__ == "__main__":
    main()
