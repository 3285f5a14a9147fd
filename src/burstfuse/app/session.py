"""All that the app knows. It lives in the server, so reloading the page loses nothing."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from threading import Event, Lock

from burstfuse import Cancelled, InputError, load_model
from burstfuse.app.darkroom import Darkroom
from burstfuse.app.export import Export, Output, Plan
from burstfuse.app.folders import default_output
from burstfuse.app.library import Grouping, Library
from burstfuse.app.scan import Scan
from burstfuse.card.gauge import Gauge
from burstfuse.runtime.jit import load_cached
from burstfuse.runtime.progress import listening, stop_if_cancelled

_KEPT_FOLDERS = 8


class Session:
    """
    Attributes:
        developing: The progress of the picture that is being made, if one is.
    """

    def __init__(self) -> None:
        self.scan: Scan | None = None
        self.export: Export | None = None
        self.developing: Gauge | None = None
        self.output = Output(folder=default_output())
        self._libraries: dict[Path, Library] = {}
        self._darkroom, self._darkroom_thread = Darkroom(), ThreadPoolExecutor(1)
        self._lock, self._closed, self._darkroom_is_idle = Lock(), Event(), Event()
        self._darkroom_is_idle.set()
        self._darkroom_thread.submit(_warm_up)

    def open(self, folder: Path, grouping: Grouping | None = None) -> None:
        with self._lock:
            self._check_open()
            if self.scan:
                self.scan.stop()
                if left := self.scan.library:
                    others = [it for it in self._libraries.values() if it.folder != left.folder]
                    self._libraries = {it.folder: it for it in [*others, left][-_KEPT_FOLDERS:]}
            scan = Scan(folder, grouping, self._libraries.get(folder), self._darkroom_is_idle)
            scan.start()
            self.scan = scan

    def library(self, token: str) -> Library:
        if not (library := self.scan and self.scan.library) or library.token != token:
            raise InputError("Another folder has been opened since; go back to the bursts.")
        return library

    def develop[Result](self, work: Callable[[Darkroom], Result], abandoned: Event) -> Result:
        """Wait for the darkroom, and use it until the work is done or the page no longer wants it."""

        def run() -> Result:
            self.developing = gauge = Gauge(lambda: abandoned.is_set() or self._closed.is_set())
            self._darkroom_is_idle.clear()
            try:
                with listening(gauge):
                    stop_if_cancelled()
                    return work(self._darkroom)
            finally:
                self.developing = None
                self._darkroom_is_idle.set()

        return self._darkroom_thread.submit(copy_context().run, run).result()

    def start_export(self, plan: Plan, replaced: Collection[Path]) -> None:
        with self._lock:
            self._check_open()
            if self.export and self.export.is_running:
                raise InputError("An export is running; wait for it, or cancel it.")
            export = Export(plan, replaced)
            export.start()
            self.export = export

    def end_export(self) -> None:
        """Cancel the export if it is running, and else forget it."""
        with self._lock:
            if self.export and self.export.is_running:
                self.export.cancel.set()
            else:
                self.export = None

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            for task in filter(None, (self.export, self.scan)):
                task.stop()

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise Cancelled


def _warm_up() -> None:
    """Load what the first merge needs while the user is choosing."""
    load_cached()
    load_model()
