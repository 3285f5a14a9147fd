"""Options that several commands share."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from burstfuse.cli.flags import field_flag
from burstfuse.errors import InputError, OutputError
from burstfuse.options import DEFAULT_MODEL, Device, Options
from burstfuse.restore.models import merge_network
from burstfuse.runtime.parallel import THREADS_VARIABLE, core_count


def _bound_threads(count: int | None) -> None:
    """Runs while the options are parsed, before any library has started its pool."""
    if count:
        os.environ[THREADS_VARIABLE] = str(count)
    if os.environ.get(THREADS_VARIABLE):
        os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(core_count())))


Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", callback=_bound_threads, help="Default: one per core.")
]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT", help="Frames: files, a folder or a glob.")]
Force = Annotated[bool, typer.Option("--force", help="Replace existing output. An input is never replaced.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Reference = Annotated[int | None, field_flag("reference")]
Fast = Annotated[bool, field_flag("fast")]
Model = Annotated[str, field_flag("model")]
OnDevice = Annotated[Device | None, field_flag("device")]
Report = Annotated[Path | None, typer.Option(metavar="OUT.html", help="Also write a page that shows what was done.")]
Cfa = Annotated[str | None, typer.Option(metavar="PATTERN", help="Bare mosaics: the pattern, such as RGGB or mono.")]
Black = Annotated[str | None, typer.Option(metavar="LEVELS", help="Bare mosaics: the black level, or R,G,B.")]
White = Annotated[str | None, typer.Option(metavar="LEVELS", help="Bare mosaics: the white level, or R,G,B.")]
Exposures = Annotated[str | None, typer.Option(metavar="LIST", help="Rough exposures, such as 1/640,1/160,1/40.")]
WhiteBalance = Annotated[str | None, typer.Option(metavar="R,B", help="Red and blue gains. Default: as shot.")]
Dark = Annotated[Path | None, typer.Option(metavar="PATH", help="Dark frames: a file, a folder or a quoted glob.")]
Flat = Annotated[Path | None, typer.Option(metavar="PATH", help="Flat fields: a file, a folder or a quoted glob.")]
Size = Annotated[str, typer.Option("--size", metavar="HxW", help="The frames' height and width.")]


def numbers(option: str, text: str | None) -> list[float] | None:
    """Parse an option's list.

    >>> numbers("--exposures", "1/4, 1, 4.5")
    [0.25, 1.0, 4.5]
    """
    if text is None:
        return None
    try:
        parts = (item.partition("/") for item in text.split(","))
        return [float(above) / float(below if slash else 1) for above, slash, below in parts]
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"{option} {text} is not a list of numbers; separate them with commas.") from error


def size(text: str) -> tuple[int, int]:
    """Parse ``--size``.

    >>> size("768x1536")
    (768, 1536)
    """
    match = re.fullmatch(r"([0-9]{1,5})[xX]([0-9]{1,5})", text)
    if not match or any(int(side) % 2 or not 32 <= int(side) <= 8192 for side in match.groups()):
        raise InputError(f"--size {text} is not HEIGHTxWIDTH; give even sides from 32 to 8192, as in 768x1536.")
    return int(match[1]), int(match[2])


def check_report(path: Path | None, *, force: bool) -> None:
    from burstfuse.formats.write.target import check_writable

    if path:
        if path.suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{path} has no known format for a report; end its name in .html.")
        check_writable(path, force=force)


def check_fast(merging: Options) -> None:
    """Refuse the options that have no effect without a network."""
    if merging.fast and merging.device == "cuda":
        raise InputError("--fast runs no network, so it has no use for a GPU; leave out --fast or --device cuda.")
    if merging.fast and merging.model != DEFAULT_MODEL:
        raise InputError(f"--fast runs no network, so it has no use for {merging.model}; leave out --fast or --model.")


def preloaded(merging: Options) -> Options:
    """Load the network once, and before any long work."""
    check_fast(merging)
    return replace(merging, model=merge_network(merging), device=None)
