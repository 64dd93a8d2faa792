"""FluSight's seasons as the pooling benchmarks use them, and simulated hubs."""

from pathlib import Path

import duckdb
import numpy as np
from scipy.stats import norm

from ogive.distributions import Quantiles
from ogive.pooling import Forecasts, Truth, write_forecasts
from ogive.pooling._hub._quantile_table import HUB_LEVELS, long_table

SEASONS = {"2023-24": ("2023-08-01", "2024-08-01"), "2024-25": ("2024-08-01", "2025-08-01")}
OWN, REFERENCE = "FluSight-*", "FluSight-ensemble"

SIMULATIONS = {
    "typical": {},
    "members alike": {"skill": 0.05, "bias": 0.01, "lagging": 0.1},
    "strong biases": {"bias": 0.35},
    "drifting skill": {"drift": 0.2},
    "four members": {"n_members": 4},
    "six clones": {"clones": 6},
    "slips of units": {"slips": 0.01},
    "90 rounds": {"n_rounds": 90, "n_locations": 3},
}


def season_rows(data: Path, season: str, screened: bool = True):
    """One season's rows. If `screened`, without the US and without members' late files."""
    duckdb.sql("SET enable_progress_bar = false")
    rows = duckdb.read_parquet(str(data / "forecasts.parquet"))
    rows = rows.filter("reference_date BETWEEN '{}' AND '{}'".format(*SEASONS[season]))
    if not screened:
        return rows
    late = duckdb.read_parquet(str(data / "submissions.parquet"))
    late = late.filter("late AND model_id NOT LIKE 'FluSight-%'")
    return rows.filter("location != 'US'").join(late, "model_id, reference_date", how="anti")


def read_season(data: Path, season: str, folder: Path) -> Forecasts:
    season_rows(data, season).write_parquet(str(folder / "season.parquet"))
    return Forecasts.from_table(folder / "season.parquet")


def read_truth(data: Path) -> tuple[Truth, Truth]:
    """The final values, and the vintages."""
    return tuple(Truth.from_table(data / f"{name}.parquet") for name in ("truth", "truth_vintages"))


def simulate(
    seed,
    n_members=15,
    n_rounds=28,
    n_locations=10,
    skill=0.4,
    bias=0.1,
    lagging=0.5,
    drift=0.0,
    slips=0.0,
    clones=0,
):
    """A wave in places of very different sizes, forecast at four horizons by ragged members.

    On the log scale, a member's error is one shared by all, one of its own that persists for some
    rounds, a fixed bias, and a failure to follow growth. `slips` is the chance of a file that is
    100 times too large.
    """
    random, n_weeks = np.random.default_rng(seed), n_rounds + 4
    normal, uniform = random.normal, random.random
    peaks = random.uniform(8, 16) + normal(0, 1.5, (n_locations, 1))
    level = normal(3.5, 1, (n_locations, 1)) + 3 * np.exp(
        -(((np.arange(n_weeks) - peaks) / 5) ** 2)
    )
    level += normal(0, 0.08, level.shape).cumsum(axis=1)
    made, place, horizon = np.indices((n_rounds, n_locations, 4)).reshape(3, -1)
    week, by_round = made + horizon, (n_rounds, n_members)
    outcome, spread = level[place, week, None], 0.15 * np.sqrt(horizon + 1)[:, None]

    shared = (0.6 * normal(size=n_weeks) + 0.8 * normal(size=level.shape))[place, week, None]
    noise = np.exp(normal(-0.2, skill, n_members) + normal(0, drift, by_round).cumsum(axis=0))[made]
    lasting = normal(size=by_round)
    for number in range(1, n_rounds):
        lasting[number] = 0.7 * lasting[number - 1] + 0.71 * lasting[number]
    own = 0.6 * lasting[made] + 0.8 * normal(size=(n_rounds, n_locations, n_members))[made, place]
    growth = outcome - level[place, np.maximum(made - 1, 0), None]
    centre = outcome + spread * (shared + noise * own) + normal(0, bias, n_members)
    centre -= growth * lagging * uniform(n_members)
    stated = spread * np.sqrt(1 + noise**2) * np.exp(normal(-0.2, 0.35, n_members))
    centre[:, :clones], stated[:, :clones] = centre[:, :1], stated[:, :1]
    centre += np.log(100) * (uniform(by_round) < slips)[made]

    joins = random.integers(n_rounds // 2, size=n_members) * (uniform(n_members) < 0.3)
    retires = n_rounds - random.integers(n_rounds // 2, size=n_members) * (
        uniform(n_members) < 0.15
    )
    covers = (uniform((n_locations, n_members)) < 0.3) | (uniform(n_members) > 0.15)
    present = (uniform(by_round) > 0.08)[made] & covers[place]
    present &= (joins <= made[:, None]) & (made[:, None] < retires)
    present[:, -1] = True
    dates = np.datetime64("2030-01-05") + 7 * np.arange(n_weeks)
    tasks = {"round": dates[made], "location": place, "horizon": horizon, "date": dates[week]}
    batch = Quantiles(
        HUB_LEVELS, np.exp(centre[..., None] + stated[..., None] * norm.ppf(HUB_LEVELS))
    )
    return Forecasts.from_batch(batch, present=present, tasks=tasks), np.exp(outcome[:, 0])


def write_simulated_hub(folder, seed=0):
    """`simulate` as a hub's folder: a CSV for each model and round, and a time series."""
    forecasts, y = simulate(seed)
    for model in forecasts.models:
        (place := Path(folder, "model-output", model)).mkdir(parents=True)
        for _, rows in forecasts.rounds():
            rows = rows[forecasts.present[rows, forecasts.models.index(model)]]
            if len(rows):
                own = forecasts.take(rows, [model])
                table = long_table(own, HUB_LEVELS, own.members.quantiles(HUB_LEVELS))
                write_forecasts(table, place / f"{table['round'][0]}-{model}.csv")
    tasks = forecasts.task_table()
    (place := Path(folder, "target-data")).mkdir()
    truth = {"location": tasks["location"], "date": tasks["date"], "observation": y}
    write_forecasts(truth, place / "time-series.csv")
