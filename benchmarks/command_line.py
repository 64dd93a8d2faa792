"""Time each command in a new process, with its peak memory.

    python benchmarks/command_line.py --folder SCRATCH [CASE ...]

Tables are simulated into SCRATCH and reused. The cases are cold, small, million, stream, and
others, which times pool, backtest and reproduce.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ogive.frames import write_table

CASES = ["cold", "small", "million", "stream", "others"]
OGIVE = [sys.executable, "-m", "ogive"]


def simulate(path: Path, n_rows: int) -> None:
    """An id, 18 numbers, a category, a date, and an outcome with uneven noise."""
    random = np.random.default_rng(n_rows)
    X = random.normal(size=(18, n_rows)).round(4)
    city = random.integers(5, size=n_rows)
    y = np.sin(X[0]) + X[1] * X[2] + 0.3 * city + np.exp(0.5 * X[3]) * random.normal(size=n_rows)
    columns = {"id": np.arange(n_rows), **{f"x{j}": x for j, x in enumerate(X)}}
    columns["city"] = np.array(["Oslo", "Rome", "Lima", "Pune", "Kyiv"], dtype=object)[city]
    columns["day"] = np.datetime64("2020-01-01") + random.integers(1500, size=n_rows)
    write_table(columns | {"y": y.round(4)}, path)


def measure(label: str, command: list, **environment: str) -> None:
    start = time.perf_counter()
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=os.environ | environment, **silent)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{label:<44}{time.perf_counter() - start:7.2f} s{megabytes:7.0f} MB", flush=True)


def in_child(module: str, function: str, path: Path, *arguments: int) -> Path:
    """Have a new process write `path`, unless it exists."""
    # A child inherits its parent's peak memory, so the parent must stay small.
    if not path.exists():
        call = f"{module}.{function}(*{(str(path.resolve()), *arguments)!r})"
        command = [sys.executable, "-c", f"import {module}; {call}"]
        subprocess.run(command, cwd=Path(__file__).parent, check=True)
    return path


def others(folder: Path) -> None:
    hub = in_child("pooling_data", "write_simulated_hub", folder / "hub")
    commands = {
        "pool, a hub of 15 models and 28 rounds": ["pool", hub, "-o", folder / "round.csv"],
        "backtest, the same hub": ["backtest", hub, "-o", folder / "pooled.parquet"],
        "reproduce bernoulli-table --quick": [
            "reproduce",
            "bernoulli-table",
            "--quick",
            "-o",
            folder,
        ],
    }
    for label, command in commands.items():
        subprocess.run([*OGIVE, *command], capture_output=True, check=True)  # fills Numba's cache
        measure(label, [*OGIVE, *command])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=CASES)
    arguments = parser.parse_args()
    folder, model = arguments.folder, arguments.folder / "model.ogive"
    folder.mkdir(parents=True, exist_ok=True)

    def table(n_rows: int) -> Path:
        return in_child("command_line", "simulate", folder / f"{n_rows}.csv", n_rows)

    def predict(n_rows: int) -> None:
        command = [*OGIVE, "predict", model, table(n_rows), "-o", folder / "out.csv"]
        measure(f"predict, {n_rows:,} rows", command)

    fit = [*OGIVE, "fit", table(2000), "--target", "y", "--id", "id", "-o", model]
    demo = [*OGIVE, "demo", "--report", folder / "demo.html"]
    if "cold" in arguments.cases:
        with tempfile.TemporaryDirectory() as cache:
            measure("demo, compiling everything", demo, NUMBA_CACHE_DIR=cache)
    if "small" in arguments.cases or (
        {"million", "stream"} & {*arguments.cases} and not model.exists()
    ):
        measure("--help", [*OGIVE, "--help"])
        for warming in demo, fit:
            subprocess.run(warming, capture_output=True, check=True)
        measure("demo", demo)
        measure("fit --experts additive, 2,000 rows", [*fit, "--experts", "additive"])
        measure("fit, 2,000 rows", fit)
        predict(1000)
        evaluate = [*OGIVE, "evaluate", model, table(1000)]
        measure("evaluate, 1,000 rows", evaluate)
        measure("evaluate --report, 1,000 rows", [*evaluate, "--report", folder / "report.html"])
    if "million" in arguments.cases:
        predict(10**6)
    if "stream" in arguments.cases:
        predict(4 * 10**6)
    if "others" in arguments.cases:
        others(folder)


if __name__ == "__main__":
    main()
