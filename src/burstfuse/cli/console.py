"""What the user sees: results on stdout; notes, progress and errors on stderr."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from burstfuse.runtime.progress import Listener, listening

_QUIET_S = 0.5  # Shorter work shows no progress.
_BAR = 24


def printable(text: str) -> str:
    r"""Escape whatever in a file's name or tags would break a line or steer the terminal.

    >>> print(printable("IMG\n\x1b[2J é"))
    IMG\n\x1b[2J é
    """
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def tell(message: str) -> None:
    """Write one line to stderr, in place of any progress bar."""
    _clear_bar()
    print(printable(message), file=sys.stderr, flush=True)


def show(line: str) -> None:
    _clear_bar()
    print(printable(line), flush=True)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print columns without ever cutting a cell: the first to the left, the others to the right."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        show("  ".join([line[0] + pads[0], *(pad + cell for pad, cell in zip(pads[1:], line[1:], strict=True))]))


@contextmanager
def reporting() -> Iterator[None]:
    """Show the progress of the work in this block."""
    # tifffile logs its doubts about a damaged file, for which we have one line of our own.
    logging.getLogger("tifffile").disabled = True
    try:
        with listening(_Terminal()):
            yield
    finally:
        _clear_bar()


@contextmanager
def muted_decoders() -> Iterator[None]:
    """Keep LibRaw's and libpng's own complaints off stderr; the error that follows names the cause."""
    python_stderr = sys.stderr
    with open(os.dup(2), "w", errors="backslashreplace") as kept, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        sys.stderr = kept
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)
            sys.stderr = python_stderr


def _clear_bar() -> None:
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


class _Terminal(Listener):
    def __init__(self) -> None:
        self._next_s = time.monotonic() + _QUIET_S
        self._open_stage: str | None = None
        self._compiling = threading.Lock()

    def advance(self, stage: str, done: int, total: int) -> None:
        # The stages within each scene of a folder would only flicker over the folder's own.
        if self._open_stage not in (None, stage):
            return
        self._open_stage = stage if done < total else None
        if time.monotonic() >= self._next_s and sys.stderr.isatty():
            self._next_s = time.monotonic() + 0.1
            bar = ("#" * (_BAR * done // total)).ljust(_BAR, "-")
            print(f"\r{stage} [{bar}] {100 * done // total}%\x1b[K", end="", file=sys.stderr, flush=True)

    def compiling(self) -> None:
        if self._compiling.acquire(blocking=False):
            tell("Compiling the steps of this job that have not run here before. It takes about half a minute.")
