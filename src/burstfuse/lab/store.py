"""A run's examples, prepared once on all cores and kept on disk, so that training never waits for data."""

import json
import multiprocessing
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from burstfuse.errors import InputError, OutputError
from burstfuse.lab.examples import Example
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.parallel import core_count
from burstfuse.runtime.progress import listener

_IN_PROCESS = 16  # Fewer examples than this are made before workers would have started.


def prepare(folder: Path, key: str, count: int, source: Callable[[], Callable[[int], Example]]) -> None:
    """Fill `folder` with examples 0 to `count` - 1, unless it already holds those that `key` describes."""
    marker = folder / "complete.json"
    if marker.exists() and json.loads(marker.read_text()) == [key, count]:
        return
    make = source()
    folder.mkdir(parents=True, exist_ok=True)
    marker.unlink(missing_ok=True)
    first = make(0)
    needed = count * sum(part.nbytes for part in first)
    if needed > shutil.disk_usage(folder).free + sum(path.stat().st_size for path in folder.glob("*.npy")):
        raise OutputError(
            f"{folder} has no room for {needed / 1e9:.1f} GB of examples; free some, or use fewer bursts."
        )
    arrays = [
        open_memmap(folder / f"{name}.npy", "w+", part.dtype, (count, *part.shape))
        for name, part in zip(Example._fields, first, strict=True)
    ]
    pool = ProcessPoolExecutor(core_count(), multiprocessing.get_context("spawn"))
    try:
        for index, example in enumerate((pool.map if count > _IN_PROCESS else map)(make, range(count))):
            if example.inputs.shape != first.inputs.shape:
                raise InputError(f"Training scene {index + 1} differs in size from the first; use scenes of one size.")
            for array, part in zip(arrays, example, strict=True):
                array[index] = part
            listener().advance("Preparing examples", index + 1, count)
    finally:
        pool.shutdown(cancel_futures=True)
    for array in arrays:
        array.flush()
    marker.write_text(json.dumps([key, count]))


def open_store(folder: Path) -> Example:
    """Return all examples, stacked along a first axis and mapped from disk."""
    # PyTorch takes only arrays that can be written to. Nothing is, and nothing would reach the file.
    arrays: list[Array] = [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in Example._fields]
    return Example(*arrays)
