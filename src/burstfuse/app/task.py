"""Work that goes on in the background, whatever becomes of the page."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Event, Thread

from burstfuse import BurstfuseError, Cancelled
from burstfuse.card.gauge import Gauge
from burstfuse.runtime.progress import listening


@contextmanager
def in_one_line() -> Iterator[None]:
    """Turn any failure into one that the page can show, so that it stops nothing else."""
    try:
        yield
    except BurstfuseError:
        raise
    except MemoryError as error:
        raise BurstfuseError("There is not enough memory; close other programs, or use fewer frames.") from error
    except Exception as error:
        logging.getLogger(__name__).exception("burstfuse has a fault; please report it with these lines.")
        raise BurstfuseError(f"burstfuse has a fault ({error!r}); please report what its terminal shows.") from error


class Task:
    """Runs `work` in a thread, from `start` on.

    Attributes:
        error: Why it failed, if it did.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self.cancel = Event()
        self.gauge = Gauge(self.cancel.is_set)
        self.error: str | None = None
        self._thread = Thread(target=copy_context().run, args=(self._run, work))

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self.cancel.set()
        self._thread.join()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            with suppress(Cancelled), listening(self.gauge), in_one_line():
                work()
        except BurstfuseError as error:
            self.error = str(error)
