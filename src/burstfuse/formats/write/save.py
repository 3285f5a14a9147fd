"""Write a result in any format, to a path or a file object."""

import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from burstfuse.core.result import Result
from burstfuse.errors import OutputError
from burstfuse.formats.write.brightness import Brightness
from burstfuse.formats.write.dng import write_dng
from burstfuse.formats.write.metadata import exif_block
from burstfuse.formats.write.pictures import ULTRA_HDR_PX, write_display, write_exr, write_tiff, write_ultra_hdr
from burstfuse.formats.write.target import atomically, check_target, explained, format_called
from burstfuse.options import Finish
from burstfuse.render import picture
from burstfuse.runtime.naming import named
from burstfuse.runtime.progress import stop_if_cancelled


def save_to_path(
    result: Result, path: Path, finish: Finish, asked: str | None, inputs: Iterable[Path], *, force: bool
) -> None:
    """Write the format that `path` ends in, which must be the one `asked` for, if any."""
    kind = check_target(path, inputs, force=force)
    if asked is not None and format_called(asked) != kind:
        raise OutputError(f"{path} is not named as {named('format', asked)} says; leave out {named('format')}.")
    with atomically(path, force=force) as file:
        _encode(result, file, kind, finish, str(path))
        if kind == "dng":  # Before the DNG has its name, so that a batch never takes it for done without its sidecar.
            _brightness(result, finish).update_sidecar(path)


def save_to_file(result: Result, file: BinaryIO, finish: Finish, asked: str | None) -> None:
    """Write from the file's position, once all is encoded. The file need not be able to seek."""
    name = str(getattr(file, "name", "The file object"))
    if isinstance(file, io.TextIOBase):
        raise OutputError(f"{name} takes text; open it in binary mode.")
    if asked is None:
        raise OutputError(f"{name} needs a format; pass one, as in {named('format', 'jpg')}.")
    _encode(result, buffer := io.BytesIO(), format_called(asked), finish, name)
    with explained(name):
        rest = buffer.getbuffer()
        while rest:  # An unbuffered file may take only a part. Some objects take all, and return no count.
            rest = rest[file.write(rest) or len(rest) :]


def _encode(result: Result, file: BinaryIO, kind: str, finish: Finish, name: str) -> None:
    finish.check_suits(kind, "ultrahdr")  # The others are passed over, so that one finish can serve several formats.
    camera = result.camera
    if kind == "dng":
        write_dng(file, finish.dng, result, _brightness(result, finish), picture.dng_preview(result, finish))
    elif kind in ("exr", "tif"):
        (write_exr if kind == "exr" else write_tiff)(file, picture.linear_picture(result, finish.exposure_ev), camera)
    elif finish.ultrahdr:
        if max(picture.picture_shape(result)) > ULTRA_HDR_PX:
            raise OutputError(
                f"{name} would pass Ultra HDR's {ULTRA_HDR_PX} pixels a side; leave out {named('ultrahdr')}."
            )
        write_ultra_hdr(file, picture.hdr_picture(result, picture.suited_tones(result, finish)), exif_block(camera))
    else:
        shown = picture.display_picture(result, picture.suited_tones(result, finish))
        write_display(file, kind, shown, exif_block(camera))
    stop_if_cancelled()


def _brightness(result: Result, finish: Finish) -> Brightness:
    return Brightness(camera=result.camera, stops=math.log2(result.headroom), exposure_ev=finish.exposure_ev)
