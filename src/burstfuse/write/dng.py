"""DNG files in camera space, which raw editors develop like the camera's own."""

import math
from collections.abc import Callable, Sequence
from typing import BinaryIO

import cv2
import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.burst import Camera
from burstfuse.cfa import parse_cfa, tile_pattern
from burstfuse.jit import kernel
from burstfuse.parallel import parallel_map
from burstfuse.read.camera import D65
from burstfuse.read.tags import AS_SHOT_TAGS, CFA, LINEAR_RAW
from burstfuse.settings import DngKind
from burstfuse.tiff import BYTE, LONG, SHORT, SRATIONAL, Code, Tag, TiffWriter, fraction_tag, text_tag
from burstfuse.tiles import Box
from burstfuse.write.metadata import shot_tags

# A high white level keeps deep shadows out of float16's subnormal range.
_FLOAT_WHITE, _INTEGER_WHITE = 32768, 65535
_TILE_PX = 288
_PLAIN, _JPEG, _DEFLATE, _FLOAT_PREDICTOR, _YCBCR = 1, 7, 8, 3, 6


def write_dng(
    file: BinaryIO, kind: DngKind, camera_rgb: Floats, camera: Camera, cfa: Array, stops: float, preview: Array
) -> None:
    """Write (3, H, W) values whose white is 2 ** `stops`. BaselineExposure makes up for that.

    Args:
        preview: (h, w, 3) 8-bit sRGB, cropped but not turned.
    """
    crop = Box(*camera.crop or (0, 0, *camera_rgb.shape[1:]))
    pattern = (cfa if len(cfa) == 1 else parse_cfa("RGGB")) if kind == "mosaic" and not camera.monochrome else None
    if pattern is None:  # darktable ignores the crop's origin in a linear DNG, and nothing needs the margins.
        camera_rgb, crop = camera_rgb[:, *crop.slices], crop.within(crop)
    layers = 3 if pattern is None and not camera.monochrome else 1
    writer, white = TiffWriter(file), _INTEGER_WHITE if kind == "int16" else _FLOAT_WHITE
    shape = camera_rgb.shape[1], camera_rgb.shape[2]

    def scaled(box: Box) -> Floats:
        piece = np.zeros((box.height, box.width, 3), np.float32)
        _scale_tile(camera_rgb, box.top, box.left, np.float32(white / 2**stops), np.float32(white), piece)
        return piece if layers == 3 or pattern is not None else piece[..., :1]

    data = _integer_strips(writer, scaled, shape) if kind == "int16" else _float_tiles(writer, scaled, shape, pattern)
    raw = [*raw_tags(shape, layers, pattern, crop), *data, Tag(Code.WhiteLevel, LONG, (white,) * layers)]
    raw += _shorts({Code.SampleFormat: (1 if kind == "int16" else 3,) * layers})
    first = [*_preview_tags(writer, preview), Tag(Code.SubIFDs, LONG, (writer.add_directory(raw),))]
    writer.finish([*first, *camera_tags(camera, stops), *shot_tags(writer, camera)])


def _integer_strips(writer: TiffWriter, scaled: Callable[[Box], Floats], shape: tuple[int, int]) -> list[Tag]:
    """Write one uncompressed strip, which is the only form of integer RGB that every editor reads."""
    bands = [Box(top, 0, min(64, shape[0] - top), shape[1]) for top in range(0, shape[0], 64)]
    parts = parallel_map(lambda box: np.rint(np.maximum(scaled(box), 0)).astype("<u2").tobytes(), bands, "Writing")
    return strip_tags(writer, b"".join(parts), shape[0])


