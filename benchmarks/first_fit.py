"""Time the first `ogive fit` after installing, with an empty compile cache, beside an older ogive.

    python benchmarks/first_fit.py --old CHECKOUT [--rows 2000 | --table FILE] [--jobs N]

CHECKOUT is a checkout of the older version. The table is simulated, or a FILE with a column y.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from command_line import simulate

MEASURES = ["clock", "CPU, the command", "CPU, all processes"]
OGIVE = """
import atexit, runpy, time
atexit.register(lambda: print(time.process_time()))
runpy.run_module("ogive", run_name="__main__")
"""


def first_fit(checkout: Path, table: Path, options: list[str]) -> list[float]:
    """The seconds of each of `MEASURES`."""
    with tempfile.TemporaryDirectory() as folder:
        places = {"PYTHONPATH": str(checkout.resolve() / "src"), "NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-c", OGIVE, "fit", table, "--target", "y", *options]
        command += ["-o", Path(folder, "model.ogive")]
        start, before = time.perf_counter(), sum(os.times()[2:4])
        output = subprocess.run(command, env=os.environ | places, capture_output=True, check=True)
        own = float(output.stdout.split()[-1])
        return [time.perf_counter() - start, own, sum(os.times()[2:4]) - before]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=2_000)
    parser.add_argument("--table", type=Path)
    parser.add_argument("--jobs")
    arguments = parser.parse_args()
    options = ["--jobs", arguments.jobs] if arguments.jobs else []
    with tempfile.TemporaryDirectory() as folder:
        table = arguments.table or Path(folder, "table.csv")
        if not arguments.table:
            simulate(table, arguments.rows)
        old, new = (
            first_fit(c, table, options) for c in (arguments.old, Path(__file__).parents[1])
        )
    print(f"{'':<20}{'old':>8}{'new':>8}{'old / new':>12}")
    for label, before, after in zip(MEASURES, old, new, strict=True):
        print(f"{label:<20}{before:8.1f}{after:8.1f}{before / after:12.2f}")


if __name__ == "__main__":
    main()
