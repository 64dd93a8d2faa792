"""Compiled code on disk, where no fault can cost more than compiling again."""

import hashlib
import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class CheckedCache(FunctionCache):
    """Numba's cache, in Numba's folder, with one file for each signature and no index.

    Numba's own files raise if they are cut short, and run whatever machine code they hold. These
    are compressed, for the sake of the checksum. One that fails it is compiled and written anew.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Kernels from other files are compiled into this one, so a change there outdates it too.
        used = [each for each in function.__globals__.values() if isinstance(each, Dispatcher)]
        others = {
            each._cache._source
            for each in used
            if each.__module__ != function.__module__ and isinstance(each._cache, CheckedCache)
        }
        stamp = self._impl.locator.get_source_stamp()
        self._source: Any = (stamp, *sorted(others, key=repr)) if others else stamp

    def read(self, sig: Any, codegen: Any) -> Any:
        """The saved code, or None if it is missing, damaged or out of date."""
        path = self._path(sig, codegen)
        with suppress(Exception):
            version, code = pickle.loads(zlib.decompress(path.read_bytes()))
            return code if version == self._version(path) else None
        return None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole library of functions, which only compiling needs.
        rtsys.initialize(target_context)
        if (code := self.read(sig, target_context.codegen())) is not None:
            with suppress(Exception):
                return self._impl.rebuild(target_context, code)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._impl.check_cachable(data):
            path = self._path(sig, data.codegen)
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                content = dumps((self._version(path), self._impl.reduce(data)))
                path.write_bytes(zlib.compress(content, 1))

    def _path(self, sig: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr((sig, codegen.magic_tuple())).encode()).hexdigest()
        return Path(self.cache_path, f"{self._impl.filename_base}.{key[:16]}.nbz")

    def _version(self, path: Path) -> tuple[Any, ...]:
        return path.name, numba.__version__, self._source, self._py_func.__code__.co_code
