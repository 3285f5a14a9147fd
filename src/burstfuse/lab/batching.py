"""Join the tiles that the pool's threads bring to a GPU into batches."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock

import numpy as np

from burstfuse.runtime.arrays import Floats

_MOST_TILES = 16


class Batcher:
    """Runs one (C, H, W) tile through a function of (B, C, H, W) batches.

    No tile waits for a batch to fill. The thread that finds the device free takes along all tiles of its own shape
    that came while it was busy, and the other threads meanwhile merge and finish theirs on the CPU.
    """

    def __init__(self, run: Callable[[Floats], Floats]) -> None:
        self._run, self._device = run, Lock()
        self._waiting: dict[Future[Floats], Floats] = {}

    def __call__(self, tile: Floats) -> Floats:
        own: Future[Floats] = Future()
        self._waiting[own] = tile
        with self._device:
            if not own.done():
                others = [
                    it for it, other in self._waiting.copy().items() if it is not own and other.shape == tile.shape
                ]
                self._answer([own, *others][:_MOST_TILES])
        return own.result()

    def _answer(self, asked: list[Future[Floats]]) -> None:
        try:
            answers = self._run(np.stack([self._waiting.pop(it) for it in asked]))
        except BaseException as error:  # Each thread raises it from its own call.
            for it in asked:
                it.set_exception(error)
        else:
            for it, answer in zip(asked, answers, strict=True):
                it.set_result(answer)
