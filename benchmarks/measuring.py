"""How the benchmarks take time and memory, of a call or of a whole process."""

import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import ogive


def timed(work, *arguments, runs=1, budget=math.inf, clock=time.perf_counter, summary=min):
    """The result, and the least seconds of up to `runs`, which stop once `budget` is spent."""
    times = []
    while len(times) < runs and sum(times) < budget:
        start = clock()
        result = work(*arguments)
        times.append(clock() - start)
    return result, summary(times)


def cpu_timed(work, *arguments, **options):
    """The same in processor time, summed over threads."""
    return timed(work, *arguments, clock=time.process_time, **options)


def peak_bytes(usage=None):
    """The most memory that this process has held, or the one whose `usage` is given."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Run(NamedTuple):
    clock: float
    processor: float
    megabytes: float
    output: bytes


def run_process(command: list, empty_cache: str | None = None) -> Run:
    """Run a process, and again if it had to compile, unless it is given an `empty_cache` to."""
    environment = os.environ | ({"NUMBA_CACHE_DIR": empty_cache} if empty_cache else {})
    before, start = _last_compiled(), time.perf_counter()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        clock = time.perf_counter() - start
        if status:
            errors.seek(0)
            raise SystemExit(f"Failed: {' '.join(map(str, command))}\n{errors.read().decode()}")
        if _last_compiled() > before:
            return run_process(command)
        output.seek(0)
        return Run(clock, usage.ru_utime + usage.ru_stime, peak_bytes(usage) / 2**20, output.read())


def _last_compiled() -> float:
    folder = os.environ.get("NUMBA_CACHE_DIR") or Path(ogive.__file__).parent
    return max((path.stat().st_mtime for path in Path(folder).rglob("*.nbz")), default=0)
