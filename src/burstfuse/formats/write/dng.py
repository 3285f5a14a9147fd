"""DNG files in camera space, which raw editors develop like the camera's own."""

import math
from collections.abc import Callable
from typing import BinaryIO

import cv2
import numpy as np

from burstfuse.core.burst import Camera
from burstfuse.core.cfa import LINEAR, parse_cfa
from burstfuse.core.result import Result
from burstfuse.core.tags import (
    AS_SHOT_TAGS,
    BYTE,
    CFA,
    D65,
    FLOAT_SAMPLES,
    LINEAR_RAW,
    LONG,
    SHORT,
    SRATIONAL,
    Code,
    Compression,
    Tag,
    fraction_tag,
    text_tag,
)
from burstfuse.core.tiles import Box
from burstfuse.formats.gain_table import cropped_gain_table
from burstfuse.formats.tiff import TiffWriter
from burstfuse.formats.write.brightness import Brightness
from burstfuse.formats.write.layout import YCBCR, image_tags, placed_strip_tags, short_tags, strip_tags
from burstfuse.formats.write.metadata import shot_tags
from burstfuse.options import DngKind
from burstfuse.runtime.arrays import Array, Floats
from burstfuse.runtime.jit import helper, kernel
from burstfuse.runtime.parallel import parallel_stream

# A high white level keeps deep shadows out of float16's subnormal range.
_FLOAT_WHITE, _INTEGER_WHITE = 32768, 65535
_TILE_PX = 288
_FLOAT_PREDICTOR = 3
# The minor version of DNG that brought each kind of gain table. Older readers pass over them.
_TABLE_VERSIONS: dict[int, int] = {Code.ProfileGainTableMap: 6, Code.ProfileGainTableMap2: 7}


def write_dng(file: BinaryIO, kind: DngKind, result: Result, brightness: Brightness, preview: Array) -> None:
    """Write a result, whose white is 2 ** `brightness.stops`.

    Args:
        preview: (h, w, 3) 8-bit sRGB, cropped but not turned.
    """
    camera, camera_rgb, grid, stops = result.camera, result.camera_rgb, result.grid, brightness.stops
    stored, crop = grid.box, grid.pixels_of(Box(*camera.crop or (0, 0, *grid.sensor_shape)))
    framing = _framing_tags(camera, result.shown.within(crop), crop)
    pattern = _mosaic_pattern(result) if kind == "mosaic" and not camera.monochrome else None
    if pattern is None:  # darktable ignores the crop's origin in a linear DNG, and nothing needs the margins.
        stored, crop = crop, crop.within(crop)
    layers = 3 if pattern is None and not camera.monochrome else 1
    writer, white = TiffWriter(file), _INTEGER_WHITE if kind == "int16" else _FLOAT_WHITE
    shape = stored.height, stored.width

    # Which colour each stored sample has: a monochrome picture's first, all three in turn, or the pattern's.
    picks = np.zeros((1, 1, 1), np.uint8) if camera.monochrome else LINEAR if pattern is None else pattern

    def scaled(box: Box) -> Floats:
        """Return (rows, samples in a row) values, with zeros beyond the image."""
        piece = np.zeros((box.height, box.width * layers), np.float32)
        top, left = stored.top + box.top, stored.left + box.left
        height, width = min(box.height, shape[0] - box.top), min(box.width, shape[1] - box.left)
        _scale_tile(
            camera_rgb, (top, left, height, width), picks, np.float32(white / 2**stops), np.float32(white), piece
        )
        return piece

    if kind == "int16":
        data = _integer_strip(writer, scaled, shape)
    else:
        data = _float_tiles(writer, scaled, shape, picks.shape[1])
    raw = [*raw_tags(shape, layers, pattern, crop), *data, Tag(Code.WhiteLevel, LONG, (white,) * layers)]
    raw += short_tags({Code.SampleFormat: (1 if kind == "int16" else FLOAT_SAMPLES,) * layers})
    raw += framing
    first = [*camera_tags(camera), *brightness.first_tags(is_mosaic=pattern is not None)]
    if table := camera.gain_table:
        (raw if table.code == Code.ProfileGainTableMap else first).append(
            cropped_gain_table(table, grid.area_of(stored), grid.sensor_shape)
        )
        first.append(Tag(Code.DNGVersion, BYTE, bytes((1, _TABLE_VERSIONS[table.code], 0, 0))))
    first += [*_preview_tags(writer, preview), Tag(Code.SubIFDs, LONG, (writer.add_directory(raw),))]
    writer.finish([*first, *shot_tags(writer, camera, brightness.bias_tag())])


def _mosaic_pattern(result: Result) -> Array:
    """Return the sensor's pattern from the grid's first pixel, so that at scale 1 each pixel keeps its own colour."""
    if len(result.cfa) > 1:
        return parse_cfa("RGGB")
    return np.roll(result.cfa, np.negative(result.grid.origin), (1, 2))


def _framing_tags(camera: Camera, shown: Box, crop: Box) -> list[Tag]:
    """Return the tags for the pixels' shape, and for the part of the default `crop` that is `shown`."""
    edges = np.array([shown.top, shown.left, shown.top + shown.height, shown.left + shown.width])
    tags = [fraction_tag(Code.DefaultUserCrop, edges / np.tile(crop[2:], 2))] if camera.user_crop else []
    return tags if camera.scale == (1, 1) else [*tags, fraction_tag(Code.DefaultScale, np.array(camera.scale[::-1]))]


