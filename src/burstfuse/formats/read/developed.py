"""From developed pictures to linear frames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from burstfuse.calibrate.response import recover_curve, sketch
from burstfuse.core.burst import Burst, Camera, Development, Frame
from burstfuse.core.cfa import LINEAR, parse_cfa
from burstfuse.core.colour import CameraColour
from burstfuse.core.tags import Code
from burstfuse.errors import InputError
from burstfuse.formats.read.camera_raw import exposure_facts
from burstfuse.formats.read.mosaic import with_settings
from burstfuse.formats.read.paths import MOSAIC_SUFFIXES
from burstfuse.formats.read.picture_file import Picture, read_picture, unstated_pattern
from burstfuse.formats.read.profile import LEVELS, Profile
from burstfuse.formats.read.tags import read_tags
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.parallel import parallel_map
from burstfuse.runtime.spool import Spool

_WHITE_DN = 65535
_CHUNK = 2**16  # NumPy widens the indices of a look-up, and so many stay in the cache.
# As shares of the stored white. Compression leaves a clipped area anywhere above the first, and below the second a
# camera's black point and noise reduction decide more than the light does.
_CLIPPED_FROM, _BLACK_BELOW = 251 / 255, 12 / 255
_MOSAIC_CONTRAST = 0.03  # The four sites of a mosaic differ in their means by more than this share.


def read_pictures(paths: Sequence[Path], exposures: Sequence[float] | None, wb: Sequence[float] | None) -> Burst:
    """Read pictures, and undo the tone curve that they share."""

    def read(path: Path) -> tuple[Frame, Profile, Array]:
        tags = read_tags(path)
        picture = read_picture(path, tags)
        if path.suffix.lower() in MOSAIC_SUFFIXES and _may_be_mosaic(picture):
            raise unstated_pattern(path)
        profile, is_grey = picture.profile or Profile(), picture.pixels.shape[2] == 1
        camera = Camera(
            make=tags.first.text(Code.Make),
            model=tags.first.text(Code.Model),
            colour=CameraColour(xyz_to_camera=profile.xyz_to_rgb),
            orientation=picture.orientation,
            monochrome=is_grey,
            exif=tags.exif,
        )
        cfa, (seconds, iso, stated) = parse_cfa("RGGB") if is_grey else LINEAR, exposure_facts(tags.photo)
        frame = Frame(
            name=str(path),
            path=path,
            samples=spool.keep(np.ascontiguousarray(picture.pixels.transpose(2, 0, 1), np.uint16)),
            cfa=cfa,
            black_dn=np.zeros(cfa.shape, np.float32),
            white_dn=np.iinfo(picture.pixels.dtype).max,
            camera=camera,
            stated_exposure=stated,
            exposure_s=seconds,
            iso=iso,
        )
        return frame, profile, sketch(picture.pixels, len(paths))

    with Spool(len(paths)) as spool:
        frames, profiles, sketches = zip(*parallel_map(read, paths, "Reading"), strict=True)
    for frame, profile in zip(frames, profiles, strict=True):
        if not profile.is_like(profiles[0]):
            raise InputError(f"{frame.name} has another colour profile than {frames[0].name}; export them alike.")
    burst = with_settings(Burst(frames=frames), exposures, wb)
    curve, notes = recover_curve(sketches, [it.stated_exposure for it in burst.frames], profiles[0].curve)
    return Burst(frames=tuple(parallel_map(lambda frame: _linear(frame, curve), burst.frames)), notes=notes)


def _may_be_mosaic(picture: Picture) -> bool:
    """Sensor data are one plane without a profile, or three equal ones; and are deep, or show a pattern."""
    pixels = picture.pixels
    if picture.profile or np.ptp(pixels[::16, ::16], axis=2).any():
        return False
    means = [pixels[y::2, x::2, 0].mean() for y, x in np.ndindex(2, 2)]
    return (pixels.shape[2] == 1 and pixels.itemsize > 1) or bool(np.ptp(means) > _MOSAIC_CONTRAST * np.mean(means))


def _linear(frame: Frame, curve: Array) -> Frame:
    """Turn a frame's stored values into light, in place."""
    table = np.rint(_WHITE_DN * np.interp(np.arange(frame.white_dn + 1) / frame.white_dn, LEVELS, curve)).astype(
        np.uint16
    )
    with frame.reading() as samples:
        for rows in np.array_split(samples.reshape(-1), samples.size // _CHUNK + 1):
            table.take(rows, out=rows, mode="clip")
    clip, black = np.interp((_CLIPPED_FROM, _BLACK_BELOW), LEVELS, curve).tolist()
    development = Development(black=black, step=1 / frame.white_dn)
    return replace(frame, white_dn=_WHITE_DN, stated_clip=(clip,) * 3, development=development)
