"""Threads keep to `n_jobs`, work inside joblib, and stop when interrupted."""

import threading
import time

import numpy as np
import pytest
from joblib import Parallel, delayed
from threadpoolctl import threadpool_info

from ogive import CDFMixture
from ogive._threads import map_threads, thread_count
from ogive.datasets import make_normal_mixture


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_n_jobs_holds_blas_and_inner_work_and_then_lets_go():
    data, seen, before = make_normal_mixture(50, 5, 2, random_state=0), set(), blas_threads()

    def basis(X):
        seen.add((thread_count(None), blas_threads()[0], threading.current_thread()))
        return data.basis(X)

    CDFMixture(basis, n_jobs=1).fit(data.X, data.y).predict(data.X)
    assert seen == {(1, 1, threading.current_thread())}
    assert blas_threads() == before


def test_a_fit_inside_a_joblib_worker():
    data = make_normal_mixture(200, 20, 2, random_state=0)
    model = CDFMixture(data.basis)
    (inside,) = Parallel(2, backend="loky")([delayed(model.fit)(data.X, data.y)])
    np.testing.assert_allclose(inside.weights_, model.fit(data.X, data.y).weights_)


def test_an_interrupt_abandons_the_work_not_yet_begun():
    begun, interrupted = [], threading.Event()

    def work(item):
        begun.append(item)
        interrupted.wait(20)
        time.sleep(0.05)

    def items():
        yield from range(50)
        interrupted.set()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(map_threads(work, items(), 2, eager=True))
    assert len(begun) < 50
    assert not [thread for thread in threading.enumerate() if "ogive" in thread.name]


def test_a_slow_item_holds_back_no_eager_ones():
    last = threading.Event()
    tasks = [lambda: last.wait(20), *[int] * 20, last.set]
    assert next(map_threads(lambda task: task(), tasks, 2, eager=True))
