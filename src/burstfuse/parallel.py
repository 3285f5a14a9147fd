"""One thread per core. Kernels, OpenCV and LibRaw all release the GIL."""

import os
from collections.abc import Callable, Iterable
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
    pool = ThreadPoolExecutor(core_count())
    try:
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        results: list[Result] = []
        for future in futures:
            if stage:
                listener().advance(stage, len(results), len(futures))
            results.append(future.result())
        if stage and futures:
            listener().advance(stage, len(results), len(futures))
        return results
    finally:
        pool.shutdown(cancel_futures=True)
