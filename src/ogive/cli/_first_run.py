"""On the first run, other cores compile the kernels that a table fit will need later.

Numba compiles one function at a time in a process, so they are separate processes. They share
nothing with the command but the compile cache: whatever they have not finished, it compiles itself.
`tools/write_first_run.py` lists the kernels, each with the types of its arguments.
"""

import gc
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

KERNELS = Path(__file__).with_name("first_run.jsonl")
_MOST_PROCESSES = 2  # with more, the command's own share would still take longest


@contextmanager
def compiling_ahead(n_jobs: int | None = None) -> Iterator[None]:
    """While the block runs, fill the compile cache on the spare cores, if it is empty."""
    from ogive._jit import awaits_caching
    from ogive._threads import thread_count

    is_first_run = awaits_caching(*next(listed_kernels()))
    count = min(thread_count(n_jobs) - 1, _MOST_PROCESSES) if is_first_run else 0
    silent: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with ExitStack() as running:
        for share in range(count):
            # -P keeps the working folder off the path of imports.
            command = [sys.executable, "-P", "-m", __name__, str(share), str(count)]
            with suppress(OSError):
                process = running.enter_context(subprocess.Popen(command, **silent))
                running.callback(process.kill)
        yield


def compile_listed(share: int, count: int) -> None:
    """Compile one of `count` shares of the list into the cache."""
    for kernel, signature in listed_kernels(share, count):
        with suppress(Exception):  # its arguments have changed since the list was written
            kernel.compile(signature)


def listed_kernels(share: int = 0, count: int = 1) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Every `count`th kernel that still exists, with the types of its arguments."""
    for line in KERNELS.read_text(encoding="utf-8").splitlines()[share::count]:
        module, name, *arguments = json.loads(line)
        with suppress(ImportError, AttributeError):
            yield getattr(import_module(module), name), tuple(map(_numba_type, arguments))


def _numba_type(described: Any) -> Any:
    """From "int64", from "float32 2 C" with perhaps "readonly", or from a list for a tuple."""
    from numba import types

    if isinstance(described, list):
        return types.Tuple([_numba_type(each) for each in described])
    name, *array = described.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(scalar, int(array[0]), array[1], "readonly" in array) if array else scalar


if __name__ == "__main__":
    gc.disable()
    compile_listed(*map(int, sys.argv[1:]))
