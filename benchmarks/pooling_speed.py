"""How fast pooling is.

python benchmarks/pooling_speed.py commands --data FOLDER    a season, through both commands
python benchmarks/pooling_speed.py weights --data FOLDER     one round, against samples and CVXPY
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import run_process, timed
from pooling_data import OWN, REFERENCE, read_season, read_truth, season_rows

from ogive import ForecastPool
from ogive.pooling._data._subsets import members_only
from ogive.pooling._data._truth import MatchedTruth

DRAWS, SHRINKAGE = 200, 0.25


def write_inputs(data, folder):
    """2024-25 as one Parquet file, and as a hub of CSV files."""
    rows = season_rows(data, "2024-25", screened=False)
    rows.write_parquet(str(folder / "season.parquet"))
    for (model, date), part in rows.pl().group_by("model_id", "reference_date"):
        (home := folder / "hub" / "model-output" / model).mkdir(parents=True, exist_ok=True)
        part.drop("model_id").write_csv(home / f"{date}-{model}.csv")
    print(f"{rows.shape[0]:,} rows, {len(list(folder.rglob('*.csv'))):,} files", flush=True)


def time_commands(data, folder):
    # A child's peak memory starts at its parent's, so the inputs are written by another process.
    subprocess.run(
        [sys.executable, __file__, "inputs", "--data", data, "--folder", folder], check=True
    )
    truth = ["--truth", data / "truth_vintages.parquet", "--exclude", OWN]
    for source in ("season.parquet", "hub"):
        for name, options in (("backtest", ["--reference", REFERENCE]), ("pool", [])):
            line = [sys.executable, "-m", "ogive", name, folder / source, *truth, *options]
            run = run_process([*line, "-o", folder / "out.parquet"])
            seconds, peak = run.clock, run.megabytes / 1024
            print(f"ogive {name} {source}: {seconds:.1f} s, {peak:.2f} GiB", flush=True)


def all_pairs(draws):
    """E|X_i - X_k| for each pair of members, from every pair of draws."""
    means = np.empty((len(draws), len(draws)))
    for i, own in enumerate(draws):
        for k in range(i + 1):
            means[i, k] = means[k, i] = abs(own[:, None] - draws[k]).mean()
    return means


def sorted_pairs(draws):
    """The same numbers from one sort and one matrix product: the quickest way found in NumPy."""
    order = np.argsort(draws, axis=None)
    steps = np.zeros((draws.size, len(draws)))
    steps[np.arange(draws.size), order // DRAWS] = 1 / DRAWS
    cdfs = steps.cumsum(axis=0)[:-1]
    half = (cdfs.T * np.diff(draws.ravel()[order])) @ (1 - cdfs)
    return half + half.T


def sampled_weights(forecasts, y, pairs):
    """The weights by the usual route, with an absent member counted as the equal pool."""
    import cvxpy as cp

    draws, width = forecasts.batch().sample(DRAWS, random_state=0), len(forecasts.models)
    gram = np.zeros((width, width))
    for row, present in enumerate(forecasts.present):
        own = np.ascontiguousarray(draws[:, row, present].T)
        errors = abs(own - y[row]).mean(axis=1)
        stand_in = np.where(present[:, None], np.eye(width)[:, present], 1 / present.sum())
        gram += stand_in @ (errors[:, None] + errors - pairs(own)) @ stand_in.T / 2
    w = cp.Variable(width, nonneg=True)
    loss = cp.quad_form(w, cp.psd_wrap(gram / gram.mean())) + SHRINKAGE * cp.sum_squares(
        w - 1 / width
    )
    cp.Problem(cp.Minimize(loss), [cp.sum(w) == 1]).solve()
    return w.value


def time_weights(data, folder):
    season = members_only(read_season(data, "2024-25", folder), OWN, None)[0]
    final = read_truth(data)[0]
    one = season.select(reference_date="2025-01-18")
    y = MatchedTruth(one, final).latest()
    pool = ForecastPool(shrinkage=SHRINKAGE, scale="plain")
    _, ours = timed(pool.fit, one, y, runs=5)
    exact = np.array(list(pool.weights_.values()))
    print(f"{len(one)} tasks, {len(one.models)} members\nogive: {ours:.3f} s")
    for pairs, repeats in ((sorted_pairs, 2), (all_pairs, 1)):
        weights, seconds = timed(sampled_weights, one, y, pairs, runs=repeats)
        error = abs(weights - exact).max()
        print(
            f"{pairs.__name__}: {seconds:.2f} s, {seconds / ours:.0f}x, weights off by {error:.4f}"
        )

    *_, (_, last) = season.rounds()
    earlier, newest = season.take(np.arange(last[0])), season.take(last)
    pool, whole = timed(ForecastPool().fit, earlier, final, runs=2)
    _, update = timed(pool.update, newest, final, runs=3)
    _, predict = timed(pool.predict, newest, runs=3)
    print(f"fit a season {whole:.2f} s, add a round {update:.3f} s, predict it {predict:.3f} s")


if __name__ == "__main__":
    jobs = {"commands": time_commands, "weights": time_weights, "inputs": write_inputs}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=list(jobs))
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks/pooling.md")
    parser.add_argument("--folder", type=Path, help="for scratch files; default: a temporary one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[arguments.job](arguments.data, arguments.folder or Path(scratch))
