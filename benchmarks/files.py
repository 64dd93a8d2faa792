"""Time `read_table` beside pandas and polars, and give it and DuckDB's detection untidy files.

python benchmarks/files.py [speed | sniff] [--repeats N]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from command_line import simulate

from ogive.frames import read_table, write_table

# Each file, and the right values of its column b, or None if the right answer is a refusal.
UNTIDY = {
    "a title": ("Sales, 2024\n\na,b,c\n1,2,3\n4,5,6\n", [2, 5]),
    "a line of spaces": ("a,b\n1,2\n \n4,5\n", [2, 5]),
    "mixed line ends": ("a,b\r\n1,2\n4,5\r\n", [2, 5]),
    "decimal commas": ("a;b\nx;1.200,5\ny;2,5\n", [1200.5, 2.5]),
    "NA among numbers": ("a,b\n1,NA\n4,5\n", [np.nan, 5]),
    "a short row": ("a,b,c\n1,2,3\n4,5\n6,7,8\n", None),
    "a long last row": ("a,b\n1,2\n3,4\n5,6,7\n", None),
    "an ambiguous date": ("a,b\n1,01/02/2024\n2,03/04/2024\n", None),
    "an ambiguous number": ('a,b\n1,"1,200"\n2,7\n', None),
}


def sales(path: Path, n_rows: int) -> None:
    """An id, an amount, two columns of labels, and a date."""
    random = np.random.default_rng(0)
    columns = {
        "id": np.arange(n_rows),
        "amount": random.lognormal(size=n_rows),
        "city": random.choice(["Oslo", "Rome", "Lima"], n_rows),
        "shop": random.choice([f"shop {number}" for number in range(3000)], n_rows),
        "day": np.datetime64("2020-01-01") + random.integers(1500, size=n_rows),
    }
    write_table(columns, path)


def wide(path: Path, n_rows: int, *, cells: str = "decimals") -> None:
    """3,000 columns of decimals, whole numbers or labels."""
    random, shape = np.random.default_rng(0), (n_rows, 3000)
    values = {
        "decimals": random.normal(size=shape).round(4),
        "whole": random.integers(1000, size=shape),
        "labels": random.choice(["AA", "AB", "BB"], shape),
    }
    pd.DataFrame(values[cells]).add_prefix("x").to_csv(path, index=False)


def speed(folder: Path, repeats: int) -> None:
    print("The best seconds on the clock, and of the processor")
    path = folder / "table.csv"
    for label, write, n_rows, dates in (
        ("1,000,000 x 22, mostly numbers", simulate, 10**6, ["day"]),
        ("1,000,000 x 5, mostly text", sales, 10**6, ["day"]),
        ("100 x 3,000 decimals", wide, 100, None),
        ("100 x 3,000 whole numbers", partial(wide, cells="whole"), 100, None),
        ("100 x 3,000 labels", partial(wide, cells="labels"), 100, None),
        ("1,000 x 3,000 decimals", wide, 1000, None),
    ):
        write(path, n_rows)
        readers = {
            "ogive": read_table,
            "pandas": partial(pd.read_csv, parse_dates=dates),
            "polars": partial(pl.read_csv, try_parse_dates=True),
        }
        best = dict.fromkeys(readers, np.full(2, np.inf))
        for name in list(readers) * repeats:
            start = np.array([time.perf_counter(), time.process_time()])
            readers[name](path)
            best[name] = np.minimum(best[name], [time.perf_counter(), time.process_time()] - start)
        times = (
            f"{name} {clock:5.2f} {processor:5.2f}" for name, (clock, processor) in best.items()
        )
        print(f"{label:32}", *times, sep="   ", flush=True)


def sniff(folder: Path) -> None:
    def verdict(read: Callable[[str], dict], right: list | None) -> str:
        try:
            table = read(str(path))
        except (ValueError, duckdb.Error):
            return "refused" if right else "right"
        found = table.get("b", np.array([]))
        is_right = right and found.dtype.kind in "if" and np.array_equal(found, right, True)
        return "right" if is_right else "wrong"

    path = folder / "untidy.csv"
    readers = read_table, lambda name: duckdb.read_csv(name).fetchnumpy()
    print(f"{'':<24}{'ogive':<10}DuckDB's detection")
    for label, (text, right) in UNTIDY.items():
        path.write_bytes(text.encode())
        print(f"{label:<24}" + "".join(f"{verdict(read, right):<10}" for read in readers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "sniff"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part != "sniff":
            speed(Path(scratch), arguments.repeats)
        if arguments.part != "speed":
            sniff(Path(scratch))
