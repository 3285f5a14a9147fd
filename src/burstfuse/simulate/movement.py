"""Camera shake, parallax, motion blur and subjects that move on their own."""

from dataclasses import dataclass

import cv2
import numpy as np

from burstfuse.runtime.arrays import Array, Floats
from burstfuse.simulate.fields import waves
from burstfuse.simulate.settings import Handling


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Subject:
    """A cut-out that slides over the scene.

    Attributes:
        sprite: (h, w, 4), colour times opacity, then opacity.
    """

    sprite: Floats
    corner_yx_px: Array
    velocity_yx_px: Array

    def paint(self, canvas: Floats, time: float) -> None:
        """Draw onto an (H, W, 3) canvas, `time` frames after the reference."""
        corner = self.corner_yx_px + time * self.velocity_yx_px
        start = np.clip(np.floor(corner), 0, canvas.shape[:2]).astype(int)
        stop = np.clip(np.floor(corner) + self.sprite.shape[:2], 0, canvas.shape[:2]).astype(int)
        area = canvas[start[0] : stop[0], start[1] : stop[1]]
        if area.size:
            dy, dx = corner - start
            placed = cv2.warpAffine(
                self.sprite, np.array([[1, 0, dx], [0, 1, dy]]), area.shape[1::-1], flags=cv2.INTER_CUBIC
            )
            area[:] = area * (1 - placed[..., 3:]) + placed[..., :3]


def random_subject(scene: Floats, handling: Handling, rng: np.random.Generator) -> Subject:
    """Cut a blob out of an (H, W, 3) scene, turn and tint it, and set it moving somewhere else."""
    side = max(12, int(min(scene.shape[:2]) * rng.uniform(0.1, 0.35)))
    room = np.subtract(scene.shape[:2], side)
    top, left = rng.integers(0, room + 1)
    texture = np.rot90(scene[top : top + side, left : left + side], int(rng.integers(1, 4))) * rng.uniform(0.4, 1, 3)
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    radius = np.hypot(y / rng.uniform(0.5, 1), x / rng.uniform(0.5, 1))
    outline = np.minimum(0.78 + 0.08 * waves(rng, (side, side), side / 3), 1 - 4 / side)
    opacity = np.clip((outline - radius) * side / rng.uniform(2.5, 6), 0, 1)[..., None]
    heading = rng.uniform(0, 2 * np.pi)
    return Subject(
        sprite=np.concatenate([handling.subject_gain * texture * opacity, opacity], 2).astype(np.float32),
        corner_yx_px=np.rint(rng.uniform(0.1, 0.9, 2) * room),
        velocity_yx_px=handling.subject_px * np.sqrt(rng.random()) * np.array([np.sin(heading), np.cos(heading)]),
    )


def random_viewpoint(shape: tuple[int, int], handling: Handling, rng: np.random.Generator) -> Floats:
    """Return (2, H, W): for each pixel of a frame, how far away (y, x) the reference shows the same point."""
    y = (np.arange(shape[0], dtype=np.float32) - (shape[0] - 1) / 2)[:, None]
    x = np.arange(shape[1], dtype=np.float32) - (shape[1] - 1) / 2
    turn = float(np.radians(handling.rotation_deg * rng.uniform(-1, 1)))
    tilt, pan = (handling.perspective_px * rng.uniform(-0.7, 0.7, 2) / (np.hypot(*shape) / 2) ** 2).tolist()
    depth = 1 + tilt * y + pan * x
    cos, sin = np.float32(np.cos(turn)), np.float32(np.sin(turn))
    offset = np.stack([(cos * y + sin * x) / depth - y, (cos * x - sin * y) / depth - x])
    offset += (handling.shift_px * rng.uniform(-1, 1, (2, 1, 1))).astype(np.float32)
    if handling.parallax_px:
        length = max(shape) / rng.uniform(2, 5)
        offset += 0.5 * handling.parallax_px * np.stack([waves(rng, shape, length) for _ in range(2)])
    return offset


def swaying(shape: tuple[int, int], handling: Handling, rng: np.random.Generator) -> Floats:
    """Return (2, H, W) offsets that change within a dozen pixels, over the right-hand part of the frame."""
    reach = 0.6 * handling.sway_px * (np.arange(shape[1]) >= (1 - handling.sway_share) * shape[1])
    return np.stack([reach * waves(rng, shape, 10) for _ in range(2)], dtype=np.float32)


def random_shake(length_px: float, rng: np.random.Generator) -> Floats:
    """Return the centred point spread function of a hand that drifts, with inertia, for `length_px`."""
    steps = 24
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(rng.normal(0, 0.04), 0.1, steps))
    path = np.cumsum(np.stack([np.sin(heading), np.cos(heading)]), 1) * length_px / steps
    path -= path.mean(1, keepdims=True)
    reach = int(abs(path).max()) + 1
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    whole, fraction = np.divmod(path + reach, 1)
    for dy, dx in np.ndindex(2, 2):
        share = abs(1 - dy - fraction[0]) * abs(1 - dx - fraction[1]) / steps
        np.add.at(kernel, (whole[0].astype(int) + dy, whole[1].astype(int) + dx), share)
    return kernel
