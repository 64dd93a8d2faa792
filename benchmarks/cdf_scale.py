"""Wide, tall and distributed CDF fits. Run one at a time, since peak memory is the process's.

python benchmarks/cdf_scale.py wide --rows 2000 --components 100000 [--estimator CDFLasso]
python benchmarks/cdf_scale.py tall --rows 10000000 --components 20
python benchmarks/cdf_scale.py cluster --rows 400000 --components 200
"""

import argparse
import pickle
import time

import numpy as np
from measuring import peak_bytes

import ogive
from ogive._threads import map_threads
from ogive.cdf._integrals._normals import cdfs_at, parameters
from ogive.datasets import make_normal_mixture
from ogive.distributions import Mixture
from ogive.distributions._kernels._polyline import frozen

BATCH = 100_000


def peak_megabytes():
    return peak_bytes() / 2**20


def kernel_rate(data):
    """Normal CDF values a second from the compiled kernel, on every core, in cache."""
    loc, scale = parameters(data.basis(data.X[:4], np.arange(500)))
    rows, nodes = frozen(np.arange(4)), frozen(np.tile(np.linspace(-4, 4, 32), (4, 1)))

    def work(_):
        return sum(cdfs_at(loc, scale, rows, nodes).size for _ in range(300))

    rates = []
    for _ in range(3):
        start = time.perf_counter()
        rates.append(sum(map_threads(work, range(8))) / (time.perf_counter() - start))
    return max(rates)


def wide(options):
    n, d = options.rows, options.components
    data = make_normal_mixture(n, d, random_state=options.seed)
    evaluation = 32 * n * d / kernel_rate(data)
    start = time.perf_counter()
    model = getattr(ogive, options.estimator)(data.basis).fit(data.X, data.y)
    seconds = time.perf_counter() - start
    print(
        f"{options.estimator}, n = {n:,}, d = {d:,}: {seconds:.1f} s, or "
        f"{seconds / evaluation:.2f} evaluations on 32 nodes; {peak_megabytes():,.0f} MB; "
        f"{model.support_.size} components, {model.weights_[data.support].sum():.1%} on the true"
    )


def batches(data, n):
    rng = np.random.default_rng(0)
    for _ in range(n // BATCH):
        X = rng.standard_normal((BATCH, data.X.shape[1]))
        yield X, Mixture(data.basis(X, data.support)).sample(random_state=rng)


def tall(options):
    data = make_normal_mixture(1, options.components, context_columns=5, random_state=options.seed)
    model, seconds = ogive.CDFMixture(data.basis), 0.0
    for count, (X, y) in enumerate(batches(data, options.rows), start=1):
        start = time.perf_counter()
        model.partial_fit(X, y)
        seconds += time.perf_counter() - start
        if count in (1, 10, 100, options.rows // BATCH):
            print(f"{count * BATCH:12,} rows {seconds:6.2f} s {peak_megabytes():6,.0f} MB")
    X, y = map(np.concatenate, zip(*batches(data, options.rows), strict=True))
    folds = np.arange(len(y)) % 5
    cv = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]
    whole = ogive.CDFMixture(data.basis, cv=cv).fit(X, y)
    difference = abs(whole.weights_ - model.weights_).max()
    print(f"largest difference from the fit in memory: {difference:.1e}")


def cluster(options):
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    data = make_normal_mixture(options.rows, options.components, context_columns=5, random_state=0)
    model, times = ogive.CDFMixture(data.basis), []
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **settings) as machines, Client(machines) as client:
            chunk = options.rows // 16
            X, y = client.persist(
                [da.from_array(data.X, (chunk, -1)), da.from_array(data.y, chunk)]
            )
            wait([X, y])
            model.fit(X[::50], y[::50])  # each worker imports ogive and loads its kernels
            start = time.perf_counter()
            model.fit(X, y)
            times.append(time.perf_counter() - start)
    sent = len(pickle.dumps(model.statistics_)) / 1e6
    print(f"one worker {times[0]:.2f} s, two {times[1]:.2f} s: {times[0] / times[1]:.2f}x")
    print(f"statistics of one partition: {sent:.1f} MB")


def main():
    jobs = {job.__name__: job for job in (wide, tall, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int, required=True)
    parser.add_argument("--components", type=int, required=True)
    parser.add_argument("--estimator", default="CDFMixture")
    parser.add_argument("--seed", type=int, default=7000)
    options = parser.parse_args()
    jobs[options.job](options)


if __name__ == "__main__":
    main()
