"""Memory: how much there is, how much was used, and whether a result will fit, judged before decoding."""

import os
import sys
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from pathlib import Path

from burstfuse.errors import InputError
from burstfuse.runtime.context import holding
from burstfuse.runtime.naming import named

# The merged image and its rendering, per pixel; and the interpreter, the libraries and the tiles.
_RESULT_BYTES, _FIXED_BYTES = 24, 600e6
_MOST_FRAME_BYTES = 1e9  # Nine frames of 50 megapixels.
_MOST_ENLARGED_PIXELS = 200e6  # An enlarged result can still be read back as a frame.

_scale = ContextVar("scale", default=1)


def memory_bytes() -> float:
    """Return the machine's memory, or its container's share."""
    if hasattr(os, "sysconf"):  # Importing psutil would slow every run.
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    else:
        import psutil

        limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def peak_memory_bytes() -> int:
    """Return the most that this process has held so far."""
    if sys.platform == "win32":  # Only there does psutil know the peak, and only there is `resource` missing.
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def frame_budget_bytes() -> float:
    """Return how much of a burst may be kept in memory."""
    return min(_MOST_FRAME_BYTES, memory_bytes() / 4)


def planning_for(scale: int) -> AbstractContextManager[None]:
    """Let all work started inside this block judge frames by the size of their result at this scale."""
    return holding(_scale, scale)


def check_memory(name: str, pixels: int) -> None:
    """Refuse a frame of so many pixels if its result would not fit."""
    scale, size, remedy = _scale.get(), f"has {pixels / 1e6:.0f} megapixels", "merge it on a machine with more memory"
    if scale > 1:
        pixels *= scale**2
        size, remedy = f"gives {pixels / 1e6:.0f} megapixels with {named('scale', scale)}", "leave that out"
        if pixels > _MOST_ENLARGED_PIXELS:
            raise InputError(f"{name} {size}, and the limit is {_MOST_ENLARGED_PIXELS / 1e6:.0f}; {remedy}.")
    needed, there = pixels * _RESULT_BYTES + _FIXED_BYTES, memory_bytes()
    if needed > there:
        raise InputError(
            f"{name} {size}, which need {needed / 1e9:.1f} GB of this machine's {there / 1e9:.1f}; {remedy}."
        )