def _integer_strip(writer: TiffWriter, scaled: Callable[[Box], Floats], shape: tuple[int, int]) -> list[Tag]:
    """Write one uncompressed strip, which is the only form of integer RGB that every editor reads."""
    bands = [Box(top, 0, min(16, shape[0] - top), shape[1]) for top in range(0, shape[0], 16)]
    parts = parallel_stream(lambda box: np.rint(scaled(box).clip(0)).astype("<u2").tobytes(), bands, "Writing")
    offsets, sizes = zip(*((writer.add(part), len(part)) for part in parts), strict=True)
    return placed_strip_tags(offsets[0], sum(sizes), shape[0])


def _float_tiles(writer: TiffWriter, scaled: Callable[[Box], Floats], shape: tuple[int, int], period: int) -> list[Tag]:
    from isal import isal_zlib

    # Tiles hold whole patterns. LibRaw cannot read a float file whose tiles are as large as its image.
    unit = math.lcm(16, period)
    side = min(_TILE_PX, max((min(shape) - 1) // unit, 1) * unit)

    def encode(box: Box) -> bytes:
        values = scaled(box)
        predicted = np.empty((side, 2 * values.shape[1]), np.uint8)
        _predict_halves(values, values.shape[1] // side, predicted)
        return isal_zlib.compress(predicted.data, 1)

    boxes = [Box(top, left, side, side) for top in range(0, shape[0], side) for left in range(0, shape[1], side)]
    tiles = parallel_stream(encode, boxes, "Writing")
    offsets, sizes = zip(*((writer.add(tile), len(tile)) for tile in tiles), strict=True)
    return [
        *short_tags({Code.TileWidth: side, Code.TileLength: side}),
        *short_tags({Code.Compression: Compression.DEFLATE, Code.Predictor: _FLOAT_PREDICTOR}),
        Tag(Code.TileOffsets, LONG, offsets),
        Tag(Code.TileByteCounts, LONG, sizes),
    ]


def raw_tags(shape: tuple[int, int], layers: int, pattern: Array | None, crop: Box | None) -> list[Tag]:
    """Return the tags that describe uncompressed 16-bit raw data."""
    tags = image_tags(shape, layers, 16, LINEAR_RAW if pattern is None else CFA, Compression.NONE)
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
        *image_tags(preview.shape, 3, 8, YCBCR, Compression.JPEG),
        *strip_tags(writer, data, len(preview)),
        Tag(Code.YCbCrSubSampling, SHORT, (2, 2)),
        fraction_tag(Code.ReferenceBlackWhite, np.array([0, 255, 128, 255, 128, 255]), denominator=1),
    ]


def camera_tags(camera: Camera) -> list[Tag]:
    """Return the first directory's tags that make it a DNG and give the camera's colours and orientation."""
    tags = [
        Tag(Code.DNGVersion, BYTE, bytes((1, 4, 0, 0))),
        Tag(Code.DNGBackwardVersion, BYTE, bytes((1, 4, 0, 0))),
        Tag(Code.Orientation, SHORT, (camera.orientation,)),
        # darktable needs both.
        text_tag(Code.Make, camera.make or "Unknown"),
        text_tag(Code.Model, camera.model or "Unknown"),
        text_tag(Code.UniqueCameraModel, camera.name or "Unknown camera"),
        fraction_tag(Code.BaselineExposure, camera.baseline_ev, SRATIONAL),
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
def _scale_tile(
    planes: Floats, box: tuple[int, int, int, int], picks: Array, gain: np.float32, white: np.float32, out: Floats
) -> None:
    """Scale and pick the samples of a box. A rebuilt highlight that would pass white is dimmed whole, for its hue."""
    top, left, height, width = box
    layers, period, _ = picks.shape
    wanted = np.empty((period, width), np.uint8)
    for x in range(width):
        for phase in range(period):
            wanted[phase, x] = picks[0, phase, x % period]
    for y in range(height):
        red, green, blue = planes[0, top + y, left:], planes[1, top + y, left:], planes[2, top + y, left:]
        row, colours = out[y], wanted[y % period]
        if layers == 3:
            for x in range(width):
                row[3 * x], row[3 * x + 1], row[3 * x + 2] = _scaled(red[x], green[x], blue[x], gain, white)
        else:
            for x in range(width):
                r, g, b = _scaled(red[x], green[x], blue[x], gain, white)
                row[x] = r if colours[x] == 0 else g if colours[x] == 1 else b


@helper
def _scaled(r: np.float32, g: np.float32, b: np.float32, gain: np.float32, white: np.float32) -> tuple[np.float32, ...]:
    scale = white / max(r, g, b, white / gain)
    return max(r * scale, -white), max(g * scale, -white), max(b * scale, -white)


@kernel
def _predict_halves(values: Floats, layers: int, out: Array) -> None:
    """Round to float16, and apply TIFF's floating-point predictor: high bytes, then low bytes, as differences."""
    count = values.shape[1]
    line = np.zeros(layers + 2 * count, np.uint8)
    high, low = line[layers:], line[layers + count :]
    for y in range(len(values)):
        row, differences = values[y], out[y]
        for x in range(count):
            # This scaling gives a float32 the exponent bits of a float16, subnormal numbers included.
            bits = np.float32(row[x] * np.float32(2.0**-112)).view(np.uint32)
            half = np.uint32((bits >> 16) & 0x8000) | np.uint32((bits + 0x1000) >> 13)
            high[x], low[x] = np.uint8(half >> 8), np.uint8(half)
        for x in range(2 * count):
            differences[x] = high[x] - line[x]
