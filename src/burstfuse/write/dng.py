"""Linear DNG: compressed float16 in camera space, which raw editors develop like the camera's own file."""

import io
from dataclasses import replace
from typing import BinaryIO

import cv2
import numpy as np

from burstfuse.arrays import Array, Floats
from burstfuse.burst import Camera, Frame, Tag
from burstfuse.jit import kernel
from burstfuse.parallel import parallel_map
from burstfuse.read.tags import AS_SHOT_TAGS, SOFTWARE

# A high white level keeps deep shadows out of float16's subnormal range.
WHITE_LEVEL = 32768
_TILE_PX = 256
_BYTE, _ASCII, _SHORT, _LONG, _RATIONAL, _SRATIONAL = 1, 2, 3, 4, 5, 10
_CFA, _LINEAR_RAW, _DEFLATE, _FLOAT_PREDICTOR, _D65 = 32803, 34892, 8, 3, 21
# NewSubfileType, DNGVersion and DNGBackwardVersion.
_IDENTITY = ((254, _LONG, 1, 0), (50706, _BYTE, 4, (1, 4, 0, 0)), (50707, _BYTE, 4, (1, 4, 0, 0)))


def write_dng(file: BinaryIO, camera_rgb: Floats, camera: Camera, headroom: float) -> None:
    """Write (3, H, W) radiance, with `headroom` at the white level and BaselineExposure making up for that."""
    import imagecodecs
    import tifffile

    height, width = camera_rgb.shape[1:]

    def encode(corner: tuple[int, int]) -> bytes:
        scaled = np.zeros((_TILE_PX, _TILE_PX, 3), np.float32)
        _scale_tile(camera_rgb, *corner, np.float32(WHITE_LEVEL / headroom), scaled)
        halves = cv2.convertFp16(scaled) if hasattr(cv2, "convertFp16") else scaled.astype(np.float16)
        predicted = imagecodecs.floatpred_encode(halves.view(np.float16), axis=-2)
        return bytes(imagecodecs.deflate_encode(predicted.tobytes(), level=1))

    corners = [(top, left) for top in range(0, height, _TILE_PX) for left in range(0, width, _TILE_PX)]
    tags: list[Tag] = [
        *camera_tags(replace(camera, crop=(0, 0, height, width))),
        *_IDENTITY,
        (50717, _LONG, 3, (WHITE_LEVEL,) * 3),
        (50730, _SRATIONAL, 1, rationals(camera.baseline_ev + np.log2(headroom))),  # BaselineExposure
    ]
    tifffile.imwrite(
        file,
        iter(parallel_map(encode, corners, "Writing")),
        shape=(height, width, 3),
        dtype=np.float16,
        tile=(_TILE_PX, _TILE_PX),
        photometric=_LINEAR_RAW,
        planarconfig="contig",
        extrasamples=(),
        compression=_DEFLATE,
        predictor=_FLOAT_PREDICTOR,
        extratags=tags,
        software=SOFTWARE,
        metadata=None,
    )


def frame_dng(frame: Frame) -> bytes:
    """Return an integer frame as the uncompressed DNG that a camera might have written."""
    import tifffile

    tags: list[Tag] = [*camera_tags(frame.camera), *_IDENTITY]
    if is_mosaic := len(frame.cfa) == 1:
        repeat = (frame.period, frame.period)
        # CFARepeatPatternDim, CFAPattern and BlackLevelRepeatDim.
        tags += [(33421, _SHORT, 2, repeat), (33422, _BYTE, frame.cfa.size, frame.cfa.tobytes())]
        tags.append((50713, _SHORT, 2, (2, 2)))
    black = frame.black_dn[0, :2, :2] if is_mosaic else frame.black_dn[:, 0, 0]
    tags.append((50714, _RATIONAL, black.size, rationals(black, 256)))
    tags.append((50717, _LONG, len(frame.cfa), (round(frame.white_dn),) * len(frame.cfa)))
    if frame.exposure_s:
        tags.append((33434, _RATIONAL, 1, rationals(frame.exposure_s)))
    if frame.iso:
        tags.append((34855, _SHORT, 1, round(frame.iso)))
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        frame.samples[0] if is_mosaic else frame.samples.transpose(1, 2, 0),
        photometric=_CFA if is_mosaic else _LINEAR_RAW,
        planarconfig=None if is_mosaic else "contig",
        extratags=tags,
        software=f"{SOFTWARE} simulator",
        metadata=None,
    )
    return buffer.getvalue()


def camera_tags(camera: Camera) -> list[Tag]:
    """Return the tags that name the camera and give its colours, orientation and crop."""
    tags: list[Tag] = [(274, _SHORT, 1, camera.orientation), *camera.dng_tags]
    tags += [
        (code, _ASCII, 0, (text or "Unknown").encode()) for code, text in ((271, camera.make), (272, camera.model))
    ]
    codes = {tag[0] for tag in tags}
    if 50708 not in codes:  # UniqueCameraModel
        tags.append((50708, _ASCII, 0, (camera.name or "Unknown camera").encode()))
    if 50721 not in codes:  # ColorMatrix1 and CalibrationIlluminant1
        tags = [tag for tag in tags if tag[0] != 50778]
        tags += [(50721, _SRATIONAL, 9, rationals(camera.colour.xyz_to_camera)), (50778, _SHORT, 1, _D65)]
    if not codes.intersection(AS_SHOT_TAGS):
        tags.append((50728, _RATIONAL, 3, rationals(camera.colour.neutral)))
    if camera.crop:  # DefaultCropOrigin and DefaultCropSize
        top, left, height, width = camera.crop
        tags += [(50719, _LONG, 2, (left, top)), (50720, _LONG, 2, (width, height))]
    return tags


def rationals(values: Array | float, denominator: int = 10**6) -> tuple[int, ...]:
    """Return numerators and denominators in turn."""
    return tuple(part for value in np.ravel(values) for part in (round(value * denominator), denominator))


@kernel
def _scale_tile(planes: Floats, top: int, left: int, gain: np.float32, out: Floats) -> None:
    """Interleave and scale one tile. A rebuilt highlight that would pass white is dimmed whole, to keep its hue."""
    white = np.float32(WHITE_LEVEL)
    for y in range(min(out.shape[0], planes.shape[1] - top)):
        red, green, blue = planes[0, top + y, left:], planes[1, top + y, left:], planes[2, top + y, left:]
        row = out[y].reshape(-1)
        for x in range(min(out.shape[1], len(red))):
            scale = white / max(red[x], green[x], blue[x], white / gain)
            row[3 * x], row[3 * x + 1] = max(red[x] * scale, -white), max(green[x] * scale, -white)
            row[3 * x + 2] = max(blue[x] * scale, -white)