def _float_tiles(
    writer: TiffWriter, scaled: Callable[[Box], Floats], shape: tuple[int, int], pattern: Array | None
) -> list[Tag]:
    import imagecodecs

    # Tiles hold whole patterns. LibRaw cannot read a float file whose tiles are as large as its image.
    unit = 16 if pattern is None else math.lcm(16, pattern.shape[1])
    side = min(_TILE_PX, max((min(shape) - 1) // unit, 1) * unit)
    picks = None if pattern is None else 3 * np.arange(side**2) + tile_pattern(pattern, side, side).ravel()

    def encode(box: Box) -> bytes:
        tile = scaled(box) if picks is None else scaled(box).take(picks).reshape(side, side, 1)
        predicted = imagecodecs.floatpred_encode(tile.astype(np.float16), axis=-2)
        return bytes(imagecodecs.deflate_encode(predicted.tobytes(), level=1))

    boxes = [Box(top, left, side, side) for top in range(0, shape[0], side) for left in range(0, shape[1], side)]
    tiles = parallel_map(encode, boxes, "Writing")
    return [
        *_shorts({Code.TileWidth: side, Code.TileLength: side}),
        *_shorts({Code.Compression: _DEFLATE, Code.Predictor: _FLOAT_PREDICTOR}),
        Tag(Code.TileOffsets, LONG, tuple(map(writer.add, tiles))),
        Tag(Code.TileByteCounts, LONG, tuple(map(len, tiles))),
    ]


def _shorts(values: dict[int, int | Sequence[int]]) -> list[Tag]:
    return [Tag(code, SHORT, tuple(np.ravel(value).tolist())) for code, value in values.items()]


def _image_tags(shape: tuple[int, ...], layers: int, bits: int, photometric: int, compression: int) -> list[Tag]:
    longs = {Code.NewSubfileType: int(photometric == _YCBCR), Code.ImageLength: shape[0], Code.ImageWidth: shape[1]}
    shorts: dict[int, int | Sequence[int]] = {
        Code.BitsPerSample: (bits,) * layers,
        Code.Compression: compression,
        Code.Photometric: photometric,
        Code.SamplesPerPixel: layers,
        Code.PlanarConfiguration: 1,
    }
    return [*(Tag(code, LONG, (value,)) for code, value in longs.items()), *_shorts(shorts)]


def strip_tags(writer: TiffWriter, data: bytes, rows: int) -> list[Tag]:
    """Write an image as one strip."""
    values = {Code.StripOffsets: writer.add(data), Code.StripByteCounts: len(data), Code.RowsPerStrip: rows}
    return [Tag(code, LONG, (value,)) for code, value in values.items()]


def raw_tags(shape: tuple[int, int], layers: int, pattern: Array | None, crop: Box | None) -> list[Tag]:
    """Return the tags that describe uncompressed 16-bit raw data."""
    tags = _image_tags(shape, layers, 16, LINEAR_RAW if pattern is None else CFA, _PLAIN)
    if pattern is not None:
        tags += [Tag(Code.CFARepeatPatternDim, SHORT, pattern.shape[1:]), Tag(Code.CFAPattern, BYTE, pattern.tobytes())]
    if crop:
        tags.append(Tag(Code.DefaultCropOrigin, LONG, (crop.left, crop.top)))
        tags.append(Tag(Code.DefaultCropSize, LONG, (crop.width, crop.height)))
    return tags


def _preview_tags(writer: TiffWriter, preview: Array) -> list[Tag]:
    options = (cv2.IMWRITE_JPEG_QUALITY, 88, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420)
    data = cv2.imencode(".jpg", cv2.cvtColor(preview, cv2.COLOR_RGB2BGR), options)[1].tobytes()
    return [
        *_image_tags(preview.shape, 3, 8, _YCBCR, _JPEG),
        *strip_tags(writer, data, len(preview)),
        Tag(Code.YCbCrSubSampling, SHORT, (2, 2)),
        fraction_tag(Code.ReferenceBlackWhite, np.array([0, 255, 128, 255, 128, 255]), denominator=1),
    ]


def camera_tags(camera: Camera, stops: float = 0.0) -> list[Tag]:
    """Return the first directory's tags that make it a DNG and give the camera's colours and orientation."""
    tags = [
        Tag(Code.DNGVersion, BYTE, bytes((1, 4, 0, 0))),
        Tag(Code.DNGBackwardVersion, BYTE, bytes((1, 4, 0, 0))),
        Tag(Code.Orientation, SHORT, (camera.orientation,)),
        # darktable needs both.
        text_tag(Code.Make, camera.make or "Unknown"),
        text_tag(Code.Model, camera.model or "Unknown"),
        text_tag(Code.UniqueCameraModel, camera.name or "Unknown camera"),
        fraction_tag(Code.BaselineExposure, camera.baseline_ev + stops, SRATIONAL),
        *camera.dng_tags,
    ]
    codes = {tag.code for tag in tags}
    if not camera.monochrome and Code.ColorMatrix1 not in codes:
        tags.append(fraction_tag(Code.ColorMatrix1, camera.colour.xyz_to_camera, SRATIONAL))
        tags.append(Tag(Code.CalibrationIlluminant1, SHORT, (D65,)))
    if not camera.monochrome and not codes.intersection(AS_SHOT_TAGS):
        tags.append(fraction_tag(Code.AsShotNeutral, camera.colour.neutral))
    return tags


@kernel
def _scale_tile(planes: Floats, top: int, left: int, gain: np.float32, white: np.float32, out: Floats) -> None:
    """Interleave and scale one tile. A rebuilt highlight that would pass white is dimmed whole, to keep its hue."""
    for y in range(min(out.shape[0], planes.shape[1] - top)):
        red, green, blue = planes[0, top + y, left:], planes[1, top + y, left:], planes[2, top + y, left:]
        row = out[y].reshape(-1)
        for x in range(min(out.shape[1], len(red))):
            scale = white / max(red[x], green[x], blue[x], white / gain)
            row[3 * x], row[3 * x + 1] = max(red[x] * scale, -white), max(green[x] * scale, -white)
            row[3 * x + 2] = max(blue[x] * scale, -white)
