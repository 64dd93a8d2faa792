"""Time each command in a new process, with its peak memory.

    python benchmarks/command_line.py --folder SCRATCH [CASE ...]

Tables are simulated into SCRATCH and reused. The cases are cold, small, million, stream, pricing,
series, and others, which times pool, backtest and reproduce. The output is a Markdown table.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import run_process
from printing import print_heading, print_row

from ogive.frames import write_table

CASES = ["cold", "small", "million", "stream", "pricing", "series", "others"]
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


def policies(path: Path, n_rows: int) -> None:
    """Three rating factors, the years insured, and the number of claims."""
    random = np.random.default_rng(n_rows)
    age, region = random.integers(18, 90, n_rows), random.integers(8, size=n_rows)
    power, years = random.lognormal(4, 0.4, n_rows).round(), random.uniform(0.1, 1, n_rows).round(2)
    claims = random.poisson(years * np.exp(20 / age + 0.1 * region + power / 200 - 3))
    regions = np.array(list("ABCDEFGH"), dtype=object)[region]
    factors = {"age": age, "region": regions, "power": power}
    write_table(factors | {"years": years, "claims": claims}, path)


def series(n_rows: int) -> dict[str, np.ndarray]:
    """Daily series of 250 days each, with a weekly season and a wandering level."""
    random, count, days = np.random.default_rng(n_rows), n_rows // 250, np.arange(250)
    level = 3 + np.cumsum(random.normal(0, 0.02, (count, 250)), axis=1)
    y = np.exp(level + 0.3 * np.sin(2 * np.pi * days / 7) + random.normal(0, 0.1, level.shape))
    dates = np.tile(np.datetime64("2023-01-01") + days, count)
    return {"unique_id": np.repeat(np.arange(count), 250), "ds": dates, "y": y.ravel()}


def measure(label: str, command: list, empty_cache: str | None = None) -> None:
    found = run_process(command, empty_cache)
    print_row(label, found.clock, found.processor, round(found.megabytes), digits=2)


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
        measure(label, [*OGIVE, *command])


def pricing(folder: Path) -> None:
    data = in_child("command_line", "policies", folder / "policies.csv", 10_000)
    model = folder / "rates.ogive"
    fit = ["fit", data, "-t", "claims", "--exposure", "years", "--experts", "additive", "-o", model]
    measure("fit --exposure --experts additive, 10,000 rows", [*OGIVE, *fit])
    measure("tariff", [*OGIVE, "tariff", model])
    measure("total, 10,000 rows", [*OGIVE, "total", model, data])


def time_commands(folder: Path, cases: list[str]) -> None:
    print_heading("Command", "Seconds", "Processor seconds", "Peak MB")
    model = folder / "model.ogive"
    folder.mkdir(parents=True, exist_ok=True)

    def table(n_rows: int) -> Path:
        return in_child("command_line", "simulate", folder / f"{n_rows}.csv", n_rows)

    def predict(n_rows: int) -> None:
        command = [*OGIVE, "predict", model, table(n_rows), "-o", folder / "out.csv"]
        measure(f"predict, {n_rows:,} rows", command)

    fit = [*OGIVE, "fit", table(2000), "--target", "y", "--id", "id", "-o", model]
    demo = [*OGIVE, "demo", "--report", folder / "demo.html"]
    if "cold" in cases:
        with tempfile.TemporaryDirectory() as cache:
            measure("demo, compiling everything", demo, cache)
    if "small" in cases or ({"million", "stream"} & {*cases} and not model.exists()):
        measure("--help", [*OGIVE, "--help"])
        measure("demo", demo)
        measure("fit --experts additive, 2,000 rows", [*fit, "--experts", "additive"])
        measure("fit, 2,000 rows", fit)
        predict(1000)
        explain = [*OGIVE, "predict", model, table(100), "--explain"]
        measure("predict --explain, 100 rows", explain)
        evaluate = [*OGIVE, "evaluate", model, table(1000)]
        measure("evaluate, 1,000 rows", evaluate)
        measure("evaluate --report, 1,000 rows", [*evaluate, "--report", folder / "report.html"])
    if "million" in cases:
        predict(10**6)
    if "stream" in cases:
        predict(4 * 10**6)
    if "pricing" in cases:
        pricing(folder)
    if "series" in cases:
        write_table(series(2500), history := folder / "series.csv")
        measure("forecast, 10 series of 250 days", [*OGIVE, "forecast", history, "--horizon", "14"])
    if "others" in cases:
        others(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=CASES)
    arguments = parser.parse_args()
    time_commands(arguments.folder, arguments.cases)


if __name__ == "__main__":
    main()
