"""What a RAW file says of its camera: colours, brightness, framing and EXIF."""

import struct
from contextlib import suppress
from pathlib import Path

import numpy as np

from burstfuse.core.burst import MAX_PIXELS, Camera, Exif, Lens
from burstfuse.core.colour import SRGB_TO_XYZ, XYZ_TO_SRGB, CameraColour
from burstfuse.core.tags import SRATIONAL, Code, Directory, fraction_tag, text_tag
from burstfuse.errors import InputError
from burstfuse.formats.gain_table import read_gain_table
from burstfuse.formats.read.decoded import Decoded
from burstfuse.formats.read.dng_colour import dng_matrix, dng_neutral, is_sound_matrix, is_sound_white
from burstfuse.formats.read.lens_name import name_from_range
from burstfuse.formats.read.tags import FileTags
from burstfuse.formats.xmp import CAMERA_BIAS, LIFT, xmp_text
from burstfuse.runtime.naming import named

_MOST_EV, _MOST_STRETCH = 32, 8


def read_camera(path: Path, decoded: Decoded, tags: FileTags, lens: Lens) -> tuple[Camera, tuple[str, ...]]:
    """Return the camera of a decoded frame, and notes on what had to be guessed."""
    first = tags.first
    colour, notes = (CameraColour(), ()) if decoded.monochrome else _colour(decoded, first)
    try:
        gain_table = read_gain_table(first, tags.raw)
    except (ValueError, IndexError, struct.error) as error:
        raise InputError(f"{path} has a damaged ProfileGainTableMap; copy it from the card again.") from error
    baseline_ev = first.number(Code.BaselineExposure) + first.number(Code.BaselineExposureOffset)
    shadow_scale = first.number(Code.ShadowScale)
    camera = Camera(
        make=first.text(Code.Make),
        model=first.text(Code.Model) or first.text(Code.UniqueCameraModel),
        colour=colour,
        monochrome=decoded.monochrome,
        crop=decoded.crop,
        user_crop=_user_crop(tags.raw),
        scale=_scale(path, decoded, tags.raw),
        orientation=decoded.orientation,
        dng_tags=tags.colour_tags,
        gain_table=gain_table,
        baseline_ev=float(np.clip(baseline_ev, -_MOST_EV, _MOST_EV)),
        lift_ev=_our_stops(first, LIFT) or 0.0,
        shadow_scale=shadow_scale if shadow_scale > 0 else 1.0,
        exif=_exif(decoded, tags),
        lens=lens,
    )
    return camera, notes


def _our_stops(first: Directory, name: str) -> float | None:
    with suppress(ValueError):
        if abs(stops := float(xmp_text(first.data(Code.XMP), name))) <= _MOST_EV:
            return stops
    return None


def _exif(decoded: Decoded, tags: FileTags) -> Exif:
    """Return the file's EXIF, with what the decoder knows in its gaps."""
    exif = tags.exif
    photo = exif.photo_directory
    photo.update({tag.code: tag for tag in decoded.facts if not photo.numbers(tag.code).any()})
    if Code.LensModel not in photo and Code.LensSpecification in photo:
        photo[Code.LensModel] = text_tag(
            Code.LensModel, name_from_range(photo.numbers(Code.LensSpecification).tolist())
        )
    if (bias := _our_stops(tags.first, CAMERA_BIAS)) is not None:
        photo[Code.ExposureBias] = fraction_tag(Code.ExposureBias, bias, SRATIONAL)
    return exif._replace(photo=tuple(photo.values()))


def _user_crop(raw: Directory) -> tuple[float, float, float, float] | None:
    if len(edges := raw.numbers(Code.DefaultUserCrop).tolist()) != 4 or edges == [0, 0, 1, 1]:
        return None
    top, left, bottom, right = edges
    return (top, left, bottom, right) if 0 <= top < bottom <= 1 and 0 <= left < right <= 1 else None


def _scale(path: Path, decoded: Decoded, raw: Directory) -> tuple[float, float]:
    stated = raw.numbers(Code.DefaultScale)[::-1].tolist()
    down, across = stated if len(stated) == 2 and min(stated) > 0 else decoded.scale
    is_modest = 1 / _MOST_STRETCH <= min(down, across) <= max(down, across) <= _MOST_STRETCH
    if not is_modest or decoded.samples[0].size * down * across > MAX_PIXELS:
        raise InputError(
            f"{path} asks to be scaled by {across:g} x {down:g}, which is too much; copy it from the card again."
        )
    return down, across


def _colour(decoded: Decoded, first: Directory) -> tuple[CameraColour, tuple[str, ...]]:
    notes: tuple[str, ...] = ()
    stated = dng_neutral(first)
    neutral = stated if is_sound_white(stated) else 1 / decoded.gains if is_sound_white(decoded.gains) else None
    xyz_to_camera = dng_matrix(first, neutral)
    if xyz_to_camera is None:
        xyz_to_camera = decoded.xyz_to_camera
    if not is_sound_matrix(xyz_to_camera):
        notes += ("The camera's colour matrix is unknown, so colours will look pale; convert the frames to DNG.",)
        xyz_to_camera = XYZ_TO_SRGB
    if neutral is None:
        notes += (f"The files state no white balance, so daylight was assumed; set it with {named('wb')}.",)
        neutral = (xyz_to_camera @ SRGB_TO_XYZ).sum(1)
    return CameraColour(xyz_to_camera=xyz_to_camera, neutral=neutral / neutral[1]), notes
