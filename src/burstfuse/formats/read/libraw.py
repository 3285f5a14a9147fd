"""Raw frames as LibRaw decodes them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from burstfuse.core.burst import check_size
from burstfuse.core.cfa import LINEAR, parse_cfa
from burstfuse.core.tags import LINEAR_RAW, SHORT, Code, Tag, fraction_tag, text_tag
from burstfuse.errors import InputError
from burstfuse.formats.read.decoded import Decoded, crop_within
from burstfuse.formats.read.lens_name import lens_tags
from burstfuse.formats.read.maker_notes import lens_range
from burstfuse.formats.read.refusals import TO_LINEAR_DNG, check_header, check_pattern, damaged, undecodable
from burstfuse.formats.read.tags import FileTags
from burstfuse.runtime.arrays import Array
from burstfuse.runtime.limits import check_memory

_FLIP_TO_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)
_SECOND_GREEN = 3


@contextmanager
def opened(path: Path, tags: FileTags, index: int = 0) -> Iterator[Any]:
    """Open one of a file's frames with LibRaw, whose errors within the block become ours. Nothing is decoded yet."""
    import rawpy

    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            check_header(path, file.peek(8), tags)
            raw.set_unpack_params(shot_select=index)  # It counts only if it is set before the file is opened.
            if os.fspath(path).isascii():
                raw.open_file(os.fspath(path))
            else:  # LibRaw takes only names that are valid UTF-8.
                raw.open_buffer(file)
            check_size(str(path), raw.sizes.height, raw.sizes.width)
            yield raw
    except (rawpy.LibRawFileUnsupportedError, rawpy.NotSupportedError, NotImplementedError) as error:
        raise undecodable(path, tags) from error
    except (rawpy.LibRawError, OSError) as error:
        raise damaged(path) from error


def decode_with_libraw(path: Path, tags: FileTags, index: int) -> Decoded:
    """Return one of a file's frames."""
    with opened(path, tags, index) as raw:
        check_memory(str(path), raw.sizes.height * raw.sizes.width)
        raw.unpack()
        sizes = raw.sizes
        sites, samples, monochrome = _layout(path, raw, tags)
        # LibRaw rounds odd margins up, so its first sample may lie one inside the active area.
        margins = np.array([sizes.top_margin, sizes.left_margin])
        crop = sizes.crop_top_margin - sizes.top_margin, sizes.crop_left_margin - sizes.left_margin
        aspect = sizes.pixel_aspect if 0 < sizes.pixel_aspect < np.inf else 1.0
        may_be_balanced = not tags.raw and (len(samples) == 3 or tags.maker.multiple_exposure)
        return Decoded(
            samples=np.array(samples, order="C"),
            cfa=_colours(sites),
            black_dn=np.array(raw.black_level_per_channel, np.float32)[sites],
            white_dn=float(raw.white_level),
            monochrome=monochrome,
            origin=(margins - np.resize(tags.raw.numbers(Code.ActiveArea), 2)).clip(0, 1).astype(int),
            crop=crop_within(*crop, sizes.crop_height, sizes.crop_width, samples.shape[1:]),
            orientation=_FLIP_TO_ORIENTATION[sizes.flip % 8],
            scale=(max(1 / aspect, 1), max(aspect, 1)),
            xyz_to_camera=raw.rgb_xyz_matrix[:3].astype(np.float64),
            gains=np.array(raw.camera_whitebalance[:3]),
            facts=_facts(raw),
            is_balanced=may_be_balanced and _is_balanced(raw),
        )


def _layout(path: Path, raw: Any, tags: FileTags) -> tuple[Array, Array, bool]:
    """Return the sites in LibRaw's colour indices, the samples, and whether the sensor is monochrome."""
    visible, sizes = raw.raw_image_visible, raw.sizes
    if raw.num_colors == 1 and (tags.raw.number(Code.Photometric) == LINEAR_RAW or not tags.raw):
        # To the merge it is a Bayer sensor that sees a grey world.
        return parse_cfa("RGGB"), (visible if visible.ndim == 2 else visible[..., 0])[None], True
    if raw.color_desc != b"RGBG" or raw.num_colors != 3:
        filters = "CMYG" if set(raw.color_desc) == set(b"CMYG") else raw.color_desc.decode(errors="replace")
        raise InputError(f"{path} has {filters} colour filters, not red, green and blue alone; {TO_LINEAR_DNG}.")
    if visible.ndim == 3:
        return LINEAR, visible[..., :3].transpose(2, 0, 1), False
    # rawpy's pattern starts at the corner of the whole sensor, margins included.
    sites = np.roll(raw.raw_pattern, (-sizes.top_margin, -sizes.left_margin), (0, 1))[None]
    check_pattern(path, _colours(sites))
    return sites, visible[None], False


def _colours(sites: Array) -> Array:
    return np.where(sites == _SECOND_GREEN, 1, sites).astype(np.uint8)


def _is_balanced(raw: Any) -> bool:
    """rawpy hides LibRaw's flag for samples that are already balanced. It shows in the gains that developing uses."""
    raw.dcraw_process(half_size=True, use_camera_wb=True, no_auto_bright=True)
    return bool(np.ptp(raw.auto_whitebalance[:3]) == 0)


def _facts(raw: Any) -> tuple[Tag, ...]:
    other, lens = raw.other, raw.lens
    facts = {Code.ExposureTime: other.shutter_speed, Code.FNumber: other.aperture, Code.FocalLength: other.focal_length}
    tags = [fraction_tag(code, value, denominator=10**9) for code, value in facts.items() if 0 < value < 1e6]
    if 0 < other.iso_speed < 2**16:
        tags.append(Tag(Code.ISO, SHORT, (round(other.iso_speed),)))
    if other.timestamp.year > 1980:
        tags.append(text_tag(Code.DateTimeOriginal, f"{other.timestamp:%Y:%m:%d %H:%M:%S}"))
    focal_range = lens_range(np.array([lens.min_focal, lens.max_focal, 0, 0]))
    return *tags, *lens_tags(lens.model, lens.make, focal_range)
