"""Camera RAW files, decoded by LibRaw."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.burst import Camera, Frame, check_size
from burstfuse.cfa import LINEAR, is_supported
from burstfuse.colour import SRGB_TO_XYZ, XYZ_TO_SRGB, CameraColour
from burstfuse.errors import InputError
from burstfuse.read.tags import FileTags, read_tags

_FLIP_TO_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)
_D65 = 21


def read_camera_raw(path: Path) -> tuple[Frame, tuple[str, ...]]:
    """Return a file's frame, and notes on what had to be guessed."""
    import rawpy

    damaged = f"{path} is truncated or damaged; copy it from the card again, or remove it from the burst."
    tags = read_tags(path)
    if tags.truncated:
        raise InputError(damaged)
    if tags.positive("SampleFormat") == 3:
        raise InputError(f"{path} is a floating-point DNG, such as an earlier merge; remove it from the burst.")
    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            if os.fspath(path).isascii():
                raw.open_file(os.fspath(path))
            else:  # LibRaw takes only names that are valid UTF-8.
                raw.open_buffer(file)
            raw.unpack()
            return _frame(path, raw, tags)
    except (rawpy.LibRawFileUnsupportedError, rawpy.NotSupportedError, NotImplementedError) as error:
        raise InputError(
            f"{path} is not a RAW file that LibRaw can decode, or is cut short; pass the camera's original file, "
            "or convert it to a losslessly compressed DNG."
        ) from error
    except (rawpy.LibRawError, OSError) as error:
        raise InputError(damaged) from error


def _frame(path: Path, raw: Any, tags: FileTags) -> tuple[Frame, tuple[str, ...]]:
    visible, sizes, other = raw.raw_image_visible, raw.sizes, raw.other
    check_size(str(path), *visible.shape[:2])
    if visible.ndim == 3:
        sites, samples = LINEAR, visible[..., :3].transpose(2, 0, 1)
    else:
        # rawpy's pattern starts at the corner of the whole sensor, margins included.
        sites, samples = np.roll(raw.raw_pattern, (-sizes.top_margin, -sizes.left_margin), (0, 1))[None], visible[None]
    cfa = np.where(sites == 3, 1, sites).astype(np.uint8)
    if raw.num_colors != 3 or raw.color_desc != b"RGBG" or not is_supported(cfa) or sizes.pixel_aspect != 1:
        raise InputError(f"{path} is not from a Bayer or X-Trans sensor; convert it to a linear DNG first.")
    colour, notes = _colour(raw, tags)
    camera = Camera(
        make=tags.make,
        model=tags.model,
        colour=colour,
        crop=_crop(sizes),
        orientation=_FLIP_TO_ORIENTATION[sizes.flip % 8],
        dng_tags=tags.colour_tags,
        baseline_ev=float(tags.numbers.get("BaselineExposure", np.zeros(1)).sum()),
    )
    iso = other.iso_speed or tags.positive("ISOSpeedRatings")
    frame = Frame(
        name=str(path),
        path=path,
        samples=np.array(samples, order="C"),
        cfa=cfa,
        black_dn=_black(raw, sites, tags),
        white_dn=float(raw.white_level),
        camera=camera,
        stated_exposure=other.shutter_speed * (iso or 100) / (other.aperture or 1) ** 2 or None,
        exposure_s=other.shutter_speed or None,
        iso=iso,
    )
    return frame, notes


def _black(raw: Any, sites: Array, tags: FileTags) -> Floats:
    black = np.array(raw.black_level_per_channel, np.float32)[sites]
    # LibRaw rounds a DNG's levels down, which would tint deep shadows.
    stated = tags.numbers.get("BlackLevel", np.empty(0))
    if stated.size in (len(black), black.size) or len(set(stated)) == 1:
        per_site = stated.repeat(black[0].size) if stated.size == len(black) else stated
        exact = np.resize(per_site, black.shape).astype(np.float32)
        if (abs(exact - black) < 1).all():
            return exact
    return black


def _crop(sizes: Any) -> tuple[int, int, int, int] | None:
    top, left = sizes.crop_top_margin - sizes.top_margin, sizes.crop_left_margin - sizes.left_margin
    bottom, right = min(top + sizes.crop_height, sizes.height), min(left + sizes.crop_width, sizes.width)
    top, left = max(top, 0), max(left, 0)
    return (top, left, bottom - top, right - left) if bottom > top and right > left else None


def _colour(raw: Any, tags: FileTags) -> tuple[CameraColour, tuple[str, ...]]:
    notes: tuple[str, ...] = ()
    order = ("1", "2") if tags.positive("CalibrationIlluminant1") == _D65 else ("2", "1")
    matrices = [tags.numbers.get(f"ColorMatrix{number}", np.empty(0)) for number in order]
    matrices.append(raw.rgb_xyz_matrix[:3].astype(np.float64))
    usable = [matrix.reshape(3, 3) for matrix in matrices if matrix.size == 9 and _is_sound(matrix.reshape(3, 3))]
    if not usable:
        notes += ("The camera's colour matrix is unknown, so colours will look pale; convert the frames to DNG.",)
    xyz_to_camera = usable[0] if usable else XYZ_TO_SRGB
    gains = np.array(raw.camera_whitebalance[:3])
    if not ((gains > 0) & np.isfinite(gains)).all():
        notes += ("The files state no white balance, so daylight was assumed; set it with --wb.",)
        gains = 1 / (xyz_to_camera @ SRGB_TO_XYZ).sum(1)
    return CameraColour(xyz_to_camera=xyz_to_camera, neutral=gains[1] / gains), notes


def _is_sound(xyz_to_camera: Array) -> bool:
    return bool(((xyz_to_camera @ SRGB_TO_XYZ).sum(1) > 0).all() and np.linalg.cond(xyz_to_camera) < 1e3)
