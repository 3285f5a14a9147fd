"""What a RAW file says of its camera: colours, crop, orientation, lens and EXIF."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from burstfuse.arrays import Array
from burstfuse.burst import Camera, Exif, Lens
from burstfuse.colour import SRGB_TO_XYZ, XYZ_TO_SRGB, CameraColour
from burstfuse.errors import InputError
from burstfuse.read.opcodes import read_lens
from burstfuse.read.tags import FileTags
from burstfuse.tiff import SHORT, Code, Tag, fraction_tag, text_tag

_FLIP_TO_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)
D65 = 21


def read_camera(
    path: Path, raw: Any, tags: FileTags, cfa: Array, origin: Array, *, monochrome: bool
) -> tuple[Camera, tuple[str, ...]]:
    """Return the camera of a file that LibRaw has decoded, and notes on what had to be guessed."""
    sizes, other = raw.sizes, raw.other
    colour, notes = (CameraColour(), ()) if monochrome else _colour(raw, tags)
    lens, lens_notes = _lens(path, tags, cfa, (sizes.height, sizes.width), origin)
    camera = Camera(
        make=tags.first.text(Code.Make),
        model=tags.first.text(Code.Model),
        colour=colour,
        monochrome=monochrome,
        crop=_crop(sizes),
        orientation=_FLIP_TO_ORIENTATION[sizes.flip % 8],
        dng_tags=tags.colour_tags,
        baseline_ev=float(np.clip(tags.first.number(Code.BaselineExposure), -16, 16)),
        exif=tags.exif if tags.first else _libraw_exif(other),
        lens=lens,
    )
    return camera, notes + lens_notes


def _libraw_exif(other: Any) -> Exif:
    """Return what LibRaw knows of a file that has no EXIF directory."""
    facts = {Code.ExposureTime: other.shutter_speed, Code.FNumber: other.aperture, Code.FocalLength: other.focal_length}
    tags = [fraction_tag(code, value) for code, value in facts.items() if 0 < value < 1e6]
    if 0 < other.iso_speed < 2**16:
        tags.append(Tag(Code.ISO, SHORT, (int(other.iso_speed),)))
    if other.timestamp.year > 1980:
        tags.append(text_tag(Code.DateTimeOriginal, f"{other.timestamp:%Y:%m:%d %H:%M:%S}"))
    return Exif(photo=tuple(tags))


def _lens(
    path: Path, tags: FileTags, cfa: Array, shape: tuple[int, int], origin: Array
) -> tuple[Lens, tuple[str, ...]]:
    if not {Code.OpcodeList1, Code.OpcodeList2, Code.OpcodeList3} & set(tags.raw):
        return Lens(), ()
    try:
        with np.errstate(all="ignore"):
            lens, unknown = read_lens(tags.raw, cfa, shape, origin)
    except (ValueError, struct.error) as error:
        raise InputError(f"{path} has damaged lens corrections; copy it from the card again.") from error
    note = f"The frames ask for DNG opcode {', '.join(map(str, sorted(set(unknown))))}, which was not applied."
    return lens, (note,) if unknown else ()


def _crop(sizes: Any) -> tuple[int, int, int, int] | None:
    top, left = sizes.crop_top_margin - sizes.top_margin, sizes.crop_left_margin - sizes.left_margin
    bottom, right = min(top + sizes.crop_height, sizes.height), min(left + sizes.crop_width, sizes.width)
    top, left = max(top, 0), max(left, 0)
    return (top, left, bottom - top, right - left) if bottom > top and right > left else None


def _colour(raw: Any, tags: FileTags) -> tuple[CameraColour, tuple[str, ...]]:
    notes: tuple[str, ...] = ()
    matrices = [tags.first.numbers(code) for code in (Code.ColorMatrix2, Code.ColorMatrix1)]
    if tags.first.number(Code.CalibrationIlluminant1) == D65:
        matrices.reverse()
    matrices.append(raw.rgb_xyz_matrix[:3].astype(np.float64))
    usable = [matrix.reshape(3, 3) for matrix in matrices if matrix.size == 9 and _is_sound(matrix.reshape(3, 3))]
    if not usable:
        notes += ("The camera's colour matrix is unknown, so colours will look pale; convert the frames to DNG.",)
    xyz_to_camera = usable[0] if usable else XYZ_TO_SRGB
    gains = np.array(raw.camera_whitebalance[:3])
    if not (np.isfinite(gains).all() and gains.min() > gains.max() / 100 > 0):
        notes += ("The files state no white balance, so daylight was assumed; set it with --wb.",)
        gains = 1 / (xyz_to_camera @ SRGB_TO_XYZ).sum(1)
    return CameraColour(xyz_to_camera=xyz_to_camera, neutral=gains[1] / gains), notes


def _is_sound(xyz_to_camera: Array) -> bool:
    white = (xyz_to_camera @ SRGB_TO_XYZ).sum(1)
    return bool(white.min() > white.max() / 100 > 0 and np.linalg.cond(xyz_to_camera) < 1e3)
