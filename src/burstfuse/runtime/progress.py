"""How long work reports on itself and is stopped. The library never prints: it asks the caller's listener."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from threading import Event

from burstfuse.errors import Cancelled
from burstfuse.runtime.context import holding


class Listener:
    """Ignores everything; subclass it to show progress. Methods may be called from worker threads."""

    def advance(self, stage: str, done: int, total: int) -> None:
        """`done` of the stage's `total` steps are finished."""

    def compiling(self) -> None:
        """A kernel is missing from the cache and is being compiled."""

    def is_cancelled(self) -> bool:
        return False


class _Watcher(Listener):
    def __init__(self, progress: Callable[[str, int, int], object] | None, cancel: Event | None) -> None:
        self._progress, self._cancel, self._outer = progress, cancel, listener()

    def advance(self, stage: str, done: int, total: int) -> None:
        (self._progress or self._outer.advance)(stage, done, total)

    def compiling(self) -> None:
        self._outer.compiling()

    def is_cancelled(self) -> bool:
        return (self._cancel is not None and self._cancel.is_set()) or self._outer.is_cancelled()


_SILENT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)


def listener() -> Listener:
    return _listener.get()


def listening(new: Listener) -> AbstractContextManager[None]:
    """Send the progress of all work started inside this block to `new`."""
    return holding(_listener, new)


def watch(
    progress: Callable[[str, int, int], object] | None = None, *, cancel: Event | None = None
) -> AbstractContextManager[None]:
    """Follow or cancel whatever this thread reads, analyses, merges or saves within a `with` block.

    Args:
        progress: Called with a stage's name, its finished steps and its total.
        cancel: Once any thread sets it, the work raises `Cancelled` at its next step, and leaves no file behind.
    """
    return listening(_Watcher(progress, cancel))


def stop_if_cancelled() -> None:
    if listener().is_cancelled():
        raise Cancelled


def tracked[Item](items: Sequence[Item], stage: str) -> Iterator[Item]:
    """Yield `items`, reporting each as a step of `stage`."""
    for done, item in enumerate(items):
        listener().advance(stage, done, len(items))
        stop_if_cancelled()
        yield item
    listener().advance(stage, len(items), len(items))
