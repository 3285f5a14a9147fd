"""Camera RAW files, decoded by LibRaw."""

from pathlib import Path
from typing import Any

import numpy as np

from burstfuse.arrays import Array
from burstfuse.burst import Frame, check_size
from burstfuse.cfa import LINEAR, is_supported, parse_cfa
from burstfuse.errors import InputError
from burstfuse.limits import check_memory
from burstfuse.read.camera import read_camera
from burstfuse.read.levels import exact_black
from burstfuse.read.libraw import opened
from burstfuse.read.tags import LINEAR_RAW, FileTags, read_tags
from burstfuse.tiff import Code


def read_camera_raw(path: Path, count: int = 1) -> tuple[Frame, tuple[str, ...]]:
    """Return a file's frame, and notes on what had to be guessed. It is refused if `count` such would not fit."""
    tags = read_tags(path)
    with opened(path, tags) as raw:
        layers = 3 if tags.raw.number(Code.SamplesPerPixel) > 1 else 1
        check_memory(str(path), count, raw.sizes.height * raw.sizes.width, 2 * layers)
        raw.unpack()
        return _frame(path, raw, tags)


def _layout(path: Path, raw: Any, tags: FileTags) -> tuple[Array, Array, bool]:
    """Return the sites in LibRaw's colour indices, the samples, and whether the sensor is monochrome."""
    visible, sizes = raw.raw_image_visible, raw.sizes
    remedy = "convert it to a linear DNG first"
    if raw.num_colors == 1 and (tags.raw.number(Code.Photometric) == LINEAR_RAW or not tags.raw):
        # To the merge it is a Bayer sensor that sees a grey world.
        return parse_cfa("RGGB"), (visible if visible.ndim == 2 else visible[..., 0])[None], True
    if raw.color_desc != b"RGBG" or raw.num_colors != 3:
        filters = "CMYG" if set(raw.color_desc) == set(b"CMYG") else raw.color_desc.decode(errors="replace")
        raise InputError(f"{path} has {filters} colour filters, not red, green and blue alone; {remedy}.")
    if visible.ndim == 3:
        return LINEAR, visible[..., :3].transpose(2, 0, 1), False
    # rawpy's pattern starts at the corner of the whole sensor, margins included.
    sites = np.roll(raw.raw_pattern, (-sizes.top_margin, -sizes.left_margin), (0, 1))[None]
    if sites.max() > 3 or not is_supported(_colours(sites)) or sizes.pixel_aspect != 1:
        raise InputError(f"{path} is from neither a Bayer nor an X-Trans sensor (Quad Bayer, perhaps); {remedy}.")
    return sites, visible[None], False


def _colours(sites: Array) -> Array:
    return np.where(sites == 3, 1, sites).astype(np.uint8)


def _frame(path: Path, raw: Any, tags: FileTags) -> tuple[Frame, tuple[str, ...]]:
    sizes, other = raw.sizes, raw.other
    sites, samples, monochrome = _layout(path, raw, tags)
    check_size(str(path), *samples.shape[1:])
    # LibRaw rounds odd margins up, so its first sample may lie one inside the active area.
    margins = np.array([sizes.top_margin, sizes.left_margin])
    origin = (margins - np.resize(tags.raw.numbers(Code.ActiveArea), 2)).clip(0, 1).astype(int)
    black, samples = exact_black(raw, sites, tags.raw, origin, np.array(samples, order="C"))
    camera, notes = read_camera(path, raw, tags, _colours(sites), origin, monochrome=monochrome)
    seconds, iso = (value if 0 < value < 1e7 else None for value in (other.shutter_speed, other.iso_speed))
    iso = iso or tags.photo.number(Code.ISO) or None
    frame = Frame(
        name=str(path),
        path=path,
        samples=samples,
        cfa=_colours(sites),
        black_dn=black,
        white_dn=float(raw.white_level),
        camera=camera,
        stated_exposure=stated_exposure(seconds, iso, other.aperture),
        exposure_s=seconds,
        iso=iso,
    )
    return frame, notes


def stated_exposure(seconds: float | None, iso: float | None, f_number: float | None) -> float | None:
    """Return time x ISO / f-number squared. A manual lens states no f-number, and then it is taken as fixed."""
    value = (seconds or 0) * (iso or 100) / (f_number if f_number and 0.3 < f_number < 500 else 1) ** 2
    return value if 1e-9 < value < 1e12 else None
