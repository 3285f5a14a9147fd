"""Small pictures for a page."""

import cv2
import numpy as np

from burstfuse.core.burst import Camera
from burstfuse.core.colour import encode_srgb
from burstfuse.render.orientation import upright
from burstfuse.runtime.arrays import Array


def fitted(picture: Array, side: int) -> Array:
    """Reduce an (H, W, ...) picture whose longer side is more than `side`."""
    size = np.maximum(np.multiply(picture.shape[1::-1], min(1, side / max(picture.shape))), 1).astype(int)
    return cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA)


def as_shot(signal: Array, camera: Camera) -> Array:
    """Return a frame's (h, w, 3) camera RGB as upright 8-bit sRGB, with no tone mapping. What it clips is white."""
    light = cv2.transform(np.minimum(signal, camera.colour.neutral.astype(np.float32)), camera.colour.camera_to_srgb)
    return upright((255 * encode_srgb(light) + 0.5).astype(np.uint8), camera.orientation)


def jpeg(rgb: Array, quality: int) -> bytes:
    return cv2.imencode(".jpg", rgb[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def png(rgba: Array) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1].tobytes()
