"""One progress bar for all the stages of a merge."""

from collections.abc import Callable

from burstfuse.runtime.progress import Listener

# Where each stage lies on the bar, roughly by its time. Any other leaves the bar where it is.
_SPANS = {
    "Reading headers": (0.0, 0.3),
    "Grouping": (0.3, 0.85),
    "Comparing scenes": (0.85, 1.0),
    "Reading": (0.0, 0.25),
    "Calibrating": (0.25, 0.3),
    "Aligning": (0.3, 0.4),
    "Comparing": (0.4, 0.45),
    "Merging": (0.45, 0.9),
    "Rendering": (0.9, 0.95),
    "Writing": (0.9, 1.0),
}
_COMPILING = "Preparing steps that have not run here before, for about half a minute"


class Gauge(Listener):
    """Another thread may read `words` and `share` at any time. The share never falls, until `restart`."""

    def __init__(self, is_cancelled: Callable[[], bool]) -> None:
        self._is_cancelled = is_cancelled
        self.restart()

    def restart(self) -> None:
        self.words, self.share = "Reading", 0.0

    def advance(self, stage: str, done: int, total: int) -> None:
        if stage in _SPANS:
            start, end = _SPANS[stage]
            self.words, self.share = stage, max(self.share, start + (end - start) * done / max(total, 1))

    def compiling(self) -> None:
        self.words = _COMPILING

    def is_cancelled(self) -> bool:
        return self._is_cancelled()
