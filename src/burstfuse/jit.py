"""The one way in which per-pixel code is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from burstfuse.progress import listener

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code.

    Numba caches beside the source or, in a read-only install, in the user's cache folder. It checks only the
    kernel's own file for changes, so a kernel calls helpers from its own file alone. Indices are not checked, and
    `fastmath` assumes finite values: callers guarantee both.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile on every run.
        compiled.enable_caching()
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a scalar function that only kernels call."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        listener().compiling()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def start_compiler() -> None:
    """Do now the set-up that the first call of a kernel would otherwise wait for."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()
