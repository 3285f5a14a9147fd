"""Scenes to photograph: (H, W, 3) linear sRGB."""

import string
from pathlib import Path

import cv2
import numpy as np

from burstfuse.core.colour import decode_srgb
from burstfuse.errors import InputError
from burstfuse.runtime.arrays import Floats
from burstfuse.simulate.fields import fractal, log_uniform, waves

SCENE_SUFFIXES = frozenset({".exr", ".hdr", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def load_scene(path: Path) -> Floats:
    """Read a photograph or an HDR image. Integer files are taken for sRGB, and float files for linear."""
    try:
        if path.suffix.lower() == ".exr":
            import OpenEXR

            with path.open("rb") as stream, OpenEXR.File(stream) as file:
                channels = file.channels()
                image = channels["RGB" if "RGB" in channels else "RGBA"].pixels[..., :3].copy()
        else:
            image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)[..., ::-1]
    except Exception as error:  # Decoders raise anything at all on damaged data.
        raise InputError(f"{path} cannot be read as a colour image; remove it from the scenes.") from error
    if image.dtype.kind == "u":
        return decode_srgb(np.linspace(0, 1, np.iinfo(image.dtype).max + 1, dtype=np.float32))[image]
    return np.maximum(np.nan_to_num(image.astype(np.float32), posinf=0), 0)


def dead_leaves(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Return discs and bars of every size that hide each other, with text and fine lines on top.

    Sizes follow a power law, which gives the edge statistics of photographs (Lee, Mumford and Huang 2001).
    """
    height, width = 2 * shape[0], 2 * shape[1]
    tint = rng.uniform(0.02, 0.3)

    def colour() -> list[float]:
        return np.clip(rng.uniform(25, 235) * np.exp(rng.normal(0, tint, 3)), 8, 255).tolist()

    def point() -> tuple[int, int]:
        return int(rng.integers(width)), int(rng.integers(height))

    canvas = np.full((height, width, 3), colour(), np.uint8)
    smallest = log_uniform(rng, 4, 24)
    radii = np.minimum(smallest / np.sqrt(rng.random(int(height * width / smallest**2 / 25) + 8)), min(shape) / 2)
    for radius in np.sort(radii * rng.uniform(0.7, 1.3, len(radii)))[::-1]:
        if rng.random() < 0.6:
            cv2.circle(canvas, point(), int(radius), colour(), -1, cv2.LINE_AA)
        else:
            angle = rng.uniform(0, 180) if rng.random() < 0.7 else rng.normal(0, 2)
            corners = cv2.boxPoints((point(), tuple(radius * rng.uniform(0.3, 3, 2)), angle))
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), colour(), cv2.LINE_AA)
    for _ in range(rng.poisson(height * width / 60000)):
        text = "".join(rng.choice(list(string.ascii_letters + string.digits + "    "), rng.integers(4, 24)))
        size = log_uniform(rng, 0.6, 2.5)
        cv2.putText(canvas, text, point(), int(rng.integers(5)), size, colour(), int(1 + size), cv2.LINE_AA)
    for _ in range(rng.poisson(height * width / 120000)):
        start, along, gap, ink = np.array(point()), rng.normal(0, 80, 2), rng.uniform(6, 16), colour()
        across = gap * np.array([along[1], -along[0]]) / np.hypot(*along)
        for line in range(rng.integers(1, 12)):
            ends = (16 * (start + line * across + [0 * along, along])).astype(int).tolist()
            cv2.line(canvas, *ends, ink, max(1, int(gap / 4)), cv2.LINE_AA, shift=4)
    linear = decode_srgb(np.linspace(0, 1, 256, dtype=np.float32))[canvas]
    linear = cv2.resize(
        cv2.GaussianBlur(linear, (0, 0), rng.uniform(0.4, 1.2)), shape[::-1], interpolation=cv2.INTER_AREA
    )
    return linear * np.exp(rng.uniform(0, 0.15) * fractal(rng, shape, 64, 0.75))[..., None]


def relight(scene: Floats, stops: float, rng: np.random.Generator) -> Floats:
    """Return the scene under uneven light with a standard deviation of `stops`."""
    shape = scene.shape[0], scene.shape[1]
    return scene * np.exp2(stops * waves(rng, shape, max(shape) / rng.uniform(1.5, 4)))[..., None]


def add_lights(scene: Floats, count: int, brightness: float, rng: np.random.Generator) -> Floats:
    """Return the scene with small lamps of up to `brightness`, each with its glow."""
    lamps = np.zeros(scene.shape, np.float32)
    for _ in range(count):
        centre = int(rng.integers(scene.shape[1])), int(rng.integers(scene.shape[0]))
        colour = brightness * log_uniform(rng, 0.1, 1) * rng.uniform(0.35, 1, 3)
        cv2.circle(lamps, centre, int(log_uniform(rng, 0.8, 10)), colour.tolist(), -1)
    return scene + cv2.GaussianBlur(lamps, (0, 0), 0.8) + 0.02 * cv2.blur(cv2.blur(lamps, (11, 11)), (11, 11))
