"""Other cores compile ahead on the first run, and only then."""

import json
import subprocess
import sys
from unittest.mock import MagicMock

import numba
import numpy as np
import pytest

from ogive._jit import kernel
from ogive.cli import _first_run


def first_of(values, pair):
    return values[0] + pair[0]


@pytest.fixture
def listed(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys.modules[__name__], "compiled", kernel(first_of), raising=False)
    lines = [
        [__name__, "renamed"],
        [__name__, "compiled", "float32 1 C readonly", ["int64", "bool"]],
        [__name__, "compiled", "int64"],
    ]
    (tmp_path / "list").write_text("\n".join(map(json.dumps, lines)))
    monkeypatch.setattr(_first_run, "KERNELS", tmp_path / "list")
    monkeypatch.setattr(subprocess, "Popen", MagicMock())


def processes_started(n_jobs):
    subprocess.Popen.reset_mock()
    with _first_run.compiling_ahead(n_jobs):
        count = subprocess.Popen.call_count
    assert subprocess.Popen().__enter__().kill.call_count == count
    return count


def test_spare_cores_work_until_the_cache_is_filled(listed):
    assert [processes_started(n_jobs) for n_jobs in (1, 2, 64)] == [0, 1, 2]
    _first_run.compile_listed(0, 1)
    assert processes_started(2) == 0
    values, later = np.ones(1, np.float32), kernel(first_of)
    values.flags.writeable = False
    assert later(values, (2, True)) == 3
    assert later.stats.cache_hits


def test_a_process_that_cannot_start_stops_nothing(listed):
    subprocess.Popen.side_effect = OSError
    with _first_run.compiling_ahead(2):
        assert subprocess.Popen.called


def test_the_list_is_mostly_up_to_date():
    """If not, run tools/write_first_run.py."""
    fitting = [
        function.py_func.__code__.co_argcount == len(signature)
        for function, signature in _first_run.listed_kernels()
    ]
    assert fitting[0]
    assert sum(fitting) > 0.7 * len(_first_run.KERNELS.read_text().splitlines())
