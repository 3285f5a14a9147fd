"""Options that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from burstfuse.errors import InputError, OutputError
from burstfuse.models import load_model
from burstfuse.parallel import THREADS_VARIABLE, core_count
from burstfuse.settings import Device, DngKind, Finish

if TYPE_CHECKING:
    from burstfuse.restore.network import Network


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
Reference = Annotated[
    int | None,
    typer.Option(metavar="N", help="The frame whose moment and framing to show, from 0. Default: a sharp one."),
]
Fast = Annotated[bool, typer.Option("--fast", help="Skip the network: quicker, and somewhat noisier.")]
Dng = Annotated[DngKind, typer.Option(help="Float RGB, a float mosaic, or integer RGB for older editors.")]
Exposure = Annotated[float, typer.Option(metavar="EV", help="Brighten or darken the result.")]
Denoise = Annotated[float, typer.Option(metavar="0..2", help="0 keeps all the grain that merging leaves.")]
Deghost = Annotated[float, typer.Option(metavar="0..2", help="0 blends whatever moves.")]
Tone = Annotated[float, typer.Option(metavar="0..2", help="The strength of local tone mapping in JPEG and PNG.")]
NoAlign = Annotated[bool, typer.Option("--no-align", help="Take the frames as they lie.")]
UltraHdr = Annotated[bool, typer.Option("--ultrahdr", help="Give a JPEG a gain map for HDR screens.")]
Report = Annotated[Path | None, typer.Option(metavar="OUT.html", help="Also write a page that shows what was done.")]
Cfa = Annotated[str | None, typer.Option(metavar="PATTERN", help="Bare mosaics: the pattern, such as RGGB or mono.")]
Black = Annotated[str | None, typer.Option(metavar="LEVELS", help="Bare mosaics: the black level, or R,G,B.")]
White = Annotated[str | None, typer.Option(metavar="LEVELS", help="Bare mosaics: the white level, or R,G,B.")]
Exposures = Annotated[str | None, typer.Option(metavar="LIST", help="Rough exposures, such as 1/640,1/160,1/40.")]
WhiteBalance = Annotated[str | None, typer.Option(metavar="R,B", help="Red and blue gains. Default: as shot.")]
OnDevice = Annotated[Device | None, typer.Option(help="Where the network runs. cuda needs the lab extra.")]
Size = Annotated[str, typer.Option("--size", metavar="HxW", help="The frames' height and width.")]
Model = Annotated[
    str, typer.Option(metavar="NAME|PATH", help="default, a checkpoint, a run's folder or an exported .onnx file.")
]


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


def check_finish(finish: Finish, kind: str) -> None:
    """Refuse the options that have no effect on a file of this kind."""
    finish.check_suits(kind)
    if finish.dng != Finish().dng and kind != "dng":
        raise InputError(f"--dng {finish.dng} is a kind of DNG, not of .{kind}; write a .dng file.")
    if finish.tone != Finish().tone and kind not in ("jpg", "png"):
        raise InputError(f"--tone has no effect on a .{kind} file, which is linear; write a .jpg or .png file.")


def check_report(path: Path | None, *, force: bool) -> None:
    from burstfuse.write.target import check_writable

    if path:
        if path.suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{path} has no known format for a report; end its name in .html.")
        check_writable(path, force=force)


def chosen_network(model: str, device: Device | None, *, fast: bool) -> "Network | None":
    if fast and device == "cuda":
        raise InputError("--fast runs no network, so it has no use for a GPU; leave out --fast or --device cuda.")
    if fast and model != "default":
        raise InputError(f"--fast runs no network, so it has no use for {model}; leave out --fast or --model.")
    return None if fast else load_model(model, device=device)
