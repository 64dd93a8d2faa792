"""Threads, folds and atomic files, which every estimator leans on."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from joblib import Parallel, delayed
from threadpoolctl import threadpool_info

from ogive import CDFMixture
from ogive._files import atomic_path
from ogive._threads import map_threads, thread_count
from ogive.crossfit import make_folds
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
    done = []

    def items():
        yield from range(10)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        done.extend(map_threads(abs, items(), 2))
    assert done == list(range(len(done)))
    assert not [thread for thread in threading.enumerate() if "ogive" in thread.name]


def test_a_slow_item_holds_back_no_eager_ones():
    last = threading.Event()
    tasks = [lambda: last.wait(20), *[int] * 20, last.set]
    assert next(map_threads(lambda task: task(), tasks, 2, eager=True))


def test_groups_stay_whole_and_every_row_is_tested_once():
    groups = np.random.default_rng(0).choice(list("abcdefg"), 60)
    folds = make_folds(3, np.zeros(60), groups)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(60))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)


@pytest.mark.parametrize(
    ("cv", "message"),
    [([([0], [9])], "names row 9"), ([([], [1])], "needs training rows"), (iter([]), "no folds")],
)
def test_bad_folds_are_named(cv, message):
    with pytest.raises(ValueError, match=message):
        make_folds(cv, np.zeros(4))


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    target = tmp_path / "model"
    target.write_text("earlier")

    def write():
        with atomic_path(target) as partial:
            partial.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_fit_needs_no_folder_to_cache_in():
    script = (
        # As in a read-only install, Numba finds nowhere to write.
        "from numba.core.caching import CacheImpl; CacheImpl._locator_classes.clear();"
        "import ogive; from ogive.cdf._integrals._normals import _add_own;"
        "assert _add_own.stats.cache_path is None;"
        "print(ogive.CDFMixture().fit([[0], [1], [2], [3]], [0, 2, 4, 6]).predict([[4]]).round())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert done.stdout.strip() == b"[8.]", done.stderr
