"""Time the small jobs, each beside an older checkout: `ogive predict`, one row, and 100 rows.

    python benchmarks/latency.py --folder SCRATCH --before CHECKOUT [CASE ...] [--tables NAME ...]

The cases are command and rows. Tables and models are made in SCRATCH and reused, so empty it when
the code changes. Times are CPU time on one thread. The rivals take turns, and each figure is the
least of its turns.
"""

import argparse
import inspect
import multiprocessing
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent.parent
LEVELS = [0.05, 0.5, 0.95]
TABLES = ["numbers", "mixed", "claims", "rates", "survival"]
ROWS, TURNS = 3000, 25


@cache
def table(name: str) -> tuple[pd.DataFrame, np.ndarray, dict, dict]:
    """A table, its outcomes, the estimator's options, and the other arguments of `fit`."""
    if name not in TABLES:
        X = pd.read_parquet(name).sample(ROWS, random_state=0)
        return X.drop(columns=["target", "test"]), X["target"].to_numpy(), {}, {}
    random = np.random.default_rng(TABLES.index(name))
    x = random.uniform(size=(10, ROWS))
    X = pd.DataFrame({f"x{j}": column for j, column in enumerate(x)})
    signal = 2 * np.sin(np.pi * x[0] * x[1]) + 4 * (x[2] - 0.5) ** 2 + 2 * x[3] + (x[4] > 0.6)
    if name == "numbers":
        return X, signal + (0.2 + x[5]) * random.normal(size=ROWS), {}, {}
    town, trade = random.integers(5, size=ROWS), random.integers(40, size=ROWS)
    X["town"] = np.array(["Oslo", "Rome", "Lima", "Pune", "Kyiv"])[town]
    X["trade"] = [f"trade {k}" for k in trade]
    mean = np.exp(signal / 2 + 0.1 * town + 0.3 * np.sin(trade) - 2)
    if name == "mixed":
        X["day"] = np.datetime64("2020-01-01") + random.integers(1500, size=ROWS)
        return X, 100 * mean * random.lognormal(0, 0.3, ROWS), {}, {}
    if name == "claims":
        return X, random.gamma(2 * random.poisson(mean / 2), 500), {}, {}
    if name == "rates":
        return X, random.poisson(mean * x[9]), {"exposure": "x9"}, {}
    life, end = mean * random.weibull(1.5, ROWS), random.uniform(0, 4, ROWS)
    return X, np.minimum(life, end), {}, {"event": life <= end}


@cache
def fitted(name: str, folder: Path):
    """The model of the ogive on this process's path, or None if that has no such kind."""
    import ogive

    X, y, options, arguments = table(name)
    model = ogive.DistributionRegressor()
    known = {*model.get_params(), *inspect.signature(model.fit).parameters}
    if not {*options, *arguments} <= known:
        return None
    if not (path := folder / f"{Path(name).stem}.ogive").exists():
        model.set_params(**options).fit(X, y, **arguments).save(path)
    return ogive.load(path)


@cache
def boosted(name: str) -> list:
    from lightgbm import LGBMRegressor

    X, y = as_lightgbm_takes(name), table(name)[1]
    options = {"objective": "quantile", "n_jobs": 1, "verbose": -1}
    return [LGBMRegressor(alpha=level, **options).fit(X, y) for level in LEVELS]


@cache
def as_lightgbm_takes(name: str) -> pd.DataFrame:
    X = table(name)[0]
    kinds = {"town": "category", "trade": "category", "day": "int64"}
    return X.astype({column: kind for column, kind in kinds.items() if column in X})


def seconds_a_call(predict: Callable, X: pd.DataFrame, form: str, n_rows: int) -> float:
    """The mean over 20 different batches."""
    frames = [X.iloc[start : start + n_rows] for start in range(0, 2000, 100)]
    convert = {"dict": lambda f: f.to_dict("list"), "array": lambda f: f.to_numpy()}
    batches = list(map(convert.get(form, lambda f: f.copy()), frames))
    predict(frames[0])
    start = time.process_time()
    for batch in batches:
        predict(batch)
    return (time.process_time() - start) / len(batches)


