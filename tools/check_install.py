"""Install from a wheel and from a git URL, and run a new user's first commands on each.

Each gets a fresh environment outside the checkout. The git URL gives the last commit.
"""

import csv
import math
import os
import subprocess
import sys
import tempfile
import venv
from datetime import date, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HORIZON = 7


def run(folder: Path, *command: str | Path) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)


def check(folder: Path, source: str | Path) -> None:
    venv.create(folder, with_pip=True)
    run(folder, folder / "bin/pip", "install", "--quiet", "--no-compile", source)
    days = [date(2024, 1, 1) + timedelta(day) for day in range(120)]
    rows = [f"{day},{50 + 9 * day.weekday() + 3 * math.sin(day.day):.1f}\n" for day in days]
    (folder / "history.csv").write_text("ds,y\n" + "".join(rows))
    ogive = folder / "bin/ogive"
    run(folder, ogive, "demo", "--report", "demo.html")
    run(folder, ogive, "forecast", "history.csv", "--horizon", str(HORIZON), "-o", "next.csv")
    forecasts = list(csv.DictReader((folder / "next.csv").read_text().splitlines()))
    if len(forecasts) != HORIZON or not (folder / "demo.html").stat().st_size:
        sys.exit(f"The commands ran, but their output is incomplete, from {source}")
    print(f"ogive demo and ogive forecast run from {source}", flush=True)


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    run(scratch, sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
    check(scratch / "wheel", next(scratch.glob("*.whl")))
    check(scratch / "git", f"git+{ROOT.as_uri()}")
