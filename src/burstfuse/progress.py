"""How long work reports on itself. The library never prints: it calls the listener that the caller set."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")


class Listener:
    """Ignores everything; subclass it to show progress. Methods may be called from worker threads."""

    def advance(self, stage: str, done: int, total: int) -> None:
        """`done` of the stage's `total` steps are finished."""

    def compiling(self) -> None:
        """A kernel is missing from the cache and is being compiled."""


_SILENT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)


def listener() -> Listener:
    return _listener.get()


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    """Send the progress of all work started inside this block to `new`."""
    token = _listener.set(new)
    try:
        yield
    finally:
        _listener.reset(token)


def tracked(items: Sequence[Item], stage: str) -> Iterator[Item]:
    """Yield `items`, reporting each as a step of `stage`."""
    for done, item in enumerate(items):
        listener().advance(stage, done, len(items))
        yield item
    listener().advance(stage, len(items), len(items))