def time_ogive(name: str, form: str, n_rows: int, folder: Path) -> float:
    warnings.simplefilter("ignore")  # 0.1.0 warns of an array after a frame
    if (model := fitted(name, folder)) is None:
        return np.nan
    X = table(name)[0]
    return seconds_a_call(lambda rows: model.predict_quantiles(rows, LEVELS), X, form, n_rows)


def time_lightgbm(name: str, form: str, n_rows: int) -> float:
    if form != "pandas" or any(table(name)[2:]):
        return np.nan
    models, X = boosted(name), as_lightgbm_takes(name)
    return seconds_a_call(lambda rows: [model.predict(rows) for model in models], X, form, n_rows)


def use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout / "src"))


def rows(checkouts: dict[Path, Path], tables: list[str]) -> None:
    spawn = multiprocessing.get_context("spawn")
    pools = {f: ProcessPoolExecutor(1, spawn, use, (each,)) for f, each in checkouts.items()}
    show("Three quantiles, in ms", "now", "before", "ratio", "LightGBM", "ratio")
    for name in tables:
        for form, n_rows in ("dict", 1), ("array", 1), ("pandas", 1), ("pandas", 100):
            case = name, form, n_rows
            turns = [
                [pool.submit(time_ogive, *case, folder).result() for folder, pool in pools.items()]
                + [np.nan] * (2 - len(pools))
                + [time_lightgbm(*case)]
                for _ in range(TURNS)
            ]
            now, before, peer = 1e3 * np.min(turns, axis=0)
            show(
                f"{Path(name).stem}, {n_rows} from {form}",
                now,
                before,
                before / now,
                peer,
                peer / now,
            )
    for pool in pools.values():
        pool.shutdown()


def command(checkouts: dict[Path, Path], tables: list[str]) -> None:
    def run(folder: Path, *arguments: str) -> float:
        # Python's bytecode is kept, as it is in an installed package.
        paths = {"PYTHONPATH": checkouts[folder] / "src", "PYTHONPYCACHEPREFIX": folder / "pyc"}
        environment = os.environ | paths | {"PYTHONDONTWRITEBYTECODE": ""}
        before, words = os.times(), [sys.executable, "-m", "ogive", *arguments]
        subprocess.run(words, cwd=folder, env=environment, capture_output=True, check=True)
        return sum(os.times()[2:4]) - sum(before[2:4])

    show("ogive predict, 100 rows, in s", "now", "before", "ratio")
    for name in tables:
        X, y, *extras = table(name)
        if any(extras):
            continue
        model = f"{Path(name).stem}-command.ogive"
        for folder in checkouts:
            if not (folder / model).exists():
                X.assign(y=y).to_csv(folder / "train.csv", index=False)
                run(folder, "fit", "train.csv", "--target", "y", "-o", model)
            X[:100].to_csv(folder / "new.csv", index=False)
        turns = [[run(f, "predict", model, "new.csv") for f in checkouts] for _ in range(3)]
        now, before, *_ = *np.min(turns, axis=0), np.nan
        show(Path(name).stem, now, before, before / now)


def show(label: str, *cells: str | float) -> None:
    texts = [c if isinstance(c, str) else "" if np.isnan(c) else f"{c:.3g}" for c in cells]
    print(f"{label:<32}" + "".join(f"{text:>10}" for text in texts), flush=True)


def main() -> None:
    cases = {"command": command, "rows": rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--before", type=Path, help="a checkout of an older commit")
    parser.add_argument(
        "--tables", nargs="+", default=TABLES, help="or PMLB files, as in the table benchmarks"
    )
    parser.add_argument("cases", nargs="*", default=list(cases))
    arguments = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    named = {"now": HERE, "before": arguments.before}
    checkouts = {arguments.folder.resolve() / k: c.resolve() for k, c in named.items() if c}
    for folder in checkouts:
        folder.mkdir(parents=True, exist_ok=True)
    for case in arguments.cases:
        cases[case](checkouts, arguments.tables)


if __name__ == "__main__":
    main()
