"""The one way in which hot loops are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.core.registry import CPUDispatcher

from ogive._jit._cache import CheckedCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to fuse and vectorise, while NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, cached on disk. The GIL is released, so threads can share the work."""
    return _compiled(function, nogil=True, fastmath=_FAST_MATH)


def inline(function: Function) -> Function:
    """Compile a scalar helper into the kernels that call it, so that their loops vectorise."""
    return _compiled(function, forceinline=True, fastmath={"contract"})


def awaits_caching(function: Any, signature: tuple[Any, ...]) -> bool:
    """Whether a kernel has a cache that does not yet hold it, for these types of argument."""
    cache = getattr(function, "_cache", None)
    if not isinstance(cache, CheckedCache):
        return False
    return cache.read(signature, function.targetctx.codegen()) is None


def _compiled(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    options |= {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = _Kernel(function, targetoptions=options, pipeline_class=_compiler)
    with suppress(RuntimeError, OSError):  # no writable folder: compile in each process
        compiled._cache = CheckedCache(function)
    return cast(Function, compiled)


def _compiler(*arguments: Any) -> Any:
    from ogive._jit._pipeline import QuickCompiler  # slow to import, and needless once cached

    return QuickCompiler(*arguments)


class _Kernel(CPUDispatcher):
    """What Python calls. Other kernels see a `_Callee` in its place."""

    @cached_property
    def _callee(self) -> "_Callee":
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Callee(self.py_func, targetoptions=options, pipeline_class=_compiler)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)


class _Callee(CPUDispatcher):
    """A function that only becomes machine code as part of its callers."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile it again for each constant that it is given.
        return super().get_call_template([types.unliteral(each) for each in args], kws)


@contextmanager
def watching_compiler(tell: Callable[[bool], None]) -> Iterator[None]:
    """Call `tell(True)` whenever Numba starts to compile, and `tell(False)` when it stops."""

    class Watcher(event.Listener):
        depth = 0  # compiling one function compiles those that it calls

        def on_start(self, _: Any) -> None:
            self.depth += 1
            tell(True)

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            tell(self.depth > 0)

    with event.install_listener("numba:compile", Watcher()):
        yield
