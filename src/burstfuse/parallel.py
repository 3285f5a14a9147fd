"""One thread per core. Kernels, OpenCV and LibRaw all release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from burstfuse.progress import listener

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS_VARIABLE = "BURSTFUSE_THREADS"


def core_count() -> int:
    """Return the number of cores that this process may use, or what `THREADS_VARIABLE` sets."""
    if (asked := os.environ.get(THREADS_VARIABLE, "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item], stage: str | None = None) -> list[Result]:
    """Return ``[work(item) for item in items]``, computed on all cores and reported as `stage`."""
    return list(parallel_stream(work, items, stage))


def parallel_stream(work: Callable[[Item], Result], items: Iterable[Item], stage: str | None) -> Iterator[Result]:
    """Yield what `parallel_map` returns, and keep no result once it is taken."""
    pool = ThreadPoolExecutor(core_count())
    try:
        waiting = deque(pool.submit(copy_context().run, work, item) for item in items)
        count = len(waiting)
        for done in range(count):
            if stage:
                listener().advance(stage, done, count)
            yield waiting.popleft().result()
        if stage and count:
            listener().advance(stage, count, count)
    finally:
        pool.shutdown(cancel_futures=True)
