"""The `burstfuse` command: the only place that prints or exits. Each command imports what it needs when it runs."""

import gc
import io
import os
import signal
import sys

import typer

from burstfuse import __version__
from burstfuse.cli import batch, challenge, desktop, lab, photos
from burstfuse.cli.console import reporting, tell
from burstfuse.cli.help import Commands, examples
from burstfuse.errors import BurstfuseError
from burstfuse.options import spelt_as_flag
from burstfuse.runtime.allocator import keep_freed_memory
from burstfuse.runtime.naming import spelling

_ENDINGS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")

app = typer.Typer(
    help="Merge a burst of noisy, shaky, differently exposed RAW frames into one clean HDR image.",
    cls=Commands,
    epilog=examples(
        "burstfuse app                             choose, adjust and export in your browser",
        "burstfuse demo                            try it on a simulated burst",
        "burstfuse merge frames -o out.dng         merge one burst",
        "burstfuse batch /media/card -o merged     merge every burst on a card",
        "burstfuse predict val -o submission.zip   answer the challenge",
    ),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _group in (desktop, photos, batch, challenge, lab):
    app.add_typer(_group.commands)


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context, version: bool = typer.Option(False, "--version", help="Show the version and exit.")
) -> None:
    context.with_resource(spelling(spelt_as_flag))
    if version:
        print(f"burstfuse {__version__}")
        raise typer.Exit


def main() -> None:
    # Work is already spread over threads; these libraries' own would only contend with them.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    # Most large arrays are written once, and a virtual machine can be slow to find huge pages for them.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Unwinds like Ctrl-C, so that no partial file stays behind.
    for ending in signal.Signals:
        if ending.name in _ENDINGS and signal.getsignal(ending) != signal.SIG_IGN:  # As under nohup.
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    # Imports make many long-lived objects, and searching them for cycles is wasted time.
    gc.set_threshold(200_000)
    # A thread that comes back from a kernel or a decoder should not wait 5 ms for one that is importing.
    sys.setswitchinterval(2e-4)
    try:
        with reporting():
            app(prog_name="burstfuse")
    except BurstfuseError as error:
        tell(f"error: {error}")
        sys.exit(1)
    except MemoryError:
        tell("error: There is not enough memory for this job; close other programs, or use fewer frames.")
        sys.exit(1)
    finally:
        if "triton" not in sys.modules:  # It would list all that it could not free.
            gc.freeze()  # Saves the last search for cycles.
