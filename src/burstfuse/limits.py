"""Whether a burst fits in memory, judged from a header before anything is decoded."""

import os
from contextlib import suppress
from pathlib import Path

from burstfuse.errors import InputError

# The merged image and its rendering, per pixel; and the interpreter, the libraries and the tiles.
_RESULT_BYTES, _FIXED_BYTES = 24, 600e6


def memory_bytes() -> float:
    """Return the machine's memory or its container's share, or infinity where the system does not tell."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def check_memory(name: str, count: int, pixels: int, bytes_per_pixel: int) -> None:
    needed, there = pixels * (count * bytes_per_pixel + _RESULT_BYTES) + _FIXED_BYTES, memory_bytes()
    if needed > there:
        raise InputError(
            f"{name} has {pixels / 1e6:.0f} megapixels, and {count} such frames need {needed / 1e9:.1f} GB of this "
            f"machine's {there / 1e9:.1f}; merge fewer frames."
        )
