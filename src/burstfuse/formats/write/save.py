"""Write a result in any format, to a path or a file object."""

import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from burstfuse.core.colour import SPACES
from burstfuse.core.result import Result
from burstfuse.errors import OutputError
from burstfuse.formats.write.brightness import Brightness
from burstfuse.formats.write.dng import write_dng
from burstfuse.formats.write.pictures import write_exr, write_jpeg, write_png, write_tiff
from burstfuse.formats.write.target import atomically, check_target, explained, format_called
from burstfuse.options import Finish
from burstfuse.render import picture
from burstfuse.render.tonemap import ToneMap
from burstfuse.runtime.naming import named
from burstfuse.runtime.progress import stop_if_cancelled

_GAIN_MAP_REDUCTION = 2


def save_to_path(
    result: Result,
    path: Path,
    finish: Finish,
    tones: ToneMap | None,
    asked: str | None,
    inputs: Iterable[Path],
    *,
    force: bool,
) -> None:
    """Write the format that `path` ends in, which must be the one `asked` for, if any."""
    kind = check_target(path, inputs, force=force)
    if asked is not None and format_called(asked) != kind:
        raise OutputError(f"{path} is not named as {named('format', asked)} says; leave out {named('format')}.")
    with atomically(path, force=force) as file:
        _encode(result, file, kind, finish, tones)
        if kind == "dng":  # Before the DNG has its name, so that a batch never takes it for done without its sidecar.
            _brightness(result, finish).update_sidecar(path)


def save_to_file(result: Result, file: BinaryIO, finish: Finish, tones: ToneMap | None, asked: str | None) -> None:
    """Write from the file's position, once all is encoded. The file need not be able to seek."""
    name = str(getattr(file, "name", "The file object"))
    if isinstance(file, io.TextIOBase):
        raise OutputError(f"{name} takes text; open it in binary mode.")
    if asked is None:
        raise OutputError(f"{name} needs a format; pass one, as in {named('format', 'jpg')}.")
    _encode(result, buffer := io.BytesIO(), format_called(asked), finish, tones)
    with explained(name):
        rest = memoryview(buffer.getvalue())
        while rest:  # An unbuffered file may take only a part. Some objects take all, and return no count.
            rest = rest[file.write(rest) or len(rest) :]


def _encode(result: Result, file: BinaryIO, kind: str, finish: Finish, tones: ToneMap | None) -> None:
    finish.check_suits(kind, "ultrahdr")  # The others are passed over, so that one finish can serve several formats.
    camera = result.camera
    if kind == "dng":
        write_dng(file, finish.dng, result, _brightness(result, finish), picture.dng_preview(result, finish))
    elif finish.is_finished(kind):
        _encode_finished(result, file, kind, finish, tones or picture.suited_tones(result, finish))
    else:
        linear = picture.linear_picture(result, finish.exposure_ev, finish.long_side)
        (write_exr if kind == "exr" else write_tiff)(file, linear, camera)
    stop_if_cancelled()


def _encode_finished(result: Result, file: BinaryIO, kind: str, finish: Finish, tones: ToneMap) -> None:
    bits = 16 if finish.bits == 16 and kind != "jpg" else 8
    shown = picture.display_picture(result, tones, finish.long_side, bits, finish.gamut)
    if kind == "tif":
        write_tiff(file, shown, result.camera, SPACES[finish.gamut])
    elif kind == "png":
        write_png(file, shown, result.camera, finish)
    else:
        map_side = -(-max(shown.shape[:2]) // _GAIN_MAP_REDUCTION)
        stops = picture.hdr_stops(result, tones, map_side) if finish.ultrahdr else None
        write_jpeg(file, shown, result.camera, finish, stops)


def _brightness(result: Result, finish: Finish) -> Brightness:
    return Brightness(camera=result.camera, stops=math.log2(result.headroom), exposure_ev=finish.exposure_ev)
