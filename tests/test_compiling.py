"""Kernels mean what Python means, and no fault in their cache stops them."""

import errno
import gc
import itertools
import sys
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ogive._jit import _lowering, _pipeline, inline, kernel, watching_compiler


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def quick_only(monkeypatch):
    monkeypatch.delattr(_pipeline, "Compiler")


def double(x):
    return 2 * x


def was_cached(function):
    assert function(21) == 42
    return bool(function.stats.cache_hits)


def views(cube, i, start, stop):
    return cube[i], cube[start:stop], cube[i, start:], cube[-1, i, :stop], cube[i, :, 1], cube[i][i]


def test_views_are_numpys(quick_only):
    compiled, cube = kernel(views), np.arange(60.0).reshape(3, 4, 5)
    ends = [-9, -3, -1, 0, 2, 4, 9]
    for index in itertools.product([-3, -1, 0, 2], ends, ends):
        for ours, theirs in zip(compiled(cube, *index), views(cube, *index), strict=True):
            assert_array_equal(ours, theirs, strict=True)
            assert not ours.size or np.shares_memory(ours, cube)


def loops(table, small, start, stop, x):
    out, counts = np.zeros((2, 4)), np.empty(len(table), np.int8)
    for i in range(len(counts)):
        counts[i] = -i
    for i in range(start, stop):
        out[0, i] += table[i, small[0]] ** 2
    for i in range(stop, start, -2):
        counts[i] = int(table[-1, i] * -1.7)
    out[1, 0], out[1, 1], out[-1, -2] = min(x, 1), max(2, x, stop), max(x, start)
    return out, counts[1:]


def test_loops_elements_and_extremes_are_pythons(quick_only):
    compiled, table = kernel(loops), np.arange(800.0).reshape(4, 200) % 7
    for *span, x in itertools.product([-3, 0, 2], [-2, 0, 3], [np.nan, -0.5, 7.0]):
        given = table, np.array([190], np.uint8), *span, x
        for ours, theirs in zip(compiled(*given), loops(*given), strict=True):
            assert_array_equal(ours, theirs, strict=True)
    assert gc.isenabled()


def mixes_its_own_arrays_with_those_given(table, turns):
    row, total = table[0], 0.0
    for turn in range(turns):
        own, given = np.zeros(table.shape[1]), table[turn % len(table)][1:]
        own[1] = row[1] + given[0]
        row = own[:] if turn % 3 else given
        total += row[1]
    return total


def test_arrays_are_neither_leaked_nor_freed_too_soon(quick_only):
    compiled, table = kernel(mixes_its_own_arrays_with_those_given), np.arange(5e3).reshape(5, -1)
    assert compiled(table, 50) == pytest.approx(mixes_its_own_arrays_with_those_given(table, 50))
    references = sys.getrefcount(table)
    tracemalloc.start()
    compiled(table, 1000)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 8000 < peak
    assert sys.getrefcount(table) == references


@inline
def plus(x, y):
    return x + y


def test_a_helper_compiles_once_for_all_constants_and_python_can_call_it(quick_only):
    seen = []
    with watching_compiler(seen.append):
        assert kernel(lambda x: plus(x, 1) + plus(x, 2) + plus(x, x))(10) == 43
    assert seen == [True, True, True, False]
    assert plus(1, 2) == 3


def test_numbas_own_compiler_takes_over_if_its_internals_change(monkeypatch):
    monkeypatch.delattr(_lowering.ShortLowering, "_holds_memory")
    assert kernel(double)(21) == 42


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 4]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[:-20], lambda _: b"garbage" * 99, flip_a_bit]
)
def test_a_damaged_cache_is_mended(cache, damage):
    assert not was_cached(kernel(double))
    (path,) = cache.rglob("*.nb*")
    path.write_bytes(damage(path.read_bytes()))
    assert not was_cached(kernel(double))
    assert was_cached(kernel(double))


def test_code_for_other_types_or_older_source_is_not_loaded(cache):
    kernel(double)(21)
    (for_integers,) = cache.rglob("*.nb*")
    kernel(double)(0.5)
    (for_floats,) = set(cache.rglob("*.nb*")) - {for_integers}
    for_floats.write_bytes(for_integers.read_bytes())
    assert kernel(double)(0.25) == 0.5
    edited = kernel(double)
    edited._cache._source = "another stamp"
    assert not was_cached(edited)


@pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EACCES, errno.EROFS])
def test_a_cache_that_cannot_be_written_stops_nothing(monkeypatch, fault):
    def refuse(*_):
        raise OSError(fault, "cannot write")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert not was_cached(kernel(double))
    assert not was_cached(kernel(double))


def test_a_cache_folder_that_turns_into_a_file_stops_nothing(cache):
    compiled = kernel(double)
    (folder,) = cache.iterdir()
    folder.rmdir()
    folder.touch()
    assert not was_cached(compiled)
