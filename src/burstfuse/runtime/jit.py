"""The one way in which per-pixel code is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event, types
from numba.core.dispatcher import Dispatcher

from burstfuse.runtime.kernel_cache import KernelCache
from burstfuse.runtime.progress import listener
from burstfuse.runtime.sealing import SealingCompiler

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_cached: list[Dispatcher] = []


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code.

    Numba caches beside the source or, in a read-only install, in the user's cache folder. Indices are not checked,
    and `fastmath` assumes finite values: callers guarantee both.
    """
    compiled = numba.njit(**_OPTIONS, pipeline_class=SealingCompiler)(function)
    with suppress(RuntimeError, OSError):  # No folder is writable, or there is no source: compile on every run.
        compiled._cache = KernelCache(function)
        _cached.append(compiled)
    return cast(Function, compiled)


def rare_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that most bursts do not need, and that `load_cached` therefore leaves for its first call."""
    compiled = kernel(function)
    _cached[:] = [it for it in _cached if it is not compiled]
    return compiled


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function that only kernels call, into their inner loops."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


def loop[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a whole loop that only kernels call. Between calls from Python, threads would queue for the GIL."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))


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
