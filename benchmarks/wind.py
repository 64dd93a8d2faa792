"""GEFCom2014's twelve wind tasks, with a table model for each farm.

    python benchmarks/wind.py --data FOLDER [--refit 4] [--cache FOLDER]

The data are `gefcom2014_wind.parquet` and `gefcom2014_wind_peers.csv`. With `--cache`, a run that
was stopped goes on from its last fit.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory

from ogive import DistributionRegressor
from ogive.metrics import pinball_loss

PERCENTILES = np.arange(1, 100) / 100


def features(table, zone):
    """One farm's features for each hour, from the wind that was forecast at all ten."""
    winds = table.pivot(index="ds", columns="zone")
    u, v, speed = winds.u100, winds.v100, np.hypot(winds.u100, winds.v100)
    X = table[table.zone == zone].set_index("ds")[["u10", "v10", "u100", "v100"]]
    X = X.assign(hour=X.index.hour, angle=np.arctan2(X.u100, X.v100), low=np.hypot(X.u10, X.v10))
    X["shear"], lags = speed[zone] / (X.low + 0.1), (-6, -3, -2, -1, 0, 1, 2, 3, 6)
    parts = {f"speed {k:+}": speed[zone].shift(-k) for k in lags}
    parts |= {f"mean of {k}": speed[zone].rolling(k, 1, True).mean() for k in (3, 7, 13, 25)}
    for name, wind in {"u": u, "v": v}.items():
        parts |= {name: wind[zone].rolling(7, 1, True).mean(), f"all {name}": wind.mean(axis=1)}
    return X.assign(**parts).join(speed.rolling(3, 1, True).mean().add_prefix("zone ")).ffill()


def losses(data, zone, tasks):
    """Each hour's pinball loss in these tasks, from one fit to the hours before the first."""
    table, model, result = pd.read_parquet(data / "gefcom2014_wind.parquet"), None, []
    farm = table[table.zone == zone].set_index("ds").dropna(subset="y")
    for task in tasks:
        X, test = features(table[table.task <= task], zone).bfill(), farm[farm.task == task]
        if model is None:
            past = farm[farm.task < task]
            spells = (past.index - past.index[0]).days // 4  # neighbouring hours share a fold
            model = DistributionRegressor(n_jobs=1).fit(X.loc[past.index], past.y, groups=spells)
        dist = model.predict_distribution(X.loc[test.index])
        loss = pinball_loss(test.y, dist, PERCENTILES)
        result.append(pd.Series(loss, test.task))
    return pd.concat(result)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--refit", type=int, default=4, help="months between fits")
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    peers = pd.read_csv(options.data / "gefcom2014_wind_peers.csv", index_col="task")
    cached = Memory(options.cache, verbose=0).cache(losses)
    for first in range(0, len(peers), options.refit):
        tasks = peers.index[first : first + options.refit].tolist()
        hours = pd.concat([cached(options.data, zone, tasks) for zone in range(1, 11)])
        peers.loc[tasks, "ogive"] = hours.groupby(level=0).mean()
        print(peers.loc[tasks, ["ogive", "winner"]].round(5), flush=True)
    print(peers[["ogive", "winner", "benchmark"]].mean())
