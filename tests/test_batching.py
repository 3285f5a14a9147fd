import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from burstfuse.lab.batching import Batcher


def crowd(tiles, run):
    """Return each tile's future, where all but the first arrive while the device is busy."""
    busy = Event()

    def device(batch):
        if not busy.is_set():
            busy.set()
            while len(batcher._waiting) < len(tiles) - 1:
                time.sleep(0.001)
        return run(batch)

    batcher = Batcher(device)
    with ThreadPoolExecutor(len(tiles)) as pool:
        first = pool.submit(batcher, tiles[0])
        busy.wait()
        return [first, *(pool.submit(batcher, tile) for tile in tiles[1:])]


def test_waiting_tiles_of_one_shape_go_together_and_each_gets_its_own_answer():
    tiles, sizes = [np.full((2, 4, 4 + number % 2), number, np.float32) for number in range(8)], []
    futures = crowd(tiles, lambda batch: sizes.append(len(batch)) or -batch)
    assert sorted(sizes) == [1, 3, 4]
    assert all(np.array_equal(future.result(), -tile) for future, tile in zip(futures, tiles, strict=True))


def test_a_failure_reaches_every_thread_of_its_batch():
    def run(_):
        raise MemoryError

    for future in crowd([np.zeros((1, 4, 4), np.float32)] * 4, run):
        with pytest.raises(MemoryError):
            future.result()
