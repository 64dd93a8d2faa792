"""Spread work that releases the GIL over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, wraps
from itertools import chain, islice
from numbers import Integral
from typing import Any, TypeVar, cast

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

_WORKER_PREFIX = "ogive-worker"
_allowed: ContextVar[int] = ContextVar("threads allowed", default=0)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None is every core that this process may use, -1 all, -2 all but one."""
    if n_jobs is None and (allowed := _allowed.get()):
        return allowed
    if n_jobs is None:
        # joblib sets this variable in its workers, to share the cores among them.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(_cores(), int(limit)) if limit.isdigit() and int(limit) > 0 else _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a nonzero integer, got {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def within_n_jobs(method: Method) -> Method:
    """Hold everything that a method calls, BLAS too, to its estimator's `n_jobs`."""

    @wraps(method)
    def limited(estimator: Any, *arguments: Any, **options: Any) -> Any:
        if (n_jobs := getattr(estimator, "n_jobs", None)) is None:
            return method(estimator, *arguments, **options)
        count = thread_count(n_jobs)
        token = _allowed.set(count)
        try:
            with single_threaded_blas() if count == 1 or count < _cores() else nullcontext():
                return method(estimator, *arguments, **options)
        finally:
            _allowed.reset(token)

    return cast(Method, limited)


def row_slices(n_rows: int, rows_per_slice: int) -> list[slice]:
    """Consecutive slices that cover `n_rows`."""
    step = max(1, rows_per_slice)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def map_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = None,
    *,
    eager: bool = False,
) -> Iterator[Result]:
    """Yield `function(item)` in order.

    `items` is drawn in the calling thread and only a little ahead of the results, so memory stays
    bounded and Ctrl-C is prompt. With `eager` it is drawn at once, so that a slow item holds no
    others back. A single item, or a call from inside a worker, runs in place.
    """
    remaining = iter(items)
    first = list(islice(remaining, 2))
    if len(first) < 2 or (workers := thread_count(n_jobs)) == 1 or _is_worker():
        yield from map(function, chain(first, remaining))
        return
    pending: deque[Future[Result]] = deque()
    with single_threaded_blas(), ThreadPoolExecutor(workers, _WORKER_PREFIX) as pool:
        try:
            for item in chain(first, remaining):
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * workers and not eager:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _is_worker() -> bool:
    return threading.current_thread().name.startswith(_WORKER_PREFIX)


class _BlasLimit:
    """BLAS's thread count is global: the first user lowers it and the last restores it."""

    lock = threading.Lock()
    users = 0
    lowered: list[tuple[Any, int]]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS's own threads, which spin when idle, from competing with ours."""
    with _BlasLimit.lock:
        if _BlasLimit.users == 0:
            counts = [(library, library.num_threads) for library in _blas()]
            _BlasLimit.lowered = [(library, count) for library, count in counts if count != 1]
            for library, _ in _BlasLimit.lowered:
                library.set_num_threads(1)
        _BlasLimit.users += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            if _BlasLimit.users == 0:
                for library, count in _BlasLimit.lowered:
                    library.set_num_threads(count)


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _cores() -> int:
    import joblib  # slow to import, and a small job never asks

    return joblib.cpu_count()
