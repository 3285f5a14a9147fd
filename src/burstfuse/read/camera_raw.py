"""Camera RAW files, decoded by LibRaw."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from burstfuse.arrays import Array
from burstfuse.burst import Camera, Exif, Frame, Lens, check_size
from burstfuse.cfa import LINEAR, is_supported, parse_cfa
from burstfuse.colour import SRGB_TO_XYZ, XYZ_TO_SRGB, CameraColour
from burstfuse.errors import InputError
from burstfuse.limits import check_memory
from burstfuse.read.levels import exact_black
from burstfuse.read.opcodes import read_lens
from burstfuse.read.tags import LINEAR_RAW, FileTags, read_tags
from burstfuse.tiff import SHORT, Code, Tag, fraction_tag, text_tag

_FLIP_TO_ORIENTATION = (1, 2, 4, 3, 5, 8, 6, 7)
D65 = 21
_JPEG_XL = 52546
_PICTURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG"}


@contextmanager
def opened(path: Path, tags: FileTags) -> Iterator[Any]:
    """Open a file with LibRaw, whose errors within the block become ours. Nothing is decoded yet."""
    import rawpy

    damaged = f"{path} is truncated or damaged; copy it from the card again, or remove it from the burst."
    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            _refuse_by_name(path, file.peek(8), tags)
            if tags.truncated:
                raise InputError(damaged)
            if os.fspath(path).isascii():
                raw.open_file(os.fspath(path))
            else:  # LibRaw takes only names that are valid UTF-8.
                raw.open_buffer(file)
            check_size(str(path), raw.sizes.height, raw.sizes.width)
            yield raw
    except (rawpy.LibRawFileUnsupportedError, rawpy.NotSupportedError, NotImplementedError) as error:
        raise InputError(
            f"{path} is not a RAW file that LibRaw can decode, or is cut short; pass the camera's original file, "
            "or convert it to a losslessly compressed DNG."
        ) from error
    except (rawpy.LibRawError, OSError) as error:
        raise InputError(damaged) from error


def _refuse_by_name(path: Path, start: bytes, tags: FileTags) -> None:
    raw, pattern = tags.raw, tags.raw.numbers(Code.CFARepeatPatternDim).tolist()
    for magic, kind in _PICTURES.items():
        if start.startswith(magic):
            raise InputError(f"{path} is a {kind} picture, not a RAW file; pass the camera's RAW files instead.")
    if raw.number(Code.SampleFormat) == 3:
        raise InputError(f"{path} is a floating-point DNG, such as an earlier merge; remove it from the burst.")
    if raw.number(Code.Compression) == _JPEG_XL:
        raise InputError(f"{path} is a DNG with JPEG XL compression; save it with lossless JPEG compression instead.")
    if pattern not in ([], [2, 2], [6, 6]):
        kind = "Quad Bayer" if pattern == [4, 4] else "unknown"
        raise InputError(f"{path} has a {kind} colour filter pattern; convert it to a linear DNG first.")
    if (height := raw.number(Code.ImageLength)) and (width := raw.number(Code.ImageWidth)):
        check_size(str(path), int(height), int(width))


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
    colour, notes = (CameraColour(), ()) if monochrome else _colour(raw, tags)
    lens, lens_notes = _lens(path, tags, _colours(sites), (samples.shape[1], samples.shape[2]), origin)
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
    return frame, notes + lens_notes


def stated_exposure(seconds: float | None, iso: float | None, f_number: float | None) -> float | None:
    """Return time x ISO / f-number squared. A manual lens states no f-number, and then it is taken as fixed."""
    value = (seconds or 0) * (iso or 100) / (f_number if f_number and 0.3 < f_number < 500 else 1) ** 2
    return value if 1e-9 < value < 1e12 else None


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
