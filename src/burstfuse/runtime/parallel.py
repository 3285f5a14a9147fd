"""One pool, with a thread per core, does all heavy work. Kernels, OpenCV and LibRaw release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any

from burstfuse.runtime.progress import listener, stop_if_cancelled

THREADS_VARIABLE = "BURSTFUSE_THREADS"

_in_pool = ContextVar("in_pool", default=False)


def core_count() -> int:
    """Return the number of cores that this process may use, or what `THREADS_VARIABLE` sets."""
    if (asked := os.environ.get(THREADS_VARIABLE, "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def start[Result](work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Begin ``work(*arguments)`` as soon as a core is free."""
    context = copy_context()
    context.run(_in_pool.set, True)
    return _pool(os.getpid(), core_count()).submit(context.run, work, *arguments)


def start_beside(work: Callable[[], None]) -> None:
    """Begin a short job that should not keep a whole core from the pool, unless the user has bounded the threads."""
    if os.environ.get(THREADS_VARIABLE):
        start(work)
    else:
        ThreadPoolExecutor(1).submit(work)


def parallel_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], stage: str | None = None
) -> list[Result]:
    """Return ``[work(item) for item in items]``, computed on all cores and reported as `stage`."""
    return list(parallel_stream(work, items, stage))


def parallel_stream[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], stage: str | None
) -> Iterator[Result]:
    """Yield what `parallel_map` returns, and keep no result once it is taken."""

    def step(item: Item) -> Result:
        stop_if_cancelled()
        return work(item)

    if _in_pool.get():  # Waiting here for other threads of the pool could be waiting for ever.
        yield from map(step, items)
        return
    items = list(items)
    is_alone = (count := len(items)) == 1 < core_count()  # Done here, it has the pool for its own parts.
    waiting = deque(() if is_alone else (start(step, item) for item in items))
    try:
        for done in range(count):
            if stage:
                listener().advance(stage, done, count)
            if is_alone:
                yield step(items[0])
            else:
                wait([waiting[0]])  # It stays in the queue until it is done, in case of an interrupt.
                yield waiting.popleft().result()
        if stage and count:
            listener().advance(stage, count, count)
        stop_if_cancelled()
    finally:
        wait([future for future in waiting if not future.cancel()])


@lru_cache(1)
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(threads)
