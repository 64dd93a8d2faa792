"""Kernels mean what Python means, and no fault in their cache stops them."""

import errno
import gc
import itertools
import weakref
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python
from numpy.testing import assert_array_equal

from ogive._jit import _pipeline, inline, kernel, watching_compiler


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


@inline
def plus(x, y):
    return x + y


def test_a_helper_compiles_once_for_all_constants_and_python_can_call_it(quick_only):
    seen = []
    with watching_compiler(seen.append):
        assert kernel(lambda x: plus(x, 1) + plus(x, 2) + plus(x, x))(10) == 43
    assert seen == [True, True, True, False]
    assert plus(1, 2) == 3


def test_no_callee_leaves_unoptimised_code_for_a_kernel_to_run(quick_only):
    middle = kernel(lambda x: plus(x, 1))
    top = kernel(lambda x: middle(x) * 2)
    assert top(3) == 8
    (code,) = middle._callee.inspect_llvm().values()
    definitions = [line for line in code.splitlines() if line.startswith("define")]
    assert len(definitions) > 1
    assert all("available_externally" in line for line in definitions)


def views_only(table, index):
    for row in table:
        row[0] = first(table[1:], row)


@kernel
def first(table, row):
    return table[0, 1] + row[1]


@kernel
def copy_of(table):
    return table.copy()


def through_a_callee(table, index):
    table[0, 0] = copy_of(table)[1, 1]


def through_an_index(table, index):
    table[0, 0] = table[index][0, 1]


def in_place(table, index):
    table += 2 * table


@pytest.mark.parametrize("function", [views_only, through_a_callee, through_an_index, in_place])
def test_no_array_outlives_a_call_whether_references_are_counted_or_not(quick_only, function):
    table, index = np.arange(4.0).reshape(2, 2), np.array([1])
    expected, compiled, reference = table.copy(), kernel(function), weakref.ref(table)
    _nrt_python.memsys_enable_stats()
    before = _nrt_python.memsys_get_stats_alloc() - _nrt_python.memsys_get_stats_free()
    compiled(table, index)
    assert _nrt_python.memsys_get_stats_alloc() - _nrt_python.memsys_get_stats_free() == before
    _nrt_python.memsys_disable_stats()
    function(expected, index)
    assert_array_equal(table, expected)
    del table
    assert reference() is None


def test_numbas_own_compiler_takes_over_if_its_internals_change(monkeypatch):
    monkeypatch.delattr(_pipeline, "DefaultPassBuilder")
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
