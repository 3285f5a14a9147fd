"""The one way in which per-pixel code is compiled."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from burstfuse.progress import listener

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_cached: list[Dispatcher] = []


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code.

    Numba caches beside the source or, in a read-only install, in the user's cache folder. Indices are not checked,
    and `fastmath` assumes finite values: callers guarantee both.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile on every run.
        compiled._cache = _Cache(function)
        _cached.append(compiled)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a small function that only kernels call, into their inner loops."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


def loop(function: Function) -> Function:
    """Compile a whole loop that only kernels call. Between calls from Python, threads would queue for the GIL."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, which also goes stale with the files that a kernel takes helpers from, and loads sooner."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        helpers = (it.py_func for it in function.__globals__.values() if isinstance(it, Dispatcher))
        changed = [Path(file).stat().st_mtime for file in sorted(set(map(inspect.getfile, helpers)))]
        self._cache_file._source_stamp = self._cache_file._source_stamp, changed

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, and SciPy, which cached code has no need of.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def signatures(self) -> list[Any]:
        """Return those that are cached for this processor."""
        codegen = cpu_target.target_context.codegen()
        return [key[0] for key in self._cache_file._load_index() if key == self._index_key(key[0], codegen)]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        listener().compiling()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def load_cached() -> None:
    """Load now the kernels that every thread would otherwise wait for at their first call."""
    for compiled in list(_cached):
        for signature in compiled._cache.signatures():
            if not any(isinstance(kind, types.Literal) for kind in signature):  # Those are parts of other kernels.
                compiled.compile(signature)
