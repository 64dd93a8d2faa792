"""Test CRPS on tables of the Penn Machine Learning Benchmarks, beside peers' recorded scores.

    python benchmarks/tables_pmlb.py --data FOLDER

FOLDER has NAME.parquet, with the columns `target` and `test`, and `peers.csv`, with a row for each
`table` and the CRPS of `ngboost` and `realmlp`. Every CRPS is taken from 200 quantiles.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from printing import print_heading, print_row
from scipy.stats import gmean
from tables_models import crps_from_quantiles, fit_ogive

import ogive


def crps_on_test_rows(frame):
    is_test, y = frame.pop("test").to_numpy(bool), frame.pop("target").to_numpy(float)
    forecast = fit_ogive(frame[~is_test], y[~is_test])(frame[is_test])
    return crps_from_quantiles(forecast, y[is_test]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    warnings.simplefilter("ignore", ogive.UnfamiliarRowsWarning)
    print_heading("Table", "CRPS", "Over NGBoost's", "Over RealMLP's")
    ratios = []
    for peer in pd.read_csv(folder / "peers.csv").itertuples():
        crps = crps_on_test_rows(pd.read_parquet(folder / f"{peer.table}.parquet"))
        ratios.append([crps / peer.ngboost, crps / peer.realmlp])
        print_row(peer.table, crps, *ratios[-1])
    print_row("Geometric mean", "", *gmean(ratios))


if __name__ == "__main__":
    main()
