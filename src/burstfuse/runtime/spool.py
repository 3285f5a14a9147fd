"""A burst that is too large for memory, kept in a temporary file and mapped."""

import mmap
import os
import shutil
import tempfile
import threading
from typing import BinaryIO

import numpy as np

from burstfuse.errors import OutputError
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.limits import frame_budget_bytes


class Spool:
    """Keeps `count` frames of one size: in memory if they fit the budget, and else on disk.

    The file has no name, so the system removes it when the last frame goes or the process ends, even by a kill.
    """

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, threading.Lock()
        self._file: BinaryIO | None = None
        self._map: mmap.mmap | None = None
        self._used = 0

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:  # The mapping outlives it.
            self._file.close()

    def keep(self, samples: Array) -> Array:
        """Return contiguous samples as they are, or their mapped copy.

        Raises:
            OutputError: The temporary folder has no room for the burst.
        """
        slot = -(-samples.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        if self._count == 1 or self._count * slot <= frame_budget_bytes():
            return samples
        with self._lock:
            try:
                if self._file is None or self._map is None:
                    self._file, self._map = _open(self._count * slot)
                if self._used + slot > len(self._map):  # A frame of another size, which is about to be refused.
                    return samples
                # Through the file, because a full disk would crash a write to the mapping.
                self._file.seek(offset := self._used)
                self._file.write(samples.data)
                self._file.flush()
            except OSError as error:
                raise OutputError(
                    f"{_folder()} cannot hold the burst's {self._count * slot / 1e9:.1f} GB of decoded frames "
                    f"({error.strerror}); free some space, or set TMPDIR to a folder that has it."
                ) from error
            self._used += slot
            return np.ndarray(samples.shape, samples.dtype, self._map, offset)


def release(samples: Array) -> None:
    """Give back the memory that reading spooled samples has taken. They stay readable, and others are left alone."""
    owner: object = samples
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Mapping) and hasattr(mmap, "MADV_DONTNEED"):  # Windows trims mappings by itself.
        start = samples.ctypes.data - np.frombuffer(owner, np.uint8, 1).ctypes.data
        owner.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, samples.nbytes)


class _Mapping(mmap.mmap):
    """Ours, unlike a user's own mapped arrays, whose private changes `release` would throw away."""


def _open(size: int) -> tuple[BinaryIO, mmap.mmap]:
    if (free := shutil.disk_usage(_folder()).free) < size:
        raise OSError(0, f"{free / 1e9:.1f} GB are free")
    file = tempfile.TemporaryFile(dir=_folder())  # noqa: SIM115
    file.truncate(size)
    return file, _Mapping(file.fileno(), size)


def _folder() -> str:
    """/tmp is often in memory itself, so /var/tmp is preferred unless the user has named a folder."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
