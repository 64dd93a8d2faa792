"""A small simulated hub, as a long table or as a folder."""

import json

import numpy as np
import pandas as pd
from scipy.stats import norm

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
_SCORES = norm.ppf(LEVELS)
FIRST = pd.Timestamp("2025-01-04")
# Each member's bias and stated spread. The true error has spread 10.
MEMBERS = {"team-good": (0, 10), "team-wide": (0, 30), "team-high": (25, 10), "team-low": (-12, 4)}


def week(number):
    return FIRST + pd.Timedelta(weeks=number)


def season(n_rounds=8, locations=("06", "36", "US"), members=MEMBERS, seed=0):
    """Forecasts at horizons 0 and 1, and the truth."""
    random = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(
        [locations, map(week, range(n_rounds + 1))], names=["location", "target_end_date"]
    )
    centre = pd.Series(random.uniform(150, 300, len(index)), index)
    truth = (centre + random.normal(0, 10, len(index))).round(1).rename("observation").reset_index()
    rows = [
        (
            name,
            week(number),
            "hosp",
            horizon,
            location,
            week(number + horizon),
            "quantile",
            level,
            value,
        )
        for name, (bias, spread) in members.items()
        for number in range(n_rounds)
        for location in locations
        for horizon in (0, 1)
        for middle in [centre[location, week(number + horizon)] + bias + random.normal(0, 3)]
        for level, value in zip(LEVELS, (middle + spread * _SCORES).round(2), strict=True)
    ]
    columns = "model_id reference_date target horizon location target_end_date"
    columns += " output_type output_type_id value"
    return pd.DataFrame(rows, columns=columns.split()), truth


def write_hub(folder, forecasts, truth=None, *, value=None, due=-3, round_id="reference_date"):
    """One CSV for each model and round, with a configuration that allows what is in the table."""
    tasks = forecasts.columns.difference(
        ["model_id", "output_type", "output_type_id", "value"], sort=False
    )

    def optional(column):
        values = forecasts[column].dropna().drop_duplicates()
        return {
            "required": None,
            "optional": (values.astype(str) if values.dtype.kind == "M" else values).tolist(),
        }

    task = {
        "task_ids": {column: optional(column) for column in tasks},
        "output_type": {
            "quantile": {
                "output_type_id": {"required": LEVELS.tolist()},
                "value": value or {"type": "double", "minimum": 0},
            }
        },
        "target_metadata": [
            {"target_id": name, "target_keys": {"target": name}, "time_unit": "week"}
            for name in forecasts["target"].unique()
        ],
    }
    round_ = {
        "round_id_from_variable": True,
        "round_id": round_id,
        "model_tasks": [task],
        "submissions_due": {"relative_to": round_id, "start": -6, "end": due},
    }
    write(folder / "hub-config/tasks.json", json.dumps({"rounds": [round_]}))
    for (model, date), rows in forecasts.groupby(["model_id", round_id]):
        write(output_path(folder, model, date), rows.drop(columns="model_id").to_csv(index=False))
    if truth is not None:
        write(folder / "target-data/time-series.csv", truth.to_csv(index=False))
    return folder


def output_path(folder, model, date=FIRST, suffix=".csv"):
    return folder / "model-output" / model / f"{date:%Y-%m-%d}-{model}{suffix}"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def values_of(forecasts):
    """Every member's quantiles by task, to compare two readings of the same forecasts."""
    return forecasts.members.quantiles(LEVELS)
