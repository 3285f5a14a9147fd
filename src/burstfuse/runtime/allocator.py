"""Have the C library keep the memory that one tile frees for the next."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # From malloc.h.
_MEGABYTES = {_TRIM_THRESHOLD: 64, _TOP_PAD: 16, _MMAP_THRESHOLD: 32}  # More would keep what aligning frees too.


def keep_freed_memory() -> None:
    """Halve a merge's page faults under glibc. It holds for the whole process, so only commands call it."""
    if platform.libc_ver()[0] == "glibc":
        for setting, megabytes in _MEGABYTES.items():
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)
