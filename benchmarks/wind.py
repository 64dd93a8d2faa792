"""GEFCom2014's twelve wind tasks.

    python benchmarks/wind.py --data FOLDER

FOLDER has `gefcom2014_wind.parquet` and `gefcom2014_wind_peers.csv`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from ogive import DistributionRegressor
from ogive.metrics import pinball_loss


def wind_features(table):
    X = table[["u10", "v10", "u100", "v100"]].assign(hour=table.ds.dt.hour)
    X["speed"], X["angle"] = np.hypot(X.u100, X.v100), np.arctan2(X.u100, X.v100)
    X["shear"], speed = X.speed / (np.hypot(X.u10, X.v10) + 0.1), X.speed.groupby(table.zone)
    for hours in (-3, -2, -1, 1, 2, 3):
        X[f"speed {hours:+}"] = speed.shift(-hours).fillna(X.speed)
    for hours in (3, 7, 13):
        X[f"mean of {hours}"] = speed.rolling(hours, 1, center=True).mean().droplevel(0)
    zones = table.assign(speed=X["mean of 3"]).pivot(index="ds", columns="zone", values="speed")
    return X.join(zones.add_prefix("zone ").loc[table.ds].set_axis(X.index))


def wind(options):
    """A month ahead, past power says next to nothing, so this is a table for each farm."""
    table = pd.read_parquet(options.data / "gefcom2014_wind.parquet")
    peers = pd.read_csv(options.data / "gefcom2014_wind_peers.csv", index_col="task")
    X, known, models = wind_features(table), table.y.notna(), {}
    for k, task in enumerate(peers.index):
        losses = []
        for zone in table.zone.unique():
            rows = known & (table.zone == zone)
            past, test = rows & (table.task < task), rows & (table.task == task)
            if k % options.refit == 0:
                spells = (table.ds[past] - table.ds.min()).dt.days // 4
                models[zone] = DistributionRegressor(n_jobs=1).fit(
                    X[past], table.y[past], groups=spells
                )
            dist = models[zone].predict_distribution(X[test])
            losses.append(pinball_loss(table.y[test], dist, np.arange(1, 100) / 100))
        peers.loc[task, "ogive"] = np.concatenate(losses).mean()
        print(task, peers.loc[task, ["ogive", "winner"]].to_dict(), flush=True)
    print(peers[["ogive", "winner", "benchmark"]].mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--refit", type=int, default=1, help="months between fits")
    wind(parser.parse_args())
